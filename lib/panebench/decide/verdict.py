"""The verdicts of a record. One of --decide stores none, so its pairs go through the test again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from panebench.analysis import comparison
from panebench.analysis.comparison import Comparison, SequentialFacts, Sharing
from panebench.analysis.doubts import Doubt
from panebench.analysis.fixed_comparison import compare_fixed_runs
from panebench.analysis.measures import DEFAULT_CRITERIA, PASS, TIME, Criteria
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import is_mostly_missing, total_spending
from panebench.analysis.verdicts import combine_verdicts, name_dearest, name_trials
from panebench.decide.sequential_test import Pair, SequentialTest
from panebench.results.record import Ablation, Decision, Record, Row
from panebench.text import counted, one_line

_ENDINGS = {
    "max_trials": "It reached --max-trials {max_trials}. Raise that to {goes_on}.",
    "budget": "It reached its budget. Run again to {goes_on}.",
    "interrupted": "It was interrupted. Run again to {goes_on}.",
    "faults": "It ended after ERRORs. Mend their cause, and run again to {goes_on}.",
}
_OTHER_CRITERIA = "The run ended on other criteria. Give `run --decide` these, and it goes on from here."
# For each doubt, how a verdict names such a trial, and the rest of that sentence.
_DOUBT_WORDS = {
    Doubt.ERROR: ("ERROR", ". Mend their cause, and run again."),
    Doubt.SECOND_TRY: ("trial", " that got a second try, while others were kept. Run with another --seed."),
    Doubt.OUTWAITED: ("trial", " of B that waited on for a reply that A gave up. Run with --no-share."),
    Doubt.COLD_CACHE: (
        "TIMEOUT",
        " of B after its shared replies ended, when the server's prompt cache is cold. Run with --no-share.",
    ),
    Doubt.OTHER_N: ("TIMEOUT", " at another -n than the other side's trial. Run with another --seed."),
}


def compare_runs(a: SideRun, b: SideRun, criteria: Criteria | None = None) -> Comparison:
    """Compare B with the baseline A, on what --decide judged if it paired them, and else on pass rate."""
    decision = a.record.decision
    if decision and decision == b.record.decision and a.side.name == decision.sides[0] != b.side.name:
        return _compare_pairs(a, b, decision, criteria)
    return compare_fixed_runs(a, b, criteria or DEFAULT_CRITERIA)


def mark_judged_rows(record: Record) -> Record:
    """Set `judged` on the rows of a record of --decide, by whether a verdict counts them."""
    if not record.decision or tuple(side.name for side in record.sides) != record.decision.sides:
        return record
    baseline, *rivals = split_by_side(record)
    pairs = [pair for run in rivals for pair in _rerun_test(baseline, run, record.decision).graded_pairs]
    return record.model_copy(update={"rows": tuple(mark_judged(record.rows, pairs))})


def mark_judged(rows: Iterable[Row], pairs: Iterable[Pair]) -> list[Row]:
    """Return the rows, with each grade marked as judged only if it is in one of these pairs."""
    paired = {id(row) for pair in pairs for row in pair}
    return [row.model_copy(update={"judged": id(row) in paired or not row.graded}) for row in rows]


def _rerun_test(a: SideRun, b: SideRun, decision: Decision) -> SequentialTest:
    """Feed the recorded pairs to a new test, in the order in which the run drew them."""
    rivals = len(decision.sides) - 1
    criteria = Criteria(decision.on, decision.margin, decision.max_drop)
    test = SequentialTest(criteria, rivals, len(decision.tasks), len(a.record.ignored))
    if b.side.name in decision.twins:
        test.verdict = "equivalent"
    for row in (*a.rows, *b.rows):
        if row.pair == 0:  # a SKIP that was known before any pair was drawn
            test.skip(row)
    rows_a, rows_b = ({row.pair: row for row in run.rows if row.pair} for run in (a, b))
    for number in sorted(rows_a.keys() & rows_b.keys()):
        if number <= decision.pairs:
            test.add(rows_a[number], rows_b[number])
    test.end()
    return test


def _compare_pairs(a: SideRun, b: SideRun, decision: Decision, criteria: Criteria | None) -> Comparison:
    """Compare two sides of a run with --decide, by the pairs that its sequential test counts."""
    test = _rerun_test(a, b, decision)
    if criteria and criteria != test.criteria:
        test.judge_again(criteria)
    criteria = test.criteria
    pairs, has_equal_keys = test.graded_pairs, b.side.name in decision.twins
    graded = {pair.a.id for pair in pairs}
    left_out = {pair.a.id: "an ERROR in each pair" for pair in test.pairs if pair.a.id not in graded}
    left_out |= {task: f"SKIP on {row.side}" for task, row in test.skipped.items()}
    left_out |= dict.fromkeys(a.record.ignored, "ignored")
    rows_a, rows_b = mark_judged(a.rows, pairs), mark_judged(b.rows, pairs)
    found = comparison.describe_sides(a, b, rows_a, rows_b, left_out)
    nothing_passed = bool(pairs) and comparison.has_no_pass(found, a, b)
    results = name_dearest(test.results(), rows_a, rows_b)
    verdict = combine_verdicts([result.verdict for result in results.values()])
    doubtful = [] if verdict == "worse" else test.measures.hiding_a_loss
    if doubtful or (nothing_passed and verdict != "worse"):
        verdict = "inconclusive"
    # The drawn tasks are a fair sample, so a proven verdict also holds for those that were never drawn.
    is_sampled = verdict != "inconclusive" and test.covers_the_tasks
    selected = dict.fromkeys((*decision.tasks, *(row.id for row in a.record.rows), *a.record.ignored))
    lacks_grades = not (has_equal_keys or is_sampled) and is_mostly_missing(len(graded), len(selected))
    passes = test.measures.by_name[PASS].result()
    found = found.updated(
        verdict=verdict,
        measures=results,
        max_drop=None if criteria.on == (PASS,) else criteria.max_drop,
        is_pass_rate_safe=has_equal_keys or test.measures.is_pass_rate_safe(),
        forecast=test.forecast(),
        difference=passes.estimate,
        interval=passes.interval if pairs else None,
        notes=tuple(_explain_missing_verdict(test, decision)),
        doubtful=name_trials(doubtful),
        ungraded=tuple(task for task in selected if task not in graded) if lacks_grades else (),
        sequential=SequentialFacts(
            pairs=len(test.pairs),
            graded_pairs=len(pairs),
            ending=decision.ending,
            margin=criteria.margin,
            level=passes.level,
            reused=sum(not row.is_fresh for pair in pairs for row in pair),
            errors=test.doubts[Doubt.ERROR],
            are_twins=has_equal_keys,
            sharing=_summarize_sharing([pair.b for pair in pairs if pair.b.borrowed]),
        ),
    )
    return found.with_nothing_passed() if nothing_passed else found.with_untried_changes()


def _explain_missing_verdict(test: SequentialTest, decision: Decision) -> Iterator[str]:
    """Yield why the test has no verdict, or one on too few tasks, and what to do about that."""
    ending = describe_ending(decision)
    if test.verdict not in (None, "inconclusive"):
        if test.needs_more_tasks and ending:
            yield ending
        return
    if test.broken:
        yield f"{test.broken} had an ERROR, so it ended early."
    if would := test.verdict_without_doubts:
        yield f"As the grades stand it would be {would}, but not with each of these scored against that."
    yield from describe_doubts(test, "It rests on" if would else "The interval is wider for")
    if not test.verdict:
        yield ending or (_OTHER_CRITERIA if test.pairs else "Every task is left out.")


def describe_ending(run: Decision | Ablation) -> str:
    """Say what ended a run before its verdicts, and how to go on. Return "" if nothing did."""
    goes_on = "start afresh, since times are never reused" if TIME in run.on else "go on from here"
    return _ENDINGS.get(run.ending, "").format(max_trials=run.max_trials, goes_on=goes_on)


def describe_doubts(test: SequentialTest, lead: str) -> Iterator[str]:
    """Yield a sentence that starts with `lead` for each kind of doubtful trial, with its remedy."""
    for doubt, count in test.doubts.items():
        noun, rest = _DOUBT_WORDS[doubt]
        yield f"{lead} {counted(count, noun)}{rest}"


def _summarize_sharing(borrowers: Sequence[Row]) -> Sharing | None:
    """Sum up what these trials of B borrowed from A, and where their requests began to differ from A's."""
    loans = [row.borrowed for row in borrowers if row.borrowed]
    if not loans:
        return None
    partings = Counter(loan.parted_at for loan in loans if loan.parted_at)
    usual_call = partings.most_common(1)[0][0] if partings else None
    differences = Counter(loan.difference for loan in loans if loan.parted_at == usual_call)
    saved = total_spending([_with_only_lent_usage(row) for row in borrowers])
    return Sharing(
        pairs=len(loans),
        calls=sum(loan.calls + loan.paid.calls for loan in loans),
        lent=sum(loan.calls for loan in loans),
        tokens=saved and saved.tokens,
        cost=saved and saved.cost,
        parted=partings.total(),
        usual_call=usual_call,
        usual_difference=one_line(differences.most_common(1)[0][0], 300),
        older=sum(loan.is_older and loan.calls > 0 for loan in loans),
    )


def _with_only_lent_usage(row: Row) -> Row:
    """Return the row with the usage of just its borrowed calls: all of it, less what it paid for."""
    assert row.borrowed
    paid = row.borrowed.paid
    lent = {name: value and value - (getattr(paid, name) or 0) for name, value in row.usage or ()}
    return row.model_copy(update={"usage": paid.model_copy(update=lent)})
