"""The comparisons and the gate that a report of some records shows, in the words that all formats share."""

import re
from collections.abc import Iterable, Iterator, Sequence

from panebench.ablation.findings import find_ablation
from panebench.analysis.comparison import Comparison, SequentialFacts
from panebench.analysis.gate import Outcome, evaluate_gate
from panebench.analysis.measures import PASS, SCORE
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.verdicts import MeasureResult
from panebench.decide.verdict import compare_runs
from panebench.reports import amounts, measure_text, wording
from panebench.reports.exposure_text import describe_counts
from panebench.results.record import Record, Summary
from panebench.text import counted, one_line

_SIDE_B = re.compile(r"(?<![^ ])B(?=[ ',.]|$)")


def compare_records(records: Sequence[Record]) -> list[Comparison]:
    return [compare_runs(a, b) for a, b in choose_compared_sides(records)]


def choose_compared_sides(records: Sequence[Record]) -> list[tuple[SideRun, SideRun]]:
    """Pair the last record's first side with each of its others. A lone side goes with the first record."""
    if records[-1].ablation:  # its trials each had another file, so they stand for no side
        return []
    records = [record for record in records if not record.ablation]
    first, *later = split_by_side(records[-1])
    if later and records[-1].replay_of:
        return []
    if later or len(records) == 1:
        return [(first, run) for run in later]
    earlier = split_by_side(records[0])
    names = (first.side.agent, first.side.model)
    baseline = next((run for run in earlier if (run.side.agent, run.side.model) == names), earlier[0])
    return [(baseline, first)]


def gate_outcome(records: Sequence[Record]) -> Outcome:
    """Return what the last record's run exited with, or else what `compare` would. No reasons means no gate.

    A run with --min-pass that is set against an earlier record must pass both.
    """
    last = records[-1]
    if last.ablation:
        return evaluate_gate(ablation=find_ablation(last))
    # A replay's gate can be worked out again only if its rows hold the recorded grades.
    has_own_gate = all(row.recorded for row in last.rows if row.graded) if last.replay_of else last.min_pass
    if not has_own_gate:
        return evaluate_gate(comparisons=compare_records(records))
    is_compared = len(records) > 1 and len(last.sides) == 1 and not last.replay_of
    return evaluate_gate(last, compare_records(records) if is_compared else ())


class ComparisonSummary:
    """A comparison in words and cells, which each format lays out in its own way."""

    def __init__(self, comparison: Comparison, letter: str = "B") -> None:
        """The sentences call side B by `letter`, as a page with more sides gives each its own."""

        def with_letter(sentences: Iterable[str]) -> list[str]:
            return [_SIDE_B.sub(letter, sentence) for sentence in sentences]

        facts = comparison.sequential
        self.verdict = comparison.verdict or "no verdict"
        self.lead = measure_text.write_lead(comparison, letter)
        self.intervals = _list_intervals(comparison)
        judged = comparison.measures if comparison.max_drop is not None else {}
        self.measures = [  # where more than pass rate is judged: each name, verdict and figures
            (one_line(name), result.verdict, measure_text.describe_result(name, result))
            for name, result in judged.items()
        ]
        self.dearest = [
            (name, measure_text.describe_dearest(name, result, letter))
            for name, result in judged.items()
            if result.dearest
        ]
        self.a, self.b = (
            f"{wording.format_side(one.side, one.agent, one.model)}, {wording.format_time(one.ts)}"
            for one in (comparison.a, comparison.b)
        )
        self.difference = _format_difference(comparison)
        self.differences = [(one_line(what), one_line(how)) for what, how in comparison.differences.items()]
        self.files = comparison.files
        self.untried = () if comparison.untried else comparison.name_untried()  # else the gate names them
        items = {change.item for change in comparison.files}
        self.exposure = [  # of what differs
            (name, line)
            for name, side in (("A", comparison.a), (letter, comparison.b))
            for line in describe_counts({k: v for k, v in side.statistics.exposure.items() if k in items})
        ]
        self.figures = _compare_figures(comparison) if comparison.tasks else []
        self.notes = with_letter(_list_notes(comparison))
        self.warnings = with_letter(_list_warnings(comparison))
        self.savings = with_letter(_describe_savings(facts) if facts else ())
        sharing = facts.sharing if facts else None
        self.first_difference = sharing.usual_difference if sharing else ""  # between the sides' requests
        left_out: dict[str, list[str]] = {}
        for task, why in comparison.left_out.items():
            left_out.setdefault(why, []).append(task)
        self.left_out = [(_SIDE_B.sub(letter, why), wording.format_names(t)) for why, t in left_out.items()]


def _list_intervals(comparison: Comparison) -> dict[str, MeasureResult]:
    """Return the results to draw: those of the measures, and that of pass rate even if it has no verdict."""
    found = dict(comparison.measures)
    if PASS not in found:
        found[PASS] = MeasureResult(
            verdict="inconclusive",
            estimate=comparison.difference,
            interval=comparison.interval,
            level=comparison.sequential.level if comparison.sequential else 0.95,
            a=comparison.a.statistics.rate,
            b=comparison.b.statistics.rate,
        )
    return {name: result for name, result in found.items() if result.interval and comparison.tasks}


def _format_difference(comparison: Comparison) -> str:
    """Word the difference in pass rate, with its interval and its p."""
    if comparison.difference is None:
        return ""
    facts, p, details = comparison.sequential, comparison.p, []
    if comparison.interval:
        details.append(wording.format_interval(facts.level if facts else 0.95, *comparison.interval))
    if p is not None:
        digits = ".4f" if 0.049 < p < 0.051 else ".2g"
        details.append("p < 0.001" if p < 0.001 else f"p = {p:{digits}}")
    size = f"{wording.format_points(comparison.difference)} points on {counted(comparison.tasks, 'task')}"
    if facts:
        size += f", in {counted(facts.graded_pairs, 'pair')}"
        if more := facts.pairs - facts.graded_pairs:
            details.append(f"which allows for {counted(more, 'more pair')} with an ERROR")
    return f"{size} ({', '.join(details)})" if details else size


def _compare_figures(comparison: Comparison) -> list[tuple[str, str, str]]:
    """Return the rows of the table of figures: each has a name, A's cell and B's."""
    a, b = comparison.a.statistics, comparison.b.statistics

    def cells(side: Summary) -> dict[str, str]:
        found = {"pass rate": wording.format_percent(side.rate or 0)}
        if not comparison.sequential:  # it holds only for a number of trials that was fixed beforehand
            found["95% interval"] = " to ".join(map(wording.format_percent, side.interval or ()))
        found["passed"] = f"{side.passes}/{side.graded}"
        if a.score is not None or b.score is not None:
            found["mean score"] = measure_text.format_mean(SCORE, side.score)
        for name in a.rules | b.rules:
            count = side.rules.get(name)
            found[f"kept {one_line(name)}"] = f"{count.kept}/{count.trials}" if count else "-"
        if a.errors or b.errors:
            found["ERROR, not counted"] = str(side.errors)
        if a.unjudged or b.unjudged:
            found["not judged"] = str(side.unjudged)
        found["median latency"] = wording.format_seconds(side.median_secs)
        found["p90 latency"] = wording.format_seconds(side.p90_secs)
        if a.used or b.used:
            found |= amounts.compared_figures(side.used)
            if comparison.sequential:
                found["tokens, this run"], found["cost, this run"] = amounts.format_cells(side.spent)
        return found

    before, after = cells(a), cells(b)
    rows = [(name, before[name], after[name]) for name in before]
    for label in a.labels | b.labels:
        rows.append((one_line(label), str(a.labels.get(label, 0)), str(b.labels.get(label, 0))))
    return rows


def _list_notes(comparison: Comparison) -> Iterator[str]:
    """Yield the sentences that explain the verdict."""
    facts = comparison.sequential
    if facts and facts.are_twins:
        yield f"A and B {wording.SIDES_ARE_EQUAL}."
    yield from (*comparison.lacking, *comparison.notes)
    yield from measure_text.list_notes(comparison)
    if needed := comparison.needed:
        yield (
            f"A fresh run would need about {counted(needed.repeats, 'repeat')} a side "
            f"to find a true difference of {needed.difference * 100:.0f} points four times in five."
        )
    if any(wording.is_reweighted(side.statistics) for side in (comparison.a, comparison.b)):
        yield "Some tasks have fewer grades than others. A pass rate is the mean of the tasks' rates."
    if "oracle" in (comparison.a.model, comparison.b.model):
        yield "The oracle's side is a self-check. It is no model's score."


def _list_warnings(comparison: Comparison) -> Iterator[str]:
    yield from comparison.warnings
    facts = comparison.sequential
    if facts and facts.sharing and facts.sharing.older:
        yield (
            f"{facts.sharing.older} of the {counted(facts.graded_pairs, 'pair')} rest on replies that are "
            "older than B's files, and may have shaped its change. Another --seed gives fresh ones."
        )


def _describe_savings(facts: SequentialFacts) -> Iterator[str]:
    """Yield what --decide saved by reusing trials and by sharing A's replies with B."""
    if facts.reused:
        yield f"{facts.reused} of the {counted(2 * facts.graded_pairs, 'judged trial')} came from the store."
    sharing = facts.sharing
    if not (sharing and sharing.calls):
        return
    shared = f"Shared replies answered {sharing.lent} of B's {counted(sharing.calls, 'model call')}"
    shared += f" ({wording.format_percent(sharing.lent / sharing.calls)})"
    if sharing.tokens and sharing.cost:
        shared += f", saving {', '.join(amounts.format_tokens_and_cost(sharing.tokens, sharing.cost))}"
    yield f"{shared}."
    if sharing.parted:
        pairs = f"{sharing.parted} of {counted(sharing.pairs, 'pair')}"
        yield f"The sides' requests differed in {pairs}, most often starting at call {sharing.usual_call}:"
    else:
        yield "B made no request that A had not made."
