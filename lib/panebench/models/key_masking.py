"""Finds and masks a key however it is spelt: plain, escaped for JSON or a URL, wrapped or cut short. Pure.

It does so in text, in a request's JSON, and in a reply that arrives in pieces.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from os.path import commonprefix
from typing import Any

from panebench.host.keys import MASK, secrets

_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?')
# What a terminal program puts into a long word: escape sequences, line breaks, and the frame of a box.
_LAYOUT = re.compile(r"(?:\x1b(?:\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])|[\s\u2500-\u259f])+")
_SHORTEST_FRAGMENT = 16  # longer than what the keys of one provider have in common
_MASK = MASK.encode()
_TEXT_FIELD = re.compile(rb'"(\w+)"\s*:\s*"((?:[^"\\]|\\.)++)"')
_INDEX = re.compile(rb'"\w*index"\s*:\s*[1-9]\d*')
# A shorter start of a key is passed on, since every word that ends in "s" would otherwise stall a stream.
_SHORTEST_HELD = 4


@cache
def _spellings(char: str) -> tuple[str, ...]:
    """List the ways in which a character may be escaped, longest first."""
    units, octets = char.encode("utf-16-be", "replace"), char.encode(errors="replace")
    escaped = {json.dumps(char)[1:-1], {"/": "\\/", " ": "+"}.get(char, char)}
    for case in (str.lower, str.upper):
        escaped.add("".join(f"\\u{case(unit)}" for unit in units.hex(" ", 2).split()))
        escaped.add("".join(f"%{case(octet)}" for octet in octets.hex(" ").split()))
        if not char.isalnum():
            escaped |= {f"&#{ord(char)};", f"&#x{case(format(ord(char), 'x'))};"}
    # A proxy quotes the error of the server behind it.
    twice = {once.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%25") for once in escaped}
    twice |= {once.replace("/", "\\/") for once in twice}
    return tuple(sorted({char} | escaped | twice, key=lambda spelling: (-len(spelling), spelling)))


@cache
def key_pattern(key: str) -> str:
    """Return a regular expression that matches the key with any of its characters escaped."""
    return "".join(f"(?:{'|'.join(map(re.escape, _spellings(char)))})" for char in key)


def mask(text: str, keys: Collection[str]) -> str:
    """Replace each of the keys in a text, in any spelling, and each long fragment of one."""
    for key in keys:
        text = re.sub(key_pattern(key), MASK, text)
    for fragment in find_fragments(text, keys):
        text = text.replace(fragment, MASK)
    return text


def map_json_strings(text: str, change: Callable[[str], str]) -> str:
    """Change only the strings that are values in JSON text, so that masking `true` leaves the JSON whole."""

    def changed(match: re.Match[str]) -> str:
        if match[2]:
            return match[0]
        try:
            value = json.loads(f'"{match[1]}"', strict=False)
        except ValueError:
            return change(match[0])
        new = change(value)
        return match[0] if new == value else json.dumps(new)

    return _JSON_STRING.sub(changed, text)


def find_fragments(text: str, keys: Collection[str]) -> list[str]:
    """Find keys that were wrapped, coloured or cut short. Return them as the text has them, longest first."""
    bare = _LAYOUT.sub("", text) if keys else ""
    parts = {part for key in keys for part in _shared_parts(bare, _LAYOUT.sub("", key))}
    patterns = (f"(?:{_LAYOUT.pattern})?+".join(map(re.escape, part)) for part in parts)
    found = {fragment for pattern in patterns for fragment in re.findall(pattern, text)}
    return sorted(found, key=len, reverse=True)


def _shared_parts(text: str, key: str) -> Iterator[str]:
    """Yield the key if the text holds it, and each long part of it there that is no ordinary text."""
    size = _SHORTEST_FRAGMENT // 2  # any long part holds one of the key's blocks of this size
    for at in range(0, len(key) - size + 1, size):
        block, middle = key[at : at + size], -size
        while (middle := text.find(block, middle + size)) >= 0:
            before = len(commonprefix([key[:at][::-1], text[max(0, middle - at) : middle][::-1]]))  # noqa: RUF071
            after = len(commonprefix([key[at:], text[middle : middle + len(key)]]))  # noqa: RUF071
            part = key[at - before : at + after]
            # Unlike `your_api_key`, a real key mixes at least two kinds of character.
            kinds = sum(bool(re.search(kind, part)) for kind in ("[a-z]", "[A-Z]", "[0-9]"))
            if part == key or (len(part) >= _SHORTEST_FRAGMENT and kinds > 1):
                yield part


class KeyFinder:
    """Finds one key, or its start, in bytes that arrive in pieces."""

    def __init__(self, key: str) -> None:
        self.whole = re.compile(key_pattern(key).encode())
        self._chars = [tuple(spelling.encode() for spelling in _spellings(char)) for char in key]
        self._longest = sum(len(spellings[0]) for spellings in self._chars)
        self._first = re.compile(b"[%s]" % re.escape(bytes({spelling[0] for spelling in self._chars[0]})))

    def find_partial_key(self, data: bytes) -> int:
        """Return the index from which the data's end could be the key's start, or else the data's length."""
        starts = (found.start() for found in self._first.finditer(data, max(0, len(data) - self._longest)))
        return next((start for start in starts if self._is_start_of_key(data, start)), len(data))

    def _is_start_of_key(self, data: bytes, start: int) -> bool:
        """Return whether the data from `start` on spells a beginning of the key, but not all of it."""
        places = {start}
        for spellings in self._chars:
            reached = set()
            for at in places:
                for spelling in spellings:
                    if data.startswith(spelling, at):
                        reached.add(at + len(spelling))
                    elif len(data) - at < len(spelling) and spelling.startswith(data[at:]):
                        return True
            if not (places := reached):
                break
        return False


key_finder = cache(KeyFinder)


def change_strings(request: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Return a request with `change` applied to each string value, or the request itself if none changes."""
    text = json.dumps(request)
    changed = map_json_strings(text, change)
    return request if changed == text else dict(json.loads(changed))


def without_keys(request: dict[str, Any]) -> dict[str, Any]:
    """Mask the keys in a request. A tool's output may hold one, as after `cat .env`."""
    known = secrets()
    return change_strings(request, lambda value: mask(value, known)) if known else request


class StreamRedactor:
    """Masks keys in a reply as it arrives, also a key that is split over the deltas of several events.

    In every API, the pieces of one text have the same field name and the same indexes in successive events.
    So those pieces are searched together, and lines are held back while a text ends in the start of a key.
    """

    def __init__(self, keys: Iterable[str]) -> None:
        self._finders = [key_finder(key) for key in keys]
        self._line = bytearray()  # as much of the last line as has come
        self._parts: list[bytearray] = []  # the lines that are held back, cut at each text field
        self._ends: dict[tuple[bytes, ...], list[bytearray]] = {}  # by text, pieces that could start a key
        self._undecided: set[tuple[bytes, ...]] = set()  # the texts that lines are held back for

    def feed(self, data: bytes) -> bytes:
        """Take more of the reply, and return what may be passed on now."""
        if not self._finders:
            return data
        self._line += data
        if b"\n" not in data:
            return b""
        *lines, self._line = self._line.split(b"\n")
        passed = []
        for line in lines:
            self._add_line(bytes(line) + b"\n")
            if not self._undecided:
                passed.append(self._release())
        return b"".join(passed)

    def end(self) -> bytes:
        """Return the rest, once the reply is over."""
        self._add_line(bytes(self._line))
        self._line.clear()
        return self._release()

    def _release(self) -> bytes:
        """Return the lines that were held back, and forget them."""
        parts, self._parts = self._parts, []
        return b"".join(parts)

    def _add_line(self, line: bytes) -> None:
        """Mask whole keys in a line, hold it back, and search its text fields with their earlier pieces."""
        for finder in self._finders:
            line = finder.whole.sub(_MASK, line)
        indexes = _INDEX.findall(line)
        done = 0
        for field in _TEXT_FIELD.finditer(line):
            piece = bytearray(field[2])
            self._parts += [bytearray(line[done : field.start(2)]), piece]
            self._continue_text((field[1], *indexes), piece)
            done = field.end(2)
        self._parts.append(bytearray(line[done:]))

    def _continue_text(self, name: tuple[bytes, ...], piece: bytearray) -> None:
        """Add a piece to a streamed text, mask a key that it completes, and note if one may be starting."""
        pieces = [*self._ends.pop(name, ()), piece]
        for finder in self._finders if len(pieces) > 1 else ():
            if match := finder.whole.search(b"".join(pieces)):
                _mask_span(pieces, *match.span())
        text = b"".join(pieces)
        open_length = len(text) - min(finder.find_partial_key(text) for finder in self._finders)
        while pieces and sum(map(len, pieces[1:])) >= open_length:
            del pieces[0]
        if pieces:
            self._ends[name] = pieces
        if open_length >= _SHORTEST_HELD:
            self._undecided.add(name)
        else:
            self._undecided.discard(name)


def _mask_span(pieces: list[bytearray], start: int, end: int) -> None:
    """Cut a span out of consecutive pieces. The mask goes in the last, which has not been passed on."""
    for piece in pieces:
        length = len(piece)
        piece[max(start, 0) : max(end, 0)] = _MASK if piece is pieces[-1] else b""
        start, end = start - length, end - length
