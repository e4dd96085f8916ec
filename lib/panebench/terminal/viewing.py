"""A picture of a pane, taken with no client attached: so no key can reach it, and its size stays."""

from dataclasses import dataclass

from panebench.terminal.tmux import Address, PaneLost, Tmux


@dataclass(frozen=True)
class Picture:
    rows: tuple[str, ...]  # with the escape codes of their colours
    width: int
    height: int


def picture_of(address: Address) -> Picture | None:
    """None if the pane has gone."""
    size = ("display-message", "-p", "-t", address.pane, "#{pane_width} #{pane_height}")
    try:
        first, *rows = Tmux(address.socket)(*size, ";", "capture-pane", "-p", "-e", "-t", address.pane)
        width, height = map(int, first.split())
    except (PaneLost, ValueError):
        return None
    return Picture(tuple(rows), width, height)
