"""The files in which two sides differ, and whether any trial put those changes before the model."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Literal

from pydantic import Field

from panebench.analysis.sides import SideRun
from panebench.results.record import Row, SideFile
from panebench.text import FRONT_MATTER
from panebench.values import FileRole, Value


class FileChange(Value):
    path: str
    role: FileRole
    item: str = Field(description="Its name in `exposure`. Empty for hooks and settings.")
    kind: Literal["added", "deleted", "changed"]
    is_tried: bool = Field(description="What differs reached the model, or it is no text for the model.")
    before: str | None = Field(exclude=True)  # None: the record lacks the text
    after: str | None = Field(exclude=True)


def find_file_changes(
    a: SideRun, b: SideRun, rows_a: Sequence[Row], rows_b: Sequence[Row]
) -> list[FileChange]:
    """List the files that differ, by role. The counted ones of these rows are the evidence.

    An edited file comes before the others of its role, since it may be the one that imports them.
    """
    if a.side.files is None or b.side.files is None:
        return []
    rows_a, rows_b = ([row for row in rows if row.is_counted] for rows in (rows_a, rows_b))
    files, changes = a.side.files | b.side.files, []
    for path in sorted(files):
        old, new, file = a.side.files.get(path), b.side.files.get(path), files[path]
        if (old and old.hash) == (new and new.hash):
            continue
        before, after = _text_of(a, old), _text_of(b, new)
        if file.role is FileRole.OTHER:
            is_tried = True
        elif file.role is FileRole.SERVER:
            is_tried = _is_server_tried(file.item, a, b, [*rows_a, *rows_b])
        elif not file.hash:  # it removes a task's own file, which we never saw
            is_tried = any(not row.borrowed or row.borrowed.parted_at for row in rows_b)
        elif old and new:
            is_tried = _is_edit_tried(path, before, after, rows_a, rows_b)
        else:
            is_tried = any(path in row.unsent_lines for row in (*rows_a, *rows_b))
        is_added = new.hash and not (old and old.hash) if new else not file.hash
        kind: Literal["added", "deleted", "changed"] = "changed" if new and new.hash else "deleted"
        kind = "added" if is_added else kind
        changes.append(
            FileChange(
                path=path,
                role=file.role,
                item=file.item,
                kind=kind,
                is_tried=is_tried,
                before=before,
                after=after,
            )
        )
    return sorted(changes, key=lambda change: (list(FileRole).index(change.role), change.kind != "changed"))


def _text_of(run: SideRun, file: SideFile | None) -> str | None:
    return run.record.texts.get(file.hash) if file else ""


def _is_server_tried(item: str, a: SideRun, b: SideRun, rows: Iterable[Row]) -> bool:
    """Return whether a server was called. If only one side has it, the offer of its tools is a change too."""
    states = {row.exposure.get(item) for row in rows}
    is_on_both = all(any(file.item == item for file in (run.side.files or {}).values()) for run in (a, b))
    return "used" in states or ("offered" in states and not is_on_both)


def _is_edit_tried(
    path: str, before: str | None, after: str | None, rows_a: Sequence[Row], rows_b: Sequence[Row]
) -> bool:
    """Return whether B's model got a new line of the file, or got it without a line that A's had got."""
    unsent_a, unsent_b = (
        {r.unsent_lines[path] for r in rows if path in r.unsent_lines} for rows in (rows_a, rows_b)
    )
    if before is None or after is None or before == after:  # we cannot tell which lines differ
        return () in unsent_b
    heads = [head and head[0] for head in map(FRONT_MATTER.match, (before, after))]
    if heads[0] != heads[1] and unsent_a:  # a new description may be why B never used it
        return True
    removed, added = set[int](), set[int]()
    old, new = before.split("\n"), after.split("\n")
    for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            removed.update(range(a + 1, b + 1))
            added.update(range(c + 1, d + 1))
    # Blank lines count only if nothing else differs.
    written = [
        {n for n in numbers if lines[n - 1].strip()} for numbers, lines in ((removed, old), (added, new))
    ]
    removed, added = written if any(written) else (removed, added)
    return _was_sent(added, unsent_b) or (bool(unsent_b) and _was_sent(removed, unsent_a))


def _was_sent(numbers: set[int], trials: Iterable[Sequence[tuple[int, int]]]) -> bool:
    """Return whether one of these lines was sent in some trial, given the ranges that each did not send."""
    return any(numbers.difference(*(range(first, last + 1) for first, last in unsent)) for unsent in trials)
