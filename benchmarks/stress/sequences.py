"""After each of some random acts, `run` must show what it shows with an empty store.

An act edits, renames, relinks, adds, removes, touches or reverts a file, changes its mode, mounts another
folder, changes -n or a flag, kills a run with SIGKILL, or resumes it. The agent's result is a hash of its
files' names, bytes, modes and links, so any stale result shows.

Usage: `python -m benchmarks.stress.sequences`. Without --real, `run` is the real command, but each trial's
result is worked out from the agent's files, no container starts, and a kill comes at a random file
operation. With --real nothing is replaced, and a kill comes at a random time. --fault leaves something out of
the key, and must then find stale results.
"""

import argparse
import collections
import contextlib
import sys
import tempfile
from pathlib import Path

from tests.plan.sequences import FAULTS, Real, Simulated, run_sequence
from tests.scripted_model import ScriptedModel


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
        model = stack.enter_context(ScriptedModel())
        if options.fault:
            stack.enter_context(FAULTS[options.fault]())
        for seed in range(options.seed, options.seed + options.count):
            with tempfile.TemporaryDirectory(prefix="panebench-sequence-") as name:
                folder = Path(name, "project")
                with contextlib.closing(
                    Real(folder, model) if options.real else Simulated(folder)
                ) as project:
                    tally += run_sequence(project, seed, options.acts)
    print(
        f"{options.count} sequences, {tally['acts']} acts, {tally['kills']} runs killed, "
        f"{tally['reused']} of {tally['rows']} rows reused: {tally['stale']} stale, "
        f"{tally['wasted']} run again for nothing"
    )
    return int(bool(tally["stale"] or tally["wasted"]))


if __name__ == "__main__":
    sys.exit(main())
