"""Ends a run: writes its record where it replaces nothing better, and prints the results."""

import os
import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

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
from panebench.results.files import holds_data, try_read_record, write_record
from panebench.results.record import Decision, Record, Row
from panebench.results.store import Store
from panebench.results.uses import note_trial_use
from panebench.run.recording import RecordOptions, make_record, mask_paths_and_hosts
from panebench.text import counted, one_line, printable


def conclude(results: PlanResults, decision: Decision | None, options: RecordOptions, jobs: int) -> int:
    """Write the run's record, print its table, its verdicts and its gate, and return its exit code."""
    record = make_record(results, decision, options)
    return report_run(record, choose_record_path(record, results.store, options.out), results, options, jobs)


def choose_record_path(record: Record, store: Store, out: Path | None) -> Path:
    """Return --out if the record may go there, and else a dated file in the store."""
    now = datetime.now(UTC)
    dated = store.root / f"run-{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}-{os.getpid()}.json"
    return dated if out is None or why_not_overwrite(out, record) else out


def report_run(record: Record, path: Path, results: PlanResults, options: RecordOptions, jobs: int) -> int:
    """Write a record to its path, print what it holds, and return the run's exit code."""
    store, out, console = results.store, options.out, Output()
    note_trial_use(store, record.rows)
    why_kept = why_not_overwrite(out, record) if out and out != path else None
    written = None
    try:
        write_record(mask_paths_and_hosts(record), path)
        written = path
    finally:
        if record.rows or record.decision or record.ablation:
            print_run(record, written, console)
    if why_kept:
        print(printable(f"{why_kept}, so {out} is left as it was. This run's record is {path}."))
    for note in (*store.notes, *_notes_on_reuse(results, record, jobs)):
        print(note)
    print_causes(record, options.show_command, partial(_can_show, store, path), console)
    if record.ablation:
        status = print_ablation(record, path.parent, console)
    else:
        status = _print_verdicts(results, record, console)
    _print_show_command(record, store, path, options.show_command)
    if record.interrupted:
        print("Interrupted. The finished trials are kept, and the next run does the rest.")
        return stopping.exit_code()
    # A replay that passes has the grades of the record that it played, so that record misleads no one.
    if why_kept and status is Status.PASSED and not record.replay_of:
        advice = "Remove it, or name another."
        print(printable(f"The exit code is 2, since {out} does not hold this run. {advice}"))
        return int(Status.UNDECIDED)
    return int(status)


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
            f"The server gives no digest for {one_line(name)}, so reuse takes its weights to be "
            "unchanged. Name them with --model-id."
        )
    if higher := [row.jobs for row in record.rows if row.result == "TIMEOUT" and row.jobs > jobs]:
        yield (
            f"Reused {counted(len(higher), 'TIMEOUT')} from a run with a higher -n, up to {max(higher)}. "
            "To measure at this one, run every trial again with -a."
        )


def _print_verdicts(results: PlanResults, record: Record, console: Output) -> Status:
    """Print the comparisons of the sides and the outcome of any gate, and return that outcome."""
    comparisons = compare_records([record]) if record.decision or not record.interrupted else []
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


def _is_in_store(store: Store, path: Path) -> bool:
    """Return whether `show` reads the record at that path."""
    return path.suffix == ".json" and path.parent.resolve() == store.root.resolve()


def _can_show(store: Store, path: Path, row: Row) -> bool:
    """Return whether `show` finds the trial: in the store, or in the record at that path."""
    return _is_in_store(store, path) or bool(store.folder_of(row))


def _print_show_command(record: Record, store: Store, path: Path, show: Sequence[str]) -> None:
    """Print the command that shows a trial that did not pass, at best one that another side passed."""
    failed = [row for row in record.rows if row.result not in ("PASS", "SKIP")]
    passed = {(row.id, row.repeat) for row in record.rows if row.result == "PASS"}
    baseline = record.sides[0].name
    failed.sort(key=lambda row: (not row.judged, (row.id, row.repeat) not in passed, row.side == baseline))
    if row := next((row for row in failed if _can_show(store, path, row)), None):
        is_task_enough = _is_in_store(store, path) and sum(other.id == row.id for other in failed) == 1
        command = shlex.join([*show, row.id if is_task_enough else row.trial])
        print(printable(f"See why {row.id} did not pass: {command}"))
