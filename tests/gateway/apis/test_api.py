"""What holds for every API."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panebench.gateway.apis import APIS, find_api
from panebench.results.transcript import Call, Tokens
from tests.gateway.apis.reading import read
from tests.scripted_apis import Request
from tests.scripted_wire import FORMS, Said

PATHS = {
    "chat": "chat/completions",
    "responses": "responses",
    "messages": "messages",
    "gemini": "v1beta/models/m:generateContent",
    "ollama": "api/chat",
}
SAID = Said("Hé there", "Let me see", (("a", "sh", {"c": "ls"}), ("b", "sh", {})), 100, 20, 60)
LOOK_UP_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
each_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.NAME)


def events(api, said, streams):
    request = Request(f"/{PATHS[api.NAME]}", {"stream_options": {"include_usage": True}})
    whole, stream = FORMS[api.NAME]
    return list(stream(request, said)) if streams else [whole(request, said)]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        *((path, name) for name, path in PATHS.items()),
        ("v1beta/openai/chat/completions", "chat"),
        ("openai/deployments/gpt-4.1/chat/completions", "chat"),
        ("models/hf.co/a/b-3.5:Q4_K_M:streamGenerateContent", "gemini"),
        ("v1alpha/models/m:generateContent", "gemini"),
        ("api/generate", "ollama"),
        ("../chat/completions", None),
        ("%2e%2e/chat/completions", None),
        ("api/pull?/chat/completions", None),
        ("models/../files:generateContent", None),
        ("models/%2e%2e/files:generateContent", None),
        ("models/m:countTokens", None),
        ("messages/count_tokens", None),
        ("responses/resp_1", None),
        ("api/pull", None),
    ],
)
def test_a_path_names_its_api(path, name):
    assert getattr(find_api(path), "NAME", None) == name


@each_api
@pytest.mark.parametrize("streams", [False, True])
def test_a_reply_is_read_streamed_or_not(api, streams):
    reading = read(api, *events(api, SAID, streams))
    assert (reading.text, reading.reasoning) == ("Hé there", "Let me see")
    assert reading.calls == [
        Call(id=id, name=name, arguments=json.dumps(given)) for id, name, given in SAID.calls
    ]
    assert reading.tokens == Tokens(input=100, output=20, cached=60)
    assert (reading.complete, reading.error, reading.ends_empty) == (True, None, False)


@each_api
def test_a_cut_stream_gives_what_came_and_is_not_complete(api):
    stream = events(api, SAID, True)
    cut = next(number for number, event in enumerate(stream) if "here" in json.dumps(event))
    reading = read(api, *stream[:cut])
    assert (reading.text, reading.reasoning, reading.complete) == ("Hé t", "Let me see", False)


@each_api
def test_a_reply_may_be_read_at_any_time(api):
    def content(reply):
        counts = (reply.tokens, reply.extra_tokens, reply.model)
        return reply.text, reply.reasoning, reply.calls, counts, reply.complete, reply.error, reply.ends_empty

    reader, stream = api.Reply(), events(api, SAID, True)
    for event in stream:
        reader.add_event(event)
        content(reader)
    assert content(reader) == content(read(api, *stream))


@each_api
def test_halves_of_a_surrogate_pair_are_joined_and_a_lone_one_is_replaced(api):
    said = Said("a\ud83d\ude00b", "\ud83d", (("\ud83d", "\ud83d", {"c": "\ud83d"}),))
    reading = read(api, *events(api, said, True))
    assert (reading.text, reading.reasoning, reading.calls[0].name) == ("a😀b", "\ufffd", "\ufffd")
    assert json.loads(reading.calls[0].model_dump_json())["id"] == "\ufffd"


@each_api
def test_an_error_keeps_its_fields(api):
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [{"retryDelay": "3s"}]}
    reading = read(api, *events(api, SAID, True)[:2], {"error": error}, {"error": "and then this"})
    assert (reading.error, reading.complete) == ({"error": error}, False)
    assert read(api, {"error": "half \ud83d"}).error == {"error": "half \ufffd"}


@each_api
@pytest.mark.parametrize(
    "body",
    [{}, {"status": "ok"}, {"message": "Forbidden"}, {"output": "x"}, {"content": "x"}, {"choices": [1]}],
)
def test_what_is_no_reply_is_never_complete(api, body):
    reader = api.Reply()
    with suppress(*LOOK_UP_ERRORS):
        reader.add_event(body)
    assert not reader.complete


@each_api
def test_a_greeting_is_a_probe_that_opens_a_conversation_with_the_same_model(api):
    request, path = {"model": "m", "messages": [], "tools": [{"name": "sh"}], "stream": True}, PATHS[api.NAME]
    greeting = api.minimal_request(request)
    asked, sent = api.summarize(path, greeting), Request(f"/{path}", greeting)
    assert (asked.model, asked.texts, asked.tools, asked.is_opening) == ("m", ("Hello",), (), True)
    assert (sent.is_probe, sent.streams) == (True, False)


WORDS = st.sampled_from(
    ["content", "parts", "text", "role", "user", "tool", "type", "name", "function", "tool_use", "\ud83d"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
PARTS = [
    {"type": "text", "text": "a", "thought": False},
    {"type": "tool_use", "id": "a", "name": "a", "input": {}, "functionCall": {"name": "a", "args": {}}},
    {"type": "tool_result", "tool_use_id": "a", "content": "a", "functionResponse": {"response": {"a": "a"}}},
]
TURNS = [
    {"role": "user", "content": PARTS, "parts": PARTS},
    {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "a", "arguments": "a"}}]},
    {"type": "function_call", "name": "a", "call_id": "a", "arguments": "a"},
    {"role": "tool", "type": "function_call_output", "call_id": "a", "output": "a", "content": "a"},
]
OF_EVERY_API = {
    **dict.fromkeys(("model", "system", "instructions", "systemInstruction"), "a"),
    **dict.fromkeys(("messages", "input", "contents"), TURNS),
    **{name: {"num_ctx": 8} for name in ("thinking", "reasoning", "generationConfig", "options")},
    "tools": [{"function": {"name": "a"}}, {"functionDeclarations": [{"name": "a"}]}],
}


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged_requests(draw):
    """Random JSON alone would seldom reach the inner parts of a message."""
    request = json.loads(json.dumps(OF_EVERY_API))
    spots = list(places(request))
    for number, value in draw(st.dictionaries(st.integers(0, len(spots) - 1), JSON, max_size=8)).items():
        holder, key = spots[number]
        holder[key] = value
    return request


@settings(deadline=None)
@given(damaged_requests())
def test_any_request_is_read_as_sound_text_and_left_as_it_was(request_body):
    before = json.dumps(request_body)
    for api in APIS:
        asked = api.summarize(PATHS[api.NAME], request_body)
        results = [text for result in asked.results for text in (result.id, result.name, result.text)]
        words = [
            asked.model or "",
            asked.instructions,
            asked.last_prompt,
            *asked.tools,
            *asked.texts,
            *results,
        ]
        assert "\ud83d" not in "".join(words)
        assert api.summarize(PATHS[api.NAME], api.with_shortest_reply(request_body)) == asked
        assert api.summarize(PATHS[api.NAME], api.minimal_request(request_body)).model == asked.model
    assert json.dumps(request_body) == before
