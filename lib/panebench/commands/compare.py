"""`compare`: compares two run records, or the sides of one, and applies the gate --max-drop."""

import json
from collections.abc import Sequence
from itertools import product

from panebench.ablation.findings import find_ablation
from panebench.analysis.fixed_comparison import why_not_testable
from panebench.analysis.gate import evaluate_gate, measure_drop
from panebench.analysis.measures import (
    BUILT_IN,
    COST,
    PASS,
    SCORE,
    TIME,
    TOKENS,
    Criteria,
    check_names,
    read_value,
)
from panebench.analysis.sides import SideRun, match_tasks, split_by_side
from panebench.commands.args import CompareArgs
from panebench.decide.verdict import compare_runs, mark_judged_rows
from panebench.errors import UsageError
from panebench.reports import wording
from panebench.reports.ablation_text import ablation_as_json, print_ablation
from panebench.reports.console import Output
from panebench.reports.run_text import print_comparison, print_comparisons, print_gate
from panebench.results.files import read_record, split_reference
from panebench.results.record import Decision, Record
from panebench.text import counted, one_line

_ADVICE = {
    COST: "Run it again with --price, which reuses its trials, or use --on tokens.",
    TOKENS: "Its server reported none, or the agent was attached or did not use the gateway.",
}
_LENT = "the sides shared replies, which leaves the second a colder prompt cache"


def main(args: CompareArgs) -> int:
    paths, max_drop = args.operands, args.max_drop
    records = [mark_judged_rows(read_record(path)) for path in paths]
    if any(record.ablation for record in records):
        return _repeat_ablation(args, records)
    a, b, *more = sides = _load_sides(paths, records)
    criteria = _criteria_of(args, a.record.decision)
    if not (a.record.decision and a.record.decision.on == criteria.on):
        _check_measures(criteria.on, sides)
    if a.record.decision and "max_drop" not in args.typed and _has_applied(a.record.decision, max_drop):
        max_drop = None  # the setting that the run had
    if max_drop is not None and (unfit := why_not_testable(a) or why_not_testable(b)):
        raise UsageError(f"--max-drop needs a fixed number of independent trials. {unfit}")
    if max_drop is not None and a.is_from_hack_house != b.is_from_hack_house:
        path = paths[0 if a.is_from_hack_house else 1]
        raise UsageError(
            f"--max-drop: {path} is from hack-house's own runner, whose prompts and "
            "verifiers differ from ours. Gate against a record of the same runner."
        )
    first, *others = comparisons = [compare_runs(a, run, criteria) for run in (b, *more)]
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


def _has_applied(decision: Decision, max_drop: float | None) -> bool:
    """Return whether a run of --decide had to rule out this very loss of passes."""
    return decision.on != (PASS,) and decision.max_drop == max_drop


def _repeat_ablation(args: CompareArgs, records: Sequence[Record]) -> int:
    """Give the table of a record of `ablate` again, and return its exit code. It has no sides to compare."""
    path = next(path for path, record in zip(args.operands, records, strict=True) if record.ablation)
    if len(records) > 1 or args.typed & {"on", "margin", "max_drop"}:
        raise UsageError(
            f"{path}: is from ablate, whose trials each had another file, so it has no side to compare. "
            "Give it alone and with no criteria, to see its table again."
        )
    folder = split_reference(path)[0].parent
    if not args.json:
        return int(print_ablation(records[0], find_ablation(records[0], folder), Output()))
    data, code = ablation_as_json(records[0], folder)
    print(json.dumps(data, indent=1))
    return code


def _check_measures(on: Sequence[str], sides: Sequence[SideRun]) -> None:
    """Raise if a side's trials lack a measure, or were run in a way that makes it unfair."""
    graded = [[row for row in run.rows if row.graded] for run in sides]
    rows = [row for of_side in graded for row in of_side]
    check_names(on, {name for row in rows for name in row.rules} if rows else on)
    for measure, (run, of_side) in product(on, zip(sides, graded, strict=True)):
        if of_side and all(read_value(measure, row) is None for row in of_side):
            advice = _ADVICE.get(measure, "Run it again: a new rule regrades, and asks no model.")
            side = one_line(run.record.name_of(run.side))
            raise UsageError(f"--on {measure}: no trial of {side} has a value for it. {advice}")
    if sides[0].record is not sides[1].record:
        _check_measured_alike(on, *sides)
    if SCORE in on and rows and all(row.score is None for row in rows):
        raise UsageError('--on score: no trial has a score, since no check has "points". Use --on pass.')
    has_loans = any(row.borrowed and row.borrowed.calls for row in rows)
    if COST in on and has_loans and any(row.usage and row.usage.cached_tokens for row in rows):
        raise UsageError(f"--on cost: {_LENT}. Use --on tokens, or `run --decide --on cost`.")
    if TIME in on and (has_loans or len({row.jobs for row in rows}) > 1):
        cause = _LENT if has_loans else "the trials ran at different -n"
        raise UsageError(f"--on time: {cause}. Use `run --decide --on time`.")


def _check_measured_alike(on: Sequence[str], a: SideRun, b: SideRun) -> None:
    """Raise if two records price one model differently, or may mean different checks by a rule's name."""
    is_one_model = (a.side.model, a.side.weights) == (b.side.model, b.side.weights)
    if COST in on and is_one_model and a.side.price and b.side.price and a.side.price != b.side.price:
        raise UsageError(
            f"--on cost: the records have different prices for {one_line(a.side.model)}. "
            "Run one again with the other's --price, which reuses its trials, or use --on tokens."
        )
    for task, both in match_tasks(a.rows, b.rows)[0].items():
        rows = [row for of_side in both for row in of_side if row.graded]
        asked = [name for name in on if name not in BUILT_IN and any(name in row.rules for row in rows)]
        if asked and len({row.parts.get("rules") for row in rows}) > 1:
            raise UsageError(
                f"--on {asked[0]}: the rules of {one_line(task)} differ between the records. "
                "Run the older one again: a changed rule regrades, and asks no model."
            )


def _criteria_of(args: CompareArgs, decision: Decision | None) -> Criteria:
    """Return what to judge. A record of --decide keeps its own criteria, but for those that are typed."""
    on = tuple(dict.fromkeys(args.on)) or (PASS,)
    if not decision:
        return Criteria(on, args.margin, Criteria.max_drop if args.max_drop is None else args.max_drop)
    margin = args.margin if "margin" in args.typed else decision.margin
    return Criteria(on if "on" in args.typed else decision.on, margin, decision.max_drop)


def _load_sides(paths: Sequence[str], records: Sequence[Record]) -> list[SideRun]:
    """Return the baseline's side of one or two records, and then the other. --decide may have more."""
    found = []
    for path, record in zip(paths, records, strict=True):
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
