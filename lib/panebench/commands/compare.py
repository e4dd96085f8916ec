"""`compare`: compares two run records, or the sides of one, and applies the gate --max-drop."""

import json
from collections.abc import Sequence

from panebench.analysis.comparison import why_not_testable
from panebench.analysis.gate import evaluate_gate, measure_drop
from panebench.analysis.sides import SideRun, split_by_side
from panebench.commands.args import CompareArgs
from panebench.decide.verdict import compare_runs, mark_judged_rows
from panebench.errors import UsageError
from panebench.reports import wording
from panebench.reports.console import Output
from panebench.reports.run_text import print_comparison, print_comparisons, print_gate
from panebench.results.files import read_record
from panebench.text import counted


def main(args: CompareArgs) -> int:
    paths, max_drop = args.operands, args.max_drop
    a, b, *more = _load_sides(paths)
    if max_drop is not None and (unfit := why_not_testable(a) or why_not_testable(b)):
        raise UsageError(f"--max-drop needs a fixed number of independent trials. {unfit}")
    if max_drop is not None and a.is_from_hack_house != b.is_from_hack_house:
        path = paths[0 if a.is_from_hack_house else 1]
        raise UsageError(
            f"--max-drop: {path} is from hack-house's own runner, whose prompts and "
            "verifiers differ from ours. Gate against a record of the same runner."
        )
    first, *others = comparisons = [compare_runs(a, run) for run in (b, *more)]
    drop = None if max_drop is None else measure_drop(first, a, b, max_drop)
    outcome = evaluate_gate(comparisons=comparisons, drop=drop)
    if args.json:
        extra = {
            "gate": drop and drop.model_dump(mode="json") | {"passed": not outcome.exit_code},
            "outcome": outcome.model_dump(mode="json"),
        }
        data = [found.model_dump(mode="json") | extra for found in comparisons]
        print(json.dumps(data if others else data[0], indent=1))
    else:
        console = Output()
        print_comparison(first, console)
        print_comparisons(others, console)
        print_gate(outcome, console)
    return int(outcome.exit_code)


def _load_sides(paths: Sequence[str]) -> list[SideRun]:
    """Read one or two records, and return the baseline's side and then the other. --decide may have more."""
    found = []
    for path in paths:
        record = mark_judged_rows(read_record(path))
        runs = split_by_side(record)
        sides = wording.format_names([record.name_of(run.side) for run in runs])
        if len(paths) == 2 and len(runs) > 1:
            raise UsageError(
                f"{path}: holds {len(runs)} sides ({sides}), so it cannot stand for one. "
                "Give it alone, or name a side as RECORD:SIDE."
            )
        if len(paths) == 1 and len(runs) != 2 and not (len(runs) > 2 and record.decision):
            raise UsageError(
                f"{path}: holds {counted(len(runs), 'side')} ({sides}). "
                "Give two records or RECORD:SIDE twice, the baseline first, or one record with two sides."
            )
        found += runs
    return found
