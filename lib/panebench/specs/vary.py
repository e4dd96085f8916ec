"""Fresh values for each trial, drawn from the task id and the repeat number alone."""

import hashlib
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from panebench.specs.fields import SCALAR

# Stored trials rely on these words and their order: a change needs a new GRADING in plan/keys.py.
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


def _choices(value: Any) -> Choices:
    if value == "word":
        return WORDS
    if (
        isinstance(value, list)
        and value
        and all(isinstance(item, str) and "\0" not in item for item in value)
    ):
        return tuple(value)
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        if not all(re.fullmatch(r"[-+]?[0-9]{1,18}", str(end)) for end in value.values()):
            raise ValueError("min and max must be whole numbers of up to 18 digits")
        if int(value["min"]) > int(value["max"]):
            raise ValueError("min is above max")
        return range(int(value["min"]), int(value["max"]) + 1)
    raise ValueError("write word, a list of choices, or {min: 1, max: 9}")


def _as_typed(choices: Choices) -> Any:
    if isinstance(choices, range):
        return {"min": choices.start, "max": choices.stop - 1}
    return "word" if choices == WORDS else list(choices)


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name in _RESERVED:
        raise ValueError("it cannot be a shell variable of ours. Use lower-case letters, digits and _")
    return name


_RANGE = {
    "type": "object",
    "properties": {"min": {"type": "integer"}, "max": {"type": "integer"}},
    "required": ["min", "max"],
    "additionalProperties": False,
}
Vary = dict[
    Annotated[str, AfterValidator(_variable)],
    Annotated[
        Choices,
        PlainValidator(_choices),
        PlainSerializer(_as_typed),
        WithJsonSchema({"anyOf": [{"const": "word"}, {"type": "array", "items": SCALAR}, _RANGE]}),
    ],
]


def draw(vary: Mapping[str, Choices], task_id: str, repeat: int) -> dict[str, str]:
    """One value a name. A hash picks it, since `random` may change between Pythons. No word comes twice."""
    values: dict[str, str] = {}
    for name in sorted(vary):
        choices = vary[name]
        if choices == WORDS:
            choices = tuple(word for word in WORDS if word not in values.values()) or WORDS
        number = int.from_bytes(hashlib.sha256(f"{task_id}\0{repeat}\0{name}".encode()).digest())
        values[name] = str(choices[number % len(choices)])
    return values
