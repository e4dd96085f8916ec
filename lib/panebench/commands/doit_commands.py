"""`forget`: makes tasks run again. A trial is set aside, and not deleted."""

from panebench.commands.args import CleanArgs, PlanArgs, SuiteArgs
from panebench.commands.choosing import chosen_by, is_filtered, request_of
from panebench.commands.flags import Flag
from panebench.commands.options import check_store_folder
from panebench.commands.registry import COMMANDS, Command
from panebench.engine import stock
from panebench.engine.project import Project
from panebench.engine.stock import Cleaning, Completing, Forgetting, Usage
from panebench.errors import UsageError
from panebench.plan.plan import Plan, make_plan
from panebench.plan.trial import attempt_key
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.run.sweep import sweep
from panebench.text import counted, one_line


def clean(args: CleanArgs, project: Project) -> int:
    cleaning = Cleaning(project, args.doit_flags)
    check_store_folder(args.results)
    sweeps = project.has_specs and not args.operands
    if args.operands or project.own:  # else a mistake in a spec need not stop us
        words = args.operands or (() if cleaning.follows_defaults else tuple(project.own))
        chosen = chosen_by(args, project, words=words)
        cleaning.own(chosen, are_named=bool(args.operands))
        sweeps = sweeps or bool(chosen.specs)
    if sweeps and not cleaning.is_dry:
        containers, runs, partials = sweep(Store(args.results))
        print(
            f"Removed {counted(containers, 'container')}, the tmux servers and processes of "
            f"{counted(runs, 'dead run')}, and {counted(partials, 'partial result')}."
        )
    return 0


def forget(args: PlanArgs, project: Project) -> int:
    forgetting = Forgetting(project, args.doit_flags)
    names_some = bool(args.operands) or is_filtered(args)
    if forgetting.needs_names and not names_some:
        raise UsageError("name the tasks to forget, or give --all.")
    chosen = chosen_by(args, project, by_default=not forgetting.everything, follows=forgetting.follows)
    plan = make_plan(request_of(args, chosen), strict=False) if chosen.specs else None
    forgetting.forget(chosen, is_all=forgetting.everything and not names_some)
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
    chosen = chosen_by(args, project)
    for spec in chosen.narrowed:
        raise UsageError(f"to leave out single trials would skew the rate. Ignore all of {spec}, or none.")
    stock.ignore(project, chosen)
    return 0


def tabcompletion(args: SuiteArgs, project: Project) -> int:
    completing = Completing(project, args.doit_flags, [_usage(*named) for named in COMMANDS.items()])
    completing.print_script(chosen_by(args, project, by_default=False) if completing.lists_tasks else None)
    return 0


def _usage(name: str, command: Command) -> Usage:
    operands = "TASK" if "ID" in command.operands else command.operands
    return Usage(name, _quotable(command.purpose), operands, [_option(flag) for flag in command.flags])


def _option(flag: Flag) -> dict[str, str]:
    return {"long": flag.long[2:], "short": flag.short[1:], "help": _quotable(flag.help.partition(" [")[0])}


def _quotable(text: str) -> str:
    """doit puts it between quotes as it is."""
    return text.replace("'", "’")
