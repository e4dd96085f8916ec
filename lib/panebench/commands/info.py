"""`info`: says for each trial of a task whether it is up to date, and if not, what has changed."""

from datetime import datetime

from panebench.commands.args import PlanArgs
from panebench.commands.choosing import choose_tasks, read_stored_results, request_for
from panebench.engine.doit_commands import DoitCommand
from panebench.engine.project import Project
from panebench.engine.selection import ChosenTasks
from panebench.plan.plan import PlanResults
from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.run.regrader import Regrader
from panebench.sandbox import choice
from panebench.text import one_line

_PAIRED_PARTS = {"seed", "lender", "replay"}  # only trials of --decide and --replay have these
_PART_NAMES = {
    "task": "the task's spec",
    "weights": "the model's digest",
    "context": "the context's length",
    "profile": "the agent's profile",
    "approval": "the profile's approval",
    "agent image": "the image of the portable agent",
    "verifier image": "the verifier's image",
    "harness": "a harness file",
    "grading": "panebench's grading",
    "checks": "clean_checks or keep_running",
    "live": "the live agent's command line",
}


def main(args: PlanArgs, project: Project) -> int:
    command = DoitCommand("info", project, args.doit_flags)
    chosen = choose_tasks(args, project)
    if command.options["hide_status"]:
        for spec in chosen.specs:
            print(f"{spec.id}, in {chosen.suite.sources[spec.id]}\n  {one_line(spec.outline)}")
    elif chosen.specs:
        results = read_stored_results(request_for(args, chosen))
        with Regrader(results.store) as regrader:
            missing = [trial for trial in results.plan.trials if trial.key not in results.rows]
            regrader.try_solutions(missing, lambda _: None)
            _print_trials(results, regrader, chosen)
    # As in doit, the exit code is 1 if a task of the project's own is not up to date.
    return max([command.execute(chosen.tasks, [name]) for name in chosen.own], default=0)


def _print_trials(results: PlanResults, regrader: Regrader, chosen: ChosenTasks) -> None:
    """Print for each planned trial whether it is ignored, up to date, to be regraded or to be run."""
    plan, store = results.plan, results.store
    earlier = [row for row in store.rows() if row.id in plan.by_task and not row.parts.keys() & _PAIRED_PARTS]
    earlier.sort(key=lambda row: row.finished, reverse=True)
    for trial in plan.trials:
        print(f"{trial.task.id}, {one_line(trial.description)}")
        if trial.task.id in chosen.ignored:
            print("  ignored, until it is given to `forget`")
        elif row := results.rows.get(trial.key):
            print(f"  up to date: {row.result} of {row.finished[:19]}, in {store.folder(row.key)}")
        elif (decision := regrader.decide(trial)) and not decision.why_not:
            print(f"  {decision.describe()}")
        else:
            of_task = [row for row in earlier if row.id == trial.task.id]
            print("  would run:", _why_it_would_run(trial, of_task, store))
            if decision:
                forced = ". That makes it a forced rerun." if decision.is_forced else ""
                print(f"  not regraded: {decision.why_not}{forced}")


def _why_it_would_run(trial: Trial, earlier: list[Row], store: Store) -> str:
    """Say why a trial has no result to reuse, by comparing it with the nearest of its task's earlier rows."""
    parts = trial.parts.named()
    if unknown := [_PART_NAMES.get(name, f"the {name}") for name in parts if parts[name] is None]:
        return f"{' and '.join(unknown)} cannot be told without starting something"
    if trial.known_parts.get("live", "").startswith("run:"):
        return "we cannot tell what code the live agent runs, so nothing is reused; name it with --harness"
    if trial.parts.run:
        return f"we cannot tell what the agent runs, so nothing is reused: {trial.agent.doubt}"
    if any(mark.key == trial.key for mark in store.marks):
        return "its result was pruned, so this is a forced rerun"
    if (store.root / "aside" / str(trial.key)).exists():
        return "its result was set aside, by forget or because it was damaged"
    nearest = min(earlier, key=lambda row: len(_changed_parts(trial, row)), default=None)
    if nearest is None or _changed_parts(trial, nearest).keys() == {"repeat"}:
        return "it has no stored result"
    return "; ".join(
        f"{_PART_NAMES.get(name, f'the {name}')} changed ({name}: {one_line(old, 24)} → {one_line(new, 24)})"
        + (_last_edited_file(trial, nearest) if name == "harness" else "")
        for name, (old, new) in _changed_parts(trial, nearest).items()
        if name != "repeat"
    )


def _changed_parts(trial: Trial, row: Row) -> dict[str, tuple[str, str]]:
    """Return the old and the new value of each part of the key in which a trial differs from a stored row."""
    new = trial.known_parts
    # The rows of early releases lack the engine and the checks' settings.
    old = {"engine": choice.DEFAULT} | {name: new[name] for name in new.keys() & {"checks"}} | row.parts
    changed = [name for name in new | old if old.get(name) != new.get(name)]
    return {name: (old.get(name, "none"), new.get(name, "none")) for name in changed}


def _last_edited_file(trial: Trial, row: Row) -> str:
    """Name the harness file that was edited last since a row. Only times can tell, as a row has one hash."""
    if trial.agent.checkout or not (trial.agent.keyed_files.stamps and row.finished):
        return ""
    path, changed = trial.agent.keyed_files.newest
    is_later = changed > datetime.fromisoformat(row.finished).timestamp()
    return f", last of all {one_line(path)}" if is_later else ""
