"""Where a call goes and with which headers, and our own requests to a server."""

import json
import socket
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from panebench.errors import UsageError
from panebench.models import client
from panebench.models.client import Unreachable
from panebench.models.endpoint import Endpoint, split_address
from tests.gateway.calls import streams
from tests.scripted_model import ScriptedModel

GOOGLE = "https://generativelanguage.googleapis.com"
AZURE = "https://r.openai.azure.com"
DATED = "?api-version=2024-10-21"
CHAT, GENERATE = "chat/completions", "models/m:generateContent"


def at(url, key="k"):
    base, api_version = split_address(url)
    return Endpoint(base, key, api_version)


@pytest.mark.parametrize(
    ("given", "base"),
    [
        ("h:1", "http://h:1/v1"),
        ("http://h/v1/chat/completions/", "http://h/v1"),
        ("http://h/api/paas/v4", "http://h/api/paas/v4"),
        (GOOGLE, f"{GOOGLE}/v1"),
        (f"{GOOGLE}/v1beta/openai/", f"{GOOGLE}/v1beta/openai"),
        (f"{AZURE}/openai/deployments/d", f"{AZURE}/openai/deployments/d/v1"),
    ],
)
def test_an_address_that_the_release_took_keeps_its_identity(given, base):
    assert at(given).address == at(given).base == base


@pytest.mark.parametrize("path", ["", "/openai/v1", "/openai/responses", f"/openai/deployments/d/{CHAT}"])
def test_a_worker_gets_the_same_server_from_its_address(path):
    server = at(AZURE + path + DATED)
    assert server.address.endswith(DATED)
    assert at(server.address) == server


@pytest.mark.parametrize("query", ["key=hush-hush", "api-version=1&api-key=hush-hush", "api-version="])
def test_any_other_query_is_refused_unseen(query):
    with pytest.raises(UsageError, match="api-version") as refusal:
        at(f"http://h/v1?{query}")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "path", "url", "carriers"),
    [
        ("h", CHAT, f"http://h/v1/{CHAT}", "authorization"),
        ("h", "props", "http://h/props", "authorization"),
        ("h/x/v1", "api/ps", "http://h/x/api/ps", "authorization"),
        ("h", "messages", "http://h/v1/messages", "authorization x-api-key"),
        ("h", "models/qwen:3b", "http://h/v1/models/qwen:3b", "authorization x-api-key"),
        ("https://api.anthropic.com", "messages", "https://api.anthropic.com/v1/messages", "x-api-key"),
        ("https://api.anthropic.com", "models", "https://api.anthropic.com/v1/models", "x-api-key"),
        ("https://api.anthropic.com", CHAT, f"https://api.anthropic.com/v1/{CHAT}", "authorization"),
        ("h", f"v1beta/{GENERATE}", f"http://h/v1beta/{GENERATE}", "x-goog-api-key"),
        ("h/v1beta", f"v1beta/{GENERATE}", f"http://h/v1beta/{GENERATE}", "x-goog-api-key"),
        ("h/v1beta/openai", f"v1beta/{GENERATE}", f"http://h/v1beta/{GENERATE}", "x-goog-api-key"),
        ("h/v1beta/openai", GENERATE, f"http://h/v1beta/{GENERATE}", "x-goog-api-key"),
        ("h/v1beta/openai", "v1beta/models", "http://h/v1beta/models", "x-goog-api-key"),
        ("h/v1beta/openai", CHAT, f"http://h/v1beta/openai/{CHAT}", "authorization"),
        (GOOGLE, CHAT, f"{GOOGLE}/v1beta/openai/{CHAT}", "authorization"),
        (f"{AZURE}/openai/v1", CHAT, f"{AZURE}/openai/v1/{CHAT}", "authorization api-key"),
        (f"{AZURE}/openai/v1{DATED}", CHAT, f"{AZURE}/openai/v1/{CHAT}", "api-key"),
        (AZURE + DATED, CHAT, f"{AZURE}/openai/deployments/a%2Fb/{CHAT}", "api-key"),
        (f"{AZURE}/openai/deployments/d{DATED}", CHAT, f"{AZURE}/openai/deployments/d/{CHAT}", "api-key"),
        (f"{AZURE}/openai/deployments/d{DATED}", "responses", f"{AZURE}/openai/responses", "api-key"),
    ],
)
def test_each_api_has_its_place_and_its_key_header(address, path, url, carriers):
    assert client.build_url(at(address), path, "a/b") == url
    sent = client.build_headers(
        at(address, "the-key"), path, {"authorization": "the agent's", "api-key": "too"}
    )
    keys = {name: "Bearer the-key" if name == "authorization" else "the-key" for name in carriers.split()}
    assert {name: sent[name] for name in sent.keys() - {"user-agent", "anthropic-version"}} == keys


def test_azure_gets_an_entra_token_as_a_bearer():
    sent = client.build_headers(at(AZURE + DATED, "eyJa.b.c"), CHAT, {})
    assert (sent["authorization"], "api-key" in sent) == ("Bearer eyJa.b.c", False)


def test_anthropic_gets_a_version_and_the_agents_own_wins():
    assert (
        client.build_headers(at("https://api.anthropic.com"), "models", {})["anthropic-version"]
        == "2023-06-01"
    )
    assert client.build_headers(at("h"), "messages", {"anthropic-version": "2"})["anthropic-version"] == "2"


def test_the_query_loses_the_agents_key_and_gains_our_api_version():
    given = {"alt": "sse", "key": "unused", "api-version": "other"}
    assert client.build_query(at(AZURE + DATED), given) == [("alt", "sse"), ("api-version", "2024-10-21")]


def test_only_pythons_user_agent_or_none_is_replaced():
    given = [{}, {"user-agent": "Python-urllib/3.11"}, {"user-agent": "codex/1"}]
    sent = [client.build_headers(at("h"), CHAT, headers)["user-agent"] for headers in given]
    assert sent == [client.USER_AGENT, client.USER_AGENT, "codex/1"]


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


def test_a_response_that_is_cut_off_is_no_answer(model):
    model.script = lambda request: (
        lambda http: http.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n{")
    )
    with pytest.raises(Unreachable, match="cut off"):
        client.request(Endpoint.at(model.url), "/v1/chat/completions", {})


def test_a_response_that_trickles_in_meets_the_timeout_too(model):
    def trickle(http):
        http.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            http.wfile.write(b" ")
            time.sleep(0.005)

    model.script = lambda request: trickle
    with pytest.raises(Unreachable, match="timed out"):
        client.request(Endpoint.at(model.url), "/v1/chat/completions", {}, timeout=0.05)


def test_a_long_call_that_is_cut_off_is_no_answer(model):
    model.script = lambda request: streams(b"1\n", clean_end=False)
    with pytest.raises(Unreachable):
        client.request_lines(Endpoint.at(model.url), "/api/pull", {}, 60, lambda _line: None)


@pytest.mark.parametrize("proxy_scheme", ["http", "https"])
def test_a_remote_server_gets_the_netrc_login_and_only_a_plain_proxy(
    model, monkeypatch, tmp_path, proxy_scheme
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password made-up")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr(Endpoint, "is_local", False)
    model.script = lambda request: (200, "")
    with ScriptedModel(model.script) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http", proxy_scheme))
        client.request(Endpoint(f"{model.url}/v1"), "/v1/chat/completions", {})
    login = "Basic bWU6bWFkZS11cA=="
    (headers,) = proxy.headers if proxy_scheme == "http" else model.headers
    assert headers["Authorization"] == login
    assert headers.get("Proxy-Authorization") == (login if proxy_scheme == "http" else None)


def test_no_proxy_keeps_the_key_for_an_ipv6_address_from_the_proxy(model, monkeypatch):
    host = "::ffff:127.0.0.1"
    monkeypatch.setenv("no_proxy", host)
    monkeypatch.setattr(Endpoint, "is_local", False)
    model.script = lambda request: (200, "")
    server = Endpoint(f"{model.url.replace('127.0.0.1', f'[{host}]')}/v1", "a-made-up-key")
    with ScriptedModel(model.script) as proxy, suppress(Unreachable):  # the machine may lack IPv6
        monkeypatch.setenv("http_proxy", proxy.url)
        client.request(server, "/v1/chat/completions", {})
    assert proxy.headers == []


def test_a_server_that_answers_on_its_second_address_is_reachable(model, monkeypatch):
    clock, connect = SimpleNamespace(monotonic=lambda: 0), socket.create_connection

    def connect_late(*arguments):
        clock.monotonic = lambda: 11
        return connect(*arguments)

    monkeypatch.setattr(client, "time", clock)
    monkeypatch.setattr(socket, "create_connection", connect_late)
    model.script = lambda request: (200, "fine")
    assert client.request(Endpoint.at(model.url), "/v1/chat/completions", {}, timeout=10) == (200, "fine")


def test_a_path_that_is_not_ascii_is_quoted(model):
    model.script = lambda request: lambda http: http.reply(200, http.path)
    server = Endpoint.at(f"{model.url}/é%20/v1")
    assert client.request(server, "/v1/chat/completions", {}) == (200, "/%C3%A9%20/v1/chat/completions")
