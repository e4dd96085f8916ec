"""A comparison in words and cells, which the terminal, Markdown and HTML lay out in their own ways."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from panebench.analysis.comparison import ComparedSide, Comparison, SequentialFacts, Sharing, TaskChange
from panebench.analysis.gate import Evidence, Outcome, Reason, evaluate_gate, has_own_gate
from panebench.analysis.sides import SideRun, split_by_side
from panebench.decide.verdict import compare_runs
from panebench.reports import amounts, wording
from panebench.results.record import Record, Summary
from panebench.text import counted, one_line


@dataclass(frozen=True)
class ComparisonSummary:
    verdict: str
    a: str
    b: str
    difference: str
    differences: list[tuple[str, str]]
    figures: list[tuple[str, str, str]]
    broken: Sequence[TaskChange]
    fixed: Sequence[TaskChange]
    left_out: list[tuple[str, str]]
    notes: list[str]
    warnings: list[str]
    savings: list[str]
    parting: str  # an example, in the agents' words, of where they part
    other_changes: Sequence[str]  # of sides with equal keys: the changed files that are no part of the agent


def summarize_comparison(comparison: Comparison) -> ComparisonSummary:
    reasons: dict[str, list[str]] = {}
    for task, why in comparison.left_out.items():
        reasons.setdefault(why, []).append(task)
    found = comparison.sequential
    notes = [
        *(_explain_verdict(comparison, found) if found else ()),
        *comparison.lacking,
        *comparison.notes,
    ]
    if plan := comparison.needed:
        notes.append(
            f"A fresh run would need about {counted(plan.repeats, 'repeat')} a side "
            f"to find a true difference of {plan.difference * 100:.0f} points four times in five."
        )
    if any(wording.is_reweighted(side.statistics) for side in (comparison.a, comparison.b)):
        notes.append("Some tasks have fewer grades than others. A pass rate is the mean of the tasks' rates.")
    if "oracle" in (comparison.a.model, comparison.b.model):
        notes.append("The oracle's side is a self-check. It is no model's score.")
    return ComparisonSummary(
        verdict=comparison.verdict or "no verdict",
        a=_name(comparison.a),
        b=_name(comparison.b),
        difference=_difference(comparison),
        differences=[(one_line(what), one_line(how)) for what, how in comparison.differences.items()],
        figures=_compare_figures(comparison.a.statistics, comparison.b.statistics, is_fixed=not found)
        if comparison.tasks
        else [],
        broken=comparison.broken,
        fixed=comparison.fixed,
        left_out=[(why, wording.format_names(tasks)) for why, tasks in reasons.items()],
        notes=notes,
        warnings=[*comparison.warnings, *(_warn_of_old_replies(found) if found else ())],
        savings=list(_describe_savings(found)) if found else [],
        parting=found.sharing.usual_difference if found and found.sharing else "",
        other_changes=comparison.other_changes,
    )


def compare_records(records: Sequence[Record]) -> list[Comparison]:
    return [compare_runs(a, b) for a, b in compared_runs(records)]


def compared_runs(records: Sequence[Record]) -> list[tuple[SideRun, SideRun]]:
    """The sides of the last record against its first. If it has one, that against the first record."""
    first, *later = split_by_side(records[-1])
    if later and records[-1].replay_of:
        return []
    if later or len(records) == 1:
        return [(first, run) for run in later]
    earlier = split_by_side(records[0])
    names = (first.side.agent, first.side.model)
    baseline = next((run for run in earlier if (run.side.agent, run.side.model) == names), earlier[0])
    return [(baseline, first)]


def _name(side: ComparedSide) -> str:
    return f"{wording.format_side(side.side, side.agent, side.model)}, {wording.format_time(side.ts)}"


def _difference(comparison: Comparison) -> str:
    if comparison.difference is None:
        return ""
    details = []
    if comparison.interval:
        level = comparison.sequential.level if comparison.sequential else 0.95
        details.append(wording.format_interval(level, *comparison.interval))
    if comparison.p is not None:
        details.append(_p(comparison.p))
    size = f"{wording.format_points(comparison.difference)} points on {counted(comparison.tasks, 'task')}"
    if found := comparison.sequential:
        size += f", in {counted(found.graded_pairs, 'pair')}"
        if found.pairs > found.graded_pairs:
            more = counted(found.pairs - found.graded_pairs, "more pair")
            details.append(f"which allows for {more} with an ERROR")
    return f"{size} ({', '.join(details)})" if details else size


def _p(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.4f}" if 0.049 < p < 0.051 else f"p = {p:.2g}"


def _compare_figures(a: Summary, b: Summary, *, is_fixed: bool) -> list[tuple[str, str, str]]:
    def cells(side: Summary) -> dict[str, str]:
        found = {
            "pass rate": wording.format_percent(side.rate or 0),
            "95% interval": " to ".join(map(wording.format_percent, side.interval or ())),
            "passed": f"{side.passes}/{side.graded}",
        }
        if not is_fixed:  # it holds for a number of trials that was fixed beforehand
            del found["95% interval"]
        if a.errors or b.errors:
            found["ERROR, not counted"] = str(side.errors)
        if a.unjudged or b.unjudged:
            found["not judged"] = str(side.unjudged)
        found["median latency"] = wording.format_seconds(side.median_secs)
        found["p90 latency"] = wording.format_seconds(side.p90_secs)
        found |= amounts.compared(side.used) if a.used or b.used else {}
        if not is_fixed and (a.used or b.used):
            found |= zip(("tokens, this run", "cost, this run"), amounts.cells(side.spent), strict=True)
        return found

    before, after = cells(a), cells(b)
    labels = [
        (one_line(name), str(a.labels.get(name, 0)), str(b.labels.get(name, 0)))
        for name in a.labels | b.labels
    ]
    return [*((name, before[name], after[name]) for name in before), *labels]


def _explain_verdict(comparison: Comparison, found: SequentialFacts) -> Iterator[str]:
    if found.are_twins:
        yield f"A and B {wording.SIDES_ARE_EQUAL}. No trial was run."
        return
    if comparison.interval and comparison.verdict != "inconclusive":
        yield _meaning(comparison.verdict or "", *comparison.interval, found.margin)


def _meaning(verdict: str, low: float, high: float, margin: float) -> str:
    if verdict == "equivalent":
        return f"On these tasks, B's pass rate is within {margin * 100:g} points of A's."
    least, most = sorted((abs(low), abs(high)))
    word = "more" if verdict == "better" else "less"
    span = " to ".join(wording.format_points(end).removeprefix("+") for end in (least, most))
    return f"On these tasks, B passes {word} often than A, by {span} points."


def _describe_savings(found: SequentialFacts) -> Iterator[str]:
    if found.reused:
        yield f"{found.reused} of the {counted(2 * found.graded_pairs, 'judged trial')} came from the store."
    if (sharing := found.sharing) and sharing.calls:
        yield _lent(sharing)
        yield _parted(sharing)


def _lent(sharing: Sharing) -> str:
    share = f" ({wording.format_percent(sharing.lent / sharing.calls)})"
    worth = (
        f": {', '.join(amounts.in_short(sharing.tokens, sharing.cost))}"
        if sharing.tokens and sharing.cost
        else ""
    )
    return (
        f"A lent its replies to {sharing.lent} of B's {counted(sharing.calls, 'model call')}{share}{worth}."
    )


def _parted(sharing: Sharing) -> str:
    if not sharing.parted:
        return "B made no request that A had not made."
    return (
        f"They parted in {sharing.parted} of {counted(sharing.pairs, 'pair')}, "
        f"most often at call {sharing.usual_call}, with:"
    )


def _warn_of_old_replies(found: SequentialFacts) -> Iterator[str]:
    if found.sharing and (older := found.sharing.older):
        yield (
            f"{older} of the {counted(found.graded_pairs, 'pair')} rest on replies that are older than "
            "B's files, and may have shaped its change. Another --seed gives fresh ones."
        )


_MOST_NAMES = 20


def gate_outcome(records: Sequence[Record]) -> Outcome:
    """Return what the last record's run exited with, or else what `compare` would. No reasons means no gate.

    A run with --min-pass that is set against an earlier record must pass both.
    """
    last = records[-1]
    if not has_own_gate(last):
        return evaluate_gate(Evidence(comparisons=compare_records(records)))
    is_compared = len(records) > 1 and len(last.sides) == 1 and not last.replay_of
    return evaluate_gate(Evidence(last, compare_records(records) if is_compared else ()))


def gate_word(outcome: Outcome) -> str:
    return outcome.exit_code.name.lower()


def gate_sentences(outcome: Outcome, quoted: Callable[[str], str] = one_line) -> list[str]:
    """Return a sentence for each reason. `quoted` makes a name safe in the format."""
    return [_sentence(reason, quoted) for reason in outcome.reasons]


def _sentence(reason: Reason, quoted: Callable[[str], str]) -> str:
    side = f"({quoted(reason.side)})" if reason.side else ""
    return " ".join(
        filter(None, (side, reason.text, wording.format_names(reason.names, _MOST_NAMES, quoted)))
    )
