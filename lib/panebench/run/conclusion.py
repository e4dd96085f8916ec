"""Ends a run: writes its record where it replaces nothing better, and prints its results and next step."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from panebench.ablation.findings import find_ablation
from panebench.analysis.comparison import Comparison
from panebench.analysis.gate import Status, evaluate_gate
from panebench.errors import UsageError
from panebench.host import stopping
from panebench.plan.plan import PlanResults
from panebench.reports import wording
from panebench.reports.ablation_text import print_ablation
from panebench.reports.cause_text import print_causes
from panebench.reports.comparison_summary import compare_records
from panebench.reports.console import Output
from panebench.reports.run_text import print_comparisons, print_gate, print_run
from panebench.results.files import holds_data, is_stream, try_read_record, write_record
from panebench.results.record import Decision, Ending, Record, Row
from panebench.results.store import Store
from panebench.results.uses import note_trial_use
from panebench.run.next_step import RunEnd, choose_next_step
from panebench.run.recording import RecordOptions, make_record, mask_paths_and_hosts
from panebench.text import counted, one_line, printable


def conclude(
    results: PlanResults, decision: Decision | None, options: RecordOptions, jobs: int, ending: Ending | None
) -> int:
    """Write the run's record, print its table, its verdicts and its gate, and return its exit code."""
    record = make_record(results, decision, options)
    path = choose_record_path(record, results.store, options.out)
    return report_run(record, path, results, options, jobs, ending)


def choose_record_path(record: Record, store: Store, out: Path | None) -> Path:
    """Return --out if the record may go there, and else a dated file in the store."""
    now = datetime.now(UTC)
    dated = store.root / f"run-{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}-{os.getpid()}.json"
    return dated if out is None or why_not_overwrite(out, record) else out


def report_run(
    record: Record, path: Path, results: PlanResults, options: RecordOptions, jobs: int, ending: Ending | None
) -> int:
    """Write a record to its path, print what it holds, and return the run's exit code.

    `ending` is set if the budget or a fault cut the run short.
    """
    store, out, console = results.store, options.out, Output()
    note_trial_use(store, record.rows)
    why_kept = why_not_overwrite(out, record) if out and out != path else None
    written = None
    try:
        write_record(mask_paths_and_hosts(record), path)
        written = path
    finally:
        if record.rows or record.sequential:
            print_run(record, written, console)
    if why_kept:
        print(printable(f"{why_kept}, so {out} is left as it was. This run's record is {path}."))
    for note in (*store.notes, *_notes_on_reuse(results, record, jobs)):
        print(note)
    end = RunEnd(
        record,
        # A sequential run's verdicts may have come before the budget's end.
        ending=record.sequential.ending if record.sequential else ending,
        comparisons=compare_records([record]) if record.decision or not record.interrupted else [],
        ablation=find_ablation(record, path.parent) if record.ablation else None,
        path=None if is_stream(path) else path,
        store=store.root,
        has_folder=lambda row: bool(store.folder_of(row)),
    )
    print_causes(record, options.commands.show, end.can_show, console)
    if end.ablation:
        status = print_ablation(record, end.ablation, console)
    else:
        status = _print_verdicts(results, record, end.comparisons, console)
    code = stopping.exit_code() if record.interrupted else int(status)
    if record.interrupted:
        print("Interrupted. The finished trials are kept.")
    # A replay that passes has the grades of the record that it played, so that record misleads no one.
    elif why_kept and status is Status.PASSED and not record.replay_of:
        advice = "Remove it, or name another."
        print(printable(f"The exit code is 2, since {out} does not hold this run. {advice}"))
        code = int(Status.UNDECIDED)
    if step := choose_next_step(end, status, options.commands):
        print(f"\n{step}")
    return code


def conclude_without_trials(min_pass: float, ignored: tuple[str, ...]) -> int:
    """End a run that has a gate or --out, but no spec to run, and return its exit code. It has no record."""
    outcome = evaluate_gate(Record(ts="", model="", rows=(), min_pass=min_pass, ignored=ignored))
    print_gate(outcome, Output())
    return int(outcome.exit_code)


def check_out_path(out: Path) -> None:
    """Refuse an --out that cannot take a record, before any trial is paid for."""
    folder = next((folder for folder in out.absolute().parents if folder.exists()), out)
    if out.is_dir() or not folder.is_dir() or not os.access(out if out.exists() else folder, os.W_OK):
        raise UsageError(f"--out {out} cannot be written. Name a file in a folder of yours.")
    if holds_data(out) and not try_read_record(out):
        raise UsageError(f"--out {out} is not a run record, and would be overwritten. Name another file.")


def why_not_overwrite(out: Path, record: Record) -> str | None:
    """Return why this record must not be written to `out`, or None if it may."""
    if record.interrupted:
        return "The run did not finish"
    if not holds_data(out):
        return None
    if not (earlier := try_read_record(out)):
        return "Something other than a run record was written there meanwhile"
    if record.replay_of == earlier.ts and not earlier.replay_of:
        return "A replay does not replace the record that it played"
    before, now = ([row for row in one.rows if row.graded] for one in (earlier, record))
    if not now and not (record.decision and record.decision.twins):
        return "Nothing was graded"
    errors = [row for row in record.rows if row.result == "ERROR"]
    lost_to_errors = _task_sides(errors) & (_task_sides(before) - _task_sides(now))
    if lost_to_errors or (errors and len(before) > len(now)):
        return "The run has ERRORs, and the earlier record is fuller"
    return None


def _task_sides(rows: Sequence[Row]) -> set[tuple[str, str | None]]:
    """Return each row's task with its side, and also with None, since a side may be renamed between runs."""
    return {(row.id, side) for row in rows for side in (row.side, None)}


def _notes_on_reuse(results: PlanResults, record: Record, jobs: int) -> Iterator[str]:
    """Yield warnings about reused trials whose model may have changed, or that timed out under more load."""
    reusing = {row.side for row in record.rows if not row.is_fresh and not record.replay_of}
    models = [side.model for side in results.plan.request.sides if side.name in reusing]
    for name in dict.fromkeys(model.name for model in models if not model.is_pinned):
        yield (
            f"The server reports no version of {one_line(name)}, so reusing its trials assumes that the "
            "model has not changed. Set a version with --model-id."
        )
    if higher := [row.jobs for row in record.rows if row.result == "TIMEOUT" and row.jobs > jobs]:
        yield (
            f"Reused {counted(len(higher), 'TIMEOUT')} from a run with a higher -n, up to {max(higher)}. "
            "To measure at this one, run every trial again with -a."
        )


def _print_verdicts(
    results: PlanResults, record: Record, comparisons: Sequence[Comparison], console: Output
) -> Status:
    """Print the comparisons of the sides and the outcome of any gate, and return that outcome."""
    print_comparisons(comparisons, console)
    if not record.decision:
        for first, side in results.plan.identical_sides():
            print(
                one_line(f"{first.name} and {side.name} {wording.SIDES_ARE_EQUAL}. They share their trials.")
            )
    outcome = evaluate_gate(comparisons=comparisons) if record.decision else evaluate_gate(record)
    if record.replay_of and not record.interrupted:
        replayed = [row for row in record.rows if row.recorded]
        same = sum(row.result == row.recorded for row in replayed)
        print(f"Replay: {same} of {counted(len(replayed), 'trial')} went as recorded.")
    if (record.decision or record.replay_of or record.min_pass) and not record.interrupted:
        print_gate(outcome, console)
    return outcome.exit_code
