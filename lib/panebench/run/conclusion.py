"""The end of a run: its record, its table and its exit code."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from panebench.analysis.comparison import exit_code
from panebench.analysis.evidence import shortfall
from panebench.host import stopping
from panebench.plan.plan import Plan
from panebench.reports import wording
from panebench.reports.account import comparisons_in
from panebench.reports.table import print_run
from panebench.reports.verdict import print_each
from panebench.results.files import is_stream, write_record
from panebench.results.record import Decision, Record
from panebench.results.store import Store
from panebench.results.uses import note_trials
from panebench.run.record import dated_path, make_record, without_places
from panebench.run.results import Results
from panebench.text import counted, one_line, printable


def conclude(
    results: Results,
    decision: Decision | None,
    out: Path | None,
    min_pass: float,
    console: Console,
    *,
    ignored: int,
    show: Sequence[str],
) -> int:
    """`ignored` is the number of specs that were selected, and that `ignore` keeps out of the record.

    `show` is the start of the command that shows a trial.
    """
    interrupted, store = stopping.requested(), results.store
    record = make_record(results.plan, results.rows, store, decision, interrupted=interrupted)
    note_trials(store, record.rows)
    spared = _why_spared(out, record) if out else None
    path = dated_path(store) if out is None or spared else out
    written = None
    try:
        write_record(without_places(record), path)
        written = path
    finally:
        if record.rows or decision:
            print_run(record, written, console)
    if spared:
        print(printable(f"{spared}, so {out} is left as it was. This run's record is {path}."))
    for note in (*store.notes, *_unpinned(results.plan, record), *_crowded(record, results.jobs)):
        print(note)
    comparisons = comparisons_in([record]) if decision or not interrupted else []
    print_each(comparisons, console)
    for first, twin in results.plan.twins() if not decision else ():
        print(one_line(f"{first.name} and {twin.name} {wording.ARE_TWINS}. They share their trials."))
    _point_to_a_failure(record, store, path, show)
    if interrupted:
        print("Interrupted. The finished trials are kept, and the next run does the rest.")
        return stopping.exit_code()
    if code := exit_code(comparisons, decision) if decision else _code_of_rows(results, record):
        return code
    if failure := _gate_failure(record, min_pass, ignored * results.plan.request.options.repeats):
        print(f"The gate failed: {failure}")
        return 1
    return 0


def _point_to_a_failure(record: Record, store: Store, path: Path, show: Sequence[str]) -> None:
    """First of all to a trial that another side passed. A task's name will do where it can mean no other."""
    is_found = path.suffix == ".json" and path.parent.resolve() == store.root.resolve()  # `show` reads it
    failed = [row for row in record.rows if row.result not in ("PASS", "SKIP")]
    passed = {(row.id, row.repeat) for row in record.rows if row.result == "PASS"}
    first = record.sides[0].name if record.sides else ""
    failed.sort(key=lambda row: ((row.id, row.repeat) not in passed, row.side == first))
    if row := next((row for row in failed if is_found or store.folder_of(row)), None):
        is_alone = is_found and sum(other.id == row.id for other in failed) == 1
        command = shlex.join([*show, row.id if is_alone else row.trial])
        print(printable(f"See why {row.id} did not pass: {command}"))


def _code_of_rows(results: Results, record: Record) -> int:
    has_errors = any(row.result == "ERROR" for row in record.rows)
    if not record.replay_of:
        return 2 if has_errors else 0
    played = [(t, t.loan.result, results.rows[t.key].result) for t in results.plan.trials if t.loan]
    changed = [(trial, was, now) for trial, was, now in played if now not in (was, "ERROR")]
    for trial, was, now in changed:
        if now != "SKIP":
            print(
                f"{trial.task.id} #{trial.repeat} made the recorded requests, but was a {was} and is a {now}."
            )
    same = sum(now == was for _, was, now in played)
    print(f"Replay: {same} of {counted(len(played), 'trial')} went as recorded.")
    return 1 if changed else 2 if has_errors or not played else 0


def _why_spared(out: Path, record: Record) -> str | None:
    """Half a run, or an outage, must not replace a baseline."""
    if record.interrupted:
        return "The run did not finish"
    is_decided = record.decision and record.decision.twins
    if out.exists() and not is_stream(out) and not is_decided and not any(row.graded for row in record.rows):
        return "Nothing was graded"
    return None


def _gate_failure(record: Record, min_pass: float, ignored_trials: int) -> str | None:
    for side in record.sides if min_pass else ():
        if few := shortfall(record.rows_of(side), ignored_trials):
            return f"{wording.side_name(side)} has {few}. --min-pass needs grades for at least half."
        if not side.statistics or (side.statistics.rate or 0) < min_pass - 1e-9:
            return f"the pass rate is below --min-pass {min_pass:g}."
    return None


def _unpinned(plan: Plan, record: Record) -> dict[str, None]:
    return dict.fromkeys(
        f"The server gives no digest for {one_line(side.model.name)}, so reuse takes its weights to be "
        "unchanged. Name them with --model-id."
        for side in plan.request.sides
        if not (side.model.is_pinned or record.replay_of)
        and any(not row.is_fresh and row.side == side.name for row in record.rows)
    )


def _crowded(record: Record, jobs: int) -> Iterator[str]:
    if crowded := [row.jobs for row in record.rows if row.result == "TIMEOUT" and row.jobs > jobs]:
        yield (
            f"Reused {counted(len(crowded), 'TIMEOUT')} from a run with a higher -n, up to {max(crowded)}. "
            "To measure at this one, run every trial again with -a."
        )
