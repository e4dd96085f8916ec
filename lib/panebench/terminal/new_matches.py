"""Tells what is new on an agent's screen from what is old: messages, and requests for permission. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from panebench.terminal.screen import Hit, Pattern, Screen, State

CONFIRM_SECS = 0.03  # a message must stand this long, since one capture can catch a frame half drawn
_MESSAGE_GONE_SECS = 0.2  # out of sight for so long, it has scrolled off
_QUESTION_GONE_SECS = 0.5  # or has been closed
_ANSWER_AFTER_SECS = 0.15  # an agent may draw a question before it reads keys
_ROWS_ABOVE = 12


def strip_layout(text: str) -> str:
    """Remove white space and panel borders, so that a text is the same however it was wrapped."""
    return re.sub(r"[\s│┃║]+", "", text)


def find_echo_row(screen: Screen, sent: str) -> int | None:
    """Return the last row on which the prompt that we sent ends. It may be wrapped within its panel."""
    tail = strip_layout(sent)[-16:]
    panels: dict[int, str] = {}
    found = None
    for number, row in enumerate(screen.rows):
        for panel, cell in enumerate(re.split("[│┃║]", row)):
            if text := strip_layout(cell):
                panels[panel] = panels.get(panel, "") + text
                if tail in panels[panel][1 - len(tail) - len(text) or -1 :]:  # so it ends in this cell
                    found = number
    return found


class NewMatches:
    """Tells a pattern's new matches from those that stood on the screen before the prompt.

    Chat only scrolls up. So a match is old if a like one, not yet claimed, was last seen on its row or below.
    """

    def __init__(self, pattern: Pattern, before: Screen, sent: str) -> None:
        self._pattern = pattern
        self._sent = strip_layout(sent)
        self._size = (before.width, len(before.rows))
        # Each old match, with the time since which it has been out of sight.
        self._old: list[tuple[Hit, float | None]] = [(hit, None) for hit in pattern.hits(before)]
        self._old_texts = {hit.text for hit, _ in self._old}
        self._since: float | None = None
        self.hits: list[Hit] = []  # the new matches on the latest screen

    def observe(self, screen: Screen, state: State, now: float) -> None:
        """Update `hits` from the next screen."""
        hits = self._pattern.hits(screen)
        size = (screen.width, len(screen.rows))
        if size != self._size:  # a resize moves and rewraps everything
            self._size = size
            self._old = [(hit, None) for hit in hits]
        old, new = [hit for hit, _ in self._old], []
        claimed: dict[int, Hit] = {}  # by the index of an old match: where it is now
        for hit in hits:
            later = range(max(claimed, default=-1) + 1, len(old))
            same = next((at for at in later if old[at].text == hit.text and old[at].row >= hit.row), None)
            if same is not None:
                claimed[same] = hit
            elif strip_layout(hit.text) not in self._sent:
                new.append(hit)
        # Old words can come back, as when a preview shrinks or the user scrolls. New ones follow our prompt.
        if any(hit.text in self._old_texts for hit in new):
            first_row = find_echo_row(screen, self._sent)
            if first_row is None:
                first_row = len(screen.rows) if state is State.BUSY else 0
            new = [hit for hit in new if hit.text not in self._old_texts or hit.row >= first_row]
        if state in (State.IDLE, State.BUSY):  # else the frame may be half drawn
            # One that stays out of sight has scrolled off, and must not hide a new message with its words.
            aged = [
                (claimed[at], None) if at in claimed else (hit, now if gone is None else gone)
                for at, (hit, gone) in enumerate(self._old)
            ]
            self._old = [(hit, gone) for hit, gone in aged if gone is None or now - gone < _MESSAGE_GONE_SECS]
        self.hits = new
        if not new:
            self._since = None
        elif self._since is None:
            self._since = now

    def is_confirmed(self, now: float) -> bool:
        """Return whether a new match has stood for long enough to be no half-drawn frame."""
        return self._since is not None and now - self._since >= CONFIRM_SECS


@dataclass
class _Question:
    """A match of the approval pattern. Two can have the same words, so we know one by the rows around it."""

    row: int
    above: list[str]
    rest: list[str]  # from its own row down
    is_answered: bool = False  # by us. Else it only looks like a question, or is from before the prompt.
    gone_since: float | None = None
    has_changed: bool = False  # it, or something below it, since we first saw it

    @classmethod
    def from_hit(cls, hit: Hit, screen: Screen) -> "_Question":
        above = _letters_by_row(screen.rows[: hit.row])[-_ROWS_ABOVE:]
        return cls(hit.row, above, _letters_by_row([hit.text, *screen.rows[hit.row :]]))

    def is_same_as(self, later: "_Question") -> bool:
        """Return whether a match on a later screen is this question still."""
        if self.is_answered and self.gone_since is not None and later.rest == self.rest:
            return False  # it closed, and one like it has opened
        if later.row < self.row:  # a transcript scrolls up, perhaps under a header
            return len(later.above) < 2 or later.above[-1:] == self.above[-1:]
        return later.row == self.row and later.above == self.above


def _letters_by_row(rows: Sequence[str]) -> list[str]:
    """Reduce rows to their letters and digits, since borders, spinners and blank rows change unprompted."""
    return list(filter(None, (re.sub(r"[\W_]+", "", row) for row in rows)))


class Questions:
    """Tracks one turn's requests for permission, to find one that waits for our answer."""

    def __init__(self, pattern: Pattern | None, before: Screen) -> None:
        self._pattern = pattern
        self._old = [_Question.from_hit(hit, before) for hit in pattern.hits(before)] if pattern else []
        self.pending: _Question | None = None  # the one that waits for our answer
        self._not_old: list[_Question] = []  # the pending one, and look-alikes such as the prompt's echo
        self._since = self._now = 0.0
        self.count = 0  # of those that we answered
        self.waited = 0.0  # the seconds for which those waited for us

    @property
    def pending_secs(self) -> float:
        return self._now - self._since if self.pending else 0.0

    @property
    def is_due(self) -> bool:
        """Whether a question has stood for long enough to be answered."""
        return self.pending_secs >= _ANSWER_AFTER_SECS

    @property
    def is_answer_ignored(self) -> bool:
        """Whether our last answer has had no effect yet."""
        return any(old.is_answered and not old.has_changed for old in self._old)

    @property
    def is_open(self) -> bool:
        """Whether a question waits for our answer, or for that answer to take effect."""
        return self.pending is not None or self.is_answer_ignored

    def observe(self, screen: Screen, now: float, plausible: Sequence[Hit]) -> None:
        """Look for a pending question. `plausible` are the pattern's matches that nothing else rules out."""
        unseen = list(self._old)
        pending = None
        self._not_old = []
        for hit in self._pattern.hits(screen) if self._pattern else []:
            seen = _Question.from_hit(hit, screen)
            old = next((old for old in unseen if old.is_same_as(seen)), None)
            pending = seen if old is None and hit in plausible else None
            if old is None:
                self._not_old.append(seen)
            else:
                unseen = [other for other in unseen if other is not old]
                old.has_changed |= (old.row, old.rest) != (seen.row, seen.rest)
                old.row, old.above, old.gone_since = seen.row, seen.above, None
        for old in unseen:
            old.has_changed = True
            if old.gone_since is None:
                old.gone_since = now
        self._old = [
            old for old in self._old if old.gone_since is None or now - old.gone_since < _QUESTION_GONE_SECS
        ]
        if not (pending and self.pending and pending.row == self.pending.row):
            self._since = now
        self.pending = pending
        self._now = now

    def note_answer(self, now: float) -> None:
        """Record that we have pressed the keys for the pending question."""
        assert self.pending
        self.pending.is_answered = True
        self._old = sorted([*self._old, *self._not_old], key=lambda question: question.row)
        self.pending = None
        self.count += 1
        self.waited += now - self._since
