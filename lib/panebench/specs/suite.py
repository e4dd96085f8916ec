"""Loads a suite from its files, and reports all of its problems at once."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from panebench.errors import UsageError, did_you_mean
from panebench.specs.fields import PLACEHOLDER
from panebench.specs.files import exposures, without_fixtures
from panebench.specs.harbor.files import MemoryBudget
from panebench.specs.harbor.reader import read_task
from panebench.specs.shell import find_flaw, find_syntax_errors
from panebench.specs.task import Task
from panebench.specs.yaml_document import MAX_PROBLEMS, MAX_SPEC_VALUES, Document, Node, read_document
from panebench.specs.yaml_validation import TextKind, validate_fields
from panebench.text import one_line

_FILE_FIELDS = ("category", "defaults", "tasks")
_HARBOR_FILE = "task.toml"
SNIPPETS = (
    "install",
    "offline",
    "requires",
    "setup",
    "verify",
    "solution",
    "alternatives",
    "cheats",
    "interrupt",
)
_OF_CHECKS = ("file", "absent", "unchanged", "answer", "equals", "contains", "matches")
KINDS = dict.fromkeys(SNIPPETS, TextKind.SNIPPET) | {"prompt": TextKind.PROSE, "wipe": TextKind.PROSE}
KINDS |= dict.fromkeys(("files", "verify_files"), TextKind.PATTERN)
KINDS |= {f"verify.{name}": TextKind.PATTERN for name in _OF_CHECKS}
KINDS |= {f"steps.{name}": kind for name, kind in KINDS.items()}


@dataclass(frozen=True)
class Suite:
    tasks: tuple[Task, ...]
    warnings: tuple[str, ...] = ()
    sources: Mapping[str, Path] = field(default_factory=dict)  # by id, the file that defines a task


def load_suite(paths: Sequence[Path]) -> Suite:
    reader = _Reader()
    seen: set[str] = set()
    for path in paths:
        try:
            files = _spec_files(path)
        except UsageError as error:
            reader.problems.append(str(error))
            continue
        except OSError as error:
            reader.problems.append(f"{path}: it cannot be read: {error.strerror}.")
            continue
        for file in files:
            if (real := os.path.realpath(file)) in seen:
                continue
            seen.add(real)
            if file.name == _HARBOR_FILE:
                reader.read_harbor(file.parent)
            else:
                reader.read(file)
    return reader.finish()


def _spec_files(path: Path) -> list[Path]:
    if not path.exists():
        above = [folder for folder in Path.cwd().parents if os.path.exists(folder / "dodo.py")]
        mend = (
            f"change to {above[0]}" if above else "change to your project, or start one with `panebench init`"
        )
        raise UsageError(f"{path}: no such file or folder. Name one with --suite, or {mend}.")
    if not path.is_dir():
        return [path]
    # Editors and macOS leave hidden twins such as .#shell.yaml and ._shell.yaml.
    entries = [path / name for name in sorted(os.listdir(path)) if not name.startswith(".")]
    files = [file for file in entries if file.suffix.lower() in (".yaml", ".yml") and not file.is_dir()]
    files += [folder / _HARBOR_FILE for folder in entries if os.path.exists(folder / _HARBOR_FILE)]
    own = path / _HARBOR_FILE
    files = without_fixtures([*files, own] if own.exists() else files)
    if own in files:
        return [own]
    if not files:
        raise UsageError(f"{path}: this folder has no *.yaml or *.yml file, and no Harbor task.")
    return files


class _Reader:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self._documents: list[Document] = []
        self._tasks: list[Task] = []
        self._ids: dict[str, tuple[Document, int]] = {}
        self._harbor: dict[str, Path] = {}
        self._room = MemoryBudget()
        self._warnings: list[str] = []
        self._snippets: dict[str, list[tuple[Document, int, str]]] = {}

    def read(self, path: Path) -> None:
        try:
            document = read_document(path, MAX_SPEC_VALUES)
            with document.within_time_limit():
                for node, fields in _entries(document):
                    self._add(document, node, fields)
        except UsageError as error:
            self.problems += str(error).split("\n")
            return
        self._documents.append(document)
        document.root = Node("", 0, 0)  # the tree is many times the size of its tasks

    def read_harbor(self, folder: Path) -> None:
        task = read_task(folder, self._room)
        if (other := self._harbor.setdefault(task.id, folder)) != folder:
            self.problems.append(f"{folder}: task {task.id} is also defined at {other}. Rename one.")
        if task.host_variables:
            self._warnings.append(f"{folder}: this task is given your {', '.join(task.host_variables)}.")
        self._tasks.append(task)

    def _add(self, document: Document, node: Node, fields: dict[str, Node]) -> None:
        named = fields.get("id")
        what = "this task"
        if named and isinstance(named.value, str) and named.value:
            what = f"task {one_line(named.value, 60)}"
            if named.value in self._ids:
                other, offset = self._ids[named.value]
                document.add_problem(
                    named.start, f"{what} is also defined at {other.location(offset)}. Rename one."
                )
            self._ids.setdefault(named.value, (document, named.start))
        known = len(document.problems)
        task = validate_fields(document, node, fields, Task, KINDS, what)
        if not any("YAML" in problem for problem in document.problems[known:]):
            self._check_snippets(document, fields, what)
        if task:
            self._tasks.append(task)
            for warning in exposures(task.files, task.verify_files):
                document.warnings.append(f"{document.location(fields['verify_files'].start)}: {warning}")
            for warning in _misspelt_placeholders(task):
                start = fields["steps" if task.steps else "prompt"].start
                document.warnings.append(f"{document.location(start)}: {warning}")
            for name, warning in _unfilled_placeholders(task):
                document.warnings.append(f"{document.location(fields[name].start)}: {warning}")

    def _check_snippets(self, document: Document, fields: dict[str, Node], what: str) -> None:
        for name in SNIPPETS:
            if (node := fields.get(name)) is None or (node.value == "" and not node.style):
                continue
            for given in node.value if isinstance(node.value, list) else [node]:
                item = given.value.get("run", given) if isinstance(given.value, dict) else given
                if not isinstance(item.value, str):
                    continue
                if problem := find_flaw(item.value, is_check=name in ("verify", "interrupt")):
                    document.add_problem(item.start, f'"{name}" in {what}: {problem}')
                else:
                    self._snippets.setdefault(item.value, []).append(
                        (document, item.start, f'"{name}" in {what}')
                    )
        if (steps := fields.get("steps")) and isinstance(steps.value, list):
            for number, step in enumerate(steps.value, 1):
                if isinstance(step.value, dict):
                    self._check_snippets(document, step.value, f"step {number} of {what}")

    def finish(self) -> Suite:
        for name, folder in self._harbor.items():
            if name in self._ids:
                document, offset = self._ids[name]
                document.add_problem(offset, f"task {name} is also defined at {folder}. Rename one.")
        for snippet, complaint in find_syntax_errors(list(self._snippets), most=MAX_PROBLEMS + 1).items():
            for document, offset, what in self._snippets[snippet]:
                document.add_problem(offset, f"{what} has a shell syntax error, on {complaint}.")
        problems = self.problems + [problem for document in self._documents for problem in document.problems]
        if problems := list(dict.fromkeys(problems)):
            more = ["… and more."] * (len(problems) > MAX_PROBLEMS)
            raise UsageError("\n".join(problems[:MAX_PROBLEMS] + more))
        warnings = dict.fromkeys(warning for document in self._documents for warning in document.warnings)
        sources = {name: document.path for name, (document, _) in self._ids.items()}
        sources |= {name: folder / _HARBOR_FILE for name, folder in self._harbor.items()}
        return Suite(tuple(self._tasks), (*warnings, *self._warnings), sources)


def _misspelt_placeholders(task: Task) -> list[str]:
    """Other braces are plain text, so a near miss of a `vary` name earns only a warning."""
    prompt = "\n".join(task.prompts)
    unknown = [name for name in PLACEHOLDER.findall(prompt) if name not in task.vary]
    return [
        f"{{{{{name}}}}} is not under vary, so it is sent as it is.{hint}"
        for name in unknown
        if (hint := did_you_mean(name, task.vary))
    ] + [
        f"${name} is sent as it is. For its value, write {{{{{name}}}}}."
        for name in task.vary
        if re.search(rf"\$\{{?{name}\b", prompt) and name not in PLACEHOLDER.findall(prompt)
    ]


def _unfilled_placeholders(task: Task) -> Iterator[tuple[str, str]]:
    """By field, a warning for each that looks meant as a value, and stays text."""
    for where in ("files", "verify_files"):
        texts = [content for content in getattr(task, where).values() if isinstance(content, str)]
        for name in PLACEHOLDER.findall("\n".join(texts)):
            if name not in task.vary and (hint := did_you_mean(name, task.vary)):
                yield where, f"{{{{{name}}}}} is not under vary, so it is written as it is.{hint}"
    lists = [("verify", task.verify), *(("steps", step.verify) for step in task.steps)]
    snippets = [(field, item) for field, items in lists for item in items if isinstance(item, str)]
    for where, text in snippets:
        for name in PLACEHOLDER.findall(text):
            if name in task.vary and not re.search(rf"\$\{{?{name}\b", text):
                yield where, f"{{{{{name}}}}} is plain text in a snippet. For its value, write ${name}."


def _entries(document: Document) -> Iterator[tuple[Node, dict[str, Node]]]:
    """Each task's node, and its fields laid over the file's defaults."""
    top = document.root.value
    if not isinstance(top, dict):
        document.add_problem(
            document.root.start, 'a spec file needs "tasks:", with a list of tasks under it.'
        )
        return
    for name, node in top.items():
        if name not in _FILE_FIELDS and not name.startswith("x-"):
            hint = did_you_mean(name, _FILE_FIELDS) or " A spec file has category, defaults and tasks."
            if name in Task.model_fields:
                hint = " It is a field of a task: indent it to line up with that task's id."
            document.add_problem(node.key_start or 0, f'unknown field "{one_line(name, 60)}".{hint}')
    category = top.get("category")
    defaults = {"category": category if category and category.value else Node(document.path.stem, 0, 0, "'")}
    if (given := top.get("defaults")) and isinstance(given.value, dict):
        defaults |= given.value
    elif given and given.value:
        document.add_problem(given.start, '"defaults" must hold task fields, such as timeout: 120.')
    tasks = top.get("tasks")
    if tasks is None or not isinstance(tasks.value, list):
        if tasks or not document.problems:
            cause = '"tasks" must be a list, in which each task starts with "- id:".'
            document.add_problem((tasks.key_start or 0) if tasks else 0, cause)
        return
    for node in tasks.value:
        if isinstance(node.value, dict):
            yield node, defaults | node.value
        else:
            document.add_problem(node.start, "a task must have the fields id, prompt and verify.")
