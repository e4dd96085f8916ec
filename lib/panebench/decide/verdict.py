"""The verdict that a record of --decide holds, from its rows. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from panebench.analysis.comparison import (
    Comparison,
    Sequential,
    Sharing,
    Verdict,
    _described,
    _named,
    _nothing_passed,
    _without_a_pass,
    compare_samples,
)
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import is_mostly_missing, total_spending
from panebench.decide.sequential_test import Doubt, Pair, SequentialTest
from panebench.results.record import Decision, Record, Row
from panebench.text import counted, one_line

_ENDINGS = {
    "max_trials": "It reached --max-trials {max_trials}. Raise that to go on from here.",
    "budget": "It reached its budget. Run again to go on from here.",
    "interrupted": "It was interrupted. Run again to go on from here.",
    "faults": "It ended after ERRORs. Mend their cause, and run again to go on from here.",
}
_DOUBTS = {
    Doubt.ERROR: ("ERROR", ". Mend their cause, and run again."),
    Doubt.COLD_CACHE: (
        "TIMEOUT",
        " of B after it parted from A, where the server's prompt cache is cold. Run with --no-share.",
    ),
    Doubt.OUTWAITED: ("trial", " of B that waited on for a reply that A gave up. Run with --no-share."),
    Doubt.OTHER_N: ("TIMEOUT", " at another -n than the other side's trial. Run with another --seed."),
    Doubt.SECOND_TRY: ("trial", " that got a second try, while others were kept. Run with another --seed."),
}


def compare_runs(a: SideRun, b: SideRun) -> Comparison:
    """A is the baseline."""
    decision = a.record.decision
    if decision and decision == b.record.decision and a.side.name == decision.sides[0] != b.side.name:
        return _decided(a, b, decision)
    return compare_samples(a, b)


def _decided(a: SideRun, b: SideRun, decision: Decision) -> Comparison:
    contest = contest_of(a, b, decision)
    pairs, are_twins = graded_pairs(contest), b.side.name in decision.twins
    graded = {pair.a.id for pair in pairs}
    left_out = {pair.a.id: "an ERROR in each pair" for pair in contest.pairs if pair.a.id not in graded}
    left_out |= {task: f"SKIP on {row.side}" for task, row in contest.skipped.items()}
    left_out |= dict.fromkeys(a.record.ignored, "ignored")
    found = _described(a, b, marked(a.rows, pairs), marked(b.rows, pairs), left_out)
    nothing_passed = bool(pairs) and _nothing_passed(found, a, b)
    verdict = "inconclusive" if nothing_passed else contest.verdict or "inconclusive"
    hides_a_loss = verdict == "inconclusive" and contest.without_doubts == "worse"
    found = found.judged(
        **findings(contest, decision, verdict, are_twins=are_twins),
        doubtful=_named(contest.doubtful) if hides_a_loss else (),
        ungraded=() if are_twins else tuple(mostly_ungraded(contest, a.record, verdict)),
    )
    return _without_a_pass(found) if nothing_passed else found


def contest_of(a: SideRun, b: SideRun, decision: Decision) -> SequentialTest:
    contest = SequentialTest(
        decision.margin, len(decision.sides) - 1, len(decision.tasks), len(a.record.ignored)
    )
    if b.side.name in decision.twins:
        contest.verdict = "equivalent"
    for row in (*a.rows, *b.rows):
        if row.pair == 0:
            contest.skip(row)
    firsts, seconds = ({row.pair: row for row in run.rows if row.pair} for run in (a, b))
    for number in sorted(firsts.keys() & seconds.keys()):
        if number <= decision.pairs:
            contest.add(firsts[number], seconds[number])
    contest.end()
    return contest


def graded_pairs(contest: SequentialTest) -> list[Pair]:
    return [pair for pair in contest.pairs if pair.a.graded and pair.b.graded]


def marked(rows: Iterable[Row], pairs: Iterable[Pair]) -> list[Row]:
    """Return the rows, with each grade marked as judged only if it is in one of these pairs."""
    counted_rows = {id(row) for pair in pairs for row in pair}
    marks = ((row, id(row) in counted_rows or not row.graded) for row in rows)
    return [row if row.judged == mark else row.model_copy(update={"judged": mark}) for row, mark in marks]


def mark_judged_rows(record: Record) -> Record:
    """Mark the trials that no verdict of a record of --decide counts. Any other record stays as it is."""
    if not record.decision or tuple(side.name for side in record.sides) != record.decision.sides:
        return record
    baseline, *rivals = split_by_side(record)
    pairs = [pair for run in rivals for pair in graded_pairs(contest_of(baseline, run, record.decision))]
    return record.model_copy(update={"rows": tuple(marked(record.rows, pairs))})


def mostly_ungraded(contest: SequentialTest, record: Record, verdict: Verdict) -> list[str]:
    """Return the selected tasks that have no graded pair, if they are most of them.

    A proven verdict also holds for the tasks that were never drawn, since the drawn ones are a fair sample.
    It is then enough if that sample shows that half of the tasks can be graded.
    """
    assert record.decision
    graded = {pair.a.id for pair in graded_pairs(contest)}
    selected = dict.fromkeys((*record.decision.tasks, *(row.id for row in record.rows), *record.ignored))
    is_sampled = verdict != "inconclusive" and contest.covers_the_tasks
    if is_sampled or not is_mostly_missing(len(graded), len(selected)):
        return []
    return [task for task in selected if task not in graded]


def findings(
    contest: SequentialTest, decision: Decision, verdict: Verdict, *, are_twins: bool
) -> dict[str, object]:
    """Return the contest's outcome as fields of a comparison."""
    level, low, high = contest.interval()
    graded = graded_pairs(contest)
    return {
        "verdict": verdict,
        "difference": contest.plain.mean if sum(contest.plain) else None,
        "interval": (low, high) if sum(contest.plain) else None,
        "notes": tuple(_notes(contest, decision)),
        "sequential": Sequential(
            pairs=len(contest.pairs),
            graded_pairs=len(graded),
            ending=decision.ending,
            margin=decision.margin,
            level=round(level, 6),
            reused=sum(not row.is_fresh for pair in graded for row in pair),
            errors=contest.doubts[Doubt.ERROR],
            are_twins=are_twins,
            sharing=_sharing(graded),
        ),
    }


def _notes(contest: SequentialTest, decision: Decision) -> Iterator[str]:
    if contest.verdict not in (None, "inconclusive"):
        if contest.needs_more_tasks and decision.ending in _ENDINGS:
            yield _ENDINGS[decision.ending].format(max_trials=decision.max_trials)
        return
    if contest.broken:
        yield f"{contest.broken} had an ERROR, so it ended early."
    if would := contest.without_doubts:
        yield f"As the grades stand it would be {would}, but not with each of these scored against that."
    for doubt, count in contest.doubts.items():
        what, rest = _DOUBTS[doubt]
        yield f"{'It rests on' if would else 'The interval is wider for'} {counted(count, what)}{rest}"
    if not contest.verdict:
        yield _ENDINGS.get(decision.ending, "Every task is left out.").format(max_trials=decision.max_trials)


def _sharing(pairs: Sequence[Pair]) -> Sharing | None:
    rows = [pair.b for pair in pairs if pair.b.borrowed]
    borrowed = [row.borrowed for row in rows if row.borrowed]
    if not rows:
        return None
    partings = Counter(one.parted_at for one in borrowed if one.parted_at)
    usual = partings.most_common(1)[0][0] if partings else None
    differences = Counter(one.difference for one in borrowed if one.parted_at == usual)
    saved = total_spending([_lent_part(row) for row in rows])
    return Sharing(
        pairs=len(rows),
        calls=sum(one.calls + one.paid.calls for one in borrowed),
        lent=sum(one.calls for one in borrowed),
        tokens=saved and saved.tokens,
        cost=saved and saved.cost,
        parted=partings.total(),
        usual_call=usual,
        usual_difference=one_line(differences.most_common(1)[0][0], 300),
        older=sum(one.is_older and one.calls > 0 for one in borrowed),
    )


def _lent_part(row: Row) -> Row:
    assert row.borrowed
    whole, paid = (usage.model_dump() if usage else {} for usage in (row.usage, row.borrowed.paid))
    rest = {name: value and value - (paid[name] or 0) for name, value in whole.items()}
    return row.model_copy(update={"usage": row.borrowed.paid.model_copy(update=rest)})
