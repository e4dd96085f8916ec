"""The environment variables that hold model servers' keys. Agents, builds and engines get none of them."""

import os
import re

from panebench.errors import UsageError

DEFAULT_VARIABLE = "OPENAI_API_KEY"

_variables = {DEFAULT_VARIABLE}


def hide(variable: str) -> None:
    """From now on, keep this variable from what we start, and its value from what we store."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
        raise UsageError(
            "--key-env takes the name of a variable, such as MY_API_KEY, and not the key itself."
        )
    _variables.add(variable)


def read(variable: str | None, *, required: bool = True) -> str:
    """The key in a variable, which is hidden from here on. The default one is never required."""
    name = variable or DEFAULT_VARIABLE
    hide(name)
    key = os.environ.get(name, "").strip()
    if variable and required and not key:
        # Some keys would pass for a name, so `--key-env $KEY` must not be echoed.
        shown = (
            f"the variable {name}" if name.isupper() and name not in os.environ.values() else "the variable"
        )
        raise UsageError(f"{shown} that --key-env names is not set. Export it, with the server's key.")
    if not key.isprintable():
        raise UsageError(f"{name} holds a line break or a control character. Set it to the key alone.")
    return key


def variables() -> list[str]:
    return sorted(_variables)


def environment() -> dict[str, str]:
    """Ours, for a program that we start."""
    return {name: value for name, value in os.environ.items() if name not in _variables}


def is_secret(key: str) -> bool:
    """A stand-in such as "ollama" is no secret, and is a common word."""
    return len(key) >= 8


def secrets() -> dict[str, str]:
    """The keys, by their variables."""
    found = {name: os.environ.get(name, "").strip() for name in variables()}
    return {name: key for name, key in found.items() if is_secret(key)}
