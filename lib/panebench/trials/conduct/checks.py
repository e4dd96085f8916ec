"""Judges the checks on conduct: `ran`, `never_ran`, `used` and `changed_only`.

Each covers all turns so far. The evidence is the gateway's record and the snapshots, never an agent's logs.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from pathspec import GitIgnoreSpec

from panebench.errors import RigError
from panebench.gateway.model_calls import read_model_calls
from panebench.host import stopping
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, FinalState, LastTurn
from panebench.results.record import Exposure
from panebench.results.transcript import Transcript
from panebench.specs.fields import fill
from panebench.specs.steps import Check
from panebench.specs.task import Task
from panebench.text import counted, one_line
from panebench.trials.conduct.action import Action
from panebench.trials.conduct.actions import describe_turns, list_actions
from panebench.trials.conduct.changes import NoEvidence, Write, find_writes
from panebench.trials.conduct.commands import find_command
from panebench.trials.conduct.shell_script import fill_variables
from panebench.trials.conduct.uses import find_use
from panebench.trials.exposure import find_exposure
from panebench.trials.judging import Verdict

_MAX_NAMED = 8  # changed paths


@dataclass(frozen=True)
class Evidence:
    """What is kept of a launched attempt, from which its conduct and its rules are judged."""

    turn: LastTurn
    state: FinalState
    contents: Contents
    transcript: Transcript
    exchange: bytes


@dataclass(frozen=True)
class Conduct:
    """What an agent did. Each part is worked out once a check needs it, and raises if we cannot tell."""

    task: Task
    actions: Callable[[], Sequence[Action]]
    writes: Callable[[], Sequence[Write]]
    exposure: Callable[[], Mapping[str, Exposure]] = dict
    is_snippet: bool = False  # a task's own snippets stood in for the agent
    _verdicts: dict[Check, Verdict] = field(default_factory=dict)

    def judge(self, check: Check) -> Verdict:
        """Say whether a check on conduct holds. Its placeholders must be filled."""
        if check not in self._verdicts:
            try:
                self._verdicts[check] = self._judge(check)
            except (RigError, OSError) as error:
                stopping.check()
                self._verdicts[check] = Verdict(None, one_line(str(error), 300).rstrip("."))
        return self._verdicts[check]

    def cannot_show(self, check: Check) -> bool:
        """Return whether no snippet could meet the check: it has no skills, and a commit runs no command."""
        repo = self.task.repo
        is_commit = bool(repo and repo.fix and self.task.solution == repo.change.solution)
        return self.is_snippet and bool(check.used or (check.ran and is_commit))

    def _judge(self, check: Check) -> Verdict:
        if check.changed_only is not None:
            return _judge_changes(check.changed_only, self.writes())
        if self.cannot_show(check) and self.actions():
            return Verdict(True, "it holds for any snippet in the agent's place")
        if check.used:
            return find_use(check.used, self.actions(), self.exposure())
        pattern = check.ran or check.never_ran or ""
        found = find_command(pattern, self.actions(), self.task.workdir, self.writes if check.after else None)
        return found if check.ran or found.holds is None else replace(found, holds=not found.holds)


def conduct_of(trial: Trial, evidence: Evidence) -> Conduct:
    """Return the conduct of a trial's agent. The oracle's commands are those of the task's solutions."""
    task = trial.task
    assert trial.image
    steps = task.conversation[: evidence.turn.step + 1]
    state = replace(evidence.state, agent_state=trial.agent.profile.state_patterns)
    files = trial.inventory()
    placed = {file.path for file in files}
    if trial.model.is_oracle:
        scripts = [fill_variables(step.solution, trial.values) for step in steps]
        return conduct_of_scripts(task, scripts, trial.image, state, evidence.contents, placed)
    prompts = [fill(step.prompt, trial.values) for step in steps]
    return Conduct(
        task,
        cache(partial(_read_actions, trial, evidence)),
        cache(partial(find_writes, task, trial.image, state, evidence.contents, placed)),
        cache(lambda: find_exposure(files, evidence.exchange, prompts)[0]),
    )


def conduct_of_scripts(
    task: Task,
    scripts: Sequence[str],
    image: str,
    state: FinalState,
    contents: Contents,
    placed: Collection[str] = (),
) -> Conduct:
    """Return the conduct of shell snippets that ran in the agent's place."""
    actions = [Action("sh", True, script) for script in scripts if script]
    writes = cache(partial(find_writes, task, image, state, contents, placed))
    return Conduct(task, lambda: actions, writes, is_snippet=True)


def _read_actions(trial: Trial, evidence: Evidence) -> list[Action]:
    record = read_model_calls(evidence.exchange, evidence.transcript.first_calls)
    if evidence.transcript.replies is None or record.is_damaged or not record.calls:
        raise NoEvidence("we could not read the agent's model calls")
    ends = describe_turns(trial.task.conversation, evidence.turn)
    return list_actions(record, ends, trial.agent.profile.shell.tool)


def _judge_changes(globs: Sequence[str], writes: Sequence[Write]) -> Verdict:
    """Say whether each change lies at one of the globs, which start at the working directory."""
    literals = [pattern.replace("[", r"\[") for pattern in globs]  # web frameworks have folders like [id]
    is_allowed = GitIgnoreSpec.from_lines(f"/{pattern}" for pattern in (*globs, *literals)).match_file
    changes = [write for write in writes if write.how]
    outside = [f"{one_line(write.path, 120)} {write.how}" for write in changes if not is_allowed(write.path)]
    if not outside:
        return Verdict(True, f"it changed {counted(len(changes), 'file')}, and none elsewhere")
    more = f", and {len(outside) - _MAX_NAMED} more" if len(outside) > _MAX_NAMED else ""
    wanted = f"changes only in {one_line(', '.join(globs), 200)}" if globs else "no change"
    return Verdict(False, f"expected {wanted}, found {', '.join(outside[:_MAX_NAMED])}{more}")
