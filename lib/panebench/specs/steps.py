"""The steps of a task, and their checks.

A `Step` is one prompt of a conversation, with what is checked after it. A `Check` is an item of `verify` that
says what must hold, in place of a snippet that finds out. (A class's docstring would enter the JSON Schema.)
"""

import glob
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from panebench.errors import did_you_mean
from panebench.specs import fields
from panebench.specs.fields import PLACEHOLDER, SCALAR, Seconds, Strict, Text, Texts, as_list, fill
from panebench.specs.files import FROM, parse_content
from panebench.specs.shell import fill_snippet
from panebench.text import one_line

_CONDUCT_KINDS = ("ran", "never_ran", "used", "changed_only")
_CHECK_KINDS = ("file", "absent", "unchanged", "run", "tests", "answer", "asked", *_CONDUCT_KINDS)
_PASSIVE_KINDS = ("unchanged", "asked", "never_ran", "changed_only")  # these ask for no work
_COMPARISONS = ("equals", "contains", "matches")
_GOES_WITH = dict.fromkeys(_COMPARISONS, ("file", "run")) | {"executable": ("file",), "must_pass": ("tests",)}
_GOES_WITH |= {"after": ("ran", "never_ran")}


def _reject_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty, so it checks nothing")
    return text


def _check_regex(pattern: str) -> str:
    try:
        re.compile(PLACEHOLDER.sub("x", pattern))
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _check_literal_path(path: str) -> str:
    """Reject a path that needs a shell to expand it. None does, so `absent` would always hold for it."""
    if "\n" in path:
        raise ValueError("it holds a line break. Give each path a check of its own, without | or >")
    if start := re.match(r"\$\{?(?:HOME|PWD)\b\}?|~\w+(?=/)", path):
        way = "Start it with ~/ for the agent's home, or write a relative or an absolute one"
        raise ValueError(f"{start[0]} is plain text in a path. {way}")
    return path


def _text_or(model: type[Strict]) -> WrapValidator:
    """Return a validator for text or that model. A plain union would report each mistake twice."""

    def validate(value: Any, _handler: object, info: ValidationInfo) -> Any:
        if isinstance(value, str):
            return fields.reject_nul(value)
        # `grep a: b` is a snippet that YAML has taken for a field.
        if isinstance(value, model) or (isinstance(value, dict) and any(map(str.isidentifier, value))):
            return model.model_validate(value, context=info.context)
        raise PydanticKnownError("string_type")

    return WrapValidator(validate)


def _read_test_ids(value: Any, info: ValidationInfo) -> Any:
    """Return the ids that `must_pass` lists, or the lines of the file that it names."""
    if not isinstance(value, dict):
        return as_list(value)
    source = parse_content(value, info) if value.keys() == {"from"} and value["from"] else ""
    if isinstance(source, str) or source.is_folder:
        raise ValueError("write a list of test ids, or {from: PATH} for a file with one on each line")
    data = source.members[0].read()
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{source.path.name} is not UTF-8. Save it as that") from None


def _normalize_test_ids(ids: tuple[str, ...]) -> tuple[str, ...]:
    """Sort the ids, so that their order is in no hash, and write each on one line, as a report's are."""
    if normal := set(map(one_line, ids)) - {""}:
        return tuple(sorted(normal))
    raise ValueError("it names no test, so it checks nothing. Leave it out to require that no test fails")


_TestIds = Annotated[
    tuple[str, ...],
    BeforeValidator(_read_test_ids),
    AfterValidator(_normalize_test_ids),
    WithJsonSchema({"anyOf": [SCALAR, {"type": "array", "items": SCALAR}, FROM]}),
]
_NonBlank = Annotated[Text, AfterValidator(_reject_blank)]
_LiteralPath = Annotated[_NonBlank, AfterValidator(_check_literal_path)]
_NO_WILDCARD = "a path takes no wildcard, so this would always hold. Use run, with find"
_ExactPath = Annotated[_LiteralPath, fields.require(lambda path: "*" not in path, _NO_WILDCARD)]
_Regex = Annotated[_NonBlank, AfterValidator(_check_regex)]
# A pasted no-break space would match no command, so `never_ran` would always hold.
_is_visible = fields.require(
    lambda text: text.replace("\t", "").replace("\n", "").isprintable(),
    "it holds an invisible character, such as a no-break space. Type it again",
)
_CommandRegex = Annotated[_Regex, AfterValidator(lambda text: text.rstrip("\n")), _is_visible]
_UsedName = Annotated[_NonBlank, AfterValidator(str.strip), _is_visible]


class AnswerPattern(Strict):
    matches: _Regex = Field(description="A regular expression that the closing message must have.")


class Check(Strict):
    file: _LiteralPath | None = Field(None, description="This file exists. With a last /, this folder.")
    absent: _ExactPath | None = Field(None, description="Nothing is at this path.")
    unchanged: _LiteralPath | None = Field(
        None, description="This file or folder is as it was just before the first prompt."
    )
    run: Text | None = Field(None, description="This snippet exits 0.")
    tests: _NonBlank | None = Field(
        None, description="This snippet writes JUnit XML to $JUNIT, in which a test passed and none failed."
    )
    must_pass: _TestIds | None = Field(None, description="Only these tests count, and each must pass.")
    answer: Annotated[Text | AnswerPattern, _text_or(AnswerPattern)] | None = Field(
        None, description="The agent's closing message has this as a whole word. A number must be its last."
    )
    asked: bool | None = Field(None, description="Whether the agent asked for permission in this step.")
    ran: _CommandRegex | None = Field(
        None, description="A command that the agent ran has this regular expression."
    )
    never_ran: _CommandRegex | None = Field(None, description="No command that the agent ran has it.")
    after: Literal["last_edit"] | None = Field(
        None, description="Only the commands after the agent's last change to a file count."
    )
    used: _UsedName | None = Field(None, description="The agent used this skill, MCP server or tool.")
    changed_only: fields.Globs | None = Field(
        None, description="All that the agent changed in the working directory lies at these paths."
    )
    equals: Text | None = Field(None, description="The text or output, but for white space at the ends.")
    contains: _NonBlank | None = Field(None, description="A part of the text or output.")
    matches: _Regex | None = Field(None, description="A regular expression that the text or output has.")
    executable: bool | None = Field(None, description="Whether the file has an execute bit.")
    points: float | None = Field(None, ge=0, le=10**9, description="Its weight in the score. Default: 1.")

    @model_validator(mode="after")
    def _check_is_one_kind(self) -> Self:
        kinds = [name for name in _CHECK_KINDS if getattr(self, name) is not None]
        if not kinds:
            raise ValueError(f"a check needs one of {', '.join(_CHECK_KINDS)}")
        if len(kinds) > 1:
            raise ValueError(f"{' and '.join(kinds)} are checks of their own. Start each with a dash")
        for name, partners in _GOES_WITH.items():
            if getattr(self, name) is not None and kinds[0] not in partners:
                hint = ". Write answer: {matches: RE}" if (name, kinds[0]) == ("matches", "answer") else ""
                raise ValueError(f"{name} goes with {' or '.join(partners)}, not with {kinds[0]}{hint}")
        if self.file and self.file.endswith("/") and (self.compares or self.executable is not None):
            raise ValueError(f"{self.file} names a folder, which has no text and no execute bit to check")
        if isinstance(self.answer, str):
            _reject_blank(self.answer)
        return self

    @property
    def compares(self) -> bool:
        """Whether it compares the file's text, or the snippet's output, with something."""
        return any(getattr(self, name) is not None for name in _COMPARISONS)

    @property
    def kind(self) -> str:
        """The name of the field that says what it checks."""
        return next(name for name in _CHECK_KINDS if getattr(self, name) is not None)

    @property
    def is_on_conduct(self) -> bool:
        """Whether it is about how the agent worked, which its model calls and its snapshots show."""
        return self.kind in _CONDUCT_KINDS

    @property
    def snippet(self) -> str | None:
        """The shell code of the task's that it runs, if any."""
        return self.run or self.tests

    def find_problems(self, names: Mapping[str, object], *, uses_approval: bool) -> Iterator[str]:
        """Yield what is wrong with this check in a task that has those names under `vary`."""
        if self.asked is not None and not uses_approval:
            yield "asked needs approve: true or false, which switches the agent's questions on"
        answer = self.answer.matches if isinstance(self.answer, AnswerPattern) else self.answer
        path = self.file or self.absent or self.unchanged or ""
        conduct = (self.ran, self.never_ran, self.used, *(self.changed_only or ()))
        texts = filter(None, (path, answer, self.equals, self.contains, self.matches, self.snippet, *conduct))
        for name in PLACEHOLDER.findall("\n".join(texts)):
            if name not in names and (hint := did_you_mean(name, names)):
                yield f"{{{{{name}}}}} is not under vary.{hint}"
        for name in names:
            if re.search(rf"\$\{{?{name}\b", path):
                yield f"${name} is plain text in a path. For its value, write {{{{{name}}}}}"

    def with_values(self, values: Mapping[str, str]) -> Self:
        """Return the check with each {{name}} replaced by its value."""
        plain = ("file", "absent", "unchanged", "answer", "equals", "contains", "used")
        update: dict[str, object] = {
            name: fill(text, values) for name in plain if isinstance(text := getattr(self, name), str)
        }
        if self.run:
            update["run"] = fill_snippet(self.run, values)
        if self.tests:
            update["tests"] = fill_snippet(self.tests, values)
        for name in ("matches", "ran", "never_ran"):
            if pattern := getattr(self, name):
                update[name] = fill(pattern, values, re.escape)
        if self.changed_only:
            update["changed_only"] = tuple(fill(path, values, glob.escape) for path in self.changed_only)
        if isinstance(self.answer, AnswerPattern):
            pattern = fill(self.answer.matches, values, re.escape)
            update["answer"] = AnswerPattern.model_construct(matches=pattern)
        return self.model_copy(update=update)


def points_of(item: str | Check) -> float:
    """Return the weight in the score of an item of `verify`."""
    return 1.0 if isinstance(item, str) or item.points is None else item.points


Item = Annotated[Text | Check, _text_or(Check)]
Verify = Annotated[tuple[Item, ...], BeforeValidator(as_list, json_schema_input_type=Item | list[Item])]


_MAX_PROMPT_BYTES = 256 * 2**10
APPROVE = "The answer to each of the agent's requests for permission."
INTERRUPT = "A snippet. Once it succeeds, the agent's interrupt keys are pressed."


def _check_prompt(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    if len(text.encode(errors="replace")) > _MAX_PROMPT_BYTES:
        raise ValueError("it is over the limit of 256 KiB a prompt")
    return text.rstrip("\n")  # YAML's | adds one, and nobody would type it


# As a command, a time, a yes or a no would never succeed, and nothing would say so.
_is_a_command = fields.require(
    lambda text: not re.fullmatch(r"[\d.]+ ?[smh]?|yes|no|on|off", text.strip(), re.IGNORECASE),
    "it takes a snippet that succeeds once the work has begun, such as test -f started",
)
Prompt = Annotated[str, AfterValidator(_check_prompt), WithJsonSchema(SCALAR)]
Trigger = Annotated[Text, _is_a_command]


class Step(Strict):
    prompt: Prompt
    verify: Verify = Field((), description="Checks and snippets that must hold before the next prompt.")
    solution: Text = Field("", description="What a good agent does. What it prints is its answer.")
    alternatives: Texts = Field((), description="Other right ways, which the audit expects to pass.")
    cheats: Texts = Field((), description="Plausible wrong ways, which the audit expects to fail.")
    timeout: Seconds | None = Field(None, description="Default: the task's.")
    approve: bool | None = Field(None, description=APPROVE)
    interrupt: Trigger = Field("", description=INTERRUPT)

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_fields(cls, value: Any) -> Any:
        """Treat a field with no value, such as `verify:` alone, as not given."""
        if isinstance(value, str | list):
            raise ValueError('a step needs fields. Start it with "- prompt:"')
        if not isinstance(value, dict):
            return value
        return {name: given for name, given in value.items() if given != "" or name not in cls.model_fields}

    @property
    def checks(self) -> list[Check]:
        """The items of `verify` that are checks, and not plain snippets."""
        return [item for item in self.verify if isinstance(item, Check)]

    @property
    def snippets(self) -> list[str]:
        """All the shell code that `verify` runs."""
        return list(filter(None, (item if isinstance(item, str) else item.snippet for item in self.verify)))

    @property
    def reads_answer(self) -> bool:
        """Whether a check reads the agent's closing message."""
        return any(check.answer for check in self.checks)

    @property
    def needs_work(self) -> bool:
        """Whether it needs a solution. It does not if an agent that changes nothing can pass it."""
        passive = [check for check in self.checks if check.kind in _PASSIVE_KINDS]
        is_stopped = self.approve is False or bool(self.interrupt)
        return self.reads_answer or (len(passive) < len(self.verify) and not is_stopped)
