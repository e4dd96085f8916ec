"""Makes the record of a run from its results, and masks what must not be committed with it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from panebench import __version__
from panebench.ablation.findings import mark_counted_rows
from panebench.agents.inventory import Placed, list_secrets
from panebench.analysis.file_changes import find_file_changes
from panebench.analysis.labels import find_labels
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import summarize
from panebench.decide.verdict import mark_judged_rows
from panebench.host import stopping
from panebench.plan.plan import PlanResults
from panebench.plan.request import Recording
from panebench.plan.trial import Trial
from panebench.results.record import FORMAT, Ablation, Decision, Record, Row, Side
from panebench.run import side_files
from panebench.run.next_step import CommandLines
from panebench.run.side_files import Inventories
from panebench.sandbox import choice
from panebench.trials.exposure import with_exposure
from panebench.trials.redaction import redact, redact_json

_RIG_LABELS = {
    "prompt_flattened": "The agent cannot take a newline or tab, so they were sent as spaces.",
    "prompt_escaped": "Control characters were sent as pictures of themselves.",
}


@dataclass(frozen=True)
class RecordOptions:
    out: Path | None  # without one, the record gets a dated name in the store
    min_pass: float
    ignored: tuple[str, ...]  # the selected specs that `ignore` keeps from running
    commands: CommandLines


def make_record(
    results: PlanResults, decision: Decision | None, options: RecordOptions, ablation: Ablation | None = None
) -> Record:
    """Make the record of the trials that have a result, ordered by side and then by task."""
    plan, request = results.plan, results.plan.request
    inventories = side_files.take_inventories(plan)
    trials = [trial for of_task in plan.by_task.values() for trial in of_task if trial.key in results.rows]
    identical = decision.twins if decision else [side.name for _, side in plan.identical_sides()]
    sides, rows = [], []
    for side in request.sides:
        prices, files = side.prices, inventories.get(side.name)
        rows += [
            prices.repriced(_row_for_record(t, results, files or ()))
            for t in trials
            if t.side.name == side.name
        ]
        other_changes = request.changed_files(side) if side.name in identical else ()
        sides.append(
            Side(
                name=side.name,
                agent=side.agent.name,
                model=side.model.name,
                weights=side.model.weights or "",
                profile=side.agent.profile_hash,
                harness=dict(side.agent.keyed_files.hashes),
                version=side.agent.profile.version,
                config=side.config.label if side.config else "",
                price=side.price.rates if side.price else (),
                settings=side.agent.settings_hash,
                files=None if files is None else side_files.describe_files(files),
                other_changes=tuple(other_changes),
            )
        )
    versions = {
        agent.name: agent.profile.version for agent in request.agents.values() if agent.profile.version
    }
    record = Record(
        format=FORMAT,
        ts=datetime.now(UTC).isoformat(timespec="seconds"),
        model=",".join(request.models),
        agent=",".join(request.agent_names),
        mode="attach" if request.attachment else "launch",
        engine=choice.name(),
        interrupted=stopping.requested(),
        versions={"panebench": __version__} | versions,
        sides=tuple(sides),
        decision=decision,
        ablation=ablation,
        replay_of=request.recording.record.ts if request.recording else None,
        min_pass=0.0 if decision else options.min_pass,
        ignored=options.ignored,
        texts=side_files.collect_texts(inventories),
        rows=tuple(rows),
    )
    record = mark_counted_rows(record) if ablation else mark_judged_rows(record)
    sides = [
        run.side.model_copy(
            update={"statistics": summarize(run.rows), "untried": _list_untried(run, request.recording)}
        )
        for run in split_by_side(record)
    ]
    return _mask_keys(record.model_copy(update={"sides": tuple(sides)}), inventories)


def _list_untried(run: SideRun, recording: Recording | None) -> tuple[str, ...]:
    """List the files of a replay's side that differ from the recorded ones, in a way that no trial used."""
    if not recording:
        return ()
    side = recording.sides[run.side.name]
    recorded = SideRun(recording.record, side, tuple(recording.record.rows_of(side)))
    replayed = {(row.id, row.repeat) for row in run.rows if row.graded}
    rows = [row for row in recorded.rows if (row.id, row.repeat) in replayed]
    return tuple(one.path for one in find_file_changes(recorded, run, rows, run.rows) if not one.is_tried)


def _row_for_record(trial: Trial, results: PlanResults, files: Sequence[Placed]) -> Row:
    """Return the trial's row, with its labels and all that is not in its key taken from today's files."""
    row = results.rows[trial.key]
    prompt = trial.prompt
    evidence = {name: _RIG_LABELS[name] for name in row.labels if name in _RIG_LABELS}
    if row.graded:
        transcript = results.store.transcript(row.key)
        evidence |= find_labels(row.result, prompt, row.summary, transcript, trial.agent.profile.labels)
        if not row.exposure and any(file.item for file in files):  # as in a trial of an earlier release
            row = with_exposure(row, files, results.store.exchange(row) or b"", transcript.prompts)
    return row.model_copy(
        update={
            "category": trial.task.category,
            "tier": trial.task.tier,
            "tags": trial.task.tags,
            "agent": trial.agent.name,
            "side": trial.side.name,
            "pair": trial.pair,
            "variant": trial.variant,
            "recorded": trial.loan.result if trial.loan and trial.loan.is_replay else None,
            "prompt": prompt,
            "rules": {name: row.rules.get(name) for name in trial.task.rules} if row.graded else {},
            "labels": tuple(evidence),
            "evidence": evidence,
        }
    )


def _mask_keys(record: Record, inventories: Inventories) -> Record:
    """Mask API keys and the settings' secrets in every field, since any of the user's files may hold one."""
    text = record.model_dump_json()
    secrets = list_secrets(file for files in inventories.values() for file in files)
    if redact(text, secrets) == text:
        return record
    record = Record.model_validate_json(redact_json(text, secrets))
    sides = (
        side.model_copy(update={"harness": {redact(name): value for name, value in side.harness.items()}})
        for side in record.sides
    )
    return record.model_copy(update={"sides": tuple(sides)})


def mask_paths_and_hosts(record: Record) -> Record:
    """Mask this machine's paths and hosts in the reasons of ERRORs, since records get committed."""
    host = re.escape(os.uname().nodename)
    pattern = re.compile(
        rf"https?://[^\s\"']+|(?<=host )\S+:\d+|\(['\"][\w.:-]+['\"], \d+\)|(?<![\w.-]){host}(?![\w-])"
        r"|(?<![\w./~-])/(?:[\w.@+-]+/)+[\w.@+-]*"
    )

    def mask(match: re.Match[str]) -> str:
        return f"…/{Path(match[0]).name}" if match[0].startswith("/") else "[host]"

    rows = (
        row.model_copy(update={"reason": pattern.sub(mask, row.reason)})
        if row.result == "ERROR" and row.reason
        else row
        for row in record.rows
    )
    return record.model_copy(update={"rows": tuple(rows)})
