from contextlib import closing

import pytest

from panebench.trials.harbor import verifier
from tests.conftest import is_slow
from tests.fake_engine import FakeEngine


@pytest.fixture
def engine(request):
    """Containers are real in a slow test, and the fake engine's in any other."""
    if is_slow(request.node):
        yield
    else:
        with closing(FakeEngine()) as engine, engine.in_place_of_podman():
            yield


@pytest.fixture(autouse=True)
def no_pause_before_a_second_try(monkeypatch):
    monkeypatch.setattr(verifier, "_RETRY_PAUSE", 0)
