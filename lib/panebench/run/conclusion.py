"""The end of a run: its record, its table and its exit code."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console

from panebench.analysis.gate import Evidence, Status, evaluate_gate
from panebench.host import stopping
from panebench.plan.plan import Plan
from panebench.reports import wording
from panebench.reports.comparison_summary import compare_records
from panebench.reports.console import Output
from panebench.reports.run_text import print_comparisons, print_gate, print_run
from panebench.results.files import write_record
from panebench.results.record import Decision, Record
from panebench.results.store import Store
from panebench.results.uses import note_trial_use
from panebench.run.output import why_spared
from panebench.run.record import dated_path, make_record, without_keys, without_places
from panebench.run.results import Results
from panebench.text import counted, one_line, printable


def conclude(
    results: Results,
    decision: Decision | None,
    out: Path | None,
    min_pass: float,
    console: Console,
    *,
    ignored: tuple[str, ...],
    show: Sequence[str],
) -> int:
    """Write the run's record, print its table, its verdicts and its gate, and return its exit code.

    `ignored` names the selected specs that `ignore` kept from running.
    `show` is the start of the command that shows a trial.
    """
    interrupted, store = stopping.requested(), results.store
    record = make_record(results.plan, results.rows, store, decision, interrupted=interrupted)
    record = record.model_copy(update={"min_pass": 0.0 if decision else min_pass, "ignored": ignored})
    note_trial_use(store, record.rows)
    spared = why_spared(out, record) if out else None
    path = dated_path(store) if out is None or spared else out
    written = None
    try:
        write_record(without_places(without_keys(record)), path)
        written = path
    finally:
        if record.rows or decision:
            print_run(record, written, console)
    if spared:
        print(printable(f"{spared}, so {out} is left as it was. This run's record is {path}."))
    for note in (*store.notes, *_unpinned(results.plan, record), *_crowded(record, results.jobs)):
        print(note)
    comparisons = compare_records([record]) if decision or not interrupted else []
    print_comparisons(comparisons, console)
    if not decision:
        _print_twins(results.plan)
    outcome = evaluate_gate(Evidence(comparisons=comparisons) if decision else Evidence(record))
    if record.replay_of and not interrupted:
        _print_replayed(record)
    if (decision or record.replay_of or min_pass) and not interrupted:
        print_gate(outcome, console)
    _point_to_a_failure(record, store, path, show)
    if interrupted:
        print("Interrupted. The finished trials are kept, and the next run does the rest.")
        return stopping.exit_code()
    # A replay that passes has the grades of the record that it played, so that record misleads no one.
    if spared and outcome.exit_code is Status.PASSED and not record.replay_of:
        print(
            printable(f"The exit code is 2, since {out} does not hold this run. Remove it, or name another.")
        )
        return int(Status.UNDECIDED)
    return int(outcome.exit_code)


def conclude_without_trials(min_pass: float, ignored: tuple[str, ...]) -> int:
    """End a run that has a gate or --out, and no spec to run. It writes no record."""
    outcome = evaluate_gate(Evidence(Record(ts="", model="", rows=(), min_pass=min_pass, ignored=ignored)))
    print_gate(outcome, Output())
    return int(outcome.exit_code)


def _point_to_a_failure(record: Record, store: Store, path: Path, show: Sequence[str]) -> None:
    """First of all to a trial that another side passed. A task's name will do where it can mean no other."""
    is_found = path.suffix == ".json" and path.parent.resolve() == store.root.resolve()  # `show` reads it
    failed = [row for row in record.rows if row.result not in ("PASS", "SKIP")]
    passed = {(row.id, row.repeat) for row in record.rows if row.result == "PASS"}
    first = record.sides[0].name if record.sides else ""
    failed.sort(key=lambda row: (not row.judged, (row.id, row.repeat) not in passed, row.side == first))
    if row := next((row for row in failed if is_found or store.folder_of(row)), None):
        is_alone = is_found and sum(other.id == row.id for other in failed) == 1
        command = shlex.join([*show, row.id if is_alone else row.trial])
        print(printable(f"See why {row.id} did not pass: {command}"))


def _print_replayed(record: Record) -> None:
    played = [row for row in record.rows if row.recorded]
    same = sum(row.result == row.recorded for row in played)
    print(f"Replay: {same} of {counted(len(played), 'trial')} went as recorded.")


def _print_twins(plan: Plan) -> None:
    for first, twin in plan.identical_sides():
        print(one_line(f"{first.name} and {twin.name} {wording.SIDES_ARE_EQUAL}. They share their trials."))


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
