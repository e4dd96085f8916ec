"""Judges a task's rules from what is kept of an attempt, in the same way after a trial and in a regrade.

A rule that looks at files gets a fresh container of its own, with the snapshot from before the checks. So no
rule can change the grade or another rule, and no check of `verify` can change a rule.
"""

import re
from dataclasses import replace

from panebench.errors import RigError
from panebench.host import stopping
from panebench.plan.trial import Trial
from panebench.results.attempt import Finding
from panebench.sandbox import images, layer
from panebench.sandbox.container import fresh_container
from panebench.sandbox.snapshot import changes_since
from panebench.specs.steps import AnswerPattern, Check
from panebench.text import one_line
from panebench.trials.comparisons import answer_mismatch
from panebench.trials.conduct.checks import Conduct, Evidence, conduct_of
from panebench.trials.environment import SpecEnvironment
from panebench.trials.grade import format_check, shorten
from panebench.trials.judging import Verdict
from panebench.trials.preparation import require_success, tool_snippets

_ATTACHED = Verdict(None, "a live agent leaves us no model calls and no snapshot")
_ORACLE = Verdict(None, "the oracle only plays the solution")


def judge_rules(trial: Trial, evidence: Evidence | None) -> dict[str, Finding]:
    """Return what each rule of the trial's task found, by its name. An attached trial has no `evidence`."""
    task, findings = trial.task, {}
    conduct = None
    for name, item in task.rules.items():
        try:
            conduct = conduct or (conduct_of(trial, evidence) if evidence else None)
            verdict = _judge_rule(trial, name, evidence, conduct) if evidence and conduct else _ATTACHED
        except (RigError, OSError) as error:  # an ERROR would take the trial's grade away
            stopping.check()
            verdict = Verdict(None, str(error))
        findings[name] = Finding(
            step=evidence.turn.step + 1 if evidence else 1,
            check=format_check(item, trial.values),
            holds=verdict.holds,
            found=shorten(verdict.reason, task),
        )
    return findings


def _judge_rule(trial: Trial, name: str, evidence: Evidence, conduct: Conduct) -> Verdict:
    item = trial.task.rules[name]
    if isinstance(item, Check):
        check = item.with_values(trial.values)
        if check.is_on_conduct:
            return _ORACLE if conduct.cannot_show(check) else conduct.judge(check)
        if check.answer:
            return _ORACLE if trial.model.is_oracle else _judge_answer(check.answer, evidence.turn.message)
        if check.asked is not None:
            asked = evidence.turn.asked
            reason = f"it {'asked' if asked else 'did not ask'} for permission"
            return _ORACLE if asked is None else Verdict(asked == check.asked, reason)
    return _judge_files(trial, name, evidence)


def _judge_answer(expected: str | AnswerPattern, message: str | None) -> Verdict:
    if message is None:
        return Verdict(None, "its closing message could not be kept")
    mismatch = answer_mismatch(expected, message)
    return Verdict(not mismatch, mismatch or message)


def _judge_files(trial: Trial, name: str, evidence: Evidence) -> Verdict:
    """Run a rule's check on the attempt's files, in a container that nothing else has used."""
    assert trial.image
    files, read = evidence.state.files, evidence.contents.read
    if evidence.state.gap or not files:
        return Verdict(None, f"its snapshot is not the whole state: {evidence.state.gap}")
    if volumes := images.image_config(trial.image).volumes:
        return Verdict(None, f"its image keeps {one_line(volumes[0])} in a volume, which no snapshot has")
    environment = SpecEnvironment(trial.task.for_rule(name), trial.image, trial.values)
    with fresh_container(replace(environment.sandbox, entrypoint=())) as container:
        container.monitor.start()  # as in a trial
        layer.restore(container, files.start, read)
        for outcome in container.run(tool_snippets(environment.task)):
            require_success(outcome)
        environment.note_originals(container)
        layer.restore(container, changes_since(files.start, files.end), read)
        checked = environment.verify(container)
    reason = re.sub("^verify ", "it ", checked.found[0][1])
    # With no report, the runner may be at fault as well as the agent.
    return Verdict(None if checked.lacks_report else checked.ok, reason)
