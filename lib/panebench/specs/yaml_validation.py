"""Validates a document's nodes as a pydantic model, and refuses text that YAML has silently changed."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from panebench.errors import did_you_mean
from panebench.specs.yaml_document import MAX_PROBLEMS, QUOTE_IT, Document, Node
from panebench.text import one_line

_Model = TypeVar("_Model", bound=BaseModel)


class TextKind(Enum):
    """The kind of text that a field holds, which decides which changes by YAML would harm it."""

    WORD = auto()
    PROSE = auto()
    PATTERN = auto()
    SNIPPET = auto()
    COMMAND = auto()  # one command, so its lines may be folded


_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SURPRISING_ESCAPES = {
    "a": "a bell",
    "b": "a backspace",
    "f": "a form feed",
    "v": "a vertical tab",
    "r": "a carriage return",
    "0": "a NUL",
    **dict.fromkeys("NLP", "a line break"),
    "_": "a no-break space",
}
_COMMENT = re.compile(r"[ \t]+#(.?)")
_ANCHOR = re.compile(r"&\S+[ \t]+\S")


def _to_plain_data(
    document: Document, node: Node, kinds: Mapping[str, TextKind], path: str, outer: TextKind = TextKind.WORD
) -> Any:
    """Return the node as strings, lists and dicts.

    `kinds` names inner fields by path, as `verify.file`. A * stands for the keys that the author chooses.
    """
    kind = kinds.get(path, outer)
    value = node.value
    if isinstance(value, str):
        if kind is not TextKind.WORD:
            _check_text(document, node, value, kind)
        return value
    if isinstance(value, dict):
        any_key = f"{path}.*" if f"{path}.*" in kinds else ""
        return {
            key: _to_plain_data(document, child, kinds, any_key or f"{path}.{key}", kind)
            for key, child in value.items()
        }
    if kind is TextKind.SNIPPET and node.style:
        _check_inline_list(document, node, value)
    return [_to_plain_data(document, child, kinds, path, kind) for child in value]


def _check_text(document: Document, node: Node, text: str, kind: TextKind) -> None:
    """Note a problem where YAML has changed the typed text: by an escape, a comment or folded lines."""
    typed = document.source[node.start : node.end]
    if node.style == '"':
        for escape in _ESCAPE.findall(typed):
            if escape in _SURPRISING_ESCAPES:
                cause = f"\\{escape} in double quotes is {_SURPRISING_ESCAPES[escape]}. {QUOTE_IT}"
                document.add_problem(node.start, cause)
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
    if kind in (TextKind.SNIPPET, TextKind.PATTERN) and _has_folded_lines(node, typed, text):
        cause = "YAML joins these lines into one, which changes their meaning."
        document.add_problem(node.start, f"{cause} Use | to keep them apart, or write one line.")


def _has_folded_lines(node: Node, typed: str, text: str) -> bool:
    """Return whether YAML has joined lines of `typed` to make `text`."""
    if node.style == "|" or "\n" not in typed:
        return False
    lines = [line.strip() for line in typed.split("\n")]
    if node.style == ">" or (typed.startswith("&") and not _ANCHOR.match(typed)):
        lines = lines[1:]
    if node.style == '"':
        return any(line and not line.endswith("\\") for line in lines[:-1])
    return sum(map(bool, lines)) > sum(bool(line.strip()) for line in text.split("\n"))


def _check_inline_list(document: Document, node: Node, items: list[Node]) -> None:
    """Note a problem where a snippet, such as `[ -f a ]`, was read as a YAML list."""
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
    """Return whether a field was given a value. `wipe:` alone has none."""
    return node.value != "" or bool(node.style)


def validate_fields(
    document: Document,
    node: Node,
    fields: Mapping[str, Node],
    model: type[_Model],
    kinds: Mapping[str, TextKind],
    what: str,
    defaults: Mapping[str, str] | None = None,
) -> _Model | None:
    """Return the fields as a model, or add their problems to the document and return None.

    `what` names their owner in messages, as in "task git-easy".
    """
    known = len(document.problems)
    with document.within_time_limit():
        data = {
            name: _to_plain_data(document, child, kinds, name)
            for name, child in fields.items()
            if has_value(child) or name not in model.model_fields
        }
        try:
            value = model.model_validate({**defaults, **data} if defaults else data, context=document)
        except ValidationError as error:
            for detail in _distinct_errors(error, model):
                offset = _error_offset(node, fields, detail)
                document.add_problem(offset, _describe_error(detail, model, what))
            return None
    return value if len(document.problems) == known else None


def _distinct_errors(error: ValidationError, model: type[BaseModel]) -> Iterator[ErrorDetails]:
    """Yield a validation's errors, less each missing field that a misspelt one explains."""
    details = error.errors(include_url=False, include_context=False)[: 2 * MAX_PROBLEMS + 2]
    meant = {
        (detail["loc"][:-1], did_you_mean(str(detail["loc"][-1]), _sibling_fields(model, detail)))
        for detail in details
        if detail["type"] == "extra_forbidden"
    }
    for detail in details:
        name = str(detail["loc"][-1]) if detail["loc"] else ""
        if detail["type"] != "missing" or (detail["loc"][:-1], did_you_mean(name, [name])) not in meant:
            yield detail


def _error_offset(node: Node, fields: Mapping[str, Node], detail: ErrorDetails) -> int:
    """Return the offset in the file of the value that a validation error is about."""
    for step in detail["loc"]:
        if isinstance(step, str) and step in fields:
            node = fields[step]
        elif isinstance(step, int) and isinstance(node.value, list) and step < len(node.value):
            node = node.value[step]
        else:
            break
        fields = node.fields
    return node.field_start


def _sibling_fields(model: type[BaseModel], detail: ErrorDetails) -> list[str]:
    """Return the field names of the model, however deeply nested, in which the error lies."""
    names = (step for step in detail["loc"][:-1] if isinstance(step, str))
    for name in names:
        field = model.model_fields.get(name)
        if not (inner := field and _find_model_class(field.annotation)):
            return []
        model = inner
        if get_origin(field.annotation) is dict:
            next(names, None)  # a key that the author chose
    return [field.alias or name for name, field in model.model_fields.items()]


def _find_model_class(annotation: Any) -> type[BaseModel] | None:
    """Return the first pydantic model inside a type such as `tuple[Step, ...]`."""
    if inner := get_args(annotation):
        return next(filter(None, map(_find_model_class, inner)), None)
    return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None


def _describe_error(detail: ErrorDetails, model: type[BaseModel], what: str) -> str:
    """Reword one of pydantic's errors as a sentence for the file's author."""
    names = [one_line(step, 60) for step in detail["loc"] if isinstance(step, str) and step != "[key]"]
    name, kind = ".".join(names), detail["type"]
    if kind == "extra_forbidden":
        hint = did_you_mean(names[-1], _sibling_fields(model, detail))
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
