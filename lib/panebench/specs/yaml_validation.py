"""Turns a document's nodes into validated values, and refuses text that YAML has changed."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from panebench.errors import did_you_mean
from panebench.specs.yaml_document import MAX_PROBLEMS, QUOTE_IT, Document, Node
from panebench.text import one_line

Model = TypeVar("Model", bound=BaseModel)


class TextKind(Enum):
    """What a field holds, which decides the changes by YAML that would harm it."""

    WORD = auto()
    PROSE = auto()
    PATTERN = auto()
    SNIPPET = auto()
    COMMAND = auto()  # one command, so its lines may be folded


_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SURPRISES = {
    "a": "a bell",
    "b": "a backspace",
    "f": "a form feed",
    "v": "a vertical tab",
    "r": "a carriage return",
    "0": "a NUL",
    "N": "a line break",
    "L": "a line break",
    "P": "a line break",
    "_": "a no-break space",
}
_COMMENT = re.compile(r"[ \t]+#(.?)")
_ANCHOR = re.compile(r"&\S+[ \t]+\S")


def plain(
    document: Document, node: Node, kinds: Mapping[str, TextKind], path: str, outer: TextKind = TextKind.WORD
) -> Any:
    """The node as strings, lists and dicts. `kinds` names an inner field by its path, as in `verify.file`."""
    kind = kinds.get(path, outer)
    value = node.value
    if isinstance(value, str):
        if kind is not TextKind.WORD:
            _check_text(document, node, value, kind)
        return value
    if isinstance(value, dict):
        return {key: plain(document, child, kinds, f"{path}.{key}", kind) for key, child in value.items()}
    if kind is TextKind.SNIPPET and node.style:
        _check_inline_list(document, node, value)
    return [plain(document, child, kinds, path, kind) for child in value]


def _check_text(document: Document, node: Node, text: str, kind: TextKind) -> None:
    typed = document.source[node.start : node.end]
    if node.style == '"':
        for escape in _ESCAPE.findall(typed):
            if escape in _SURPRISES:
                document.add_problem(
                    node.start, f"\\{escape} in double quotes is {_SURPRISES[escape]}. {QUOTE_IT}"
                )
                return
    if not node.style and text and (comment := _COMMENT.match(document.source, node.end)):
        cause = f'YAML cuts this text at " #", after "{one_line(text[-30:])}". {QUOTE_IT}'
        if kind in (TextKind.SNIPPET, TextKind.COMMAND):
            # Outside quotes the shell would take it for a comment too.
            if re.search("['\"]", re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", text)):
                document.add_problem(node.end, cause)
        elif comment[1].strip():
            document.add_problem(node.end, cause)
        else:
            document.warnings.append(f"{document.location(node.end)}: {cause}")
    if (
        kind in (TextKind.SNIPPET, TextKind.PATTERN)
        and node.style != "|"
        and "\n" in typed
        and _joined(node, typed, text)
    ):
        way = "Use | to keep them apart, or write one line."
        document.add_problem(
            node.start, f"YAML joins these lines into one, which changes their meaning. {way}"
        )


def _joined(node: Node, typed: str, text: str) -> bool:
    lines = [line.strip() for line in typed.split("\n")]
    if node.style == ">" or (typed.startswith("&") and not _ANCHOR.match(typed)):
        lines = lines[1:]
    if node.style == '"':
        return any(line and not line.endswith("\\") for line in lines[:-1])
    return sum(map(bool, lines)) > sum(bool(line.strip()) for line in text.split("\n"))


def _check_inline_list(document: Document, node: Node, items: list[Node]) -> None:
    typed = document.source[node.start : node.end]
    first = items[0].value if items else ""
    is_test = isinstance(first, list) or (isinstance(first, str) and first.startswith(("-", "$")))
    if is_test or (len(items) == 1 and typed.startswith("[ ") and not items[0].style):
        document.add_problem(node.start, f"YAML reads [ … ] as a list, not as the shell's test. {QUOTE_IT}")
    elif any(
        not item.style and re.match(r",\S", document.source[item.end : item.end + 2]) for item in items[:-1]
    ):
        document.add_problem(node.start, f"YAML splits this command at its comma. {QUOTE_IT}")


def has_value(node: Node) -> bool:
    """`wipe:` alone is no value."""
    return node.value != "" or bool(node.style)


def validate_fields(
    document: Document,
    node: Node,
    fields: Mapping[str, Node],
    model: type[Model],
    kinds: Mapping[str, TextKind],
    what: str,
    defaults: Mapping[str, str] | None = None,
) -> Model | None:
    """The fields as a model, or None after each of their problems was added to the document."""
    known = len(document.problems)
    with document.within_time_limit():
        data = {
            name: plain(document, child, kinds, name)
            for name, child in fields.items()
            if has_value(child) or name not in model.model_fields
        }
        try:
            value = model.model_validate({**defaults, **data} if defaults else data, context=document)
        except ValidationError as error:
            for detail in _worth_showing(error, model):
                document.add_problem(_offset(node, fields, detail), _cause(detail, model, what))
            return None
    return value if len(document.problems) == known else None


def _worth_showing(error: ValidationError, model: type[BaseModel]) -> Iterator[ErrorDetails]:
    """Yield its problems, less each missing field that a misspelt one explains."""
    details = error.errors(include_url=False, include_context=False)[: 2 * MAX_PROBLEMS + 2]
    meant = {
        (detail["loc"][:-1], did_you_mean(str(detail["loc"][-1]), _fields_beside(model, detail)))
        for detail in details
        if detail["type"] == "extra_forbidden"
    }
    for detail in details:
        name = str(detail["loc"][-1]) if detail["loc"] else ""
        if detail["type"] != "missing" or (detail["loc"][:-1], did_you_mean(name, [name])) not in meant:
            yield detail


def _offset(node: Node, fields: Mapping[str, Node], detail: ErrorDetails) -> int:
    children: Mapping[str, Node] | list[Node] | str = fields
    for step in detail["loc"]:
        if isinstance(children, Mapping) and step in children:
            node = children[str(step)]
        elif isinstance(children, list) and isinstance(step, int) and step < len(children):
            node = children[step]
        else:
            break
        children = node.value
    return node.start if node.key_start is None else node.key_start


def _fields_beside(model: type[BaseModel], detail: ErrorDetails) -> list[str]:
    """The fields of the model in which the error lies, however deep that is."""
    for name in (step for step in detail["loc"][:-1] if isinstance(step, str)):
        field = model.model_fields.get(name)
        if not (inner := field and _model_in(field.annotation)):
            return []
        model = inner
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if inner := get_args(annotation):
        return next(filter(None, map(_model_in, inner)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None


def _cause(detail: ErrorDetails, model: type[BaseModel], what: str) -> str:
    names = [one_line(step, 60) for step in detail["loc"] if isinstance(step, str) and step != "[key]"]
    name, kind = ".".join(names), detail["type"]
    if kind == "extra_forbidden":
        hint = did_you_mean(names[-1], _fields_beside(model, detail))
        if len(names) > 1 and detail["input"] == "" and not hint:
            hint = f" Between braces, a comma ends a value. {QUOTE_IT}"
        return f'unknown field "{name}" in {what}.{hint}'
    if kind == "missing":
        return f'{what} needs a value for "{name}".'
    if kind == "string_type":
        shape = 'fields, because of a ": " or braces' if isinstance(detail["input"], dict) else "a list"
        return f'"{name}" in {what} must be text, and YAML reads it as {shape}. {QUOTE_IT}'
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    subject = f'"{name}" in {what}' if name else what
    return f"{subject}: {message}{'' if message.endswith('?') else '.'}"
