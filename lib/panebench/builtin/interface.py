"""The built-in agent's screen: a header, the conversation, and an input box whose title is the state."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, VSplit, Window
from prompt_toolkit.utils import get_cwidth

from panebench.builtin.loop import Loop
from panebench.errors import RigError
from panebench.host import stopping
from panebench.text import one_line, printable

_GUTTER = 11
_ROWS_AN_ENTRY = 14
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STYLES = {"you": "bold", "done": "ansigreen", "error": "ansired", "model": "ansicyan", "": "ansibrightblack"}


def _wrapped(text: str, width: int) -> Iterator[str]:
    """Break lines between words. textwrap would take a wide character for one column."""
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


def _shortened(lines: list[str], most: int) -> list[str]:
    """Leave out the middle of what is too long."""
    if len(lines) <= most:
        return lines
    tail = (most - 1) // 2
    return [*lines[: max(1, most - tail - 1)], "…", *lines[len(lines) - tail :]][:most]


class Interface:
    def __init__(
        self,
        model: str,
        container: str,
        make_loop: Callable[[Callable[[str, str], None], Callable[[str], bool]], Loop],
    ) -> None:
        self._model = model
        self._loop = make_loop(self.show, self._allows)
        self._question: tuple[str, Future[bool]] | None = None  # the tool, and the answer
        self._questions = 0
        self._entries: deque[tuple[str, str]] = deque(maxlen=100)
        self._drawn: tuple[object, StyleAndTextTuples] = (None, [])
        self._shown = 0
        self._turns = 0
        self._busy = False
        self._worker: threading.Thread | None = None
        self._input = Buffer(multiline=True)
        header = one_line(f"model {model} · container {container}")
        box = Window(BufferControl(self._input), height=1)
        rows = [
            Window(FormattedTextControl(f" {header}"), height=1, style="reverse"),
            Window(FormattedTextControl(self._conversation)),
            VSplit([_text(self._title), Window(char="─"), _text("┐")], height=1),
            VSplit([_text(self._prompt), box, _text("│")], height=1),
            VSplit([_text("└"), Window(char="─"), _text("┘")], height=1),
        ]
        self._app: Application[None] = Application(
            Layout(HSplit(rows), box),
            key_bindings=self._keys(),
            full_screen=True,
            terminal_size_polling_interval=None,
        )

    def run(self) -> None:
        self.show("note", f"Give a task with /ai {self._model} !TASK. /clear forgets the conversation.")
        try:
            self._app.run()
        finally:
            stopping.request()
            if self._worker:
                self._worker.join(10)  # it ends its command in the container

    def show(self, who: str, text: str) -> None:
        shown = text if len(text) <= 8000 else f"{text[:4000]} … {text[-4000:]}"
        self._entries.append((who, printable(shown).strip("\n")))
        self._shown += 1
        self._app.invalidate()

    def _allows(self, tool: str) -> bool:
        answer: Future[bool] = Future()
        self._questions += 1
        self._question = (tool, answer)
        self._app.invalidate()
        try:
            return stopping.wait_for_result(answer)
        finally:
            self._question = None

    def _title(self) -> str:
        if question := self._question:
            return f"┌ question #{self._questions} · allow this {question[0]}? · y yes · n no "
        if self._busy:
            return f"┌ {_SPINNER[int(time.monotonic()) % len(_SPINNER)]} {self._model} is thinking… "
        return "┌ message · enter send · ctrl-d quit "

    def _prompt(self) -> str:
        lines = self._input.document.line_count
        return "│> " if lines == 1 else f"│> [{lines} lines] "

    def _conversation(self) -> StyleAndTextTuples:
        size = self._app.output.get_size()
        if self._drawn[0] == (key := (size, self._shown)):
            return self._drawn[1]
        height, width = max(1, size.rows - 4), max(10, size.columns - _GUTTER - 4)
        rows: list[tuple[str, str]] = []
        for who, text in reversed(list(self._entries)):
            lines = list(_wrapped(text, width))
            if "#" in who:  # a closing message is the answer, and its first row must not scroll off
                lines = _shortened(lines, height)
            elif len(lines) > _ROWS_AN_ENTRY:
                lines[_ROWS_AN_ENTRY:] = ["…"]
            style = _STYLES.get(who.partition(" ")[0], "ansiyellow")
            rows[:0] = [
                (style, f" {'' if n else who:>{_GUTTER - 1}} │ {line}\n") for n, line in enumerate(lines)
            ]
            if len(rows) >= height:
                break
        self._drawn = (key, list(rows[-height:]))
        return self._drawn[1]

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def _submit(_: KeyPressEvent) -> None:
            if not self._busy and (text := self._input.text.lstrip()):
                self._input.reset()
                self._command(text)

        @keys.add("y", filter=Condition(lambda: self._question is not None))
        @keys.add("n", filter=Condition(lambda: self._question is not None))
        def _answer(event: KeyPressEvent) -> None:
            if question := self._question:
                self._question = None
                question[1].set_result(event.data == "y")

        @keys.add("c-u")
        def _clear(_: KeyPressEvent) -> None:
            self._input.reset()

        @keys.add("c-c")
        def _stop(_: KeyPressEvent) -> None:
            if self._busy:
                stopping.request()
            self._input.reset()

        @keys.add("c-d")
        def _quit(_: KeyPressEvent) -> None:
            self._app.exit()

        return keys

    def _command(self, text: str) -> None:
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
        self._worker = threading.Thread(target=self._work, args=(asked[2],), daemon=True)
        self._worker.start()
        threading.Thread(target=self._spin, args=(self._worker,), daemon=True).start()

    def _spin(self, worker: threading.Thread) -> None:
        while worker.is_alive():
            worker.join(1)  # each frame takes CPU from a local model
            self._app.invalidate()

    def _work(self, task: str) -> None:
        try:
            who, text = "done", self._loop.work(task)
        except stopping.Interrupted:
            self._loop.note_interrupt()
            who, text = "done", "Stopped by Ctrl-C."
        except RigError as error:
            who, text = "error", str(error)
        except Exception as error:
            who, text = "error", f"{type(error).__name__}: {error}"
        self._busy = False
        self.show(f"{who} #{self._turns}", one_line(text))


def _text(text: str | Callable[[], str]) -> Window:
    return Window(FormattedTextControl(text), dont_extend_width=True)
