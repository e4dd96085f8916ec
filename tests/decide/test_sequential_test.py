import pytest

from panebench.analysis.doubts import Doubt
from panebench.analysis.measures import Criteria
from panebench.decide.sequential_test import SequentialTest
from panebench.results.record import Borrowed, Row, Usage
from tests.analysis.records import RESULTS

PARTED = Borrowed(lender="x", calls=1, paid=Usage(), parted_at=2)


def row(letter, task="t", **fields):
    return Row(id=task, result=RESULTS[letter], **fields)


def run_pairs(pairs, margin=0.1, rivals=1, a={}, b={}):  # noqa: B006
    test = SequentialTest(Criteria(margin=margin), rivals)
    for first, second in pairs:
        test.add(row(first, **a), row(second, **b))
    return test


@pytest.mark.parametrize(
    ("pair", "rivals", "verdict", "count"),
    [("FP", 1, "better", 7), ("PT", 1, "worse", 7), ("FP", 4, "better", 10), ("PP", 1, "equivalent", 40)],
)
def test_stored_records_keep_their_verdicts_since_these_counts_never_change(pair, rivals, verdict, count):
    test = run_pairs([pair] * 100, rivals=rivals)
    assert (test.verdict, len(test.pairs)) == (verdict, count)


def test_the_interval_is_the_one_that_the_verdict_rests_on():
    result = run_pairs(["PP"] * 99).results()["pass"]
    assert result.level == 0.9 and -0.1 <= result.interval[0] < 0 < result.interval[1] <= 0.1
    result = run_pairs(["FP"] * 99, rivals=2).results()["pass"]
    assert result.level == 0.975 and result.interval[0] > 0


def test_a_proven_difference_wins_over_equivalence():
    test = run_pairs(["FP", *["PP"] * 4] * 7, margin=0.05)
    assert test.verdict == "better"
    test.judge_again(Criteria(margin=0.9))
    assert test.verdict == "better"


def test_errors_that_hide_failures_give_no_verdict_and_do_not_run_for_ever():
    test = run_pairs(["FP", "PE", "FE"] * 200)
    assert (test.verdict, test.verdict_without_doubts) == ("inconclusive", "better")
    assert len(test.pairs) < 100


def test_a_side_or_a_task_that_gives_only_errors_ends_it_early():
    crashing = run_pairs(["PP", *["PE"] * 99])
    assert (crashing.verdict, len(crashing.pairs)) == ("inconclusive", 9)
    test = SequentialTest(Criteria())
    for letter, task in [("P", "t"), ("E", "bad")] * 99:
        test.add(row(letter, task), row(letter, task))
    assert (test.verdict, len(test.pairs), test.broken) == ("inconclusive", 10, "Each pair of bad")


def test_a_verdict_outlasts_a_few_errors():
    assert run_pairs(["EE", *["FP"] * 30]).verdict == "better"


@pytest.mark.parametrize(
    ("pair", "a", "b", "doubt"),
    [
        ("PT", {}, {"borrowed": PARTED}, Doubt.COLD_CACHE),
        ("PF", {}, {"borrowed": PARTED.model_copy(update={"outwaited": True})}, Doubt.OUTWAITED),
        ("TP", {"jobs": 8}, {}, Doubt.OTHER_N),
    ],
)
def test_no_verdict_rests_on_how_a_trial_was_run(pair, a, b, doubt):
    test = run_pairs([pair] * 60, a=a, b=b)
    assert (test.verdict, set(test.doubts)) == ("inconclusive", {doubt})


def test_a_timeout_counts_if_the_borrower_never_parted():
    assert (
        run_pairs(["PT"] * 9, b={"borrowed": PARTED.model_copy(update={"parted_at": None})}).verdict
        == "worse"
    )


@pytest.mark.parametrize(
    ("waited", "partner", "verdict"),
    [
        (0.2, 5, "worse"),
        (10, 5, "worse"),
        (40, 5, "inconclusive"),
        (10, 55, "inconclusive"),
        (0.2, 60, "worse"),
    ],
)
def test_a_timeout_is_in_doubt_only_if_the_wait_for_the_model_could_explain_it(waited, partner, verdict):
    usage = Usage(model_secs=waited)
    for how in ({"borrowed": PARTED.model_copy(update={"paid": usage})}, {"jobs": 8, "usage": usage}):
        assert run_pairs(["PT"] * 60, a={"secs": partner}, b={"secs": 60, **how}).verdict == verdict


def test_a_forced_row_does_not_make_each_pair_count_all_the_earlier_ones_again(monkeypatch):
    counted, count = [], SequentialTest._count
    monkeypatch.setattr(
        SequentialTest, "_count", lambda self, *pair: counted.append(pair) or count(self, *pair)
    )
    test = run_pairs(["PF", "FP"] * 500, margin=0.001, a={"forced": True, "cached": True})
    assert len(test.pairs) == 1000 and len(counted) <= 2000


def test_a_verdict_on_a_sample_of_many_tasks_stands_at_once_if_each_had_a_grade():
    test = SequentialTest(Criteria(), tasks=500)
    for number in range(99):
        test.add(row("F", f"t{number}"), row("P", f"t{number}"))
    assert (test.verdict, len(test.pairs), test.covers_the_tasks) == ("better", 7, True)


@pytest.mark.parametrize(("gradable", "covers"), [(9, False), (10, True)])
def test_after_skips_it_goes_on_until_it_knows_whether_half_the_tasks_can_be_graded(gradable, covers):
    test = SequentialTest(Criteria(), tasks=20)
    for number in [*range(15, 20), *range(15)]:
        first, second = "FP" if number < gradable else "SS"
        test.add(row(first, f"t{number}"), row(second, f"t{number}"))
    assert (test.verdict, test.covers_the_tasks) == ("better", covers)
    assert len(test.pairs) == gradable


def test_second_tries_for_some_trials_give_no_verdict():
    test = SequentialTest(Criteria())
    test.add(row("P"), row("P", cached=True, finished="1"))
    for _ in range(9):
        test.add(row("F"), row("P", forced=True, forced_by="a forget", finished="2"))
    assert (test.verdict, test.verdict_without_doubts) == (None, "better")


def test_a_task_that_turns_out_skip_is_left_out_with_its_earlier_pairs():
    test = run_pairs(["FP"] * 6 + ["PS", "FP"])
    assert (test.verdict, test.pairs, list(test.skipped)) == (None, [], ["t"])
