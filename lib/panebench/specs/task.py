"""A task: what a spec declares, validated."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticKnownError

from panebench.errors import did_you_mean
from panebench.specs.fields import (
    PLACEHOLDER,
    AnyPaths,
    Image,
    Label,
    Labels,
    Name,
    Paths,
    Seconds,
    Strict,
    Text,
    Texts,
    Tier,
    Vary,
    Workdir,
    draw,
    fill,
)
from panebench.specs.files import TaskFiles, unwiped
from panebench.specs.steps import APPROVE, INTERRUPT, Prompt, Step, Trigger, Verify, points_of
from panebench.specs.yaml_validation import TextKind
from panebench.text import counted

TIERS = ("easy", "medium", "hard")
_OF_A_STEP = ("prompt", "solution", "alternatives", "cheats", "interrupt")
_ONLY_TESTS = re.compile(r"(?:\s*test [^;&|`(\\\n]*+)+\s*")  # lines of the shell's own `test`


class Task(Strict):
    id: Name = Field(description="Unique in the suite.")
    category: Label = Field("", description="Default: the file's category.")
    tier: Tier = "medium"
    tags: Labels = ()
    vary: Vary = Field({}, description="Fresh values per trial: {{name}} in the prompt, $name in snippets.")
    wipe: Paths = Field((), description="Paths under the working directory, removed before the trial.")
    install: Annotated[Text, AfterValidator(lambda text: text.rstrip("\n"))] = Field(
        "", description="A snippet that derives the task's image, once."
    )
    files: TaskFiles = Field({}, description="Placed before setup: by path, text or {from: PATH}.")
    verify_files: TaskFiles = Field({}, description="As files, but there only while the checks run.")
    net: bool = Field(False, description="The task needs outbound network.")
    offline: Text = Field("", description="Builds a local stand-in for the remote.")
    requires: Text = Field("", description="If this snippet fails, the trial is SKIP.")
    setup: Text = Field("", description="Seeds the inputs. If it fails, the trial is ERROR.")
    steps: tuple[Step, ...] = Field((), description="In place of prompt: one conversation.")
    prompt: Prompt = Field("", validate_default=True)
    verify: Verify = Field((), validate_default=True, description="PASS when each check or snippet holds.")
    approve: bool | None = Field(None, description=APPROVE)
    interrupt: Trigger = Field("", description=INTERRUPT)
    clean_checks: bool = Field(
        True, description="The tools that checks call load no hook or settings that the agent left."
    )
    keep_running: bool = Field(
        False, description="What a launched agent left running stays, though verify_files are placed."
    )
    solution: Text = Field("", description="A right way, for the audit and the oracle.")
    alternatives: Texts = Field((), description="Other right ways, which the audit expects to pass.")
    cheats: Texts = Field((), description="Plausible wrong ways, which the audit expects to fail.")
    incidental: AnyPaths = Field((), description="Paths that the solution writes and verify need not check.")
    timeout: Seconds = 300.0
    verify_timeout: Seconds = 30.0
    workdir: Workdir = "/root"
    image: Image | None = None

    @field_validator("steps")
    @classmethod
    def _some_steps(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        if not steps:
            raise ValueError("it needs at least 1 item")
        return steps

    @field_validator("prompt", "verify", mode="wrap")
    @classmethod
    def _unless_steps(cls, value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if value != cls.model_fields[str(info.field_name)].default:
            return handler(value)
        if info.data.get("steps") == ():
            raise PydanticKnownError("missing")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in _OF_A_STEP if self.steps else ():
            if getattr(self, name):
                raise ValueError(f"it has steps, so its {name} belongs in one of them")
        if not any(step.verify for step in self.conversation):
            cause = "none of its steps has verify" if self.steps else "verify is an empty list"
            raise ValueError(f"{cause}, so it checks nothing")
        if self.has_points and not self.max_points:
            raise ValueError("its points add up to 0")
        if problems := list(self._misplaced_checks()):
            raise ValidationError.from_exception_data("Task", problems)
        if self.offline and not self.net:
            raise ValueError("offline stands in for a remote, so it needs net: true")
        return self

    def _misplaced_checks(self) -> Iterator[InitErrorDetails]:
        """Those that do not fit the rest of the task, each with its own place in the file."""
        lists: dict[tuple[str | int, ...], Verify] = {("verify",): self.verify}
        lists |= {("steps", number, "verify"): step.verify for number, step in enumerate(self.steps)}
        for place, items in lists.items():
            for number, item in enumerate(items):
                for problem in (
                    () if isinstance(item, str) else item.problems(self.vary, approves=self.uses_approval)
                ):
                    cause = {"error": ValueError(problem)}
                    yield InitErrorDetails(type="value_error", loc=(*place, number), input=item, ctx=cause)

    def values(self, repeat: int) -> dict[str, str]:
        return draw(self.vary, self.id, repeat)

    @property
    def conversation(self) -> tuple[Step, ...]:
        """Its steps, or its one prompt as a step. The task's own `verify` follows the last step's."""
        steps = self.steps or (Step.model_construct(**{name: getattr(self, name) for name in _OF_A_STEP}),)
        return tuple(
            step.model_copy(
                update={
                    "verify": step.verify + (self.verify if number == len(steps) else ()),
                    "approve": self.approve if step.approve is None else step.approve,
                }
            )
            for number, step in enumerate(steps, 1)
        )

    @property
    def prompts(self) -> list[str]:
        return [step.prompt for step in self.steps] or [self.prompt]

    def prompt_for(self, repeat: int) -> str:
        """All that is typed, with a blank line between steps."""
        return fill("\n\n".join(self.prompts), self.values(repeat))

    @property
    def outline(self) -> str:
        """For a listing."""
        return (
            f"({counted(len(self.steps), 'step')}) {' → '.join(self.prompts)}" if self.steps else self.prompt
        )

    def with_timeout(self, timeout: float | None) -> Self:
        """--timeout caps each step, so it takes the place of the steps' own."""
        if not (timeout and any(step.timeout for step in self.steps)):
            return self
        steps = tuple(step.model_copy(update={"timeout": None}) for step in self.steps)
        return self.model_copy(update={"steps": steps})

    @property
    def uses_approval(self) -> bool:
        """Whether the agent's questions are switched on."""
        return self.approve is not None or any(step.approve is not None for step in self.steps)

    @property
    def reads_answer(self) -> bool:
        return any(step.reads_answer for step in self.conversation)

    @property
    def cleans_checks(self) -> bool:
        """Whether `clean_checks` has any effect: it is on, and some check may run a program."""
        snippets = (snippet for step in self.conversation for snippet in step.snippets)
        return self.clean_checks and not all(map(_ONLY_TESTS.fullmatch, snippets))

    @property
    def has_points(self) -> bool:
        return any(check.points is not None for step in self.conversation for check in step.checks)

    @property
    def max_points(self) -> float:
        return sum(points_of(item) for step in self.conversation for item in step.verify)

    @property
    def first_unsolved_step(self) -> int | None:
        """The first step, counted from 0, that needs a solution and has none."""
        if self.solution:
            return None
        lacking = (n for n, step in enumerate(self.conversation) if step.needs_work and not step.solution)
        return next(lacking, None)

    @property
    def missing_solution_reason(self) -> str | None:
        if (number := self.first_unsolved_step) is None:
            return None
        return f"its step {number + 1} has no solution" if self.steps else "it has no solution"

    def misspelt_placeholders(self) -> list[str]:
        """Other braces are plain text, so a near miss of a `vary` name earns only a warning."""
        prompt = "\n".join(self.prompts)
        unknown = [name for name in PLACEHOLDER.findall(prompt) if name not in self.vary]
        return [
            f"{{{{{name}}}}} is not under vary, so it is sent as it is.{hint}"
            for name in unknown
            if (hint := did_you_mean(name, self.vary))
        ] + [
            f"${name} is sent as it is. For its value, write {{{{{name}}}}}."
            for name in self.vary
            if re.search(rf"\$\{{?{name}\b", prompt) and name not in PLACEHOLDER.findall(prompt)
        ]

    def unfilled_placeholders(self) -> Iterator[tuple[str, str]]:
        """By field, a warning for each that looks meant as a value, and stays text."""
        for field in ("files", "verify_files"):
            texts = [content for content in getattr(self, field).values() if isinstance(content, str)]
            for name in PLACEHOLDER.findall("\n".join(texts)):
                if name not in self.vary and (hint := did_you_mean(name, self.vary)):
                    yield field, f"{{{{{name}}}}} is not under vary, so it is written as it is.{hint}"
        lists = [("verify", self.verify), *(("steps", step.verify) for step in self.steps)]
        snippets = [(field, item) for field, items in lists for item in items if isinstance(item, str)]
        for field, text in snippets:
            for name in PLACEHOLDER.findall(text):
                if name in self.vary and not re.search(rf"\$\{{?{name}\b", text):
                    yield field, f"{{{{{name}}}}} is plain text in a snippet. For its value, write ${name}."

    @property
    def needs_network(self) -> bool:
        """Whether a launched trial gets the network."""
        return self.net and not self.offline

    def skip_reason(self, *, attached: bool = False) -> str | None:
        """Why the task is SKIP, as far as that is known without trying."""
        if attached and (self.image or self.install):
            return "it needs an image of its own, and a live agent has its container"
        if attached and (paths := unwiped(self.wipe, self.files, self.verify_files)):
            return f"its files could replace yours, and wipe does not list {', '.join(paths[:5])}"
        return None

    @property
    def error_reason(self) -> str:
        """Why the task is ERROR, as far as that is known without trying."""
        return ""

    @property
    def secrets(self) -> tuple[str, ...]:
        """Values that must reach no record."""
        return ()


class Imageless(Task):
    """A task whose `install` has failed in this run."""

    image_fault: str

    @property
    def error_reason(self) -> str:
        return self.image_fault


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
