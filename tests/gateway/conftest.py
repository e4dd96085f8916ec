import pytest

from panebench.gateway.proxy import Gateway
from panebench.models.endpoint import Endpoint
from tests.gateway.calls import KEY


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setattr("panebench.gateway.forwarding.RETRY_WAITS", (0, 0, 0))
    monkeypatch.setattr("panebench.gateway.upstream.BACK_OFF", (0.01,))
    monkeypatch.setattr("panebench.gateway.upstream.RUNNER_SETTLE_SECS", 0)
    with Gateway() as gateway:
        yield gateway


@pytest.fixture
def channel(gateway, model):
    with gateway.channel(Endpoint(f"{model.url}/v1", KEY), "scripted") as channel:
        yield channel
