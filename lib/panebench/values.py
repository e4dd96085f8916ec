"""The base class of the values that are read from or written to a file, and functions on JSON data."""

import hashlib
import json
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class FileRole(StrEnum):
    """What a file of a side is to its agent. Each value is also the word that reports use."""

    INSTRUCTIONS = "instructions"
    SKILL = "skill"
    SERVER = "MCP server"
    OTHER = "other"


class Value(BaseModel):
    # Validators are built on first use, so a command pays only for the formats that it reads.
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def try_read(cls, path: Path) -> Self | None:
        """Return the value in a JSON file, or None if that is missing or damaged."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return None


def digest(data: object) -> str:
    """Return a stable 128-bit hash of JSON data."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def parse_json(data: bytes | bytearray | str) -> Any:
    """Return the value of JSON text, or None if it is not JSON."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def objects(items: object) -> list[dict[str, Any]]:
    """Return the JSON objects in a list. Anything that is not a list has none."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def as_dict(value: object) -> dict[str, Any]:
    """Return a JSON object as it is, and an empty one for any other value."""
    return value if isinstance(value, dict) else {}
