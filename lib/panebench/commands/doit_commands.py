"""doit's own `clean`, `forget`, `ignore` and `tabcompletion`, extended to specs and trials."""

from panebench.commands.args import CleanArgs, PlanArgs, SuiteArgs
from panebench.commands.choosing import choose_tasks, is_filtered, request_for
from panebench.commands.options import check_store_folder
from panebench.commands.registry import COMMANDS, Command
from panebench.engine.doit_commands import DoitCommand, Usage, command_table
from panebench.engine.project import Project
from panebench.errors import UsageError
from panebench.plan.plan import Plan, make_plan
from panebench.plan.trial import attempt_key
from panebench.pruning.removal import remove_dead_runs
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.text import counted, one_line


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
    found = [row for row in rows if any(_has_parts(row, parts) for parts in wanted[row.id])]
    # A trial whose checks were edited since has another key. Left alone, it would only be regraded.
    known = {row.trial for row in found}
    found += filter(None, map(store.reusable, {one.key for one in pointers if one.trial not in known}))
    for row in found:
        store.set_aside(row.key, "forced")
    print(f"Set {counted(len(found), 'trial')} aside, for the next run to make anew.")
    if rows and not found:
        sides = ", ".join(sorted({f"--agent {row.agent} --model {row.model}" for row in rows}))
        print(one_line(f"Give forget the flags of the run. The store has these tasks for: {sides}."))


def _has_parts(row: Row, parts: dict[str, str]) -> bool:
    """Return whether the key of a stored trial was made from these parts, among others."""
    return all(row.parts.get(name, "") == value for name, value in parts.items())


def ignore(args: SuiteArgs, project: Project) -> int:
    """Mark tasks to be skipped until they are forgotten."""
    chosen = choose_tasks(args, project)
    for spec in chosen.narrowed:
        raise UsageError(f"to leave out single trials would skew the rate. Ignore all of {spec}, or none.")
    DoitCommand("ignore", project).execute(chosen.tasks, [*chosen.own, *chosen.spec_names])
    return 0


def tabcompletion(args: SuiteArgs, project: Project) -> int:
    """Print doit's completion script, with our commands and flags in it."""
    table = command_table(project, list(map(_describe_for_doit, COMMANDS.values())))
    command = DoitCommand("tabcompletion", project, args.doit_flags, cmds=table)
    lists_tasks = command.options["hardcode_tasks"]
    command.execute(choose_tasks(args, project, by_default=False).tasks if lists_tasks else {}, ())
    return 0


def _describe_for_doit(command: Command) -> Usage:
    """Describe a command for doit's completion script, which cannot hold a ' in a text."""
    options = [
        {"long": flag.long[2:], "short": flag.short[1:], "help": flag.help.split(" [")[0].replace("'", "’")}
        for flag in command.flags
    ]
    operands = "TASK" if "ID" in command.operands else command.operands
    return Usage(command.name, command.purpose.replace("'", "’"), operands, options)
