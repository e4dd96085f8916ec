"""doit's own `clean`, `forget`, `ignore`, `tabcompletion` and `info`, extended to specs and trials."""

from datetime import datetime

from panebench.commands.args import CleanArgs, PlanArgs, SuiteArgs
from panebench.commands.choosing import choose_tasks, is_filtered, read_stored_results, request_for
from panebench.commands.options import check_store_folder
from panebench.commands.registry import COMMANDS, Command
from panebench.engine.doit_commands import DoitCommand, command_table
from panebench.engine.project import Project
from panebench.engine.selection import ChosenTasks
from panebench.errors import UsageError
from panebench.plan.plan import Plan, PlanResults, make_plan
from panebench.plan.trial import Trial, attempt_key
from panebench.pruning.removal import remove_dead_runs
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.run.regrader import Regrader
from panebench.sandbox import choice
from panebench.text import counted, one_line

_PAIRED_PARTS = {"seed", "lender", "replay"}  # only trials of --decide and --replay have these
_PART_NAMES = {
    "task": "the task's spec",
    "weights": "the model's digest",
    "context": "the context's length",
    "profile": "the agent's profile",
    "approval": "the profile's approval",
    "agent image": "the image of the portable agent",
    "mcp image": "the image of the MCP servers",
    "verifier image": "the verifier's image",
    "harness": "a harness file",
    "config": "the configuration under test",
    "grading": "panebench's grading",
    "checks": "clean_checks or keep_running",
    "rules": "the task's rules",
    "live": "the live agent's command line",
}


def clean(args: CleanArgs, project: Project) -> int:
    """Clean the project's own tasks as doit does, and remove what dead runs left. No trial is removed."""
    command = DoitCommand("clean", project, args.doit_flags)
    check_store_folder(args.results)
    cleans_dead_runs = project.has_specs and not args.operands
    if args.operands or project.own:  # else a mistake in a spec need not stop us
        follows_defaults = "default_tasks" in project.doit_config and not command.options["cleanall"]
        words = args.operands or (() if follows_defaults else tuple(project.own))
        chosen = choose_tasks(args, project, words=words)
        if chosen.own:  # a spec's task has nothing to clean, so no trial is ever removed
            command.options["cleandep"] |= not args.operands
            command.execute(chosen.tasks, chosen.own if args.operands else chosen.own[::-1])
        cleans_dead_runs = cleans_dead_runs or bool(chosen.specs)
    if cleans_dead_runs and not command.options["dryrun"]:
        containers, runs, partials = remove_dead_runs(Store(args.results))
        print(
            f"Removed {counted(containers, 'container')}, the tmux servers and processes of "
            f"{counted(runs, 'dead run')}, and {counted(partials, 'partial result')}."
        )
    return 0


def forget(args: PlanArgs, project: Project) -> int:
    """Make tasks run again. A stored trial is set aside, and not deleted."""
    command = DoitCommand("forget", project, args.doit_flags)
    is_all = command.options["forget_all"]
    names_some = bool(args.operands) or is_filtered(args)
    if command.options["forget_disable_default"] and not (is_all or names_some):
        raise UsageError("name the tasks to forget, or give --all.")
    chosen = choose_tasks(args, project, by_default=not is_all, follows=command.options["forget_sub"])
    plan = make_plan(request_for(args, chosen), strict=False) if chosen.specs else None
    command.options["forget_all"] = is_all and not names_some
    if chosen.own or chosen.ignored or command.options["forget_all"]:  # all that doit's database can have
        command.execute(chosen.tasks, [*chosen.own, *chosen.ignored_names])
    if plan:
        _set_aside(plan, Store(args.results), every_repeat=args.repeats is None)
    return 0


def _set_aside(plan: Plan, store: Store, *, every_repeat: bool) -> None:
    """Set aside the stored results of a plan's trials. A part of a key that is unknown matches anything."""
    attempts = AttemptIndex(store)
    wanted: dict[str, list[dict[str, str]]] = {}  # by task, the parts of each key
    pointers = []
    for trial in plan.trials:
        parts = {"params": "", "server": ""} | trial.known_parts
        is_any_repeat = every_repeat and trial.task.id not in plan.request.narrowed
        if is_any_repeat:
            del parts["repeat"]
        wanted.setdefault(trial.task.id, []).append(parts)
        if key := attempt_key(trial):
            family = attempts.family(key.family)
            pointers += [family[draw] for draw in family if is_any_repeat or draw == key.draw]
    rows = [row for row in store.rows() if row.id in wanted]
    found = [row for row in rows if any(row.has_parts(parts) for parts in wanted[row.id])]
    # A trial whose checks were edited since has another key. Left alone, it would only be regraded.
    known = {row.trial for row in found}
    found += filter(None, map(store.reusable, {one.key for one in pointers if one.trial not in known}))
    for row in found:
        store.set_aside(row.key, "forced")
    print(f"Set {counted(len(found), 'trial')} aside, for the next run to make anew.")
    if rows and not found:
        sides = ", ".join(sorted({f"--agent {row.agent} --model {row.model}" for row in rows}))
        print(one_line(f"Give forget the flags of the run. The store has these tasks for: {sides}."))


def ignore(args: SuiteArgs, project: Project) -> int:
    """Mark tasks to be skipped until they are forgotten."""
    chosen = choose_tasks(args, project)
    for spec in chosen.narrowed:
        raise UsageError(f"to leave out single trials would skew the rate. Ignore all of {spec}, or none.")
    DoitCommand("ignore", project).execute(chosen.tasks, [*chosen.own, *chosen.spec_names])
    return 0


def tabcompletion(args: SuiteArgs, project: Project) -> int:
    """Print doit's completion script, with our commands and flags in it."""
    table = command_table(project, {name: _describe_for_doit(one) for name, one in COMMANDS.items()})
    command = DoitCommand("tabcompletion", project, args.doit_flags, cmds=table)
    lists_tasks = command.options["hardcode_tasks"]
    command.execute(choose_tasks(args, project, by_default=False).tasks if lists_tasks else {}, ())
    return 0


def _describe_for_doit(command: Command) -> dict[str, object]:
    """Describe a command as doit does its own. The completion script cannot hold a ' in a text."""
    options = []
    for flag in command.flags:
        names = {"name": flag.long[2:], "long": flag.long[2:], "short": flag.short[1:]}
        options.append({**names, "default": None, "help": flag.help.split(" [")[0].replace("'", "’")})
    operands = "TASK" if "ID" in command.operands else command.operands
    return {"doc_purpose": command.purpose.replace("'", "’"), "doc_usage": operands, "cmd_options": options}


def info(args: PlanArgs, project: Project) -> int:
    """Say for each trial of the named tasks whether it is up to date, and if not, what has changed."""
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
    return f", and the file edited last is {one_line(path)}" if is_later else ""
