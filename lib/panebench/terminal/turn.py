"""Decides when a turn is over, from screens and times alone. Pure."""

from dataclasses import dataclass
from enum import Enum, auto

from panebench.terminal.new_matches import CONFIRM, NewMatches, Questions, find_echo_row, strip_layout
from panebench.terminal.screen import Fault, Hit, Screen, ScreenRules, State

_OFFLINE_GRACE = 3.0
_MOST_ROWS = 400
_TOOL_START = 2.0  # an agent that looks idle may be about to start the tool that the model asked for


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
        """The rows that came up in this turn."""
        return "\n".join(self._new_rows)

    @property
    def is_closing(self) -> bool:
        """The agent has said that it is done."""
        return bool(self._done and self._done.fresh)

    @property
    def is_working(self) -> bool:
        """As of the last look. An agent that owes a closing message may look idle meanwhile."""
        is_over = self.is_closing or (self._quiet_since is not None and not self._done)
        return self.engaged and not is_over and not self.questions.is_open

    def patience(self, now: float) -> float:
        """How long until a look is due, though nothing is drawn."""
        shows_error = any(self._unquoted(watch.fresh) for _, watch in self._errors)
        if self.is_closing or self.questions.is_owed or shows_error:
            return CONFIRM
        due = [self._limit, *([] if self._quiet_since is None else [self._quiet_since + self._settle])]
        return min((time - now for time in due if time > now), default=1.0)

    def observe(self, screen: Screen, now: float, traffic: Traffic = NO_TRAFFIC) -> Ending | None:
        state = self.rules.state(screen)
        if self.rules.approval and state is not State.DEAD:
            self.questions.observe(screen, now, self._may_be_questions(screen, state, traffic))
            state = State.DIALOG if self.questions.is_open else state
        self._settle = max(self.rules.settle, _TOOL_START * traffic.awaits_tool_result)
        self._note(screen, state, now, traffic)
        waited = self.questions.waited + traffic.loading
        self._limit = max(self.cap + waited, self.rules.engage if traffic.is_loading else 0.0)
        for fault, watch in self._errors:
            # A reply that is still coming in may turn out to hold those words.
            is_sure = screen.dead or (watch.confirmed(now) and not traffic.in_flight)
            if is_sure and (hits := self._unquoted(watch.fresh)):
                return Ending(End.FAULT, now, fault, hits[-1].text)
        if state is State.DEAD:
            return self._ended(End.DIED, now - waited, traffic)
        if self._closed_at is not None and self._quiet_since is not None:
            return self._ended(End.FINISHED, self._closed_at - waited, traffic)
        if self._offline_since is not None and now - self._offline_since >= _OFFLINE_GRACE:
            return Ending(End.OFFLINE, now)
        if not self.engaged:
            return Ending(End.NEVER_ENGAGED, now) if now >= self.rules.engage else None
        if self._quiet_since is not None and now - self._quiet_since >= self._settle:
            return self._unless_broken(screen, self._ended(End.FINISHED, self._quiet_since - waited, traffic))
        # An agent that was idle at the cap may finish settling, unless its closing message is still owed.
        settling = self._quiet_since is not None and self._quiet_since <= self.cap + waited
        is_late = now >= self._limit + self.questions.waiting
        if is_late and not (settling and (self._done is None or self._done.fresh)):
            kind = End.UNHEARD if self.questions.is_unheard else End.TIMED_OUT
            return self._unless_broken(screen, Ending(kind, self.cap))
        return None

    def note_history(self, history: Screen) -> None:
        """Take the pane's history from before the prompt, for `read_history`."""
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
            self.message = self._unwrapped(history, last)

    def _unwrapped(self, screen: Screen, hit: Hit) -> str:
        return screen.unwrapped(hit.row, hit.group, self.rules.known_rows(screen))

    def excuses(self, ending: Ending, replies: str) -> bool:
        """Whether that ending is for an error that the model only quotes. If so, the turn goes on."""
        is_quoted = ending.fault is not None and strip_layout(ending.evidence) in strip_layout(replies)
        if is_quoted:
            self._quoted.add(ending.evidence)
        return is_quoted

    def _unquoted(self, hits: list[Hit]) -> list[Hit]:
        return [hit for hit in hits if hit.text not in self._quoted]

    def _ended(self, kind: End, secs: float, traffic: Traffic) -> Ending:
        """Apply the cap to an agent that ended with no model call: its time was not start-up after all."""
        if traffic.is_loading and secs > self.cap:
            return Ending(End.TIMED_OUT, self.cap)
        return Ending(kind, max(0.0, secs))

    def _may_be_questions(self, screen: Screen, state: State, traffic: Traffic) -> list[Hit]:
        """The pattern's matches, less our own words and those of an agent that has nothing to ask about."""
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

    def _note(self, screen: Screen, state: State, now: float, traffic: Traffic) -> None:
        for watch in (self._done, self._summary, *(watch for _, watch in self._errors)):
            if watch:
                watch.observe(screen, state, now)
        if self._summary and self._summary.fresh:
            last = self._summary.fresh[-1]
            self.summary, self.message = last.group.strip(), self._unwrapped(screen, last)
        if self._done and self._done.confirmed(now) and self._closed_at is None:
            self._closed_at = max(0.0, now - CONFIRM)
        if self._done and not self._done.fresh and state in (State.BUSY, State.IDLE):
            self._closed_at = None
        if self.rules.busy or self.questions.is_open:
            worked = state in (State.BUSY, State.DIALOG)
        else:
            # The pasted prompt may itself have ended `idle`, so a change on the screen is needed too.
            worked = screen.rows != self.before.rows and {state, self.rules.state(self.before)} != {
                State.IDLE
            }
        self.engaged |= worked or traffic.last is not None or self._closed_at is not None
        closed = self._closed_at is not None and state is State.UNKNOWN
        if self.engaged and (state is State.IDLE or closed) and not traffic.in_flight:
            self._quiet_since = max(
                now if self._quiet_since is None else self._quiet_since, traffic.last or 0
            )
        else:
            self._quiet_since = None
        if self.rules.is_online(screen):
            self._offline_since = None
        elif self._offline_since is None:
            self._offline_since = now
        if state is not State.BUSY or len(self._new_rows) < _MOST_ROWS:
            self._collect(screen)

    def _collect(self, screen: Screen) -> None:
        for row in screen.rows:
            if row not in self._new_rows and any(
                part.strip() not in self._old_rows for part in row.split("│")
            ):
                self._new_rows[row] = None
        while len(self._new_rows) > 2 * _MOST_ROWS:
            del self._new_rows[next(iter(self._new_rows))]

    def _unless_broken(self, screen: Screen, ending: Ending) -> Ending:
        """A last look: an error that repeats an old one word for word is new below our echo."""
        if self._offline_since is not None:
            return Ending(End.OFFLINE, ending.secs)
        echo = find_echo_row(screen, self.sent)
        for fault, watch in self._errors:
            below = [hit for hit in fault.pattern.hits(screen) if echo is not None and hit.row > echo]
            if hits := self._unquoted(watch.fresh or below):
                return Ending(End.FAULT, ending.secs, fault, hits[-1].text)
        return ending
