"""Checks that each third-party agent gets the right result, really installed and in its own interface.

    python benchmarks/agents.py [--repeats N] [--agent NAME]... [--folder DIR] [--record]

A scripted model plays four cases. Each result is kept in the folder, so a second call does only what is
missing; editing a profile starts its agent afresh. Exits 1 if any result is wrong.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
sys.path[0] = str(CHECKOUT)

from panebench.agents.agent import load_agent  # noqa: E402
from tests.agents.dialects import FENCES, TASK, TOOLS, Player  # noqa: E402

EXPECTED = {"right": "PASS", "claim": "FAIL", "outage": "ERROR", "silence": "PASS"}
SILENCE = 30  # seconds. This case is played once, however many repeats the others get.


def play(agent: str, case: str, folder: Path, record: bool) -> dict:
    out = folder / "last.json"
    out.unlink(missing_ok=True)
    program = ["-m", "panebench"]
    if record and case == "silence":
        tests = CHECKOUT / "tests/agents"
        program = [tests / "recorder.py", tests / f"screens/{agent}.json"]
    start = time.monotonic()
    with Player(agent, case, SILENCE) as model:
        flags = ["run", "-a", "--agent", agent, "--out", out, *model.flags]
        done = subprocess.run(
            [sys.executable, "-P", *program, *flags],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    if not out.exists():
        sys.exit(f"{agent} could not be run:\n{done.stdout}{done.stderr}")
    (row,) = json.loads(out.read_text())["rows"]
    # The right word for the wrong cause, such as an agent that crashed at once, is a wrong result.
    sound = {
        "claim": "created the file" in row["summary"],
        "outage": "the model server failed" in (row["reason"] or ""),
        "silence": row["secs"] >= SILENCE,
    }.get(case, True)
    return {
        "result": row["result"],
        "right": row["result"] == EXPECTED[case] and sound,
        "reason": row["reason"],
        "wall": round(time.monotonic() - start, 1),
    }


def show(results: dict[str, dict[str, list[dict]]]) -> None:
    print(f"\n| agent | {' | '.join(f'{case}: {word}' for case, word in EXPECTED.items())} | s a trial |")
    print("|---" * (len(EXPECTED) + 2) + "|")
    for agent, cases in results.items():
        cells = [f"{sum(trial['right'] for trial in trials)}/{len(trials)}" for trials in cases.values()]
        wall = statistics.median(trial["wall"] for trial in cases["right"])
        print(f"| {agent} | {' | '.join(cells)} | {wall:.0f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--agent", action="append", choices=sorted([*FENCES, *TOOLS]))
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "results/agents-benchmark")
    parser.add_argument("--record", action="store_true", help="renew the screens that the tests replay")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    agents = options.agent or sorted([*FENCES, *TOOLS])
    files = {
        agent: options.folder.resolve() / agent / f"{load_agent(agent).profile_hash}.json" for agent in agents
    }
    results = {}
    for agent, file in files.items():
        (file.parent / "specs").mkdir(parents=True, exist_ok=True)
        (file.parent / "specs/greet.yaml").write_text(json.dumps({"tasks": [TASK]}))
        results[agent] = json.loads(file.read_text()) if file.exists() else {case: [] for case in EXPECTED}
        if options.record:
            results[agent]["silence"] = []
    for repeat in range(1, options.repeats + 1):
        for agent, file in files.items():
            for case, trials in results[agent].items():
                if len(trials) < (1 if case == "silence" else repeat):
                    trials.append(trial := play(agent, case, file.parent, options.record))
                    file.with_suffix(".new").write_text(json.dumps(results[agent], indent=1))
                    file.with_suffix(".new").replace(file)
                    note = "" if trial["right"] else f"  WRONG {trial['reason'] or ''}"
                    print(f"{agent} {case} #{repeat}: {trial['result']}{note}", flush=True)
    show(results)
    return int(any(not trial["right"] for cases in results.values() for t in cases.values() for trial in t))


if __name__ == "__main__":
    sys.exit(main())
