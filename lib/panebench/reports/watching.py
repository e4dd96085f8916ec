"""What `watch` draws: a pane's picture, fitted to another terminal."""

from rich.ansi import AnsiDecoder
from rich.text import Span, Text

from panebench.terminal.addresses import Picture
from panebench.text import printable


def styled_rows(picture: Picture) -> list[Text]:
    """Return the pane's rows with colours but no links, and without the empty ones at the end."""
    decoder = AnsiDecoder()  # one for all, since a colour lasts into the next row
    rows = []
    for row in map(decoder.decode_line, picture.rows):
        spans = [Span(a, b, st if isinstance(st, str) else st.update_link()) for a, b, st in row.spans]
        rows.append(Text(printable(row.plain), spans=spans))
    while rows and not rows[-1].plain.strip():
        rows.pop()
    return rows


def render_frame(heading: str, keys: str, picture: Picture | None, width: int, height: int) -> Text:
    """Return a line with the heading and the keys, and below it the pane's last rows that fit."""
    rows = styled_rows(picture) if picture else []
    max_rows = max(height - 1, 1)
    if picture and (len(rows) > max_rows or any(row.cell_len > width for row in rows)):
        keys = f"cut from {picture.width}x{picture.height} · {keys}"
    top = Text(f" {heading}", "reverse")
    top.truncate(max(width - len(keys) - 3, width // 2), overflow="ellipsis", pad=True)
    top.append(f"  {keys} ")
    return Text("\n", no_wrap=True, overflow="crop").join([top, *rows[-max_rows:]])
