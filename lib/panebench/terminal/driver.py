"""Types a prompt into an agent, checking each step, and watches the turn."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.terminal.new_matches import find_echo_row
from panebench.terminal.pane import Pane
from panebench.terminal.recording import Replay
from panebench.terminal.screen import NotReady, Screen, ScreenRules, State
from panebench.terminal.turn import NO_TRAFFIC, End, Ending, Traffic, Turn
from panebench.text import one_line, printable

_BETWEEN_CAPTURES = 0.02  # bounds our CPU beside an agent that draws without pause
ECHO_WAIT = 3.0  # seconds for a paste to show word for word, which it may never do
DROPPED_SECS = 30.0  # submit keys that show no effect for so long were dropped, however slow the agent is
_MAX_ERASED = 300_000


def escape_for_typing(text: str, *, multiline: bool) -> tuple[str, tuple[str, ...]]:
    """Replace each character that would act as a key. Return the text, and labels for the changes."""
    safe = printable(text)
    labels = ("prompt_escaped",) if safe != text.replace("\r\n", "\n") else ()
    if multiline or not {"\n", "\t"} & set(safe):
        return safe, labels
    return safe.replace("\n", " ").replace("\t", " "), (*labels, "prompt_flattened")


@dataclass
class Driver:
    """Works an agent's pane by the rules of its profile."""

    pane: Pane
    rules: ScreenRules
    say: Callable[[str], None]
    # The session's hooks, each of which may raise. `traffic` is given the turn's start on `clock`.
    traffic: Callable[[float], Traffic] = lambda _start: NO_TRAFFIC
    runs_a_tool: Callable[[], bool] = lambda: False
    before_keys: Callable[[], None] = lambda: None
    on_submit: Callable[[str], object] = lambda _text: None
    clock: Callable[[], float] = awake_time  # the clock on which turns are timed
    has_unsent_text: bool = False  # text of ours stands in the input box

    def __post_init__(self) -> None:
        self._start = self.clock()
        self._last_answer: tuple[float, Screen | None] = (0.0, None)  # to a dialog
        self._dialog_since: float | None = None

    def make_typable(self, text: str) -> tuple[str, tuple[str, ...]]:
        """Escape a prompt for this agent, which gets line breaks only if it can take them."""
        multiline = self.rules.multiline
        if multiline is None:
            multiline = self.pane.recording.takes_paste
        return escape_for_typing(text, multiline=multiline)

    def wait_until_idle(
        self, limit: float, *, lost_limit: float | None = None, answer: bool = True
    ) -> Screen:
        """Wait until the agent takes input, and return that screen. Raises `NotReady`.

        `lost_limit` is a shorter limit for an agent that is not busy either. `answer` answers dialogs.
        """
        start = last_busy = awake_time()
        while True:
            screen = self.pane.capture()
            why = self._why_not_ready(screen)
            if why is None:
                return screen
            now = awake_time()
            if self.rules.state(screen) is State.BUSY:
                last_busy = now
            if screen.dead or now - start >= limit or now - last_busy >= (lost_limit or limit):
                raise NotReady(why, screen)
            if answer:
                self._answer_dialog(screen)
            if self.pane.wait(stopping.POLL):
                stopping.sleep(_BETWEEN_CAPTURES)

    def _why_not_ready(self, screen: Screen) -> str | None:
        state = self.rules.state(screen)
        if state is State.IDLE:
            return None if self.rules.is_online(screen) else "does not show the model online"
        return {
            State.DEAD: "has exited",
            State.DIALOG: "shows a dialog",
            State.BUSY: "is still working",
            State.UNKNOWN: "does not show its idle screen",
        }[state]

    def _wait_for(self, condition: Callable[[Screen], bool], limit: float) -> Screen:
        """Return the first screen that meets the condition, or else the last one within the limit."""
        deadline = awake_time() + limit
        while True:
            screen = self.pane.capture()
            if condition(screen) or screen.dead or awake_time() >= deadline:
                return screen
            self.pane.wait(deadline - awake_time())

    def _wait_until_steady(self) -> Screen:
        """Return the screen once nothing has been drawn for a moment, or after three seconds."""
        deadline = awake_time() + 3.0
        screen = self.pane.capture()
        while self.pane.wait(0.15) and awake_time() < deadline:
            screen = self.pane.capture()
        return screen

    def _check_ready(self) -> Screen:
        """Make sure that the agent takes input, before a paste or a key. Return its screen."""
        self.before_keys()
        return self.wait_until_idle(2.0, answer=False)

    def clear_box(self) -> None:
        """Erase the text in the agent's input box."""
        # A box that cuts long text shows no progress, so the strokes grow until it is empty.
        strokes, spent = 0, 0
        while leftover := self.rules.input_text(self._check_ready()):
            if spent > _MAX_ERASED:
                raise RigError(
                    f'the input box cannot be cleared of "{one_line(leftover, 60)}". Clear it by hand.'
                )
            strokes = min(max(len(leftover) + 8, 4 * strokes), 50_000)
            self.pane.press(self.rules.clear, strokes)
            spent += strokes
            self._wait_for(lambda screen: not self.rules.input_text(screen), 0.3 + strokes / 20_000)

    def _paste(self, text: str) -> Screen:
        """Leave exactly `text` in the input box, and return the screen that shows it."""
        for _attempt in range(3):
            before = self._check_ready()
            if leftover := self.rules.input_text(before):
                self.say(f'Cleared from the input box: "{one_line(leftover)}"')
                self.clear_box()
                before = self._check_ready()
            self.has_unsent_text = True
            self.pane.paste(text)
            if self.rules.input_text(before) is None:
                return self._wait_for_echo(before, text)
            screen = self._wait_for_input_text()
            if not (box := self.rules.input_text(screen)):
                raise NotReady("does not show the prompt in its input box", screen)
            # Leftover spaces cannot be seen until text follows them.
            if box.isspace() or not box[0].isspace() or not text.startswith(box.lstrip()[:12]):
                return screen
            self.clear_box()
            self.pane.press(self.rules.clear, screen.width)
        raise NotReady("keeps other text in its input box", screen)

    def _wait_for_input_text(self) -> Screen:
        """Wait until the input box shows the paste. It may first vanish and come back empty, in a redraw."""
        deadline = awake_time() + self.rules.engage
        while True:
            limit = deadline - awake_time()
            screen = self._wait_for(lambda screen: self.rules.input_text(screen) != "", limit)
            if not self.rules.input_text(screen):
                screen = self._check_ready()
            if self.rules.input_text(screen) != "" or awake_time() >= deadline:
                return screen

    def _wait_for_echo(self, before: Screen, text: str) -> Screen:
        """Wait until the screen shows the paste, or an editor could take our Enter for a part of it."""
        self._wait_for(
            lambda screen: screen.rows != before.rows and find_echo_row(screen, text) is not None, ECHO_WAIT
        )
        if self.pane.recording.takes_paste:  # it will show something, if only "[Pasted text]"
            self._wait_for(lambda screen: screen.rows != before.rows, self.rules.engage)
        return self._wait_until_steady()

    def send(self, text: str, cap: float) -> Turn:
        """Paste the text, submit it exactly once, and return the turn that this starts."""
        screen = self._paste(text)
        if self.rules.input:
            if not self.rules.resubmit:
                self._wait_until_steady()
            screen = self._check_ready()
        elif self.rules.state(screen) not in (State.IDLE, State.UNKNOWN):
            raise NotReady(self._why_not_ready(screen) or "", screen)
        turn = Turn(self.rules, screen, text, cap)
        if self.rules.summary:
            turn.note_history(self.pane.history(screen.width))
        self._replay = Replay(self.pane.recording, screen)
        self.on_submit(text)
        self._submit(turn, screen)
        self.has_unsent_text = False
        return turn

    def _submit(self, turn: Turn, screen: Screen) -> None:
        """Press the submit keys, and again for as long as the prompt stays in the input box."""
        is_submitted = partial(self._is_submitted, turn)
        deadline = awake_time() + self.rules.engage
        wait = 0.3
        while True:
            self._start = self.clock()
            self.pane.press(self.rules.submit)
            if not self.rules.input:
                return
            if self.rules.resubmit:
                screen = self._wait_for(is_submitted, wait)
            else:
                screen = self._wait_for_submit(turn, screen)
            if is_submitted(screen):
                return
            if awake_time() > deadline:
                raise RigError(
                    f"the agent never took the prompt from its input box in {self.rules.engage:g} s."
                )
            self.before_keys()
            screen = self._wait_for(
                lambda screen: is_submitted(screen) or not self._why_not_ready(screen), 2.0
            )
            if is_submitted(screen):
                return
            if why := self._why_not_ready(screen):
                raise NotReady(why, screen)
            wait = min(1.3 * wait, 2.0)

    def _wait_for_submit(self, turn: Turn, before: Screen) -> Screen:
        """Wait until the submit keys were read: the prompt has gone, or they were taken for a new line.

        Until then they may only be waiting, and an agent that reads two at once can send the prompt twice.
        """
        unchanged = (None, self.rules.input_text(before))
        screen = self._wait_for(
            lambda screen: self._is_submitted(turn, screen) or self.rules.input_text(screen) not in unchanged,
            min(self.rules.engage, DROPPED_SECS),
        )
        return screen if self._is_submitted(turn, screen) else self._wait_until_steady()

    def _is_submitted(self, turn: Turn, screen: Screen) -> bool:
        """Return whether the agent has taken the prompt from its input box, and if so tell the turn."""
        box = self.rules.input_text(screen)
        asks = self.rules.approval and self.rules.approval.pattern.matches(screen)
        if box == "" or (box is None and (asks or self.rules.state(screen) is State.BUSY)) or screen.dead:
            turn.observe(screen, self.clock() - self._start)
            return True
        # A model call is reason enough to hold a second Enter back, but it may be a call on the side.
        called = self.traffic(self._start).last is not None
        return called and (self.rules.resubmit or box is None)

    def watch(
        self,
        turn: Turn,
        *,
        approve: bool = True,
        interrupts: Callable[[], bool] = bool,
        replies: Callable[[], str] = str,
    ) -> Ending:
        """Watch the turn until it ends.

        `approve` answers its questions. Once `interrupts` holds, its work is interrupted. `replies` gives all
        that the model has written in this turn, as far as we know it.
        """
        while True:
            traffic = self.traffic(self._start)
            screen = self.pane.capture()
            now = self.clock() - self._start
            if not turn.engaged and now > 0.2 and (busy := self.rules.busy):
                turn.engaged = any(busy.matches(frame) for frame in self._replay.frames())
            # A profile's `busy` can miss, as when the agent has reworded it.
            may_run_tool = traffic.awaits_tool_result and not turn.is_closing
            if may_run_tool and self.rules.state(screen) is State.IDLE and self.runs_a_tool():
                traffic = dataclasses.replace(traffic, in_flight=True)
            if ending := turn.observe(screen, now, traffic):
                if ending.fault and turn.dismiss_quoted_error(ending, replies()):
                    continue
                if self.rules.summary:
                    turn.read_history(self.pane.history(screen.width), screen)
                return ending
            if turn.questions.is_due and (approval := self.rules.approval):
                self.pane.press(approval.allow if approve else approval.deny)
                turn.questions.note_answer(self.clock() - self._start)
            elif not turn.was_interrupted and turn.is_working and interrupts():
                self.pane.press(self.rules.interrupt)
                turn.was_interrupted = True
            elif not turn.questions.is_open:
                self._answer_dialog(screen)
            if self.pane.wait(turn.secs_until_next_capture(now)) and turn.engaged:
                stopping.sleep(_BETWEEN_CAPTURES)

    def interrupt(self) -> None:
        """Press the agent's interrupt keys if it is at work, and wait a little for it to stop."""
        if self.rules.interrupt and self.rules.state(self.pane.capture()) not in (State.DEAD, State.IDLE):
            self.pane.press(self.rules.interrupt)
            self._wait_for(lambda screen: self.rules.state(screen) is State.IDLE, 5.0)

    def wait_for_end(self, turn: Turn, limit: float) -> bool:
        """Watch a turn that we gave up on until it really ends. Return whether it did within the limit."""
        turn.cap = self.clock() - self._start + limit
        return self.watch(turn, approve=False).kind not in (End.TIMED_OUT, End.UNHEARD)

    def _answer_dialog(self, screen: Screen) -> None:
        """Press the profile's keys for a dialog that has stood for a moment, unless we have just done so."""
        now = awake_time()
        dialog = None if screen.dead else self.rules.find_dialog(screen)
        self._dialog_since = (self._dialog_since or now) if dialog else None
        when, answered = self._last_answer
        # An answer takes a moment to show, and a second one would land in the input box.
        again_after = 5.0 if answered and answered.rows == screen.rows else 1.0
        if dialog and now - (self._dialog_since or now) >= 0.15 and now - when >= again_after:
            self.pane.press(dialog.keys)
            self._last_answer = (now, screen)
