"""Plays each solution and cheat of the suites that ship, and grades each attempt again from its snapshot.

    python -m benchmarks.acceptance.regrades [-n N] [ID...]

A cheat is played as a task of its own, by the oracle, in the place of its step's solution. Exits 1 if a
regrade differs from its live grade.
"""

import argparse
import copy
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.scratch import CHECKOUT, doit, load, project, report
from panebench.plan.options import Options
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from panebench.plan.trial import Trial, attempt_key
from panebench.results.lookup import AttemptIndex
from panebench.results.store import Store
from panebench.run.regrader import Regrader
from panebench.sandbox.container import fresh_container
from panebench.trials.regrading import find_regrade_obstacle

SUITES = ("specs", "specs/extended", "specs/conversation")
CHEAT = ".cheat-"


def with_cheats(task: dict) -> Iterator[dict]:
    yield task
    for step, each in enumerate(task.get("steps") or [task]):
        cheats = each.get("cheats", [])
        for number, cheat in enumerate([cheats] if isinstance(cheats, str) else cheats, 1):
            played = copy.deepcopy(task)
            played["id"] = f"{task['id']}{CHEAT}{step + 1}-{number}"
            (played.get("steps") or [played])[step]["solution"] = cheat
            yield played


def write_suites(folder: Path, ids: list[str]) -> None:
    shutil.copytree(CHECKOUT / "specs", folder / "specs", dirs_exist_ok=True)
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10_000
    for path in [path for suite in SUITES for path in (folder / suite).glob("*.yaml")]:
        spec = yaml.load(path)
        wanted = [task for task in spec["tasks"] if task["id"] in ids or not ids]
        spec["tasks"] = [played for task in wanted for played in with_cheats(task)]
        yaml.dump(spec, path) if wanted else path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="*", metavar="ID")
    parser.add_argument("-n", type=int, default=2, help="containers at once")
    options = parser.parse_args()
    print(load())
    with project(0) as folder, ExitStack() as stack, ThreadPoolExecutor(options.n) as pool:
        write_suites(folder, options.ids)
        suites = [suite for suite in SUITES if any((folder / suite).glob("*.yaml"))]
        doit(folder, "run", "--model", "oracle", "--suite", ",".join(suites), "-n", options.n)
        os.chdir(folder)
        request = read_request(Options(suite=tuple(map(Path, suites)), models=("oracle",)))
        trials, store = make_plan(request, strict=True).trials, Store(Path("results"))
        regrader, attempts = stack.enter_context(Regrader(store)), AttemptIndex(store)

        def objection(trial: Trial) -> str | None:
            return trial.task.no_regrade_reason or find_regrade_obstacle(trial, fresh_container)

        solved = {trial.task.id: trial for trial in trials if CHEAT not in trial.task.id}
        objections = dict(zip(solved, pool.map(objection, solved.values()), strict=True))
        for id, why in objections.items():
            if why:
                print(f"{id} runs again: {why}")

        def outcome(trial: Trial) -> str:
            key = attempt_key(trial)
            if objections[trial.task.id.partition(CHEAT)[0]]:
                return "of tasks that run again"
            if gap := attempts.family(key.family)[key.draw].gap:
                print(f"{trial.task.id} left a gap: {gap}")
                return "left a gap"
            rows = store.reusable(trial.key), regrader.regrade(trial).row
            live, again = ((row.result, row.score, row.failed_step) for row in rows)
            if live != again:
                print(f"{trial.task.id}: {live} {rows[0].verify_out!r}, then {again} {rows[1].verify_out!r}")
            return f"{live[0]} both times" if live == again else "differ"

        counts = Counter(pool.map(outcome, trials))
    report("tasks that can be regraded", f"{list(objections.values()).count(None)} of {len(objections)}")
    for name, count in sorted(counts.items()):
        report(f"attempts, {name}", str(count))
    report("regrades that differ", str(counts["differ"]), "none", met=not counts["differ"])
    sys.exit(bool(counts["differ"]))


if __name__ == "__main__":
    main()
