"""`forget`: makes tasks run again. A trial is set aside, and not deleted."""

from panebench.commands.args import CleanArgs, PlanArgs, SuiteArgs
from panebench.commands.choosing import choose_tasks, is_filtered, request_for
from panebench.commands.flags import Flag
from panebench.commands.options import check_store_folder
from panebench.commands.registry import COMMANDS, Command
from panebench.engine.doit_commands import DoitCommand, Usage, command_table
from panebench.engine.project import Project
from panebench.errors import UsageError
from panebench.plan.plan import Plan, make_plan
from panebench.plan.trial import attempt_key
from panebench.pruning.dead_runs import remove_dead_runs
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.text import counted, one_line


def clean(args: CleanArgs, project: Project) -> int:
    command = DoitCommand("clean", project, args.doit_flags)
    check_store_folder(args.results)
    sweeps = project.has_specs and not args.operands
    if args.operands or project.own:  # else a mistake in a spec need not stop us
        follows_defaults = "default_tasks" in project.doit_config and not command.options["cleanall"]
        words = args.operands or (() if follows_defaults else tuple(project.own))
        chosen = choose_tasks(args, project, words=words)
        if chosen.own:  # a spec's task has nothing to clean, so no trial is ever removed
            command.options["cleandep"] |= not args.operands
            command.execute(chosen.tasks, chosen.own if args.operands else chosen.own[::-1])
        sweeps = sweeps or bool(chosen.specs)
    if sweeps and not command.options["dryrun"]:
        containers, runs, partials = remove_dead_runs(Store(args.results))
        print(
            f"Removed {counted(containers, 'container')}, the tmux servers and processes of "
            f"{counted(runs, 'dead run')}, and {counted(partials, 'partial result')}."
        )
    return 0


def forget(args: PlanArgs, project: Project) -> int:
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
    """A part of the key that we cannot tell matches anything."""
    wanted: dict[str, list[dict[str, str]]] = {}
    for trial in plan.trials:
        parts = {"params": "", "server": ""} | trial.known_parts
        if every_repeat and trial.task.id not in plan.request.narrowed:
            del parts["repeat"]
        wanted.setdefault(trial.task.id, []).append(parts)
    rows = [row for row in store.rows() if row.id in wanted]
    found = [row for row in rows if any(_fits(row, parts) for parts in wanted[row.id])]
    found += _attempts_of(plan, store, found, every_repeat=every_repeat)
    for row in found:
        store.set_aside(row.key, "forced")
    print(f"Set {counted(len(found), 'trial')} aside, for the next run to make anew.")
    if rows and not found:
        sides = ", ".join(sorted({f"--agent {row.agent} --model {row.model}" for row in rows}))
        print(one_line(f"Give forget the flags of the run. The store has these tasks for: {sides}."))


def _attempts_of(plan: Plan, store: Store, found: list[Row], *, every_repeat: bool) -> list[Row]:
    """The trials whose checks have been edited since. They would be regraded, and not made anew."""
    attempts, known = AttemptIndex(store), {row.trial for row in found}
    keys: dict[str, None] = {}
    for trial in plan.trials:
        key = attempt_key(trial)
        for draw, pointer in attempts.family(key.family).items() if key else ():
            is_meant = (key and draw == key.draw) or (
                every_repeat and trial.task.id not in plan.request.narrowed
            )
            if is_meant and pointer.trial not in known:
                keys[pointer.key] = None
    return list(filter(None, map(store.reusable, keys)))


def _fits(row: Row, parts: dict[str, str]) -> bool:
    return all(row.parts.get(name, "") == value for name, value in parts.items())


def ignore(args: SuiteArgs, project: Project) -> int:
    chosen = choose_tasks(args, project)
    for spec in chosen.narrowed:
        raise UsageError(f"to leave out single trials would skew the rate. Ignore all of {spec}, or none.")
    DoitCommand("ignore", project).execute(chosen.tasks, [*chosen.own, *chosen.spec_names])
    return 0


def tabcompletion(args: SuiteArgs, project: Project) -> int:
    table = command_table(project, [_usage(*named) for named in COMMANDS.items()])
    command = DoitCommand("tabcompletion", project, args.doit_flags, cmds=table)
    lists_tasks = command.options["hardcode_tasks"]
    command.execute(choose_tasks(args, project, by_default=False).tasks if lists_tasks else {}, ())
    return 0


def _usage(name: str, command: Command) -> Usage:
    operands = "TASK" if "ID" in command.operands else command.operands
    return Usage(name, _quotable(command.purpose), operands, [_option(flag) for flag in command.flags])


def _option(flag: Flag) -> dict[str, str]:
    return {"long": flag.long[2:], "short": flag.short[1:], "help": _quotable(flag.help.partition(" [")[0])}


def _quotable(text: str) -> str:
    """doit puts it between quotes as it is."""
    return text.replace("'", "’")
