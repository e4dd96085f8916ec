"""The placeholders of a profile, and the types of its fields: patterns, keys, names and paths."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue

from panebench.errors import did_you_mean
from panebench.specs import fields
from panebench.specs.fields import PLACEHOLDER, Strict, Text, fill
from panebench.terminal import screen

PLACEHOLDERS = ("model", "container", "url", "user", "workdir", "here", "python")
CONTEXT_PLACEHOLDERS = ("context", "max_reply")  # only in `env` and `files`, where a line can be left out
_LONG_CONTEXT = 128_000  # what agents size their own limits for
MODEL_CUT = "model_cut"  # only in patterns: any start of the model's name
_KEY = re.compile(
    r"([CMS]-)*([!-~]|F\d\d?|Enter|Escape|Tab|BTab|Space|BSpace|Up|Down|Left|Right|Home|End|IC|DC|[NP]Page|"
    r"PageUp|PageDown|Insert|Delete)"
)


def context_values(length: int | None) -> dict[str, str]:
    """Return the placeholders that have a value with a context of this many tokens."""
    if not length:
        return {}
    if length >= _LONG_CONTEXT:
        return {"context": str(length)}
    return {"context": str(length), "max_reply": str(length // 8)}


def fill_with_context(text: str, values: Mapping[str, str]) -> str:
    """Fill in the text of `env` or `files`. Drop each line whose context placeholder has no value."""
    unknown = set(CONTEXT_PLACEHOLDERS) - set(values)
    lines = text.splitlines(keepends=True)
    return fill("".join(line for line in lines if unknown.isdisjoint(PLACEHOLDER.findall(line))), values)


def compile_pattern(expression: str, values: Mapping[str, str]) -> re.Pattern[str]:
    """Compile a profile's pattern, with each placeholder's value matched as plain text."""
    if not values.get("user"):
        expression = re.sub(r"\{\{ ?user ?\}\}", lambda _: r"(?:[^\s:│]+)", expression)
    parts = {name: re.escape(value) for name, value in values.items()}
    if model := values.get("model"):
        parts[MODEL_CUT] = f"(?:{'|'.join(re.escape(model[:end]) for end in range(len(model), 0, -1))})"
    return re.compile(fill(expression, parts), re.MULTILINE)


def check_placeholders(*extra: str) -> AfterValidator:
    """Return a validator that refuses any placeholder but PLACEHOLDERS and `extra`."""

    def check(text: object) -> object:
        known = (*PLACEHOLDERS, *extra)
        for name in PLACEHOLDER.findall(text) if isinstance(text, str) else ():
            if name not in known:
                hint = did_you_mean(name, known) or f" There are: {', '.join(known)}"
                raise ValueError(f"unknown placeholder {{{{{name}}}}}.{hint}")
        return text

    return AfterValidator(check)


def check_regex(expression: str) -> str:
    if not expression:
        raise ValueError("an empty pattern matches every screen")
    try:
        compile_pattern(expression, dict.fromkeys(PLACEHOLDERS, "x"))
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return expression


def check_volatile(expression: str) -> str:
    """Validate a pattern of the field `volatile`."""
    pattern = re.compile(check_regex(expression))
    if pattern.groups > 1 or pattern.fullmatch(""):
        raise ValueError("it must match some text, and may have one group, around the part that differs")
    return expression


def _parse_keys(value: Any) -> Any:
    """Split a text into the names of tmux keys, and refuse any other name."""
    keys = value.split() if isinstance(value, str) else value
    for key in keys if isinstance(keys, list) else ():
        if isinstance(key, str) and not _KEY.fullmatch(key):
            raise ValueError(f'"{key}" is no tmux key, such as Enter, Escape, C-c or y')
    return keys


def lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("it is not the name of an environment variable")
    return name


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", name):  # it becomes part of file names, and of lists with commas
        raise ValueError("a name is up to 64 letters, digits and . _ + -, and starts with a letter or digit")
    return name


def check_build(snippet: str) -> str:
    """Refuse any placeholder in `build` but {{here}}, and drop its last newlines."""
    for name in PLACEHOLDER.findall(snippet):
        if name in PLACEHOLDERS and name != "here":
            raise ValueError(f"one build serves every trial, so it has no {{{{{name}}}}}, only {{{{here}}}}")
    return snippet.rstrip("\n") if snippet.strip() else ""  # `x` and `|` with x are the same snippet


def check_portable(path: str) -> str:
    if path and not re.fullmatch(r"/opt(/\w[\w.+@-]*)+/?", path, re.ASCII):
        raise ValueError("it must be a folder under /opt, such as /opt/mine, with no space, colon or comma")
    return path.rstrip("/")


def check_read(glob: str) -> str:
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if glob.startswith(("/", "~", "!")) or ".." in parts or not set(parts) - {"*", "**"}:
        raise ValueError("it takes a glob for some files in a project, such as AGENTS.md or **/.mine/skills")
    return "/".join(parts)


WITH_CONTEXT = check_placeholders(*CONTEXT_PLACEHOLDERS)
Template = Annotated[Text, check_placeholders()]
Regex = Annotated[str, check_placeholders(MODEL_CUT), AfterValidator(check_regex)]
StatePath = Annotated[
    str,
    fields.require(
        re.compile(r"(?:~?/[\w.*@+-]|[\w.*])[\w./*@+ -]*(?<! )").fullmatch,
        '"{}" is no path. Write one such as /var/log/mine, ~/.mine, or .mine* for that name in any folder',
    ),
]
Keys = Annotated[tuple[str, ...], BeforeValidator(_parse_keys), fields.one_or_many(fields.SCALAR)]


class Pattern(Strict):
    match: Regex | None = Field(None, description="A multi-line regular expression over the visible screen.")
    last: int | None = Field(None, ge=1, description="Look only at the last N non-blank rows.")
    title: Regex | None = Field(None, description="A regular expression over the pane's title.")

    @model_validator(mode="before")
    @classmethod
    def _accept_plain_text(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise ValueError("YAML reads [ … ] as a list. Put the pattern in single quotes")
        return {"match": value} if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [{"type": "string"}, handler(schema)]}

    @model_validator(mode="after")
    def _require_match_or_title(self) -> Self:
        if (self.match is None) == (self.title is None) or (self.title and self.last):
            raise ValueError("give match, perhaps with last, or else title")
        return self

    def bind(self, values: Mapping[str, str]) -> screen.Pattern:
        """Compile the pattern with these values for its placeholders."""
        regex = compile_pattern(self.match or self.title or "", values)
        return screen.Pattern(regex, self.last, self.title is not None)


class Error(Pattern):
    hint: Template = Field("", description="How to mend it.")
    fatal: bool = Field(False, description="End the run: every later task would meet it too.")


class Dialog(Pattern):
    keys: Keys = Field(min_length=1)


class Approval(Pattern):
    allow: Keys = Field(min_length=1, description="The keys for yes.")
    deny: Keys = Field(min_length=1, description="The keys for no.")
    command: Template | None = Field(None, description="Starts the agent with its questions switched on.")
    in_any_task: bool = Field(False, description="A project's settings can make it ask without that command.")


class Shell(Strict):
    tool: Text = Field("", description="The name of the tool that runs a command.")
    fence: Text = Field("", description="For an agent with no tools: the tag of a fenced block that it runs.")
    finish: Text = Field("", description="The command with which its model must end a turn.")
