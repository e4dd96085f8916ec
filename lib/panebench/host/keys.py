"""Tracks the variables that hold model servers' keys, and their values.

Agents, builds and engines get none of these variables, and their values are masked wherever they turn up.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from panebench.errors import UsageError

# The hosted providers, by host name. A provider gets the first of its variables that is set.
_PROVIDER_VARIABLES = {
    "api.openai.com": ("OPENAI_API_KEY",),
    "api.anthropic.com": ("ANTHROPIC_API_KEY",),
    "generativelanguage.googleapis.com": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "openrouter.ai": ("OPENROUTER_API_KEY",),
    "api.groq.com": ("GROQ_API_KEY",),
    "api.deepseek.com": ("DEEPSEEK_API_KEY",),
    "api.mistral.ai": ("MISTRAL_API_KEY",),
    "api.x.ai": ("XAI_API_KEY",),
    "api.together.xyz": ("TOGETHER_API_KEY",),
    "api.together.ai": ("TOGETHER_API_KEY",),
    "api.fireworks.ai": ("FIREWORKS_API_KEY",),
    "api.cerebras.ai": ("CEREBRAS_API_KEY",),
    "ollama.com": ("OLLAMA_API_KEY",),
}
_AZURE_DOMAIN = "openai.azure.com"  # each customer has a host directly under it
_AZURE_VARIABLES = ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY")
# Agents read these providers' credentials from here too. We send them nowhere.
_AGENT_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY")
MASK = "[key]"

_SHORTEST_SECRET = 8
# What people set for a server that needs no key. Masking these would garble ordinary text.
_STAND_INS = frozenset(
    {"anything", "whatever", "something", "placeholder", "password", "undefined", "changeme", "required"}
    | {"not-needed", "lm-studio", "lmstudio", "llama.cpp", "localhost", "12345678", "123456789", "1234567890"}
    | {"test-key", "test-api-key", "dummy-key", "fake-key", "sk-dummy", "sk-no-key-required"}
)
# A value that is not exported must also look random. These do not: my-test-key, YOUR_KEY_HERE, sk-xxxxxxxx.
_WORDS = re.compile(r"(?:[a-z]{0,12}\d{0,3}[-_./])*(?:[a-z]{0,12}\d{0,3}|x+)")
_LONGEST_WORDS = 24
_DOTENV_NAME = re.compile(r"\.envrc|\.env\..*|.*\.env")
_DOTENV_TEMPLATES = (".example", ".sample", ".template", ".dist")
_MOST_DOTENV_BYTES = 2**20
# After a variable's name: =KEY, : KEY, =`KEY`, ="${NAME:-KEY}" and the like.
_ASSIGNED = r"""["']?[ \t]*(?::?=|:-|:)[ \t]*["'`]?(?:\$\{\w+:?[-=]["']?)?([^\s"'`$}]*[^\s"'`$},;])"""

_variables = set(_AGENT_VARIABLES).union(_AZURE_VARIABLES, *_PROVIDER_VARIABLES.values())
_in_files: dict[str, str] = {}  # each key that a .env file or a profile holds, with its variable


def provider_variables(host: str) -> tuple[str, ...]:
    """Return the usual variables of the provider at a host name, or none if it is no known provider."""
    return _AZURE_VARIABLES if host.partition(".")[2] == _AZURE_DOMAIN else _PROVIDER_VARIABLES.get(host, ())


def hide_variable(variable: str) -> None:
    """From now on, keep this variable from what we start, and its value from what we store."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
        raise UsageError(
            "--key-env takes the name of a variable, such as MY_API_KEY, and not the key itself."
        )
    _variables.add(variable)


def hide_values(found: Mapping[str, str]) -> None:
    """From now on, mask these keys, each given with its variable, though they are not exported."""
    _in_files.update(found)


def keys_in(text: str) -> dict[str, str]:
    """Map each key that a text gives to one of our variables, even in a comment, to that variable."""
    pattern = rf"(?<!\w)({'|'.join(variables())}){_ASSIGNED}"
    return {key: name.upper() for name, key in re.findall(pattern, text, re.IGNORECASE) if _looks_real(key)}


def _looks_real(key: str) -> bool:
    """Return whether a value in a file looks like a real key, and not like an example."""
    if not is_secret(key):
        return False
    is_short = len(key.rstrip("xX")) <= _LONGEST_WORDS
    return not (is_short and _WORDS.fullmatch(key.lower() if key.isupper() else key))


def is_dotenv(path: str) -> bool:
    name = path.rpartition("/")[2]
    return bool(_DOTENV_NAME.fullmatch(name)) and not name.endswith(_DOTENV_TEMPLATES)


def dotenv_keys(path: str) -> dict[str, str]:
    """Return the keys in a .env file, or none if it cannot be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                return keys_in(file.read(_MOST_DOTENV_BYTES))
    return {}


def hide_dotenv_keys(tops: Iterable[Path], more: Iterable[str] = ()) -> None:
    """Mask the keys in the .env files of the folders `tops`, of those directly in them, and of `more`.

    An agent can read such a file, and its user need not have exported what it sets.
    """
    folders = {str(folder) for top in set(tops) for folder in (top, *top.glob("*/"))}
    for folder in folders.union(more):
        with suppress(OSError):
            for name in filter(is_dotenv, os.listdir(folder)):
                hide_values(dotenv_keys(os.path.join(folder, name)))


def read(variable: str, *, required: bool = True) -> str:
    """Return the key in a variable, which is hidden from here on."""
    hide_variable(variable)
    key = os.environ.get(variable, "").strip()
    if required and not key:
        # Some keys would pass for a name, so `--key-env $KEY` must not be echoed.
        is_a_name = variable.isupper() and variable not in os.environ.values()
        shown = f"the variable {variable}" if is_a_name else "the variable"
        raise UsageError(f"{shown} that --key-env names is not set. Export it, with the server's key.")
    if not key.isprintable():
        raise UsageError(f"{variable} holds a line break or a control character. Set it to the key alone.")
    return key


def variables() -> list[str]:
    """Return the names of all variables that may hold a key."""
    return sorted(_variables)


def environment_without_keys() -> dict[str, str]:
    """Return our environment without the keys, for a program that we start."""
    return {name: value for name, value in os.environ.items() if name not in _variables}


def is_secret(key: str) -> bool:
    """Return whether a value is a real key, and not a stand-in such as "ollama"."""
    return len(key) >= _SHORTEST_SECRET and key.lower() not in _STAND_INS


def secrets() -> dict[str, str]:
    """Map each key to its variable. The longest is first, since it may hold another."""
    exported = {os.environ[name].strip(): name for name in variables() if name in os.environ}
    found = {key: name for key, name in (_in_files | exported).items() if is_secret(key)}
    return {key: found[key] for key in sorted(found, key=len, reverse=True)}


def is_exported(key: str) -> bool:
    """Return whether one of those variables holds this key in our environment."""
    return any(os.environ.get(name, "").strip() == key for name in _variables)


def mask(text: str) -> str:
    """Mask each key that stands in the text as it is. `models.key_masking` also finds escaped ones."""
    for key in secrets() if len(text) >= _SHORTEST_SECRET else ():
        text = text.replace(key, MASK)
    return text
