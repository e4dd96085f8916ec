"""Reads a YAML file into nodes that keep the text as it was typed, and its place.

We build the tree from parser events because the loaders retype scalars, accept duplicate keys,
and cannot be stopped at a depth or at the size that aliases expand to.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import YAMLError

from panebench.errors import UsageError
from panebench.host.cpu_limit import CpuLimit, CpuLimitExceeded
from panebench.host.git_objects import ObjectReaders
from panebench.specs.sources import Source
from panebench.text import one_line

MAX_BYTES = 16 * 2**20
_MAX_DEPTH = 50
MAX_SPEC_VALUES = 500_000
_MAX_OTHER_VALUES = 10_000  # in a profile or a sides file, one value can be a folder to walk
MAX_CPU_SECONDS = 8
MAX_PROBLEMS = 200
_MAX_TAG_DIRECTIVES = 100  # the C parser compares each with all before it, and no signal can stop it
_TOO_LARGE = "over the limit of 16 MiB a file, with aliases expanded. Split the file."
_TOO_DEEP = f"over the limit of {_MAX_DEPTH} levels of nesting."
_NO_BREAK_SPACE = "a no-break space (U+00A0) is no space to YAML. Type it again as a plain space."
_SLOW_PARSER_LIMIT = 64 * 2**10
_HARMLESS_TAGS = ("tag:yaml.org,2002:str", "tag:yaml.org,2002:map", "tag:yaml.org,2002:seq")
QUOTE_IT = "Put the text in single quotes, or on lines of its own after |."
_UNREADABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(slots=True)
class Node:
    """A YAML value, with its place in the file. Every scalar is text."""

    value: "str | list[Node] | dict[str, Node]"
    start: int  # offsets into the source
    end: int
    style: str = ""  # of a scalar: ' " | > or empty; of a collection: [ if written inline
    key_start: int | None = None
    size: int = 0  # in characters, with aliases expanded
    depth: int = 0  # of the nesting inside it

    @property
    def fields(self) -> "dict[str, Node]":
        """Its entries if it is a mapping, and else none."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def field_start(self) -> int:
        """The offset of its key, or else of itself, which gives the line of a problem."""
        return self.start if self.key_start is None else self.key_start


@dataclass
class Document:
    """A YAML file's nodes, with the problems and warnings that were found in it so far."""

    path: Path
    source: str
    root: Node = field(default_factory=lambda: Node("", 0, 0))
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sources: dict[Path, Source] = field(default_factory=dict)  # what its {from: PATH} values name
    repositories: ObjectReaders = field(default_factory=ObjectReaders, compare=False)  # what `repo` names
    cpu: CpuLimit = field(default_factory=lambda: CpuLimit(MAX_CPU_SECONDS), compare=False)

    @contextmanager
    def within_time_limit(self) -> Iterator[None]:
        """Refuse the file once the work on it in such blocks has taken `MAX_CPU_SECONDS`.

        No count bounds that work: defaults apply to every task, and regular expressions and snippets are
        slow to parse.
        """
        try:
            with self.cpu.counting():
                yield
        except CpuLimitExceeded:
            cause = f"over the limit of {MAX_CPU_SECONDS} s of CPU time to read a file."
            raise self.fatal_error(0, f"{cause} Split the file, or shorten its longest values.") from None

    def line(self, offset: int) -> int:
        return self.source.count("\n", 0, offset) + 1

    def location(self, offset: int) -> str:
        """Return FILE:LINE for an offset into the source."""
        return f"{self.path}:{self.line(offset)}"

    def add_problem(self, offset: int, cause: str) -> None:
        """Note a problem. With too many, raise them all, since the rest could take long to find."""
        if len(self.problems) >= MAX_PROBLEMS:
            raise UsageError("\n".join([*dict.fromkeys(self.problems), "… and more."]))
        self.problems.append(f"{self.location(offset)}: {cause}")

    def raise_problems(self) -> None:
        if self.problems:
            raise UsageError("\n".join(self.problems))

    def fatal_error(self, offset: int, cause: str) -> UsageError:
        """Return the error for a problem that ends the reading of this file, with those found before it."""
        return UsageError("\n".join([*self.problems, f"{self.location(offset)}: {cause}"]))


def read_document(path: Path, max_values: int = _MAX_OTHER_VALUES, text: str | None = None) -> Document:
    """Parse a YAML file, or `text` in its place. Raise if it is unreadable, invalid or over a limit."""
    try:
        with path.open("rb") if text is None else io.BytesIO(text.encode()) as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}:1: {_TOO_LARGE}")
    source = _decode(path, data)
    if f"\n{source}".count("\n%TAG") > _MAX_TAG_DIRECTIVES:
        cause = f"over the limit of {_MAX_TAG_DIRECTIVES} %TAG lines. Remove them, since no tag is read."
        raise Document(path, source).fatal_error(source.index("%TAG"), cause)
    try:
        return _build_tree(Document(path, source), iter(CParser(source).get_event, None), max_values)
    except YAMLError as error:
        if len(source) > _SLOW_PARSER_LIMIT:
            raise _explain_syntax_error(Document(path, source), error) from None
    # The C parser is ten times as fast, but knows only YAML 1.1, which forbids `[qwen2.5:3b]`.
    try:
        return _build_tree(Document(path, source), YAML(typ="safe", pure=True).parse(source), max_values)
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        raise _explain_syntax_error(Document(path, source), error) from None


def _decode(path: Path, data: bytes) -> str:
    """Decode a file as UTF-8, -16 or -32, with plain newlines. Raise for characters that YAML forbids."""
    try:
        text = data.decode(json.detect_encoding(data))  # YAML has JSON's rules for this
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if odd := _UNREADABLE.search(text):
        cause = f"the invisible character U+{ord(odd[0]):04X} cannot stand in YAML. Remove it."
        raise Document(path, text).fatal_error(odd.start(), cause)
    # Without it, a last block scalar would depend on whether the editor ends files with a newline.
    return text if text.endswith("\n") else text + "\n"


def _explain_syntax_error(document: Document, error: Exception) -> UsageError:
    """Turn the parser's error into one that names the likely mistake and how to mend it."""
    mark, context = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    problem = one_line(str(getattr(error, "problem", None) or error), 120)
    offset = min(mark.index, len(document.source) - 1) if mark else 0
    if context and re.search("end of stream|expected ':'", problem):
        offset = context.index
    line_start = document.source.rfind("\n", 0, offset) + 1
    text = document.source[line_start:].partition("\n")[0]
    if "\t" in text[: len(text) - len(text.lstrip())] or "'\\t'" in problem:
        cause = "a tab cannot indent or separate in YAML. Use spaces."
    elif odd := re.search(r"^[ -]*(?:\w+:)?\xa0", document.source[: offset + len(text)], re.MULTILINE):
        offset, cause = odd.start(), _NO_BREAK_SPACE  # the parser fails only on a later line
    elif text.startswith("```"):
        cause = "a Markdown code fence is not YAML. Remove the opening and the closing one."
    elif "mapping values are not allowed" in problem:
        cause = f'YAML reads ": " as the start of a field. Check the indentation. {QUOTE_IT}'
    elif re.search("<block end>|expected '-' indicator", problem) and not text[: offset - line_start].strip():
        cause = "this line, or the one before it, is indented wrongly. A task's fields line up with its id."
    elif "escape" in problem:
        cause = f"a backslash in double quotes starts an escape ({problem}). {QUOTE_IT}"
    else:
        cause = f"not valid YAML: {problem}. Check the indentation and quotes. {QUOTE_IT}"
    return document.fatal_error(offset, cause)


def _build_tree(document: Document, stream: Iterator[Any], max_values: int) -> Document:
    """Build the document's nodes from the parser's events, within the limits on size and depth."""
    anchors: dict[str, Node] = {}
    size = count = 0

    def read_node(event: Any, level: int) -> Node:
        """Return the value that starts with this event, inside `level` lists and mappings."""
        nonlocal size, count
        start, size_before = event.start_mark.index, size
        if isinstance(event, events.AliasEvent):
            if event.anchor not in anchors:
                cause = f"YAML reads *{event.anchor} as an alias, and no anchor above has that name."
                raise document.fatal_error(start, f"{cause} {QUOTE_IT}")
            node = anchors[event.anchor]
        else:
            if event.tag is not None and str(event.tag) not in _HARMLESS_TAGS:
                document.add_problem(start, f'YAML reads a leading "!" as a tag and drops it. {QUOTE_IT}')
            if isinstance(event, events.ScalarEvent):
                node = Node(event.value, start, event.end_mark.index, event.style or "")
                node.size = len(event.value) + 1
            else:
                node = read_collection(event, level)
            if event.anchor:
                anchors[event.anchor] = node
        size = size_before + node.size
        count += 1
        if level + node.depth > _MAX_DEPTH:
            raise document.fatal_error(start, _TOO_DEEP)
        if size > MAX_BYTES:
            raise document.fatal_error(start, _TOO_LARGE)
        if count > max_values:
            cause = f"over the limit of {max_values:,} keys and values a file. Split it."
            raise document.fatal_error(start, cause)
        return node

    def read_collection(event: Any, level: int) -> Node:
        """Return the list or mapping that starts with this event."""
        if level >= _MAX_DEPTH:
            raise document.fatal_error(event.start_mark.index, _TOO_DEEP)
        children = []
        while not isinstance(inner := next(stream), events.CollectionEndEvent):
            children.append(read_node(inner, level + 1))
        value = _build_mapping(document, children) if isinstance(inner, events.MappingEndEvent) else children
        node = Node(value, event.start_mark.index, inner.end_mark.index, "[" if event.flow_style else "")
        node.size = 1 + sum(child.size for child in children)
        node.depth = 1 + max((child.depth for child in children), default=0)
        return node

    roots = [read_node(event, 0) for event in stream if isinstance(event, events.NodeEvent)]
    roots = [root for root in roots if root.value != ""]
    if len(roots) > 1:
        raise document.fatal_error(roots[1].start, "a second YAML document. Put each in a file of its own.")
    if roots:
        document.root = roots[0]
    return document


def _build_mapping(document: Document, children: list[Node]) -> dict[str, Node]:
    """Pair a mapping's keys with its values, apply its `<<` merges, and note keys that are given twice."""
    own: dict[str, Node] = {}
    merged: list[dict[str, Node]] = []  # the first wins
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            cause = f"YAML reads these braces or brackets as a field name. {QUOTE_IT}"
            document.add_problem(key.start, cause)
        elif "\xa0" in key.value:
            document.add_problem(key.start, _NO_BREAK_SPACE)
        elif key.value == "<<" and not key.style:
            for source in value.value if isinstance(value.value, list) else [value]:
                if isinstance(source.value, dict):
                    merged.append(source.value)
                else:
                    document.add_problem(key.start, "<< takes the alias of a mapping, or a list of them.")
        elif key.value in own:
            first = document.line(own[key.value].field_start)
            cause = f'"{key.value}" is given twice, here and on line {first}. Merge the two.'
            document.add_problem(key.start, cause)
        else:
            if value.key_start is not None:  # an alias: the node is shared, its key is not
                value = Node(value.value, value.start, value.end, value.style)
            value.key_start = key.start
            own[key.value] = value
    return {name: node for each in (*reversed(merged), own) for name, node in each.items()} if merged else own
