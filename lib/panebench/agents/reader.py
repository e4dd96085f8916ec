"""Reads a profile's file and those that it extends, each checked as it was typed."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from panebench.agents.profile import KINDS, Profile
from panebench.errors import UsageError, did_you_mean
from panebench.specs.shell import flaw, syntax_errors
from panebench.specs.yaml_document import Document, Node, read_document
from panebench.specs.yaml_validation import has_value, validate

SHIPPED = Path(os.path.abspath(__file__)).parent / "profiles"
_NULLS = ("null", "Null", "NULL", "~")


@dataclass(frozen=True)
class ProfileFile:
    """One file alone. Only the fields that it states mean anything in `profile`."""

    document: Document
    fields: Mapping[str, Node]
    profile: Profile

    @property
    def folder(self) -> Path:
        return Path(os.path.abspath(self.document.path.parent))

    def problem(self, field: str, cause: str) -> str:
        return f"{self.document.place(_start(self.fields[field]))}: {cause}"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def find_profile(reference: str, folder: Path = Path()) -> Path:
    """A shipped profile by its name, or any by its path from `folder`."""
    names = shipped_names()
    path = SHIPPED / f"{reference}.yaml" if reference in names else folder / os.path.expanduser(reference)
    if os.path.isfile(path):
        return path
    if os.path.isfile(f"{path}.yaml"):
        hint = f' Did you mean "{reference}.yaml"?'
    else:
        hint = did_you_mean(reference, names) or f" These ship: {', '.join(names)}."
    raise UsageError(f'"{reference}" is neither a profile that ships nor a file.{hint}')


def read_files(path: Path) -> list[ProfileFile]:
    """The file, then the one that it extends, and so on."""
    documents = [read_document(path)]
    while base := _base(documents):
        documents.append(read_document(base))
    fields = [_fields(document) for document in documents]
    idle = next((stated["idle"] for stated in fields if "idle" in stated), None)
    files = []
    for document, stated in zip(documents, fields, strict=True):
        # One file of them all has to state `idle`: the nearest that names it, or else the first.
        owes_idle = stated.get("idle") is idle if idle else document is documents[0]
        if profile := _validated(document, stated, {} if owes_idle else {"idle": "unused"}):
            files.append(ProfileFile(document, stated, profile))
    if problems := [problem for document in documents for problem in document.problems]:
        raise UsageError("\n".join(problems))
    return files


def read_layer(document: Document, fields: Mapping[str, Node], what: str) -> ProfileFile | None:
    """Fields of a profile that stand in another kind of file. Its problems are added to the document."""
    fields = {name: node for name, node in fields.items() if has_value(node)}
    profile = _validated(document, fields, {"idle": "unused"}, what) if fields else None
    return ProfileFile(document, fields, profile) if profile else None


def _base(documents: list[Document]) -> Path | None:
    """The file that the last of them extends."""
    document = documents[-1]
    node = _fields(document).get("extends")
    if node is None or not has_value(node):
        return None
    if not isinstance(node.value, str):
        raise document.failure(_start(node), '"extends" takes one name or file.')
    try:
        path = find_profile(node.value, document.path.parent)
    except UsageError as error:
        raise document.failure(_start(node), f'"extends": {error}') from None
    if ".." in path.parts:  # after a link, ".." is not the folder that the text suggests
        real, tidy = path.parent.resolve(), Path(os.path.normpath(path.parent))
        path = (tidy if tidy.resolve() == real else real) / path.name
    for number, earlier in enumerate(documents):
        if earlier.path.samefile(path):
            circle = " extends ".join(str(each.path) for each in (*documents[number:], earlier))
            raise document.failure(_start(node), f'"extends" goes in a circle: {circle}. Remove one of them.')
    return path


def _fields(document: Document) -> dict[str, Node]:
    fields = document.root.value
    if not isinstance(fields, dict):
        raise document.failure(document.root.start, 'a profile needs fields, "idle:" at least.')
    return {name: node for name, node in fields.items() if not name.startswith("x-")}


def _start(node: Node) -> int:
    return node.start if node.key_start is None else node.key_start


def _validated(
    document: Document, fields: Mapping[str, Node], defaults: Mapping[str, str], what: str = "this profile"
) -> Profile | None:
    profile = validate(document, document.root, fields, Profile, KINDS, what, defaults)
    snippets = {name: fields.get(name) for name in ("install", "build", "command")}
    if "approval" in fields and isinstance(approval := fields["approval"].value, dict):
        snippets["approval.command"] = approval.get("command")
    with document.within_time_limit():
        for name, node in snippets.items():
            if node and isinstance(text := node.value, str) and profile:
                start = _start(node)
                if name == "command" and not text.strip():  # else we would type into the user's live pane
                    document.refuse(start, '"command" is empty. Write one, or remove the field to attach.')
                elif problem := flaw(text, is_check=False):
                    document.refuse(start, f'"{name}": {problem}')
                elif document.path.parent != SHIPPED and (complaint := syntax_errors([text]).get(text)):
                    document.refuse(start, f'"{name}" has a shell syntax error, on {complaint}.')
    return _with_removals(profile, fields["files"]) if profile and profile.files else profile


def _with_removals(profile: Profile, files: Node) -> Profile:
    """Turn each entry of `files` that is an unquoted `null` into None, which takes that file away."""
    assert isinstance(files.value, dict)
    removed = [path for path, node in files.value.items() if not node.style and node.value in _NULLS]
    return profile.model_copy(update={"files": profile.files | dict.fromkeys(removed)})
