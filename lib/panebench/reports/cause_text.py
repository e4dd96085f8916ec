"""Failures by cause, in the words that the terminal, Markdown and the HTML report share."""

import re
import shlex
from collections.abc import Callable, Sequence

from rich.console import Console

from panebench.analysis.causes import FailureGroup, group_failures
from panebench.reports.console import Lines, max_width
from panebench.reports.wording import format_names, safe_line, safe_name
from panebench.results.record import Record, Row
from panebench.text import counted

TITLE = "Failures by cause"
MOST_SHOWN = 5  # groups in a terminal, and on the page before the rest is unfolded
_MAX_CAUSE = 200  # characters
_MAX_SIDE_NAME = 16


def describe_cause(group: FailureGroup) -> str:
    return safe_line(group.cause, _MAX_CAUSE)


def name_tasks(group: FailureGroup) -> str:
    return format_names(group.tasks, 3, lambda task: safe_line(task, 60))


def describe_rest(groups: Sequence[FailureGroup]) -> str:
    """Count the groups that are left out, and their failures."""
    failures = sum(len(group.rows) for group in groups)
    return f"{counted(len(groups), 'more cause')}, with {counted(failures, 'failure')}"


def format_show_command(group: FailureGroup, show: Sequence[str], is_stored: Callable[[Row], bool]) -> str:
    """Return the command that shows one of the group's trials, or "" if there is none to show."""
    # A record may come from anyone, and those of hack-house's runner have no ids.
    ids = (row.trial for row in group.examples if re.fullmatch(r"\w+", row.trial) and is_stored(row))
    return next((shlex.join([*show, trial]) for trial in ids), "")


def print_causes(
    record: Record, show: Sequence[str], is_stored: Callable[[Row], bool], console: Console
) -> None:
    """Print the largest groups with a count for each side. A single failure needs no grouping."""
    groups = group_failures([record.rows_of(side) for side in record.sides])
    if sum(len(group.rows) for group in groups) < 2:
        return
    lines = Lines(console)
    lines.title(TITLE)
    names = [safe_line(record.name_of(side), _MAX_SIDE_NAME) for side in record.sides]
    names = names if len(names) > 1 else [""]
    widths = [max_width([name, str(len(groups[0].rows))]) for name in names]
    if any(names):
        lines.add((_align(names, widths), "dim"))
    for group in groups[:MOST_SHOWN]:
        counts = _align([str(len(rows)) for rows in group.by_side], widths)
        lines.hanging([(f"{counts}  ", "")], f"{name_tasks(group)}: {describe_cause(group)}", most=2)
        if command := format_show_command(group, show, is_stored):
            lines.add(" " * (len(counts) + 2), (safe_name(command), "cyan"))
    if rest := groups[MOST_SHOWN:]:
        lines.add((f"  and {describe_rest(rest)}. `report --html` lists all.", "dim"))
    lines.print()


def _align(cells: Sequence[str], widths: Sequence[int]) -> str:
    """Put each cell at the right of its column."""
    padded = (" " * (width + 2 - max_width([cell])) + cell for cell, width in zip(cells, widths, strict=True))
    return "".join(padded)
