"""`list`, `info`, `forget` and `--dry-run`: what there is, and what would run."""

import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from panebench.engine.calls import options_of, warn
from panebench.flags import Call
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from panebench.text import counted, one_line

if TYPE_CHECKING:
    from panebench.plan.plan import Plan
    from panebench.plan.trial import Trial
    from panebench.results.record import Row
    from panebench.results.store import Store


def _planned(call: Call) -> "tuple[Plan, Store]":
    from panebench.plan.plan import make_plan
    from panebench.plan.request import read_request
    from panebench.results.store import Store

    request = read_request(options_of(call))
    warn(request.warnings)
    return make_plan(request, strict=False), Store(request.options.results)


def list_tasks(call: Call) -> int:
    if call.values.get("status"):
        print_status(*_planned(call), always=False)
        return 0
    options = options_of(call)
    suite = load_suite(options.suite)
    warn(suite.warnings)
    _print_matrix(options.selection.of(suite.tasks), {})
    return 0


def print_status(plan: "Plan", store: "Store", *, always: bool) -> int:
    """The matrix with doit's marks, R for run and U for up to date. Gives the number of trials to run."""
    jobs = plan.request.options.jobs
    missing = Counter(trial.task.id for trial in plan.trials if always or not store.reusable(trial.key, jobs))
    _print_matrix(
        plan.request.tasks, {task.id: "R " if missing[task.id] else "U " for task in plan.request.tasks}
    )
    return missing.total()


def _print_matrix(tasks: Sequence[Task], marks: Mapping[str, str]) -> None:
    id_width, category_width = (
        max(len(getattr(task, name)) for task in tasks) for name in ("id", "category")
    )
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    lines = []
    for task in tasks:
        start = f"{marks.get(task.id, '')}{task.id:<{id_width}}  {task.category:<{category_width}}  "
        start += f"{task.tier:<6}  {'net' if task.net else '-':<3}  "
        lines.append(start + one_line(task.prompt[:2000], max(20, min(300, columns - len(start)))))
    print("\n".join(lines))


def info(call: Call) -> int:
    plan, store = _planned(call)
    wanted = {task.id for task in plan.request.tasks}
    earlier = sorted(
        (row for row in store.rows() if row.id in wanted), key=lambda row: row.finished, reverse=True
    )
    for trial in plan.trials:
        print(f"{trial.task.id}, repeat {trial.repeat}, agent {trial.agent.name}, model {trial.model.name}")
        if row := store.reusable(trial.key, plan.request.options.jobs):
            print(f"  up to date: {row.result} of {row.finished[:19]}, in {store.folder(row.key)}")
        else:
            print(
                "  would run:",
                "; ".join(_why(trial, [row for row in earlier if row.id == trial.task.id], store)),
            )
    return 0


_PARTS = {
    "task": "the task's spec",
    "weights": "the model's digest",
    "profile": "the agent's profile",
    "harness": "a harness file",
    "grading": "panebench's grading",
    "live": "the live agent's command line",
}


def _why(trial: "Trial", earlier: "list[Row]", store: "Store") -> list[str]:
    def differences(row: "Row") -> list[str]:
        return [name for name, value in trial.known_parts.items() if row.parts.get(name) != value]

    if unknown := [_PARTS.get(name, f"the {name}") for name, value in trial.parts.items() if value is None]:
        return [f"{' and '.join(unknown)} cannot be told without starting something"]
    if trial.known_parts.get("live", "").startswith("run:"):
        return ["we cannot tell what code the live agent runs, so nothing is reused; name it with --harness"]
    nearest = min(earlier, key=lambda row: len(differences(row)), default=None)
    if nearest and not differences(nearest):
        return [f"its TIMEOUT came at -n {nearest.jobs}, and holds only for that many at once or more"]
    if (store.root / "aside" / str(trial.key)).exists():
        return ["its result was set aside, by forget or because it was damaged"]
    if nearest is None or differences(nearest) == ["repeat"]:
        return ["it has no stored result"]
    return [
        f"{_PARTS.get(name, f'the {name}')} changed "
        f"({name}: {one_line(nearest.parts.get(name, 'none'), 24)} → {one_line(trial.known_parts[name], 24)})"
        for name in differences(nearest)
        if name != "repeat"
    ]


def forget(call: Call) -> int:
    """Of every repeat, unless --repeats is given. A part of the key that we cannot tell matches anything."""
    plan, store = _planned(call)
    wanted: dict[str, list[dict[str, str]]] = {}
    for trial in plan.trials:
        parts = trial.known_parts
        if "repeats" not in call.values:
            del parts["repeat"]
        wanted.setdefault(trial.task.id, []).append(parts)
    rows = [row for row in store.rows() if row.id in wanted]
    found = [row for row in rows if any(parts.items() <= row.parts.items() for parts in wanted[row.id])]
    for row in found:
        store.set_aside(row.key, "forced")
    print(f"Set {counted(len(found), 'trial')} aside, for the next run to make anew.")
    if rows and not found:
        sides = ", ".join(sorted({f"--agent {row.agent} --model {row.model}" for row in rows}))
        print(one_line(f"Give forget the flags of the run. The store has these tasks for: {sides}."))
    return 0
