"""`audit`: tests the verifiers of the selected tasks, but for those whose audit stands."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain

from panebench.analysis.statistics import is_mostly_missing
from panebench.audit.report import Report, Reports, audit_key
from panebench.audit.task_audit import audit_task
from panebench.commands.args import AuditArgs
from panebench.commands.options import check_store_folder, selection_of, warn
from panebench.engine.session import DoitSession, Job
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.plan.images import ImageNeed, image_need, image_needs, with_verifier_images
from panebench.results.uses import keep_images_from_prune, note_image_use
from panebench.sandbox import choice
from panebench.sandbox.engine import remove_abandoned
from panebench.sandbox.images import ImageIndex, image_id
from panebench.setup.images import provide_sandbox
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from panebench.text import counted, one_line
from panebench.trials.redaction import redact

_FAULTS_IN_A_ROW = 3


def main(args: AuditArgs) -> int:
    with keep_images_from_prune():
        return _audit(args)


def _audit(args: AuditArgs) -> int:
    check_store_folder(args.results)
    suite = load_suite(args.suite)
    tasks = list(selection_of(args).select(suite.tasks))
    warn(suite.warnings)
    at_once, always = args.process or _cores(), args.always
    images, barred = _images(tasks, args.image)
    note_image_use(filter(None, images.values()), args.results)
    with ThreadPoolExecutor(at_once) as pool, stopping.on_signals(at_once=False):
        audits = _Audits(Reports(args.results), pool, max(len(task.id) for task in tasks))
        ready = [with_verifier_images(task, images.get) for task in tasks if task.id not in barred]
        jobs = [audits.job(task, str(images[image_need(task, args.image)]), always=always) for task in ready]
        reused = len(audits.reports)
        for task in tasks:
            if task.id in barred:
                audits.show(task, barred[task.id], reused=False)
        if reused < len(jobs):
            remove_abandoned()
        # One task more than containers, so that the pool has work while a task waits for its last check.
        DoitSession(always=always).run_jobs("audit", jobs, min(at_once + 1, len(jobs) - reused) or 1)
    if stopping.requested():
        print("Interrupted. The finished audits are kept, and the next audit does the rest.")
        return stopping.exit_code()
    return _conclude({task.id: audits.reports[task.id] for task in tasks}, reused)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _images(
    tasks: Sequence[Task], run_image: str | None
) -> tuple[dict[ImageNeed, str | None], dict[str, Report]]:
    """The ids of the images, which are made first if need be. By task, why it cannot be audited."""
    barred = {task.id: Report(error=task.error_reason) for task in tasks if task.error_reason}
    barred |= {task.id: Report(unaudited=reason) for task in tasks if (reason := task.skip_reason())}
    needs = {task.id: image_needs(task, run_image) for task in tasks if task.id not in barred}
    found: dict[ImageNeed, str | None] = dict.fromkeys(chain.from_iterable(needs.values()))
    failed: dict[ImageNeed, str] = {}
    with suppress(RigError):  # no engine yet: set-up will say so
        look_up = ImageIndex().image_id
        found = {need: need.resolve(look_up) for need in found}
    if missing := [need for need, image in found.items() if not image]:
        provide_sandbox(missing, (), print, failed=failed)
        found |= {need: need.resolve(image_id) for need in missing}
    for name, own in needs.items():
        if need := next((need for need in own if not found[need]), None):
            barred[name] = Report(
                error=failed.get(need, f"{choice.name()} does not have the image {need.base}.")
            )
    return found, barred


class _Audits:
    """Carries out audits, stores them and prints each as it ends."""

    def __init__(self, stored: Reports, pool: Executor, width: int) -> None:
        self._stored, self._pool, self._width = stored, pool, width
        self.reports: dict[str, Report] = {}
        self._faults = 0
        self._lock = threading.Lock()

    def job(self, task: Task, image: str, *, always: bool) -> Job:
        key = audit_key(task, image)
        if report := None if always else self._stored.get(key):
            self.show(task, report, reused=True)
        action = partial(self._act, task, image, key)
        return Job(task.id, action, str(self._stored.path(key)), report is not None)

    def _act(self, task: Task, image: str, key: str) -> None:
        with suppress(stopping.Interrupted):
            self.show(task, self._audit(task, image, key), reused=False)

    def _audit(self, task: Task, image: str, key: str) -> Report:
        stopping.check()
        if self._faults >= _FAULTS_IN_A_ROW:
            return Report(error="not audited: the audit ended early.")
        try:
            report = audit_task(task, image, self._pool)
            self._stored.put(key, report)
        except (RigError, OSError) as error:
            stopping.check()
            with self._lock:
                self._faults += (
                    _FAULTS_IN_A_ROW if isinstance(error, FatalRigError) else not isinstance(error, TaskError)
                )
            return Report(error=redact(str(error), task.secrets))
        self._faults = 0
        return report

    def show(self, task: Task, report: Report, *, reused: bool) -> None:
        details = [
            *([one_line(report.error, 500)] if report.error else []),
            *([one_line(report.unaudited)] if report.unaudited else []),
            *([counted(report.checks, "check")] if report.checks else []),
            *(["reused"] if reused else []),
        ]
        lines = [f"{_verdict(report):<10}{task.id:<{self._width}}  {', '.join(details)}"]
        for kind, texts in ("finding", report.findings), ("warning", report.warnings), ("note", report.notes):
            lines += [f"  {kind}: {task.id}: {one_line(text)}" for text in texts]
        with self._lock:
            self.reports[task.id] = report
            print("\n".join(lines))


def _verdict(report: Report) -> str:
    if report.error or report.findings:
        return "ERROR" if report.error else "FINDING"
    return "unaudited" if report.unaudited else "warning" if report.warnings else "ok"


def _conclude(reports: dict[str, Report], reused: int) -> int:
    verdicts = [_verdict(report) for report in reports.values()]
    warnings = sum(len(report.warnings) for report in reports.values())
    counts = [
        counted(sum(len(report.findings) for report in reports.values()), "finding"),
        counted(warnings, "warning"),
        *([f"{verdicts.count('unaudited')} unaudited"] if "unaudited" in verdicts else []),
        *([counted(verdicts.count("ERROR"), "ERROR")] if "ERROR" in verdicts else []),
    ]
    print(f"\n{counted(len(reports), 'task')}, {reused} reused: {', '.join(counts)}.")
    if weak := [name for name, report in reports.items() if report.findings]:
        print(f"Findings in: {', '.join(weak)}")
    if any("clean_checks" not in warning for report in reports.values() for warning in report.warnings):
        print("For a warning, have verify check the file, or list it under incidental if it does not matter.")
    if "ERROR" in verdicts:
        return 2
    checked = sum(bool(report.checks) for report in reports.values())
    if is_thin := is_mostly_missing(checked, len(reports)):
        print(f"The audit failed: it could check only {checked} of {counted(len(reports), 'task')}.")
    return 1 if weak or is_thin else 0
