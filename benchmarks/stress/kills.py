"""Kills runs at random moments, and checks that no finished trial is lost and no broken one is stored.

    python -m benchmarks.stress.kills [KILLS] [--apart]

The runs take turns between the built-in agent and a mounted one. With --apart they use a Docker daemon that
shares nothing with us. Ctrl-C reports on the kills so far.
"""

import argparse
import collections
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from panebench.results.store import RECORDING, Store
from panebench.sandbox import choice, cli
from tests.private_docker import private_docker
from tests.project import Project, leftovers_of, task
from tests.scripted_model import ScriptedModel
from tests.small_agent import install

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
AGENTS = ("builtin", "small/mine.yaml")


def pair(number):
    """Two new tasks, each with its right result in its id."""
    return [task(f"pass-{number}"), task(f"fail-{number}", verify="false")]


def sound_trials(project):
    """Each whole trial with the right result, by task."""
    store, sound = Store(project.folder / "results"), {}
    for folder in project.stored():
        row = store.reusable(folder.name)
        if row and row.id.startswith(row.result.lower()) and store.transcript(row.key).replies:
            frames = [json.loads(line) for line in (folder / RECORDING).read_text().splitlines()]
            if len(frames) > 1:
                sound[row.id] = row.trial
    return sound


def kill_runs(project, flags, kills):
    """The tasks whose trials were lost, and the kills by how many trials had finished before them."""
    chance, lost, tally = random.Random(1), set(), collections.Counter()
    start = time.monotonic()
    for number, agent in enumerate(AGENTS):
        project.spec(*pair(f"{number}000000"))
        assert project("run", *flags, "--agent", agent).code == 0
    length, known = (time.monotonic() - start) / len(AGENTS), sound_trials(project)
    with suppress(KeyboardInterrupt):
        while tally.total() < kills:
            project.spec(*pair(len(project.started)))
            process = project.start("run", *flags, "--agent", AGENTS[len(project.started) % 2])
            time.sleep(moment := chance.uniform(0, length))
            if hit := process.poll() is None:
                os.killpg(process.pid, chance.choice(SIGNALS))
            announced = re.findall(r"\] \w+ +(\w+-\d+) ", process.communicate()[0])
            sound = sound_trials(project)
            lost |= set(announced) - sound.keys()
            lost |= {id for id in known if sound.get(id) != known[id]}
            tally[len(sound.keys() - known.keys())] += hit
            known = sound
            # The machine's load drifts, so the range of moments follows the length of a run.
            length = max(length, 1.2 * moment) if hit else 0.9 * moment
            print(f"{tally.total()} killed, {len(known)} stored, {len(lost)} lost", file=sys.stderr)
    project.close()
    return lost, tally


def volumes():
    return set(cli.call("volume", "ls", "--quiet").split())


def main(kills, apart):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, ExitStack() as stack:
        project = Project(Path(folder))
        install(project.folder)
        if apart:
            env = stack.enter_context(private_docker(apart=True)).env | {choice.VARIABLE: "docker"}
            os.environ |= env
            project.env |= env
        before = volumes()
        lost, tally = kill_runs(project, model.flags, kills)
        sound = sound_trials(project)
        broken = len(project.stored()) - len(sound)
        redone, code = [], 0
        for first, agent in enumerate(AGENTS):
            tasks = [one for number in range(first, len(project.started), 2) for one in pair(number)]
            project.spec(*(one for one in tasks if one["id"] in sound), task("new"))
            final = project("run", *model.flags, "--agent", agent)
            redone, code = redone + [id for id in final.fresh if id != "new"], code or final.code
        left = [thing for process in project.started for thing in leftovers_of(process.pid)]
        left += volumes() - before
    print(f"{tally.total()} runs killed, by the trials that they had finished: {dict(sorted(tally.items()))}")
    print(f"{len(sound)} trials stored, {len(lost)} lost, {broken} broken, {len(redone)} run again")
    print(f"Left after the next run: {left or 'nothing'}")
    return int(bool(lost or broken or redone or left or code))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", nargs="?", type=int, default=200)
    parser.add_argument("--apart", action="store_true")
    sys.exit(main(**vars(parser.parse_args())))
