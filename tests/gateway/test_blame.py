"""Whose fault a server's error is, through a real channel."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from panebench.gateway.proxy import Gateway
from panebench.models.endpoint import Endpoint
from tests.gateway.calls import ASKED, ask, delta, event, replies, send, streams
from tests.project import wait_for
from tests.scripted_model import ScriptedModel, say


def talk(*texts, **more):
    roles = ["user", "assistant"] * len(texts)
    return ASKED | {
        "messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)],
        **more,
    }


FIRST, SECOND = talk("do it"), talk("do it", "ls", "files")


def refusal(status=400, **fields):
    return status, {"error": {"message": "No."} | fields}


def is_second(request):
    return len(request["messages"]) == 3


@pytest.fixture
def model():
    """Our own questions are scripted too."""
    with ScriptedModel(scripts_all=True) as model:
        yield model


@pytest.mark.parametrize(
    "answer",
    [
        (400, "bad role"),
        (404, "no such file"),
        (413, "too large"),
        (422, "no"),
        (500, "exceeds the context size"),
        (200, '{"error": {"code": "context_length_exceeded"}}'),
    ],
)
def test_a_refusal_that_repeats_while_the_last_request_is_taken_is_the_agents(
    gateway, channel, model, answer
):
    model.script = lambda request: answer if is_second(request) else say("ls")
    ask(channel, body=FIRST)
    assert ask(channel, body=SECOND) == (answer[0], answer[1].encode())
    assert [is_second(request) for request in model.requests[1:]] == [True, False, True]
    assert ("max_tokens" in model.requests[2]) == ("context" in answer[1])
    assert gateway.conclude(channel) is None
    assert answer[1] in channel.call_log.transcript().rejection


def test_a_refusal_of_everything_from_then_on_is_the_servers(channel, model):
    model.script = lambda request: refusal(message="Plong.") if model.requests[1:] else say("ls")
    ask(channel, body=FIRST)
    ask(channel, body=SECOND)
    assert "Plong." in channel.fault


def test_a_refusal_that_does_not_repeat_never_reaches_the_agent(gateway, channel, model):
    model.script = lambda request: refusal() if len(model.requests) == 2 else say("ls")
    assert [ask(channel, body=body)[0] for body in (FIRST, SECOND)] == [200, 200]
    assert gateway.conclude(channel) is None


def test_a_server_that_refuses_our_shorter_request_is_asked_the_original(gateway, channel, model):
    full = refusal(code="context_length_exceeded")
    model.script = lambda request: full if is_second(request) or "max_tokens" in request else say("ls")
    ask(channel, body=FIRST)
    assert (ask(channel, body=SECOND)[0], gateway.conclude(channel)) == (400, None)


@pytest.mark.parametrize(
    "answer",
    [
        refusal(413, code="rate_limit_exceeded"),
        refusal(400, type="billing_error"),
        refusal(429, code="insufficient_quota"),
        refusal(400, code="SpendLimitReached"),
        (400, [{"error": {"status": "FAILED_PRECONDITION"}}]),
        refusal(400, details=[{"reason": "API_KEY_INVALID"}]),
        refusal(403),
    ],
)
def test_a_code_of_the_account_is_never_the_agents(channel, model, answer):
    model.script = lambda request: answer if is_second(request) else say("ls")
    ask(channel, body=FIRST)
    assert (ask(channel, body=SECOND)[0], len(model.requests)) == (502, 2)
    assert channel.fault


@pytest.mark.parametrize(
    "answer", [refusal(), (404, "no such model"), refusal(code="context_length_exceeded")]
)
def test_a_trial_whose_calls_were_all_refused_is_an_error_even_if_its_title_came(
    gateway, channel, model, answer
):
    model.script = lambda request: answer if request["tools"] else say("A title")
    ask(channel, body=talk("Give a title for: do it", tools=[]))
    ask(channel, body=FIRST)
    reason = gateway.conclude(channel)
    assert "refused every call" in reason
    assert ("OLLAMA_CONTEXT_LENGTH" in reason) == ("context" in str(answer))


@pytest.mark.parametrize(("lasts", "is_graded"), [(True, True), (False, False)])
def test_a_first_refusal_is_tested_once_the_server_has_taken_something(
    gateway, channel, model, lasts, is_graded
):
    model.script = lambda r: refusal() if r["tools"] and (lasts or not model.requests[1:]) else say("ls")
    assert [ask(channel, body=body)[0] for body in (FIRST, talk("do it", tools=[]))] == [400, 200]
    assert (gateway.conclude(channel) is None) == is_graded


def test_a_trial_with_no_call_is_graded(gateway, channel, model):
    assert (gateway.conclude(channel), model.requests) == (None, [])


@pytest.mark.parametrize(
    ("models", "is_graded"), [(["other"], False), (["other", "scripted"], True), (["Scripted:latest"], True)]
)
def test_the_model_under_test_must_be_among_those_called(gateway, channel, model, models, is_graded):
    model.script = lambda request: say("ls")
    for name in models:
        ask(channel, body=FIRST | {"model": name})
    assert (gateway.conclude(channel) is None) == is_graded


@pytest.mark.parametrize("is_hung", [False, True])
def test_a_call_left_unanswered_is_followed_by_one_token(gateway, channel, model, monkeypatch, is_hung):
    monkeypatch.setattr("panebench.gateway.upstream.PROBE_TIMEOUT", 0.05 if is_hung else 60)
    release = threading.Event()
    model.script = lambda r: say("Hi") if "max_tokens" in r and not is_hung else release.wait(60) and say("")
    connection = send(channel.url, body=FIRST)
    wait_for(lambda: model.requests)
    reason = gateway.conclude(channel)
    release.set()
    connection.close()
    assert "gave no token" in reason if is_hung else reason is None
    assert wait_for(lambda: model.requests[1:])[0]["max_tokens"] == 1


@pytest.mark.parametrize(
    "answer",
    [
        refusal(500, message="XML syntax error on line 3: unexpected EOF"),
        refusal(500, message="error parsing tool call: raw='{'"),
        refusal(500, message="Failed to parse input at pos 7"),
        refusal(400, code="tool_use_failed"),
        streams(delta(content="I"), event({"error": {"code": "tool_use_failed"}})),
        refusal(500, message="The model produced output that does not match the expected peg format"),
    ],
)
def test_a_call_that_cannot_be_parsed_is_graded_and_not_tried_again(gateway, channel, model, answer):
    model.script = lambda request: answer if request.get("tools") else say("Hi")
    assert ask(channel, body=FIRST)[0] != 502
    assert gateway.conclude(channel) is None
    assert sum("tools" in request for request in model.requests) == 1
    assert replies(channel)[0].unparsed


@pytest.mark.parametrize("token", ["\n", " ha", "."])
def test_a_stream_that_ends_on_a_looping_model_is_graded(gateway, channel, model, token):
    looping = streams(delta(content="Well"), *[delta(content=token)] * 30)
    model.script = lambda request: say("Hi") if "max_tokens" in request else looping
    assert ask(channel, body=talk("do it", tools=[]))[0] == 200
    assert (gateway.conclude(channel), replies(channel)[0].unparsed) == (None, "")


def test_a_first_refusal_and_then_a_call_that_meets_the_cap_is_graded(gateway, channel, model):
    release = threading.Event()
    model.script = lambda r: (
        refusal() if r.get("tools") else ("max_tokens" in r or release.wait(60)) and say("Hi")
    )
    ask(channel, body=FIRST)
    connection = send(channel.url, body=talk("do it", tools=[]))
    wait_for(lambda: model.requests[1:])
    assert gateway.conclude(channel) is None
    release.set()
    connection.close()


def test_an_empty_last_chunk_from_a_server_that_has_died_is_no_grade(gateway, channel, model):
    model.script = lambda request: (
        streams(delta(content="I"), delta(content="")) if request.get("tools") else (500, "gone")
    )
    connection = send(channel.url, body=FIRST)
    assert wait_for(lambda: channel.fault)
    connection.close()


@pytest.mark.parametrize(
    "answer",
    [
        streams(delta(role="assistant", content="")),
        streams(delta(content="I"), delta(role="assistant", content="")),
        streams(b"data: [DONE]\n\n"),
        refusal(500, message="invalid character '<' looking for beginning of value"),
        streams(b'event: error\ndata: {"message": "crashed"}\n\ndata: [DONE]\n\n'),
        streams(delta("network_error")),
        refusal(500, message="tool call parser worker died"),
    ],
)
def test_a_servers_fault_that_looks_like_the_models_is_no_grade(gateway, channel, model, answer):
    model.script = lambda request: answer if request.get("tools") else say("Hi")
    connection = send(channel.url, body=FIRST)
    assert wait_for(lambda: channel.fault)
    connection.close()


FULL_CACHE = {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}


@pytest.mark.parametrize("status", [500, 400, 200])
@pytest.mark.parametrize("lasts", [False, True])
def test_a_shared_cache_that_is_full_is_never_the_agents_fault(gateway, channel, model, status, lasts):
    def script(request):
        is_full = is_second(request) and (lasts or len(model.requests) < 4)
        return (status, {"error": FULL_CACHE}) if is_full else say("ls")

    model.script = script
    assert [ask(channel, body=body)[0] for body in (FIRST, SECOND)] == [200, 502 if lasts else 200]
    reason = gateway.conclude(channel)
    assert "-np 1" in reason if lasts else reason is None
    assert not channel.call_log.transcript().overflow


def test_events_may_have_several_lines_and_any_content_type(channel, model):
    text = 'data: {"choices": [{"delta":\ndata: {"content": "Hi"}}]}\n\ndata: [DONE]\n\n'
    model.script = lambda request: (200, text, "text/plain")
    assert (ask(channel), replies(channel)[0].text) == ((200, text.encode()), "Hi")


def test_an_account_that_can_afford_only_one_token_is_not_the_agents_fault(channel, model):
    model.script = lambda r: say("ls") if not model.requests[1:] or r.get("max_tokens") == 1 else refusal()
    ask(channel, body=FIRST)
    ask(channel, body=SECOND)
    assert channel.fault


def test_the_time_of_a_call_that_is_graded_stays_on_the_clock(channel, model):
    readings = []
    model.script = lambda request: readings.append(channel.clock()) or (500, "Failed to parse input")
    ask(channel, body=FIRST)
    assert channel.last_activity > readings[0]


def test_a_refusal_in_the_same_words_is_tested_once_and_the_server_again_at_the_end(gateway, channel, model):
    model.script = lambda request: refusal() if is_second(request) else say("ls")
    for body in (FIRST, SECOND, SECOND, SECOND):
        ask(channel, body=body)
    assert len(model.requests) == 6
    model.script = lambda request: refusal()
    assert "gave no token" in gateway.conclude(channel)


def test_an_answer_from_another_model_does_not_vouch_for_ours(gateway, channel, model):
    release = threading.Event()
    model.script = lambda r: (
        say("Hi") if r["model"] == "small" else ("max_tokens" in r or release.wait(60)) and (500, "")
    )
    connection = send(channel.url, body=FIRST)
    wait_for(lambda: model.requests)
    connection.close()
    wait_for(lambda: channel.in_flight == 0)
    ask(channel, body=FIRST | {"model": "small"})
    assert "gave no token" in gateway.conclude(channel)
    release.set()


def test_the_tokens_of_a_failed_attempt_count(channel, model):
    aborted = {"choices": [{"message": {}, "finish_reason": "abort"}], "usage": {"prompt_tokens": 100}}
    model.script = lambda request: say("ls") if model.requests[1:] else (200, aborted)
    ask(channel)
    assert channel.call_log.usage.input_tokens == 110


@pytest.fixture
def skip_a_minute(monkeypatch):
    """Return a function that moves the clock of every throttle a minute on."""
    skipped, sleep = [], asyncio.sleep
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped))
    monkeypatch.setattr("panebench.gateway.upstream.time", clock)
    monkeypatch.setattr(asyncio, "sleep", lambda secs: sleep(min(secs, 0.01)))
    return lambda: skipped.append(60)


def test_a_throttle_holds_every_trial_and_their_clocks(model, skip_a_minute):
    told, release = [], threading.Event()

    def script(request):
        if request == SECOND:
            return say("ls")
        return (
            say("ls")
            if release.is_set()
            else lambda h: h.wfile.write(b"HTTP/1.0 429 X\r\nRetry-After: 60\r\n\r\n")
        )

    model.script, server = script, Endpoint(f"{model.url}/v1")
    with (
        Gateway(on_throttle=told.append) as gateway,
        gateway.channel(server, "scripted") as one,
        gateway.channel(server, "scripted") as other,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(ask, one, body=FIRST)
        wait_for(lambda: told)
        second = pool.submit(ask, other, body=SECOND)
        wait_for(lambda: one.clock() == one.clock() and other.clock() == other.clock())
        assert SECOND not in model.requests
        release.set()
        skip_a_minute()
        assert (first.result()[0], second.result()[0], gateway.conclude(one)) == (200, 200, None)
    assert "429" in told[0] and told[-1] is None


def test_a_throttle_that_outlasts_our_patience_is_an_error(channel, model, monkeypatch):
    monkeypatch.setattr("panebench.gateway.upstream.THROTTLE_TIMEOUT", 0.05)
    model.script = lambda request: (429, "slow down")
    assert ask(channel)[0] == 502
    assert "slow down" in channel.fault


def test_a_wait_that_is_longer_than_our_patience_is_not_begun(channel, model):
    model.script = lambda request: refusal(429, details=[{"retryDelay": "3600s"}])
    assert (ask(channel)[0], len(model.requests)) == (502, 1)


@pytest.mark.parametrize("asks_again", [False, True])
def test_an_agent_that_gives_up_during_a_wait_cannot_hide_it(
    gateway, channel, model, skip_a_minute, asks_again
):
    model.script = lambda r: say("ls") if model.requests[1:] else refusal(429, message="Try again in 60s.")
    connection = send(channel.url)
    wait_for(lambda: channel.clock() == channel.clock())
    connection.close()
    wait_for(lambda: channel.in_flight == 0)
    skip_a_minute()
    if asks_again:
        ask(channel)
    reason = gateway.conclude(channel)
    assert reason is None if asks_again else "429" in reason


def test_a_reply_past_the_limit_is_an_error_at_once(channel, model, monkeypatch):
    monkeypatch.setattr("panebench.gateway.upstream.MAX_REPLY_BYTES", 2**20)
    model.script = lambda request: (200, json.dumps("x" * 2**21))
    assert (ask(channel)[0], len(model.requests)) == (502, 1)
    assert "over 1 MiB" in channel.fault
