import json
import random
from urllib.parse import quote, quote_plus

import pytest

from panebench.models import key_masking
from panebench.models.endpoint import Endpoint
from panebench.models.key_masking import StreamRedactor, without_keys
from panebench.trials.redaction import redact, redact_json

KEY = "sk-made/up+AAAA=s"
SERVER = Endpoint("http://unused/v1", KEY)
SLASHED = KEY.replace("/", "\\/")
SPELLINGS = [
    KEY,
    SLASHED,
    json.dumps(SLASHED)[1:-1],
    json.dumps(SLASHED)[1:-1].replace("/", "\\/"),
    KEY.replace("+", "\\u002B").replace("=", "\\u003d"),
    "".join(f"\\u{ord(char):04x}" for char in KEY),
    quote(KEY),
    quote_plus(KEY).replace("%2F", "%2f"),
    KEY.replace("+", "&#43;").replace("/", "&#x2F;"),
    quote(quote_plus(KEY)),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_key_is_hidden_in_any_spelling(spelling, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert SERVER.redact(f"a {spelling} b") == redact(f"a {spelling} b") == "a [key] b"
    assert json.loads(redact_json(json.dumps([spelling]))) == ["[key]"]


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (b"data: sk-ma\n\n", b""),
        (b"100%2 ", b""),
        (b"5%4", b""),
        (b"a sk-ma", b"sk-ma"),
        (b"a \\u007", b"\\u007"),
    ],
)
def test_an_end_that_could_start_the_key_is_found(data, start):
    assert data[key_masking.key_finder(KEY).find_partial_key(data) :] == start


@pytest.mark.parametrize(
    "shown",
    [
        "sk-made-up-0123\r\n456789ABCDEFGH",
        "sk-made-up-01234567 │\n│ 89ABCDEFGH",
        "sk\x1b[31m-made-\x1b[0mup-0123456789ABCDEFGH",
        "sk-made-up-0123456",
        "p-0123456789ABCDEFGH",
    ],
)
def test_a_key_is_hidden_where_a_terminal_wrapped_coloured_or_cut_it(shown):
    assert key_masking.mask(f"is {shown}, ok", ["sk-made-up-0123456789ABCDEFGH"]) == "is [key], ok"


def test_text_that_only_resembles_a_key_or_a_stand_in_stays():
    text = "Keys start with sk-ant-api03-. See get_openai_api_key_here()."
    assert key_masking.mask(text, ["sk-ant-api03-MadeUp0123456789", "your_openai_api_key_here"]) == text


# How each API wraps one piece of a reply's text.
EVENTS = {
    "chat": 'data: {"id":"c","choices":[{"index":0,"delta":{"content":%s}}]}\n\n',
    "chat's tool call": 'data: {"choices":[{"delta":{"tool_calls":[{"function":{"arguments":%s}}]}}]}\n\n',
    "messages": 'event: content_block_delta\ndata: {"index":1,"delta":{"type":"text_delta","text":%s}}\n\n',
    "responses": 'data: {"type":"response.output_text.delta","output_index":2,"delta":%s}\r\n\r\n',
    "gemini": '{\n  "candidates": [{"content": {"parts": [{\n    "text": %s\n  }]}}]\n}\n,\n',
    "ollama": '{"model":"m","message":{"role":"assistant","content":%s},"done":false}\n',
}


def cut(whole, chance):
    places = sorted(chance.sample(range(1, len(whole)), chance.randrange(len(whole) - 1)))
    return [whole[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


def passed_on(chunks):
    redactor = StreamRedactor([KEY])
    return b"".join(map(redactor.feed, chunks)) + redactor.end()


def stream_of(event, pieces):
    return "".join(event % json.dumps(piece) for piece in pieces).encode()


def text_of(event, stream):
    before, after = event.split("%s")
    return "".join(json.loads(one.removeprefix(before)) for one in stream.decode().split(after)[:-1])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_key_is_masked_wherever_the_bytes_are_cut(spelling):
    data = f"sk-ma {spelling}{spelling} s".encode()
    for place in range(len(data)):
        assert passed_on([data[:place], data[place:]]) == b"sk-ma [key][key] s"


@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
def test_a_key_is_masked_however_it_is_split_over_events(event):
    for seed in range(40):
        chance = random.Random(seed)
        stream = stream_of(event, cut(f'sk-ma "{KEY}" and {KEY}{KEY}, yes', chance))
        text = text_of(event, passed_on(cut(stream, chance)))
        before, *between, after = text.split("[key]")
        assert (len(between), after) == (2, ", yes"), (seed, text)
        for kept, told in zip([before, *between], ['sk-ma "', '" and ', ""], strict=True):
            assert kept in {told + KEY[:length] for length in range(4)}, (seed, text)


@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
def test_a_stream_with_no_key_passes_byte_for_byte(event):
    for seed in range(20):
        chance = random.Random(seed)
        stream = stream_of(event, cut(f'tasks é\n"{KEY[:-1]}" sk-made', chance))
        assert passed_on(cut(stream, chance)) == stream, seed


def test_events_wait_only_while_their_text_could_become_a_key():
    redactor = StreamRedactor([KEY])
    words, start, other = (stream_of(EVENTS["chat"], [piece]) for piece in ("two tasks", " sk-made", "!"))
    assert [redactor.feed(event) for event in (words, start, other)] == [words, b"", start + other]


def test_a_request_loses_every_known_key_and_nothing_else(monkeypatch):
    other = "gsk_MadeUp0123456789abcdefGHIJKL"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("GROQ_API_KEY", other)
    output = f"A={KEY}\nB={other[:10]}\n{other[10:]}\nC={other[:20]}…"
    request = {"seed": 1, "messages": [{"content": output}, {"arguments": json.dumps({"k": KEY})}]}
    assert without_keys(request) == {
        "seed": 1,
        "messages": [{"content": "A=[key]\nB=[key]\nC=[key]…"}, {"arguments": '{"k": "[key]"}'}],
    }
