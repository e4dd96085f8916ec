"""The files that an agent changed, as bounded and printable diffs. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

from panebench.reports.wording import printable_name, reveal_hidden
from panebench.results.attempt import Change, Changes, FileState
from panebench.text import counted

MOST_FILES, MOST_LINES, MOST_LINES_OF_A_FILE, MOST_COLUMNS = 200, 3000, 400, 1000
_MOST_COMPARED = 2000  # lines between the first and the last that differ: difflib takes quadratic time
_CONTEXT = 3
_OF_A_TOOL = re.compile(r"(.*?/(?:\.[^/]+|__pycache__|node_modules|site-packages))/", re.DOTALL)
_MOST_OF_A_TOOL = 10  # changes in such a folder, as .git or an agent's own, before it gets just one line

Sign = Literal[" ", "+", "-", "\\"]  # the last starts a remark on the line before, as in `diff`


@dataclass(frozen=True)
class Hunk:
    header: str  # @@ -1,3 +1,4 @@
    lines: tuple[tuple[Sign, str], ...]


@dataclass(frozen=True)
class FileDiff:
    path: str
    kind: Literal["added", "deleted", "changed"]
    note: str = ""  # what the hunks cannot say: a folder, a link, a mode, binary content
    hunks: tuple[Hunk, ...] = ()
    cut_lines: int = 0  # that follow the hunks


def diffs_of(changes: Changes) -> tuple[tuple[FileDiff, ...], str]:
    """The diffs, and what they leave out. Tools' folders come last, so that they crowd nothing out."""
    by_folder: dict[str, list[Change]] = {"": []}
    for change in _without_parents(changes.files):
        folder = _OF_A_TOOL.match(change.path)
        by_folder.setdefault(folder[1] if folder else "", []).append(change)
    crowded = {
        folder: len(held) for folder, held in by_folder.items() if folder and len(held) > _MOST_OF_A_TOOL
    }
    listed = [change for folder, held in by_folder.items() if folder not in crowded for change in held]
    diffs, room = [], MOST_LINES
    for change in listed[:MOST_FILES]:
        diffs.append(diff := _diff(change, min(room, MOST_LINES_OF_A_FILE)))
        room -= sum(len(hunk.lines) for hunk in diff.hunks)
    more = len(listed) - len(diffs) + sum(list(crowded.values())[MOST_FILES:])
    for path, count in list(crowded.items())[:MOST_FILES]:
        diffs.append(FileDiff(printable_name(path), "changed", f"a folder with {count:,} changes, not shown"))
    cut = f"Not shown: {counted(more, 'more changed file')}." if more else ""
    return tuple(diffs), reveal_hidden(f"{changes.note} {cut}".strip())


def _without_parents(changes: Sequence[Change]) -> list[Change]:
    """That a folder is new goes without saying, if a file in it is."""
    parents = {change.path.rpartition("/")[0] for change in changes}
    return [change for change in changes if change.before or change.path not in parents]


def _diff(change: Change, room: int) -> FileDiff:
    before, after = change.before, change.after
    texts = [state.text if state and state.form == "file" else "" for state in (before, after)]
    hunks, cut = [], 0
    for header, lines in _hunks(*map(_lines, texts)) if None not in texts else ():
        if shown := lines[:room]:
            hunks.append(Hunk(header, tuple((sign, _shown(line)) for sign, line in shown)))
        room, cut = room - len(shown), cut + len(lines) - len(shown)
    kind: Literal["added", "deleted", "changed"] = (
        "changed" if before and after else "added" if after else "deleted"
    )
    return FileDiff(
        printable_name(change.path), kind, _note(before, after, bool(hunks or cut)), tuple(hunks), cut
    )


def _note(before: FileState | None, after: FileState | None, has_lines: bool) -> str:
    if not (before and after):
        state = before or after
        return _described(state) if state else ""
    was, now = (_described(state, has_mode=False) for state in (before, after))
    notes = [f"{was or 'a text file'} → {now or 'a text file'}" if was != now else now]
    if before.mode != after.mode and before.form == after.form:
        notes.append(f"mode {before.mode & 0o7777:o} → {after.mode & 0o7777:o}")
    return ", ".join(filter(None, notes)) or ("" if has_lines else "the same text")


def _described(state: FileState, *, has_mode: bool = True) -> str:
    """Nothing for a plain text file."""
    if state.form != "file":
        return {"folder": "a folder", "link": f"a link to {printable_name(state.link)}"}.get(
            state.form, "a special file"
        )
    content = f"{state.size:,} bytes, not shown" if state.text is None else "" if state.text else "empty"
    return ", ".join(filter(None, [content, "executable" if has_mode and state.mode & 0o111 else ""]))


def _lines(text: str | None) -> list[str]:
    """With their ends. Only a newline ends one."""
    *whole, last = (text or "").split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)


def _shown(line: str) -> str:
    more = len(line) - MOST_COLUMNS
    return reveal_hidden(line if more <= 0 else f"{line[:MOST_COLUMNS]} [… {more:,} characters cut …]")


def _hunks(old: list[str], new: list[str]) -> Iterator[tuple[str, list[tuple[Sign, str]]]]:
    start = max(0, _shared(old, new) - _CONTEXT)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups: Sequence[Sequence[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if old == new:
        return
    if len(old) * len(new) <= _MOST_COMPARED**2:
        groups = list(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    for group in groups:
        lines: list[tuple[Sign, str]] = []
        for tag, a, b, c, d in group:
            lines += (
                _signed(" ", old[a:b]) if tag == "equal" else _signed("-", old[a:b]) + _signed("+", new[c:d])
            )
        first, last = group[0], group[-1]
        yield f"@@ -{_span(start, first[1], last[2])} +{_span(start, first[3], last[4])} @@", lines


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    """How many lines they start with."""
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _signed(sign: Sign, lines: Sequence[str]) -> list[tuple[Sign, str]]:
    signed = [(sign, line.removesuffix("\n")) for line in lines]
    return (
        [*signed, ("\\", " No newline at end of file")] if lines and not lines[-1].endswith("\n") else signed
    )


def _span(offset: int, first: int, end: int) -> str:
    return f"{offset + first + (end > first)},{end - first}"
