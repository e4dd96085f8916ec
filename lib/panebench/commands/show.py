"""`show`: one stored trial, as a story or as a trajectory."""

import dataclasses
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from panebench.commands.args import ShowArgs, TrialArgs
from panebench.commands.options import options_of, warn
from panebench.errors import UsageError, did_you_mean
from panebench.plan.options import Selection
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from panebench.plan.trial import Trial
from panebench.reports.console import Lines, Output
from panebench.reports.dialogue import load_dialogue, to_atif
from panebench.reports.story import load_story
from panebench.reports.trial_text import add_other_trials, add_story
from panebench.results.lookup import SAMPLING_PARTS, FoundTrial, current_trials, find_trials
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.specs.suite import load_suite
from panebench.text import one_line


def main(args: ShowArgs) -> int:
    found = find(args)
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


_TRIAL = re.compile(r"[0-9a-f]{8,26}")  # an id, or its start
_OF_A_SIDE = {
    *("model", "url", "model_id", "agent", "sides", "harness", "timeout", "image"),
    *("target", "container", "tmux_socket", "user"),
}


@dataclass(frozen=True)
class Found:
    store: Store
    row: Row
    others: tuple[Row, ...] = ()  # that fit too, the latest first
    partners: tuple[Row, ...] = ()  # the other sides' trials of its pair
    note: str = ""  # why it may not be the trial that was meant


def find(args: TrialArgs) -> Found:
    """Of the trials that fit, the latest that did not pass. Only typed flags narrow the choice."""
    store, (word,) = Store(options_of(args).results), args.operands
    task, is_named = _task_of(word, store)
    of_task = find_trials(store, lambda row: row.id == task, task)
    fitting = [entry for entry in of_task if is_named(entry.row)]
    if not of_task:
        raise _unknown(args, word)
    if _TRIAL.fullmatch(word) and word != task:
        return Found(store, fitting[0].row, partners=_partners(fitting[0], of_task))
    fitting = [entry for entry in fitting if args.repeat in (None, entry.row.repeat)]
    preferred, fitting, note = _narrowed(args, task, fitting)
    if not fitting:
        sides = ", ".join(sorted({f"agent {one.row.agent} with model {one.row.model}" for one in of_task}))
        raise UsageError(
            one_line(f"no stored trial of {task} fits. {store.root} has it for {sides}, ")
            + f" up to repeat {max(one.row.repeat for one in of_task)}. Give fewer flags."
        )
    chosen = min(
        current_trials(preferred), key=lambda one: (one.row.result == "PASS", one.row.result == "SKIP")
    )
    others: dict[str, Row] = {}
    for entry in (entry for entry in fitting if entry.row.trial != chosen.row.trial):
        others.setdefault(entry.row.trial, entry.row)
    return Found(store, chosen.row, tuple(others.values()), _partners(chosen, of_task), note)


def _task_of(word: str, store: Store) -> tuple[str, Callable[[Row], bool]]:
    """The task that the word names, and which of its trials."""
    if _TRIAL.fullmatch(word):
        rows = [
            one.row for one in find_trials(store, lambda row: word in (row.id, row.trial[: len(word)]), word)
        ]
        trials = {row.trial: row for row in rows}
        if rows and all(row.id != word for row in rows):
            if len(trials) > 1:
                raise UsageError(f"{len(trials)} trials' ids start with {word}. Give more of it.")
            return rows[0].id, lambda row: row.trial in trials
    task, _, name = word.partition(":")
    return task, lambda row: not name or _has_name(row, name)


def _has_name(row: Row, name: str) -> bool:
    """As `list --all` gives it, such as mine/2, or a part of that."""
    return {*map(unquote, name.split("/"))} <= {row.side, row.agent, row.model, str(row.repeat)}


def _narrowed(
    args: TrialArgs, task: str, given: list[FoundTrial]
) -> tuple[list[FoundTrial], list[FoundTrial], str]:
    """Those that a run with these flags would reuse or replace, all that the flags name, and a note."""
    if not args.typed & _OF_A_SIDE:
        return given, given, ""
    request = read_request(dataclasses.replace(options_of(args), selection=Selection(ids=(task,)), repeats=1))
    trials = make_plan(request, strict=False).trials
    current = [entry for entry in given if any(_is_current(entry.row, trial) for trial in trials)]
    named = [
        entry
        for entry in given
        if (not args.typed & {"agent", "sides"} or entry.row.agent in request.agent_names)
        and (not args.typed & {"model", "sides"} or entry.row.model in request.models)
    ]
    fitting = [entry for entry in given if entry in current or entry in named]
    note = "A run with these flags would not reuse this trial. `info` says what has changed."
    sides = {(trial.agent.name, trial.model.name) for trial in trials}
    stale = [entry for entry in named if (entry.row.agent, entry.row.model) in sides]
    return current or stale or named, fitting, note if stale and not current else ""


def _is_current(row: Row, trial: Trial) -> bool:
    """A part of the key that we cannot tell matches anything."""
    parts = {"params": "", "server": "", "engine": ""} | trial.known_parts
    return all(
        row.parts.get(name, "") == value for name, value in parts.items() if name not in SAMPLING_PARTS
    )


def _partners(entry: FoundTrial, of_task: Sequence[FoundTrial]) -> tuple[Row, ...]:
    """Its run's other sides, else its lender or its borrowers, else the same draw by other agents."""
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


def _unknown(args: TrialArgs, word: str) -> UsageError:
    tasks: list[str] = []
    with suppress(UsageError):
        tasks = [task.id for task in load_suite(args.suite).tasks]
    elsewhere = "If it ran with another store, give --results."
    if word.partition(":")[0] in tasks:
        return UsageError(one_line(f"{args.results} has no trial of {word}. Run it first. {elsewhere}"))
    hint = did_you_mean(word, {*tasks, *(row.id for row in Store(args.results).rows())}) or f" {elsewhere}"
    return UsageError(one_line(f'{args.results} has no task or trial "{word}".{hint}'))
