import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from panebench.gateway.channel import ChannelConfig
from panebench.models.endpoint import Endpoint
from panebench.results.transcript import Call
from tests.gateway.calls import ASKED, KEY, ask, delta, drops, event, in_pieces, replies, send, streams
from tests.project import wait_for
from tests.scripted_apis import ScriptedApis
from tests.scripted_model import call, say

OUTPUT = [
    {"type": "reasoning", "content": [{"text": "hmm"}]},
    {"type": "message", "content": [{"type": "output_text", "text": "Hé there"}]},
    {"type": "function_call", "name": "sh", "arguments": '{"c": "ls"}'},
]
RESPONSE = {"output": OUTPUT, "error": None, "usage": {"input_tokens": 10, "output_tokens": 5}}


CHAT_STREAM = (
    b": keep-alive\n\n"
    + delta(content="Hé ")
    + delta(content="there", tool_calls=[{"index": 0, "function": {"name": "sh", "arguments": '{"c": '}}])
    + delta("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": '"ls"}'}}])
    + event({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
    + b"data: [DONE]\n\n"
)
RESPONSES_STREAM = (
    event({"type": "response.created", "response": {"output": []}})
    + event({"type": "response.output_text.delta", "delta": "Hé"})
    + b"".join(event({"type": "response.output_item.done", "item": item}) for item in OUTPUT)
    + b"event: response.completed\n"
    + event({"type": "response.completed", "response": RESPONSE})
)


@pytest.mark.parametrize(
    ("path", "answer", "sent"),
    [
        ("/chat/completions", call("sh", c="ls") | {"content": "Hé there"}, None),
        ("/chat/completions", in_pieces(CHAT_STREAM), CHAT_STREAM),
        ("/chat/completions", streams(CHAT_STREAM, clean_end=False), CHAT_STREAM),
        ("/responses", (200, RESPONSE), json.dumps(RESPONSE).encode()),
        ("/responses", in_pieces(RESPONSES_STREAM), RESPONSES_STREAM),
    ],
    ids=["chat", "chat streamed", "chat with no last chunk", "responses", "responses streamed"],
)
def test_a_reply_passes_unchanged_and_is_read(channel, model, path, answer, sent):
    model.script = lambda request: answer
    status, body = ask(channel, path)
    assert (status, body, model.requests) == (200, sent or body, [ASKED])
    wait_for(lambda: channel.in_flight == 0)
    [reply] = replies(channel)
    assert (reply.text, reply.tools, channel.fault) == ("Hé there", ("sh",), None)
    assert [(made.name, made.arguments) for made in reply.calls] == [("sh", '{"c": "ls"}')]
    usage = channel.call_log.usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (1, 10, 5)


def test_streamed_calls_that_share_an_index_stay_apart(channel, model):
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    model.script = lambda request: streams(*(delta(tool_calls=[one]) for one in calls), delta("stop"))
    ask(channel)
    assert replies(channel)[0].calls == tuple(Call(name=name, arguments="{}", id=name) for name in "ab")


def test_the_old_completions_api_passes_unread(channel, model):
    model.script = lambda request: (200, b"\xff anything")
    assert ask(channel, "/completions") == (200, b"\xff anything")
    assert (channel.call_log.transcript().replies, channel.fault, channel.call_log.usage.calls) == (
        None,
        None,
        1,
    )


def test_only_model_calls_are_forwarded(channel, model):
    for path in ("/files", "/api/pull", "/fine_tuning/jobs", "/chat/completions/../../api/pull"):
        assert ask(channel, path)[0] == 404
    for method, path in (("DELETE", "/models/scripted"), ("GET", "/models/%2e%2e/files")):
        assert b"is not a route that we serve" in ask(channel, path, method=method)[1]
    with send(f"http://{urlsplit(channel.url).netloc}/v1").getresponse() as without_its_secret_path:
        assert without_its_secret_path.status == 404
    assert (model.requests, channel.fault) == ([], None)
    assert b"scripted" in ask(channel, "/models", method="GET")[1]


def test_a_redirect_is_not_followed(channel, model):
    redirect = f"HTTP/1.0 307 Moved\r\nLocation: {model.url}/elsewhere\r\n\r\n".encode()
    model.script = lambda request: lambda handler: handler.wfile.write(redirect)
    assert (ask(channel)[0], len(model.requests)) == (502, 1)


@pytest.mark.parametrize(
    "answer",
    [
        say(f"it is {KEY}"),
        in_pieces(delta("stop", content=f"it is {KEY}")),
        (400, f"bad header {KEY}"),
        (401, f"wrong key {KEY}"),
        (200, f"{'x' * 190}{KEY}"),
    ],
    ids=["reply", "stream", "rejection", "outage", "garbage"],
)
def test_the_key_is_added_and_never_comes_back(channel, model, answer):
    model.script = lambda request: answer
    body = ask(channel, headers={"Authorization": "Bearer dummy", "Cookie": "a=b"})[1].decode()
    headers = {name.lower(): value for name, value in model.headers[0].items()}
    assert headers["authorization"] == f"Bearer {KEY}"
    assert "cookie" not in headers
    assert "[key]" in body
    assert KEY[:8] not in f"{body} {channel.fault} {replies(channel)}"


FAULTS = {
    "500": (500, "oops"),
    "garbage": (200, "<html>"),
    "no choice": (200, {"choices": []}),
    "no message": (200, {"choices": [{"message": None}]}),
    "error in a 200": (200, {"error": {"message": "overloaded"}}),
    "failed choice": (200, {"choices": [{"message": {}, "finish_reason": "error"}]}),
    "empty stream": streams(),
    "dropped": drops,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_retried_three_times_and_is_then_an_outage(channel, model, fault):
    model.script = lambda request: FAULTS[fault] if len(model.requests) != 4 else say("fine")
    assert (ask(channel)[0], channel.fault) == (200, None)
    assert (ask(channel)[0], len(model.requests)) == (502, 8)
    assert channel.fault
    assert [reply.text for reply in replies(channel)] == ["fine"]


@pytest.mark.parametrize(
    "answer",
    [
        (401, "who are you"),
        (400, "API key not valid."),
        (400, "Your credit balance is too low"),
    ],
)
def test_a_refusal_that_will_not_pass_is_an_outage_at_once(channel, model, answer):
    model.script = lambda request: answer
    assert (ask(channel)[0], len(model.requests)) == (502, 1)
    assert answer[1] in channel.fault


@pytest.mark.parametrize("path", ["/chat/completions", "/embeddings"])
def test_a_server_that_refuses_connections_is_an_outage(channel, model, path):
    model.stop()
    assert ask(channel, path)[0] == 502
    assert wait_for(lambda: channel.fault).endswith(
        f"cannot connect to {urlsplit(model.url).netloc}: nothing listens there"
    )


@pytest.mark.parametrize(
    ("rest", "clean_end"),
    [((), True), ((), False), ((event({"error": "died"}),), True), ((b"data: {\n",), True)],
)
def test_a_stream_that_breaks_off_is_an_outage_and_breaks_for_the_agent(channel, model, rest, clean_end):
    begun = threading.Event()
    model.script = lambda request: streams(delta(content="half"), begun, *rest, clean_end=clean_end)
    with send(channel.url).getresponse() as response, pytest.raises((http.client.IncompleteRead, OSError)):
        begun.set()
        response.read()
    assert wait_for(lambda: channel.fault)
    assert len(model.requests) == 1


def test_a_stream_is_not_held_back_and_an_agent_may_hang_up_on_it(channel, model):
    rest = threading.Event()
    model.script = lambda request: streams(first := delta(content="first"), rest, first)
    with send(channel.url).getresponse() as response:
        assert b"first" in response.readline()
        assert channel.in_flight == 1
    wait_for(lambda: channel.in_flight == 0)
    rest.set()
    assert (channel.fault, replies(channel)[0].text) == (None, "first")


def test_channels_side_by_side_see_only_their_own_traffic(gateway, model):
    together = threading.Barrier(8)

    def script(request):
        together.wait(60)
        return (401, "no") if request["n"] == 0 else say(str(request["n"]))

    def trial(n):
        with gateway.channel(Endpoint(f"{model.url}/v1"), "scripted") as channel:
            ask(channel, body={"n": n})
        return [reply.text for reply in replies(channel)], channel.call_log.usage.calls, bool(channel.fault)

    model.script = script
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(trial, range(8)))
    assert seen == [([], 1, True), *(([str(n)], 1, False) for n in range(1, 8))]


def chat(system, *roles, **more):
    messages = [{"role": role, "content": "x"} for role in roles]
    return {"model": "scripted", "messages": [{"role": "system", "content": system}, *messages], **more}


@pytest.mark.parametrize(
    ("requests", "kept"),
    [
        ([chat("long " * 99, "user"), chat("Give a title.", "user")], [0]),
        ([chat("Give a title.", "user"), chat("long " * 99, "user")], [1]),
        ([chat("same", "user", **ASKED), chat("same", "user")], [0]),
        ([chat("same", "user", **ASKED), chat("same", "user", "assistant", "tool")], [0, 1]),
        ([chat("at 9:59", "user"), chat("at 10:00", "user", "assistant", "user")], [0, 1]),
    ],
    ids=["title last", "title first", "title without tools", "closing without tools", "a clock"],
)
def test_a_side_call_is_counted_but_is_not_what_the_model_said(channel, model, requests, kept):
    model.script = lambda request: say(str(requests.index(request)))
    for request in requests:
        ask(channel, body=request)
    assert [int(reply.text) for reply in replies(channel)] == kept
    assert (json.loads(channel.call_log.last_request), channel.call_log.usage.input_tokens) == (
        requests[kept[-1]],
        20,
    )


SHELL = {"type": "function", "name": "sh", "function": {"name": "sh"}}
FUNCTIONS = {"functionDeclarations": [{"name": "sh"}]}


@pytest.mark.parametrize("has_network", [False, True])
@pytest.mark.parametrize(
    ("path", "own", "web"),
    [
        ("/chat/completions", {"tools": [SHELL]}, {"web_search_options": {}}),
        ("/responses", {"tools": [SHELL]}, {"tools": [SHELL, {"type": "web_search"}]}),
        ("/messages", {}, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("/messages", {"tools": [SHELL]}, {"tools": [{"type": "web_fetch_20250910"}, SHELL]}),
        ("/v1beta/models/scripted:generateContent", {}, {"tools": [{"googleSearch": {}}]}),
        (
            "/v1beta/models/scripted:streamGenerateContent",
            {"tools": [FUNCTIONS]},
            {"tools": [FUNCTIONS, {"urlContext": {}}]},
        ),
    ],
)
def test_the_provider_searches_only_for_a_task_with_network(gateway, model, path, own, web, has_network):
    model.script = lambda request: (400, "enough")
    plain, config = {"model": "scripted"} | own, ChannelConfig(has_network=has_network)
    with gateway.channel(Endpoint(f"{model.url}/v1"), "scripted", config=config) as channel:
        ask(channel, path, plain | web)
    assert model.requests == [plain | web if has_network else plain]


def test_a_param_cannot_switch_a_search_on_for_a_task_with_no_network(gateway, model):
    model.script = lambda request: say("Hi")
    config = ChannelConfig(params={"web_search_options": {}, "seed": 1}, has_network=False)
    with gateway.channel(Endpoint(f"{model.url}/v1"), "scripted", config=config) as channel:
        ask(channel)
    assert model.requests == [ASKED | {"seed": 1}]


@pytest.mark.parametrize(("asked", "sent"), [("rival", "scripted"), ("own", "own"), ("scripted:latest",) * 2])
def test_a_call_for_a_model_that_the_agent_may_not_call_goes_to_the_one_under_test(gateway, asked, sent):
    config = ChannelConfig(may_call="own".__eq__)
    with (
        ScriptedApis() as model,
        gateway.channel(Endpoint(f"{model.url}/v1"), "scripted", config=config) as channel,
    ):
        ask(channel, body=ASKED | {"model": asked})
        ask(channel, f"/v1beta/models/{asked}:generateContent", {"contents": []})
    chat, gemini = model.requests
    assert chat == ASKED | {"model": sent}
    assert (gemini.path.rpartition("/")[2], gemini) == (f"{sent}:generateContent", {"contents": []})
    assert {call.other_model for call in channel.call_log.calls} == {"own" if sent == "own" else ""}
