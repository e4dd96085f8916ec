"""The `files` of specs and profiles, which give each path either its text or `{from: PATH}`.

This module validates them, orders them for placing, and tells the files that specs copy from other specs.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, GetPydanticSchema, PlainSerializer, ValidationInfo, WithJsonSchema
from pydantic_core import core_schema

from panebench.errors import UsageError
from panebench.specs.fields import PLACEHOLDER, SCALAR, check_path_length, object_schema
from panebench.specs.sources import FileKind, Source, locate, read_source
from panebench.specs.yaml_document import MAX_BYTES, MAX_SPEC_VALUES, Document, Node, read_document

Files = Mapping[str, str | Source]
Overlay = Mapping[str, str | Source | None]  # the files of a profile or a side, where None removes one

FROM = object_schema({"from": {"type": "string", "description": "A file or folder beside this file."}})


def parse_content(value: Any, info: ValidationInfo) -> str | Source:
    """Return a file's text, or read what its `from` names, relative to the document being validated."""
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


Content = Annotated[
    str | Source,
    GetPydanticSchema(lambda *_: core_schema.with_info_plain_validator_function(parse_content)),
    PlainSerializer(lambda one: one if isinstance(one, str) else {"from": one.digest}, return_type=Any),
    WithJsonSchema({"anyOf": [SCALAR, FROM]}),
]


def _check_target_path(path: str) -> str:
    check_path_length(path)
    if path.startswith(("/", "~")) or ".." in path.split("/") or not path.strip():
        raise ValueError("it is not inside the working directory. Name a file or folder under it")
    if PLACEHOLDER.search(path) or not path.isprintable():
        raise ValueError("it holds a placeholder or a line break. Write the path as it is")
    return path


def _normalize_files(typed: Files) -> Files:
    """Return the files by their normal paths. Raise if they cannot all be placed."""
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


TaskFiles = Annotated[
    dict[Annotated[str, AfterValidator(_check_target_path)], Content], AfterValidator(_normalize_files)
]


def sources_of(*tables: Overlay) -> list[Source]:
    """Return each `{from: PATH}` in these tables of files."""
    return [content for files in tables for content in files.values() if isinstance(content, Source)]


def stored_in(files: Overlay, folder: Path) -> dict[str, str | Source | None]:
    """Return the same files, to be read from a folder that holds each under its hash."""
    moved = dict(files)
    for path, source in files.items():
        if isinstance(source, Source):
            members = (m._replace(origin=f"{folder}/{m.content}") if m.origin else m for m in source.members)
            moved[path] = replace(source, members=tuple(members))
    return moved


def copied_sources(files: Iterable[tuple[str, str | Source | None]]) -> list[tuple[str, Source]]:
    """Return each `{from: PATH}` with its target, in the order to place them: outer paths first."""
    found = [(posixpath.normpath(path), each) for path, each in files if isinstance(each, Source)]
    return sorted(found, key=lambda pair: (pair[0] != ".", pair[0]))


def top_paths(files: Files) -> list[str]:
    """Return the outermost paths that the files take up. For ".", those are what its folder holds."""
    paths = set(files) - {"."}
    if isinstance(whole := files.get("."), Source):
        paths |= {member.name for member in whole.members[1:] if "/" not in member.name}
    return sorted(path for path in paths if not paths.intersection(parent_paths(path)))


def parent_paths(path: str) -> list[str]:
    """Return the folders above a relative path, the outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]


def find_clashes(files: Overlay) -> Iterator[str]:
    """Yield why a path cannot be placed among the others. None may lead through a link, or replace one."""
    if len(files) < 2:
        return
    kinds: dict[str, FileKind] = {}
    copies = copied_sources(files.items())
    entries = [(path, [(one.name, one.kind) for one in source.members]) for path, source in copies]
    texts = sorted(posixpath.normpath(path) for path, each in files.items() if isinstance(each, str))
    for top, members in entries + [(path, [("", FileKind.FILE)]) for path in texts]:
        wanted = [(parent, FileKind.FOLDER) for parent in parent_paths(top)]
        wanted += [(f"{top}/{name}".removeprefix("./") if name else top, kind) for name, kind in members]
        for path, kind in wanted:
            there = kinds.get(path)
            mixes_with_folder = (there is FileKind.FOLDER) != (kind is FileKind.FOLDER)
            if there and (FileKind.LINK in (there, kind) or mixes_with_folder):
                what = FileKind.FILE if there is FileKind.PROGRAM else there
                yield f'"{top}" cannot be placed, since another entry makes "{path}" a {what}'
                break
            kinds[path] = kind


_FROM_KEY = re.compile(rb"""\bfrom["']?\s*:""")


def without_fixtures(files: Sequence[Path]) -> list[Path]:
    """Drop the files that are a task's data and no spec: another names them, or their folder, in `from`."""
    copied = {path for file in files if file.suffix != ".toml" for path in _paths_copied_by(file)}
    if not copied:  # as in a large set of Harbor tasks, whose real paths are slow to find
        return list(files)
    return [file for file in files if copied.isdisjoint(map(os.path.realpath, (file, file.parent)))]


def _paths_copied_by(file: Path) -> set[str]:
    """Return the real paths that a spec names in `from`. Its errors are found when it is loaded."""
    with suppress(UsageError, OSError):
        is_readable = file.is_file() and file.stat().st_size <= MAX_BYTES
        if is_readable and _FROM_KEY.search(file.read_bytes().replace(b"\0", b"")):  # UTF-16 has NULs
            document = read_document(file, MAX_SPEC_VALUES)
            with document.within_time_limit():
                named = {os.path.realpath(file.parent / text) for text in _find_from_paths(document.root)}
            return named - {os.path.realpath(file), os.path.realpath(file.parent)}
    return set()


def _find_from_paths(root: Node) -> set[str]:
    """Return the PATH of each `{from: PATH}` in a spec."""
    listed = root.fields["tasks"].value if "tasks" in root.fields else []
    tasks = [root.fields.get("defaults"), *(listed if isinstance(listed, list) else ())]
    tables = [task.fields.get(name) for task in tasks if task for name in ("files", "verify_files")]
    paths = [content.fields.get("from") for table in tables if table for content in table.fields.values()]
    return {path.value for path in paths if path and isinstance(path.value, str) and "\0" not in path.value}
