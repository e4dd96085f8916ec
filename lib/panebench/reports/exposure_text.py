"""Says in a few lines which instruction files, skills and MCP servers reached the model, for every format."""

from collections.abc import Iterator, Mapping, Sequence

from panebench.reports.wording import format_names
from panebench.results.record import ExposureCount, Row
from panebench.text import counted
from panebench.values import FileRole

_MAX_LINES, _MAX_NAMES = 8, 3
_PREFIXED = (FileRole.SKILL, FileRole.SERVER)  # an item's name starts with one of these, or is a path


def describe_counts(counts: Mapping[str, ExposureCount]) -> list[str]:
    """Return a line for each item, the most used first. Of many, those with equal counts share one."""
    groups: dict[tuple[object, ...], list[str]] = {}
    for item, count in sorted(counts.items(), key=lambda pair: (-pair[1].used, -pair[1].offered)):
        key = (item,) if len(counts) <= _MAX_LINES else (_split(item)[0], count)
        groups.setdefault(key, []).append(item)
    shown = list(groups.values())[:_MAX_LINES]
    lines = [f"{_name_items(items)}: {_format_count(items[0], counts[items[0]])}" for items in shown]
    if more := len(counts) - sum(map(len, shown)):
        lines.append(f"and {more} more, used in no more trials. The record has all.")
    return lines


def describe_row(row: Row) -> Iterator[str]:
    """Yield what one trial used, what it was only offered and what it never saw."""
    for state in ("used", "offered", "unseen"):
        by_role: dict[str, list[str]] = {}
        for item in (item for item, found in row.exposure.items() if found == state):
            by_role.setdefault(_split(item)[0], []).append(item)
        most = 20 if state == "used" else _MAX_NAMES
        if by_role:
            yield f"{state}: {'; '.join(_name_items(items, most) for items in by_role.values())}"
    for path, ranges in row.unsent_lines.items():
        spans = [str(first) if first == last else f"{first} to {last}" for first, last in ranges]
        if spans:
            yield f"lines of {format_names([path])} that were not sent: {format_names(spans, 6)}"


def _split(item: str) -> tuple[str, str]:
    """Return the word for an item's kind, which a file does without, and its name."""
    role = next((role for role in _PREFIXED if item.startswith(f"{role} ")), "")
    return role, item.removeprefix(f"{role} ")


def _name_items(items: Sequence[str], most: int = _MAX_NAMES) -> str:
    """Name some items of one kind, as in "skills a, b, c and 37 more"."""
    role, names = _split(items[0])[0], [_split(item)[1] for item in items]
    return f"{role}{'s' if role and len(items) > 1 else ''} {format_names(names, most)}".lstrip()


def _format_count(item: str, count: ExposureCount) -> str:
    trials = counted(count.trials, "trial")
    if not count.offered:
        return f"unseen in {count.trials} of {trials}"
    if count.used == count.offered and not _split(item)[0]:
        return f"used in {count.used} of {trials}"
    return f"offered in {count.offered} of {trials}, used in {count.used}"
