"""`init` starts a project or joins a doit project. It overwrites no file.

`schema` prints the JSON Schemas of our files, one of which `init` writes.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import panebench
from panebench.agents.harness import STORE_FOLDERS
from panebench.agents.profile import Profile
from panebench.commands.args import Args, InitArgs
from panebench.commands.hints import program_name
from panebench.engine import ALL_SPECS, IMPORT_LINE
from panebench.engine.config import Config, read_config
from panebench.engine.project import dodo_name, uses_panebench
from panebench.errors import UsageError, did_you_mean
from panebench.plan.sides_file import SideFields
from panebench.results.record import Record
from panebench.run.next_step import format_next
from panebench.specs.task import Task
from panebench.text import one_line

_SUITES = {"core": "*.yaml", "extended": "extended/**/*", "conversation": "conversation/**/*"}
_NO_SUITE = "none"
_STARTER = Path(__file__).parent / "starter"
DODO, CONFIG, _IGNORED = ((_STARTER / name).read_text() for name in ("dodo.py", "doit.cfg", "gitignore"))
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_ANCHORS: dict[str, Any] = {"patternProperties": {"^x-": {}}}  # fields that only hold anchors


def main(args: InitArgs) -> int:
    folder = Path(args.operands[0] if args.operands else ".").expanduser()
    suites = [str(Path(name)) for name in args.suite]
    if _NO_SUITE in suites and len(suites) > 1:
        raise UsageError("--suite none copies no suite, so it cannot be given with others.")
    suites = [name for name in suites if name != _NO_SUITE]
    specs = _list_suite_files(folder, suites)
    for parent in sorted({parent for path in specs for parent in path.parents}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise UsageError(
                f"{parent} is a file, where the project needs a folder. Move it, or name another."
            )
    config = read_config(folder)
    dodo = folder / dodo_name(config)
    is_theirs = dodo.is_file() and not uses_panebench(dodo)
    gitignore, ignored = folder / ".gitignore", _lines_to_ignore(folder)
    files = {dodo: DODO, folder / "doit.cfg": CONFIG, gitignore: "\n".join([*ignored, ""]), **specs}
    additions = []  # what the user must add by hand to files of their own
    if is_theirs:
        alias = " as task_specs" if b"task_trials" in dodo.read_bytes() else ""
        additions.append(f"Add this line to {dodo}:\n\n{IMPORT_LINE}{alias}  # noqa: F401")
        additions.append(
            f"A bare `doit` then runs the specs with your own tasks, or only your default_tasks. "
            f"To run the specs alone, write `doit run {ALL_SPECS}`."
        )
    is_configured = str(config.get("COMMAND", {}).get("run", "")).startswith("panebench.")
    if not is_configured and (reason := _why_not_write_config(folder, config, is_theirs=is_theirs)):
        lines = CONFIG.partition("\n")[2].rstrip()
        additions.append(f"Add these lines to {folder / 'doit.cfg'}. {reason}\n\n{lines}")
        del files[folder / "doit.cfg"]
    for path, content in files.items():
        if path == gitignore and path.is_file() and not path.is_symlink():
            added = _append_missing_lines(path, ignored)
            print(f"added to {path}: {' '.join(added)}" if added else f"kept  {path}")
        elif path.exists() or path.is_symlink():
            print(f"kept  {path}")
        else:
            _create_file(path, content)
            print(f"wrote {path}")
    for addition in additions:
        print(f"\n{addition}")
    _print_next_step(folder, suites, is_joined=not additions)
    return 0


def _print_next_step(folder: Path, suites: Sequence[str], *, is_joined: bool) -> None:
    """Print the first command to type in the new project.

    `is_joined` is false if the user must still add our lines to their own dodo.py or doit.cfg.
    """
    program, change_folder = program_name(), ""
    if not folder.samefile("."):
        change_folder = f"cd {shlex.quote(str(folder))} && "
        program = os.path.abspath(program) if os.sep in program else program
    start = change_folder + shlex.quote(program)
    places = ",".join(dict.fromkeys("specs" if name == "core" else f"specs/{name}" for name in suites))
    flags = "--model oracle" if places == "specs" else f"--suite {places} --model oracle"
    if not is_joined:  # or the project's own tasks would run too, once it is
        flags = f"{ALL_SPECS} {flags}"
    if not suites:
        print("\nNo task was copied. You can also write tasks by hand, in specs/.")
        print(format_next("make tasks from the repository's commits", f"{start} from-git"))
        return
    if not is_joined:
        print("\n`panebench run` also works without those lines.")
    print(format_next("try each task with its own solution", f"{start} run {flags}"))


def _list_suite_files(folder: Path, suites: Sequence[str]) -> dict[Path, str | Path]:
    """Return the files to put under specs/, each with its text or with the shipped file to copy."""
    package = Path(panebench.__file__).parent
    shipped = package / "suites" if (package / "suites").is_dir() else package.parents[1] / "specs"
    sources: list[Path] = []
    for name in suites:
        if name not in _SUITES:
            choices = [*_SUITES, _NO_SUITE]
            hint = did_you_mean(name, choices) or f" Choose from {', '.join(choices)}."
            raise UsageError(f'--suite: no suite named "{one_line(name)}" ships.{hint}')
        sources += sorted(shipped.glob(_SUITES[name]))
    names = [path.relative_to(shipped) for path in sources if path.is_file()]
    # An installer compiles each *.py file, also among the fixtures.
    copies = {folder / "specs" / name: shipped / name for name in names if "__pycache__" not in name.parts}
    return {**copies, folder / "specs/spec.schema.json": as_json(spec_schema())}


def _lines_to_ignore(folder: Path) -> list[str]:
    """Return the lines for .gitignore. If results/ holds files of the project's own, they name only ours."""
    ours = [*STORE_FOLDERS, "run-*.json"]
    lines = _IGNORED.splitlines()
    entries = (folder / "results").glob("[!.]*")
    if all(any(map(entry.match, [*ours, "baseline-*.json"])) for entry in entries):
        return lines
    return [*(f"/results/{name}" for name in ours), *(line for line in lines if "results" not in line)]


def _append_missing_lines(gitignore: Path, lines: Sequence[str]) -> list[str]:
    """Append the lines that a .gitignore lacks, with its own line ending, and return them."""
    data = gitignore.read_bytes()
    present = {line.strip() for line in data.decode("utf-8-sig", "replace").splitlines()}
    if any(line.strip("/") in ("results", "results/*") for line in present):
        lines = [line for line in lines if "results" not in line]  # or ours would undo their exceptions
    if missing := [line for line in lines if line not in present]:
        ending = "\r\n" if b"\r\n" in data else "\n"
        start = [""] if data and not data.endswith(b"\n") else []
        with gitignore.open("ab") as file:
            file.write(ending.join([*start, "# panebench", *missing, ""]).encode())
    return missing


def _create_file(path: Path, content: str | Path) -> None:
    """Write a new file. Of a copy's mode only the execute bit is kept, as a package may be read-only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_program = isinstance(content, Path) and content.stat().st_mode & 0o100
    path.touch(0o777 if is_program else 0o666, exist_ok=False)
    path.write_bytes(content.read_bytes() if isinstance(content, Path) else content.encode())


def _why_not_write_config(folder: Path, config: Config, *, is_theirs: bool) -> str | None:
    """Return a caution if the user must add our lines to doit.cfg by hand, or None if we can write it."""
    doit = shutil.which("doit")
    if config.get("GLOBAL", {}).get("loader") or any(f"\n{n} =" in CONFIG for n in config.get("COMMAND", {})):
        return "They take the place of your own loader or commands of the same names."
    if is_theirs and doit and not Path(doit).resolve().parent.samefile(Path(sys.executable).parent):
        return f"First see that {doit} can import panebench."
    return "Where it has one of these sections, add to that one." if (folder / "doit.cfg").exists() else None


def schema(args: Args) -> int:
    """Print the JSON Schema that the operand names, or all of them."""
    schemas = {
        "spec": spec_schema(),
        "profile": _DIALECT | Profile.model_json_schema() | _ANCHORS,
        "sides": sides_schema(),
        "record": _DIALECT | Record.model_json_schema(),
    }
    if args.operands and (name := args.operands[0]) not in schemas:
        hint = did_you_mean(name, schemas)
        raise UsageError(f'there is no schema "{name}".{hint} Use spec, profile, sides or record.')
    print(as_json(schemas[args.operands[0]] if args.operands else schemas), end="")
    return 0


def spec_schema() -> dict[str, Any]:
    """Return the JSON Schema of a spec file, which allows defaults and YAML's merge keys."""
    fields = Task.model_json_schema()
    del fields["required"]  # `defaults` or a merged anchor may give any of them
    inner = fields.pop("$defs")
    del inner["Step"]["required"]
    for model in (fields, inner["Step"], inner["Check"]):
        model["properties"]["<<"] = {}
    tier = fields["properties"]["tier"]
    tier["enum"] = [*tier["enum"], *map(str.title, tier["enum"])]
    task = {"$ref": "#/$defs/task"}
    properties = {
        "category": {"type": "string", "description": "Default: the file's stem."},
        "defaults": task | {"description": "Any task field, for each task of this file."},
        "tasks": {"type": "array", "items": task},
    }
    return _file_schema("spec", properties, "tasks") | {"$defs": {"task": fields, **inner}}


def sides_schema() -> dict[str, Any]:
    """Return the JSON Schema of the file that --sides names."""
    profile, fields = Profile.model_json_schema(), SideFields.model_json_schema()
    fields["properties"] |= {name: profile["properties"][name] for name in ("env", "files")} | {"<<": {}}
    side = {"anyOf": [{"$ref": "#/$defs/side"}, {"type": "null"}]}
    properties = {
        "defaults": side | {"description": "Any field of a side, for each of them."},
        "sides": {"type": "object", "additionalProperties": side, "description": "The baseline first."},
    }
    return _file_schema("sides", properties, "sides") | {"$defs": profile.get("$defs", {}) | {"side": fields}}


def _file_schema(kind: str, properties: dict[str, Any], required: str) -> dict[str, Any]:
    """Return the schema of a YAML file that has these fields at its top, and no others but anchors."""
    top = {"title": f"panebench {kind}", "type": "object", "properties": properties}
    return _DIALECT | top | _ANCHORS | {"required": [required], "additionalProperties": False}


def as_json(data: object) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"
