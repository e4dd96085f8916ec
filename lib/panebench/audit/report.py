"""What a task's audit came to, and the files that remember it."""

import os
import secrets
from pathlib import Path

from panebench.errors import FatalRigError
from panebench.host import ownership
from panebench.plan.trial import GRADING
from panebench.sandbox import choice
from panebench.specs.task import Task
from panebench.values import Value, digest

AUDITING = 4  # raise it when a stored audit could now come out otherwise


class Report(Value):
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what the audit had to leave out
    unaudited: str | None = None  # why
    error: str | None = None
    checks: int = 0
    may_differ: bool = False  # it hangs on the machine's load or on a remote, so it is not kept


class _Stored(Value):
    key: str
    report: Report


def audit_key(task: Task, image: str) -> str:
    rest = {"alternatives", "cheats", "incidental", "timeout", "verify_timeout", "image"}
    rest |= {"clean_checks", "keep_running"}
    whole = [task.content_hash(), task.solution_hash(), task.model_dump(mode="json", include=rest)]
    whole += [step.model_dump(mode="json") for step in task.steps]
    whole += filter(None, [task.verifier_image_ids])
    versions = {"grading": GRADING, "auditing": AUDITING}
    return digest({"task": whole, "image": image, "engine": choice.name(), **versions})


class Reports:
    """A file for each audit, named by its key."""

    def __init__(self, results: Path) -> None:
        self._results = results

    def path(self, key: str) -> Path:
        return self._results / "audits" / f"{key}.json"

    def get(self, key: str) -> Report | None:
        try:
            stored = _Stored.model_validate_json(self.path(key).read_bytes())
        except (OSError, ValueError):
            return None
        return stored.report if stored.key == key and stored.report.checks else None

    def put(self, key: str, report: Report) -> None:
        try:
            if report.may_differ:
                self.path(key).unlink(missing_ok=True)  # what -a has just put in doubt
                return
            # Where the store keeps its own half-written folders, so `clean` finds this one after a kill.
            partial = self._results / "partial" / f"{ownership.current_owner()}-{secrets.token_hex(8)}"
            partial.mkdir(parents=True)
            self.path(key).parent.mkdir(exist_ok=True)
            (partial / key).write_text(_Stored(key=key, report=report).model_dump_json(), encoding="utf-8")
            os.replace(partial / key, self.path(key))
            partial.rmdir()
        except OSError as error:
            raise FatalRigError(f"the store {self._results} cannot be written: {error.strerror}.") from None
