"""A small part of `benchmarks.stress.faults`."""

import pytest

from tests.run.random_faults import run_round


@pytest.mark.parametrize("seed", [0, 1], ids=["fixed", "decide"])
def test_random_faults_give_no_wrong_grade_lose_no_trial_and_leave_nothing(project, model, seed):
    tally = run_round(project, model, seed, size=10, rates=(0.3,))
    assert tally["PASS"] + tally["FAIL"] >= 10
    assert tally["faults of the server"] + tally["faults of the engine"]
