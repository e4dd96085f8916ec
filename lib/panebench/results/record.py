"""The run record: the trials of one run and each side's statistics, complete enough to stand alone."""

from enum import StrEnum
from typing import Literal

from pydantic import Field, JsonValue, ValidationError, field_validator

from panebench.values import FileRole, Value

FORMAT = 1  # of a record. The store has its own, so raising this discards no trial.

Result = Literal["PASS", "FAIL", "TIMEOUT", "ERROR", "SKIP"]
Ending = Literal["decided", "max_trials", "budget", "interrupted", "faults"]  # of a run with --decide
Exposure = Literal["unseen", "offered", "used"]
GRADES = ("PASS", "FAIL", "TIMEOUT")


class Usage(Value):
    """What the gateway saw of one trial. Tokens are null unless the server gave them for each call."""

    calls: int = 0
    input_tokens: int | None = Field(None, description="The cached ones included.")
    output_tokens: int | None = None
    cached_tokens: int | None = None
    model_secs: float = 0.0
    cost: float | None = Field(None, description="In dollars. Null if the tokens or a price are unknown.")
    inherited_tokens: int | None = Field(
        None, description="The cached tokens that its own earlier calls cannot account for."
    )
    unreported_tokens: int = Field(0, description="An estimate of the output of calls that were cut off.")
    cold_cost: float | None = Field(
        None, description="Its cost with no inherited tokens, and with the unreported ones."
    )

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class Tally(Value):
    """The graded trials of one task."""

    passes: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passes / self.trials

    def __str__(self) -> str:
        return f"{self.passes}/{self.trials}"


class Sum(Value):
    """A figure added up over trials, some of which may not have it."""

    total: int | float | None = Field(description="Null unless each trial has the figure.")
    at_least: int | float | None = Field(description="Over the trials that have it. Null if none does.")
    unknown: int = Field(description="The trials that do not.")


class Spending(Value):
    """The calls, tokens and cost of the trials that called a model, ERRORs included."""

    trials: int
    calls: int | None
    tokens: Sum
    input_tokens: Sum
    output_tokens: Sum
    cached_tokens: Sum
    cost: Sum = Field(description="In dollars.")


class ExposureCount(Value):
    """How often one instruction file, skill or MCP server reached the model."""

    trials: int = Field(description="The counted trials that had it, and whose model calls we could read.")
    offered: int = Field(description="Those that used it included.")
    used: int


class RuleCount(Value):
    """How often one rule was kept."""

    trials: int = Field(description="The counted trials whose task has the rule.")
    kept: int
    unknown: int = Field(description="Those of which we cannot tell.")


class Summary(Value):
    """The statistics of one side.

    ERROR and SKIP are counted apart, and are in no other figure but `used` and `spent`.
    So are the grades that no verdict of --decide counts, which are only in `spent`.
    """

    passes: int
    graded: int
    timeouts: int
    errors: int
    skips: int
    unjudged: int = 0
    rate: float | None = Field(description="The mean of the tasks' rates. With --decide, passes over graded.")
    interval: tuple[float, float] | None = Field(
        description="95%, for rerunning these same tasks. Null with --decide, which stops by its results."
    )
    pass_at_k: dict[int, float] = Field(description="The chance that at least one of k trials passes.")
    pass_hat_k: dict[int, float] = Field(description="The chance that all of k trials pass.")
    flaky: tuple[str, ...] = Field(description="Tasks that both passed and did not.")
    median_secs: float | None = Field(description="Of the agent's time, over the graded trials.")
    p90_secs: float | None
    labels: dict[str, int] = Field(description="Trials with each label, the most frequent first.")
    tasks: dict[str, Tally]
    used: Spending | None = Field(None, description="By all these trials. Null if none called a model.")
    spent: Spending | None = Field(None, description="By those that were not reused.")
    exposure: dict[str, ExposureCount] = Field({})
    score: float | None = Field(None, description="The mean over the trials. Null if none has a score.")
    rules: dict[str, RuleCount] = Field({})


class Borrowed(Value):
    """The shared replies that a trial got. Its `usage` is what it would have spent without them."""

    lender: str = Field(description="That trial's id.")
    calls: int = Field(description="How many got shared replies.")
    paid: Usage = Field(description="For the others.")
    parted_at: int | None = Field(None, description="The first call with no shared reply, counted from 1.")
    difference: str = Field("", description="How that differs from the first side's.")
    outwaited: bool = Field(
        False, description="It waited longer than the first side for a reply that never came."
    )
    is_older: bool = Field(False, description="The replies are older than this side's files.")


class Arm(StrEnum):
    """Which trial of a pair of `ablate` it is. The first two test the sections, and are no sides."""

    HEADS = "heads"
    TAILS = "tails"
    WHOLE = "whole"
    SHORTENED = "shortened"


class Variant(Value):
    """What one trial of `ablate` had of the file."""

    arm: Arm
    sections: tuple[int, ...] = Field(description="Their positions in the record's `ablation`, from 0.")
    exposure: tuple[Exposure, ...] = Field(
        (), description="How far each section got, had or not. Empty if no model call could be read."
    )


class Row(Value):
    """One trial. Records of hack-house's own runner have only the first seven fields."""

    id: str = Field(description="Of its task.")
    category: str = ""
    tier: str = ""
    result: Result
    secs: float = Field(
        0.0,
        description="The agent's time, from the prompt to the end of its work. Steps add up. It leaves out "
        "the agent's start-up, its waits for permission, and our wait to be sure that it has ended.",
    )
    summary: str = Field("", description="What the agent said at the end.")
    verify_out: str = Field("", description="Why its checks failed, or else the output of the last one.")
    model: str = ""
    agent: str = ""
    side: str = ""
    repeat: int = 1
    pair: int | None = Field(None, description="With --decide: its place in the schedule. 0 is in no pair.")
    variant: Variant | None = Field(None, description="With `ablate`: the sections that it had.")
    judged: bool = Field(True, description="False for a grade that no verdict of --decide counts.")
    recorded: Result | None = Field(None, description="With --replay: the grade of the recorded trial.")
    cached: bool = Field(False, description="Reused from the store.")
    regraded: bool = Field(False, description="Its attempt was made under other checks, and graded again.")
    key: str = Field("", description="The hash of `parts`, which names its folder in the store.")
    trial: str = Field("", description="Unique to one attempt; names its recording.")
    labels: tuple[str, ...] = Field((), description="Failure labels, derived when the record is written.")
    reason: str | None = Field(None, description="Why it is an ERROR or a SKIP.")
    evidence: dict[str, str] = Field({}, description="For each label, the text that earned it.")
    prompt: str = ""
    tags: tuple[str, ...] = ()
    parts: dict[str, str] = Field({}, description="What the key is a hash of.")
    forced: bool = Field(False, description="It replaced an earlier trial, by `-a`, `forget` or `prune`.")
    forced_by: str = Field("", description="An id of that `run -a`, `forget` or `prune`.")
    shared_context: bool = Field(False, description="A live agent kept its context from earlier tasks.")
    jobs: int = Field(1, description="The `-n` that it ran under.")
    finished: str = Field("", description="When it ended, in ISO 8601.")
    usage: Usage | None = Field(None, description="Null if we saw no model calls, as for a live agent.")
    borrowed: Borrowed | None = None
    reward: float | None = Field(None, description="A Harbor task's reward.")
    score: float | None = Field(None, description="The share of its points that it earned, or its reward.")
    failed_step: int | None = Field(None, description="Of a task with steps, counted from 1.")
    worker: str | None = Field(None, description="The cluster worker that ran it.")
    rules: dict[str, bool | None] = Field(
        {}, description="Whether it kept each rule of its task. Null where we cannot tell."
    )
    exposure: dict[str, Exposure] = Field(
        {}, description="For each instruction file, skill and MCP server of its side, how far it got."
    )
    unsent_lines: dict[str, tuple[tuple[int, int], ...]] = Field(
        {}, description="For each file that was used, the ranges of its lines that did not reach the model."
    )

    def has_parts(self, parts: dict[str, str]) -> bool:
        """Return whether its key was made from these parts, among others. "" stands for a missing one."""
        return all(self.parts.get(name, "") == value for name, value in parts.items())

    @property
    def graded(self) -> bool:
        return self.result in GRADES

    @property
    def is_counted(self) -> bool:
        """Whether it is in its side's pass rate."""
        return self.graded and self.judged

    @property
    def is_fresh(self) -> bool:
        """Whether the agent acted in this very run."""
        return not (self.cached or self.regraded)


class SideFile(Value):
    """A file of a side's `config` or `files`. The declaration of an MCP server counts as one."""

    hash: str = Field(description="Empty if the side takes away what a task has there.")
    role: FileRole
    item: str = Field("", description="The name in `exposure` of what it belongs to.")


class Side(Value):
    """One thing under test. In a record from before sides had names, its rows go by agent and model."""

    name: str = ""
    agent: str
    model: str
    weights: str = Field("", description="The model's digest, its --model-id, or a hash of its server's URL.")
    profile: str = Field("", description="A hash of the agent's profile.")
    harness: dict[str, str] = Field({}, description="The hash of each harness file.")
    version: str = Field("", description="Of the agent.")
    config: str = Field("", description="Its value of --config.")
    price: tuple[float, ...] = Field((), description="If it was given: dollars in, out and cached.")
    settings: str = Field(
        "", description="A hash of the profile without its `install` and the user's `files`."
    )
    files: dict[str, SideFile] | None = Field(None, description="By path. Null if they were not recorded.")
    other_changes: tuple[str, ...] = Field(
        (), description="If its keys are the first side's: the changed files that are no part of the agent."
    )
    untried: tuple[str, ...] = Field(
        (), description="With --replay: the files that differ from the recorded ones, and that no trial used."
    )
    statistics: Summary | None = Field(
        default_factory=lambda: None, description="Derived from the rows when they are written."
    )

    @field_validator("statistics", mode="before", json_schema_input_type=Summary | dict[str, JsonValue])
    @classmethod
    def _ignore_if_invalid(cls, given: object) -> object:
        """Drop statistics that do not validate, so that the record still opens. Its rows give them again."""
        try:
            return Summary.model_validate(given) if isinstance(given, dict) else given
        except ValidationError:
            return None


class Decision(Value):
    """How `run --decide` made a record. With the rows, that gives its verdicts again."""

    id: str
    sides: tuple[str, ...] = Field(min_length=2, description="The baseline first.")
    margin: float = Field(gt=0, lt=1)
    seed: int
    max_trials: int
    shares: bool = Field(description="Later sides could use the first side's replies.")
    on: tuple[str, ...] = Field(("pass",), min_length=1, description="The measures that it judged.")
    max_drop: float = Field(0.1, ge=0, le=1)
    pairs: int = Field(description="Judging ends with this pair at the latest.")
    ending: Ending
    twins: tuple[str, ...] = Field((), description="The sides whose keys are those of the first.")
    tasks: tuple[str, ...] = Field((), description="Those that it picked from.")


class SectionSize(Value):
    title: str
    tokens: int = Field(description="An estimate.")


class Ablation(Value):
    """How `ablate` made a record. With the rows, that gives its verdicts again."""

    file: str
    sections: tuple[SectionSize, ...] = Field(min_length=2)
    on: tuple[str, ...] = Field(min_length=1, description="The measures that it judged.")
    margin: float = Field(gt=0, lt=1)
    max_drop: float = Field(ge=0, le=1)
    seed: int
    max_trials: int
    tasks: tuple[str, ...] = Field(description="Those that it picked from.")
    pairs: tuple[int, int] = Field(description="The last pair that each of the two phases judged.")
    ending: Ending
    shortened: str | None = Field(None, description="The name of the shortened file, beside the record.")


class Record(Value):
    """A run record. `format` is null in records of hack-house's own runner."""

    format: int | None = None
    ts: str = Field(description="When it was written, in ISO 8601.")
    model: str = Field(description="Several are joined by commas.")
    agent: str = Field("", description="Several are joined by commas.")
    mode: Literal["launch", "attach"] = "attach"
    engine: str = Field("", description="The container engine. Earlier releases had only podman.")
    interrupted: bool = Field(False, description="A signal ended the run, so trials may be missing.")
    versions: dict[str, str] = Field({})
    sides: tuple[Side, ...] = ()
    decision: Decision | None = None
    ablation: Ablation | None = None
    replay_of: str | None = Field(None, description="With --replay: the time of the replayed record.")
    min_pass: float = Field(0.0, description="The run's --min-pass.")
    ignored: tuple[str, ...] = Field((), description="The selected tasks that `ignore` kept from running.")
    texts: dict[str, str] = Field({}, description="Of the sides' files, by hash, with secrets masked.")
    rows: tuple[Row, ...] = Field(description="One for each trial of the selection, reused ones included.")

    @property
    def sequential(self) -> Decision | Ablation | None:
        """The settings and the ending of a run of --decide or `ablate`. None for a fixed run."""
        return self.decision or self.ablation

    def name_of(self, side: Side) -> str:
        """Return the name by which RECORD:SIDE picks this side."""
        has_models = len({one.model for one in self.sides}) > 1
        return side.name or (f"{side.agent}/{side.model}" if has_models else side.agent)

    def rows_of(self, side: Side) -> list[Row]:
        if side.name:
            return [row for row in self.rows if row.side == side.name]
        return [row for row in self.rows if (row.agent, row.model) == (side.agent, side.model)]
