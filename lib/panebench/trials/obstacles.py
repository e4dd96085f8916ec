"""Why a trial is SKIP, as far as that is known before anything starts. Pure."""

from panebench.agents.profile import Profile
from panebench.plan.trial import Trial
from panebench.specs.task import Task


def obstacle(trial: Trial, *, attached: bool = False) -> str | None:
    task = trial.task
    if reason := task.skip_reason(attached=attached) or _lack(task, trial.agent.profile, attached=attached):
        return reason
    if trial.model.is_oracle and (lack := task.missing_solution_reason):
        return f"{lack} for the oracle to play"
    return None


def _lack(task: Task, profile: Profile, *, attached: bool) -> str | None:
    if task.uses_approval and not profile.approval:
        return "it answers requests for permission, and the agent's profile has no approval"
    if not profile.interrupt and any(step.interrupt for step in task.conversation):
        return "it interrupts the agent, whose profile has no interrupt keys"
    if task.reads_answer and not (profile.summary or (profile.uses_gateway and not attached)):
        return "it checks the agent's answer, and we see neither its model calls nor a summary on its screen"
    return None
