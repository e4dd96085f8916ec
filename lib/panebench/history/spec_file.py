"""Adds tasks to specs/history.yaml. It only inserts lines, so every edit and comment stays."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from panebench.errors import UsageError
from panebench.history.proposals import Commands
from panebench.results.files import write_atomically
from panebench.specs.suite import load_spec_text, load_suite
from panebench.specs.task import Task
from panebench.specs.yaml_document import MAX_SPEC_VALUES, Document, Node, read_document
from panebench.text import printable

PATH = Path("specs/history.yaml")
_INTRODUCTION = """\
# `panebench from-git` made these tasks. Edit them freely: a later call only adds more.
# A task that is tagged needs-prompt is left out of runs. Write its prompt, and remove the tag.
"""
_PLAIN = re.compile(r"[\w.](?!.*(?:: | #))[ -~]*(?<![ :])")


@dataclass(frozen=True)
class Entry:
    """A task as it is written into the file."""

    id: str
    commit: str
    commands: Commands
    is_fix: bool = True  # otherwise the task starts at the commit
    prompt: str = "(none yet)"
    tags: tuple[str, ...] = ()
    verify_timeout: int = 0  # 0: the file's default
    must_pass: tuple[str, ...] = ()


class SpecFile:
    """The file of tasks from history. Until it has a task, its text is only held here."""

    def __init__(self, repository: Path) -> None:
        self._repository = os.path.relpath(repository, os.path.realpath(PATH.parent))
        self._first_text = "tasks:\n"

    def set_defaults(self, commands: Commands, newest: str, timeout: int, verify_timeout: int) -> None:
        """Choose what the file starts with, if it does not exist yet."""
        fields = {"image": commands.image, "install": commands.install}
        lines = [f"x-started-at: {newest}", f"x-test: &test {_scalar(commands.test, 2)}", "defaults:"]
        lines += [f"  {name}: {_scalar(value, 4)}" for name, value in fields.items() if value]
        lines += [f"  timeout: {timeout}", f"  verify_timeout: {verify_timeout}", "tasks:", ""]
        self._first_text = _INTRODUCTION + "\n".join(lines)

    def read_tasks(self) -> tuple[Task, ...]:
        """Return the file's tasks. Raise if it is broken, or is no spec of ours."""
        tasks = self._read().root.fields["tasks"]
        return load_suite([PATH]).tasks if tasks.value else ()

    def read_commands(self) -> Commands:
        """Return the commands at the top of the file."""
        return _read_commands(self._read())

    def read_first_commit(self) -> str:
        """Return the commit that was the newest when the file was started, if it still says so."""
        node = self._read().root.fields.get("x-started-at")
        return node.value if node and isinstance(node.value, str) else ""

    def read_other_defaults(self, *, with_limits: bool = False) -> list[str]:
        """Return the text of the defaults that the user added, and if asked, of the time limits too."""
        document = self._read()
        ours = ("install", "image", *(() if with_limits else ("timeout", "verify_timeout")))
        nodes = (node for name, node in _defaults(document).items() if name not in ours)
        return [document.source[node.field_start : node.end] for node in nodes]

    def load(self, entry: Entry) -> Task:
        """Return the task that the entry would be in this file, under its defaults. Nothing is written."""
        document = self._read()
        tasks = document.root.fields["tasks"]
        only = f"tasks:\n{self._format(entry, document, 2)}"
        text = document.source[: tasks.field_start] + only + document.source[_end_of(tasks, document) :]
        return load_spec_text(PATH, text).tasks[0]

    def add(self, entry: Entry) -> None:
        """Write the entry's list of tests, and then add it after the last task."""
        write_atomically(PATH.parent / _must_pass_path(entry), "\n".join([*entry.must_pass, ""]).encode())
        self.load(entry)  # so that the file is never left broken
        document = self._read()
        tasks, source = document.root.fields["tasks"], document.source
        end = _end_of(tasks, document)
        if tasks.value:
            indent = len(re.findall(r"\n( *)-", source[tasks.field_start :])[0])
            text = f"{source[:end]}\n{self._format(entry, document, indent)}{source[end:]}"
        else:
            start = source[: tasks.start].rstrip(" ") + source[tasks.end : end]
            text = start + self._format(entry, document, 2) + source[end:]
        read_document(PATH, MAX_SPEC_VALUES, text)
        _replace_text(Path(os.path.realpath(PATH)), text)

    def _read(self) -> Document:
        document = read_document(PATH, MAX_SPEC_VALUES, None if os.path.lexists(PATH) else self._first_text)
        tasks = document.root.fields.get("tasks")
        if not tasks or isinstance(tasks.value, dict) or document.root.style or (tasks.value and tasks.style):
            raise UsageError(
                f'{PATH}: from-git adds its tasks to this file, and it has no "tasks:" with a line '
                '"- id: …" for each. Write it that way, or give it another name.'
            )
        return document

    def _format(self, entry: Entry, document: Document, indent: int) -> str:
        """Return the entry's lines. They repeat nothing that the top of the file has."""
        usual = _read_commands(document)
        path = (
            self._repository if re.fullmatch(r"[\w./-]+", self._repository) else json.dumps(self._repository)
        )
        lines = [f"repo: {{path: {path}, {'fix' if entry.is_fix else 'at'}: {entry.commit}}}"]
        if entry.tags:
            lines.append(f"tags: [{', '.join(entry.tags)}]")
        for name in ("image", "install"):
            if (own := getattr(entry.commands, name)) != getattr(usual, name):
                lines.append(f"{name}: {_scalar(own, 2)}")
        if entry.verify_timeout:
            lines.append(f"verify_timeout: {entry.verify_timeout}")
        lines.append(f"prompt: {_block(entry.prompt, 2)}")
        has_anchor = re.search(
            r"(?m)^x-test: *&test\b", document.source[: document.root.fields["tasks"].start]
        )
        is_usual = has_anchor and entry.commands.test == usual.test
        lines += ["verify:", f"  - tests: {'*test' if is_usual else _scalar(entry.commands.test, 6)}"]
        if entry.must_pass:
            lines.append(f"    must_pass: {{from: {_must_pass_path(entry)}}}")
        margin = " " * indent
        return f"{margin}- id: {entry.id}\n" + _indented("\n".join(lines), indent + 2) + "\n"


def _must_pass_path(entry: Entry) -> str:
    return f"{PATH.stem}/{entry.id}.txt"


def _defaults(document: Document) -> dict[str, Node]:
    node = document.root.fields.get("defaults")
    return node.fields if node else {}


def _read_commands(document: Document) -> Commands:
    defaults = _defaults(document)
    nodes = (defaults.get("install"), document.root.fields.get("x-test"), defaults.get("image"))
    return Commands(*(node.value.strip() if node and isinstance(node.value, str) else "" for node in nodes))


def _end_of(tasks: Node, document: Document) -> int:
    """Return the offset of the line after the tasks. Comments above a later field belong to that."""
    source = document.source
    if not tasks.value:
        return source.index("\n", tasks.end) + 1
    end = source.rfind("\n", 0, tasks.end) + 1
    return end if end == len(source) else len(re.sub(r"(?m)(?:^(?:#.*)?\n)+\Z", "", source[:end]))


def _scalar(text: str, indent: int) -> str:
    """Return a snippet as YAML that reads back as the same text."""
    if _PLAIN.fullmatch(text):
        return text
    lines = text.split("\n")
    return _block(text, indent) if len(lines) > 1 and all(map(str.isprintable, lines)) else json.dumps(text)


def _block(text: str, indent: int) -> str:
    """Return text as a literal block. A character that YAML forbids is replaced."""
    return "|-\n" + _indented(re.sub("[\u2028\u2029\ufeff]", " ", printable(text)).strip(), indent)


def _indented(text: str, indent: int) -> str:
    return re.sub(r"(?m)^(?=.)", " " * indent, text)


def _replace_text(path: Path, text: str) -> None:
    """Replace a file whole, and keep its encoding, its line endings and its mode."""
    if not path.exists():
        write_atomically(path, text.encode())
        return
    old, mode = path.read_bytes(), path.stat().st_mode
    encoding = json.detect_encoding(old)
    write_atomically(
        path, text.replace("\n", "\r\n" if "\r\n" in old.decode(encoding) else "\n").encode(encoding)
    )
    path.chmod(mode)
