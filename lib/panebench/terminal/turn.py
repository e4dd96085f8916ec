"""Decides when a turn is over, from screens and times alone. Pure."""

from dataclasses import dataclass
from enum import Enum, auto

from panebench.terminal.new_matches import CONFIRM_SECS, NewMatches, Questions, find_echo_row, strip_layout
from panebench.terminal.screen import Fault, Hit, Screen, ScreenRules, State

_OFFLINE_GRACE = 3.0
_MAX_ROWS = 400
_TOOL_START_SECS = 2.0  # an agent that looks idle may be about to start a tool that the model asked for


class End(Enum):
    FINISHED = auto()
    TIMED_OUT = auto()
    DIED = auto()
    NEVER_ENGAGED = auto()
    OFFLINE = auto()
    FAULT = auto()
    UNHEARD = auto()  # at the cap, a question that we had answered stood as it was


@dataclass(frozen=True)
class Ending:
    kind: End
    secs: float  # from submit to the end of the work
    fault: Fault | None = None
    evidence: str = ""


@dataclass(frozen=True)
class Traffic:
    """What the gateway knows. Times are on the turn's clock."""

    in_flight: bool = False
    last: float | None = None  # when the latest model call began or ended
    awaits_tool_result: bool = False  # the model's last reply was a tool call
    loading: float = 0.0  # the seconds of this turn before the agent's first model call: its start-up
    is_loading: bool = False  # that call is still to come


NO_TRAFFIC = Traffic()


class Turn:
    """One prompt's turn. Feed it each screen, with the seconds since submit."""

    def __init__(self, rules: ScreenRules, before: Screen, sent: str, cap: float) -> None:
        self.rules, self.before, self.sent, self.cap = rules, before, sent, cap
        self.engaged = self.was_interrupted = False
        self._settle = rules.settle
        self._limit = cap  # on the turn's clock, with the time that is not the agent's
        self.summary = ""  # what the profile's pattern found on the screen
        self.message = ""  # the same, with the rest of it if it is wrapped or has scrolled off
        self.questions = Questions(rules.approval.pattern if rules.approval else None, before)
        self._done = NewMatches(rules.done, before, sent) if rules.done else None
        self._summary = NewMatches(rules.summary, before, sent) if rules.summary else None
        self._errors = [(fault, NewMatches(fault.pattern, before, sent)) for fault in rules.errors]
        self._old_messages: set[str] = set()
        self._quoted: set[str] = set()
        self._quiet_since: float | None = None
        self._offline_since: float | None = None
        self._closed_at: float | None = None
        self._old_rows = {part.strip() for row in before.rows for part in row.split("│")}
        self._new_rows: dict[str, None] = {}

    @property
    def new_text(self) -> str:
        """The rows that appeared on the screen in this turn."""
        return "\n".join(self._new_rows)

    @property
    def is_closing(self) -> bool:
        """Whether the screen shows a new message that says that the agent is done."""
        return bool(self._done and self._done.hits)

    @property
    def is_working(self) -> bool:
        """Whether the agent was at work on the last screen. It may look idle before its closing message."""
        is_over = self.is_closing or (self._quiet_since is not None and not self._done)
        return self.engaged and not is_over and not self.questions.is_open

    def secs_until_next_capture(self, now: float) -> float:
        """Return how long to wait before the next capture, even if nothing is drawn."""
        shows_error = any(self._unquoted(matches.hits) for _, matches in self._errors)
        if self.is_closing or self.questions.pending or shows_error:
            return CONFIRM_SECS
        due = [self._limit, *([] if self._quiet_since is None else [self._quiet_since + self._settle])]
        return min((time - now for time in due if time > now), default=1.0)

    def observe(self, screen: Screen, now: float, traffic: Traffic = NO_TRAFFIC) -> Ending | None:
        """Take the next screen, and return how the turn has ended, if it has."""
        state = self.rules.state(screen)
        if self.rules.approval and state is not State.DEAD:
            self.questions.observe(screen, now, self._plausible_questions(screen, state, traffic))
            state = State.DIALOG if self.questions.is_open else state
        self._settle = max(self.rules.settle, _TOOL_START_SECS if traffic.awaits_tool_result else 0.0)
        self._update(screen, state, now, traffic)
        waited = self.questions.waited + traffic.loading
        self._limit = max(self.cap + waited, self.rules.engage if traffic.is_loading else 0.0)
        for fault, matches in self._errors:
            # A reply that is still coming in may turn out to hold those words.
            is_sure = screen.dead or (matches.is_confirmed(now) and not traffic.in_flight)
            if is_sure and (hits := self._unquoted(matches.hits)):
                return Ending(End.FAULT, now, fault, hits[-1].text)
        if state is State.DEAD:
            return self._capped_ending(End.DIED, now - waited, traffic)
        if self._closed_at is not None and self._quiet_since is not None:
            return self._capped_ending(End.FINISHED, self._closed_at - waited, traffic)
        if self._offline_since is not None and now - self._offline_since >= _OFFLINE_GRACE:
            return Ending(End.OFFLINE, now)
        if not self.engaged:
            return Ending(End.NEVER_ENGAGED, now) if now >= self.rules.engage else None
        if self._quiet_since is not None and now - self._quiet_since >= self._settle:
            finished = self._capped_ending(End.FINISHED, self._quiet_since - waited, traffic)
            return self._error_or(screen, finished)
        # An agent that was idle at the cap may finish settling, unless its closing message is still owed.
        settling = self._quiet_since is not None and self._quiet_since <= self.cap + waited
        is_late = now >= self._limit + self.questions.pending_secs
        if is_late and not (settling and (self._done is None or self._done.hits)):
            kind = End.UNHEARD if self.questions.is_answer_ignored else End.TIMED_OUT
            return self._error_or(screen, Ending(kind, self.cap))
        return None

    def note_history(self, history: Screen) -> None:
        """Remember the messages in the pane's history from before the prompt, for `read_history`."""
        if self.rules.summary:
            self._old_messages = {hit.text for hit in self.rules.summary.hits(history)}

    def read_history(self, history: Screen, screen: Screen) -> None:
        """At the turn's end, find a closing message that no screen showed whole, or that the prompt holds."""
        pattern = self.rules.summary
        if not (pattern and (hits := pattern.hits(history))):
            return
        last, echo = hits[-1], find_echo_row(history, self.sent)
        if strip_layout(last.text) in strip_layout(self.sent):
            is_new = echo is not None and last.row > echo
        elif last.text in {hit.text for hit in pattern.hits(screen)}:
            return
        elif last.text in self._old_messages:
            was_seen = bool(self.summary) and last.group.strip().startswith(self.summary)
            is_new = was_seen or (echo is not None and last.row >= echo)
        else:
            is_new = True
        if is_new:
            self.message = self.rules.whole_message(history, last)

    def dismiss_quoted_error(self, ending: Ending, replies: str) -> bool:
        """Return whether an ending's error is only quoted by the model. If so, ignore it from now on."""
        is_quoted = ending.fault is not None and strip_layout(ending.evidence) in strip_layout(replies)
        if is_quoted:
            self._quoted.add(ending.evidence)
        return is_quoted

    def _unquoted(self, hits: list[Hit]) -> list[Hit]:
        """Leave out the errors that the model only quotes."""
        return [hit for hit in hits if hit.text not in self._quoted]

    def _capped_ending(self, kind: End, secs: float, traffic: Traffic) -> Ending:
        """Make an ending. It is a timeout if the agent outlasted the cap and never called its model."""
        if traffic.is_loading and secs > self.cap:
            return Ending(End.TIMED_OUT, self.cap)
        return Ending(kind, max(0.0, secs))

    def _plausible_questions(self, screen: Screen, state: State, traffic: Traffic) -> list[Hit]:
        """List the approval pattern's matches, less our own words and those of an agent that is done."""
        assert self.rules.approval
        hits = self.rules.approval.pattern.hits(screen)
        has_replied = traffic.last is not None
        # Unless it takes answers from its input box, a key would only stand there.
        is_typed = self.rules.approval.allow[-1:] == self.rules.submit[-1:]
        would_type = self.rules.input_text(screen) is not None and not is_typed
        is_over = self.is_closing or ((has_replied or would_type) and not traffic.awaits_tool_result)
        if not hits or traffic.in_flight or (state is State.IDLE and is_over):
            return []
        if self.rules.approval.pattern.in_title:
            return hits
        echo, sent = find_echo_row(screen, self.sent), strip_layout(self.sent)
        return [hit for hit in hits if echo is None or hit.row > echo or strip_layout(hit.text) not in sent]

    def _update(self, screen: Screen, state: State, now: float, traffic: Traffic) -> None:
        """Update the messages, and the times since which the agent is done, quiet or offline."""
        for matches in (self._done, self._summary, *(matches for _, matches in self._errors)):
            if matches:
                matches.observe(screen, state, now)
        if self._summary and self._summary.hits:
            last = self._summary.hits[-1]
            self.summary, self.message = last.group.strip(), self.rules.whole_message(screen, last)
        if self._done and self._done.is_confirmed(now) and self._closed_at is None:
            self._closed_at = max(0.0, now - CONFIRM_SECS)
        if self._done and not self._done.hits and state in (State.BUSY, State.IDLE):
            self._closed_at = None
        if self.rules.busy or self.questions.is_open:
            worked = state in (State.BUSY, State.DIALOG)
        else:
            # The pasted prompt may itself have ended `idle`, so a change on the screen is needed too.
            stayed_idle = state is State.IDLE and self.rules.state(self.before) is State.IDLE
            worked = screen.rows != self.before.rows and not stayed_idle
        self.engaged |= worked or traffic.last is not None or self._closed_at is not None
        closed = self._closed_at is not None and state is State.UNKNOWN
        if self.engaged and (state is State.IDLE or closed) and not traffic.in_flight:
            since = now if self._quiet_since is None else self._quiet_since
            self._quiet_since = max(since, traffic.last or 0)
        else:
            self._quiet_since = None
        if self.rules.is_online(screen):
            self._offline_since = None
        elif self._offline_since is None:
            self._offline_since = now
        if state is not State.BUSY or len(self._new_rows) < _MAX_ROWS:
            self._collect_new_rows(screen)

    def _collect_new_rows(self, screen: Screen) -> None:
        """Keep the rows that the screen did not have before the prompt, for `new_text`."""
        for row in screen.rows:
            if any(part.strip() not in self._old_rows for part in row.split("│")):
                self._new_rows[row] = None
        while len(self._new_rows) > 2 * _MAX_ROWS:
            del self._new_rows[next(iter(self._new_rows))]

    def _error_or(self, screen: Screen, ending: Ending) -> Ending:
        """Return the ending, unless the screen shows an error. Any match below our prompt counts as new."""
        if self._offline_since is not None:
            return Ending(End.OFFLINE, ending.secs)
        echo = find_echo_row(screen, self.sent)
        for fault, matches in self._errors:
            below = [hit for hit in fault.pattern.hits(screen) if echo is not None and hit.row > echo]
            if hits := self._unquoted(matches.hits or below):
                return Ending(End.FAULT, ending.secs, fault, hits[-1].text)
        return ending
