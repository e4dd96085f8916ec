"""`info`: why a task would run."""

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

_DRAWN = {"seed", "lender", "replay"}  # such a trial is never one of a plain run
_PARTS = {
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
            regrader.try_solutions(
                [t for t in results.plan.trials if t.key not in results.rows], lambda _: None
            )
            _explain(results, regrader, chosen)
    # As in doit, the exit code is 1 if a task of the project's own is not up to date.
    return max([command.execute(chosen.tasks, [name]) for name in chosen.own], default=0)


def _explain(results: PlanResults, regrader: Regrader, chosen: ChosenTasks) -> None:
    plan, store = results.plan, results.store
    earlier = [row for row in store.rows() if row.id in plan.by_task and not row.parts.keys() & _DRAWN]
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
            print("  would run:", "; ".join(_why(trial, of_task, store)))
            if decision:
                forced = ". That makes it a forced rerun." if decision.is_forced else ""
                print(f"  not regraded: {decision.why_not}{forced}")


def _why(trial: Trial, earlier: list[Row], store: Store) -> list[str]:
    def differences(row: Row) -> list[str]:
        now = trial.known_parts
        # Rows from before the engine and the checks' settings were in every key lack those two.
        then = {
            "engine": choice.DEFAULT,
            **{name: now[name] for name in now.keys() & {"checks"}},
            **row.parts,
        }
        return [name for name in now | then if then.get(name) != now.get(name)]

    def part(parts: dict[str, str], name: str) -> str:
        return one_line(parts.get(name, choice.DEFAULT if name == "engine" else "none"), 24)

    if unknown := [
        _PARTS.get(name, f"the {name}") for name, value in trial.parts.named().items() if value is None
    ]:
        return [f"{' and '.join(unknown)} cannot be told without starting something"]
    if trial.known_parts.get("live", "").startswith("run:"):
        return ["we cannot tell what code the live agent runs, so nothing is reused; name it with --harness"]
    if trial.parts.run:
        return [f"we cannot tell what the agent runs, so nothing is reused: {trial.agent.doubt}"]
    nearest = min(earlier, key=lambda row: len(differences(row)), default=None)
    if any(mark.key == trial.key for mark in store.marks):
        return ["its result was pruned, so this is a forced rerun"]
    if (store.root / "aside" / str(trial.key)).exists():
        return ["its result was set aside, by forget or because it was damaged"]
    if nearest is None or differences(nearest) == ["repeat"]:
        return ["it has no stored result"]
    return [
        f"{_PARTS.get(name, f'the {name}')} changed "
        f"({name}: {part(nearest.parts, name)} → {part(trial.known_parts, name)})"
        f"{_last_edit(trial, nearest) if name == 'harness' else ''}"
        for name in differences(nearest)
        if name != "repeat"
    ]


def _last_edit(trial: Trial, row: Row) -> str:
    """A row keeps one hash for all the files, so only their times can name one."""
    if trial.agent.checkout or not (trial.agent.keyed_files.stamps and row.finished):
        return ""
    path, changed = trial.agent.keyed_files.newest
    is_later = changed > datetime.fromisoformat(row.finished).timestamp()
    return f", last of all {one_line(path)}" if is_later else ""
