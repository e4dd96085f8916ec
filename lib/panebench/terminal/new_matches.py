"""Tells a request for permission that waits for its answer from text that is old or answered. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from panebench.terminal.screen import Hit, Pattern, Screen, State

_STANDS = 0.15  # a frame may be half drawn, and an agent may draw a question before it reads keys
_FORGOTTEN = 0.5  # out of sight for so long, it has been closed or has scrolled off
_ROWS_ABOVE = 12


def _words(rows: Sequence[str]) -> list[str]:
    """Without borders, spinners and blank rows, which change by themselves."""
    return list(filter(None, (re.sub(r"[\W_]+", "", row) for row in rows)))


@dataclass
class _Sighting:
    """Two questions can have the same words, so we know one by what stands round it."""

    row: int
    above: list[str]
    rest: list[str]  # from its own row down
    is_answered: bool = False  # by us. Else it only looks like a question, or is from before the prompt.
    gone_since: float | None = None
    has_moved_on: bool = False  # something round it has changed since

    @classmethod
    def of(cls, hit: Hit, screen: Screen) -> "_Sighting":
        above = _words(screen.rows[: hit.row])[-_ROWS_ABOVE:]
        return cls(hit.row, above, _words([hit.text, *screen.rows[hit.row :]]))

    def is_still(self, now: "_Sighting") -> bool:
        if self.is_answered and self.gone_since is not None and now.rest == self.rest:
            return False  # it closed, and one like it has opened
        if now.row < self.row:  # a transcript scrolls up, perhaps under a header
            return len(now.above) < 2 or now.above[-1:] == self.above[-1:]
        return now.row == self.row and now.above == self.above


class Questions:
    """One turn's. Feed it each screen, and say when the keys were pressed."""

    def __init__(self, pattern: Pattern | None, before: Screen) -> None:
        self._pattern = pattern
        self._old = [_Sighting.of(hit, before) for hit in pattern.hits(before)] if pattern else []
        self._new: _Sighting | None = None
        self._others: list[_Sighting] = []  # all that are not old: the prompt's echo too
        self._since = self._now = 0.0
        self.count = 0  # of those that we answered
        self.waited = 0.0  # the seconds for which those waited for us

    @property
    def is_owed(self) -> bool:
        """One waits for our answer."""
        return self._new is not None

    @property
    def waiting(self) -> float:
        return self._now - self._since if self._new else 0.0

    @property
    def is_due(self) -> bool:
        return self.waiting >= _STANDS

    @property
    def is_unheard(self) -> bool:
        """Our last answer has had no effect yet."""
        return any(old.is_answered and not old.has_moved_on for old in self._old)

    @property
    def is_open(self) -> bool:
        return self.is_owed or self.is_unheard

    def observe(self, screen: Screen, now: float, plausible: Sequence[Hit]) -> None:
        """`plausible` are those of the pattern's matches that nothing else rules out."""
        hits = self._pattern.hits(screen) if self._pattern else []
        unclaimed, last, self._others = list(self._old), None, []
        for hit in hits:
            seen = _Sighting.of(hit, screen)
            old = next((old for old in unclaimed if old.is_still(seen)), None)
            last = seen if old is None and hit in plausible else None
            if not old:
                self._others.append(seen)
            else:
                unclaimed = [other for other in unclaimed if other is not old]
                old.has_moved_on |= (old.row, old.rest) != (seen.row, seen.rest)
                old.row, old.above, old.gone_since = seen.row, seen.above, None
        for old in unclaimed:
            old.has_moved_on, old.gone_since = True, now if old.gone_since is None else old.gone_since
        self._old = [old for old in self._old if old.gone_since is None or now - old.gone_since < _FORGOTTEN]
        if not (last and self._new and last.row == self._new.row):
            self._since = now
        self._new, self._now = last, now

    def answered(self, now: float) -> None:
        assert self._new
        self._new.is_answered = True
        self._old = sorted([*self._old, *self._others], key=lambda sighting: sighting.row)
        self._new = None
        self.count += 1
        self.waited += now - self._since


CONFIRM = 0.03  # a message must stand this long: one look can catch a frame half drawn


def strip_layout(text: str) -> str:
    return re.sub(r"[\s│┃║]+", "", text)


def find_echo_row(screen: Screen, sent: str) -> int | None:
    """The last row on which the prompt ends. It may be wrapped within its panel."""
    tail = strip_layout(sent)[-16:]
    panels: dict[int, str] = {}
    found = None
    for number, row in enumerate(screen.rows):
        for panel, cell in enumerate(re.split("[│┃║]", row)):
            if text := strip_layout(cell):
                panels[panel] = panels.get(panel, "") + text
                if tail in panels[panel][1 - len(tail) - len(text) or -1 :]:
                    found = number
    return found


class NewMatches:
    """Tells a pattern's new matches from those that stood on the screen before the prompt.

    Chat only scrolls up. So a match is old if a like one, not yet claimed, was last seen on its row or below.
    """

    def __init__(self, pattern: Pattern, before: Screen, sent: str) -> None:
        self.pattern = pattern
        self._sent = strip_layout(sent)
        self._size = (before.width, len(before.rows))
        self._old: list[tuple[Hit, float | None]] = [(hit, None) for hit in pattern.hits(before)]
        self._known = {hit.text for hit, _ in self._old}
        self._since: float | None = None
        self.fresh: list[Hit] = []

    def observe(self, screen: Screen, state: State, now: float) -> None:
        hits = self.pattern.hits(screen)
        if self._size != (size := (screen.width, len(screen.rows))):  # a resize moves and rewraps everything
            self._size, self._old = size, [(hit, None) for hit in hits]
        old, fresh = list(self._old), []
        claimed: dict[int, Hit] = {}
        for hit in hits:
            later = range(max(claimed, default=-1) + 1, len(old))
            twin = next((n for n in later if old[n][0].text == hit.text and old[n][0].row >= hit.row), None)
            if twin is not None:
                claimed[twin] = hit
            elif strip_layout(hit.text) not in self._sent:
                fresh.append(hit)
        # Old words can come back, as when a preview shrinks or the user scrolls. New ones follow our prompt.
        if any(hit.text in self._known for hit in fresh):
            echo = find_echo_row(screen, self._sent)
            first = echo if echo is not None else len(screen.rows) if state is State.BUSY else 0
            fresh = [hit for hit in fresh if hit.text not in self._known or hit.row >= first]
        if state in (State.IDLE, State.BUSY):  # else the frame may be half drawn
            # One that stays out of sight has scrolled off, and must not hide a new message with its words.
            aged = [
                (claimed[n], None) if n in claimed else (hit, now if missed is None else missed)
                for n, (hit, missed) in enumerate(old)
            ]
            self._old = [(hit, missed) for hit, missed in aged if missed is None or now - missed < 0.2]
        self.fresh = fresh
        self._since = None if not fresh else now if self._since is None else self._since

    def confirmed(self, now: float) -> bool:
        return self._since is not None and now - self._since >= CONFIRM
