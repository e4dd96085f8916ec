"""The built-in agent's screen: a header, the conversation, and an input box whose title is the state."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, VSplit, Window
from prompt_toolkit.utils import get_cwidth

from panebench.builtin.loop import Loop
from panebench.errors import RigError
from panebench.host import stopping
from panebench.text import one_line, printable

_GUTTER = 11
_MAX_ENTRY_ROWS = 14
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STYLES = {"you": "bold", "done": "ansigreen", "error": "ansired", "model": "ansicyan", "": "ansibrightblack"}


def _wrap(text: str, width: int) -> Iterator[str]:
    """Wrap text between words. textwrap would take a wide character for one column."""
    for line in text.expandtabs(4).split("\n"):
        row, used = "", 0
        for char in line:
            row, used = row + char, used + get_cwidth(char)
            if used > width:
                head, _, rest = row.rpartition(" ")
                head, row = (head, rest) if head.strip() else (row[:-1], char)
                used = get_cwidth(row)
                yield head
        yield row


def _shorten(lines: list[str], most: int) -> list[str]:
    """Return at most `most` lines, with … in place of the middle ones."""
    if len(lines) <= most:
        return lines
    tail = (most - 1) // 2
    return [*lines[: max(1, most - tail - 1)], "…", *lines[len(lines) - tail :]][:most]


class Interface:
    def __init__(self, model: str, container: str, make_loop: Callable[["Interface"], Loop]) -> None:
        self._model = model
        self._loop = make_loop(self)
        self._question: tuple[str, Future[bool]] | None = None  # the tool, and the answer
        self._questions = 0
        self._entries: deque[tuple[str, str]] = deque(maxlen=100)
        self._turns = 0
        self._busy = False
        self._worker: Future[None] | None = None
        self._input = Buffer(multiline=True)
        header = one_line(f"model {model} · container {container}")
        box = Window(BufferControl(self._input), height=1)
        rows = [
            Window(FormattedTextControl(f" {header}"), height=1, style="reverse"),
            Window(FormattedTextControl(self._render_conversation)),
            VSplit([_text_window(self._box_title), Window(char="─"), _text_window("┐")], height=1),
            VSplit([_text_window(self._box_prompt), box, _text_window("│")], height=1),
            VSplit([_text_window("└"), Window(char="─"), _text_window("┘")], height=1),
        ]
        self._app: Application[None] = Application(
            Layout(HSplit(rows), box),
            key_bindings=self._make_key_bindings(),
            full_screen=True,
            terminal_size_polling_interval=None,
        )

    def run(self) -> None:
        """Show the screen until the user quits, and then stop the task that is running."""
        self.show("note", f"Give a task with /ai {self._model} !TASK. /clear forgets the conversation.")
        try:
            self._app.run()
        finally:
            stopping.request()
            if self._worker:
                wait([self._worker], 10)  # so that it can end its command in the container

    def show(self, label: str, text: str) -> None:
        """Add an entry to the conversation on the screen."""
        shown = text if len(text) <= 8000 else f"{text[:4000]} … {text[-4000:]}"
        self._entries.append((label, printable(shown).strip("\n")))
        self._app.invalidate()

    def confirm(self, tool: str) -> bool:
        """Ask the user whether a tool may run, and wait for y or n."""
        answer: Future[bool] = Future()
        self._questions += 1
        self._question = (tool, answer)
        self._app.invalidate()
        try:
            return stopping.wait_for_result(answer)
        finally:
            self._question = None

    def _box_title(self) -> str:
        """Return the title of the input box, from which a profile reads the agent's state."""
        if question := self._question:
            return f"┌ question #{self._questions} · allow this {question[0]}? · y yes · n no "
        if self._busy:
            return f"┌ {_SPINNER[int(time.monotonic()) % len(_SPINNER)]} {self._model} is thinking… "
        return "┌ message · enter send · ctrl-d quit "

    def _box_prompt(self) -> str:
        """Return the left edge of the input box, with the number of lines if the input has several."""
        lines = self._input.document.line_count
        return "│> " if lines == 1 else f"│> [{lines} lines] "

    def _render_conversation(self) -> StyleAndTextTuples:
        """Return the styled rows of the latest entries that fit on the screen."""
        size = self._app.output.get_size()
        height = max(1, size.rows - 4)
        width = max(10, size.columns - _GUTTER - 4)
        rows: list[tuple[str, str]] = []
        for label, text in reversed(list(self._entries)):
            lines = list(_wrap(text, width))
            if "#" in label:  # a closing message is the answer, and its first row must not scroll off
                lines = _shorten(lines, height)
            elif len(lines) > _MAX_ENTRY_ROWS:
                lines[_MAX_ENTRY_ROWS:] = ["…"]
            style = _STYLES.get(label.partition(" ")[0], "ansiyellow")
            rows[:0] = [
                (style, f" {'' if n else label:>{_GUTTER - 1}} │ {line}\n") for n, line in enumerate(lines)
            ]
            if len(rows) >= height:
                break
        return list(rows[-height:])

    def _make_key_bindings(self) -> KeyBindings:
        keys = KeyBindings()
        is_asking = Condition(lambda: self._question is not None)
        keys.add("y", filter=is_asking)(lambda _: self._answer_question(True))
        keys.add("n", filter=is_asking)(lambda _: self._answer_question(False))
        keys.add("enter")(lambda _: self._submit_input())
        keys.add("c-u")(lambda _: self._input.reset())
        keys.add("c-c")(lambda _: self._stop_task())
        keys.add("c-d")(lambda _: self._app.exit())
        return keys

    def _answer_question(self, is_allowed: bool) -> None:
        if question := self._question:
            self._question = None
            question[1].set_result(is_allowed)

    def _stop_task(self) -> None:
        if self._busy:
            stopping.request()
        self._input.reset()

    def _submit_input(self) -> None:
        """Act on the text in the input box: clear the history, or start its task on a thread."""
        text = self._input.text.lstrip()
        if self._busy or not text:
            return
        self._input.reset()
        if text.strip() == "/clear":
            self._loop.history.clear()
            self.show("note", "The conversation is forgotten.")
            return
        self._turns += 1
        self.show("you", text)
        asked = re.fullmatch(r"/ai +(\S+) +!(.+)", text, re.DOTALL)
        if not asked or asked[1] != self._model:
            self.show(f"error #{self._turns}", f"Write /ai {self._model} !TASK, or /clear.")
            return
        stopping.reset()
        self._busy = True
        self._worker = stopping.run_in_background(lambda: self._run_task(asked[2]))

    def _run_task(self, task: str) -> None:
        """Run the tool loop on a task while the spinner turns, and show its closing message or its error."""
        work = stopping.run_in_background(lambda: self._loop.run_task(task))
        while not wait([work], 1).done:  # each frame of the spinner takes CPU from a local model
            self._app.invalidate()
        try:
            label, text = "done", work.result()
        except stopping.Interrupted:
            self._loop.record_interrupt()
            label, text = "done", "Stopped by Ctrl-C."
        except RigError as error:
            label, text = "error", str(error)
        except Exception as error:
            label, text = "error", f"{type(error).__name__}: {error}"
        self._busy = False
        self.show(f"{label} #{self._turns}", one_line(text))


def _text_window(text: str | Callable[[], str]) -> Window:
    return Window(FormattedTextControl(text), dont_extend_width=True)
