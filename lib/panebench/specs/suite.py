"""Loads a suite from its files, and reports all of its problems at once."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from panebench.errors import UsageError, did_you_mean
from panebench.specs.fields import PLACEHOLDER
from panebench.specs.files import copied_sources, sources_of, without_fixtures
from panebench.specs.harbor.files import MemoryBudget
from panebench.specs.harbor.reader import read_task
from panebench.specs.shell import find_flaw, find_syntax_errors
from panebench.specs.task import Task
from panebench.specs.yaml_document import MAX_PROBLEMS, MAX_SPEC_VALUES, Document, Node, read_document
from panebench.specs.yaml_validation import TextKind, has_value, validate_fields
from panebench.text import one_line

_FILE_FIELDS = ("category", "defaults", "tasks")
_HARBOR_FILE = "task.toml"
_SETUP_SNIPPETS = ("toolchain", "install", "offline", "requires", "setup")
SNIPPETS = (*_SETUP_SNIPPETS, "verify", "solution", "alternatives", "cheats", "interrupt")
_CHECK_TEXTS: tuple[str, ...] = (
    "file",
    "absent",
    "unchanged",
    "answer",
    "equals",
    "contains",
    "matches",
    "must_pass",
)
_CHECK_TEXTS += ("ran", "never_ran", "used", "changed_only")
_TEXT_KINDS = dict.fromkeys(SNIPPETS, TextKind.SNIPPET) | {"prompt": TextKind.PROSE, "wipe": TextKind.PROSE}
_TEXT_KINDS |= dict.fromkeys(("files", "verify_files"), TextKind.PATTERN)
_TEXT_KINDS |= {"rules.*": TextKind.SNIPPET}
_TEXT_KINDS |= {f"{of}.{name}": TextKind.PATTERN for of in ("verify", "rules.*") for name in _CHECK_TEXTS}
_TEXT_KINDS |= {f"steps.{name}": kind for name, kind in _TEXT_KINDS.items()}


@dataclass(frozen=True)
class Suite:
    tasks: tuple[Task, ...]
    warnings: tuple[str, ...] = ()
    sources: Mapping[str, Path] = field(default_factory=dict)  # by id, the file that defines a task
    hidden_files: tuple[Path, ...] = ()  # the specs, and what they read for their checks


def load_suite(paths: Sequence[Path]) -> Suite:
    """Load the tasks of these spec files, Harbor tasks and folders of either. Raise with all problems."""
    reader = _SuiteReader()
    for path in paths:
        try:
            for file in _find_spec_files(path):
                reader.read(file)
        except UsageError as error:
            reader.problems.append(str(error))
        except OSError as error:
            reader.problems.append(f"{path}: it cannot be read: {error.strerror}.")
    return reader.finish()


def load_spec_text(path: Path, text: str) -> Suite:
    """Load the tasks that the spec at `path` would have if this were its text."""
    reader = _SuiteReader()
    reader.read(path, text)
    return reader.finish()


def _find_spec_files(path: Path) -> list[Path]:
    """Return the YAML specs and the task.toml files that a path of --suite stands for."""
    if not path.exists():
        above = [folder for folder in Path.cwd().parents if os.path.exists(folder / "dodo.py")]
        project = above[0] if above else "your project, or start one with `panebench init`"
        raise UsageError(f"{path}: no such file or folder. Name one with --suite, or change to {project}.")
    if not path.is_dir():
        return [path]
    # Editors and macOS leave hidden files such as .#shell.yaml and ._shell.yaml.
    entries = [path / name for name in sorted(os.listdir(path)) if not name.startswith(".")]
    files = [file for file in entries if file.suffix.lower() in (".yaml", ".yml") and not file.is_dir()]
    files += [folder / _HARBOR_FILE for folder in entries if os.path.exists(folder / _HARBOR_FILE)]
    own = path / _HARBOR_FILE
    files = without_fixtures([*files, own] if own.exists() else files)
    if own in files:
        return [own]
    if not files:
        raise UsageError(
            f"{path}: this folder has no *.yaml or *.yml file, and no Harbor task. Write a spec there, "
            "or make tasks from your repository's history with `panebench from-git`."
        )
    return files


class _SuiteReader:
    """Collects the tasks, problems and warnings of a suite, file by file."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._seen: set[str] = set()
        self._documents: list[Document] = []
        self._tasks: list[Task] = []
        self._yaml_ids: dict[str, tuple[Document, int]] = {}
        self._harbor_folders: dict[str, Path] = {}
        self._memory = MemoryBudget()
        self._warnings: list[str] = []
        self._snippets: dict[str, list[tuple[Document, int, str]]] = defaultdict(list)  # their places

    def read(self, path: Path, text: str | None = None) -> None:
        """Add the tasks of a YAML spec or of a task.toml, unless that file was read already."""
        if (real := os.path.realpath(path)) in self._seen:
            return
        self._seen.add(real)
        if path.name == _HARBOR_FILE:
            self._add_harbor_task(path.parent)
            return
        try:
            document = read_document(path, MAX_SPEC_VALUES, text)
            with document.repositories, document.within_time_limit():
                for node, fields in _task_entries(document):
                    self._add_yaml_task(document, node, fields)
        except UsageError as error:
            self.problems += str(error).split("\n")
            return
        self._documents.append(document)
        document.root = Node("", 0, 0)  # frees the tree, which is many times the size of its tasks

    def _add_harbor_task(self, folder: Path) -> None:
        task = read_task(folder, self._memory)
        other = self._harbor_folders.setdefault(task.id, folder)
        if other != folder:
            self.problems.append(f"{folder}: task {task.id} is also defined at {other}. Rename one.")
        if task.host_variables:
            self._warnings.append(f"{folder}: this task is given your {', '.join(task.host_variables)}.")
        self._tasks.append(task)

    def _add_yaml_task(self, document: Document, node: Node, fields: dict[str, Node]) -> None:
        """Validate one task of a YAML spec, and keep it with its warnings, or else note its problems."""
        named = fields.get("id")
        what = "this task"
        if named and isinstance(named.value, str) and named.value:
            what = f"task {one_line(named.value, 60)}"
            if named.value in self._yaml_ids:
                other, offset = self._yaml_ids[named.value]
                cause = f"{what} is also defined at {other.location(offset)}. Rename one."
                document.add_problem(named.start, cause)
            self._yaml_ids.setdefault(named.value, (document, named.start))
        known = len(document.problems)
        task = validate_fields(document, node, fields, Task, _TEXT_KINDS, what)
        if not any("YAML" in problem for problem in document.problems[known:]):
            self._check_snippets(document, fields, what)
        if task:
            self._tasks.append(task)
            for name, warning in (*_find_warnings(task), *_find_committed_spec(task, document)):
                document.warnings.append(f"{document.location(fields[name].start)}: {warning}")

    def _check_snippets(self, document: Document, fields: dict[str, Node], what: str) -> None:
        """Note the flaws of a task's or a step's snippets. `finish` checks the syntax of the others."""
        for name in (*SNIPPETS, "rules"):
            if not (node := fields.get(name)) or not has_value(node):
                continue
            items = node.value if isinstance(node.value, list) else [node]
            for given in filter(has_value, node.fields.values()) if name == "rules" else items:
                item = given.fields.get("run") or given.fields.get("tests", given)
                if not isinstance(item.value, str):
                    continue
                if problem := find_flaw(item.value, is_check=name in ("verify", "interrupt", "rules")):
                    document.add_problem(item.start, f'"{name}" in {what}: {problem}')
                else:
                    self._snippets[item.value].append((document, item.start, f'"{name}" in {what}'))
        if (steps := fields.get("steps")) and isinstance(steps.value, list):
            for number, step in enumerate(steps.value, 1):
                self._check_snippets(document, step.fields, f"step {number} of {what}")

    def finish(self) -> Suite:
        """Check what needs all the files, and return the suite, or raise with its problems."""
        for name, folder in self._harbor_folders.items():
            if name in self._yaml_ids:
                document, offset = self._yaml_ids[name]
                document.add_problem(offset, f"task {name} is also defined at {folder}. Rename one.")
        for snippet, error in find_syntax_errors(list(self._snippets), most=MAX_PROBLEMS + 1).items():
            for document, offset, what in self._snippets[snippet]:
                document.add_problem(offset, f"{what} has a shell syntax error, on {error}.")
        problems = self.problems + [problem for document in self._documents for problem in document.problems]
        if problems := list(dict.fromkeys(problems)):
            more = ["… and more."] if len(problems) > MAX_PROBLEMS else []
            raise UsageError("\n".join(problems[:MAX_PROBLEMS] + more))
        warnings = dict.fromkeys(warning for document in self._documents for warning in document.warnings)
        sources = {name: document.path for name, (document, _) in self._yaml_ids.items()}
        sources |= {name: folder / _HARBOR_FILE for name, folder in self._harbor_folders.items()}
        shown = {source.path for task in self._tasks for source in sources_of(task.files)}
        hidden = [path for one in self._documents for path in (one.path, *one.sources) if path not in shown]
        hidden += self._harbor_folders.values()
        return Suite(tuple(self._tasks), (*warnings, *self._warnings), sources, tuple(hidden))


def _task_entries(document: Document) -> Iterator[tuple[Node, dict[str, Node]]]:
    """Yield each task's node in a spec file, with its fields laid over the file's defaults."""
    top = document.root.value
    if not isinstance(top, dict):
        cause = 'a spec file needs "tasks:", with a list of tasks under it.'
        document.add_problem(document.root.start, cause)
        return
    for name, node in top.items():
        if name not in _FILE_FIELDS and not name.startswith("x-"):
            hint = did_you_mean(name, _FILE_FIELDS) or " A spec file has category, defaults and tasks."
            if name in Task.model_fields:
                hint = " It is a field of a task: indent it to line up with that task's id."
            document.add_problem(node.field_start, f'unknown field "{one_line(name, 60)}".{hint}')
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
            document.add_problem(tasks.field_start if tasks else 0, cause)
        return
    for node in tasks.value:
        if isinstance(node.value, dict):
            yield node, defaults | node.value
        else:
            document.add_problem(node.start, "a task must have the fields id, prompt and verify.")


def _find_warnings(task: Task) -> Iterator[tuple[str, str]]:
    """Yield a field and a warning for each hidden file that is exposed, and each placeholder left as text."""
    for path, hidden in copied_sources(task.verify_files.items()):
        for shown, other in copied_sources(task.files.items()):
            # That may be meant, to undo the agent's edits.
            if hidden.path.is_relative_to(other.path) or other.path.is_relative_to(hidden.path):
                cause = f'"{shown}" of files copies it too'
                yield "verify_files", f'the agent can read "{path}" of verify_files, since {cause}.'
    prompt, field_name = "\n".join(task.prompts), "steps" if task.steps else "prompt"
    for name in PLACEHOLDER.findall(prompt):
        if name not in task.vary and (hint := did_you_mean(name, task.vary)):
            yield field_name, f"{{{{{name}}}}} is not under vary, so it is sent as it is.{hint}"
    for name in task.vary:
        if re.search(rf"\$\{{?{name}\b", prompt) and name not in PLACEHOLDER.findall(prompt):
            yield field_name, f"${name} is sent as it is. For its value, write {{{{{name}}}}}."
    for field_name, files in (("files", task.files), ("verify_files", task.verify_files)):
        for name in PLACEHOLDER.findall("\n".join(text for text in files.values() if isinstance(text, str))):
            if name not in task.vary and (hint := did_you_mean(name, task.vary)):
                yield field_name, f"{{{{{name}}}}} is not under vary, so it is written as it is.{hint}"
    lists = [("verify", task.verify), ("rules", tuple(task.rules.values()))]
    lists += [("steps", step.verify) for step in task.steps]
    snippets = [(field_name, item) for field_name, items in lists for item in items if isinstance(item, str)]
    for field_name, text in snippets:
        for name in PLACEHOLDER.findall(text):
            if name in task.vary and not re.search(rf"\$\{{?{name}\b", text):
                yield field_name, f"{{{{{name}}}}} is plain text in a snippet. For its value, write ${name}."


def _find_committed_spec(task: Task, document: Document) -> Iterator[tuple[str, str]]:
    """Yield a field and a warning if the commit that the agent gets holds the task's own spec."""
    spec = Path(os.path.realpath(document.path))
    if task.repo and spec.is_relative_to(task.repo.path):
        reader = document.repositories.open(Path(task.repo.path))
        committed = reader.read_file(task.repo.at, str(spec.relative_to(task.repo.path))) or b""
        if re.search(rf"""\bid: *['"]?{re.escape(task.id)}(?![\w.+-])""".encode(), committed):
            advice = "Name a commit from before the task was added."
            yield "repo", f"the agent can read the checks of task {task.id} in its checkout. {advice}"
