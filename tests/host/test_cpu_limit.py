import signal
from contextlib import suppress

import pytest

from panebench.host.cpu_limit import CpuLimit, CpuLimitExceeded


def spin():
    for _ in range(10**9):
        pass


def test_a_stop_that_is_swallowed_comes_again_and_none_comes_after_the_block(monkeypatch):
    monkeypatch.setattr("panebench.host.cpu_limit._REPEAT", 0.02)

    def stubborn():
        with suppress(CpuLimitExceeded):
            spin()
        spin()

    with pytest.raises(CpuLimitExceeded), CpuLimit(0.01).counting():
        stubborn()
    assert signal.getitimer(signal.ITIMER_VIRTUAL)[0] == 0
