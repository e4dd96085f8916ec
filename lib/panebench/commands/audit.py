"""`audit`: tests the verifiers of the selected tasks, and reuses the audits that are up to date."""

import threading
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

from panebench.analysis.statistics import is_mostly_missing
from panebench.audit.task_audit import Report, Reports, audit_key, audit_task
from panebench.commands.args import AuditArgs
from panebench.commands.options import check_store_folder, selection_of, warn
from panebench.engine.session import DoitSession, Job
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.plan.images import ImageNeed, image_need, image_needs, with_verifier_images
from panebench.results.uses import keep_images_from_prune, note_image_use
from panebench.sandbox import choice
from panebench.sandbox.engine import cpu_count, remove_abandoned
from panebench.sandbox.images import ImageIndex
from panebench.setup.images import provide_missing_images
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from panebench.text import counted, one_line
from panebench.trials.redaction import redact

_FAULTS_IN_A_ROW = 3  # of the machine, after which no more tasks are audited


def main(args: AuditArgs) -> int:
    check_store_folder(args.results)
    suite = load_suite(args.suite)
    tasks = list(selection_of(args).select(suite.tasks))
    warn(suite.warnings)
    with keep_images_from_prune():
        return _audit_tasks(tasks, args)


def _audit_tasks(tasks: Sequence[Task], args: AuditArgs) -> int:
    """Make the images, run the audits that are not up to date as doit's jobs, and return the exit code."""
    images, unauditable = _provide_images(tasks, args.image)
    at_once = args.process or cpu_count()
    note_image_use(filter(None, images.values()), args.results)
    with ThreadPoolExecutor(at_once) as pool, stopping.on_signals(at_once=False):
        audits = _Audits(Reports(args.results), pool, max(len(task.id) for task in tasks), args.always)
        ready = [with_verifier_images(task, images.get) for task in tasks if task.id not in unauditable]
        jobs = [audits.make_job(task, str(images[image_need(task, args.image)])) for task in ready]
        reused = len(audits.reports)
        for task in tasks:
            if task.id in unauditable:
                audits.record(task, unauditable[task.id])
        if reused < len(jobs):
            remove_abandoned()
        # One task more than containers, so that the pool has work while a task waits for its last check.
        DoitSession(always=args.always).run_jobs("audit", jobs, min(at_once + 1, len(jobs) - reused) or 1)
    if stopping.requested():
        print("Interrupted. The finished audits are kept, and the next audit does the rest.")
        return stopping.exit_code()
    return _print_summary({task.id: audits.reports[task.id] for task in tasks}, reused)


def _provide_images(
    tasks: Sequence[Task], run_image: str | None
) -> tuple[dict[ImageNeed, str | None], dict[str, Report]]:
    """Make the missing images. Return the images' ids, and a report for each task that cannot be audited."""
    unauditable = {task.id: Report(error=task.error_reason) for task in tasks if task.error_reason}
    unauditable |= {task.id: Report(unaudited=reason) for task in tasks if (reason := task.skip_reason())}
    needs = {task.id: image_needs(task, run_image) for task in tasks if task.id not in unauditable}
    distinct = dict.fromkeys(chain.from_iterable(needs.values()))
    failed = provide_missing_images(distinct)
    look_up = ImageIndex().image_id
    found = {need: need.resolve(look_up) for need in distinct}
    for name, own in needs.items():
        if need := next((need for need in own if not found[need]), None):
            cause = failed.get(need, f"{choice.name()} does not have the image {need.base}.")
            unauditable[name] = Report(error=cause)
    return found, unauditable


class _Audits:
    """Runs audits, stores their reports, and prints each as it ends."""

    def __init__(self, stored: Reports, pool: Executor, width: int, always: bool) -> None:
        self._stored, self._pool, self._width, self._always = stored, pool, width, always
        self.reports: dict[str, Report] = {}
        self._faults = 0
        self._lock = threading.Lock()

    def make_job(self, task: Task, image: str) -> Job:
        """Return the doit job that audits a task. If a stored report can be reused, print that at once."""
        key = audit_key(task, image)
        report = None if self._always else self._stored.get(key)
        if report:
            self.record(task, report, reused=True)

        def audit_and_record() -> None:
            with suppress(stopping.Interrupted):
                self.record(task, self._audit(task, image, key))

        return Job(task.id, audit_and_record, str(self._stored.path(key)), report is not None)

    def _audit(self, task: Task, image: str, key: str) -> Report:
        """Audit a task and store the report. A failure becomes an error report, which is not stored."""
        stopping.check()
        if self._faults >= _FAULTS_IN_A_ROW:
            return Report(error="not audited: the audit ended early.")
        try:
            report = audit_task(task, image, self._pool)
            self._stored.put(key, report)
        except (RigError, OSError) as error:
            stopping.check()
            with self._lock:
                if isinstance(error, FatalRigError):
                    self._faults += _FAULTS_IN_A_ROW
                elif not isinstance(error, TaskError):
                    self._faults += 1
            return Report(error=redact(str(error), task.secrets))
        self._faults = 0
        return report

    def record(self, task: Task, report: Report, *, reused: bool = False) -> None:
        """Keep a task's report for the summary, and print it."""
        attempts = counted(report.checks, "attempt") if report.checks else ""
        why = [one_line(report.error or "", 500), one_line(report.unaudited or "")]
        details = filter(None, [*why, attempts, "reused" if reused else ""])
        lines = [f"{_verdict(report):<10}{task.id:<{self._width}}  {', '.join(details)}"]
        for kind, texts in ("finding", report.findings), ("warning", report.warnings), ("note", report.notes):
            lines += [f"  {kind}: {task.id}: {one_line(text)}" for text in texts]
        with self._lock:
            self.reports[task.id] = report
            print("\n".join(lines))


def _verdict(report: Report) -> str:
    """Return the word that heads a task's line: the worst thing that its audit found."""
    if report.error:
        return "ERROR"
    if report.findings:
        return "FINDING"
    if report.unaudited:
        return "unaudited"
    return "warning" if report.warnings else "ok"


def _print_summary(reports: dict[str, Report], reused: int) -> int:
    """Print the totals of all audits, and return the exit code."""
    verdicts = [_verdict(report) for report in reports.values()]
    warnings = sum(len(report.warnings) for report in reports.values())
    findings = sum(len(report.findings) for report in reports.values())
    counts = [counted(findings, "finding"), counted(warnings, "warning")]
    if "unaudited" in verdicts:
        counts.append(f"{verdicts.count('unaudited')} unaudited")
    if "ERROR" in verdicts:
        counts.append(counted(verdicts.count("ERROR"), "ERROR"))
    print(f"\n{counted(len(reports), 'task')}, {reused} reused: {', '.join(counts)}.")
    if weak := [name for name, report in reports.items() if report.findings]:
        print(f"Findings in: {', '.join(weak)}")
    if any("clean_checks" not in warning for report in reports.values() for warning in report.warnings):
        print("For a warning, have verify check the file, or list it under incidental if it does not matter.")
    if "ERROR" in verdicts:
        return 2
    checked = sum(bool(report.checks) for report in reports.values())
    if is_mostly_missing(checked, len(reports)):
        print(f"The audit failed: it could check only {checked} of {counted(len(reports), 'task')}.")
        return 1
    return 1 if weak else 0
