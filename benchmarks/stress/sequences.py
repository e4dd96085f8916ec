"""After each of some random acts, `run` must show what it shows with an empty store.

Usage: `python -m benchmarks.stress.sequences`. Without --real, `run` is the real
command, but a stand-in for the launcher works out each trial's result, and no container starts.
"""

import argparse
import collections
import contextlib
import functools
import gc
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from unittest.mock import patch

import doit.plugin

from panebench.agents import agent, globs, harness
from panebench.commands.entry import as_panebench, exit_code_of
from panebench.results.store import Finished
from panebench.trials.grade import finish_without_running
from panebench.values import digest
from tests.plan.sequence_acts import Owner
from tests.plan.sequence_agent import fingerprint
from tests.scripted_model import ScriptedModel

CHANGES = ("edit", "rename", "chmod", "relink", "add", "remove", "touch", "remount", "revert", "jobs", "flag")
_HASH_FILES = agent._hash_files
FAULTS = {
    "modes": lambda: patch.object(harness, "significant_mode", lambda mode: mode & ~0o111),
    "links": lambda: patch.object(
        harness, "_hash_entry", lambda entry, content: f"{entry.stamp[0]}{content}"
    ),
    "hidden": lambda: patch.object(globs, "is_ignored", lambda name: name.startswith(".")),
    "mount": lambda: patch.object(
        agent, "_hash_files", lambda merged, found, _, tree: _HASH_FILES(merged, found, (), tree)
    ),
}


class StandIn:
    """An executor. It reads the folder that would be mounted, as the agent in the container does."""

    def __init__(self, jobs, kill_at):
        self._jobs, self._kill_at, self._operations = jobs, kill_at, itertools.count()
        if kill_at is not None:
            sys.addaudithook(self._kill)

    def _kill(self, event, _):
        if (
            event in ("open", "os.mkdir", "os.rename", "os.remove")
            and next(self._operations) == self._kill_at
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    def run(self, trial, on_submit):
        seen = fingerprint(trial.agent.mounts[0][0])
        luck = int(digest([seen, trial.task.id, trial.repeat]), 16)
        result = "TIMEOUT" if luck % 120 > trial.timeout else "PASS" if luck % 7 < 4 else "FAIL"
        row = finish_without_running(trial, result, "").row
        return Finished(row.model_copy(update={"verify_out": seen, "reason": None, "jobs": self._jobs}))

    def expect(self, trials):
        pass

    def pass_over(self, trial):
        pass


def in_this_process(arguments, kill_at=None):
    def start(results, hooks, stack):
        return results, StandIn(results.jobs, kill_at)

    with (
        patch("panebench.run.launched.start", start),
        patch("panebench.sandbox.images.image_id", lambda _: "image"),
    ):
        return as_panebench(["run", "--model", "oracle", *arguments])


class Simulated:
    tasks = 2

    def __init__(self):
        """One run here, so that the forks find everything loaded."""
        doit.plugin.entry_points = functools.cache(doit.plugin.entry_points)  # else half of each run's time
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            owner = Owner(Path(folder), random.Random(0), self.tasks)
            with open("said", "w") as said, contextlib.redirect_stdout(said):
                in_this_process(owner.arguments)
        gc.freeze()
        globs._stepper.cache_clear()  # it holds what a planted fault replaces

    def run(self, folder, arguments, kill=None):
        """The exit code. `kill` is a share of the run."""
        sys.stdout.flush()
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            os.chdir(folder)
            with open("said", "w") as sys.stdout:
                sys.stderr = sys.stdout
                kill_at = None if kill is None else int(kill * 20)
                code = exit_code_of(lambda: in_this_process(arguments, kill_at))
            os._exit(code)
        finally:
            traceback.print_exc(file=sys.__stderr__)
            os._exit(70)


class Real:
    tasks = 1

    def __init__(self, model):
        self._command, self._longest = [sys.executable, "-m", "panebench", "run", *model.flags], 0.0

    def run(self, folder, arguments, kill=None):
        start = time.monotonic()
        with (folder / "said").open("w") as said:
            process = subprocess.Popen([*self._command, *arguments], cwd=folder, stdout=said, stderr=said)
        try:
            process.wait(None if kill is None else kill * self._longest)
        except subprocess.TimeoutExpired:
            process.kill()
        self._longest = max(self._longest, time.monotonic() - start)
        return process.wait()


def rows_of(runner, owner, *flags):
    if code := runner.run(owner.folder, [*owner.arguments, "--out", "out.json", *flags]):
        sys.exit(f"`run` ended with {code}:\n{(owner.folder / 'said').read_text()}")
    return json.loads((owner.folder / "out.json").read_text())["rows"]


def shown(rows):
    return [(row["id"], row["repeat"], row["result"], row["verify_out"]) for row in rows]


def play(runner, seed, length, folder):
    """Counts what happened in one sequence."""
    chance, tally, done = random.Random(seed), collections.Counter(), []
    owner = Owner(folder, chance, runner.tasks)
    rows_of(runner, owner)
    for step in range(length):
        done.append(act := chance.choice((*CHANGES, "kill", "kill", "resume")))
        if act != "resume":  # a run is killed after a change, so that it has something to do
            owner.act(chance.choice(CHANGES[:4]) if act == "kill" else act)
        if act == "kill":
            tally["kills"] += runner.run(folder, owner.arguments, chance.random()) == -signal.SIGKILL
        rows, fresh = rows_of(runner, owner), rows_of(runner, owner, "--results", f"fresh/{step}")
        reused = sum(row["cached"] for row in rows)
        tally.update(acts=1, rows=len(rows), reused=reused)
        if shown(rows) != shown(fresh):
            tally["stale"] += 1
            print(f"seed {seed}, after {', '.join(done)}: {shown(rows)}, but afresh {shown(fresh)}")
        if act == "resume" and reused < len(rows):
            tally["wasted"] += 1
            print(f"seed {seed}, after {', '.join(done)}: a trial ran again, though nothing had changed")
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="sequences [200]")
    parser.add_argument("--acts", type=int, default=6, help="in each [6]")
    parser.add_argument("--seed", type=int, default=0, help="of the first [0]")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--real", action="store_true", help="run the agent in its container")
    kind.add_argument("--fault", choices=FAULTS, help="leave this out of the key, to see that it is caught")
    options, tally = parser.parse_args(), collections.Counter()
    with contextlib.ExitStack() as stack:
        runner = Real(stack.enter_context(ScriptedModel())) if options.real else Simulated()
        if options.fault:
            stack.enter_context(FAULTS[options.fault]())
        for seed in range(options.seed, options.seed + options.count):
            with tempfile.TemporaryDirectory(prefix="panebench-sequence-") as folder:
                tally += play(runner, seed, options.acts, Path(folder))
    print(
        f"{options.count} sequences, {tally['acts']} acts, {tally['kills']} runs killed, "
        f"{tally['reused']} of {tally['rows']} rows reused: {tally['stale']} stale, "
        f"{tally['wasted']} run again for nothing"
    )
    return int(bool(tally["stale"] or tally["wasted"]))


if __name__ == "__main__":
    sys.exit(main())
