import pytest

from panebench.gateway.apis import chat
from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Call, Tokens, ToolResult
from tests.gateway.apis.reading import read


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def called(id, name, arguments):
    return {"id": id, "function": {"name": name, "arguments": arguments}}


def test_a_request_gives_its_texts_and_the_results_since_the_model_spoke():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Look."}, image]},
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hm",
            "tool_calls": [called("a", "ls", "{}")],
        },
        {"role": "tool", "tool_call_id": "a", "content": "old"},
        {"role": "assistant", "content": "Again.", "tool_calls": [called("a", "sh", "[]")]},
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "new"}]},
    ]
    tools = [{"type": "function", "function": {"name": "sh"}}, {"type": "web_search"}]
    assert chat.summarize(
        "chat/completions", {"model": "m", "messages": messages, "tools": tools}
    ) == RequestSummary(
        model="m",
        tools=("sh", "web_search"),
        instructions="Be brief.",
        texts=("Look.", "{}", "old", "Again.", "[]", "new"),
        last_prompt="Look.",
        is_opening=False,
        results=(ToolResult(id="a", name="sh", text="new"),),
    )


def test_calls_that_share_an_index_stay_apart_and_one_that_repeats_its_id_stays_whole():
    parts = [called("a", "sh", "{"), called("a", "sh", "}"), called("b", "ls", {"x": 1})]
    reading = read(chat, *(delta(tool_calls=[part | {"index": 0}]) for part in parts))
    assert reading.calls == [
        Call(id="a", name="sh", arguments="{}"),
        Call(id="b", name="ls", arguments='{"x": 1}'),
    ]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "Yes", "reasoning": "Hm"},
        {"content": "Yes", "reasoning": "Hm", "reasoning_content": "Hm"},
        {"content": [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Yes"}]},
    ],
)
def test_reasoning_is_read_once_under_any_name(message):
    reading = read(chat, {"choices": [{"message": message}]})
    assert (reading.text, reading.reasoning, reading.complete) == ("Yes", "Hm", True)


def test_only_the_first_choice_is_read():
    other = {"choices": [{"index": 1, "delta": {"content": "b"}, "finish_reason": "stop"}]}
    reading = read(chat, delta(content="a"), other)
    assert (reading.text, reading.complete) == ("a", False)


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}},
        {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 14, "cached_tokens": 4}},
        {"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 5, "cached_tokens": 4}}},
    ],
    ids=["DeepSeek's cache", "reasoning only in the total", "Groq's stream"],
)
def test_usage_is_found_where_each_server_puts_it(fields):
    assert read(chat, delta("stop") | fields).tokens == Tokens(input=9, output=5, cached=4)


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
def test_a_reply_that_the_server_broke_off_is_an_error(reason):
    reading = read(chat, delta(content="half"), delta(reason))
    assert (reading.text, reading.error["error"]["code"]) == ("half", reason)


@pytest.mark.parametrize("reason", ["stop", "length", "content_filter"])
def test_a_reply_that_the_model_ended_is_none(reason):
    reading = read(chat, delta(reason))
    assert (reading.complete, reading.error, reading.tokens) == (True, None, None)


@pytest.mark.parametrize(
    ("last", "empty"),
    [
        (delta(role="assistant", content=""), True),
        (delta(content="a"), False),
        (delta(reasoning="a"), False),
        (delta(tool_calls=[called("a", "sh", "")]), False),
        (delta("stop"), False),
        ({"choices": [], "usage": {"prompt_tokens": 1}}, False),
        ({"error": "died"}, False),
    ],
)
def test_only_the_last_chunk_says_whether_a_stream_ends_empty(last, empty):
    assert read(chat, delta(content=""), last).ends_empty is empty


@pytest.mark.parametrize("choices", [[], None, [{"message": None}], [{}]])
def test_a_reply_without_a_message_is_not_complete(choices):
    assert not read(chat, {"choices": choices}).complete


def test_content_that_is_no_text_is_refused():
    with pytest.raises(TypeError):
        read(chat, delta(content=5))


@pytest.mark.parametrize(
    ("given", "short"),
    [
        ({"stream": True}, {"stream": True, "max_tokens": 1}),
        ({"max_completion_tokens": 900}, {"max_completion_tokens": 16}),
        ({"model": "gpt-5-mini"}, {"model": "gpt-5-mini", "max_completion_tokens": 16}),
        ({"model": "gpt-5-mini", "max_tokens": 900}, {"model": "gpt-5-mini", "max_tokens": 1}),
        ({"thinking": {"budget_tokens": 1024}, "reasoning": {"max_tokens": 1024}}, {"max_tokens": 1}),
        ({"reasoning": {"effort": "low"}}, {"reasoning": {"effort": "low"}, "max_tokens": 1}),
    ],
)
def test_a_shortened_request_keeps_its_field_and_loses_its_budget(given, short):
    assert chat.with_shortest_reply(given) == short
