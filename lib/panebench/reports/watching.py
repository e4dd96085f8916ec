"""What `watch` draws: a pane's picture, fitted to another terminal. Pure."""

from collections.abc import Sequence

from rich.ansi import AnsiDecoder
from rich.text import Span, Text

from panebench.terminal.addresses import Picture
from panebench.text import printable


def styled_rows(picture: Picture) -> list[Text]:
    """With their colours and nothing else, and without the empty ones at the end."""
    decoder = AnsiDecoder()  # one for all, since a colour lasts into the next row
    rows = [_plainly_coloured(decoder.decode_line(row)) for row in picture.rows]
    while rows and not rows[-1].plain.strip():
        rows.pop()
    return rows


def _plainly_coloured(row: Text) -> Text:
    spans = [
        Span(a, b, style if isinstance(style, str) else style.update_link()) for a, b, style in row.spans
    ]
    return Text(printable(row.plain), spans=spans)


def render_frame(heading: str, keys: str, picture: Picture | None, width: int, height: int) -> Text:
    """A line of ours, and below it the pane's last rows that fit."""
    rows: Sequence[Text] = styled_rows(picture) if picture else ()
    room = max(height - 1, 1)
    if picture and (len(rows) > room or any(row.cell_len > width for row in rows)):
        keys = f"cut from {picture.width}x{picture.height} · {keys}"
    top = Text(f" {heading}", "reverse")
    top.truncate(max(width - len(keys) - 3, width // 2), overflow="ellipsis", pad=True)
    top.append(f"  {keys} ")
    return Text("\n", no_wrap=True, overflow="crop").join([top, *rows[-room:]])
