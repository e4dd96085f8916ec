import json
import threading

import pytest

from panebench.models import client
from panebench.models.client import Unreachable
from panebench.models.endpoint import Endpoint
from tests.scripted_model import ScriptedModel


def test_our_own_call_reaches_an_azure_deployment(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made/up-key")
    model.script = lambda request: lambda http: http.reply(402, f"{http.path} made\\/up-key")
    server = Endpoint.at(f"{model.url}/openai/deployments/d/chat/completions?api-version=2024-10-21")
    said = "/openai/deployments/d/chat/completions?api-version=2024-10-21 [key]"
    assert client.request(server, "/v1/chat/completions", {"messages": []}) == (402, said)
    headers = {name.lower(): value for name, value in model.headers[0].items()}
    assert (headers["api-key"], headers["user-agent"].partition("/")[0]) == ("made/up-key", "panebench")


def test_a_redirect_is_not_followed(model):
    def redirect(http):
        http.send_response(307)
        http.send_header("Location", f"{other.url}/v1/chat/completions")
        http.end_headers()

    model.script = lambda request: redirect
    with ScriptedModel() as other:
        assert (
            client.request(Endpoint(f"{model.url}/v1", "a-made-up-key"), "/v1/chat/completions", {})[0] == 307
        )
    assert other.requests == []


def test_a_silent_server_is_unreachable(model):
    over = threading.Event()
    model.script = lambda request: lambda http: over.wait(60)
    with pytest.raises(Unreachable, match="timed out"):
        client.request(Endpoint.at(model.url), "/v1/chat/completions", {}, timeout=0.05)
    over.set()


def test_a_long_call_gives_each_line_as_it_comes(model):
    seen, first_seen = [], threading.Event()

    def progress(http):
        http.send_response(200)
        http.end_headers()
        http.wfile.write(b"1\n")
        http.wfile.write(b"2\n" if first_seen.wait(60) else b"0\n")

    def each(line):
        seen.append(json.loads(line))
        first_seen.set()

    model.script = lambda request: progress
    assert (client.request_lines(Endpoint.at(model.url), "/api/pull", {}, 90, each), seen) == (200, [1, 2])
