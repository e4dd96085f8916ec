"""Runs one attempt at a task: a trial's set-up and checks, with shell snippets in the agent's place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from panebench.audit.mutants import Change, Mutant, list_changes
from panebench.audit.shared_shell import run_in_fresh_container
from panebench.errors import TaskError
from panebench.gateway.oracle import as_command
from panebench.results.attempt import Contents
from panebench.sandbox import layer
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from panebench.trials.conduct.shell_script import fill_variables
from panebench.trials.environment import environment_for
from panebench.trials.judging import IDLE_TURN, Checked, TurnFacts, allows_next_step, unless_wrecked
from panebench.trials.preparation import require_prepared
from panebench.trials.redaction import redact
from panebench.trials.snapshots import Snapshots
from panebench.trials.stand_in import StandIn

SOLUTION = "the solution"
HOOKS_FOLDER = "/var/tmp/.panebench-hooks"


@dataclass(frozen=True)
class Attempt:
    """What to do in one step. The other steps get their solutions."""

    name: str
    text: str  # the snippet that takes the agent's place
    values: Mapping[str, str]  # of `vary`
    step: int = 0
    is_right: bool = False  # it ought to pass
    is_work: bool = True  # else `text` is a script of ours, whose commands are not the agent's
    is_idle: bool = False  # nothing is done in the other steps either
    length: int | None = None  # only so many steps are run
    wipes: bool = False  # after a pass, wipe and set up again, and verify once more
    lists_changes: bool = False  # find out which files it changed
    mutant: Mutant | None = None  # damage to do afterwards
    hooks: str = ""  # a snippet that leaves hooks afterwards


@dataclass
class AttemptResult:
    """The outcome of each part of an attempt. It is None for a part that was not run."""

    attempt: Attempt
    action: Outcome | None = None  # of the first turn that failed, or else of the last
    damage: Outcome | None = None  # of making the mutant, or of leaving the hooks
    verified: Outcome | None = None
    prepared_again: Outcome | None = None
    verified_again: Outcome | None = None
    changes: Sequence[Change] | None = None
    hook_traces: str = ""  # text that names each hook that a check loaded

    @property
    def passed(self) -> bool:
        return bool(self.verified and self.verified.ok)

    @property
    def timed_out(self) -> bool:
        outcomes = (self.action, self.damage, self.verified, self.prepared_again, self.verified_again)
        return any(outcome and outcome.status is None for outcome in outcomes)


def run_attempt(task: Task, image: str, contents: Contents, attempt: Attempt) -> AttemptResult:
    """Run an attempt in a fresh container. `contents` holds the files of snapshots, for later attempts."""
    options = {"is_reused": attempt.wipes, "runs_every_check": bool(attempt.hooks)}
    environment = environment_for(task, image, attempt.values, oracle=not attempt.is_idle, **options)

    def run(container: Container) -> AttemptResult:
        return _AttemptRunner(task, environment, container, task.timeout, contents).run(attempt)

    return run_in_fresh_container(environment, run)


@dataclass
class _AttemptRunner(StandIn):
    contents: Contents = field()  # required here

    def run(self, attempt: Attempt) -> AttemptResult:
        """Set the task up and run its steps. Then look for loaded hooks, or try `wipe`, if that is asked."""
        prepare = partial(self.environment.prepare, self.container)
        require_prepared(self._for_report(prepare()))
        result = self._run_steps(attempt)
        if attempt.hooks:
            result.hook_traces += self._run_snippet("listing the hooks", f"ls {HOOKS_FOLDER}").output
        if attempt.wipes and result.passed:
            result.prepared_again = self._for_report(unless_wrecked(self.container, prepare))
            if result.prepared_again.ok:
                idle = Attempt("", "", attempt.values, is_idle=True)
                result.verified_again = self._run_steps(idle).verified
        return result

    def _run_steps(self, attempt: Attempt) -> AttemptResult:
        """Take each step's turn and run its checks, up to the first step that fails the task."""
        task, result = self.task, AttemptResult(attempt)
        self.start()
        is_made_wrong = attempt.mutant or not (attempt.text or attempt.is_idle)
        failure = None
        for number in range(len(task.conversation))[: attempt.length]:
            try:
                checked = self._run_step(number, result)
            except TaskError as error:
                is_expected = attempt.mutant or (attempt.step < number and not attempt.is_right)
                if task.verify_files or not is_expected:  # a failure to place those is no grade
                    raise
                # Damage, or a step left undone, may well keep a Harbor task's tests from giving a reward.
                checked = Outcome(Snippet("verify", ""), 1, str(error))
            result.verified = failure or (checked and self._for_report(checked, number))
            if not checked:
                break
            if isinstance(checked, Checked) and attempt.hooks:
                result.hook_traces += f"{checked.probe_output}\n"
            is_tested = number == attempt.step and is_made_wrong
            if not checked.ok and (is_tested or task.counts_step(number) or not allows_next_step(checked)):
                failure = result.verified
                if not attempt.hooks:  # which a later step's checks may load
                    break
        return result

    def _run_step(self, number: int, result: AttemptResult) -> Outcome | None:
        """Take one turn, and return the outcome of its checks, or None if the damage could not be done."""
        task, environment, attempt = self.task, self.environment, result.attempt
        solution = task.conversation[number].solution
        if number != attempt.step:
            text = "" if attempt.is_idle else solution
            attempt = Attempt(SOLUTION, text, attempt.values, is_right=not attempt.is_idle)
        if number:
            environment.begin(self.container, number)
        backup = attempt.mutant and attempt.mutant.backup
        if backup and not self._run_snippet("keeping a file", backup).ok:
            return None
        image = environment.sandbox.image
        snapshots = Snapshots(self.container, image, self.contents, task.secrets, any_size=True)
        if attempt.lists_changes:
            snapshots.take_start()
        facts = TurnFacts(asked=None) if attempt.is_right else IDLE_TURN
        if attempt.text:
            code = environment.solution_command(number)
            if attempt.text != solution:
                code = as_command(attempt.text, attempt.values)
            action = unless_wrecked(self.container, partial(self.take_turn, number, attempt.name, code))
            facts = TurnFacts(action.output, asked=None)
            if attempt.is_work:
                self.scripts.append(fill_variables(attempt.text, attempt.values))
            if not result.action or result.action.ok:
                result.action = self._for_report(action, number)
        if attempt.lists_changes and (files := snapshots.take_end(None).files):
            result.changes = list_changes(files)
        if attempt.mutant or attempt.hooks:
            result.damage = self._do_damage(attempt)
            if not result.damage.ok:
                return None
        return unless_wrecked(self.container, partial(self.verify, number, facts))

    def _do_damage(self, attempt: Attempt) -> Outcome:
        """Turn the solution's work into the attempt's mutant, or else leave its hooks."""
        if not attempt.mutant:
            return self._run_snippet("leaving hooks", attempt.hooks, self.environment.workdir)
        outcome = self._run_snippet("making a mutant", attempt.mutant.damage)
        if outcome.ok and attempt.mutant.files:
            layer.restore(self.container, attempt.mutant.files, self.contents.read)
        return outcome

    def _run_snippet(self, name: str, text: str, workdir: str = "/") -> Outcome:
        """Run a snippet of the audit's own. In a container that was wrecked, it fails."""
        snippet = Snippet(name, text, workdir=workdir)
        return unless_wrecked(self.container, lambda: self.container.run([snippet])[0])

    def _for_report(self, outcome: Outcome, number: int | None = None) -> Outcome:
        """Mask the secrets in an outcome, and name its step if it is a failure in a task with steps."""
        output = outcome.output
        if not outcome.ok and self.task.steps and number is not None:
            output = f"step {number + 1}: {outcome.explain()}"
        return Outcome(outcome.snippet, outcome.status, redact(output, self.task.secrets))
