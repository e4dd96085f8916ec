"""Measures how busy `--decide` keeps a slow model at `-n 1`, with two sides that share most replies.

    python -m benchmarks.speed.busy_model [--against CHECKOUT] [--think SECONDS]

In each task the model looks around, acts and closes. In every second task it writes its action as text. The
baseline stops there and fails. The other side runs the text, and so parts from its lender for its last call.
--against also runs the `doit` of another checkout's .venv, and compares the two. Exits 1 on a miss.
"""

import argparse
import json
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.scratch import DOIT, last_rows, load, measure, project, report
from tests.scripted_model import ScriptedModel, call, prompt_of, say
from tests.small_agent import BOTH, install

_TASKS = 4


class SlowModel(ScriptedModel):
    """Takes `secs` for each call, and notes the most that it had at once."""

    def __init__(self, secs: float) -> None:
        super().__init__(self._answer, digest="0" * 64)
        self.secs, self.most_at_once = secs, 0
        self._at_once, self._lock = 0, threading.Lock()

    def _answer(self, request: dict) -> dict:
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.secs)
        with self._lock:
            self._at_once -= 1
        prompt = prompt_of(request)
        action = say(f"$ {prompt}") if int(prompt[-1]) % 2 else call("run_shell", command=prompt)
        results = sum(message["role"] == "tool" for message in request["messages"])
        return (call("run_shell", command="ls"), action, say("Done."))[results]


@dataclass(frozen=True)
class Outcome:
    secs: float
    busy: float  # the model's share of those
    most_at_once: int
    verdict: str
    grades: list[tuple[int, str, str, str]]  # of the judged trials: pair, side, task and result


def decide(doit: str, think: float) -> Outcome:
    """Run `--decide` to its verdict in a new project, and print what it took."""
    with project(_TASKS) as folder, SlowModel(think) as model:
        install(folder)
        ran = measure([doit, "run", *BOTH, *model.flags, "--decide", "-n", "1"], folder)
        (record,) = folder.glob("results/run-*.json")
        verdict = json.loads(measure([doit, "compare", str(record), "--json"], folder).output)["verdict"]
        rows = last_rows(folder)
    judged = [row for row in rows if row["judged"]]
    grades = sorted((row["pair"], row["side"], row["id"], row["result"]) for row in judged)
    borrowers = [row for row in rows if row["borrowed"]]
    lent = sum(row["borrowed"]["calls"] for row in borrowers)
    parted = sum(bool(row["borrowed"]["parted_at"]) for row in borrowers)
    print(f"\n{doit}")
    report("verdict", f"{verdict}, in {len(judged) // 2} pairs")
    for side in ("mine", "rescuer"):
        report(f"  grades of {side}", "".join(result[0] for _, one, _, result in grades if one == side))
    report("  trials after the verdict", str(len(rows) - len(judged)))
    report(
        "the second side's calls that were lent", f"{lent} of {sum(r['usage']['calls'] for r in borrowers)}"
    )
    report("  its trials that parted", f"{parted} of {len(borrowers)}")
    report("calls of the model", str(len(model.requests)))
    report("the run, s", f"{ran.secs:.1f}")
    return Outcome(ran.secs, len(model.requests) * think / ran.secs, model.most_at_once, verdict, grades)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="to compare with")
    parser.add_argument("--think", type=float, default=3, help="seconds a call [3]")
    options = parser.parse_args()
    print(load())
    ours = decide(DOIT, options.think)
    met = [ours.busy >= 0.85, ours.most_at_once == 1]
    report("the model is busy for", f"{ours.busy:.1%}", "at least 85%", met=met[0])
    report("the most calls at once", str(ours.most_at_once), "1", met=met[1])
    if options.against:
        other = decide(str(options.against.absolute() / ".venv/bin/doit"), options.think)
        report("the model is busy for", f"{other.busy:.1%}")
        report("the most calls at once", str(other.most_at_once))
        ratio, is_same = ours.secs / other.secs, (ours.verdict, ours.grades) == (other.verdict, other.grades)
        met += [ratio <= 0.6, is_same]
        print()
        report("our time, as a multiple of the other's", f"{ratio:.2f}", "at most 0.6", met=met[2])
        report("verdict and grades", "the same" if is_same else "differ", "the same", met=is_same)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
