"""The commands for one stored trial: `show` prints its story, and `shell` opens a shell in its files."""

import dataclasses
import json
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from panebench.commands.args import ShellArgs, ShowArgs, TrialArgs
from panebench.commands.options import options_of, warn
from panebench.errors import RigError, UsageError, did_you_mean
from panebench.host import keys, stopping
from panebench.plan.options import Selection
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from panebench.reports.console import Lines, Output
from panebench.reports.dialogue import load_dialogue, to_atif
from panebench.reports.story import load_story
from panebench.reports.trial_text import add_other_trials, add_story
from panebench.results.attempt import Attempt, Files
from panebench.results.lookup import SAMPLING_PARTS, FoundTrial, current_trials, find_trials
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.sandbox.container import fresh_container
from panebench.sandbox.images import image_id
from panebench.sandbox.snapshot import restorable_part
from panebench.script import Script
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from panebench.text import one_line, printable
from panebench.trials.environment import environment_for
from panebench.trials.grade import list_findings
from panebench.trials.regrading import without_entrypoint

_TRIAL_ID = re.compile(r"[0-9a-f]{8,26}")  # an id, or its start
_SIDE_FLAGS = {
    *("model", "url", "model_id", "agent", "config", "sides", "harness", "timeout", "image"),
    *("target", "container", "tmux_socket", "user"),
}


@dataclass(frozen=True)
class Match:
    """The stored trial that a command line names."""

    store: Store
    row: Row
    others: tuple[Row, ...] = ()  # the other trials that fit, the latest first
    partners: tuple[Row, ...] = ()  # the other sides' trials of its pair
    note: str = ""  # why it may not be the trial that was meant


def main(args: ShowArgs) -> int:
    """Print a stored trial as a story, or with --atif as a trajectory."""
    found = find_trial(args)
    row, store = found.row, found.store
    warn(filter(None, [found.note]))
    if args.atif:
        print(json.dumps(to_atif(row, load_dialogue(row, store.folder_of(row))), indent=1))
        return 0
    lines = Lines(Output())
    add_story(lines, load_story(row, store), [load_story(partner, store) for partner in found.partners])
    if found.others:
        add_other_trials(lines, found.others)
    lines.print()
    return 0


def find_trial(args: TrialArgs) -> Match:
    """Return the latest trial that fits the ID and the typed flags, preferring one that did not pass."""
    store = Store(options_of(args).results)
    word = args.operands[0]
    task, is_named = _parse_id(word, store)
    of_task = find_trials(store, lambda row: row.id == task, task)
    if not of_task:
        raise _not_found_error(args, word)
    fitting = [entry for entry in of_task if is_named(entry.row)]
    if _TRIAL_ID.fullmatch(word) and word != task:
        return Match(store, fitting[0].row, partners=_find_partners(fitting[0], of_task))
    fitting = [entry for entry in fitting if args.repeat in (None, entry.row.repeat)]
    preferred, fitting, note = _filter_by_side_flags(args, task, fitting)
    if not fitting:
        sides = ", ".join(sorted({f"agent {one.row.agent} with model {one.row.model}" for one in of_task}))
        raise UsageError(
            one_line(f"no stored trial of {task} fits. {store.root} has it for {sides}, ")
            + f" up to repeat {max(one.row.repeat for one in of_task)}. Give fewer flags."
        )
    chosen = min(current_trials(preferred), key=lambda one: {"SKIP": 1, "PASS": 2}.get(one.row.result, 0))
    others: dict[str, Row] = {}
    for entry in fitting:
        if entry.row.trial != chosen.row.trial:
            others.setdefault(entry.row.trial, entry.row)
    return Match(store, chosen.row, tuple(others.values()), _find_partners(chosen, of_task), note)


def _parse_id(word: str, store: Store) -> tuple[str, Callable[[Row], bool]]:
    """Return the task that a trial's id or TASK[:NAME] refers to, and a test for the rows that it means."""
    if _TRIAL_ID.fullmatch(word):
        found = find_trials(store, lambda row: word in (row.id, row.trial[: len(word)]), word)
        trials = {one.row.trial for one in found}
        if found and all(one.row.id != word for one in found):
            if len(trials) > 1:
                raise UsageError(f"{len(trials)} trials' ids start with {word}. Give more of it.")
            return found[0].row.id, lambda row: row.trial in trials
    task, _, name = word.partition(":")
    # NAME is as `list --all` gives it, such as mine/2, or a part of that.
    parts = set(map(unquote, name.split("/"))) if name else set()
    return (
        task,
        lambda row: (
            parts <= {row.side, row.side.removesuffix(f"/{row.model}"), row.agent, row.model, str(row.repeat)}
        ),
    )


def _filter_by_side_flags(
    args: TrialArgs, task: str, given: list[FoundTrial]
) -> tuple[list[FoundTrial], list[FoundTrial], str]:
    """Return the trials that a run with these flags would reuse or replace, all that fit, and a warning."""
    if not args.typed & _SIDE_FLAGS:
        return given, given, ""
    request = read_request(dataclasses.replace(options_of(args), selection=Selection(ids=(task,)), repeats=1))
    trials = make_plan(request, strict=False).trials
    known = [{"params": "", "server": "", "engine": "", "config": ""} | trial.known_parts for trial in trials]
    any_repeat = [{name: parts[name] for name in parts if name not in SAMPLING_PARTS} for parts in known]
    current = [entry for entry in given if any(map(entry.row.has_parts, any_repeat))]
    named = [
        entry
        for entry in given
        if (not args.typed & {"agent", "sides"} or entry.row.agent in request.agent_names)
        and (not args.typed & {"model", "sides"} or entry.row.model in request.models)
        and ("config" not in args.typed or entry.row.side in request.agents)
    ]
    fitting = [entry for entry in given if entry in current or entry in named]
    note = "A run with these flags would not reuse this trial. `info` says what has changed."
    sides = {(trial.agent.name, trial.model.name) for trial in trials}
    stale = [entry for entry in named if (entry.row.agent, entry.row.model) in sides]
    return current or stale or named, fitting, note if stale and not current else ""


def _find_partners(entry: FoundTrial, of_task: Sequence[FoundTrial]) -> tuple[Row, ...]:
    """Return a trial's counterparts: its run's other sides, its lender or borrowers, or other agents'."""
    row = entry.row
    beside = [other for other in entry.run if other.side != row.side and other.repeat == row.repeat]
    lent = [
        one.row
        for one in of_task
        if (row.borrowed and row.borrowed.lender == one.row.trial)
        or (not entry.run and one.row.parts.get("lender") == row.trial)
    ]
    alike = [
        one.row
        for one in current_trials(of_task)
        if not (entry.run or one.run or one.side == entry.side)
        and all(one.row.parts.get(name) == row.parts.get(name) for name in ("task", "model", *SAMPLING_PARTS))
    ]
    found = {one.trial: one for one in reversed(beside + lent or alike) if one.trial != row.trial}
    return tuple(reversed(found.values()))


def _not_found_error(args: TrialArgs, word: str) -> UsageError:
    """Return the error for an ID that has no stored trial, with a hint at why."""
    tasks: list[str] = []
    with suppress(UsageError):
        tasks = [task.id for task in load_suite(args.suite).tasks]
    elsewhere = "If it ran with another store, give --results."
    if word.partition(":")[0] in tasks:
        return UsageError(one_line(f"{args.results} has no trial of {word}. Run it first. {elsewhere}"))
    hint = did_you_mean(word, {*tasks, *(row.id for row in Store(args.results).rows())}) or f" {elsewhere}"
    return UsageError(one_line(f'{args.results} has no task or trial "{word}".{hint}'))


def shell(args: ShellArgs) -> int:
    """Open a fresh container with a trial's files as the agent left them. The store is not changed."""
    found = find_trial(args)
    row, store = found.row, found.store
    whose = f"the trial {row.trial} of {one_line(row.id)}"
    if not (attempt := store.attempt(row)):
        raise UsageError(
            f"{whose} has no snapshot: it was attached, ended before any check, or is from an earlier "
            "release. `show` tells what is known of it."
        )
    state = attempt.final_state
    if not state.files:
        raise UsageError(f"the files of {whose} were not kept: {state.gap}.")
    files = Files(restorable_part(state.files.start), restorable_part(state.files.end))
    task = next((task for task in load_suite(args.suite).tasks if task.id == row.id), None)
    if task is None:
        raise UsageError(f"the suite has no task {one_line(row.id)}. Name the one that has it with --suite.")
    image = row.parts.get("image", "")
    if not image_id(image):
        short_id = one_line(image[:12])
        raise RigError(f"the trial's image, {short_id}, is not on this machine. Run the task again.")
    gap = state.gap and f"only the files are here, and at the agent's end {state.gap}."
    warn(filter(None, [found.note, gap]))
    environment = environment_for(task, image, attempt.values, oracle=False)
    step = min(attempt.turn.step, len(task.conversation) - 1)
    with fresh_container(without_entrypoint(environment.sandbox)) as container:
        environment.restore(container, files, state.originals, store.contents)
        placed, variables = environment.place_checks(container, step)
        if args.run is None:
            _print_banner(row, task, attempt, step, placed)
        snippet = [] if args.run is None else [args.run]
        program = ["sh", "-c", Script(__file__, "visit.sh").text, "sh", environment.workdir, *snippet]
        has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        command = container.terminal_command(program, variables, None, has_terminal=has_terminal)
        return _run_interactive(command)


def _run_interactive(command: Sequence[str]) -> int:
    """Run a program on our standard input and output, and return its exit code."""
    environment = keys.environment_without_keys()
    with stopping.on_signals(at_once=False), subprocess.Popen(command, env=environment) as process:
        try:
            while (code := process.poll()) is None:
                stopping.sleep(0.02)
        finally:
            process.kill()
        stopping.check()
    return code if code >= 0 else 128 - code


def _print_banner(row: Row, task: Task, attempt: Attempt, step: int, placed: list[str]) -> None:
    """Tell the user which trial this is, which files and variables are there, and what the checks are."""
    trial = f"{row.id}, {row.result}, trial {row.trial}"
    lines = [f"{trial}: the files as the agent left them. `exit` discards them."]
    if placed:
        lines.append(f"For the checks, these are placed too: {', '.join(placed)}")
    if attempt.values:
        lines.append(f"Set: {', '.join(attempt.values)}")
    lines.append("The checks:")
    lines += [f"  {one_line(one.check, 200)}" for one in list_findings(task, attempt.values, step, None)]
    print(printable("\n".join(lines)), file=sys.stderr)
