"""Reads a profile's file and those that it extends, checks each as it was typed, and merges them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from panebench.agents.profile import KINDS, Profile
from panebench.errors import UsageError, did_you_mean
from panebench.specs.fields import PLACEHOLDER
from panebench.specs.shell import find_flaw, find_syntax_errors
from panebench.specs.yaml_document import Document, Node, read_document
from panebench.specs.yaml_validation import has_value, validate_fields

SHIPPED = Path(os.path.abspath(__file__)).parent / "profiles"
_MERGED = ("env", "files")
_WITH_PATHS = ("harness", "build", "mount")
_NOT_FILLED = (*_WITH_PATHS, "install", "labels", "version", "name", "extends")
_NULLS = ("null", "Null", "NULL", "~")


@dataclass(frozen=True)
class ProfileFile:
    """One file of a profile, before merging. Only the fields that it states mean anything in `profile`."""

    document: Document
    fields: Mapping[str, Node]
    profile: Profile

    @property
    def folder(self) -> Path:
        return Path(os.path.abspath(self.document.path.parent))

    def format_problem(self, field: str, cause: str) -> str:
        """Return the cause, after the file and line of that field."""
        return f"{self.document.location(self.fields[field].field_start)}: {cause}"


@dataclass(frozen=True)
class MergedProfile:
    """A profile with all that it extends. It remembers the file, and so the folder, of each field."""

    profile: Profile
    files: Sequence[ProfileFile]  # its own, then those that it extends
    over: Sequence[ProfileFile]  # a side's additions
    stated_in: Mapping[str, ProfileFile]  # for each field, the nearest file that has it
    folders: Mapping[str, Path]  # for {{here}}, and for {{here_1}} and so on if there are more
    path_folders: tuple[Path, ...]  # those that its paths are relative to, if there are several

    @property
    def harness_folder(self) -> Path:
        """Return the folder that `harness` is relative to."""
        return self.stated_in["harness"].folder if self.profile.harness else self.folders["here"]

    def error(self, field: str, cause: str) -> UsageError:
        """Return an error that names the file and line of that field."""
        return UsageError(self.stated_in[field].format_problem(field, cause))


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("[!.]*.yaml"))


def find_profile(reference: str, folder: Path = Path()) -> Path:
    """Return the path of a profile, given a shipped one's name or a path from `folder`."""
    names = shipped_names()
    path = SHIPPED / f"{reference}.yaml" if reference in names else folder / os.path.expanduser(reference)
    if os.path.isfile(path):
        return path
    if os.path.isfile(f"{path}.yaml"):
        hint = f' Did you mean "{reference}.yaml"?'
    elif "==" in reference:
        packaged = did_you_mean(reference.partition("==")[0], names)
        hint = f" NAME==VERSION is for --agent and a side's agent, with a name that ships.{packaged}"
    else:
        hint = did_you_mean(reference, names) or f" These ship: {', '.join(names)}."
    raise UsageError(f'"{reference}" is neither a profile that ships nor a file.{hint}')


def read_profile_files(path: Path) -> list[ProfileFile]:
    """Read and check a file, then the one that it extends, and so on."""
    documents = [read_document(path)]
    while base := _find_extended(documents):
        documents.append(read_document(base))
    fields = [_top_fields(document) for document in documents]
    idle = next((stated["idle"] for stated in fields if "idle" in stated), None)
    files = []
    for document, stated in zip(documents, fields, strict=True):
        # One file of them all has to state `idle`: the nearest that names it, or else the first.
        needs_idle = stated.get("idle") is idle if idle else document is documents[0]
        if profile := _validate(document, stated, {} if needs_idle else {"idle": "unused"}):
            files.append(ProfileFile(document, stated, profile))
    if problems := [problem for document in documents for problem in document.problems]:
        raise UsageError("\n".join(problems))
    return files


def read_layer(document: Document, fields: Mapping[str, Node], what: str) -> ProfileFile | None:
    """Read fields of a profile that stand in a sides file. Their problems are added to the document."""
    fields = {name: node for name, node in fields.items() if has_value(node)}
    profile = _validate(document, fields, {"idle": "unused"}, what) if fields else None
    return ProfileFile(document, fields, profile) if profile else None


def _find_extended(documents: list[Document]) -> Path | None:
    """Return the path of the file that the last document extends, if it extends one."""
    document = documents[-1]
    node = _top_fields(document).get("extends")
    if node is None or not has_value(node):
        return None
    offset = node.field_start
    if not isinstance(node.value, str):
        raise document.fatal_error(offset, '"extends" takes one name or file.')
    try:
        path = find_profile(node.value, document.path.parent)
    except UsageError as error:
        raise document.fatal_error(offset, f'"extends": {error}') from None
    if ".." in path.parts:  # after a link, ".." is not the folder that the text suggests
        real, plain = path.parent.resolve(), Path(os.path.normpath(path.parent))
        path = (plain if plain.resolve() == real else real) / path.name
    for number, earlier in enumerate(documents):
        if earlier.path.samefile(path):
            circle = " extends ".join(str(each.path) for each in (*documents[number:], earlier))
            raise document.fatal_error(offset, f'"extends" goes in a circle: {circle}. Remove one of them.')
    return path


def _top_fields(document: Document) -> dict[str, Node]:
    fields = document.root.value
    if not isinstance(fields, dict):
        raise document.fatal_error(document.root.start, 'a profile needs fields, "idle:" at least.')
    return {name: node for name, node in fields.items() if not name.startswith("x-")}


def _validate(
    document: Document, fields: Mapping[str, Node], defaults: Mapping[str, str], what: str = "this profile"
) -> Profile | None:
    """Turn one file's fields into a profile and check its snippets. Problems are added to the document."""
    profile = validate_fields(document, document.root, fields, Profile, KINDS, what, defaults)
    if not profile:
        return None
    snippets = {name: fields.get(name) for name in ("install", "build", "command")}
    if "approval" in fields:
        snippets["approval.command"] = fields["approval"].fields.get("command")
    with document.within_time_limit():
        for name, node in snippets.items():
            if not (node and isinstance(node.value, str)):
                continue
            text, start = node.value, node.field_start
            if name == "command" and not text.strip():  # else we would type into the user's live pane
                document.add_problem(start, '"command" is empty. Write one, or remove the field to attach.')
            elif problem := find_flaw(text, is_check=False):
                document.add_problem(start, f'"{name}": {problem}')
            elif document.path.parent != SHIPPED and (complaint := find_syntax_errors([text]).get(text)):
                document.add_problem(start, f'"{name}" has a shell syntax error, on {complaint}.')
    entries = fields["files"].fields if profile.files else {}
    removed = [path for path, node in entries.items() if not node.style and node.value in _NULLS]
    if removed:  # an unquoted `null` becomes None, which takes that file away
        return profile.model_copy(update={"files": profile.files | dict.fromkeys(removed)})
    return profile


def load_profile(path: Path, over: Sequence[ProfileFile] = ()) -> MergedProfile:
    """Read a profile and merge it with those that it extends. A side's additions, in `over`, come first."""
    own = read_profile_files(path)
    files = [*over, *own]
    stated_in = {name: file for file in reversed(files) for name in file.fields}
    parts = list(_effective_values(files, stated_in))
    with_paths = [stated_in[name] for name, value, _ in parts if name in _WITH_PATHS and value]
    filled = [(value, file) for name, value, file in parts if name not in _NOT_FILLED]
    with_here = [file for value, file in filled if _rename_here(value, "elsewhere") != value]
    folders = list(dict.fromkeys(file.folder for file in (*with_paths, *with_here))) or [own[0].folder]
    names = {folder: f"here_{number}" if number else "here" for number, folder in enumerate(folders)}
    values: dict[str, Any] = {name: {} for name in _MERGED}
    for name, value, file in parts:
        if name not in _NOT_FILLED and names.get(file.folder, "here") != "here":
            value = _rename_here(value, names[file.folder])
        values[name] = values[name] | value if name in _MERGED else value
    if _is_approval_outdated(files, stated_in):
        del values["approval"]
    profile = own[0].profile.model_copy(update=values)
    if _is_portable_outdated(profile, files, stated_in):
        profile = profile.model_copy(update={"portable": ""})
    if problems := [*_locate_conflicts(profile, files), *_find_version_conflict(files)]:
        raise UsageError("\n".join(problems))
    by_name = {name: folder for folder, name in names.items()}
    path_folders = (*folders, *(file.folder for file in with_paths)) if len(folders) > 1 else ()
    return MergedProfile(profile, own, over, stated_in, by_name, path_folders)


def _is_approval_outdated(files: Sequence[ProfileFile], stated_in: Mapping[str, ProfileFile]) -> bool:
    """Return whether an inherited `approval.command` would start another agent than `command` does."""
    command, approval = stated_in.get("command"), stated_in.get("approval")
    if not (command and command.profile.command and approval and approval.profile.has_approval_command):
        return False
    return files.index(command) < files.index(approval)


def _is_portable_outdated(
    profile: Profile, files: Sequence[ProfileFile], stated_in: Mapping[str, ProfileFile]
) -> bool:
    """Return whether an inherited `portable` is void, since a nearer file installs or adds to it."""
    if not profile.portable:
        return False
    nearer = files[: files.index(stated_in["portable"])]
    adding = (file.profile.model_copy(update={"portable": profile.portable}) for file in nearer)
    return any("install" in file.fields for file in nearer) or any(one.adds_to_portable for one in adding)


def _effective_values(
    files: Sequence[ProfileFile], stated_in: Mapping[str, ProfileFile]
) -> Iterator[tuple[str, Any, ProfileFile]]:
    """Yield the field, value and file of each value that no nearer file replaces."""
    for name in dict.fromkeys((*_WITH_PATHS, *Profile.model_fields)):
        if name in _MERGED:
            owners = {key: file for file in reversed(files) for key in getattr(file.profile, name)}
            for key, file in owners.items():
                yield name, {key: getattr(file.profile, name)[key]}, file
        elif name in stated_in and name not in ("name", "extends"):
            yield name, getattr(stated_in[name].profile, name), stated_in[name]


def _locate_conflicts(profile: Profile, files: Sequence[ProfileFile]) -> Iterator[str]:
    """Yield each conflict, at the nearest file whose value causes it, or else that has the field."""
    for name, cause in profile.find_conflicts():
        for file in files:
            alone = profile.model_copy(update={name: getattr(file.profile, name)})
            if name in file.fields and (name, cause) in alone.find_conflicts():
                yield file.format_problem(name, cause)
                break
        else:
            yield next(file for file in files if name in file.fields).format_problem(name, cause)


def _find_version_conflict(files: Sequence[ProfileFile]) -> Iterator[str]:
    """Report a `version` that differs from the one for which the effective `install` was written."""
    installer = next((file for file in files if "install" in file.fields), None)
    if not (installer and installer.profile.install):
        return
    at = files.index(installer)
    claimed = next((file for file in files[:at] if "version" in file.fields), None)
    installed = next((file.profile.version for file in files[at:] if "version" in file.fields), "")
    if claimed and claimed.profile.version not in ("", installed):
        yield claimed.format_problem(
            "version",
            f'"version" is only a label: the "install" of {installer.document.path.name} would still install '
            f'{installed or "the same agent"}. Add an "install" for {claimed.profile.version}, '
            'or remove "version".',
        )


def _rename_here(value: Any, name: str) -> Any:
    """Return the value with the placeholder `name` in place of each {{here}}."""
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda match: f"{{{{{name}}}}}" if match[1] == "here" else match[0], value)
    if isinstance(value, tuple):
        return tuple(_rename_here(item, name) for item in value)
    if isinstance(value, dict):
        return {_rename_here(key, name): _rename_here(item, name) for key, item in value.items()}
    if isinstance(value, BaseModel):
        stated = {field: getattr(value, field) for field in value.model_fields_set}
        return value.model_copy(update=_rename_here(stated, name))
    return value
