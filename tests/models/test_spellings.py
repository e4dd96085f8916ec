import json
from urllib.parse import quote, quote_plus

import pytest

from panebench.models import key_masking
from panebench.models.endpoint import Endpoint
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
