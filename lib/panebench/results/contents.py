"""The contents of the files in snapshots, each stored once and named by its hash."""

import hashlib
import re
import secrets
from contextlib import suppress
from pathlib import Path

from panebench.errors import RigError

NAME = re.compile(r"[0-9a-f]{64}")
HALF_WRITTEN = re.compile(rf"{NAME.pattern}\.[0-9a-f]{{16}}")


class Damaged(RigError):
    """A snapshot is not as it was stored."""


class Contents:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, data: bytes) -> str:
        """A damaged copy is replaced."""
        path = self.folder / hashlib.sha256(data).hexdigest()
        with suppress(OSError):
            if path.read_bytes() == data:
                return path.name
        self.folder.mkdir(parents=True, exist_ok=True)
        written = path.with_suffix(f".{secrets.token_hex(8)}")
        written.write_bytes(data)
        written.replace(path)
        return path.name

    def read(self, name: str) -> bytes:
        with suppress(OSError):
            if NAME.fullmatch(name):
                data = (self.folder / name).read_bytes()
                if hashlib.sha256(data).hexdigest() == name:
                    return data
        raise Damaged("a file of its snapshot is missing from the store, or damaged")
