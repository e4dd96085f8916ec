"""A planned trial and its two keys.

The trial's key hashes all that can change its outcome. Its attempt's key leaves out the last checks
and the rules.
"""

import posixpath
from dataclasses import dataclass, replace
from functools import cached_property

from panebench.agents.agent import Agent
from panebench.agents.config import Config
from panebench.agents.file_edit import HarnessEdit
from panebench.agents.inventory import Placed, list_secrets, take_inventory
from panebench.agents.mcp import McpServer
from panebench.agents.profile import Profile
from panebench.models.model import Model
from panebench.plan.sides import Side
from panebench.results.lookup import AttemptKey
from panebench.results.record import Variant
from panebench.results.transcript import Loan
from panebench.specs.files import copied_sources
from panebench.specs.sources import FileKind
from panebench.specs.task import Task
from panebench.values import digest

GRADING = 5  # raise it when a stored trial could now get another grade
_DRAW_PARTS = ("repeat", "seed", "lender", "replay")  # they tell apart the attempts at one task and side


def format_timeouts(task: Task, timeout: float) -> str:
    """Describe the time limits of a task's steps and of its checks, as a part of a key."""
    caps = [step.timeout or timeout for step in task.steps] or [timeout]
    return f"{' + '.join(f'{cap:.9g}s' for cap in caps)}, verify {task.verify_timeout:.9g}s"


@dataclass(frozen=True)
class KeyParts:
    """What a trial's key hashes. None is unknown until something is started, and "" does not apply."""

    mode: str
    grading: str
    profile: str
    harness: str
    task: str
    timeouts: str
    model: str
    weights: str | None
    image: str | None
    repeat: str
    context: str | None = ""  # its length, where the server tells it
    live: str | None = ""  # how an attached agent was started
    run: str = ""  # random, where we cannot tell what a launched agent runs, or where its time is judged
    solution: str = ""  # what the oracle runs
    own_image: str = ""  # makes an attached task a SKIP, which must not get the result of the task without it
    agent_image: str | None = ""  # the id of the image that provides a portable agent
    mcp_image: str | None = ""  # the id of the image that provides what its MCP servers fetch
    verifier_image: str | None = ""  # the id of each, where the tests run in containers of their own
    approval: str = ""  # the profile's, where the agent may ask
    params: str = ""  # those that the gateway sets
    server: str = ""  # where the sides have several
    engine: str = ""
    checks: str = ""  # the task's `clean_checks` and `keep_running`
    rules: str = ""  # those of its task, which change no grade
    config: str = ""  # the files of the configuration under test
    seed: str = ""
    lender: str = ""  # the trial whose replies it borrows
    replay: str = ""  # the trial whose replies are all that it gets

    def named(self) -> dict[str, str | None]:
        """Return the parts that apply, by the names that records give them."""
        return {name.replace("_", " "): value for name, value in vars(self).items() if value != ""}


@dataclass(frozen=True)
class Trial:
    task: Task
    repeat: int
    side: Side
    timeout: float
    image: str | None  # its id
    parts: KeyParts
    pair: int | None = None  # its place in the schedule of --decide
    loan: Loan | None = None
    skip_reason: str = ""  # why the plan makes it a SKIP
    config: Config | None = None  # its side's, less what would give its task's fix away
    mcp_servers: tuple[McpServer, ...] = ()  # those that its side declares
    variant: Variant | None = None  # the sections that `ablate` gives it
    harness_edit: HarnessEdit | None = None  # by `ablate`. Its key's part for the harness covers that

    @property
    def agent(self) -> Agent:
        return self.side.agent

    @property
    def model(self) -> Model:
        return self.side.model

    def inventory(self) -> list[Placed]:
        """Say what each file of its config is, and each of its `files` that no shipped profile states."""
        profile = self.agent.profile
        own = {path: content for path, content in profile.files.items() if path in self.agent.own_paths}
        if not (own or self.config):
            return []
        contents = placed_files(profile.model_copy(update={"files": own}), self.config, self.task.workdir)
        removed = [] if self.config else [path for path, content in own.items() if content is None]
        return take_inventory(contents, self.config, profile.reads, removed)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        """What is masked in its stored calls and recording: its task's secrets and its settings'."""
        return (*self.task.secrets, *list_secrets(self.inventory()))

    @property
    def name(self) -> str:
        """The name of its doit subtask."""
        return self.side.trial_name(self.repeat)

    def __str__(self) -> str:
        return f"{self.task.id}:{self.name}"

    @property
    def images(self) -> list[str]:
        """The ids of all the images that it needs, as far as they are known."""
        ids = (self.image, self.parts.agent_image, self.parts.mcp_image, self.parts.verifier_image)
        return " ".join(filter(None, ids)).split()

    def with_repeat(self, repeat: int, seed: int = 0, pair: int | None = None) -> "Trial":
        """Return the same trial as another repeat, which has another key."""
        parts = replace(self.parts, repeat=str(repeat), seed=str(seed or ""))
        return replace(self, repeat=repeat, parts=parts, pair=pair)

    def with_loan(self, loan: Loan) -> "Trial":
        """Return the trial with borrowed replies. Its key names the lender, so it is reused only as such."""
        lender, replay = ("", loan.lender) if loan.is_replay else (loan.lender, "")
        return replace(self, parts=replace(self.parts, lender=lender, replay=replay), loan=loan)

    def as_never_run(self) -> "Trial":
        """Return the trial with a key for its SKIP or its ERROR, even if a part of its key is unknown."""
        unknown = {name: "none" for name, value in vars(self.parts).items() if value is None}
        return replace(self, parts=replace(self.parts, **unknown))

    @cached_property
    def key(self) -> str | None:
        """The hash of its parts, or None while one of them is unknown."""
        parts = self.parts.named()
        return None if None in parts.values() else digest(parts)

    @property
    def known_parts(self) -> dict[str, str]:
        return {name: value for name, value in self.parts.named().items() if value is not None}

    @property
    def description(self) -> str:
        """What tells it from the other trials of its task, for listings."""
        side = f"side {self.side.name}, " if self.side.edited else ""
        config = f"config {self.config.label}, " if self.config else ""
        return f"repeat {self.repeat}, {side}agent {self.agent.name}, {config}model {self.model.name}"

    @property
    def draw(self) -> int:
        """The number that picks its values of `vary`. Another seed has others."""
        return self.repeat + int(self.parts.seed or 0) * 10**7

    @property
    def prompt(self) -> str:
        """All that is typed in this trial, with its values filled in."""
        return self.task.prompt_for(self.draw)

    @property
    def values(self) -> dict[str, str]:
        """The value that each name under the task's `vary` has in this trial."""
        return self.task.values(self.draw)


def placed_files(profile: Profile, config: Config | None, workdir: str) -> dict[str, bytes]:
    """Return the bytes that an agent finds at each path of its config, with its `files` over those.

    A path in the working directory is relative. Placeholders in the text of `files` are not filled in.
    """
    overlay = {
        posixpath.normpath(path).removeprefix("{{workdir}}/").removeprefix(f"{workdir}/"): one
        for path, one in profile.files.items()
    }
    placed: dict[str, bytes] = {}
    for top, source in copied_sources(overlay.items()):
        files = (one for one in source.members if one.kind in (FileKind.FILE, FileKind.PROGRAM))
        placed |= {posixpath.normpath(f"{top}/{one.name}"): one.read() for one in files}
    placed |= {path: text.encode() for path, text in overlay.items() if isinstance(text, str)}
    removed = [path for path, content in overlay.items() if content is None]
    return config.contents_under(placed, removed) if config else placed


def attempt_key(trial: Trial) -> AttemptKey | None:
    """Return the key under which the trial's attempt is kept, or None if no later run could use it."""
    if trial.key is None or trial.parts.run or trial.parts.mode == "attach":
        return None
    task, parts = trial.task, trial.known_parts
    draw = [parts.pop(name, "") for name in _DRAW_PARTS]
    parts.pop("rules", "")
    unchecked = task.without_last_checks()
    checks_earlier = any(step.verify for step in task.steps[:-1])
    parts["task"] = unchecked.content_hash()
    if parts.pop("verifier image", "") and (earlier := unchecked.verifier_image_ids):
        parts["verifier image"] = earlier
    if not checks_earlier:
        parts["timeouts"] = parts["timeouts"].partition(", verify")[0]
        parts.pop("checks", "")
    # The last checks can change the attempt in two ways. With points, an earlier step runs all its checks.
    # And the oracle gives the solution's output as its answer only if a check reads that.
    effects = [
        checks_earlier and task.has_points,
        trial.model.is_oracle and task.conversation[-1].reads_answer,
    ]
    return AttemptKey(digest([parts, effects]), digest(draw))
