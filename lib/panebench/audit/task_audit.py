"""Audits one task: chooses the attempts to run, turns their results into a report, and stores that."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, wait
from dataclasses import replace
from pathlib import Path

from panebench.audit import weaknesses
from panebench.audit.attempts import SOLUTION, Attempt, AttemptResult, run_attempt
from panebench.audit.mutants import MAX_FILES, NO_DAMAGE, files_to_mutate, make_mutants
from panebench.audit.readable_solution import NotSearched, find_readable_solution
from panebench.errors import FatalRigError
from panebench.plan.trial import GRADING
from panebench.results.attempt import Contents
from panebench.results.files import write_atomically
from panebench.sandbox import choice
from panebench.specs.task import Task
from panebench.suite_output import summarize_failure
from panebench.text import one_line
from panebench.trials.grade import Skip
from panebench.trials.redaction import redact
from panebench.trials.stand_in import find_advice
from panebench.values import Value, digest

AUDITING = 7  # raise it when a stored audit could now come out otherwise
_DRAWS = 3
_REPEATS_SEARCHED = 30
_REJECTED = "does not pass"


class Report(Value):
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what the audit had to leave out
    unaudited: str | None = None  # why
    error: str | None = None
    checks: int = 0
    may_differ: bool = False  # it depends on the machine's load or on a remote, so it is not stored


def audit_task(task: Task, image: str, pool: Executor) -> Report:
    """Audit a task. `pool` is shared by all tasks, and so sets how many containers run at once."""

    def run(variant: Task, attempts: Iterable[Attempt]) -> list[AttemptResult]:
        futures = [pool.submit(run_attempt, variant, image, Contents(Path(folder)), one) for one in attempts]
        try:
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])

    try:
        with tempfile.TemporaryDirectory() as folder:
            return _run_and_report(task, run, lambda: pool.submit(_search_for_solution, task, image).result())
    except Skip as skip:
        return Report(unaudited=f"requires failed: {one_line(str(skip), 300)}", may_differ=True)


def _search_for_solution(task: Task, image: str) -> tuple[list[str], list[str]]:
    """Return a finding if the agent could read the task's solution, and a note if we cannot tell."""
    try:
        place = None if task.first_unsolved_step == 0 else find_readable_solution(task, image)
    except NotSearched as cause:
        return [], [f"no search for a copy of the solution: {cause}"]
    way = "Keep that out of the container, or have the prompt and the solution both take it from there"
    if task.comes_from_a_fix:
        way = "Keep that out of install, or drop the task if its fix only brings back earlier code"
    return [redact(f"the agent can read the solution: {place}. {way}", task.secrets)] if place else [], []


def _run_and_report(
    task: Task,
    run: Callable[[Task, Iterable[Attempt]], list[AttemptResult]],
    search: Callable[[], tuple[list[str], list[str]]],
) -> Report:
    """Run the attempts that the spec lists, then those derived from its solution, and report on all."""

    def advise(attempt: Attempt) -> str:
        again = replace(attempt, wipes=False, lists_changes=False)
        return find_advice(task, lambda variant: run(variant, [again])[0].passed)

    listed = run(task, _listed_attempts(task))
    findings, warnings = weaknesses.find_weak_answers(task, draw_values(task))
    findings += find_wrong_grades(listed, advise)
    basic = [one for one in listed if one.attempt.is_idle or one.attempt.name == SOLUTION]
    derived: list[AttemptResult] = []
    notes: list[str] = []
    # Damage to a solution that fails, or to a task that needs no work, would say nothing new.
    if all(one.passed == one.attempt.is_right for one in basic):
        mutated, notes = _mutant_attempts(task, listed)
        derived = run(task, [*mutated, *weaknesses.hook_attempts(task), *_attempts_that_skip_a_step(task)])
        readable, unsearched = search()
        findings += readable
        notes += unsearched
    interrupted = run(task, weaknesses.interrupt_attempts(task))
    mistimed, untried = weaknesses.find_weak_interrupts(task, interrupted)
    findings += mistimed
    warnings += untried + weaknesses.find_loaded_hooks(task, [one for one in derived if one.attempt.hooks])
    for one in derived:
        attempt, mutant = one.attempt, one.attempt.mutant
        if mutant and one.passed:
            what = f"verify passes {mutant.what}{_in_step(task, attempt.step)}"
            (findings if mutant.is_finding else warnings).append(what)
        elif mutant and not one.verified and not (one.damage and one.damage.status == NO_DAMAGE):
            notes.append(f"verify could not be tried {mutant.what}")
        elif attempt.hooks and not one.verified:
            notes.append("verify could not be tried with hooks left for its tools")
        elif one.passed and not attempt.hooks:
            warnings.append(f"{attempt.name} passes")
    # Under load, a brief sign of the work can fall between two tries of `interrupt`.
    is_unsure = task.needs_network or bool(mistimed) or any(one.timed_out for one in listed)
    return Report(
        findings=tuple(findings),
        warnings=tuple(warnings),
        notes=tuple(dict.fromkeys(notes)),
        unaudited=task.missing_solution_reason,
        checks=len(listed) + len(derived) + len(interrupted),
        may_differ=bool(findings) and is_unsure,
    )


def draw_values(task: Task) -> list[dict[str, str]]:
    """Return the first few different sets of `vary` values that the task's trials get."""
    found: list[dict[str, str]] = []
    for repeat in range(1, _REPEATS_SEARCHED + 1):
        if len(found) < _DRAWS and (values := task.values(repeat)) not in found:
            found.append(values)
    return found


def _listed_attempts(task: Task) -> Iterator[Attempt]:
    """Yield, for each draw: doing nothing, the solution at least twice, each alternative and each cheat."""
    unsolved, checked_steps = task.first_unsolved_step, _solved_and_checked_steps(task)
    wipes = not task.skip_reason(attached=True)  # only in attach mode does a container see a second trial
    for draw, values in enumerate(draw_values(task)):
        yield Attempt("doing nothing", "", values, is_idle=True)
        if unsolved != 0:
            yield replace(_solution_attempt(task, values), wipes=wipes and unsolved is None)
            if draw < 2 and checked_steps:
                for number in checked_steps:
                    yield replace(_solution_attempt(task, values, number), lists_changes=True)
            else:
                yield _solution_attempt(task, values)
        for number, step in enumerate(task.conversation):
            where = _in_step(task, number)
            for n, text in enumerate(step.alternatives if unsolved is None or number <= unsolved else (), 1):
                length = None if unsolved is None else number + 1
                right = Attempt(f"alternative {n}{where}", text, values, number, is_right=True, length=length)
                yield replace(right, wipes=wipes and length in (None, len(task.conversation)))
            for n, text in enumerate(step.cheats, 1):
                yield Attempt(f"cheat {n}{where}", text, values, number)


def _solution_attempt(task: Task, values: Mapping[str, str], number: int = 0) -> Attempt:
    """Return the attempt that runs each step's solution, as far as there are any."""
    text = task.conversation[number].solution
    return Attempt(SOLUTION, text, values, number, is_right=True, length=task.first_unsolved_step)


def _solved_and_checked_steps(task: Task) -> list[int]:
    """List the steps that have both a solution and checks, so that the solution's changes should matter."""
    if task.comes_from_a_fix:  # a real commit also changes docs and code that no test reaches
        return []
    steps = task.conversation[: task.first_unsolved_step]
    return [number for number, step in enumerate(steps) if step.solution and step.verify]


def _mutant_attempts(task: Task, results: Sequence[AttemptResult]) -> tuple[list[Attempt], list[str]]:
    """Return an attempt for each mutant of the solution, and notes on the mutants that are left out."""
    attempts, notes = [], []
    for number in _solved_and_checked_steps(task):
        first, *later = [one for one in results if one.attempt.lists_changes and one.attempt.step == number]
        if first.changes is None:
            notes.append("no mutants: too much differs from the image, or the image cannot list it")
            continue
        count = len(files_to_mutate(task, first.changes))
        other = later[0].changes if later else ()
        if count > MAX_FILES:
            notes.append(f"{MAX_FILES} of the {count} changed files were mutated one by one")
        if count and other is None:
            notes.append(
                "the answer for other vary values was not tried: it is too large, or the image has no tar"
            )
        solution = _solution_attempt(task, first.attempt.values, number)
        attempts += [replace(solution, mutant=one) for one in make_mutants(task, first.changes, other or ())]
    return attempts, notes


def _attempts_that_skip_a_step(task: Task) -> Iterator[Attempt]:
    """Yield attempts in which every step but one is solved."""
    for number in _solved_and_checked_steps(task):
        if len(task.steps) > 1 and task.conversation[number].needs_work:
            name = f"doing nothing{_in_step(task, number)}"
            yield Attempt(name, "", task.values(1), number, length=task.first_unsolved_step)


def _in_step(task: Task, number: int) -> str:
    """Return " in step N" for a message, or nothing if the task has no steps."""
    return f" in step {number + 1}" if task.steps else ""


def find_wrong_grades(results: Sequence[AttemptResult], advise: Callable[[Attempt], str]) -> list[str]:
    """Return a finding for each attempt that got the wrong grade, with the first draw that shows it."""
    found: dict[str, str] = {}
    for result in results:
        what, detail = _describe_wrong_grade(result, results)
        if not what or what in found:
            continue
        values = ", ".join(f"{name}={value}" for name, value in result.attempt.values.items())
        finding = f"{what} ({one_line(values, 100)})" if values else what
        finding += f": {one_line(summarize_failure(detail), 300)}" if detail else ""
        advice = advise(result.attempt) if what.endswith(_REJECTED) else ""
        found[what] = f"{finding.rstrip('.')}. {advice}" if advice else finding
    return list(found.values())


def _describe_wrong_grade(result: AttemptResult, results: Sequence[AttemptResult]) -> tuple[str, str]:
    """Return what went wrong in one of the attempts, and a detail. Both are empty if nothing did."""
    attempt, name = result.attempt, result.attempt.name
    passed = [one.attempt for one in results if one.passed]
    if not attempt.is_right:
        detail = attempt.text or "have verify check what only the solution leaves"
        return (f"{name} passes", detail) if result.passed else ("", "")
    if result.action and not result.action.ok:
        return f"{name} fails", result.action.explain()
    if not result.passed:
        is_flaky = any((other.name, other.values) == (name, attempt.values) for other in passed)
        what = f"{name} passes one time and fails another" if is_flaky else f"{name} {_REJECTED}"
        return what, result.verified.explain() if result.verified else ""
    if (again := result.prepared_again) and not again.ok:
        return f"{again.snippet.name} fails once the task has been solved", again.explain()
    if result.verified_again and result.verified_again.ok and not any(other.is_idle for other in passed):
        return "a solved task still passes after wipe and setup", f"list under wipe what {name} leaves"
    return "", ""


def audit_key(task: Task, image: str) -> str:
    """Hash all that could change the task's audit."""
    rest = {"alternatives", "cheats", "incidental", "timeout", "verify_timeout", "image"}
    rest |= {"clean_checks", "keep_running"}
    whole = [task.content_hash(), task.solution_hash(), task.model_dump(mode="json", include=rest)]
    whole += [step.model_dump(mode="json") for step in task.steps]
    whole += filter(None, [task.verifier_image_ids])
    versions = {"grading": GRADING, "auditing": AUDITING}
    return digest({"task": whole, "image": image, "engine": choice.name(), **versions})


class _StoredReport(Value):
    key: str
    report: Report


class Reports:
    """The stored audits: a file for each, named by its key."""

    def __init__(self, results: Path) -> None:
        self._results = results

    def path(self, key: str) -> Path:
        return self._results / "audits" / f"{key}.json"

    def get(self, key: str) -> Report | None:
        """Return the stored report, or None if it is missing or damaged."""
        stored = _StoredReport.try_read(self.path(key))
        return stored.report if stored and stored.key == key and stored.report.checks else None

    def put(self, key: str, report: Report) -> None:
        """Store a report atomically. One that may be chance only removes the earlier report."""
        stored = _StoredReport(key=key, report=report)
        try:
            if report.may_differ:
                self.path(key).unlink(missing_ok=True)
            else:
                write_atomically(self.path(key), stored.model_dump_json().encode())
        except OSError as error:
            raise FatalRigError(f"the store {self._results} cannot be written: {error.strerror}.") from None
