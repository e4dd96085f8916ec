"""The visible screen, and what an agent's patterns say about it. Pure."""

import re
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from panebench.errors import RigError

_AT_BORDER = re.compile(r" ([^\s│┃║]+)[│┃║]$", re.MULTILINE)
_BORDER = re.compile("[│┃║\n]|$")
_BETWEEN_PANELS = re.compile("[│┃║]")
_WORDS = re.compile(r"(?!\s*[─-╿]).*\w")  # of a message, and not of a box or a bare prompt


@dataclass(frozen=True)
class Screen:
    rows: tuple[str, ...]
    title: str = ""
    width: int = 80
    cursor: tuple[int, int] = (0, 0)  # column, row
    dead: bool = False

    @cached_property
    def text(self) -> str:
        return "\n".join(self.rows)

    def find_truncations(self, name: str) -> list[str]:
        """List the words that run into the right-hand border, and that may thus be `name`, cut short."""
        return [word for word in _AT_BORDER.findall(self.text) if name.startswith(word)]

    def unwrapped(self, row: int, text: str, others: Container[int] = ()) -> str:
        """Join the text that starts on that row with the rows onto which the agent has wrapped it.

        A row goes on in the next if that one's first word would not have fitted, or if the text has a label
        in a gutter that stays blank below. `others` are rows that are known to hold something else.
        """
        text = text.strip()
        row += text.count("\n")
        last = text.rpartition("\n")[2]
        line = self.rows[row] if row < len(self.rows) else ""
        before, found, after = line.rpartition(last) if last else ("", "", "")
        if not found or len(line) > self.width or _BETWEEN_PANELS.split(after)[0].strip():
            return text
        panel = len(_BETWEEN_PANELS.findall(before))
        is_closed = bool(_BETWEEN_PANELS.search(after))
        first, *later = (_BETWEEN_PANELS.split(one, 0 if is_closed else panel) for one in self.rows[row:])
        previous = first[panel]
        width = len(previous) + (0 if is_closed else self.width - len(line))
        gutter = " " * len(first[0]) if panel == 1 and first[0].strip() else None
        for number, cells in enumerate(later, row + 1):
            if number in others or len(cells) <= panel:
                break
            separator = _separator(previous, cells[panel], width)
            if separator == "\n" and cells[0] != gutter:
                break
            previous = cells[panel]
            text += separator + previous.strip()
        return text.strip()

    def format_rows(self) -> str:
        """Format the rows that hold anything but borders, for an error message."""
        return "\n".join(f"  | {row}" for row in self.rows if row.strip(" │┃║"))


def _separator(row: str, following: str, width: int) -> str:
    """Return what stood between two rows of a panel before they were wrapped: "", a space or a newline."""
    if not (row.strip() and _WORDS.match(following)):
        return "\n"
    used, last, first = len(row.rstrip()), row.split()[-1], following.split()[0]
    if used >= width - 1 and len(last + first) > width - 2:  # one word that is longer than a row
        return ""
    return " " if used + len(first) + 2 > width else "\n"


@dataclass(frozen=True)
class Hit:
    row: int
    text: str  # from the match's start to the end of its panel's row: what tells one chat line from another
    group: str  # the first group, else the whole match


@dataclass(frozen=True)
class Pattern:
    regex: re.Pattern[str]
    last: int | None = None  # look only at this many non-blank rows, from the bottom
    in_title: bool = False

    def hits(self, screen: Screen) -> list[Hit]:
        """List the pattern's matches in the part of the screen that it applies to."""
        if self.in_title:
            numbers, text = [0], screen.title
        elif self.last:
            numbers = [number for number, row in enumerate(screen.rows) if row.strip()][-self.last :] or [0]
            text = "\n".join(row for row in screen.rows[numbers[0] :] if row.strip())
        else:
            numbers, text = list(range(len(screen.rows))) or [0], screen.text
        hits = []
        for match in self.regex.finditer(text):
            end = _BORDER.search(text, match.end())
            whole = text[match.start() : end.start() if end else None]
            group = match[1] if self.regex.groups else match[0]
            hits.append(Hit(numbers[text.count("\n", 0, match.start())], whole.rstrip(), group or ""))
        return hits

    def matches(self, screen: Screen) -> bool:
        return bool(self.hits(screen))


@dataclass(frozen=True)
class Fault:
    pattern: Pattern
    hint: str = ""
    fatal: bool = False


@dataclass(frozen=True)
class Dialog:
    pattern: Pattern
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Approval:
    pattern: Pattern
    allow: tuple[str, ...]
    deny: tuple[str, ...]


class State(StrEnum):
    DEAD = "dead"
    DIALOG = "dialog"
    BUSY = "busy"
    IDLE = "idle"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class ScreenRules:
    """How to read one agent's screen and press its keys: a profile with its placeholders filled."""

    idle: Pattern
    busy: Pattern | None = None
    input: Pattern | None = None
    online: Pattern | None = None
    done: Pattern | None = None
    summary: Pattern | None = None
    errors: tuple[Fault, ...] = ()
    dialogs: tuple[Dialog, ...] = ()
    approval: Approval | None = None
    submit: tuple[str, ...] = ("Enter",)
    resubmit: bool = True
    clear: tuple[str, ...] = ("BSpace",)
    interrupt: tuple[str, ...] = ()
    multiline: bool | None = None
    startup: float = 60.0
    engage: float = 45.0
    settle: float = 1.5

    def state(self, screen: Screen) -> State:
        if screen.dead:
            return State.DEAD
        if self.find_dialog(screen):
            return State.DIALOG
        if self.busy and self.busy.matches(screen):
            return State.BUSY
        return State.IDLE if self.idle.matches(screen) else State.UNKNOWN

    def find_dialog(self, screen: Screen) -> Dialog | None:
        return next((dialog for dialog in self.dialogs if dialog.pattern.matches(screen)), None)

    def input_text(self, screen: Screen) -> str | None:
        """Return the text in the input box, or None if we cannot see the box."""
        hits = self.input.hits(screen) if self.input else []
        return hits[-1].group if hits else None

    def whole_message(self, screen: Screen, hit: Hit) -> str:
        """Return a message with the rows onto which it wraps, up to any row that a known pattern matches."""
        patterns = (self.idle, self.busy, self.input, self.done, self.summary)
        on_screen = (pattern for pattern in patterns if pattern and not pattern.in_title)
        known_rows = {other.row for pattern in on_screen for other in pattern.hits(screen)}
        return screen.unwrapped(hit.row, hit.group, known_rows)

    def is_online(self, screen: Screen) -> bool:
        """Return whether the screen shows the model online. True if the profile has no sign of that."""
        return self.online is None or self.online.matches(screen)


class NotReady(RigError):
    """The screen does not show an agent that takes input."""

    def __init__(self, why: str, screen: Screen) -> None:
        super().__init__(why)
        self.screen = screen
