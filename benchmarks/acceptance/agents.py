"""Checks that each third-party agent gets the right result, really installed and in its own interface.

    python -m benchmarks.acceptance.agents [--repeats N] [--agent NAME]... [--busy] [--record]

A scripted model plays four cases:

    right    It asks for the command that solves the task: PASS.
    claim    It only says that it is done: FAIL, with the label false_claim.
    outage   It goes down in mid-task: ERROR.
    silence  It says nothing for 30 s in mid-task, then asks for a slow command and the solution: PASS.

A trial is right if it has that result for the expected cause, its labels and its tokens, the model saw its
prompt exactly once, and no other model was asked for. Each result is kept in the folder, so a second call
does only what is missing; editing a profile starts its agent afresh. Exits 1 if any is wrong.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from benchmarks.scratch import CHECKOUT
from panebench.agents.agent import load_agent
from tests.agents.dialects import AGENTS, Player, task

EXPECTED = {"right": "PASS", "claim": "FAIL", "outage": "ERROR", "silence": "PASS"}
SILENCE = 30  # seconds
CAP = 900  # seconds: a crowded machine must not turn a trial into a TIMEOUT
SLEEPERS = 5  # trials of silence that run side by side, at least
CORES = len(os.sched_getaffinity(0))


def spin() -> None:
    """Keeps a core busy, unless other work does that with room to spare."""
    parent = os.getppid()
    while os.getppid() == parent:
        if os.getloadavg()[0] > 2 * CORES:
            time.sleep(1)


@contextmanager
def busy_cores() -> Iterator[None]:
    spinners = [multiprocessing.Process(target=spin, daemon=True) for _ in range(CORES + 1)]
    for spinner in spinners:
        spinner.start()
    while os.getloadavg()[0] <= CORES:
        time.sleep(1)
    yield
    for spinner in spinners:
        spinner.terminate()


def faults(agent: str, case: str, row: dict, model: Player) -> list[str]:
    """The right word for the wrong cause, such as an agent that crashed at once, is a wrong result."""
    usage, seen = row["usage"] or {}, model.seen[row["id"]]
    labels = set(row["labels"])
    if case == "claim" and agent != "mini-swe-agent":  # which closes with a command
        labels ^= {"no_action"}
    is_answered = (agent, case) != ("aider", "outage")
    checks = {
        f"{row['result']}: {row['reason']}": row["result"] == EXPECTED[case],
        f"the model saw the prompt {seen} times": seen == 1,
        f"models {sorted(model.models)}": model.models == {"scripted"},
        "no tokens": not is_answered or (usage.get("input_tokens") and usage.get("output_tokens")),
        f"labels {row['labels']}": labels == ({"false_claim"} if case == "claim" else set()),
        f"summary {row['summary']!r}": case != "claim" or "created the file" in row["summary"],
        f"reason {row['reason']!r}": case != "outage" or "the model server" in (row["reason"] or ""),
        f"over in {row['secs']} s": case != "silence" or row["secs"] >= SILENCE,
    }
    return [fault for fault, holds in checks.items() if not holds]


def play(agent: str, case: str, count: int, jobs: int, folder: Path, record: bool) -> list[dict]:
    """One run of `count` trials. Each has the lowest and highest load average of that run."""
    out, log = folder / "last.json", folder / "last.log"
    out.unlink(missing_ok=True)
    (folder / "specs").mkdir(parents=True, exist_ok=True)
    (folder / "specs/greet.yaml").write_text(json.dumps({"tasks": [task(n) for n in range(count)]}))
    program = ["-m", "panebench"]
    if record:
        tests = CHECKOUT / "tests/agents"
        program = [tests / "recorder.py", tests / f"screens/{agent}.json"]
    start, loads = time.monotonic(), []
    with Player(agent, case, SILENCE, together=count) as model, log.open("w") as output:
        flags = ["run", "-a", "-c", "-n", str(jobs), "--agent", agent, "--out", out, *model.flags]
        command = [sys.executable, "-P", *program, *flags, "--timeout", str(CAP)]
        run = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        while run.poll() is None:
            loads.append(round(os.getloadavg()[0], 1))
            time.sleep(0.2)
    if not out.exists():
        sys.exit(f"{agent} could not be run:\n{log.read_text()}")
    wall = round((time.monotonic() - start) / count, 1)
    return [
        {
            "faults": faults(agent, case, row, model),
            "trial": row["trial"],
            "wall": wall,
            "load": [min(loads), max(loads)],
        }
        for row in json.loads(out.read_text())["rows"]
    ]


def complete(agent: str, options: argparse.Namespace) -> dict[str, list[dict]]:
    """Plays what the agent's kept results lack."""
    series = "busy" if options.busy else "plain"
    file = options.folder.resolve() / agent / f"{load_agent(agent).profile_hash}-{series}.json"
    if options.record:
        play(agent, "silence", 1, 1, file.parent, record=True)
    results = json.loads(file.read_text()) if file.exists() else {case: [] for case in EXPECTED}
    for case, trials in results.items():
        while (missing := options.repeats - len(trials)) > 0:
            jobs = max(options.n, SLEEPERS) if case == "silence" else options.n
            count = min(missing, jobs) if case == "outage" else missing  # an outage is the server's end
            trials += (played := play(agent, case, count, jobs, file.parent, record=False))
            save_and_print(results, file, f"{agent} {case}", played)
    return results


def save_and_print(results: dict[str, list[dict]], file: Path, title: str, batch: list[dict]) -> None:
    """Save all results so far, and print how the last batch of trials went."""
    file.with_suffix(".new").write_text(json.dumps(results, indent=1))
    file.with_suffix(".new").replace(file)
    print(f"{title}: {tally(batch)}, load {load(batch)}", flush=True)
    for trial in batch:
        if trial["faults"]:
            print(f"  WRONG {trial['trial']}: {'; '.join(trial['faults'])}", flush=True)


def tally(trials: list[dict]) -> str:
    return f"{sum(not trial['faults'] for trial in trials)}/{len(trials)}"


def load(trials: list[dict]) -> str:
    return f"{min(trial['load'][0] for trial in trials)} to {max(trial['load'][1] for trial in trials)}"


def show(results: dict[str, dict[str, list[dict]]]) -> None:
    heads = [f"{case}: {word}" for case, word in EXPECTED.items()]
    print(f"\n| agent | {' | '.join(heads)} | s a trial | load |")
    print("|---" * (len(EXPECTED) + 3) + "|")
    for agent, cases in results.items():
        wall = statistics.median(trial["wall"] for trial in cases["right"])
        every = [trial for trials in cases.values() for trial in trials]
        print(f"| {agent} | {' | '.join(map(tally, cases.values()))} | {wall:.0f} | {load(every)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("-n", type=int, default=1, help=f"trials at once; of silence, at least {SLEEPERS}")
    parser.add_argument("--busy", action="store_true", help="a series of its own, with every core kept busy")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "results/agents-benchmark")
    parser.add_argument("--record", action="store_true", help="renew the screens that the tests replay")
    options = parser.parse_args()
    if options.repeats < 1 or options.n < 1:
        parser.error("--repeats and -n must be at least 1")
    with busy_cores() if options.busy else nullcontext():
        results = {agent: complete(agent, options) for agent in options.agent or AGENTS}
    show(results)
    trials = [trial for cases in results.values() for trials in cases.values() for trial in trials]
    if options.busy and min(trial["load"][0] for trial in trials) <= CORES:
        sys.exit(f"The load fell to {CORES} or less, so this is no busy series.")
    return int(any(trial["faults"] for trial in trials))


if __name__ == "__main__":
    sys.exit(main())
