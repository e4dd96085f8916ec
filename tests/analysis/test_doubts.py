"""Verdicts and gates that rest on how trials were run, or on too few of them."""

import json
from xml.etree import ElementTree

import pytest

from panebench.reports.junit import render_junit
from panebench.results.record import Usage
from tests.analysis.records import record_of, rows_of, saved
from tests.commands.calling import run_compare


@pytest.fixture
def compared(tmp_path):
    def compared(a, b, max_drop=None, as_json=True, **fields):
        paths = saved(tmp_path / "a", a), saved(tmp_path / "b", b, **fields)
        code, out = run_compare(paths, as_json=as_json, max_drop=max_drop)
        return code, (json.loads if as_json else str)(out)

    return compared


@pytest.mark.parametrize(("own", "other"), [(8, 1), (1, 8)])
def test_a_verdict_that_rests_on_timeouts_at_another_n_is_inconclusive(compared, own, other):
    slow, quick = rows_of("T" * 8, jobs=own), rows_of("P" * 8, jobs=other)
    for name, sides, wanted in (("A", (slow, quick), 0), ("B", (quick, slow), 2)):
        code, found = compared(*sides)
        assert (code, found["verdict"], len(found["doubtful"])) == (wanted, "inconclusive", 4 * wanted)
        assert f"Run the whole of {name} again, with `-a -n {other}`." in found["notes"][0]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (rows_of("T" * 8, jobs=4), rows_of("P" * 8, jobs=4)),
        (rows_of("F" * 8 + "T", jobs=4), rows_of("P" * 9)),
        (rows_of("F" * 6 + "TTTT", jobs=4), rows_of("P" * 6 + "TTTT")),
        (rows_of("F" * 6 + "FFFF"), rows_of("P" * 6 + "TTTT", jobs=4)),
        (rows_of("TTTT") + rows_of("TTTT", jobs=4), rows_of("PPPP") + rows_of("PPPP", jobs=4)),
    ],
    ids=["one n", "enough without", "slow at both", "the winner's", "the same mix"],
)
def test_a_verdict_that_does_not_rest_on_them_stands(compared, a, b):
    assert compared(a, b)[1]["verdict"] == "better"


@pytest.mark.parametrize(("waited", "verdict"), [(1, "worse"), (50, "inconclusive")])
def test_a_timeout_at_another_n_is_in_doubt_only_if_it_waited_for_the_model(compared, waited, verdict):
    hung = rows_of("T" * 8, jobs=8, secs=60, usage=Usage(model_secs=waited))
    assert compared(rows_of("P" * 8), hung)[1]["verdict"] == verdict


def test_another_mix_of_n_is_a_doubt_and_both_sides_must_run_again(compared):
    a = rows_of(["TTT"] * 6, jobs=8) + rows_of("P" * 6)
    b = rows_of("T" * 6, jobs=8) + rows_of(["PPP"] * 6)
    found = compared(a, b)[1]
    assert found["verdict"] == "inconclusive"
    assert "both sides" in found["notes"][0]


@pytest.mark.parametrize(
    ("a", "b", "code", "word"),
    [
        (rows_of("PPPP"), rows_of("PPTT", jobs=8), 2, "undecided"),  # the drop may be the machine's
        (rows_of("PPTT", jobs=8), rows_of("PPFF"), 2, "undecided"),  # the machine may hide a drop
        (rows_of("PPPP"), rows_of("PFFT", jobs=8), 1, "failed"),
        (rows_of("PPPP"), rows_of("PPTT"), 1, "failed"),
        (rows_of("PPTT", jobs=8), rows_of("PPPP"), 0, "passed"),
        (rows_of("PPTT", jobs=8), rows_of("PPTT"), 0, "passed"),
        (rows_of(["PPP"] * 4), rows_of(["PPE"] * 4), 2, "undecided"),
        (rows_of(["PPP"] * 4), rows_of(["PPP"] * 3 + ["PPE"]), 0, "passed"),
    ],
)
def test_the_gate_neither_passes_nor_fails_on_doubtful_trials(compared, a, b, code, word):
    exited, text = compared(a, b, max_drop=0.1, as_json=False)
    assert (exited, f"Gate        {word}:" in text) == (code, True)
    assert compared(a, b, max_drop=0.1)[1]["gate"]["passed"] == (code == 0)


def test_a_second_try_for_the_failures_alone_gives_no_verdict_and_passes_no_gate(compared):
    kept = rows_of({f"kept{n}": "P" for n in range(8)}, cached=True, finished="1")
    again = rows_of("P" * 8, forced=True, finished="2")
    found = compared(kept + rows_of("F" * 8), kept + again)[1]
    assert (found["verdict"], found["p"] < 0.05) == ("inconclusive", True)
    assert "second try for 8 trials of B" in found["notes"][0]
    assert compared(kept + rows_of("P" * 8), kept + again, max_drop=0.1)[0] == 2


def test_so_does_one_that_follows_a_whole_rerun(compared):
    kept = rows_of({f"kept{n}": "P" for n in range(8)}, cached=True, forced=True, forced_by="a", finished="1")
    for act, verdict in (("b", "inconclusive"), ("a", "better")):
        again = rows_of("P" * 8, forced=True, forced_by=act, finished="2")
        assert compared(kept + rows_of("F" * 8), kept + again)[1]["verdict"] == verdict


def test_a_side_that_ran_again_whole_gets_its_verdict_also_with_more_repeats(compared):
    again = rows_of("P" * 8, forced=True, cached=True, finished="2")
    for b in (again, again + rows_of("P" * 8, cached=True, finished="3")):
        assert compared(rows_of("F" * 8), b)[1]["verdict"] == "better"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (rows_of("PSSS"), rows_of("PSSS")),
        (rows_of("PEEE"), rows_of("PPPP")),
        (rows_of(["PPP"] * 4), rows_of(["PSS"] * 4)),
        (rows_of(["PEE"] * 4), rows_of(["PPP"] * 4)),
        (rows_of("PPPP"), rows_of("P") + rows_of("PPPP", parts={"task": "edited"})[1:]),
    ],
)
def test_evidence_that_is_mostly_missing_never_exits_0(compared, a, b):
    code, found = compared(a, b)
    assert (code, bool(found["lacking"]), compared(a, b, max_drop=1)[0]) == (2, True, 1)


def test_half_of_the_evidence_is_enough(compared):
    assert compared(rows_of("PPSS"), rows_of("PPSS"), max_drop=0)[0] == 0


def test_a_baseline_of_a_few_tasks_compares_with_a_warning_and_is_no_gate(compared):
    code, found = compared(rows_of("P"), rows_of("PFFF"))
    assert (code, "Most tasks are left out" in found["warnings"][0]) == (0, True)
    assert compared(rows_of("P"), rows_of("PFFF"), max_drop=1)[0] == 1


def test_an_interrupted_run_gives_no_verdict_and_passes_no_gate(compared):
    a, b = rows_of(["FF"] * 8), rows_of("P" * 8)
    code, found = compared(a, b, interrupted=True)
    assert (code, found["verdict"]) == (2, "inconclusive")
    assert compared(a, b, max_drop=1, interrupted=True)[0] == 1


@pytest.mark.parametrize(
    ("letters", "interrupted", "tests", "errors"),
    [("PSSS", False, 5, 1), ("PP", True, 3, 1), ("PPSS", False, 4, 0), ("FSSS", False, 4, 0)],
)
def test_junit_is_not_green_on_too_little(letters, interrupted, tests, errors):
    root = ElementTree.fromstring(render_junit([record_of(rows_of(letters), interrupted=interrupted)]))
    assert (len(root.findall(".//testcase")), len(root.findall(".//error"))) == (tests, errors)
    assert {(one.get("tests"), one.get("errors")) for one in (root, root[0])} == {(str(tests), str(errors))}
