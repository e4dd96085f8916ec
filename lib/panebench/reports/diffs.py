"""The files that an agent changed, as bounded and printable diffs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from panebench.reports.wording import reveal_hidden, safe_name
from panebench.results.attempt import Change, Changes, FileState
from panebench.text import counted

MAX_FILES, MAX_LINES, _MAX_FILE_LINES, _MAX_COLUMNS = 200, 3000, 400, 1000
_MAX_COMPARED = 2000  # lines between the first and the last that differ: difflib takes quadratic time
_CONTEXT = 3
_TOOL_FOLDER = re.compile(r"(.*?/(?:\.[^/]+|__pycache__|node_modules|site-packages))/", re.DOTALL)
_MAX_TOOL_CHANGES = 10  # changes in such a folder, as .git or an agent's own, before it gets just one line
Kind = Literal["added", "deleted", "changed"]
Sign = Literal[" ", "+", "-", "\\"]  # the last starts a remark on the line before, as in `diff`


@dataclass(frozen=True)
class Hunk:
    header: str  # @@ -1,3 +1,4 @@
    lines: tuple[tuple[Sign, str], ...]


@dataclass(frozen=True)
class FileDiff:
    path: str
    kind: Kind
    note: str = ""  # what the hunks cannot say: a folder, a link, a mode, binary content
    hunks: tuple[Hunk, ...] = ()
    cut_lines: int = 0  # that follow the hunks


def make_diffs(changes: Changes) -> tuple[tuple[FileDiff, ...], str]:
    """Return the diffs, and what they leave out. Tools' folders come last, so that they crowd nothing out."""
    by_folder: dict[str, list[Change]] = {"": []}
    parents = {change.path.rpartition("/")[0] for change in changes.files}
    for change in changes.files:
        if change.before or change.path not in parents:  # a new folder shows in the files that it holds
            folder = _TOOL_FOLDER.match(change.path)
            by_folder.setdefault(folder[1] if folder else "", []).append(change)
    crowded = {path: len(held) for path, held in by_folder.items() if path and len(held) > _MAX_TOOL_CHANGES}
    listed = [change for folder, held in by_folder.items() if folder not in crowded for change in held]
    diffs, lines_left = [], MAX_LINES
    for change in listed[:MAX_FILES]:
        diffs.append(_diff_file(change, min(lines_left, _MAX_FILE_LINES)))
        lines_left -= sum(len(hunk.lines) for hunk in diffs[-1].hunks)
    more = len(listed) - len(diffs) + sum(list(crowded.values())[MAX_FILES:])
    for path, count in list(crowded.items())[:MAX_FILES]:
        diffs.append(FileDiff(safe_name(path), "changed", f"a folder with {count:,} changes, not shown"))
    cut = f"Not shown: {counted(more, 'more changed file')}." if more else ""
    return tuple(diffs), reveal_hidden(f"{changes.note} {cut}".strip())


def _diff_file(change: Change, lines_left: int) -> FileDiff:
    """Return one file's diff, cut after so many lines."""
    before, after = change.before, change.after
    old, new = (state.text if state and state.form == "file" else "" for state in (before, after))
    hunks, cut = [], 0
    for header, lines in () if old is None or new is None else _find_hunks(old, new):
        if shown := lines[:lines_left]:
            hunks.append(Hunk(header, tuple((sign, _printable_line(line)) for sign, line in shown)))
        lines_left -= len(shown)
        cut += len(lines) - len(shown)
    kind: Kind = "changed" if before and after else "added" if after else "deleted"
    note = _describe_change(before, after, has_lines=bool(hunks or cut))
    return FileDiff(safe_name(change.path), kind, note, tuple(hunks), cut)


def _describe_change(before: FileState | None, after: FileState | None, *, has_lines: bool) -> str:
    """Say what a diff's lines cannot: a change of a file's kind or mode, or that it is binary or empty."""
    if not (before and after):
        state = before or after
        return _describe_file(state) if state else ""
    was, now = (_describe_file(state, has_mode=False) for state in (before, after))
    notes = [f"{was or 'a text file'} → {now or 'a text file'}" if was != now else now]
    if before.mode != after.mode and before.form == after.form:
        notes.append(f"mode {before.mode & 0o7777:o} → {after.mode & 0o7777:o}")
    return ", ".join(filter(None, notes)) or ("" if has_lines else "the same text")


def _describe_file(state: FileState, *, has_mode: bool = True) -> str:
    """Say what is special about a file, which is nothing for one of plain text."""
    if state.form == "link":
        return f"a link to {safe_name(state.link)}"
    if state.form != "file":
        return "a folder" if state.form == "folder" else "a special file"
    content = f"{state.size:,} bytes, not shown" if state.text is None else "" if state.text else "empty"
    return ", ".join(filter(None, [content, "executable" if has_mode and state.mode & 0o111 else ""]))


def _printable_line(line: str) -> str:
    more = len(line) - _MAX_COLUMNS
    return reveal_hidden(line if more <= 0 else f"{line[:_MAX_COLUMNS]} [… {more:,} characters cut …]")


def _find_hunks(before: str, after: str) -> Iterator[tuple[str, list[tuple[Sign, str]]]]:
    """Yield the header and the lines of each hunk of the unified diff of two texts."""
    old, new = (re.findall("[^\n]*\n|[^\n]+", text) for text in (before, after))  # only a newline ends a line
    start = max(0, _common_prefix_length(old, new) - _CONTEXT)
    end = max(0, _common_prefix_length(old[start:][::-1], new[start:][::-1]) - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups: Sequence[Sequence[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if old == new:
        return
    if len(old) * len(new) <= _MAX_COMPARED**2:
        groups = list(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    for group in groups:
        lines: list[tuple[Sign, str]] = []
        for tag, a, b, c, d in group:
            if tag == "equal":
                lines += _with_sign(" ", old[a:b])
            else:
                lines += _with_sign("-", old[a:b]) + _with_sign("+", new[c:d])
        first, last = group[0], group[-1]
        removed, added = _format_range(start, first[1], last[2]), _format_range(start, first[3], last[4])
        yield f"@@ -{removed} +{added} @@", lines


def _common_prefix_length(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _with_sign(sign: Sign, lines: Sequence[str]) -> list[tuple[Sign, str]]:
    signed = [(sign, line.removesuffix("\n")) for line in lines]
    if lines and not lines[-1].endswith("\n"):
        signed.append(("\\", " No newline at end of file"))
    return signed


def _format_range(offset: int, first: int, end: int) -> str:
    """Give lines `first` to `end`, counted from `offset`, as a hunk's header does."""
    return f"{offset + first + (end > first)},{end - first}"
