"""`init`, `schema` and `agents`: what helps to start a project and to write its files."""

import json
from pathlib import Path
from typing import Any

import panebench
from panebench.agents.agent import SHIPPED, read_profile, shipped_names
from panebench.agents.profile import Profile
from panebench.errors import UsageError, did_you_mean
from panebench.flags import COMMANDS, Call
from panebench.results.record import Record
from panebench.specs.task import Task

DODO = '''"""The specs become doit tasks. Try `doit list`, `doit run --model oracle` and `doit help`."""

from panebench.engine import task_trials  # noqa: F401
'''
CONFIG = """# Defaults for flags go here, such as: model = qwen2.5:3b
[GLOBAL]
loader = panebench

[LOADER]
panebench = panebench.engine.plugin:Loader

[COMMAND]
""" + "".join(f"{name} = panebench.engine.plugin:Command\n" for name in COMMANDS)
_IGNORED = "/results/*\n!/results/baseline-*.json\n__pycache__/\n"
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_ANCHORS: dict[str, Any] = {"patternProperties": {"^x-": {}}}  # fields that only hold anchors


def init(call: Call) -> int:
    """A file that exists is never overwritten."""
    folder = Path(call.operands[0] if call.operands else ".").expanduser()
    if any(path.exists() and not path.is_dir() for path in (folder, folder / "specs")):
        raise UsageError(f"{folder} or its specs is a file. Name a folder.")
    package = Path(panebench.__file__).parent
    core = package / "core-suite" if (package / "core-suite").is_dir() else package.parents[1] / "specs"
    files = {"dodo.py": DODO, "doit.cfg": CONFIG, ".gitignore": _IGNORED}
    files |= {f"specs/{path.name}": path.read_text(encoding="utf-8") for path in sorted(core.glob("*.yaml"))}
    files["specs/spec.schema.json"] = _as_json(_spec_schema())
    (folder / "specs").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        path = folder / name
        if not path.exists() and not path.is_symlink():
            path.write_text(text, encoding="utf-8")
            print(f"wrote {path}")
        elif name in ("dodo.py", "doit.cfg") and not (path.is_file() and b"panebench" in path.read_bytes()):
            print(
                f"kept  {path}, which is not ours. Use `panebench` in place of `doit` here, or add:\n{text}"
            )
        else:
            print(f"kept  {path}")
    print("Next, in that folder: doit run --model oracle")
    return 0


def _spec_schema() -> dict[str, Any]:
    fields = Task.model_json_schema()
    del fields["required"]  # `defaults` or a merged anchor may give any of them
    fields["properties"]["<<"] = {}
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
        "$defs": {"task": fields},
    }


def _as_json(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def schema(call: Call) -> int:
    schemas = {
        "spec": _spec_schema(),
        "profile": _DIALECT | Profile.model_json_schema() | _ANCHORS,
        "record": _DIALECT | Record.model_json_schema(),
    }
    if call.operands and (name := call.operands[0]) not in schemas:
        raise UsageError(
            f'there is no schema "{name}".{did_you_mean(name, schemas)} Use spec, profile or record.'
        )
    print(_as_json(schemas[call.operands[0]] if call.operands else schemas), end="")
    return 0


def agents(_: Call) -> int:
    print(f"{'agent':<18}{'version tried':<15}how it runs")
    for name in shipped_names():
        profile = read_profile(SHIPPED / f"{name}.yaml")[0]
        how = f"launched {'on the host' if profile.runs_in == 'host' else 'in the container'}"
        version = profile.version or (panebench.__version__ if profile.harness else "none")
        print(f"{name:<18}{version:<15}{how if profile.command else 'attached'}")
    print(f"\nTheir files, to copy and change: {SHIPPED}")
    return 0
