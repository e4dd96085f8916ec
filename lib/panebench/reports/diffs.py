"""The files that an agent changed, and those in which two sides differ, as bounded and printable diffs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from operator import attrgetter
from os.path import commonprefix
from typing import Literal

from pathspec import GitIgnoreSpec

from panebench.analysis.file_changes import FileChange
from panebench.reports.console import Lines
from panebench.reports.wording import reveal_hidden, safe_name
from panebench.results.attempt import MAX_ORIGINALS, Contents, DamagedSnapshot, Files, pair_entries
from panebench.sandbox.snapshot import MAX_ORIGINAL_BYTES, Entry
from panebench.text import counted

MAX_FILES, MAX_LINES, _MAX_FILE_LINES, _MAX_COLUMNS = 200, 3000, 400, 1000
_MAX_COMPARED = 2000  # lines between the first and the last that differ: difflib takes quadratic time
_CONTEXT = 3
_SIGN_STYLES = {"+": "green", "-": "red", " ": "", "\\": "dim"}
_TOOL_FOLDER = re.compile(r"(.*?/(?:\.[^/]+|__pycache__|node_modules|site-packages))/", re.DOTALL)
_MAX_TOOL_CHANGES = 10  # changes in such a folder, as .git, before it gets just one line
_MAX_TEXT_BYTES = 32 * 2**20  # of all files
_COMPARED = attrgetter("form", "mode", "uid", "gid", "size", "content")  # to touch a file is no change
_Change = tuple[str, Entry, Entry]  # a path, with what was there before and after
_Texts = dict[Entry, str]  # lacks the files that are binary, very large or not kept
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


def make_diffs(
    files: Files, contents: Contents, agent_state: Sequence[str] = ()
) -> tuple[tuple[FileDiff, ...], str]:
    """Return the diffs of what the agent changed after the first prompt, and a note on what they lack.

    `agent_state` has the patterns for the agent's own logs and state, which are left out.
    """
    changes = [(path, a, b) for path, a, b in pair_entries(files) if _COMPARED(a) != _COMPARED(b)]
    kinds = {path: _kind_of_change(a, b) for path, a, b in changes}
    parents = {path.rpartition("/")[0] for path, _, _ in changes}
    is_state = GitIgnoreSpec.from_lines(agent_state).match_file
    # A new folder shows in the files that it holds.
    changes = [(p, a, b) for p, a, b in changes if (a.form != "gone" or p not in parents) and not is_state(p)]
    texts, has_lost = _read_texts(changes, contents)
    listed, crowded = _set_tool_folders_apart(changes)
    diffs, lines_left = [], MAX_LINES
    for change in listed[:MAX_FILES]:
        diffs.append(_diff_file(*change, texts, min(lines_left, _MAX_FILE_LINES)))
        lines_left -= sum(len(hunk.lines) for hunk in diffs[-1].hunks)
    for path, count in crowded[:MAX_FILES]:
        note = f"a folder with {count:,} changes, not shown"
        diffs.append(FileDiff(safe_name(path), kinds.get(path, "changed"), note))
    notes = []
    if len(files.end.keys() - files.start.keys()) > MAX_ORIGINALS:
        notes.append("So many files changed that one of the image's may be shown as new.")
    if has_lost:
        notes.append("The store has lost the contents of some files.")
    if more := len(listed[MAX_FILES:]) + sum(count for _, count in crowded[MAX_FILES:]):
        notes.append(f"Not shown: {counted(more, 'more changed file')}.")
    return tuple(diffs), " ".join(notes)


def _kind_of_change(before: Entry, after: Entry) -> Kind:
    if before.form == "gone":
        return "added"
    return "deleted" if after.form == "gone" else "changed"


def _read_texts(changes: Sequence[_Change], contents: Contents) -> tuple[_Texts, bool]:
    """Read the changed text files, up to a limit on their size. Also return whether any content is lost."""
    texts, bytes_left, has_lost = {}, _MAX_TEXT_BYTES, False
    for entry in (entry for _, *both in changes for entry in both):
        if entry.form == "file" and entry.content and entry.size <= min(MAX_ORIGINAL_BYTES, bytes_left):
            bytes_left -= entry.size
            try:
                if b"\0" not in (data := contents.read(entry.content)):
                    texts[entry] = data.decode(errors="replace")
            except DamagedSnapshot:
                has_lost = True
    return texts, has_lost


def _set_tool_folders_apart(changes: Sequence[_Change]) -> tuple[list[_Change], list[tuple[str, int]]]:
    """Return the changes to list, those in tools' folders last, and such folders with too many to list."""
    by_folder: dict[str, list[_Change]] = {"": []}
    for path, before, after in changes:
        folder = _TOOL_FOLDER.match(path)
        by_folder.setdefault(folder[1] if folder else "", []).append((path, before, after))
    crowded = {path: len(held) for path, held in by_folder.items() if path and len(held) > _MAX_TOOL_CHANGES}
    listed = [change for folder, held in by_folder.items() if folder not in crowded for change in held]
    # The line of a crowded folder says that it was deleted.
    listed = [(path, a, b) for path, a, b in listed if path not in crowded or b.form != "gone"]
    return listed, list(crowded.items())


def _diff_file(path: str, before: Entry, after: Entry, texts: _Texts, lines_left: int) -> FileDiff:
    """Return one file's diff, cut after so many lines."""
    old, new = (texts.get(entry) if entry.form == "file" else "" for entry in (before, after))
    hunks, cut = _diff_texts(old, new, lines_left)
    if before.form == "gone":
        return FileDiff(safe_name(path), "added", _describe_file(after, new), hunks, cut)
    if after.form == "gone":
        return FileDiff(safe_name(path), "deleted", _describe_file(before, old), hunks, cut)
    was, now = _describe_file(before, old, has_mode=False), _describe_file(after, new, has_mode=False)
    notes = [now if was == now else f"{was or 'a text file'} → {now or 'a text file'}"]
    if before.mode != after.mode and (before.form == after.form or was == now):
        notes.append(f"mode {before.mode & 0o7777:o} → {after.mode & 0o7777:o}")
    note = ", ".join(filter(None, notes)) or ("" if hunks or cut else "the same text")
    return FileDiff(safe_name(path), "changed", note, hunks, cut)


def _diff_texts(old: str | None, new: str | None, lines_left: int) -> tuple[tuple[Hunk, ...], int]:
    """Return the hunks that fit in so many lines, and how many lines are cut. An unknown text gives none."""
    hunks, cut = [], 0
    for header, lines in () if old is None or new is None else _find_hunks(old, new):
        if shown := lines[:lines_left]:
            hunks.append(Hunk(header, tuple((sign, _printable_line(line)) for sign, line in shown)))
        lines_left -= len(shown)
        cut += len(lines) - len(shown)
    return tuple(hunks), cut


def diff_sides(changes: Sequence[FileChange], most_files: int, lines_left: int) -> tuple[list[FileDiff], str]:
    """Return the diffs of two sides' files, within these limits, and a note on those left out."""
    diffs = []
    for change in changes[:most_files]:
        share = lines_left if len(changes) == 1 else min(lines_left, max(lines_left // 2, 10))
        hunks, cut = _diff_texts(change.before, change.after, share)
        lines_left -= sum(len(hunk.lines) for hunk in hunks)
        is_known = change.before is not None and change.after is not None
        note = "only in a masked value, its line ends or its mode" if is_known else "its text is not recorded"
        diffs.append(FileDiff(safe_name(change.path), change.kind, "" if hunks or cut else note, hunks, cut))
    more = len(changes) - len(diffs)
    return diffs, f"…and {counted(more, 'more file')}." if more else ""


def add_diffs(lines: Lines, files: Sequence[FileDiff]) -> None:
    """Add the diffs to what a terminal is to show."""
    for file in files:
        remark = [(f"  ({file.note})", "dim")] if file.note else []
        lines.add(f"  {file.kind:<8}", (file.path, "bold"), *remark)
        for hunk in file.hunks:
            lines.add((f"    {hunk.header}", "cyan"))
            for sign, line in hunk.lines:
                lines.add((f"    {sign}{line}", _SIGN_STYLES[sign]))
        if file.cut_lines:
            lines.add((f"    [… {file.cut_lines:,} lines cut …]", "dim"))


def _describe_file(entry: Entry, text: str | None, *, has_mode: bool = True) -> str:
    """Say what is special about a file, which is nothing for one of plain text."""
    if entry.form == "link":
        return f"a link to {safe_name(entry.content)}"
    if entry.form != "file":
        return "a folder" if entry.form == "folder" else "a special file"
    content = f"{entry.size:,} bytes, not shown" if text is None else "" if text else "empty"
    return ", ".join(filter(None, [content, "executable" if has_mode and entry.mode & 0o111 else ""]))


def _printable_line(line: str) -> str:
    more = len(line) - _MAX_COLUMNS
    return reveal_hidden(line if more <= 0 else f"{line[:_MAX_COLUMNS]} [… {more:,} characters cut …]")


def _find_hunks(before: str, after: str) -> Iterator[tuple[str, list[tuple[Sign, str]]]]:
    """Yield the header and the lines of each hunk of the unified diff of two texts."""
    old, new = (re.findall("[^\n]*\n|[^\n]+", text) for text in (before, after))  # only a newline ends a line
    start = max(0, len(commonprefix([old, new])) - _CONTEXT)  # noqa: RUF071
    end = max(0, len(commonprefix([old[start:][::-1], new[start:][::-1]])) - _CONTEXT)  # noqa: RUF071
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


def _with_sign(sign: Sign, lines: Sequence[str]) -> list[tuple[Sign, str]]:
    """Put the sign before each line, and add `diff`'s remark if the last has no newline."""
    signed = [(sign, line.removesuffix("\n")) for line in lines]
    if lines and not lines[-1].endswith("\n"):
        signed.append(("\\", " No newline at end of file"))
    return signed


def _format_range(offset: int, first: int, end: int) -> str:
    """Give lines `first` to `end`, counted from `offset`, as a hunk's header does."""
    return f"{offset + first + (end > first)},{end - first}"
