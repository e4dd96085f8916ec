"""Runs trials on the executor of the quick tests, under random faults of the model server and the engine.

Usage: `python -m benchmarks.stress.faults`. Each round is a fixed run or a `--decide` in a new project, twice
under faults and then with none. No grade may be wrong, no trial lost, and nothing left behind.
"""

import argparse
import collections
import contextlib
import itertools
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.in_process import InProcessProject
from tests.project import scratch_folder
from tests.run.random_faults import run_round
from tests.scripted_model import ScriptedModel

_ROUND_SIZE = 100
_RATES = (0.15, 0.04)  # the share of model calls at which a fault begins. The engine has a third of that.
_RESULTS = ("PASS", "FAIL", "TIMEOUT", "ERROR")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="at least so many [10000]")
    parser.add_argument("--seed", type=int, default=0, help="of the first round [0]")
    options, tally, failed = parser.parse_args(), collections.Counter(), 0
    start, process = time.monotonic(), psutil.Process()
    for rounds, seed in enumerate(itertools.count(options.seed), 1):
        with (
            tempfile.TemporaryDirectory(prefix="panebench-faults-", dir=scratch_folder()) as name,
            contextlib.closing(InProcessProject(Path(name, "project"))) as project,
            ScriptedModel() as model,
        ):
            try:
                tally += run_round(project, model, seed, _ROUND_SIZE, _RATES)
            except AssertionError as error:
                failed += 1
                print(f"seed {seed}: {error}", flush=True)
        trials = sum(tally[result] for result in _RESULTS)
        held = f"{threading.active_count()} threads, {process.num_fds()} open files"
        print(f"{rounds} rounds, {trials} trials; {held}", file=sys.stderr)
        if trials >= options.trials or failed >= 10:
            break
    print(
        f"{trials} trials in {rounds} rounds and {time.monotonic() - start:.0f} s, on {os.cpu_count()} cores"
    )
    print(", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    print(f"Rounds with a wrong grade, a lost trial or something left behind: {failed}")
    print(f"Processes left: {process.children(recursive=True) or 'none'}")
    return int(bool(failed or process.children()))


if __name__ == "__main__":
    sys.exit(main())
