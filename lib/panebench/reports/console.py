"""Prints styled lines to a terminal. rich's own layout takes seconds for 10,000 rows."""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

Span = tuple[str, str]  # text and its style
STYLES = {"PASS": "green", "FAIL": "red", "TIMEOUT": "yellow", "ERROR": "bold magenta", "SKIP": "dim"}


class Output(Console):
    """The console that the commands print to."""

    def __init__(self) -> None:
        super().__init__(highlight=False)

    def on_broken_pipe(self) -> None:
        """Raise, since rich would exit with 1, which is a failed gate's code."""
        raise BrokenPipeError


class Lines:
    """Collects lines and prints them at once. Only on a terminal is anything wrapped or cut."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._segments: list[Segment] = []
        self.width = console.width if console.is_terminal else None

    def add(self, *spans: Span | str) -> None:
        """Add one line, made of these spans."""
        for span in spans:
            text, style = (span, "") if isinstance(span, str) else span
            self._segments.append(Segment(text, Style.parse(style) if style else None))
        self._segments.append(Segment.line())

    def title(self, title: str, remark: str = "", style: str = "dim") -> None:
        """Start a section: an empty line, and the title in bold with a remark beside it."""
        self.add()
        self.add((title, "bold"), *([(f"  {remark}", style)] if remark else []))

    def hanging(self, lead: Sequence[Span], text: str, style: str = "", most: int | None = None) -> None:
        """Add the lead, and the text wrapped beside it. On a terminal it takes at most `most` lines."""
        indent = sum(cell_len(span) for span, _ in lead)
        if not text:
            self.add(*lead[:-1], *((span.rstrip(), style) for span, style in lead[-1:]))
            return
        text_width = None if self.width is None else max(self.width - indent, 20)
        if text_width is None or cell_len(text) <= text_width:
            self.add(*lead, (text, style))
            return
        shown = text if most is None else text[: text_width * (most + 1)]
        pieces = textwrap.wrap(shown, text_width, max_lines=most, placeholder=" …", break_on_hyphens=False)
        for index, piece in enumerate(pieces):
            if most is not None and cell_len(piece) > text_width:
                piece = set_cell_size(piece, text_width - 1) + "…"
            self.add(*([" " * indent] if index else lead), (piece, style))

    def paragraph(self, text: str, style: str = "") -> None:
        self.hanging((), text, style)

    def print(self) -> None:
        self._console.print(Segments(self._segments), crop=False, end="")


def pad(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def max_width(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)
