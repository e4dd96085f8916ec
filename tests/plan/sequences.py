"""After each of some random acts, `run` must show what it shows with an empty store."""

import collections
import itertools
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from unittest.mock import patch

from panebench.agents import agent, globs, harness
from panebench.values import digest
from tests.in_process import InProcessProject
from tests.plan.sequence_acts import Owner
from tests.plan.sequence_agent import fingerprint
from tests.project import Project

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
ACTS = (*CHANGES, "kill", "kill", "resume")


class Simulated(InProcessProject):
    """Works out each trial's result from the folder that would be mounted, and starts no container."""

    tasks, flags = 2, ("--model", "oracle")

    def __init__(self, folder):
        super().__init__(folder)
        self.outcomes = self._outcome

    def _outcome(self, trial):
        seen = fingerprint(trial.agent.mounts[0][0])
        luck = int(digest([seen, trial.task.id, trial.repeat]), 16)
        result = "TIMEOUT" if luck % 120 > trial.timeout else "PASS" if luck % 7 < 4 else "FAIL"
        return {"result": result, "verify_out": seen}

    def run_and_kill(self, arguments, share):
        """Run in a fork that dies at a file operation from its first trial on. Return whether it did."""
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
        operations, earlier = itertools.count(), len(self.trials)

        def kill(event, _):
            is_counted = len(self.trials) > earlier and event in (
                "open",
                "os.mkdir",
                "os.rename",
                "os.remove",
            )
            if is_counted and next(operations) == int(share * 20):
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(kill)
            self(*arguments)
        finally:
            os._exit(0)


class Real(Project):
    """Runs the agent in its container."""

    tasks = 1

    def __init__(self, folder, model):
        super().__init__(folder)
        self.flags, self._longest = model.flags, 0.0

    def __call__(self, *arguments, program):
        start = time.monotonic()
        ran = super().__call__(*arguments, program=program)
        self._longest = max(self._longest, time.monotonic() - start)
        return ran

    def run_and_kill(self, arguments, share):
        """Kill a run after that share of the longest run's time. Return whether it still ran."""
        process = self.start(*arguments)
        with suppress(subprocess.TimeoutExpired):
            process.wait(share * self._longest)
        process.kill()
        with process:
            return process.wait() == -signal.SIGKILL


def _rows_of_run(project, owner, *flags):
    ran = project("run", *project.flags, *owner.arguments, *flags, program="panebench")
    assert ran.code == 0, ran.out + ran.err
    return ran.rows


def _shown(rows):
    return [(row["id"], row["repeat"], row["result"], row["verify_out"]) for row in rows]


def run_sequence(project, seed, length, acts=ACTS):
    """Do so many random acts with a run after each, and count what happened."""
    chance, tally, done = random.Random(seed), collections.Counter(), []
    owner = Owner(project.folder, chance, project.tasks)
    _rows_of_run(project, owner)
    for step in range(length):
        done.append(act := chance.choice(acts))
        if act != "resume":  # a run is killed after a change, so that it has something to do
            owner.act(chance.choice(CHANGES[:4]) if act == "kill" else act)
        if act == "kill":
            tally["kills"] += project.run_and_kill(["run", *project.flags, *owner.arguments], chance.random())
        rows = _rows_of_run(project, owner)
        fresh = _rows_of_run(project, owner, "--results", f"fresh/{step}")
        reused = sum(row["cached"] for row in rows)
        tally.update(acts=1, rows=len(rows), reused=reused)
        if _shown(rows) != _shown(fresh):
            tally["stale"] += 1
            print(f"seed {seed}, after {', '.join(done)}: {_shown(rows)}, but afresh {_shown(fresh)}")
        if act == "resume" and reused < len(rows):
            tally["wasted"] += 1
            print(f"seed {seed}, after {', '.join(done)}: a trial ran again, though nothing had changed")
    return tally
