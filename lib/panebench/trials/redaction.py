"""Keeps model servers' keys, and what a task took from the host, out of all that is stored."""

import json
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

from panebench.host import keys
from panebench.models import key_masking
from panebench.text import one_line


def all_secrets(secrets: Iterable[str]) -> list[str]:
    """List the secrets and the API keys, also as JSON and URLs spell them, and each long line of one.

    The longest is first, since it may hold another.
    """
    plain = {secret.strip() for secret in (*secrets, *keys.secrets())}
    plain |= {line.strip() for one in plain for line in one.splitlines() if keys.is_secret(line.strip())}
    escaped = {json.dumps(secret, ensure_ascii=only)[1:-1] for secret in plain for only in (True, False)}
    escaped |= {secret.replace("/", "\\/") for secret in escaped}
    escaped |= {quote(secret, safe="", errors="replace") for secret in plain}
    return sorted((plain | escaped) - {""}, key=lambda secret: (-len(secret), secret))


def _masker(secrets: Iterable[str]) -> Callable[[str], str] | None:
    """Return a function that masks these secrets and the keys, or None if there is nothing to mask."""
    if not (hidden := "|".join(map(re.escape, all_secrets(secrets)))):
        return None
    known = keys.secrets()  # a key may have been through a server or a terminal, so any spelling counts
    return lambda text: key_masking.mask(re.sub(hidden, keys.MASK, text), known)


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Mask the secrets and the API keys in a text."""
    mask = _masker(secrets)
    return mask(text) if mask else text


def redacted_line(text: str, secrets: Iterable[str], width: int) -> str:
    """Mask the secrets, and only then cut the text to one line, since half a secret would not be found."""
    return one_line(redact(text, secrets), width)


def redact_json(text: str, secrets: Iterable[str] = ()) -> str:
    """Mask the secrets and the API keys in the strings of a JSON text, which stays valid."""
    mask = _masker(secrets)
    return key_masking.map_json_strings(text, mask) if mask else text


def secrets_on_screen(shown: str, secrets: Iterable[str]) -> list[str]:
    """List the texts to mask in a terminal's output: each secret, and the pieces of a key that it wrapped."""
    return [*all_secrets(secrets), *key_masking.find_fragments(shown, keys.secrets())]
