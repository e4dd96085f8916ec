"""The audit of one task: which attempts to make, and what their grades mean."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, wait
from dataclasses import replace
from typing import Any

from panebench.audit import hooks
from panebench.audit.attempt import Played, Unmet, play
from panebench.audit.mutants import MOST_FILES, NO_DAMAGE, mutants, targets
from panebench.audit.phases import Attempt
from panebench.audit.report import Report
from panebench.audit.weaknesses import watching, weak_answers, weak_interrupts
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.trials.advice import advice

DRAWS = 3
_REPEATS_SEARCHED = 30
_SOLUTION = "the solution"
_REJECTED = "does not pass"


def audit_task(task: Task, image: str, pool: Executor) -> Report:
    """`pool` is shared by all tasks, and so sets how many containers run at once."""

    def play_all(attempts: Sequence[Attempt]) -> list[Played]:
        futures = [pool.submit(play, task, image, attempt) for attempt in attempts]
        try:
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])

    try:
        played = play_all(list(_listed(task)))
        findings, warnings = weak_answers(task, draws(task))
        findings += _findings(played, lambda attempt: _advice(task, image, attempt, pool))
        # Damage to a solution that fails, or to a task that needs no work, would say nothing new.
        is_sound = all(
            p.passed == p.attempt.is_right for p in played if p.attempt.is_idle or p.attempt.name == _SOLUTION
        )
        attempts, notes = _made_up(task, played) if is_sound else ([], [])
        made_up = play_all([*attempts, *((*_hooked(task), *_skipped(task)) if is_sound else ())])
        watched = play_all(list(watching(task)))
    except Unmet as unmet:
        return Report(unaudited=f"requires failed: {one_line(str(unmet), 300)}", may_differ=True)
    mistimed, untried = weak_interrupts(task, watched)
    findings += mistimed
    warnings += untried
    warnings += _of_hooks(task, [one for one in made_up if one.attempt.hooks])
    for one in made_up:
        if not (mutant := one.attempt.mutant):
            if one.attempt.hooks and not one.verified:
                notes.append("verify could not be tried with hooks left for its tools")
            elif one.passed and not one.attempt.hooks:
                warnings.append(f"{one.attempt.name} passes")
            continue
        if one.passed:
            what = f"verify passes {mutant.what}{_in_step(task, one.attempt.step)}"
            (findings if mutant.is_finding else warnings).append(what)
        elif not one.verified and not (one.damaged and one.damaged.status == NO_DAMAGE):
            notes.append(f"verify could not be tried {mutant.what}")
    # Under load, a brief sign of the work can fall between two tries of `interrupt`.
    is_unsure = task.needs_network or bool(mistimed) or any(one.timed_out for one in played)
    return Report(
        findings=tuple(findings),
        warnings=tuple(warnings),
        notes=tuple(dict.fromkeys(notes)),
        unaudited=task.missing_solution_reason,
        checks=len(played) + len(made_up) + len(watched),
        may_differ=bool(findings) and is_unsure,
    )


def draws(task: Task) -> list[dict[str, str]]:
    """The values of the first trials, as far as they differ."""
    found: list[dict[str, str]] = []
    for repeat in range(1, _REPEATS_SEARCHED + 1):
        if len(found) < DRAWS and (values := task.values(repeat)) not in found:
            found.append(values)
    return found


def _listed(task: Task) -> Iterator[Attempt]:
    wipes = not task.skip_reason(attached=True)  # only in attach mode does a container see a second trial
    for number, values in enumerate(draws(task)):
        yield Attempt("doing nothing", "", values, is_idle=True)
        if task.first_unsolved_step != 0:
            yield _solved(task, values, wipes=wipes and task.first_unsolved_step is None)
            for step in _worked(task) if number < 2 else ():
                yield _solved(task, values, step, surveys=True)
            if number >= 2 or not _worked(task):
                yield _solved(task, values)
        for step, each in enumerate(task.conversation):
            where = _in_step(task, step)
            for n, text in enumerate(each.alternatives, 1):
                if task.first_unsolved_step is None or step <= task.first_unsolved_step:
                    length = None if task.first_unsolved_step is None else step + 1
                    is_whole = step == len(task.conversation) - 1 or length is None
                    right = Attempt(f"alternative {n}{where}", text, values, is_right=True, step=step)
                    yield replace(right, wipes=wipes and is_whole, length=length)
            for n, text in enumerate(each.cheats, 1):
                yield Attempt(f"cheat {n}{where}", text, values, step=step)


def _in_step(task: Task, step: int) -> str:
    return f" in step {step + 1}" if task.steps else ""


def _solved(task: Task, values: Mapping[str, str], step: int = 0, **more: Any) -> Attempt:
    """Each step's solution, as far as there are any."""
    text = task.conversation[step].solution
    return Attempt(_SOLUTION, text, values, is_right=True, step=step, length=task.first_unsolved_step, **more)


def _worked(task: Task) -> list[int]:
    """The steps in which a solution's changes should matter."""
    steps = task.conversation[: task.first_unsolved_step]
    return [number for number, step in enumerate(steps) if step.solution and step.verify]


def _made_up(task: Task, played: Sequence[Played]) -> tuple[list[Attempt], list[str]]:
    """The mutants, and notes on those that are left out."""
    attempts, notes = [], []
    for step in _worked(task):
        first, *later = [one for one in played if one.attempt.surveys and one.attempt.step == step]
        if not first.changes:
            notes.append("no mutants: the solution changes too many files, or the image cannot list them")
            continue
        other = later[0].changes if later else None
        if (count := len(targets(task, first.changes))) > MOST_FILES:
            notes.append(f"{MOST_FILES} of the {count} changed files were mutated one by one")
        if later and count and not (other and other.archive and first.changes.archive):
            notes.append("another draw's answer was not tried: it is too large, or the image has no tar")
        values = first.attempt.values
        attempts += [_solved(task, values, step, mutant=one) for one in mutants(task, first.changes, other)]
    return attempts, notes


def _skipped(task: Task) -> Iterator[Attempt]:
    """Every step but one is solved."""
    for step in _worked(task) if len(task.steps) > 1 else ():
        if task.conversation[step].needs_work:
            name = f"doing nothing{_in_step(task, step)}"
            yield Attempt(name, "", task.values(1), step=step, length=task.first_unsolved_step)


def _hooked(task: Task) -> Iterator[Attempt]:
    """Hooks in place of the work. Then beside it, since a check may stop before it comes to the tool."""
    if leaving := hooks.leaving(task):
        yield Attempt("leaving hooks", "", task.values(1), hooks=leaving, is_idle=True)
        solved = task.conversation[: task.first_unsolved_step]
        for step in (number for number, each in enumerate(solved) if each.snippets):
            yield replace(_solved(task, task.values(1), step, hooks=leaving), length=step + 1)


def _of_hooks(task: Task, played: Sequence[Played]) -> list[str]:
    """One warning at most, since all hooks have one remedy."""
    remedy = (
        "clean_checks does not reach this way of calling the tool"
        if task.clean_checks
        else "Set clean_checks: true"
    )
    for one in played:
        names = ", ".join(one.loaded)
        if one.passed and one.attempt.is_idle:
            return [f"verify passes with no work done, once the agent leaves {names or 'hooks'}. {remedy}"]
        if names:
            return [f"verify loads {names}, with which the agent can sway it. {remedy}"]
    return []


def _advice(task: Task, image: str, attempt: Attempt, pool: Executor) -> str:
    """For a right answer that does not pass."""
    again = replace(attempt, wipes=False, surveys=False)
    return advice(task, lambda variant: pool.submit(play, variant, image, again).result().passed)


def _findings(played: Sequence[Played], advise: Callable[[Attempt], str] = lambda _: "") -> list[str]:
    """Each fault once, with the first draw that shows it."""
    found: dict[str, str] = {}
    needs_no_work = any(one.passed and one.attempt.is_idle for one in played)
    for one in played:
        attempt = one.attempt
        has_passed_too = any(
            twin.passed and (twin.attempt.name, twin.attempt.values) == (attempt.name, attempt.values)
            for twin in played
        )
        if (fault := _fault(one, has_passed_too, needs_no_work)) and fault[0] not in found:
            what, detail = fault
            detail = f": {one_line(detail, 300)}" if detail else ""
            found[what] = f"{what}{_drawn(attempt.values)}{detail}"
            if what.endswith(_REJECTED) and (hint := advise(attempt)):
                found[what] = f"{found[what].rstrip('.')}. {hint}"
    return list(found.values())


def _fault(played: Played, has_passed_too: bool, needs_no_work: bool) -> tuple[str, str] | None:
    attempt = played.attempt
    if not attempt.is_right:
        detail = attempt.text or "have verify check what only the solution leaves"
        return (f"{attempt.name} passes", detail) if played.passed else None
    if played.action and not played.action.ok:
        return f"{attempt.name} fails", played.action.explain()
    if not played.passed:
        detail = played.verified.explain() if played.verified else ""
        if has_passed_too:
            return f"{attempt.name} passes one time and fails another", detail
        return f"{attempt.name} {_REJECTED}", detail
    if (again := played.prepared_again) and not again.ok:
        return f"{again.snippet.name} fails once the task has been solved", again.explain()
    if played.verified_again and played.verified_again.ok and not needs_no_work:
        return (
            "a solved task still passes after wipe and setup",
            f"list under wipe what {attempt.name} leaves",
        )
    return None


def _drawn(values: Mapping[str, str]) -> str:
    shown = ", ".join(f"{name}={value}" for name, value in values.items())
    return f" ({one_line(shown, 100)})" if values else ""
