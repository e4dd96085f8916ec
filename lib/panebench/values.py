"""The base class of the values that are read from or written to a file, and functions on JSON data."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    # Validators are built on first use, so a command pays only for the formats that it reads.
    model_config = ConfigDict(frozen=True, defer_build=True)


def digest(data: object) -> str:
    """Return a stable 128-bit hash of JSON data."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def objects(items: object) -> list[dict[str, Any]]:
    """Return the JSON objects in a list. Anything that is not a list has none."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
