"""Grades a stored attempt again in a fresh container, and tests whether a task can be graded that way.

A restored container differs from the live one in its clock, inode numbers, times of access and of change,
holes in files, the mode and owner of /, and hard links to a pipe or a link. It lacks the agent's mounts too.
We notice those only if they change a check's result for the solution, or for an agent that does nothing.
"""

import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from panebench.errors import RigError, TaskError
from panebench.plan.trial import Trial
from panebench.results.attempt import Attempt, Contents, FinalState
from panebench.results.record import Row
from panebench.results.store import EXCHANGE, FINDINGS, MESSAGES, RECORDING, Finished, Store
from panebench.sandbox import images
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snippets import Outcome
from panebench.text import one_line
from panebench.trials.conduct.checks import Evidence, conduct_of
from panebench.trials.environment import environment_for
from panebench.trials.grade import Grade, add_score, counted_failures, grade_trial, list_findings
from panebench.trials.judging import TurnFacts, Verdict, unless_wrecked
from panebench.trials.preparation import require_success
from panebench.trials.redaction import redacted_line
from panebench.trials.rules import judge_rules
from panebench.trials.snapshots import Snapshots
from panebench.trials.stand_in import StandIn, review_failure

OpenContainer = Callable[[Sandbox], AbstractContextManager[Container]]
_ONLY_FILES = TurnFacts(asked=None, judge_conduct=lambda _: Verdict(True))  # no snapshot can lose the rest


def regrade_stored(
    trial: Trial,
    first: Row,
    attempt: Attempt,
    store: Store,
    open_container: OpenContainer,
    *,
    keeps_grade: bool,
) -> Finished:
    """Return the stored trial `first` under this trial's key, with its rules and its grade judged anew.

    With `keeps_grade` only its rules have changed, so no check of `verify` runs again.
    """
    folder, secrets = Path(store.folder(first.key)), trial.task.secrets
    names = [name for name in (RECORDING, MESSAGES, EXCHANGE) if (folder / name).exists()]
    files = {name: (folder / name).read_bytes() for name in names}
    transcript = store.transcript(first.key)
    evidence = Evidence(
        attempt.turn, attempt.final_state, store.contents, transcript, files.get(EXCHANGE, b"")
    )
    if keeps_grade:
        findings = store.findings(first) or ()
        grade = Grade(first.result, first.verify_out, first.score, first.reward, first.failed_step, findings)
    else:
        grade = regrade(trial, first, evidence, open_container)
    grade = replace(grade, rules=judge_rules(trial, evidence))
    update = {"key": trial.key, "parts": trial.known_parts, "regraded": True, **grade.row_fields(secrets)}
    files[FINDINGS] = grade.findings_file(secrets)
    return Finished(first.model_copy(update=update), transcript, files, attempt)


def regrade(trial: Trial, first: Row, evidence: Evidence, opening: OpenContainer) -> Grade:
    """Grade a stored attempt with the trial's checks. `first` is the row that it got when it was made."""
    task, turn = trial.task, evidence.turn
    if turn.step < len(task.conversation) - 1:  # it never got to the checks that have changed
        earlier = Grade(first.result, first.verify_out, reward=first.reward, failed_step=first.failed_step)
        return add_score(task, trial.values, turn, earlier, None)
    has_failed = bool(counted_failures(task, turn.findings))
    facts = TurnFacts(turn.message or "", turn.asked, has_failed, conduct_of(trial, evidence).judge)
    with opening(restoring_sandbox(trial)) as container:
        checked = _check_restored(trial, container, evidence.state, facts, evidence.contents)
    return review_failure(trial, grade_trial(task, trial.values, turn, checked))


def restoring_sandbox(trial: Trial) -> Sandbox:
    """Return the settings of the container in which the trial's snapshots are restored."""
    assert trial.image
    return without_entrypoint(environment_for(trial.task, trial.image, trial.values, oracle=False).sandbox)


def without_entrypoint(sandbox: Sandbox) -> Sandbox:
    """Return the sandbox for restoring a snapshot, which already has the work of the image's entrypoint."""
    return replace(sandbox, entrypoint=())


def _check_restored(
    trial: Trial,
    container: Container,
    state: FinalState,
    facts: TurnFacts,
    contents: Contents,
    **spec_options: bool,
) -> Outcome:
    """Restore an attempt's files in a fresh container, and run its last step's checks there."""
    task, last = trial.task, len(trial.task.conversation) - 1
    assert trial.image and state.files
    environment = environment_for(task, trial.image, trial.values, oracle=False, **spec_options)
    container.monitor.start()  # as in a trial
    environment.restore(container, state.files, state.originals, contents)
    return unless_wrecked(container, partial(environment.verify, container, last, facts))


def find_regrade_obstacle(trial: Trial, opening: OpenContainer) -> str | None:
    """Try the task's checks on live and on restored files. Return why it cannot be regraded, if so.

    What a snapshot loses can fail a solution, and it can pass an agent that did nothing. So we try both,
    unless the task has no set-up: such an agent then leaves the image as it is, and nothing can be lost.
    """
    assert trial.image
    try:
        if volumes := images.image_config(trial.image).volumes:
            return f"its image keeps {one_line(volumes[0])} in a volume"
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
            compare = partial(_compare_live_with_restored, trial, Contents(Path(folder)), opening)
            idle = pool.submit(compare, solves=False) if trial.task.has_set_up else None
            return compare(solves=True) or (idle.result() if idle else None)
    except RigError as error:
        return f"its solution could not be tried: {redacted_line(str(error), trial.task.secrets, 200)}"


def _compare_live_with_restored(
    trial: Trial, contents: Contents, opening: OpenContainer, *, solves: bool
) -> str | None:
    """Run the solution, or nothing, and return what a snapshot of the result misses, if anything.

    The second container starts with the first, and the checks run in both at once.
    """
    assert trial.image
    task, values = trial.task, trial.values
    last = len(task.conversation) - 1
    environment = environment_for(task, trial.image, values, oracle=solves, runs_every_check=True)
    snapshot: Future[FinalState] = Future()

    def check_restored() -> Outcome:
        with opening(restoring_sandbox(trial)) as fresh:
            state = snapshot.result()
            return _check_restored(trial, fresh, state, _ONLY_FILES, contents, runs_every_check=True)

    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(snapshot.cancel)  # or the other thread would wait for one that never comes
        restored = pool.submit(check_restored)
        container = stack.enter_context(opening(environment.sandbox))
        snapshots = Snapshots(container, trial.image, contents, task.secrets)
        if not solves:  # an attempt's gaps count only from its prompt, so none would show a gap of `setup`
            snapshots.take_start()
        require_success(environment.prepare(container))
        if not solves and (gap := snapshots.take_end(None, for_a_diff=False).gap):
            return f"after its setup, {gap}"
        state = _play(StandIn(task, environment, container, trial.timeout), snapshots, solves=solves)
        if state.gap:  # an idle agent's own attempt has that gap too
            return f"after its solution, {state.gap}" if solves else None
        snapshot.set_result(state)
        try:
            live = environment.verify(container, last, _ONLY_FILES)
        except TaskError:  # each regrade will say so, for less than a trial costs
            return None
    findings = [list_findings(task, values, last, checked) for checked in (live, restored.result())]
    for before, after in zip(*findings, strict=True):
        if before.holds != after.holds:
            return f"`{one_line(before.check, 60)}` sees more than a snapshot keeps"
    return None


def _play(stand_in: StandIn, snapshots: Snapshots, *, solves: bool) -> FinalState:
    """Run each step's solution, or nothing, in a container that is set up. Return the state at the end."""
    originals = stand_in.start()
    snapshots.take_start()
    for number in range(len(stand_in.task.conversation)) if solves else ():
        solved = stand_in.solve(number)
        if solved.status is None:
            raise TaskError(f"it did not finish in {solved.snippet.timeout:g} s")
    return replace(snapshots.take_end(range(0), for_a_diff=False), originals=originals)
