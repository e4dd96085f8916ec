import time
from datetime import UTC, datetime
from email.utils import formatdate

import pytest

from panebench.gateway.server_errors import ErrorKind, classify_error, parse_retry_after
from tests.gateway.scripted_ollama import CRASH

NOW = 1_800_000_000
SOON = datetime.fromtimestamp(NOW + 40, UTC).isoformat().replace("+00:00", "Z")


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "1.5"}, "", 1.5),
        ({"retry-after": formatdate(NOW + 40, usegmt=True)}, "", 40),
        ({"retry-after": formatdate(NOW - 40, usegmt=True)}, "", 0),
        ({"retry-after": "9", "retry-after-ms": "250"}, "", 0.25),
        ({}, '[{"error": {"details": [{"retryDelay": "34s"}]}}]', 34),
        ({}, "Please try again in 1m2.5s.", 62.5),
        ({}, "Retry after 6 seconds", 6),
        ({"x-ratelimit-reset-tokens": "6m0s", "x-ratelimit-remaining-tokens": "0"}, "", 360),
        ({"x-ratelimit-reset-tokens": "6m0s", "x-ratelimit-remaining-tokens": "5"}, "", None),
        ({"anthropic-ratelimit-tokens-reset": SOON, "anthropic-ratelimit-tokens-remaining": "0"}, "", 40),
        ({"x-ratelimit-reset": f"{NOW + 40}000", "x-ratelimit-remaining": "0"}, "", 40),
        ({"retry-after": "soon"}, "no", None),
    ],
)
def test_each_way_to_say_how_long(monkeypatch, headers, body, seconds):
    monkeypatch.setattr(time, "time", lambda: NOW)
    assert parse_retry_after(headers, body) == seconds


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("failed to parse JSON: unexpected end of JSON input", ErrorKind.UNPARSED),
        ("failed to parse XML: EOF", ErrorKind.UNPARSED),
        ("expected element type <function> but have <parameter>", ErrorKind.UNPARSED),
        ("empty function name", ErrorKind.UNPARSED),
        ("tool 'grep' not found", ErrorKind.UNPARSED),
        ("incomplete GLM tool call: empty argument name", ErrorKind.UNPARSED),
        ("llama-server returned invalid tool call arguments for sh", ErrorKind.UNPARSED),
        (f"error parsing tool call: raw='{CRASH}'", ErrorKind.UNPARSED),
        (f"{CRASH}: failed to parse input", ErrorKind.PERMANENT),
        ("model runner has unexpectedly stopped: context size 8192", ErrorKind.TRANSIENT),
        ("llama runner process has terminated: the context length is too large", ErrorKind.TRANSIENT),
        ("model requires more system memory than is available", ErrorKind.TRANSIENT),
    ],
)
def test_the_start_of_ollamas_words_decides(words, kind):
    assert classify_error(500, {}, f'{{"error": {{"message": "{words}"}}}}').kind is kind
