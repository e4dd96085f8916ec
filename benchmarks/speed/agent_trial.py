"""Shows where a real agent's trial spends its time, on a model that answers at once: our part and its own.

    python -m benchmarks.speed.agent_trial [--agent NAME]... [--rounds 5] [--trials 8] [--against CHECKOUT]

Each round is a run of one trial, so nothing overlaps. Then one run has --trials at -n 1. --against does the
same with the panebench in another checkout's .venv, in turns with ours.

The wait to be sure that a turn is over is the profile's `settle`. Neither pi nor Claude Code has a sign that
would safely end it sooner. Claude Code prints that it is done, and goes on if a Stop hook with `asyncRewake`
then objects. An extension of pi may ask for more work after pi has reported its end.
"""

import argparse
import itertools
import json
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.scratch import last_rows, load, measure, project, spread
from tests.agents.dialects import AGENTS, Player, task

_TIMED_RUN = Path(__file__).with_name("timed_run.py")
_STEPS = (
    ("ours", "start the container and tmux, place the files"),
    ("agent", "start up, until it is idle"),
    ("ours", "take the first snapshot, and the checks' baseline"),
    ("ours", "type the prompt"),
    ("agent", "work, from Enter until it is idle"),
    ("ours", "wait to be sure that the turn is over"),
    ("ours", "stop it, take the snapshot, verify and store"),
    ("ours", "remove it all"),
)


class InstantModel(Player):
    """Asks for the one command that solves the task, and closes. It notes when each task's calls came."""

    def __init__(self, agent: str) -> None:
        super().__init__(agent, "right")
        self.times: dict[str, list[float]] = defaultdict(list)
        answer = self.script

        def note(request):
            if job := re.search(r"Job (\d+): create", json.dumps(request)):
                self.times[job[1]].append(time.time())
            return answer(request)

        self.script = note


def play(python: str, agent: str, trials: int) -> tuple[dict, list[dict], list[list[float]]]:
    """Make one run, and return its timed calls, its rows, and the times of each trial's model calls."""
    with project(1) as folder, InstantModel(agent) as model:
        (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": [task(n) for n in range(trials)]}))
        command = [python, "-P", str(_TIMED_RUN), "calls.json", "run", "--agent", agent, *model.flags]
        measure(command, folder)
        rows = last_rows(folder)
        if [row["result"] for row in rows] != ["PASS"] * trials:
            sys.exit(f"{agent} did not pass every trial.")
        return json.loads((folder / "calls.json").read_text()), rows, list(model.times.values())


def one_trial(python: str, agent: str) -> dict[str, float]:
    """Return the seconds of each step of a lone trial, with their sums and what else it cost."""
    calls, (row,), (asked,) = play(python, agent, 1)

    def began(name: str, number: int = 0) -> float:
        return calls[name][number][0][0]

    def ended(name: str) -> float:
        return calls[name][0][1][0]

    worked = asked[0] + row["secs"]  # which counts from its first call
    marks = [began("session"), began("launch"), ended("idle"), began("send"), began("press", -1), worked]
    marks += [ended("watch"), ended("store"), ended("close")]
    figures, sums = {}, defaultdict(float)
    for (whose, what), (start, end) in zip(_STEPS, itertools.pairwise(marks), strict=True):
        figures[f"{whose}: {what}"] = end - start
        sums[f"all of {'ours' if whose == 'ours' else 'the agent'}"] += end - start
    figures |= sums
    figures["the runner's CPU, with the gateway"] = calls["close"][0][1][1] - calls["session"][0][0][1]
    figures["calls of the engine"] = sum(start >= marks[0] for (start, _), _ in calls["engine"])
    return figures


def pace(python: str, agent: str, trials: int) -> dict[str, list[float]]:
    """Return the seconds between trials, in a run that starts them ahead."""
    pairs = list(itertools.pairwise(play(python, agent, trials)[2]))
    return {
        f"in a run of {trials}: from a trial's start to the next's": [b[0] - a[0] for a, b in pairs],
        "  of that, from its last call to the next's first": [b[0] - a[-1] for a, b in pairs],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    if options.rounds < 1 or options.trials < 2:
        parser.error("--rounds takes 1 or more, and --trials 2 or more")
    pythons = {"this checkout": sys.executable}
    if options.against:
        pythons[str(options.against)] = str(options.against.absolute() / ".venv/bin/python")
    print(load())
    for agent in options.agent or ("pi", "claude-code"):
        for python in pythons.values():
            play(python, agent, 1)  # makes the image if need be, and warms the caches
        rounds = [[one_trial(python, agent) for python in pythons.values()] for _ in range(options.rounds)]
        print()
        print_row(f"{agent}, seconds", pythons)
        for name in rounds[0][0]:
            digits = 0 if name.startswith("calls") else 2
            print_row(
                name, (spread([one[name] for one in column], digits) for column in zip(*rounds, strict=True))
            )
        paces = [pace(python, agent, options.trials) for python in pythons.values()]
        for name in paces[0]:
            print_row(name, (spread(one[name]) for one in paces))


def print_row(name: str, cells) -> None:
    print(f"{name:<60}", *(f"{cell:<24}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
