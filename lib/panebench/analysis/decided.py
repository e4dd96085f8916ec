"""The verdict that a record of --decide holds, from its rows. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import Field

from panebench.analysis.contest import Contest, Doubt, Pair, Verdict
from panebench.analysis.differences import Run
from panebench.analysis.spending import spending_of
from panebench.results.record import Decision, Row
from panebench.results.summary import Sum
from panebench.text import counted, one_line
from panebench.values import Value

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


class Sharing(Value):
    """Of the judged pairs in which B could borrow."""

    pairs: int
    calls: int = Field(description="B's, lent or not.")
    lent: int
    tokens: Sum | None = Field(description="Of the lent calls.")
    cost: Sum | None
    parted: int = Field(description="The pairs in which B made a request that A had not.")
    usual_call: int | None = Field(description="The call at which they most often did, counted from 1.")
    usual_difference: str = Field(description="An example of what differed there.")
    older: int = Field(description="The pairs whose replies are older than B's files.")


class Sequential(Value):
    pairs: int
    margin: float
    level: float = Field(description="Of the interval.")
    reused: int = Field(description="Trials of those pairs that came from the store.")
    errors: int
    are_twins: bool = Field(description="The two sides have equal keys.")
    sharing: Sharing | None


def contest_of(a: Run, b: Run, decision: Decision) -> Contest:
    contest = Contest(decision.margin, len(decision.sides) - 1)
    if b.side.name in decision.twins:
        contest.verdict = "equivalent"
    for row in (*a.rows, *b.rows):
        if row.pair == 0:
            contest.skip(row)
    firsts, seconds = ({row.pair: row for row in run.rows if row.pair} for run in (a, b))
    for number in sorted(firsts.keys() & seconds.keys()):
        if number <= decision.pairs:
            contest.add(firsts[number], seconds[number])
    return contest


def findings(contest: Contest, decision: Decision, *, are_twins: bool) -> dict[str, object]:
    """As fields of a comparison."""
    level, low, high = contest.interval()
    verdict: Verdict = contest.verdict or "inconclusive"
    return {
        "verdict": verdict,
        "difference": contest.plain.mean if sum(contest.plain) else None,
        "interval": (low, high) if sum(contest.plain) else None,
        "notes": tuple(_notes(contest, decision)) if verdict == "inconclusive" else (),
        "lacking": (),
        "sequential": Sequential(
            pairs=len(contest.pairs),
            margin=decision.margin,
            level=round(level, 6),
            reused=sum(not row.is_fresh for pair in contest.pairs for row in pair),
            errors=contest.doubts[Doubt.ERROR],
            are_twins=are_twins,
            sharing=_sharing(contest.pairs),
        ),
    }


def _notes(contest: Contest, decision: Decision) -> Iterator[str]:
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
    saved = spending_of([_lent_part(row) for row in rows])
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
