import pytest

from panebench.analysis.sides import split_by_side
from panebench.decide.verdict import compare_runs
from panebench.results.record import Side
from tests.analysis.records import record_of, rows_of


def compared(a, b, **fields):
    return compare_runs(split_by_side(record_of(a))[0], split_by_side(record_of(b, **fields))[0])


def test_a_clear_gain_is_better_and_the_other_way_round_is_worse():
    weak, strong = rows_of(["FFP"] * 8), rows_of(["PPP"] * 8)
    forward, back = compared(weak, strong), compared(strong, weak)
    assert (forward.verdict, back.verdict) == ("better", "worse")
    assert forward.difference == -back.difference == pytest.approx(2 / 3)
    assert forward.p == back.p
    assert forward.needed is None


def test_two_passes_against_none_of_twelve_is_inconclusive_and_asks_for_more_repeats():
    found = compared(rows_of("PP" + "F" * 10), rows_of("F" * 12))
    assert (found.verdict, found.p, found.notes) == ("inconclusive", 0.5, ())
    assert 3 <= found.needed.repeats <= 12


@pytest.mark.parametrize(("tasks", "hopeless"), [(5, True), (6, False)])
def test_it_says_when_no_outcome_could_have_been_significant(tasks, hopeless):
    found = compared(rows_of("F" * tasks), rows_of("F" * tasks))
    assert any("No outcome could" in note for note in found.notes) == hopeless


def test_canaries_come_first_and_then_the_largest_change():
    canary = {"tags": ("canary",)}
    a = rows_of({"small": "PP", "large": "PP", "up": "FF"}) + rows_of({"bird": "PP"}, **canary)
    b = rows_of({"small": "PF", "large": "FF", "up": "PF"}) + rows_of({"bird": "PF"}, **canary)
    found = compared(a, b)
    assert [change.id for change in found.broken] == ["bird", "large", "small"]
    assert [change.id for change in found.fixed] == ["up"]


def test_tasks_that_cannot_be_compared_are_left_out_and_named():
    a = rows_of({"same": "F", "old": "P", "edited": "P", "lost": "P"})
    b = rows_of({"same": "P", "new": "F", "lost": "S"}) + rows_of({"edited": "F"}, parts={"task": "other"})
    found = compared(a, b)
    assert found.left_out == {
        "old": "only in A",
        "edited": "spec differs",
        "lost": "not graded in B",
        "new": "only in B",
    }
    assert (found.tasks, found.difference, found.differences) == (1, 1, {"specs": "1 task"})


def test_shared_trials_are_no_evidence():
    shared, a, b = rows_of(["PFPF"] * 6), rows_of(["F"] * 6), rows_of(["P"] * 6)
    found = compared(shared + a, shared + b)
    assert found.p == compared(a, b).p == pytest.approx(1 / 32)
    assert "share 24 trials" in found.warnings[0]


def test_more_repeats_of_the_same_run_are_no_comparison():
    first = rows_of(["F"] * 12)
    found = compared(first, first + rows_of(["PPPPPPPPP"] * 12))
    assert (found.verdict, found.p) == ("inconclusive", 1)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (["PFFF"] * 12, ["PEEE"] * 12),  # a gain that is only the loss of failures
        (["PPPP"] * 12, ["PEEE"] * 12),  # a drop that hides behind ERRORs
        (["F"] * 6 + ["P"] * 6, ["P"] * 6 + ["E"] * 6),
    ],
)
def test_a_verdict_that_hangs_on_errors_is_inconclusive(a, b):
    found = compared(rows_of(a), rows_of(b))
    assert found.verdict == "inconclusive"
    assert any("ERRORs" in note for note in found.notes)


def test_one_error_does_not_spoil_a_clear_verdict():
    assert compared(rows_of(["FFF"] * 6), rows_of(["PPE"] + ["PPP"] * 5)).verdict == "better"


def test_the_verdict_never_contradicts_the_difference():
    found = compared(rows_of(["F" * 30, "P", "P"]), rows_of(["P" * 30, "F", "F"]))
    assert found.p < 0.05
    assert found.difference < 0
    assert found.verdict == "inconclusive"


def test_forced_trials_a_shared_context_and_an_interruption_are_flagged():
    found = compared(rows_of(["PF"], forced=True), rows_of(["PPF"], shared_context=True), interrupted=True)
    forced, shared, interrupted = found.warnings
    assert forced.startswith("A has 2 trials forced")
    assert shared.startswith("B has 3 attached trials")
    assert "interrupted" in interrupted


def test_it_names_what_differs_between_the_sides():
    def run(model, mode, harness, **parts):
        side = Side(agent="builtin", model=model, profile=model * 32, harness=harness)
        rows = rows_of(["P", "F"], model=model, parts={"task": "x", "grading": "1", **parts})
        return split_by_side(record_of(rows, sides=[side], mode=mode))[0]

    a = run("a", "launch", {"kept": "1", "loop": "1", "old": "1"}, timeouts="300", image="sha256:" + "1" * 64)
    b = run("b", "attach", {"kept": "1", "loop": "2", "new": "1"}, timeouts="60", image="2" * 64)
    assert compare_runs(a, b).differences == {
        "model": "a → b",
        "mode": "launch → attach",
        "profile": "aaaaaaaaaaaa → bbbbbbbbbbbb",
        "harness": "loop (changed), new (newly included), old (no longer included)",
        "image": "111111111111 → 222222222222",
        "timeouts": "300 → 60",
    }
