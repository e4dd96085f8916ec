import pytest

from panebench.history.validation import Dropped, compare
from panebench.trials.junit_report import Case, Status, SuiteRun

STATUSES = {"P": Status.PASSED, "F": Status.FAILED, "S": Status.SKIPPED}


def compare_runs(**tests):
    """Each test has a letter for its two runs before the fix and its two after. With -, a run lacks it."""
    runs = [
        SuiteRun(0, "", {name: Case(STATUSES[ends[n]]) for name, ends in tests.items() if ends[n] != "-"})
        for n in range(4)
    ]
    return compare(runs[:2], runs[2:])


def test_only_tests_that_are_steady_on_both_sides_must_pass():
    unsteady = {ends: ends for ends in ("FPPP", "FFPF", "PPP-", "SSPP", "FFSS", "PPFF", "--PP")}
    outcomes = compare_runs(mended="FFPP", kept="PPPP", **unsteady)
    assert outcomes.must_pass == ("kept", "mended") and list(outcomes.mended) == ["mended"]


def test_the_tests_of_a_file_that_did_not_load_count_as_mended():
    assert list(compare_runs(file="FF--", inside="--PP").mended) == ["inside"]


@pytest.mark.parametrize("ends", ["PPPP", "SSPP", "FFSS", "FPPP", "--PP"])
def test_a_commit_that_mends_no_test_for_sure_is_dropped(ends):
    with pytest.raises(Dropped):
        compare_runs(kept="PPPP", other=ends)
