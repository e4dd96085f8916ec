"""A crash of Ollama's runner is an ERROR, and a bad tool call is graded, alike in each API."""

import http.client
from contextlib import suppress

import pytest

from panebench.models.endpoint import Endpoint
from tests.gateway.calls import ASKED, ask, replies
from tests.gateway.scripted_ollama import CRASH, ScriptedOllama

BAD_CALL = "XML syntax error on line 3: unexpected EOF"
HIDING = ["/chat/completions", "/messages", "/responses"]  # their streams cannot carry Ollama's error
each_api = pytest.mark.parametrize("path", [*HIDING, "/api/chat"])
each_form = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def one_call(gateway, ollama, path, stream=True, **more):
    """Return the reason for an ERROR, and the model's replies."""
    said = [{"role": "user", "content": "do it"}]
    body = ASKED | {"input" if path == "/responses" else "messages": said, "stream": stream, **more}
    with ollama, gateway.channel(Endpoint(f"{ollama.url}/v1"), "scripted") as channel:
        with suppress(http.client.IncompleteRead, ConnectionError):
            ask(channel, path, body)
        return gateway.conclude(channel), replies(channel)


@each_api
@each_form
@pytest.mark.parametrize("lists_runners", [True, False])
def test_a_runner_that_dies_in_mid_reply_is_an_error_though_the_next_one_answers(
    gateway, path, stream, lists_runners
):
    reason, said = one_call(gateway, ScriptedOllama(CRASH, lists_runners=lists_runners), path, stream)
    assert (reason.startswith("the model server failed"), said) == (True, [])
    assert ("runner died" in reason) == (lists_runners and stream and path in HIDING)


@each_api
@each_form
@pytest.mark.parametrize("error", [BAD_CALL, "invalid character '}' after object key"])
def test_a_bad_tool_call_is_graded_and_gets_no_second_draw(gateway, path, stream, error):
    ollama = ScriptedOllama(error)
    reason, [reply] = one_call(gateway, ollama, path, stream)
    assert (reason, bool(reply.unparsed), len(ollama.requests)) == (None, True, 1)


@pytest.mark.parametrize("path", HIDING)
@pytest.mark.parametrize("repeats", [True, False])
def test_without_a_list_of_runners_only_a_bad_call_that_repeats_is_graded(gateway, path, repeats):
    ollama = ScriptedOllama(BAD_CALL, times=1 + repeats, lists_runners=False)
    reason, said = one_call(gateway, ollama, path)
    assert [request.streams for request in ollama.requests] == [True, False]
    assert (reason is None, [BAD_CALL in reply.unparsed for reply in said]) == (repeats, [True] * repeats)


@pytest.mark.parametrize("path", HIDING)
def test_a_stream_that_breaks_with_no_tools_on_offer_is_no_bad_tool_call(gateway, path):
    assert one_call(gateway, ScriptedOllama("out of memory"), path, tools=[])[0]


@pytest.mark.parametrize("path", HIDING)
def test_a_crash_after_a_row_of_dashes_is_not_taken_for_a_looping_model(gateway, path):
    assert "runner died" in one_call(gateway, ScriptedOllama(CRASH, text="-" * 40), path, tools=[])[0]


@pytest.mark.parametrize("path", HIDING)
@pytest.mark.parametrize("error", [CRASH, BAD_CALL])
def test_with_a_runner_that_is_never_idle_the_request_is_sent_again(gateway, path, error):
    ollama = ScriptedOllama(error, times=1 + (error == BAD_CALL), is_busy=True)
    reason, _ = one_call(gateway, ollama, path)
    assert [request.streams for request in ollama.requests] == [True, False]
    assert (reason is None) == (error == BAD_CALL)
