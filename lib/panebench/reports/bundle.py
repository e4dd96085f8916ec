"""The page's scripts and styles, each joined into the text of one element."""

import base64
import hashlib
import re
from importlib.resources import files

_STYLES = ("base", "verdict", "sides", "matrix", "trial", "story", "replay")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def styles() -> str:
    names = ["asciinema-player/asciinema-player.css", *(f"styles/{name}.css" for name in _STYLES)]
    return "".join(map(_asset, names))


def script(entry: str) -> str:
    """A module after all that it imports. They end up in one scope, so their top-level names must differ."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        source = _asset(f"scripts/{name}")
        for needed in _IMPORT.findall(source):
            if needed not in joined:
                add(needed)
        joined[name] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(joined.values())


def player() -> str:
    """Its strings hold raw escape codes, which `cat report.html` would send to a terminal."""
    source = _asset("asciinema-player/asciinema-player.min.js")
    return re.sub("[\x00-\x08\x0b-\x1f]", lambda match: f"\\x{ord(match[0]):02x}", source)


def script_hash(source: str) -> str:
    """As a content security policy names it."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _asset(name: str) -> str:
    return files("panebench.reports").joinpath("page", name).read_text(encoding="utf-8")
