"""Reads a file of settings in JSON, TOML or YAML as a flat list, and masks the secrets in a file."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from panebench.host.keys import MASK, is_secret
from panebench.text import without_passwords

SETTINGS_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")
_JSON_EXTRAS = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[]}])', re.DOTALL)
_SECRET_WORD = (
    r"(?:key|token|secret|passw(?:or)?d|pwd|passphrase|credentials?|auth|authorization|cookie|_pat|[-_]pass)"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}(?![a-z])", re.IGNORECASE)
_CREDENTIAL = re.compile(r"((api|access|secret|private).?key|token|secret|password|bearer)\W*$", re.I)
_HARMLESS = re.compile(r"[a-zA-Z]{,15}|[A-Z_]+|[.~]?/[\w./-]+")  # a word, a variable's name or a path
_PRIVATE_TABLE = re.compile(
    r"(\w+[-_])?env(ironment|s|_vars)?|set|\w*headers?|query_params|-[eH]|--(env|header)", re.I
)
_VARIABLE = re.compile(r"(Bearer )?(\$\{?\w+\}?|\{env:\w+\})")  # it names a secret, and is none
# A long run of letters and digits that is no word, with whatever is joined to it.
_TOKEN = re.compile(
    r"(?<![\w+-])(?=[\w+-]{16})(?=[\w+-]*?(?<![^\W_])(?=[^\W_]*\d)(?=\d*[^\W\d_])[^\W_]{16})[\w+-]+", re.ASCII
)
_URL_PASSWORD = r"""://[^/\s:@]*:(?!\d+/|\$)([^\s"']{1,256})@"""  # people leave a / or an @ in it unescaped
_IN_PLACE = re.compile(  # each group is a secret: also in `curl -u`, as a variable's default, and as a UUID
    rf"""{_URL_PASSWORD}|\s(?:-u|--user)[ =]["']?[^\s:]+:([^\s"'$]+)"""
    r"""|(?:KEY|TOKEN|SECRET|PASSWORD)(?:["'],|\s*\|\||\s*\?\?)\s*["']([^"']+)"""
    r"|\b([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})\b"
)
_MAY_ASSIGN = re.compile(r"[:=]| -|earer")  # a quick test, since the next patterns are slow
# What may stand before a secret. They apply in turn, since a later one may take an earlier one's name for its
# value, as in `token = key="x"`.
_BEFORE_SECRET = (
    # NAME_KEY=value, "key": "value", --token value and Bearer value
    rf"""{_SECRET_WORD}(?:["']?[ \t]*[:=][ \t]*["']|=|:[ \t]*(?=\S*\d))|-{_SECRET_WORD}[ \t]+(?!-)"""
    r"|\bBearer[ \t]+(?=\S{8})",
    rf"{_SECRET_WORD}[ \t]*+[:=][ \t]*+(?=\S{{1,256}}(?<![()\[\]{{])(?:\s*$|\s+#))",  # a line's last word
    rf"{_SECRET_WORD}[ \t]*+=[ \t]*+(?!=|[\w.]*+[(\[{{])",  # key = value, unless that is a call or an index
)
_ASSIGNED = [re.compile(rf"""({before})(?!\$|Bearer )[^\s"'`&]+""", re.I) for before in _BEFORE_SECRET]


class Setting(NamedTuple):
    """One value. An item of a list goes by its "name", or by the option that comes before it, if by any."""

    keys: tuple[str, ...]
    value: object

    @property
    def is_private(self) -> bool:
        """Whether it is a variable's value, a header, or text under a name such as `token`."""
        if _VARIABLE.fullmatch(str(self.value)):
            return False
        is_named = isinstance(self.value, str) and any(map(_SECRET_NAME.search, self.keys[-2:]))
        return is_named or any(map(_PRIVATE_TABLE.fullmatch, self.keys))

    @property
    def secrets(self) -> list[str]:
        """The texts in it that are so surely secret that they can be masked wherever they turn up."""
        text = str(self.value)
        matches = (match for pattern in _ASSIGNED for match in pattern.finditer(text))
        named = [(match[1], match[0].removeprefix(match[1])) for match in matches]
        named += [(key, text) for key in self.keys[-1:] if self.is_private]
        found = [value for name, value in named if _CREDENTIAL.search(name)]
        found += re.findall(_URL_PASSWORD, text)
        found += _TOKEN.findall(text) if self.is_private else []
        return [one for one in found if is_secret(one) and not _HARMLESS.fullmatch(one)]

    def __str__(self) -> str:
        """Return it as `a.b = value`, with its secrets masked."""
        value = mask_secrets(self.value) if isinstance(self.value, str) else self.value
        shown = MASK if self.is_private else json.dumps(value, ensure_ascii=False, default=str)
        return f"{mask_secrets('.'.join(key for key in self.keys if not key.startswith('-')))} = {shown}"


def read_settings(path: str, text: str) -> list[Setting] | None:
    """Return each value in a file of settings, or None if it cannot be parsed."""
    try:
        if path.endswith(".toml"):
            return list(_flatten((), tomllib.loads(text)))
        if path.endswith((".yaml", ".yml")):
            has_aliases = re.search(r"[\s\[,]\*\w", text)  # a few of them can stand for billions of values
            return None if has_aliases else list(_flatten((), YAML(typ="safe").load(text)))
        for _ in ("comments", "then trailing commas"):
            text = _JSON_EXTRAS.sub(lambda match: match[1] or "", text)
        return list(_flatten((), json.loads(text)))
    except (ValueError, RecursionError, YAMLError):
        return None


def _flatten(keys: tuple[str, ...], value: object) -> Iterator[Setting]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten((*keys, str(key)), item)
    elif isinstance(value, list):
        for before, item in zip([None, *value], value, strict=False):
            name = item.get("name") if isinstance(item, dict) else None
            option = before if isinstance(before, str) and re.fullmatch(r"-[\w-]+", before) else None
            yield from _flatten((*keys, str(name or option)) if name or option else keys, item)
    else:
        yield Setting(keys, value)


def mask_secrets(text: str) -> str:
    """Mask whatever looks like a key, a token or a password. Each line keeps its number."""
    lines = [_IN_PLACE.sub(_mask_group, line) for line in text.split("\n")]
    lines = [_mask_assignments(line) if _MAY_ASSIGN.search(line) else line for line in lines]
    return _TOKEN.sub(MASK, "\n".join(lines))


def _mask_assignments(line: str) -> str:
    line = without_passwords(line)
    for pattern in _ASSIGNED:
        line = pattern.sub(rf"\1{MASK}", line)
    return line


def _mask_group(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return f"{match.string[match.start() : start]}{MASK}{match.string[end : match.end()]}"
