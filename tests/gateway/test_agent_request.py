"""Requests that the gateway refuses or cannot read, APIs that the server lacks, and web tools."""

import gzip
import http.client
import json
import socket
import sys
import threading
import zlib
from urllib.parse import urlsplit

import brotli
import pytest

from panebench.gateway.agent_request import without_web_tools
from panebench.gateway.channel import ChannelConfig
from panebench.models.endpoint import Endpoint
from tests.gateway.calls import ASKED, ask, send
from tests.project import wait_for
from tests.scripted_model import say

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CALL = ASKED | {"messages": [{"role": "user", "content": "do it"}]}
TITLE = {"model": "scripted", "messages": [{"role": "user", "content": "Give a title."}]}
PLAIN = json.dumps(CALL).encode()
PACKERS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}
WEBSOCKET = {"Connection": "Upgrade", "Upgrade": "websocket"}


@pytest.fixture
def model(monkeypatch, model):
    """A model that answers everything, behind a gateway that takes only small requests."""
    monkeypatch.setattr("panebench.gateway.proxy.MAX_REQUEST_BYTES", 2**20)
    model.script = lambda request: say("ls")
    return model


def status_of(url, method="POST", path="/chat/completions", body=None, headers=()):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, parts.path + path, body, dict(headers))
    with connection.getresponse() as response:
        connection.close()
        return response.status


def encoded(encoding, body):
    return {"body": body, "headers": {"Content-Encoding": encoding}}


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_compressed_request_gets_its_params_and_is_counted(gateway, model, encoding):
    server, config = Endpoint(f"{model.url}/v1"), ChannelConfig(params={"temperature": 0})
    with gateway.channel(server, "scripted", config=config) as channel:
        assert status_of(channel.url, **encoded(encoding, PACKERS[encoding](PLAIN))) == 200
        wait_for(lambda: channel.in_flight == 0)
        assert gateway.conclude(channel) is None
    assert model.requests == [CALL | {"temperature": 0}]
    assert "content-encoding" not in map(str.lower, model.headers[0])
    assert (json.loads(channel.call_log.last_request), channel.call_log.usage.calls) == (model.requests[0], 1)


UNSERVED = {
    "route": ({"path": "/v1beta/interactions", "body": PLAIN}, 404, "/v1beta/interactions"),
    "no path": ({"path": "", "body": PLAIN}, 404, "/chat/completions, /responses, /messages"),
    "bedrock": ({"path": "/model/m/converse", "body": PLAIN}, 404, "/model/m/converse"),
    "stored response": ({"method": "GET", "path": "/responses/resp_1"}, 404, "/responses/resp_1"),
    "websocket": ({"method": "GET", "path": "/responses", "headers": WEBSOCKET}, 426, "WebSocket"),
    "unknown encoding": (encoded("lz4", PLAIN), 415, '"lz4"'),
    "two encodings": (encoded("gzip, br", brotli.compress(gzip.compress(PLAIN))), 415, '"gzip, br"'),
    "wrong encoding": (encoded("zstd", PLAIN), 400, '"zstd"'),
    "unnamed encoding": ({"body": gzip.compress(PLAIN)}, 400, "not a JSON object"),
    "a list": ({"body": b"[]"}, 400, "not a JSON object"),
    "too large": ({"body": b" " * 2**20 + PLAIN}, 413, "over 1 MiB"),
    "too large once decoded": (encoded("zstd", zstd.compress(b" " * 2**21 + PLAIN)), 413, "over 1 MiB"),
    "long header": ({"body": PLAIN, "headers": {"X-Long": "x" * 10_000}}, 400, "headers are too long"),
}


@pytest.mark.parametrize("falls_back", [False, True])
@pytest.mark.parametrize("kind", UNSERVED)
def test_a_request_that_we_do_not_serve_is_an_error_unless_a_later_call_is_answered(
    gateway, channel, model, kind, falls_back
):
    request, status, named = UNSERVED[kind]
    ask(channel, body=CALL)
    assert (status_of(channel.url, **request), model.requests, channel.fault) == (status, [CALL], None)
    if falls_back:
        ask(channel, body=CALL)
    reason = gateway.conclude(channel)
    assert reason is None if falls_back else named in reason


@pytest.mark.parametrize("later", [TITLE, CALL | {"model": "other"}], ids=["title", "another model"])
def test_a_call_on_the_side_is_no_fallback(gateway, channel, later):
    ask(channel, body=CALL)
    ask(channel, "/conversations")
    assert ask(channel, body=later)[0] == 200
    assert "/conversations" in gateway.conclude(channel)


def test_a_call_that_was_already_in_flight_is_no_fallback(gateway, channel, model):
    release = threading.Event()
    model.script = lambda request: release.wait(60) and say("ls")
    connection = send(channel.url, body=CALL)
    wait_for(lambda: model.requests)
    status_of(channel.url, path="/conversations")
    release.set()
    with connection.getresponse() as response:
        assert response.status == 200
    assert "/conversations" in gateway.conclude(channel)


def test_a_fallback_that_meets_the_time_limit_is_graded(gateway, channel, model):
    release = threading.Event()
    model.script = lambda request: release.wait(60) and say("ls")
    status_of(channel.url, "GET", "/responses", headers=WEBSOCKET)
    connection = send(channel.url, body=CALL)
    wait_for(lambda: model.requests)
    assert gateway.conclude(channel) is None
    release.set()
    connection.close()


@pytest.mark.parametrize(
    ("method", "path"),
    [("HEAD", "/api/hello"), ("GET", "/"), ("GET", "/health"), ("POST", "/api/event_logging/batch")],
)
def test_a_probe_needs_no_later_call(gateway, channel, method, path):
    assert (status_of(channel.url, method, path), gateway.conclude(channel)) == (404, None)


@pytest.mark.parametrize(("method", "is_graded"), [("GET", True), ("POST", False)])
def test_a_call_without_the_channels_path_is_an_error(gateway, channel, method, is_graded):
    assert status_of(f"http://{urlsplit(channel.url).netloc}/v1", method) == 404
    reason = gateway.conclude(channel)
    assert reason is None if is_graded else "{{url}}" in reason


def test_a_client_that_speaks_only_http_2_is_an_error(gateway, channel):
    with socket.create_connection(("127.0.0.1", urlsplit(channel.url).port), timeout=60) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        connection.recv(1)
    assert "HTTP/2" in gateway.conclude(channel)


def test_an_offer_of_http_2_is_answered_in_http_1(gateway, channel, model):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert (status_of(channel.url, body=PLAIN, headers=offer), model.requests) == (200, [CALL])


def test_a_bug_in_the_gateway_is_an_error(gateway, model):
    def broken(request):
        raise ZeroDivisionError("oops")

    with gateway.channel(broken, "scripted") as channel:
        assert ask(channel)[0] == 500
        assert "ZeroDivisionError: oops" in channel.fault
        assert gateway.conclude(channel) == channel.fault


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/chat/completions", "the Chat Completions API"),
        ("/responses", "the Responses API"),
        ("/messages", "the Messages API"),
        ("/v1beta/models/scripted:generateContent", "Gemini's API"),
        ("/api/chat", "Ollama's own API"),
    ],
)
@pytest.mark.parametrize("status", [404, 405])
def test_an_api_that_the_server_lacks_is_named(gateway, channel, model, path, api, status):
    model.script = lambda request: (status, "no such page")
    assert ask(channel, path, CALL)[0] == status
    reason = gateway.conclude(channel)
    assert all(part in reason for part in (api, "--url", "LiteLLM", "no such page"))


@pytest.mark.parametrize("falls_back", [False, True])
@pytest.mark.parametrize("path", ["/responses", "/responses/compact", "/embeddings"])
def test_an_api_that_is_found_missing_later_is_not_the_agents_fault(
    gateway, channel, model, path, falls_back
):
    model.script = lambda request: (404, "no such page") if "input" in request else say("ls")
    ask(channel, body=CALL)
    assert ask(channel, path, ASKED | {"input": "go on"})[0] == 404
    if falls_back:
        ask(channel, body=CALL)
    reason = gateway.conclude(channel)
    assert reason is None if falls_back else "does not offer it" in reason


SHELL = {"type": "function", "name": "web_search"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, {}),
        ({"tools": [SEARCH], "tool_choice": {"type": "auto"}}, {}),
        (
            {"tools": [{"name": "Bash"}, SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
            {"tools": [{"name": "Bash"}]},
        ),
        ({"tools": [{"type": "web_fetch_20250910"}, {"type": "mcp_toolset"}], "mcp_servers": [{}]}, {}),
        (
            {"tools": [{"type": "web_search"}, SHELL, {"type": "mcp"}], "tool_choice": "auto"},
            {"tools": [SHELL], "tool_choice": "auto"},
        ),
        (
            {"tools": [{"type": "web_search_preview"}, SHELL], "tool_choice": {"type": "web_search_preview"}},
            {"tools": [SHELL]},
        ),
        ({"web_search_options": {}}, {}),
        ({"tools": [{"googleSearch": {}}, {"url_context": {}}]}, {}),
        (
            {"tools": [{"urlContext": {}, "functionDeclarations": [SHELL]}]},
            {"tools": [{"functionDeclarations": [SHELL]}]},
        ),
    ],
)
def test_the_providers_web_tools_are_removed_in_each_api(given, sent):
    assert without_web_tools({"model": "m"} | given) == {"model": "m"} | sent


@pytest.mark.parametrize("tools", [[SHELL], [{"name": "WebSearch"}], [], None, "x", [None, 3, {}]])
def test_the_agents_own_tools_stay_whatever_they_are_called(tools):
    request = {"tools": tools, "tool_choice": {"name": "web_search"}}
    assert without_web_tools(request) == request
