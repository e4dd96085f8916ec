"""Makes the run record from a plan and its rows."""

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from panebench import __version__
from panebench.agents.agent import changed_files
from panebench.analysis.labels import find_labels
from panebench.analysis.statistics import summarize
from panebench.decide.verdict import mark_judged_rows
from panebench.plan.plan import Plan
from panebench.plan.prices import prices_of
from panebench.plan.trial import Trial
from panebench.results.record import FORMAT, Decision, Record, Row, Side
from panebench.results.store import Store
from panebench.sandbox import choice
from panebench.trials.redaction import redact, redact_json

_RIG_LABELS = {
    "prompt_flattened": "The agent cannot take a newline or tab, so they were sent as spaces.",
    "prompt_escaped": "Control characters were sent as pictures of themselves.",
}


def make_record(
    plan: Plan, rows: Mapping[str | None, Row], store: Store, decision: Decision | None, *, interrupted: bool
) -> Record:
    request = plan.request
    places = {task.id: number for number, task in enumerate(request.tasks)}
    trials = sorted((trial for trial in plan.trials if trial.key in rows), key=lambda t: places[t.task.id])
    sides, all_rows = [], []
    twins = decision.twins if decision else [twin.name for _, twin in plan.identical_sides()]
    baseline = request.sides[0].agent
    for side in request.sides:
        prices = prices_of(side)
        all_rows += [prices.repriced(_row(t, rows[t.key], store)) for t in trials if t.side.name == side.name]
        sides.append(
            Side(
                name=side.name,
                agent=side.agent.name,
                model=side.model.name,
                weights=side.model.weights or "",
                profile=side.agent.profile_hash,
                harness=dict(side.agent.keyed_files.hashes),
                other_changes=tuple(changed_files(baseline, side.agent)) if side.name in twins else (),
            )
        )
    record = Record(
        format=FORMAT,
        ts=datetime.now(UTC).isoformat(timespec="seconds"),
        model=",".join(request.models),
        agent=",".join(request.agent_names),
        mode="attach" if request.attachment else "launch",
        engine=choice.name(),
        interrupted=interrupted,
        versions={"panebench": __version__}
        | {a.name: a.profile.version for a in request.agents.values() if a.profile.version},
        sides=tuple(sides),
        decision=decision,
        replay_of=request.recording.ts if request.recording else None,
        rows=tuple(all_rows),
    )
    return _with_statistics(mark_judged_rows(record))


def _with_statistics(record: Record) -> Record:
    sides = (side.model_copy(update={"statistics": summarize(record.rows_of(side))}) for side in record.sides)
    return record.model_copy(update={"sides": tuple(sides)})


def _row(trial: Trial, row: Row, store: Store) -> Row:
    """What is not in the key comes from today's specs and profile, not from the store."""
    task, prompt = trial.task, trial.prompt
    evidence = {name: _RIG_LABELS[name] for name in row.labels if name in _RIG_LABELS}
    if row.graded:
        evidence |= find_labels(
            row.result, prompt, row.summary, store.transcript(row.key), trial.agent.profile.labels
        )
    return row.model_copy(
        update={
            "category": task.category,
            "tier": task.tier,
            "tags": task.tags,
            "agent": trial.agent.name,
            "side": trial.side.name,
            "pair": trial.pair,
            "recorded": trial.loan.result if trial.loan and trial.loan.is_replay else None,
            "prompt": prompt,
            "labels": tuple(evidence),
            "evidence": evidence,
        }
    )


def without_keys(record: Record) -> Record:
    """Mask the keys in every field. Prompts, tags and names come from the user's files, not the store."""
    text = record.model_dump_json()
    if redact(text) == text:
        return record
    record = Record.model_validate_json(redact_json(text))
    sides = (
        side.model_copy(update={"harness": {redact(name): value for name, value in side.harness.items()}})
        for side in record.sides
    )
    return record.model_copy(update={"sides": tuple(sides)})


def without_places(record: Record) -> Record:
    """The record with this machine's paths and hosts taken out of our own messages, fit to be committed."""
    host = re.escape(os.uname().nodename)
    places = re.compile(
        rf"https?://[^\s\"']+|(?<=host )\S+:\d+|\(['\"][\w.:-]+['\"], \d+\)|(?<![\w.-]){host}(?![\w-])"
        r"|(?<![\w./~-])/(?:[\w.@+-]+/)+[\w.@+-]*"
    )
    rows = [
        row.model_copy(update={"reason": places.sub(_unnamed, row.reason)})
        if row.result == "ERROR" and row.reason
        else row
        for row in record.rows
    ]
    return record.model_copy(update={"rows": tuple(rows)})


def _unnamed(match: re.Match[str]) -> str:
    return f"…/{Path(match[0]).name}" if match[0].startswith("/") else "[host]"


def dated_path(store: Store) -> Path:
    now = datetime.now(UTC)
    return store.root / f"run-{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}-{os.getpid()}.json"
