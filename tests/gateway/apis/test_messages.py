import pytest

from panebench.gateway.apis import messages
from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Call, Tokens, ToolResult
from tests.gateway.apis.reading import read

USE = {"type": "tool_use", "id": "a", "name": "sh", "input": {}}
CACHED = {"input_tokens": 3, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 7}


def test_a_request_gives_its_texts_and_the_results_since_the_model_spoke():
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    result = {
        "type": "tool_result",
        "tool_use_id": "a",
        "content": [{"type": "text", "text": "a.txt"}, image],
    }
    request = {
        "model": "m",
        "system": [{"type": "text", "text": "Be brief."}, {"type": "text", "text": "No network."}],
        "tools": [{"name": "sh", "input_schema": {"type": "object"}}],
        "messages": [
            {"role": "user", "content": "Look."},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, USE]},
            {"role": "user", "content": [result]},
        ],
    }
    assert messages.summarize("messages", request) == RequestSummary(
        model="m",
        tools=("sh",),
        instructions="Be brief.\nNo network.",
        texts=("Look.", "{}", "a.txt"),
        last_prompt="Look.",
        is_opening=False,
        results=(ToolResult(id="a", name="sh", text="a.txt"),),
    )


def test_words_that_the_agent_puts_in_the_models_mouth_still_open_a_conversation():
    said = [{"role": "user", "content": "A title?"}, {"role": "assistant", "content": "{"}]
    assert messages.summarize("messages", {"messages": said}) == RequestSummary(
        texts=("A title?", "{"), last_prompt="A title?"
    )


def test_a_reply_may_hold_only_its_content():
    reading = read(messages, {"content": [{"type": "redacted_thinking", "data": "AAAA"}, {"text": "Yes"}]})
    assert (reading.text, reading.reasoning, reading.complete, reading.tokens) == ("Yes", "", True, None)


def test_a_streamed_call_without_arguments_has_an_empty_object():
    start = {"type": "content_block_start", "index": 0, "content_block": USE}
    delta = {"type": "content_block_delta", "index": 0, "delta": {"partial_json": ""}}
    assert read(messages, start, delta).calls == [Call(id="a", name="sh", arguments="{}")]


@pytest.mark.parametrize(
    ("first", "last"),
    [(CACHED, {}), (CACHED, {"input_tokens": 0}), (CACHED, CACHED), ({"input_tokens": 80}, CACHED)],
    ids=["given first", "then as 0", "repeated", "estimated first"],
)
def test_input_includes_what_the_cache_read_and_wrote(first, last):
    start = {"type": "message_start", "message": {"usage": first | {"output_tokens": 1}}}
    end = {"type": "message_delta", "delta": {}, "usage": last | {"output_tokens": 5}}
    assert read(messages, start, end).tokens == Tokens(input=100, output=5, cached=90, cache_written=7)


def test_an_error_event_keeps_its_type():
    error = {"type": "overloaded_error", "message": "Overloaded"}
    assert read(messages, {"type": "error", "error": error}).error == {"error": error}


def test_a_shortened_request_loses_only_thinking_that_has_a_budget():
    edits = {"edits": [{"type": "clear_thinking_20251015"}]}
    request = {
        "stream": True,
        "max_tokens": 9000,
        "thinking": {"type": "adaptive"},
        "context_management": edits,
    }
    assert messages.with_shortest_reply(request) == request | {"max_tokens": 1}
    budget = {"thinking": {"type": "enabled", "budget_tokens": 2000}}
    assert messages.with_shortest_reply(request | budget) == {"stream": True, "max_tokens": 1}
