"""Shared replies, through real channels."""

import json
import random
import threading
import time
from contextlib import contextmanager
from select import select
from types import SimpleNamespace

import pytest

from panebench.errors import RigError
from panebench.gateway.channel import ChannelConfig
from panebench.host.clock import awake_time
from panebench.models.endpoint import Endpoint
from panebench.results.transcript import Loan
from tests.gateway.calls import ASKED, ask, delta, replies, send, streams
from tests.project import wait_for
from tests.scripted_apis import ScriptedApis
from tests.scripted_model import say
from tests.scripted_wire import Said
from tests.small_agent import unruly

ID = r"id (\w+-\w+)"
PATHS = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "gemini": "/models/scripted:streamGenerateContent?alt=sse",
    "ollama": "/api/chat",
}


@pytest.fixture
def opened(gateway):
    @contextmanager
    def opened(model, lender=None, **loan):
        config = ChannelConfig(loan=lender and Loan("lender", lender.call_log.exchange, **loan))
        with gateway.channel(Endpoint(f"{model.url}/v1"), "scripted", config=config) as channel:
            yield channel

    return opened


def asking(*texts):
    return ASKED | {"messages": [{"role": "user", "content": text} for text in texts]}


def said(channel, *texts):
    return json.loads(ask(channel, body=asking(*texts))[1])["choices"][0]["message"]["content"]


def test_each_reply_is_lent_once_and_none_after_the_first_difference(opened, model):
    model.script = lambda _: say(str(len(model.requests)))
    with opened(model) as lender:
        assert [said(lender, text) for text in "aabc"] == ["1", "2", "3", "4"]
    with opened(model, lender) as borrower:
        assert [said(borrower, text) for text in "baaac"] == ["3", "1", "2", "5", "6"]
        found = borrower.lender.borrowed(borrower.call_log.usage, borrower.call_log.paid)
    assert (found.calls, found.parted_at, found.difference) == (3, 4, 'messages[0].content: "c" → "a"')
    assert (borrower.call_log.usage.tokens, found.paid.tokens) == (75, 30)


def test_another_header_is_another_request(opened, model):
    model.script = lambda _: say("x")
    with opened(model) as lender:
        ask(lender)
    with opened(model, lender) as borrower:
        ask(borrower, headers={"anthropic-beta": "more-thought"})
    assert len(model.requests) == 2


def test_a_lent_reply_keeps_its_pace(opened, model):
    pause = SimpleNamespace(wait=lambda _limit: time.sleep(0.21))
    model.script = lambda _: streams(delta(content="a"), pause, delta("stop"))
    with opened(model) as lender:
        whole = ask(lender)
    with opened(model, lender) as borrower:
        start = awake_time()
        assert ask(borrower) == whole
    assert awake_time() - start >= 0.2


def converse(gateway, channel, name, gives_up):
    """What an agent gets in three calls, and why its trial is an ERROR, if it is."""
    got, messages = [], [{"role": "system", "content": name}, {"role": "user", "content": "true"}]
    for number in range(3):
        connection = send(channel.url, body=ASKED | {"messages": messages})
        while not (is_answered := select([connection.sock], [], [], 0.005)[0]):
            if channel.in_flight and gives_up(number):
                break
        got.append(connection.getresponse().read() if is_answered else "no answer")
        connection.close()
        wait_for(lambda: channel.in_flight == 0)
        messages += [{"role": "tool", "content": str(got[-1])}]
    return got, gateway.conclude(channel)


def test_a_twin_meets_each_refusal_and_stall_too_and_the_server_is_not_asked(gateway, opened, model):
    stalls, over, met = [], threading.Event(), set()
    model.script = unruly(random.Random(1), lambda: stalls.append(True) or over.wait(60))
    for number in range(12):
        with opened(model) as lender:
            theirs, fault = converse(gateway, lender, str(number), lambda _: stalls and stalls.pop())
        if not fault:
            asked = len(model.requests)
            with opened(model, lender) as twin:
                ours, fault = converse(
                    gateway, twin, str(number), lambda at, got=theirs: got[at] == "no answer"
                )
            assert (ours, fault, len(model.requests)) == (theirs, None, asked)
            assert twin.call_log.transcript().rejection == lender.call_log.transcript().rejection
            met |= {word for word in ("no answer", "not allowed", "parsing") if word in str(theirs)}
    over.set()
    assert len(met) == 3


def test_a_borrower_that_waits_longer_than_the_lender_did_is_in_doubt(gateway, opened, model, monkeypatch):
    monkeypatch.setattr("panebench.gateway.lending.GRACE", 0)
    model.script = lambda _: streams(threading.Event())
    with opened(model) as lender:
        connection = send(lender.url)
        wait_for(lambda: model.requests)
    with opened(model, lender) as borrower:
        connection = send(borrower.url)
        wait_for(lambda: borrower.lender.borrowed(borrower.call_log.usage, borrower.call_log.paid).outwaited)
    connection.close()
    assert len(model.requests) == 1


def test_a_refusal_after_lent_calls_is_tested_and_graded(gateway, opened, model):
    model.script = lambda request: (400, "bad") if len(request["messages"]) > 1 else say("x")
    with opened(model) as lender:
        said(lender, "a")
    with opened(model, lender) as borrower:
        said(borrower, "a")
        assert ask(borrower, body=asking("a", "b"))[0] == 400
        assert gateway.conclude(borrower) is None


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_the_borrower_gets_its_own_volatile_value(opened, api, stream):
    def body(own):
        return asking(f"id {own}") | {"input": "x", "stream": stream}

    reply = Said("It is old-1234, not bold-1234.", calls=(("c", "sh", {"command": "ls\nold-1234"}),))
    with ScriptedApis(lambda _: reply) as model:
        with opened(model) as lender:
            ask(lender, PATHS[api], body("old-1234"))
        with opened(model, lender, volatile=(ID,)) as borrower:
            ask(borrower, PATHS[api], body("newer-56"))
    (got,) = replies(borrower)
    assert (got.text, len(model.requests)) == ("It is newer-56, not bold-1234.", 1)
    assert json.loads(got.calls[0].arguments) == {"command": "ls\nnewer-56"}


def test_a_value_in_pieces_is_swapped(opened, model):
    model.script = lambda _: streams(*(delta(content=part) for part in ("a ol", "d-", "1 b")), delta("stop"))
    with opened(model) as lender:
        ask(lender, body=asking("id old-1"))
    with opened(model, lender, volatile=(ID,)) as borrower:
        ask(borrower, body=asking("id new-2"))
    assert replies(borrower)[0].text == "a new-2 b"


def test_a_damaged_loan_is_no_grade(gateway):
    with (
        pytest.raises(RigError, match="damaged"),
        gateway.channel(None, "m", config=ChannelConfig(loan=Loan("x", b"?"))),
    ):
        pass
