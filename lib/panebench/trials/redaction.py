"""Keeps model servers' keys, and what a task took from the host, out of all that is stored."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from panebench.host import keys
from panebench.models import spellings
from panebench.text import one_line

_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?')


def all_secrets(secrets: Iterable[str]) -> list[str]:
    """With the keys, and as they look in JSON and URLs. The longest is first, since it may hold another."""
    plain = _lines([*secrets, *keys.secrets().values()])
    escaped = {json.dumps(secret, ensure_ascii=only)[1:-1] for secret in plain for only in (True, False)}
    escaped |= {secret.replace("/", "\\/") for secret in escaped}
    escaped |= {quote(secret, safe="", errors="replace") for secret in plain}
    return sorted((plain | escaped) - {""}, key=lambda secret: (-len(secret), secret))


def _lines(secrets: Iterable[str]) -> set[str]:
    """Each secret, and each long line of one."""
    whole = {secret.strip() for secret in secrets}
    return whole | {
        line.strip() for secret in whole for line in secret.splitlines() if keys.is_secret(line.strip())
    }


def _pattern(secrets: Iterable[str]) -> str:
    """A key may have been through a server, so it is found in any spelling."""
    echoed = _lines(keys.secrets().values())
    return "|".join(
        spellings.pattern(secret) if secret in echoed else re.escape(secret)
        for secret in all_secrets(secrets)
    )


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    return _without(text, _pattern(secrets))


def redacted_line(text: str, secrets: Iterable[str], width: int) -> str:
    """Cut only afterwards, since half a secret would not be found."""
    return one_line(redact(text, secrets), width)


def redact_json(text: str, secrets: Iterable[str] = ()) -> str:
    """Only in the strings that are values, so that a secret such as `true` leaves the JSON whole."""
    hidden = _pattern(secrets)

    def string(match: re.Match[str]) -> str:
        try:
            value = json.loads(f'"{match[1]}"', strict=False)
        except ValueError:
            return _without(match[0], hidden)
        cleaned = _without(value, hidden)
        return match[0] if match[2] or cleaned == value else json.dumps(cleaned)

    return _JSON_STRING.sub(string, text) if hidden else text


def _without(text: str, hidden: str) -> str:
    return re.sub(hidden, spellings.MASK, text) if hidden else text
