"""Kills runs at random moments, and checks that no finished trial is lost and no broken one is stored.

Usage: `python -m benchmarks.stress.kills [KILLS]`. Ctrl-C reports on the kills so far.
"""

import collections
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from panebench.results.store import RECORDING, Store
from tests.project import Project, leftovers_of, task
from tests.scripted_model import ScriptedModel

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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
    project.spec(*pair(0))
    start = time.monotonic()
    assert project("run", *flags).code == 0
    length, known = time.monotonic() - start, sound_trials(project)
    with suppress(KeyboardInterrupt):
        while tally.total() < kills:
            project.spec(*pair(len(project.started)))
            process = project.start("run", *flags)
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


def main(kills):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        project = Project(Path(folder))
        lost, tally = kill_runs(project, model.flags, kills)
        sound = sound_trials(project)
        broken = len(project.stored()) - len(sound)
        made = [one for number in range(len(project.started)) for one in pair(number) if one["id"] in sound]
        project.spec(*made, task("new"))
        final = project("run", *model.flags)
        redone = [id for id in final.fresh if id != "new"]
        left = [thing for process in project.started for thing in leftovers_of(process.pid)]
    print(f"{tally.total()} runs killed, by the trials that they had finished: {dict(sorted(tally.items()))}")
    print(f"{len(sound)} trials stored, {len(lost)} lost, {broken} broken, {len(redone)} run again")
    print(f"Left after the next run: {left or 'nothing'}")
    return int(bool(lost or broken or redone or left or final.code))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 50))
