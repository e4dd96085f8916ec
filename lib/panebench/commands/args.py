"""Each command's typed arguments. A field made with `flag` is the only declaration of that flag.

Parsing, help, completion and the check of settings are derived from these classes. Help lists the flags in
the order of the fields.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import dataclass_transform

from panebench.commands import flags
from panebench.commands.flags import flag, parse_count, parse_path, parse_rate
from panebench.durations import seconds
from panebench.models.endpoint import split_address
from panebench.models.model import DEFAULT_MODEL
from panebench.sandbox import choice

Names = tuple[str, ...]

# These flags belong to several classes that have no base class in common.
_MODEL: Names = flag((), "NAME,..", "the models to test; oracle plays each task's solution [qwen2.5:3b]")
_URL = flag(None, "URL", "the model server [the local Ollama]", identity=split_address)
_KEY_ENV = flag(None, "NAME", "the variable with the server's API key [the provider's usual]", identity=str)
_AGENT: Names = flag(
    (), "NAME|FILE,..", "the agents to test, also as NAME==VERSION or FILE@REV [builtin; hack-house if live]"
)
_HARNESS: Names = flag((), "GLOB,..", "more files that make up the agent; !GLOB leaves some out")
_TIMEOUT = flag(None, "SECONDS", "the agent's time limit per trial or step [the task's, else 300]", seconds)
_PROCESS = flag(None, "N", "how many trials ask the model at once [1]", flags.parse_jobs, short="-n")
_IMAGE = flag(None, "REF", "the container image for tasks that name none [built on first use]")
_ENGINE = flag(None, "|".join(choice.NAMES), "the container engine [podman, or else docker]")
_RESULTS = flag(Path("results"), "DIR", "where trials and run records are kept [results]", parse_path)
_ALWAYS = flag(False, "", "run again even what has a result", short="-a", alias="--always-execute")
_TARGET = flag(None, "PANE", "measure the live agent in this tmux pane [hh-house:2]")
_CONTAINER = flag(None, "NAME", "the live agent's container [hack-house]")
_TMUX_SOCKET = flag(None, "PATH", "the live agent's tmux server [yours]")
_USER = flag(None, "NAME", "the user whom the live agent's last message mentions [anyone]")
_MARGIN = flag(0.1, "RATE", "a smaller difference counts as equivalent [0.1]", flags.parse_margin)
_ON: Names = flag((), "MEASURE,..", "what to judge: pass, score, cost, tokens, time or a rule's name [pass]")
_PRICE = flag(None, "IN,OUT[,CACHED]", "dollars per million tokens [looked up]", flags.parse_price)
_MAX_TRIALS = flag(1000, "N", "stop after so many trials, even with no verdict [1000]", parse_count)
_SEED = flag(0, "N", "fixes the order of tasks; each seed has its own trials [0]", flags.parse_seed)
_SIDES = flag(
    None, "FILE", "lists the set-ups to compare, each with its agent, model and settings", parse_path
)
_CONFIG: Names = flag(
    (), "REV,..", "the instructions, skills and MCP servers to test: a git revision, . (working tree) or none"
)
_CLUSTER = flag(
    None,
    "ADDRESS",
    "run the trials on this Dask scheduler's workers",
    flags.parse_scheduler,
)
_DRY_RUN = flag(False, "", "only print what would run, with an estimate of its cost")
_MAX_COST = flag(None, "USD", "stop once this run has spent this much", flags.parse_dollars)
_MAX_TOKENS = flag(None, "N", "stop once this run has used so many tokens", flags.parse_tokens)
_MAX_DROP = flag(0.1, "RATE", "with --on, the loss in pass rate to rule out [0.1]", parse_rate)


@dataclass_transform(frozen_default=True)
class _FrozenDataclass:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


class Args(_FrozenDataclass):
    """What every command gets. A flag that is declared here is one that every command takes."""

    name: str  # of the command
    operands: Names = ()
    words: Names = ()  # the whole command line, less the program and the command's name
    typed: frozenset[str] = frozenset()  # the names of our flags that are on the command line itself
    doit_flags: Names = ()
    project_flags: Names = ()  # those of doit's flags that say where the project is
    variables: Names = ()  # each as name=value, for doit's get_var
    task_arguments: Mapping[str, Names] = field(default_factory=dict)  # for a project's own tasks
    debug: bool = flag(False, "", "write a log of each container, tmux and model call")


class SuiteArgs(Args):
    suite: tuple[Path, ...] = flag(
        (Path("specs"),), "PATH,..", "spec files, Harbor tasks, or folders of them [specs]", parse_path
    )


class SelectionArgs(SuiteArgs):
    only: Names = flag((), "ID,..", "only these tasks; * is a wildcard")
    tier: Names = flag((), "TIER,..", "only these tiers: easy, medium, hard")
    category: Names = flag((), "NAME,..", "only these categories")
    tag: Names = flag((), "TAG,..", "only tasks with one of these tags")
    no_net: bool = flag(False, "", "leave out tasks that need the network")
    pass_env: Names = flag(
        (), "NAME,..", "environment variables that a Harbor task may read", flags.parse_variable
    )


class ModelArgs(SelectionArgs):
    model: Names = _MODEL
    url: str | None = _URL
    key_env: str | None = _KEY_ENV
    model_id: str | None = flag(None, "TEXT", "names the model's version, if its server reports none")
    agent: Names = _AGENT


class PlanArgs(ModelArgs):
    """The flags from which the trials of a run, and their keys, can be worked out."""

    sides: Path | None = _SIDES
    config: Names = _CONFIG
    harness: Names = _HARNESS
    repeats: int | None = flag(None, "N", "independent trials per task [1]", parse_count)
    timeout: float | None = _TIMEOUT
    process: int | None = _PROCESS
    cluster: str | None = _CLUSTER
    image: str | None = _IMAGE
    engine: str | None = _ENGINE
    target: str | None = _TARGET
    container: str | None = _CONTAINER
    tmux_socket: str | None = _TMUX_SOCKET
    user: str | None = _USER
    results: Path = _RESULTS


class RunArgs(PlanArgs):
    always: bool = _ALWAYS
    dry_run: bool = _DRY_RUN
    out: Path | None = flag(None, "FILE", "where the run record goes [a dated file in --results]", parse_path)
    min_pass: float = flag(0.0, "RATE", "exit 1 below this pass rate, from 0 to 1", parse_rate)
    price: tuple[float, ...] | None = _PRICE
    max_cost: float | None = _MAX_COST
    max_tokens: int | None = _MAX_TOKENS
    decide: bool = flag(False, "", "run until each agent, model or config has a verdict against the first")
    on: Names = _ON
    margin: float = _MARGIN
    max_drop: float = _MAX_DROP
    max_trials: int = _MAX_TRIALS
    seed: int = _SEED
    no_share: bool = flag(False, "", "with --decide, ask the model anew even for identical requests")
    replay: str | None = flag(None, "RECORD", "play back that run's model replies, and ask no server")


class BisectArgs(ModelArgs):
    harness: Names = _HARNESS
    timeout: float | None = _TIMEOUT
    process: int | None = _PROCESS
    image: str | None = _IMAGE
    engine: str | None = _ENGINE
    results: Path = _RESULTS
    price: tuple[float, ...] | None = _PRICE
    on: Names = _ON
    margin: float = _MARGIN
    max_trials: int = _MAX_TRIALS
    seed: int = _SEED


class AblateArgs(ModelArgs):
    sides: Path | None = _SIDES
    config: Names = _CONFIG
    harness: Names = _HARNESS
    timeout: float | None = _TIMEOUT
    process: int | None = _PROCESS
    cluster: str | None = _CLUSTER
    image: str | None = _IMAGE
    engine: str | None = _ENGINE
    results: Path = _RESULTS
    always: bool = _ALWAYS
    dry_run: bool = _DRY_RUN
    # An `out` in the settings names a run's record, such as a baseline, which this must not replace.
    out: Path | None = flag(
        None,
        "FILE",
        "where the run record goes [a dated file in --results]",
        parse_path,
        is_configurable=False,
    )
    price: tuple[float, ...] | None = _PRICE
    max_cost: float | None = _MAX_COST
    max_tokens: int | None = _MAX_TOKENS
    on: Names = _ON
    margin: float = _MARGIN
    max_drop: float = _MAX_DROP
    max_trials: int = _MAX_TRIALS
    seed: int = _SEED
    json: bool = flag(False, "", "print JSON")


class ListArgs(PlanArgs):
    status: bool = flag(False, "", "mark each task R (would run), U (up to date) or I (ignored)", short="-s")


class TrialArgs(PlanArgs):
    """The flags that pick one stored trial."""

    repeat: int | None = flag(None, "N", "only that repeat of the task", parse_count, is_configurable=False)


class ShowArgs(TrialArgs):
    atif: bool = flag(False, "", "print it in Harbor's trajectory format", is_configurable=False)


class ShellArgs(TrialArgs):
    run: str | None = flag(
        None, "SNIPPET", "run this instead of a shell, and exit as it does", is_configurable=False
    )


class AuditArgs(SelectionArgs):
    image: str | None = _IMAGE
    engine: str | None = _ENGINE
    results: Path = _RESULTS
    process: int | None = flag(
        None, "N", "how many containers at once [one per core]", flags.parse_jobs, short="-n"
    )
    always: bool = _ALWAYS


class CleanArgs(SuiteArgs):
    engine: str | None = _ENGINE
    results: Path = _RESULTS


class PruneArgs(Args):
    days: float = flag(30.0, "N", "keep what was used in the last N days [30]", flags.parse_days)
    yes: bool = flag(False, "", "remove what is listed", is_configurable=False)
    engine: str | None = _ENGINE
    results: Path = _RESULTS


class WatchArgs(Args):
    results: Path = _RESULTS
    key_env: str | None = _KEY_ENV


class CompareArgs(Args):
    json: bool = flag(False, "", "print JSON")
    on: Names = _ON
    margin: float = _MARGIN
    max_drop: float | None = flag(None, "RATE", "exit 1 if the pass rate fell by more", parse_rate)


class ReportArgs(Args):
    html: Path | None = flag(None, "FILE", "write one offline page, with terminal recordings", parse_path)
    markdown: Path | None = flag(None, "FILE", "write a summary for a pull request", parse_path)
    junit: Path | None = flag(None, "FILE", "write JUnit XML", parse_path)
    attached_replays: bool = flag(False, "", "include live agents' screens, with any chat on them")
    results: Path = _RESULTS


class InitArgs(Args):
    suite: Names = flag(("core",), "NAME,..", "suites to copy: core, extended, conversation or none [core]")


class FromGitArgs(Args):
    test: str = flag(
        "", "SNIPPET", 'runs the tests, and writes JUnit XML to "$JUNIT" [detected]', is_configurable=False
    )
    install: str = flag(
        "", "SNIPPET", "installs the project in its checkout [detected]", is_configurable=False
    )
    image: str | None = _IMAGE
    limit: int = flag(20, "N", "stop at so many tasks, newest first [20]", parse_count, is_configurable=False)
    # A model in the settings is the one under test, and is not asked unless it is named here.
    model: str | None = flag(
        None, "NAME", "a model to write the prompts [commit messages]", is_configurable=False
    )
    url: str | None = _URL
    key_env: str | None = _KEY_ENV
    process: int | None = flag(
        None, "N", "how many commits at once [one per core, up to 8]", flags.parse_jobs, short="-n"
    )
    always: bool = flag(False, "", "try dropped commits again", short="-a", is_configurable=False)
    engine: str | None = _ENGINE
    results: Path = _RESULTS


class ProbeArgs(Args):
    agent: Names = _AGENT
    model: Names = _MODEL
    target: str | None = _TARGET
    container: str | None = _CONTAINER
    tmux_socket: str | None = _TMUX_SOCKET
    user: str | None = _USER
    once: bool = flag(False, "", "look once, and exit")


class AgentArgs(Args):
    model: str = flag(DEFAULT_MODEL, "NAME", "the model to ask [qwen2.5:3b]")
    container: str | None = flag(None, "NAME", "the running container that its tools act in")
    engine: str | None = _ENGINE
    url: str | None = _URL
    key_env: str | None = _KEY_ENV
    workdir: str = flag("/root", "DIR", "where its commands run [/root]")
    nudge: bool = flag(False, "", "ask a model that stops to check its work, once")
    rescue: bool = flag(False, "", "carry out a tool call that the model wrote as text")
    ask: bool = flag(False, "", "ask for permission before each command or write")
