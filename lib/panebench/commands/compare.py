"""`compare`: two run records, or the two sides of one."""

import json
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from panebench.analysis.comparison import why_not_testable
from panebench.analysis.gate import Evidence, evaluate_gate, measure_drop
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
    return compare(args.operands, as_json=args.json, max_drop=args.max_drop, console=Output())


def compare(paths: Sequence[str | Path], *, as_json: bool, max_drop: float | None, console: Console) -> int:
    if max_drop is not None and not 0 <= max_drop <= 1:
        raise UsageError(f"--max-drop {max_drop:g}: give a rate from 0 to 1, such as 0.1 for 10 points.")
    a, b, *more = _runs(paths)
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
    outcome = evaluate_gate(Evidence(comparisons=comparisons, drop=drop))
    if as_json:
        extra = {
            "gate": drop and drop.model_dump(mode="json") | {"passed": not outcome.exit_code},
            "outcome": outcome.model_dump(mode="json"),
        }
        data = [found.model_dump(mode="json") | extra for found in comparisons]
        print(json.dumps(data if others else data[0], indent=1), file=console.file)
    else:
        print_comparison(first, console)
        print_comparisons(others, console)
        print_gate(outcome, console)
    return int(outcome.exit_code)


def _runs(paths: Sequence[str | Path]) -> list[SideRun]:
    """The baseline, then the other. A record of --decide may have several."""
    if len(paths) not in (1, 2):
        raise UsageError(f"compare takes two run records, the baseline first. It was given {len(paths)}.")
    found = []
    for path in paths:
        runs = split_by_side(record := mark_judged_rows(read_record(path)))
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
