"""The field types of specs and profiles: text, times, names, paths, and `vary` with its placeholders.

Each type validates the text that the user typed, since our YAML reader makes no numbers or booleans.
"""

import hashlib
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, PlainValidator, WithJsonSchema

from panebench.durations import seconds
from panebench.values import Value

PLACEHOLDER = re.compile(r"\{\{ ?([A-Za-z_]\w*) ?\}\}")
_MAX_PATH_LENGTH = 4096


class Strict(Value):
    """A value that people type, in which an unknown field is a mistake."""

    model_config = Value.model_config | {"extra": "forbid"}


def fill(template: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Replace each {{name}} that has a value. It makes one pass, so braces inside a value stay text."""
    return PLACEHOLDER.sub(
        lambda match: escape(values[match[1]]) if match[1] in values else match[0], template
    )


def as_list(value: Any) -> Any:
    """Wrap a single value in a list, for a field that takes one or many."""
    return value if isinstance(value, list | tuple) else [value]


def reject_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL, which no shell can take")
    return text


def require(is_valid: Callable[[Any], object], problem: str) -> AfterValidator:
    """Return a validator that reports `problem` unless `is_valid` holds. A {} in it stands for the value."""

    def validate(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError(problem.format(value))
        return value

    return AfterValidator(validate)


def one_or_many(item: dict[str, Any]) -> WithJsonSchema:
    """Return the JSON Schema of a field that takes one such item, or a list of them."""
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": item}]})


def object_schema(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON Schema of a mapping that has exactly these fields."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


SCALAR: dict[str, Any] = {"type": ["string", "number", "boolean"]}  # an editor takes 1 or true for no text

Seconds = Annotated[float, BeforeValidator(seconds), WithJsonSchema({"type": ["number", "string"]})]
Text = Annotated[str, AfterValidator(reject_nul), WithJsonSchema(SCALAR)]
_Item = TypeVar("_Item")
OneOrMany = Annotated[tuple[_Item, ...], BeforeValidator(as_list), one_or_many(SCALAR)]
Texts = OneOrMany[Text]


def _check_label(text: str) -> str:
    if not text.strip() or "," in text or not text.isprintable():
        raise ValueError("it must be one line of text with no comma. For several, write a list: [a, b]")
    return text.strip()


def check_path_length(path: str) -> None:
    if len(path) > _MAX_PATH_LENGTH:
        raise ValueError(f"a path has at most {_MAX_PATH_LENGTH} characters, as on Linux")


def inner_path(path: str) -> str:
    """Return the path in its normal form. Raise unless it is a literal path under the working directory."""
    check_path_length(path)
    parts = path.rstrip("/").removeprefix("./").split("/")
    if path.startswith(("/", "~")) or {"", ".", ".."} & set(parts) or not path.strip():
        raise ValueError(f'"{path}" is not inside the working directory. Name a file or folder under it')
    if re.search(r"[*?\[]|\{\{", path) or not path.isprintable():
        raise ValueError(f'"{path}" holds a wildcard, placeholder or line break. List each path as it is')
    return "/".join(parts)


def _inner_or_absolute_path(path: str) -> str:
    """Return the path in its normal form. It is literal, and under the working directory or absolute."""
    if not path.startswith("/"):
        return inner_path(path)
    normal = posixpath.normpath(path).lstrip("/")
    if not normal or re.search(r"[*?\[]|\{\{", path) or not path.isprintable():
        raise ValueError(f'"{path}" is the root, or holds a wildcard or placeholder. List each path as it is')
    return f"/{normal}"


def _inner_glob(pattern: str) -> str:
    """Return the glob in its normal form. Raise unless it names paths under the working directory."""
    check_path_length(pattern)
    parts = pattern.strip().rstrip("/").removeprefix("./").split("/")
    if pattern.startswith(("/", "~", "$")) or {"", ".", ".."} & set(parts):
        raise ValueError(f'"{pattern}" is not inside the working directory. Name a file or folder under it')
    if re.search(r"^!|[\\,]", pattern) or not pattern.strip().isprintable():
        way = 'Write a list of the paths that may change, with / between folders: [src, "docs/*.md"]'
        raise ValueError(f'"{pattern}" holds a comma, a backslash, a line break or a leading !. {way}')
    return "/".join(parts)


def _check_workdir(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError("it must be an absolute path")
    return posixpath.normpath(path)


_NAME = re.compile(r"\w[\w.+-]{0,127}")  # doit and our comma lists give a meaning to the other characters
_NO_NAME = '"{:.40}" is no name. Use up to 128 letters, digits, _, - and . with no space'

Image = Annotated[str, require(re.compile(r"\w[\w./:@+-]*").fullmatch, '"{}" is not the name of an image')]
Workdir = Annotated[str, AfterValidator(_check_workdir)]
Label = Annotated[str, AfterValidator(_check_label), WithJsonSchema(SCALAR)]
Name = Annotated[str, require(_NAME.fullmatch, _NO_NAME), WithJsonSchema(SCALAR)]
Tier = Annotated[Literal["easy", "medium", "hard"], BeforeValidator(lambda tier: str(tier).lower())]
Labels = OneOrMany[Label]
Paths = OneOrMany[Annotated[str, AfterValidator(inner_path)]]
Globs = OneOrMany[Annotated[str, AfterValidator(_inner_glob)]]
AnyPaths = OneOrMany[Annotated[str, AfterValidator(_inner_or_absolute_path)]]


# Stored trials rely on these words and their order: a change needs a new GRADING in plan/trial.py.
WORDS = tuple(
    """
    acorn amber anchor apricot badger bamboo basil beacon birch bison breeze bronze cactus camel candle canyon
    cedar cherry cliff clover cobalt comet copper coral cricket crystal daisy delta desert dolphin dragon dune
    eagle ember falcon fern fjord forest fossil garnet gecko ginger glacier granite harbor hazel heron honey
    indigo iris island ivory jade jasmine jungle kayak kettle koala lagoon lantern lemon lilac lotus mango
    maple marble meadow melon mint nectar nickel nutmeg oasis ocean olive onyx orchid otter panda pebble
    pepper pine plum prairie quartz quill rabbit raven reef ribbon river robin saffron salmon silver sparrow
    spruce summit thistle thunder tiger timber topaz tulip tundra turtle valley velvet violet walnut walrus
    willow winter yarrow zephyr
    """.split()  # noqa: SIM905
)
_RESERVED = {"PATH", "HOME", "IFS", "PWD", "ENV", "OPTIND", "LANG", "CDPATH", "PS1", "PS2", "PS4"}

Choices = range | tuple[str, ...]


def _parse_choices(value: Any) -> Choices:
    """Parse an entry of `vary` into the values that it can take."""
    if value == "word":
        return WORDS
    if value and isinstance(value, list) and all(isinstance(one, str) and "\0" not in one for one in value):
        return tuple(value)
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        if not all(re.fullmatch(r"[-+]?[0-9]{1,18}", str(end)) for end in value.values()):
            raise ValueError("min and max must be whole numbers of up to 18 digits")
        if int(value["min"]) > int(value["max"]):
            raise ValueError("min is above max")
        return range(int(value["min"]), int(value["max"]) + 1)
    raise ValueError("write word, a list of choices, or {min: 1, max: 9}")


def _dump_choices(choices: Choices) -> Any:
    """Return the choices as a spec writes them, for the task's hash."""
    if isinstance(choices, range):
        return {"min": choices.start, "max": choices.stop - 1}
    return "word" if choices == WORDS else list(choices)


_is_shell_variable = require(
    lambda name: name.isascii() and name.isidentifier() and name not in _RESERVED,
    "it cannot be a shell variable of ours. Use lower-case letters, digits and _",
)
_RANGE = object_schema({"min": {"type": "integer"}, "max": {"type": "integer"}})
Vary = dict[
    Annotated[str, _is_shell_variable],
    Annotated[
        Choices,
        PlainValidator(_parse_choices),
        PlainSerializer(_dump_choices),
        WithJsonSchema({"anyOf": [{"const": "word"}, {"type": "array", "items": SCALAR}, _RANGE]}),
    ],
]


def draw(vary: Mapping[str, Choices], task_id: str, repeat: int) -> dict[str, str]:
    """Pick a value for each name of `vary`, from the task's id and the repeat alone. No word comes twice.

    A hash picks them, since `random` may change between versions of Python.
    """
    values: dict[str, str] = {}
    for name in sorted(vary):
        choices = vary[name]
        if choices == WORDS:
            choices = tuple(word for word in WORDS if word not in values.values()) or WORDS
        number = int.from_bytes(hashlib.sha256(f"{task_id}\0{repeat}\0{name}".encode()).digest())
        values[name] = str(choices[number % len(choices)])
    return values
