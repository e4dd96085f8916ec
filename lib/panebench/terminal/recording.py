"""A pane's output, kept as an asciicast, and replayed to find frames that came and went between captures."""

import codecs
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress

import pyte

from panebench.terminal.screen import Screen

_MAX_BYTES = 16 * 2**20
_MAX_CELLS = 1000  # columns or rows
_MAX_DRAWN = 2**17  # characters at the end: many screens' worth, which pyte draws in under a second
_PASTE_MODE = re.compile(r"\x1b\[\?2004([hl])")


class Recording:
    def __init__(self, width: int, height: int) -> None:
        self._header = {"version": 2, "width": width, "height": height, "timestamp": int(time.time())}
        self._start = time.monotonic()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._size = 0
        self.events: list[tuple[float, str]] = []
        self.takes_paste = False  # the program has asked for bracketed paste

    def add(self, data: bytes) -> None:
        """Append output of the pane's program."""
        if self._size > _MAX_BYTES:
            return
        self._size += len(data)
        text = self._decoder.decode(data)
        if modes := _PASTE_MODE.findall(text):
            self.takes_paste = modes[-1] == "h"
        if self._size > _MAX_BYTES:
            text += "\r\n[the recording stops here, at 16 MiB]"
        self.events.append((time.monotonic() - self._start, text))

    def asciicast(self, *secrets: str) -> str:
        """Return the recording as asciicast v2, with secrets starred out, also one that spans two writes."""
        events = list(self.events)
        whole = "".join(text for _, text in events)
        for secret in sorted(secrets, key=len, reverse=True):  # one may hold another
            whole = whole.replace(secret, "*" * len(secret))
        lines = [json.dumps(self._header | {"idle_time_limit": 2})]
        start = 0
        for at, text in events:
            starred = whole[start : start + len(text)]
            lines.append(json.dumps([round(at, 4), "o", starred], ensure_ascii=False))
            start += len(text)
        return "\n".join(lines) + "\n"


def last_screen(asciicast: bytes) -> str:
    """Return the screen on which a stored recording ends. A damaged one gives what can be read of it."""
    header, *lines = asciicast.split(b"\n")
    try:
        size = json.loads(header)
        screen = pyte.Screen(min(size["width"], _MAX_CELLS), min(size["height"], _MAX_CELLS))
    except (ValueError, LookupError, TypeError):
        return ""
    texts = []
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):
            texts.append(str(json.loads(line)[2]))
    stream = pyte.Stream(screen)
    for piece in re.split(r"(?=\x1b)", "".join(texts)[-_MAX_DRAWN:]):
        try:
            stream.feed(piece)
        except Exception:  # pyte fails in many ways on sequences that it does not know
            screen.ensure_vbounds()
    return "\n".join(_row_text(screen, number) for number in range(screen.lines)).strip("\n")


def _row_text(screen: pyte.Screen, number: int) -> str:
    line = screen.buffer[number]
    return "".join(line[column].data for column in range(screen.columns)).rstrip()


class Replay:
    """Draws the output that follows a screen, step by step."""

    def __init__(self, recording: Recording, start: Screen) -> None:
        self._recording, self._start = recording, start
        self._next = len(recording.events)
        self._frames = self._draw()

    def frames(self) -> Iterator[Screen]:
        """Yield the frames that were drawn since the last call, half-drawn ones too, up to 300 at a time."""
        for _ in range(300):
            if (frame := next(self._frames)) is None:
                return
            yield frame

    def _draw(self) -> Iterator[Screen | None]:
        """Feed the recording to a terminal emulator. Yield each frame, and None when there is no more yet."""
        start = self._start
        screen = pyte.Screen(start.width, len(start.rows))
        stream = pyte.Stream(screen)
        stream.feed("".join(f"\x1b[{number + 1};1H{row}" for number, row in enumerate(start.rows)))
        stream.feed(f"\x1b[{start.cursor[1] + 1};{start.cursor[0] + 1}H")
        screen.title = start.title
        rows = list(start.rows)
        while True:
            if self._next == len(self._recording.events):
                yield None
                continue
            text = self._recording.events[self._next][1]
            self._next += 1
            # Text can only be overwritten after the cursor has moved or something was erased.
            for piece in re.split(r"(?=[\r\n\x08]|\x1b\]|\x1b\[[\d;]*[A-HJKdf])", text):
                title = screen.title
                try:
                    stream.feed(piece)
                except Exception:  # pyte fails in many ways on sequences that it does not know
                    screen.ensure_vbounds()
                    continue
                if screen.dirty or title != screen.title:
                    for number in screen.dirty & set(range(len(rows))):
                        rows[number] = _row_text(screen, number)
                    screen.dirty.clear()
                    yield Screen(tuple(rows), screen.title, start.width)
