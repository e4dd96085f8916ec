"""A snippet's time limit, on a clock of the test's."""

import threading
from concurrent.futures import Future

import pytest

from panebench.errors import RigError
from panebench.sandbox import time_limit
from panebench.sandbox.processes import Load
from panebench.sandbox.time_limit import Sampling, TimeLimit


class Machine:
    """It gives a container that wants one core that share of it."""

    def __init__(self):
        self.now, self.share, self.sampled_at = 0.0, 1.0, []

    def measure(self):
        self.sampled_at.append(self.now)
        return Load(1, self.now * self.share)

    def run_out(self, limit):
        while not limit.is_reached():
            self.now += time_limit.POLL
        return self.now


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(time_limit, "awake_time", lambda: machine.now)
    return machine


@pytest.fixture
def at_once(monkeypatch):
    def run(work):
        (done := Future()).set_result(work())
        return done

    monkeypatch.setattr(time_limit.stopping, "run_in_background", run)


@pytest.mark.parametrize("is_intrusive", [False, True])
@pytest.mark.parametrize("share", [1, 0.25])
def test_it_stretches_by_the_cpu_that_the_container_did_not_get(machine, at_once, share, is_intrusive):
    machine.share = share
    ended = machine.run_out(TimeLimit(20, Sampling(machine.measure, is_intrusive)))
    assert ended == pytest.approx(20 / share, abs=1)
    assert machine.sampled_at[0] == pytest.approx(20 if is_intrusive else 2, abs=0.2)


def test_it_holds_in_a_container_that_does_not_answer(machine, at_once):
    assert machine.run_out(TimeLimit(20, Sampling(lambda: None, False))) == pytest.approx(20, abs=0.2)


def test_a_late_end_is_no_pass_while_the_samples_are_still_awaited(machine):
    never = threading.Event()
    limit = TimeLimit(2, Sampling(lambda: never.wait(90) and None, False))
    machine.now = 3
    assert not limit.is_reached()
    limit.check_end()
    machine.now = 5
    with pytest.raises(RigError, match="too busy"):
        limit.check_end()
    never.set()
