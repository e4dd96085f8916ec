"""`schema`: the JSON Schemas of our files."""

import json
from typing import Any

from panebench.agents.profile import Profile
from panebench.commands.call import Call
from panebench.errors import UsageError, did_you_mean
from panebench.plan.sides import SideFields
from panebench.results.record import Record
from panebench.specs.task import Task

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_ANCHORS: dict[str, Any] = {"patternProperties": {"^x-": {}}}  # fields that only hold anchors


def main(call: Call) -> int:
    schemas = {
        "spec": spec_schema(),
        "profile": _DIALECT | Profile.model_json_schema() | _ANCHORS,
        "sides": sides_schema(),
        "record": _DIALECT | Record.model_json_schema(),
    }
    if call.operands and (name := call.operands[0]) not in schemas:
        raise UsageError(
            f'there is no schema "{name}".{did_you_mean(name, schemas)} Use spec, profile, sides or record.'
        )
    print(as_json(schemas[call.operands[0]] if call.operands else schemas), end="")
    return 0


def spec_schema() -> dict[str, Any]:
    fields = Task.model_json_schema()
    del fields["required"]  # `defaults` or a merged anchor may give any of them
    inner = fields.pop("$defs")
    del inner["Step"]["required"]
    for model in (fields, inner["Step"], inner["Check"]):
        model["properties"]["<<"] = {}
    fields["properties"]["tier"] |= {
        "enum": [*(tiers := fields["properties"]["tier"]["enum"]), *map(str.title, tiers)]
    }
    return _DIALECT | {
        "title": "panebench spec",
        "type": "object",
        "properties": {
            "category": {"type": "string", "description": "Default: the file's stem."},
            "defaults": {
                "$ref": "#/$defs/task",
                "description": "Any task field, for each task of this file.",
            },
            "tasks": {"type": "array", "items": {"$ref": "#/$defs/task"}},
        },
        **_ANCHORS,
        "required": ["tasks"],
        "additionalProperties": False,
        "$defs": {"task": fields, **inner},
    }


def sides_schema() -> dict[str, Any]:
    profile, fields = Profile.model_json_schema(), SideFields.model_json_schema()
    fields["properties"] |= {name: profile["properties"][name] for name in ("env", "files")} | {"<<": {}}
    side = {"anyOf": [{"$ref": "#/$defs/side"}, {"type": "null"}]}
    return _DIALECT | {
        "title": "panebench sides",
        "type": "object",
        "properties": {
            "defaults": side | {"description": "Any field of a side, for each of them."},
            "sides": {"type": "object", "additionalProperties": side, "description": "The baseline first."},
        },
        **_ANCHORS,
        "required": ["sides"],
        "additionalProperties": False,
        "$defs": profile.get("$defs", {}) | {"side": fields},
    }


def as_json(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"
