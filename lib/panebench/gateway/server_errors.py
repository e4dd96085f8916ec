"""What kind of trouble a server's answer is, by its status and its structured fields. Pure.

Wordings change, so words decide only where a server gives nothing else. Whose fault a refusal is, is not
decided here: that takes evidence, and `blame` weighs it.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from panebench.model_replies import ERROR_MESSAGE, is_own_mistake, is_unparsed_call
from panebench.text import one_line

_FIELDS = ("code", "type", "status", "reason", "error_code", "error_type")
_RATE = re.compile(r"\b(rate ?limit\w*|rate|too many requests|resource exhausted|throttl\w+|429)\b")
_ACCOUNT = re.compile(
    r"\b(quota|billing|credits?|budget|balance|funds|payment|spend\w*|usage limit|plan|subscription"
    r"|account|organi[sz]ation|workspace|auth\w*|unauth\w+|permission|forbidden|api key"
    r"|failed precondition|40[123])\b"
)
_SERVER = re.compile(r"\b(overloaded|unavailable|capacity|server error|internal)\b")
_REQUEST = re.compile(r"\b(invalid (request|argument|prompt)|bad request|context|400|413|422)\b")
_SHARED_CACHE_ADVICE = (
    "Its parallel requests share one cache, and together they filled it. "
    "Run fewer trials at once, or start llama.cpp with a larger -c, or with -np 1."
)


class Kind(Enum):
    THROTTLE = auto()  # waited out
    PASSING = auto()  # tried again
    LASTING = auto()  # not tried again: a fault of the account or the address, or a crash in mid-reply
    REFUSAL = auto()  # perhaps the agent's own
    UNPARSED = auto()  # the server gave up on what the model wrote, such as a tool call that it cannot read


@dataclass(frozen=True)
class Trouble:
    kind: Kind
    said: str
    wait: float | None = None  # as the server asks
    may_be_unparsed: bool = False  # it is the server's fault until evidence shows that it is the model's


def trouble_of(status: int, headers: Mapping[str, str], body: str) -> Trouble:
    """The status is 200 for an error inside a reply."""
    wait = wait_hint(headers, body)
    said = body if status == 200 else f"HTTP {status}: {body}"
    kind, said = _kind(status, body, has_hint=wait is not None), one_line(said, 1000)
    if kind is Kind.PASSING and is_shared_cache_full(body):
        said = f"{said} {_SHARED_CACHE_ADVICE}"
    return Trouble(kind, said, wait, kind is Kind.PASSING and may_be_unparsed_call(status, body))


def _kind(status: int, body: str, *, has_hint: bool) -> Kind:
    codes = " | ".join(_codes(body))
    # These come first, since Ollama adds the last line of its runner's log, which may say anything.
    if crashed_in_reply(body):
        return Kind.LASTING  # as it is in a stream, which cannot be tried again
    if crashed_before_reply(body):
        return Kind.PASSING
    if is_unparsed_call(status, body):
        return Kind.UNPARSED
    if is_shared_cache_full(body):
        return Kind.PASSING
    if _ACCOUNT.search(codes) or status in (401, 402, 403, 407) or 300 <= status < 400:
        # A quota by the minute comes with the time to wait, and one that is spent does not.
        return Kind.THROTTLE if status == 429 and (has_hint or _RATE.search(codes)) else Kind.LASTING
    if status == 429 or (has_hint and status in (503, 529)):
        return Kind.THROTTLE
    if _RATE.search(codes):  # with a 413, the request is larger than the plan allows in any minute
        return Kind.THROTTLE if has_hint or status == 200 else Kind.LASTING
    if blames_the_account(body):
        return Kind.LASTING
    if 400 <= status < 500:
        return Kind.PASSING if status == 408 or _SERVER.search(codes) else Kind.REFUSAL
    is_refusal = status in (200, 500) and (is_own_mistake(500, body) or _REQUEST.search(codes))
    return Kind.REFUSAL if is_refusal else Kind.PASSING


def _codes(body: str) -> list[str]:
    """In lower-case words, however they were joined."""
    with suppress(ValueError, RecursionError):
        spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", code) for code in _values(json.loads(body)))
        return [code.lower() for code in spaced]
    return []


def _values(data: Any) -> Iterator[str]:
    for item in data if isinstance(data, list) else ():
        yield from _values(item)
    for name, value in data.items() if isinstance(data, dict) else ():
        if name in _FIELDS and isinstance(value, str | int):
            yield str(value)
        elif name in ("error", "errors", "detail", "details", "innererror", "metadata"):
            yield from _values(value)


_GO_PARSE_ERROR = re.compile(
    rf'{ERROR_MESSAGE}(?:invalid character |unexpected end of JSON input|json: cannot unmarshal |EOF")'
)
_CRASHED_IN_REPLY = re.compile(rf"{ERROR_MESSAGE}an error was encountered while running the model")
_CRASHED_BEFORE = re.compile(
    rf"{ERROR_MESSAGE}(?:model runner has unexpectedly stopped|llama[ -]\w+ process)"
)
_SHARED_CACHE = re.compile(r"context size has been exceeded", re.IGNORECASE)
# Some providers say these with a 400, which would pass for the agent's mistake.
_NOT_THE_AGENTS = re.compile(
    r"api[ _]key[ _](?:is )?(?:not valid|invalid|expired)|(?:invalid|incorrect)[ _]api[ _]key"
    r"|credit balance|insufficient[ _](?:quota|credits|balance)|budget[ _](?:has been )?exceeded",
    re.IGNORECASE,
)


def may_be_unparsed_call(status: int, body: str) -> bool:
    """Whether it is a bare error of Go's JSON or XML parser.

    Some of Ollama's parsers give that for a bad tool call, and other servers for faults of their own.
    """
    return status in (200, 500) and bool(_GO_PARSE_ERROR.search(body))


def crashed_in_reply(body: str) -> bool:
    """Whether Ollama's runner died while it wrote the reply."""
    return bool(_CRASHED_IN_REPLY.search(body))


def crashed_before_reply(body: str) -> bool:
    """Whether Ollama's runner had died, or could not start."""
    return bool(_CRASHED_BEFORE.search(body))


def is_shared_cache_full(body: str) -> bool:
    """Whether llama.cpp ended all of its requests because together they filled its cache.

    A request that is too long by itself gets other words.
    """
    return bool(_SHARED_CACHE.search(body))


def blames_the_account(body: str) -> bool:
    return bool(_NOT_THE_AGENTS.search(body))


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(?:\d+(?:\.\d+)? ?(?:ms|h|m|s)(?:econds?|inutes?)?)+"
_IN_BODY = re.compile(
    rf'(?:"retryDelay"\s*:\s*"|(?:try again|retry) (?:in|after) )({_SPAN})\b', re.IGNORECASE
)


def wait_hint(headers: Mapping[str, str], body: str) -> float | None:
    """In seconds. The headers' names are in lower case."""
    if (milliseconds := _seconds(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    in_body = _IN_BODY.search(body)
    for text in (headers.get("retry-after", ""), in_body[1] if in_body else ""):
        if (seconds := _seconds(text)) is not None:
            return seconds
    # Such as x-ratelimit-reset-tokens. These come with every answer, and count once nothing remains.
    resets = [
        _seconds(value)
        for name, value in headers.items()
        if "ratelimit" in name and "reset" in name and headers.get(name.replace("reset", "remaining")) == "0"
    ]
    return max((seconds for seconds in resets if seconds is not None), default=None)


def _seconds(text: str) -> float | None:
    """Of a number, a span such as 1m30s, or a time to come."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        number = float(text)
        return number if number < 1e9 else _until(number if number < 1e12 else number / 1000)
    if re.fullmatch(_SPAN, text):
        parts = re.findall(r"([\d.]+) ?(ms|h|m|s)", text)
        return sum(float(number) * _UNITS[unit] for number, unit in parts)
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            return _until(parse(text).timestamp())
    return None


def _until(epoch: float) -> float:
    return max(0.0, epoch - time.time())
