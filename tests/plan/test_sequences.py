from contextlib import closing

import pytest

from tests.plan.sequences import FAULTS, Real, Simulated, run_sequence


@pytest.fixture
def simulated(tmp_path):
    with closing(Simulated(tmp_path / "project")) as project:
        yield project


@pytest.mark.slow  # a run that is killed is a fork
@pytest.mark.parametrize("seed", range(3))
def test_after_any_act_a_run_shows_what_an_empty_store_gives(simulated, seed):
    tally = run_sequence(simulated, seed, 6)
    assert (tally["reused"] > 0, tally["stale"], tally["wasted"]) == (True, 0, 0)


def test_a_key_that_leaves_out_the_modes_is_caught(simulated):
    with FAULTS["modes"]():
        assert run_sequence(simulated, 0, 1, acts=["chmod"])["stale"] == 1


@pytest.mark.slow
def test_so_does_a_run_through_containers(tmp_path, model):
    with closing(Real(tmp_path / "project", model)) as project:
        tally = run_sequence(project, 52, 2)
    assert (tally["reused"] > 0, tally["stale"], tally["wasted"]) == (True, 0, 0)
