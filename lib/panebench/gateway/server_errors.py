"""Classifies a model server's error by its status and its structured fields, and reads its wait hint. Pure.

Wordings change, so words decide only where a server gives nothing else. Whose fault a refusal is, is not
decided here: `forwarding` gathers evidence on that, and `blame` weighs it.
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

LOOPED = "its stream ended while the model repeated one token"  # the message for that kind of broken reply

# These match an error's codes.
_CODE_FIELDS = ("code", "type", "status", "reason", "error_code", "error_type")
_RATE = re.compile(r"\b(rate ?limit\w*|rate|too many requests|resource exhausted|throttl\w+|429)\b")
_ACCOUNT = re.compile(
    r"\b(quota|billing|credits?|budget|balance|funds|payment|spend\w*|usage limit|plan|subscription"
    r"|account|organi[sz]ation|workspace|auth\w*|unauth\w+|permission|forbidden|api key"
    r"|failed precondition|40[123])\b"
)
_SERVER = re.compile(r"\b(overloaded|unavailable|capacity|server error|internal)\b")
_REQUEST = re.compile(r"\b(invalid (request|argument|prompt)|bad request|context|400|413|422)\b")

# These match its body. Some providers name a fault of the account with a 400, as if it were the agent's.
_ACCOUNT_MESSAGE = re.compile(
    r"api[ _]key[ _](?:is )?(?:not valid|invalid|expired)|(?:invalid|incorrect)[ _]api[ _]key"
    r"|credit balance|insufficient[ _](?:quota|credits|balance)|budget[ _](?:has been )?exceeded",
    re.IGNORECASE,
)
# Some of Ollama's parsers give a bare error of Go's for a bad tool call, and other servers for own faults.
_GO_PARSE_ERROR = re.compile(
    rf'{ERROR_MESSAGE}(?:invalid character |unexpected end of JSON input|json: cannot unmarshal |EOF")'
)
_RUNNER_DIED_IN_REPLY = re.compile(rf"{ERROR_MESSAGE}an error was encountered while running the model")
_RUNNER_IS_DOWN = re.compile(
    rf"{ERROR_MESSAGE}(?:model runner has unexpectedly stopped|llama[ -]\w+ process)"
)
# llama.cpp ends all of its requests with this. One that is too long by itself gets other words.
_SHARED_CACHE_FULL = re.compile(r"context size has been exceeded", re.IGNORECASE)
_SHARED_CACHE_ADVICE = (
    "Its parallel requests share one cache, and together they filled it. "
    "Run fewer trials at once, or start llama.cpp with a larger -c, or with -np 1."
)

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(?:\d+(?:\.\d+)? ?(?:ms|h|m|s)(?:econds?|inutes?)?)+"
_WAIT_HINT = re.compile(
    rf'(?:"retryDelay"\s*:\s*"|(?:try again|retry) (?:in|after) )({_SPAN})\b', re.IGNORECASE
)


class ErrorKind(Enum):
    THROTTLE = auto()  # waited out
    TRANSIENT = auto()  # tried again
    PERMANENT = auto()  # not tried again: a fault of the account or the address, or a crash in mid-reply
    REFUSAL = auto()  # perhaps the agent's own fault
    UNPARSED = auto()  # the server gave up on what the model wrote, such as a tool call that it cannot read


@dataclass(frozen=True)
class ServerError:
    kind: ErrorKind
    message: str
    retry_after: float | None = None  # in seconds, as the server asks
    may_be_unparsed: bool = False  # it is the server's fault until evidence shows that it is the model's


def classify_error(status: int, headers: Mapping[str, str], body: str) -> ServerError:
    """Describe an error response. For an error inside a reply, the status is 200."""
    retry_after = parse_retry_after(headers, body)
    kind = _error_kind(status, body, has_hint=retry_after is not None)
    message = one_line(body if status == 200 else f"HTTP {status}: {body}", 1000)
    if kind is not ErrorKind.TRANSIENT:
        return ServerError(kind, message, retry_after)
    if _SHARED_CACHE_FULL.search(body):
        message = f"{message} {_SHARED_CACHE_ADVICE}"
    may_be_unparsed = status in (200, 500) and bool(_GO_PARSE_ERROR.search(body))
    return ServerError(kind, message, retry_after, may_be_unparsed)


def _error_kind(status: int, body: str, *, has_hint: bool) -> ErrorKind:
    """Choose an error's kind. `has_hint` says whether the server told us how long to wait."""
    # These come first, since Ollama adds the last line of its runner's log, which may say anything.
    if _RUNNER_DIED_IN_REPLY.search(body):
        return ErrorKind.PERMANENT  # as it is in a stream, which cannot be tried again
    if _RUNNER_IS_DOWN.search(body):
        return ErrorKind.TRANSIENT
    if is_unparsed_call(status, body):
        return ErrorKind.UNPARSED
    if _SHARED_CACHE_FULL.search(body):
        return ErrorKind.TRANSIENT
    codes = _error_codes(body)
    if _ACCOUNT.search(codes) or status in (401, 402, 403, 407) or 300 <= status < 400:
        # A quota by the minute comes with the time to wait, and one that is spent does not.
        is_throttle = status == 429 and (has_hint or _RATE.search(codes))
        return ErrorKind.THROTTLE if is_throttle else ErrorKind.PERMANENT
    if status == 429 or (has_hint and status in (503, 529)):
        return ErrorKind.THROTTLE
    if _RATE.search(codes):  # with a 413, the request is larger than the plan allows in any minute
        return ErrorKind.THROTTLE if has_hint or status == 200 else ErrorKind.PERMANENT
    if _ACCOUNT_MESSAGE.search(body):
        return ErrorKind.PERMANENT
    if 400 <= status < 500:
        return ErrorKind.TRANSIENT if status == 408 or _SERVER.search(codes) else ErrorKind.REFUSAL
    is_refusal = status in (200, 500) and (is_own_mistake(500, body) or _REQUEST.search(codes))
    return ErrorKind.REFUSAL if is_refusal else ErrorKind.TRANSIENT


def _error_codes(body: str) -> str:
    """Return the codes in an error's body as lower-case words, such as "rate limit error | 429"."""
    with suppress(ValueError, RecursionError):
        codes = _find_codes(json.loads(body))
        return " | ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", code).lower() for code in codes)
    return ""


def _find_codes(data: Any) -> Iterator[str]:
    """Yield the values of the code fields in an error's JSON, and in the errors nested in it."""
    for item in data if isinstance(data, list) else ():
        yield from _find_codes(item)
    for name, value in data.items() if isinstance(data, dict) else ():
        if name in _CODE_FIELDS and isinstance(value, str | int):
            yield str(value)
        elif name in ("error", "errors", "detail", "details", "innererror", "metadata"):
            yield from _find_codes(value)


def parse_retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Return how many seconds the server asks us to wait, if it does. Header names are in lower case."""
    if (milliseconds := _parse_wait(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    in_body = _WAIT_HINT.search(body)
    for text in (headers.get("retry-after", ""), in_body[1] if in_body else ""):
        if (seconds := _parse_wait(text)) is not None:
            return seconds
    # Such as x-ratelimit-reset-tokens. These come with every answer, and count once nothing remains.
    resets = [
        _parse_wait(value)
        for name, value in headers.items()
        if "ratelimit" in name and "reset" in name and headers.get(name.replace("reset", "remaining")) == "0"
    ]
    return max((seconds for seconds in resets if seconds is not None), default=None)


def _parse_wait(text: str) -> float | None:
    """Convert a number, a span such as 1m30s, a Unix time or a date into seconds from now."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        number = float(text)
        if number < 1e9:
            return number
        return max(0.0, (number if number < 1e12 else number / 1000) - time.time())
    if re.fullmatch(_SPAN, text):
        parts = re.findall(r"([\d.]+) ?(ms|h|m|s)", text)
        return sum(float(number) * _UNITS[unit] for number, unit in parts)
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            return max(0.0, parse(text).timestamp() - time.time())
    return None
