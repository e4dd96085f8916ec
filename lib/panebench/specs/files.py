"""The `files` of specs and profiles: by path, either text or `{from: PATH}`."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, GetPydanticSchema, PlainSerializer, ValidationInfo, WithJsonSchema
from pydantic_core import core_schema

from panebench.errors import UsageError
from panebench.specs.fields import PLACEHOLDER, SCALAR, check_length
from panebench.specs.sources import FileKind, Source, locate, read_source
from panebench.specs.yaml_document import MAX_BYTES, MAX_SPEC_VALUES, Document, Node, read_document

Files = Mapping[str, str | Source]
Overlay = Mapping[str, str | Source | None]  # the files of a profile or a side, where None removes one

_FROM = {
    "type": "object",
    "properties": {"from": {"type": "string", "description": "A file or folder beside this file."}},
    "required": ["from"],
    "additionalProperties": False,
}


def _content(value: Any, info: ValidationInfo) -> str | Source:
    """The context is the document that states the value, and so owns its path."""
    if isinstance(value, str):
        if "\0" in value:
            raise ValueError("it holds a NUL. For a binary file, write {from: PATH}")
        return value
    text = value.get("from") if isinstance(value, dict) and len(value) == 1 else None
    if not (text and isinstance(text, str)) or "\0" in text:
        raise ValueError("write {from: PATH}, or the file's text in single quotes or after |")
    document = info.context
    assert isinstance(document, Document)
    path = locate(text, document.path)
    if path not in document.sources:  # `defaults` may give one folder to every task
        document.sources[path] = read_source(path)
    return document.sources[path]


def _for_keys(content: str | Source) -> Any:
    return content if isinstance(content, str) else {"from": content.digest}


Content = Annotated[
    str | Source,
    GetPydanticSchema(lambda *_: core_schema.with_info_plain_validator_function(_content)),
    PlainSerializer(_for_keys, return_type=Any),
    WithJsonSchema({"anyOf": [SCALAR, _FROM]}),
]


def _target(path: str) -> str:
    check_length(path)
    if path.startswith(("/", "~")) or ".." in path.split("/") or not path.strip():
        raise ValueError("it is not inside the working directory. Name a file or folder under it")
    if PLACEHOLDER.search(path) or not path.isprintable():
        raise ValueError("it holds a placeholder or a line break. Write the path as it is")
    return path


def _placeable(typed: Files) -> Files:
    files = {posixpath.normpath(path): content for path, content in typed.items()}
    if len(files) < len(typed):
        raise ValueError("two of its paths name the same place. Keep one")
    if "." in files and not (isinstance(files["."], Source) and files["."].is_folder):
        raise ValueError('"." is the working directory, so it takes {from: FOLDER}')
    for path, content in typed.items():
        if path.endswith("/") and not (isinstance(content, Source) and content.is_folder):
            raise ValueError(f'"{path}" names a folder, so it takes {{from: FOLDER}}. Add the file\'s name')
    for clash in find_clashes(files):
        raise ValueError(clash)
    return files


TaskFiles = Annotated[dict[Annotated[str, AfterValidator(_target)], Content], AfterValidator(_placeable)]


def sources_of(*tables: Overlay) -> list[Source]:
    return [content for files in tables for content in files.values() if isinstance(content, Source)]


def stored_in(files: Overlay, folder: Path) -> dict[str, str | Source | None]:
    """The same files, read from a folder that holds each under its hash."""
    return {
        path: each.stored_in(folder) if isinstance(each, Source) else each for path, each in files.items()
    }


def copied_sources(files: Iterable[tuple[str, str | Source | None]]) -> list[tuple[str, Source]]:
    """In the order of placing: a path before those under it. Text comes after them all."""
    found = [(posixpath.normpath(path), each) for path, each in files if isinstance(each, Source)]
    return sorted(found, key=lambda pair: (pair[0] != ".", pair[0]))


def top_paths(files: Files) -> list[str]:
    """The paths that hold all the files, none under another. Those of "." are what its folder holds."""
    paths = set(files) - {"."}
    if isinstance(whole := files.get("."), Source):
        paths |= {member.name for member in whole.members[1:] if "/" not in member.name}
    return sorted(path for path in paths if not paths.intersection(parent_paths(path)))


def parent_paths(path: str) -> list[str]:
    """The outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def unwiped_paths(wipe: Collection[str], *tables: Files) -> list[str]:
    """The paths that hold files and are not under `wipe`."""
    paths = (path for files in tables for path in top_paths(files))
    return [path for path in paths if not any(each in wipe for each in (path, *parent_paths(path)))]


def exposures(files: Files, hidden: Files) -> list[str]:
    """A warning for each hidden source that `files` copies too. That may be meant, to undo edits."""
    return [
        f'the agent can read "{path}" of verify_files, since "{shown}" of files copies it too.'
        for path, source in copied_sources(hidden.items())
        for shown, other in copied_sources(files.items())
        if source.path.is_relative_to(other.path) or other.path.is_relative_to(source.path)
    ]


def find_clashes(files: Overlay) -> Iterator[str]:
    """Why a path cannot be placed among the others. None may lead through a link, which could go anywhere."""
    if len(files) < 2:
        return
    forms: dict[str, FileKind] = {}
    texts = sorted(posixpath.normpath(path) for path, each in files.items() if isinstance(each, str))
    layers = [
        (path, [(m.name, m.kind) for m in source.members]) for path, source in copied_sources(files.items())
    ]
    for top, members in (*layers, *((path, [("", FileKind.FILE)]) for path in texts)):
        wanted = [(parent, FileKind.FOLDER) for parent in parent_paths(top)]
        wanted += [(f"{top}/{name}".removeprefix("./") if name else top, form) for name, form in members]
        for path, form in wanted:
            there = forms.get(path)
            if there and (
                FileKind.LINK in (there, form) or (there is FileKind.FOLDER) != (form is FileKind.FOLDER)
            ):
                what = FileKind.FILE if there is FileKind.PROGRAM else there
                yield f'"{top}" cannot be placed, since another entry makes "{path}" a {what}'
                break
            forms[path] = form


_FROM_KEY = re.compile(rb"""\bfrom["']?\s*:""")


def without_fixtures(files: Sequence[Path]) -> list[Path]:
    """Less each YAML file that another names with `from`, and each task.toml of a folder that one names."""
    named = {path for file in files if file.suffix != ".toml" for path in _named_by(file)}

    def is_fixture(file: Path) -> bool:
        return any(os.path.realpath(path) in named for path in (file, file.parent))

    return [file for file in files if not (named and is_fixture(file))]


def _named_by(file: Path) -> set[str]:
    """What is wrong with the file is left to its reader, as is a `from` that names the file itself."""
    with suppress(UsageError, OSError):
        is_readable = file.is_file() and file.stat().st_size <= MAX_BYTES
        if is_readable and _FROM_KEY.search(file.read_bytes().replace(b"\0", b"")):  # UTF-16 has NULs
            document = read_document(file, MAX_SPEC_VALUES)
            with document.within_time_limit():
                named = {os.path.realpath(file.parent / text) for text in set(_copied(document.root))}
            return named - {os.path.realpath(file), os.path.realpath(file.parent)}
    return set()


def _copied(root: Node) -> Iterator[str]:
    """Yield the PATH of each `{from: PATH}` in a spec."""
    top = _fields(root)
    listed = top["tasks"].value if "tasks" in top else []
    for task in (top.get("defaults"), *(listed if isinstance(listed, list) else ())):
        for table in (_fields(_fields(task).get(name)) for name in ("files", "verify_files")):
            for node in filter(None, (_fields(content).get("from") for content in table.values())):
                if isinstance(node.value, str) and "\0" not in node.value:
                    yield node.value


def _fields(node: Node | None) -> dict[str, Node]:
    return node.value if node and isinstance(node.value, dict) else {}
