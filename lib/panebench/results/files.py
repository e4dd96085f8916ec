"""Reads and writes run records, and replaces files so that none is ever half written."""

import json
import os
import re
import secrets
import sys
from pathlib import Path

from pydantic import ValidationError

from panebench.errors import RigError, UsageError
from panebench.results.record import FORMAT, Record, Side
from panebench.text import one_line

DATED = re.compile(r"run-\d{8}-\d{6}-\d{3}-\d+\.json")  # the name that we give a record
_STREAM_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")


def split_reference(reference: str | Path) -> tuple[Path, str | None]:
    """Split RECORD or RECORD:SIDE into a path and a side's name. Both can hold a colon."""
    text = str(reference)
    for at, character in enumerate(text):
        if character == ":" and os.path.isfile(text[:at]) and not os.path.exists(text):
            return Path(text[:at]), text[at + 1 :]
    return Path(text), None


def read_record(reference: str | Path) -> Record:
    """Read one of our records or one of hack-house's, whole or for one side. Either way it has its sides."""
    path, name = split_reference(reference)
    record = _read_record_file(path)
    if name is None:
        return record
    sides = {record.name_of(side): side for side in record.sides}
    if name not in sides:
        raise UsageError(f'{path}: has no side "{one_line(name)}". It has {one_line(", ".join(sides))}.')
    return record.model_copy(update={"sides": (sides[name],), "rows": tuple(record.rows_of(sides[name]))})


def try_read_record(path: Path) -> Record | None:
    """Return the run record in this file, or None if it holds none that we can read."""
    try:
        return _read_record_file(path)
    except UsageError:
        return None


def _read_record_file(path: Path) -> Record:
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not a run record: it is not JSON ({error}).") from None
    if not isinstance(data, dict) or not isinstance(data.get("rows"), list):
        raise UsageError(f'{path}: not a run record: it has no "rows".')
    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise UsageError(f"{path}: format {data['format']} is from a newer panebench. Upgrade to read it.")
    try:
        return _with_inferred_sides(Record.model_validate(data))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path}: not a run record: {where}: {first['msg']}.") from None


def _with_inferred_sides(record: Record) -> Record:
    """Give a record that lists no sides one for each agent and model in its rows."""
    if record.sides:
        return record
    agent = record.agent or ("hack-house" if record.format is None else "")
    rows = tuple(
        row.model_copy(update={"agent": row.agent or agent, "model": row.model or record.model})
        for row in record.rows
    )
    names = dict.fromkeys((row.agent, row.model) for row in rows) or {(agent, record.model): None}
    sides = tuple(Side(agent=agent, model=model) for agent, model in names)
    return record.model_copy(update={"agent": agent, "rows": rows, "sides": sides})


def write_record(record: Record, path: Path) -> None:
    replace_file(path, record.model_dump_json(indent=1) + "\n")


def is_stream(path: Path) -> bool:
    """Return whether the path is a pipe, a device or a descriptor, which must not be replaced."""
    return path.exists() and (not path.is_file() or str(path.parent) in _STREAM_FOLDERS)


def is_standard_output(path: Path | None) -> bool:
    return str(path) in ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def holds_data(path: Path) -> bool:
    """Return whether writing to this path would destroy something."""
    return path.exists() and not is_stream(path) and path.stat().st_size > 0


def _append_to_stream(stream: Path, text: str) -> None:
    """Append through our own descriptor, if it is one: a second one would not move the first's offset."""
    name = {"stdout": "1", "stderr": "2"}.get(stream.name, stream.name)
    is_ours = name.isdecimal() and str(stream.parent) in _STREAM_FOLDERS
    sys.stdout.flush()
    with open(int(name) if is_ours else stream, "a", encoding="utf-8", closefd=not is_ours) as file:
        file.write(text)


def replace_file(path: Path, text: str) -> None:
    """Write all of the text or leave the file as it was. A stream keeps what it already holds."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if is_stream(path):
            _append_to_stream(path, text)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(text, encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RigError(f"{path}: cannot be written: {error.strerror}.") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file of the store, which other threads and runs may be writing too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(8)}")
    partial.write_bytes(data)
    partial.replace(path)
