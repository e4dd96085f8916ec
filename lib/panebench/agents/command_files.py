"""Finds the scripts and the Pythons that a shell command starts, as far as its text tells."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_MOST_SCRIPT_BYTES = 2**16
_DEPTH = 2  # a wrapper, and the script that it starts


class Script(NamedTuple):
    path: str
    text: str


class Python(NamedTuple):
    path: str
    options: str  # the letters of its options, such as "IB"


def programs_in(command: str, cwd: Path, search_path: str, depth: int = _DEPTH) -> Iterator[Script | Python]:
    """Yield those that a word of the command names, and those that such a script names in turn."""
    words = _words(command)
    for at, word in enumerate(words):
        path = str(cwd / word) if "/" in word else shutil.which(word, path=search_path) or str(cwd / word)
        if not os.path.isfile(path):
            continue
        if _PYTHON.fullmatch(os.path.basename(path)):
            options = takewhile(lambda each: re.fullmatch(r"-[A-Za-z]+", each), words[at + 1 :])
            yield Python(path, "".join(options).replace("-", ""))
        elif depth and (text := _script_text(path)):
            yield Script(path, text)
            first, _, rest = text.removeprefix("#!").partition("\n")
            is_shell = not text.startswith("#!") or re.search(r"sh\b", first)
            yield from programs_in(f"{first}\n{rest}" if is_shell else first, cwd, search_path, depth - 1)


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    with suppress(ValueError):  # a lone quote in a here-document
        for word in lexer:
            words.append(os.path.expanduser(os.path.expandvars(word)))
    return words


def _script_text(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        text = os.fsdecode(file.read(_MOST_SCRIPT_BYTES)).partition("\0")[0]
        return text if text.startswith("#!") or path.endswith(".sh") else ""
    return ""
