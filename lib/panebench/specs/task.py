"""A task, validated, and all that the rest of the program may ask of it.

`Task` is a task of a YAML spec. A Harbor task is a subclass that overrides the methods in the second half, so
no caller needs to know which kind it has. (`Task` has no docstring, as that would enter its JSON Schema.)
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import InitErrorDetails, PydanticKnownError

from panebench.specs import fields
from panebench.specs.fields import AnyPaths, Seconds, Strict, Text, Texts, Vary, draw, fill
from panebench.specs.files import TaskFiles, parent_paths, top_paths
from panebench.specs.repo import DEFAULT_WORKDIR, Repo
from panebench.specs.rules import Rules
from panebench.specs.steps import APPROVE, INTERRUPT, Check, Prompt, Step, Trigger, Verify, points_of
from panebench.specs.task_image import TaskImage
from panebench.text import counted
from panebench.values import digest

TIERS = ("easy", "medium", "hard")
_SUITE_TIMEOUT = 600.0
NEEDS_PROMPT = "needs-prompt"  # the tag of a task that only the oracle and the audit take
_STEP_FIELDS = ("prompt", "solution", "alternatives", "cheats", "interrupt")
_ONLY_TESTS = re.compile(r"(?:\s*test [^;&|`(\\\n]*+)+\s*")  # lines of the shell's own `test`
_Steps = Annotated[tuple[Step, ...], fields.require(len, "it needs at least 1 item")]
_ImageSnippet = Annotated[Text, AfterValidator(lambda text: text.rstrip("\n"))]
_UNHASHED_FIELDS = {
    *("category", "tier", "tags", "cheats", "alternatives", "incidental", "rules"),  # these change no grade
    *("solution", "timeout", "verify_timeout", "image", "clean_checks", "keep_running"),  # other key parts
}


@dataclass(frozen=True)
class AgentTools:
    """The skills and stdio MCP servers that a task gives to any agent."""

    skills_dir: str = ""  # in the container
    mcp_commands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by each server's name


_NO_TOOLS = AgentTools()


class Task(Strict):
    id: fields.Name = Field(description="Unique in the suite.")
    category: fields.Label = Field("", description="Default: the file's category.")
    tier: fields.Tier = "medium"
    tags: fields.Labels = ()
    vary: Vary = Field({}, description="Fresh values per trial: {{name}} in the prompt, $name in snippets.")
    wipe: fields.Paths = Field((), description="Paths under the working directory, removed before the trial.")
    repo: Repo | None = Field(None, description="The working directory is a checkout of this commit.")
    toolchain: _ImageSnippet = Field(
        "", description="As install, but before the checkout, so tasks share it."
    )
    install: _ImageSnippet = Field("", description="A snippet that derives the task's image, once.")
    files: TaskFiles = Field({}, description="Placed before setup: by path, text or {from: PATH}.")
    verify_files: TaskFiles = Field({}, description="As files, but there only while the checks run.")
    net: bool = Field(False, description="The task needs outbound network.")
    offline: Text = Field("", description="Builds a local stand-in for the remote.")
    requires: Text = Field("", description="If this snippet fails, the trial is SKIP.")
    setup: Text = Field("", description="Seeds the inputs. If it fails, the trial is ERROR.")
    steps: _Steps = Field((), description="In place of prompt: one conversation.")
    prompt: Prompt = Field("", validate_default=True)
    verify: Verify = Field((), validate_default=True, description="PASS when each check or snippet holds.")
    rules: Rules = Field({}, description="By name, checks that are counted and do not grade.")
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
    verify_timeout: Seconds = Field(30.0, description="For each check. With a tests check, 600 by default.")
    workdir: fields.Workdir = "/root"
    image: fields.Image | None = None

    @field_validator("prompt", "verify", mode="wrap")
    @classmethod
    def _require_unless_steps(cls, value: Any, handler: Callable[[Any], Any], info: ValidationInfo) -> Any:
        """Report the field as missing if it is not given and the task has no steps."""
        if value != cls.model_fields[str(info.field_name)].default:
            return handler(value)
        if info.data.get("steps") == ():
            raise PydanticKnownError("missing")
        return value

    @model_validator(mode="after")
    def _check_fields_agree(self) -> Self:
        for name in _STEP_FIELDS:
            if self.steps and getattr(self, name):
                raise ValueError(f"it has steps, so its {name} belongs in one of them")
        if not (self.verify or any(step.verify for step in self.steps)):
            cause = "none of its steps has verify" if self.steps else "verify is an empty list"
            raise ValueError(f"{cause}, so it checks nothing")
        if self.has_points and not self.max_points:
            raise ValueError("its points add up to 0")
        if errors := list(self._find_check_errors()):
            raise ValidationError.from_exception_data("Task", errors)
        if self.offline and not self.net:
            raise ValueError("offline stands in for a remote, so it needs net: true")
        return self._with_repo(self.repo) if self.repo else self

    def _with_repo(self, repo: Repo) -> Self:
        """Return a copy with what its `repo` provides, wherever the spec says nothing else."""
        if repo.fix and self.steps:
            raise ValueError("a fix is the solution of one prompt, so a task with steps takes at in its repo")
        update = {
            "workdir": self.workdir if "workdir" in self.model_fields_set else DEFAULT_WORKDIR,
            "verify_files": {**repo.change.tests, **self.verify_files},
            "solution": self.solution or repo.change.solution,
        }
        return self.model_copy(update=update)

    @model_validator(mode="after")
    def _give_a_suite_its_time(self) -> Self:
        """Raise the default of `verify_timeout` in a task that has a `tests` check."""
        if any(check.tests for check in self._checks()) and "verify_timeout" not in self.model_fields_set:
            vars(self)["verify_timeout"] = _SUITE_TIMEOUT
        return self

    def _checks(self) -> list[Check]:
        """Return the checks of the task and of its steps, without the plain snippets."""
        items = (*self.verify, *(item for step in self.steps for item in step.verify))
        return [item for item in items if isinstance(item, Check)]

    def _find_check_errors(self) -> Iterator[InitErrorDetails]:
        """Yield an error, with its location, for each check that does not fit the rest of the task."""
        lists: dict[tuple[str | int, ...], Verify] = {("verify",): self.verify}
        lists |= {("steps", number, "verify"): step.verify for number, step in enumerate(self.steps)}
        placed = {(*place, n): item for place, items in lists.items() for n, item in enumerate(items)}
        placed |= {("rules", name): item for name, item in self.rules.items()}
        for location, check in placed.items():
            if isinstance(check, Check):
                for problem in check.find_problems(self.vary, uses_approval=self.uses_approval):
                    cause = {"error": ValueError(problem)}
                    yield InitErrorDetails(type="value_error", loc=location, input=check, ctx=cause)

    def values(self, repeat: int) -> dict[str, str]:
        """Return the value that each name under `vary` has in that repeat."""
        return draw(self.vary, self.id, repeat)

    @property
    def conversation(self) -> tuple[Step, ...]:
        """The task's steps, or its one prompt as a step. The task's own `verify` follows the last step's."""
        steps = self.steps or (Step.model_construct(**{name: getattr(self, name) for name in _STEP_FIELDS}),)
        conversation = []
        for number, step in enumerate(steps, 1):
            verify = step.verify + (self.verify if number == len(steps) else ())
            approve = self.approve if step.approve is None else step.approve
            conversation.append(step.model_copy(update={"verify": verify, "approve": approve}))
        return tuple(conversation)

    @property
    def prompts(self) -> list[str]:
        return [step.prompt for step in self.steps] or [self.prompt]

    def prompt_for(self, repeat: int) -> str:
        """Return all that is typed in that repeat, with a blank line between steps."""
        return fill("\n\n".join(self.prompts), self.values(repeat))

    @property
    def outline(self) -> str:
        """The prompts as `list` and `info` show them."""
        if not self.steps:
            return self.prompt
        return f"({counted(len(self.steps), 'step')}) {' → '.join(self.prompts)}"

    def with_note(self, note: str) -> Self:
        """Return a copy whose first prompt ends with the note."""
        prompt = f"{self.prompts[0].rstrip()}\n\n{note}"
        if not self.steps:
            return self.model_copy(update={"prompt": prompt})
        first = self.steps[0].model_copy(update={"prompt": prompt})
        return self.model_copy(update={"steps": (first, *self.steps[1:])})

    def without_step_timeouts(self) -> Self:
        steps = tuple(step.model_copy(update={"timeout": None}) for step in self.steps)
        return self.model_copy(update={"steps": steps}) if steps else self

    @property
    def uses_approval(self) -> bool:
        """Whether the agent is set to ask for permission in this task."""
        return self.approve is not None or any(step.approve is not None for step in self.steps)

    @property
    def reads_answer(self) -> bool:
        """Whether a check reads the agent's closing message."""
        return any(step.reads_answer for step in self.conversation)

    @property
    def conduct_checks(self) -> list[Check]:
        """The checks of `verify` that need the agent's model calls or a snapshot."""
        return [check for check in self._checks() if check.is_on_conduct]

    def for_rule(self, name: str) -> Self:
        """Return a task whose one check is that rule, and which places no hidden file for it."""
        item = self.rules[name]
        is_suite = isinstance(item, Check) and item.tests and "verify_timeout" not in self.model_fields_set
        timeout = _SUITE_TIMEOUT if is_suite else self.verify_timeout
        cleared: dict[str, Any] = {"steps": (), "verify_files": {}, "repo": None}
        return self.model_copy(update=cleared | {"verify": (item,), "verify_timeout": timeout})

    def rules_hash(self) -> str:
        """Hash the rules, as a part of a trial's key. It is empty if there are none."""
        rules = self.model_dump(mode="json", include={"rules"}, exclude_defaults=True).get("rules")
        hashed = {name: _normalize_for_hash({"verify": [item]}) for name, item in (rules or {}).items()}
        return digest(hashed) if hashed else ""

    @property
    def cleans_checks(self) -> bool:
        """Whether `clean_checks` has any effect: it is on, and some check may run a program."""
        snippets = (snippet for step in self.conversation for snippet in step.snippets)
        return self.clean_checks and not all(map(_ONLY_TESTS.fullmatch, snippets))

    @property
    def has_points(self) -> bool:
        return any(check.points is not None for check in self._checks())

    @property
    def has_score(self) -> bool:
        """Whether its trials get a score beside their grade."""
        return self.has_points

    @property
    def max_points(self) -> float:
        return sum(points_of(item) for step in self.conversation for item in step.verify)

    @property
    def first_unsolved_step(self) -> int | None:
        """The first step, counted from 0, that needs a solution and has none."""
        if self.solution:
            return None
        unsolved = (n for n, step in enumerate(self.conversation) if step.needs_work and not step.solution)
        return next(unsolved, None)

    @property
    def needs_network(self) -> bool:
        """Whether a launched trial gets the network."""
        return self.net and not self.offline

    @property
    def has_set_up(self) -> bool:
        """Whether anything is placed, removed or run before the prompt, so that it is not just its image."""
        return bool(self.wipe or self.files or self.offline or self.requires or self.setup)

    @property
    def derives_image(self) -> bool:
        return bool(self.repo or self.toolchain or self.install)

    @property
    def comes_from_a_fix(self) -> bool:
        """Whether a commit of its `repo` gives its hidden tests and its solution."""
        return bool(self.repo and self.repo.fix)

    @property
    def hidden_paths(self) -> list[str]:
        """The outermost paths at which the checks see the task's own files, or none, and not the agent's."""
        removed = self.repo.change.removed_tests if self.repo else ()
        return top_paths({**dict.fromkeys(removed, ""), **self.verify_files})

    @property
    def replaces_files_for_checks(self) -> bool:
        """Whether files are placed for the checks: `verify_files`, or the tests of a fix."""
        return bool(self.verify_files) or self.comes_from_a_fix

    # What follows differs by the kind of task.

    def skip_reason(self, *, attached: bool = False) -> str | None:
        """Return why the task is SKIP, as far as that is known without running it."""
        if attached and (self.image or self.derives_image):
            return "it needs an image of its own, and a live agent has its container"
        if attached and self.conduct_checks:
            return "it checks how the agent worked, and a live agent leaves us no model calls and no snapshot"
        paths = [*top_paths(self.files), *top_paths(self.verify_files)] if attached else []
        if unwiped := [path for path in paths if {path, *parent_paths(path)}.isdisjoint(self.wipe)]:
            return f"its files could replace yours, and wipe does not list {', '.join(unwiped[:5])}"
        return None

    @property
    def error_reason(self) -> str:
        """Why the task is ERROR, as far as that is known without running it. Empty if it is not."""
        return ""

    def with_image_error(self, error: str) -> "Task":
        """Return a copy that is ERROR, because an image that it needs could not be made."""
        return _TaskWithoutImage.model_construct(self.model_fields_set, **vars(self), image_fault=error)

    @property
    def missing_solution_reason(self) -> str | None:
        """Why the oracle and the audit cannot solve the task, if they cannot."""
        number = self.first_unsolved_step
        if number is None:
            return None
        return f"its step {number + 1} has no solution" if self.steps else "it has no solution"

    @property
    def no_regrade_reason(self) -> str | None:
        """Why no attempt at the task can be graded again from its files, as far as the spec tells."""
        return "it has the network" if self.needs_network else self.missing_solution_reason

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values that the task takes from the host, and that must reach no record."""
        return ()

    @property
    def withheld_variables(self) -> list[str]:
        """The host's variables that the task asks for and does not get, as --pass-env does not name them."""
        return []

    @property
    def check_code(self) -> str:
        """All the shell code that the spec writes out under `verify`."""
        return "\n".join(snippet for step in self.conversation for snippet in step.snippets)

    @property
    def agent_has_network(self) -> bool:
        """Whether the agent's own container gets the network."""
        return self.needs_network

    @property
    def agent_tools(self) -> AgentTools:
        return _NO_TOOLS

    @property
    def needs_control(self) -> bool:
        """Whether a control must show that the checks can download what they need, before a trial runs."""
        return False

    def counts_step(self, number: int) -> bool:
        """Return whether the result of that step, counted from 0, is a part of the task's."""
        return True

    def total_reward(self, step: int, earned: float, reward: float, *, goes_on: bool) -> float | None:
        """Return the reward of a trial that ended in `step`, or None if this kind of task has no rewards.

        `reward` is that step's, and `goes_on` is whether it lets another step follow. `earned` is the sum of
        the rewards so far, less that of the task's last step.
        """
        return None

    @property
    def own_image(self) -> TaskImage:
        """The image of the agent's container."""
        checkout = self.repo.checkout(self.workdir) if self.repo else None
        is_own = bool(self.image) or self.derives_image
        return TaskImage(self.image or "", self.install, self.toolchain, checkout, fails_alone=is_own)

    @property
    def verifier_images(self) -> list[TaskImage]:
        """The images of the checks that run in containers of their own."""
        return []

    def with_verifier_image_ids(self, ids: Sequence[str | None]) -> Self:
        """Return a copy that knows the id of each of its `verifier_images`."""
        return self

    @property
    def verifier_image_ids(self) -> str | None:
        """The ids of `verifier_images`, as a part of a trial's key. None if one is not known."""
        return ""

    @property
    def check_settings(self) -> str:
        """`clean_checks` and `keep_running`, as a part of a trial's key."""
        cleanness = "clean" if self.clean_checks else "not clean"
        return f"{cleanness}, keep running" if self.keep_running else cleanness

    def content_hash(self) -> str:
        """Hash the fields that can change a grade. Defaults are left out, so a new field changes no hash."""
        data = self.model_dump(mode="json", exclude=_UNHASHED_FIELDS, exclude_defaults=True)
        # Records hold hashes from when it was off by default, so it counts only where a spec writes `true`.
        if self.clean_checks and "clean_checks" in self.model_fields_set:
            data["clean_checks"] = True
        return digest(_normalize_for_hash(data))

    def solution_hash(self) -> str:
        return digest([step.solution for step in self.steps] or self.solution)

    def without_last_checks(self) -> Self:
        """Return a copy that lacks the checks after the last turn. Its hash is a part of an attempt's key."""
        update: dict[str, Any] = {"verify": (), "clean_checks": False}
        if self.steps:
            update["steps"] = (*self.steps[:-1], self.steps[-1].model_copy(update={"verify": ()}))
        if not any(step.verify for step in self.steps[:-1]):
            update["verify_files"] = {}
        return self.model_copy(update=update)


class _TaskWithoutImage(Task):
    """A task whose `install` has failed in this run."""

    image_fault: str

    @property
    def error_reason(self) -> str:
        return self.image_fault


def _normalize_for_hash(data: dict[str, Any]) -> dict[str, Any]:
    """Drop the unhashed fields of steps, and the newline at the end of each snippet, which YAML's | adds."""
    for name in data.keys() & {"offline", "requires", "setup", "interrupt", "run", "tests"}:
        data[name] = data[name].rstrip("\n")
    if "verify" in data:
        data["verify"] = [
            item.rstrip("\n") if isinstance(item, str) else _normalize_for_hash(item)
            for item in data["verify"]
        ]
    if "steps" in data:
        data["steps"] = [
            _normalize_for_hash({name: value for name, value in step.items() if name not in _UNHASHED_FIELDS})
            for step in data["steps"]
        ]
    return data
