"""The file or folder under ablation: its sections, the trials that have only some, and its shortened copy."""

import codecs
import math
import os
import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from panebench.ablation.markdown_sections import split_markdown
from panebench.ablation.places import Place
from panebench.agents.command_files import SCRIPT_SUFFIXES
from panebench.agents.file_edit import FileEdit
from panebench.agents.harness import escape_bytes
from panebench.agents.inventory import Placed, take_inventory
from panebench.agents.settings import SETTINGS_SUFFIXES
from panebench.errors import RigError, UsageError
from panebench.host.file_names import check_distinct
from panebench.plan.trial import Trial
from panebench.results.record import Exposure, Row
from panebench.specs.sources import FileKind, Member
from panebench.text import counted, one_line
from panebench.trials.exposure import with_exposure
from panebench.values import FileRole

MAX_SECTIONS = 50
_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class Section:
    """A section of a Markdown file, or an entry of a folder."""

    title: str
    name: str  # of the entry. Empty in a file.
    contents: Mapping[str, bytes]  # by path. A section of a file has a made-up one.

    @property
    def tokens(self) -> int:
        """A rough estimate of the size of its text."""
        size = sum(len(data) for data in self.contents.values() if b"\0" not in data)
        return math.ceil(size / _BYTES_PER_TOKEN)


@dataclass(frozen=True)
class Subject:
    """FILE, as one side's agent gets it. Sections go by their positions, counted from 0."""

    name: str  # as typed
    place: Place
    members: Sequence[Member]
    head: bytes | None  # what precedes a file's first section. None for a folder.
    sections: Sequence[Section]

    @classmethod
    def read(cls, name: str, place: Place) -> "Subject":
        """Split FILE into its sections. Raise unless it has at least two, and not too many."""
        members, shown = place.members(), one_line(name)
        file = next((one for one in members if not one.name and one.kind is not FileKind.FOLDER), None)
        head, sections = (
            _split_file(shown, place.path, file) if file else (None, _split_folder(place, members))
        )
        found = f"{shown} has {counted(len(sections), 'section')}"
        if len(sections) < 2:
            advice = (
                "Give it headings, such as ## Testing." if file else "A folder's sections are its entries."
            )
            raise UsageError(
                f"{found}, and ablate needs two. {advice} To test it whole, use run --decide with two sides."
            )
        if len(sections) > MAX_SECTIONS:
            advice = "Group them under higher headings." if file else "Group them in folders."
            raise UsageError(f"{found}, and the limit is {MAX_SECTIONS}. {advice}")
        return cls(name, place, members, head, sections)

    def trial_with(self, trial: Trial, kept: Collection[int]) -> Trial:
        """Return the trial with only these sections. With all of them it is the trial of a plain run."""
        return trial if len(kept) == len(self.sections) else self.place.edited(trial, self._edit(kept))

    def _edit(self, kept: Collection[int]) -> FileEdit:
        if self.head is None:
            return FileEdit(removed=frozenset(s.name for at, s in enumerate(self.sections) if at not in kept))
        parts = (data for at in sorted(kept) for data in self.sections[at].contents.values())
        return FileEdit(self.head + b"".join(parts))

    def find_exposure(self, row: Row, exchange: bytes, prompts: Sequence[str]) -> tuple[Exposure, ...]:
        """Say of each section how far it got in a trial, had or not. Empty if no model call can be read."""
        found = with_exposure(row.model_copy(update={"exposure": {}}), self._inventory, exchange, prompts)
        if not found.exposure:
            return ()
        states = {file.path: found.exposure.get(file.item, "unseen") for file in self._inventory}
        is_file_offered = states.get(self.place.path, "unseen") != "unseen"

        def state_of(section: Section) -> Exposure:
            if not found.unsent_lines.keys().isdisjoint(section.contents):
                return "used"
            is_offered = any(states.get(path, "unseen") != "unseen" for path in section.contents)
            return "offered" if is_offered or is_file_offered else "unseen"

        return tuple(map(state_of, self.sections))

    @cached_property
    def _inventory(self) -> list[Placed]:
        """List what to look for in model calls. Each section of a file counts as an instruction file."""
        contents = {path: data for section in self.sections for path, data in section.contents.items()}
        files = take_inventory(contents, None, ())
        if self.head is not None:
            files += take_inventory({self.place.path: self.head}, None, ())
        return [file if file.item else replace(file, role=FileRole.INSTRUCTIONS) for file in files]

    def write_shortened(self, kept: Collection[int], record: Path) -> Path:
        """Write FILE with only these sections beside the record, under a name that nothing has yet."""
        edit, name = self._edit(kept), posixpath.basename(self.place.path).lstrip(".")
        infixes = chain([""], (f"{number}-" for number in count(2)))
        paths = (record.with_name(f"{record.stem}-{infix}{name}") for infix in infixes)
        path = next(path for path in paths if not os.path.lexists(path))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if edit.data is None:
                _write_folder(path, [one for one in self.members if not edit.removes(one.name)])
            else:
                with path.open("xb") as file:
                    file.write(edit.data)
        except OSError as error:
            raise RigError(f"{path}: cannot be written: {error.strerror}.") from None
        return path


def _split_file(shown: str, path: str, file: Member) -> tuple[bytes, list[Section]]:
    """Return what precedes a Markdown file's first section, and its sections."""
    if file.kind is FileKind.LINK:
        raise UsageError(f"{shown} is a link to {one_line(file.content)}. Name that file.")
    if path.endswith((*SCRIPT_SUFFIXES, *SETTINGS_SUFFIXES)):
        raise UsageError(f"{shown} is a script or a settings file. Name a Markdown file or a folder.")
    data = file.read()
    if b"\0" in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(f"{shown} is not UTF-8 text, so an agent cannot read it. Save it as that.")
    head, found = split_markdown(data)
    return head, [Section(one.title, "", {f"\0section {at}.md": one.data}) for at, one in enumerate(found)]


def _split_folder(place: Place, members: Sequence[Member]) -> list[Section]:
    """Return a section for each entry of a folder. Hidden ones, such as .gitkeep, always stay."""
    files = {one.name: one.read() for one in members if one.kind in (FileKind.FILE, FileKind.PROGRAM)}
    entries: dict[str, dict[str, bytes]] = {
        one.name.partition("/")[0]: {} for one in members if one.kind is not FileKind.FOLDER
    }
    for name, data in {**place.linked_contents(), **files}.items():
        entries[name.partition("/")[0]][f"{place.path}/{name}"] = data
    shown = sorted(name for name in entries if not name.startswith("."))
    return [Section(one_line(escape_bytes(name)), name, entries[name]) for name in shown]


def _write_folder(top: Path, members: Sequence[Member]) -> None:
    """Make a new folder with these members. Links come last, so that nothing is written through one."""
    check_distinct((member.name for member in members), top.parent, RigError)
    top.mkdir()
    for member in sorted(members, key=lambda one: one.kind is FileKind.LINK):
        path = top / member.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if member.kind is FileKind.LINK:
            path.symlink_to(member.content)
        elif member.kind is not FileKind.FOLDER:
            path.write_bytes(member.read())
            path.chmod(member.mode)
