"""Keeps the model server's key, and what a task took from the host, out of all that is stored."""

import json
import os
import re
from collections.abc import Iterable

_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?')


def all_secrets(secrets: Iterable[str]) -> list[str]:
    """With the server's key, and as they look in JSON. The longest is first, since it may hold another."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    # A stand-in such as "ollama" is no secret, and is a common word.
    plain = {secret.strip() for secret in (*secrets, key if len(key) >= 8 else "")}
    plain |= {line.strip() for secret in plain for line in secret.splitlines() if len(line.strip()) >= 8}
    escaped = {json.dumps(secret, ensure_ascii=only)[1:-1] for secret in plain for only in (True, False)}
    return sorted((plain | escaped) - {""}, key=lambda secret: (-len(secret), secret))


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    return _without(text, all_secrets(secrets))


def redact_json(text: str, secrets: Iterable[str] = ()) -> str:
    """Only in the strings that are values, so that a secret such as `true` leaves the JSON whole."""
    hidden = all_secrets(secrets)

    def string(match: re.Match[str]) -> str:
        try:
            value = json.loads(f'"{match[1]}"', strict=False)
        except ValueError:
            return _without(match[0], hidden)
        cleaned = _without(value, hidden)
        return match[0] if match[2] or cleaned == value else json.dumps(cleaned)

    return _JSON_STRING.sub(string, text) if hidden else text


def _without(text: str, hidden: list[str]) -> str:
    return re.sub("|".join(map(re.escape, hidden)), "[key]", text) if hidden else text
