"""`run`: runs the project's own tasks and the trials that have no result, and writes the record."""

import sys
from contextlib import ExitStack, redirect_stdout
from importlib import import_module

from panebench.commands.args import RunArgs
from panebench.commands.choosing import choose_tasks, has_flag_for_specs, request_for
from panebench.commands.hints import command_lines
from panebench.engine import ALL_SPECS
from panebench.engine.doit_commands import read_run_options
from panebench.engine.project import Project
from panebench.engine.selection import ChosenTasks
from panebench.engine.session import ProjectSession
from panebench.errors import UsageError
from panebench.host import stopping
from panebench.results.files import is_standard_output
from panebench.run.conclusion import check_out_path, conclude_without_trials
from panebench.run.recording import RecordOptions
from panebench.run.runner import run_specs
from panebench.specs.suite import load_suite


def main(args: RunArgs, project: Project) -> int:
    options = read_run_options(project, args.doit_flags, always=args.always, at_once=args.process or 1)
    guesses_targets = options["auto_delayed_regex"]
    chosen = choose_tasks(args, project, follows=not options["single"], guesses_targets=guesses_targets)
    if args.out:
        check_out_path(args.out)
    if args.dry_run:
        return int(import_module("panebench.commands.dry_run").main(args, project, chosen))
    with ExitStack() as stack:
        if is_standard_output(args.out):
            stack.enter_context(redirect_stdout(sys.stderr))
        doit = ProjectSession(project, chosen, options, stack)
        doit.run_own_tasks([*chosen.first, *chosen.ignored_names])
        if doit.may_go_on:
            doit.exit_code = max(doit.exit_code, _run_chosen_specs(args, project, chosen, doit))
        doit.run_own_tasks(chosen.own)
    return stopping.exit_code() if stopping.requested() else doit.exit_code


def _run_chosen_specs(args: RunArgs, project: Project, chosen: ChosenTasks, doit: ProjectSession) -> int:
    """Give the runner the chosen specs that are not ignored, and return the exit code."""
    if chosen.first:  # those tasks may have edited the specs
        chosen = chosen.with_suite(load_suite(args.suite))
    chosen = chosen.without_ignored()
    if chosen.specs:
        options = RecordOptions(
            args.out, args.min_pass, chosen.ignored, command_lines(args, project, chosen.specs)
        )
        return run_specs(request_for(args, chosen), doit, options)
    # A gate or --out from a settings file does not apply to a run of the project's own tasks alone.
    given = [name for name in ("min_pass", "decide", "replay", "out") if getattr(args, name)]
    if any(chosen.ignored or name in args.typed for name in given):
        return conclude_without_trials(args.min_pass, chosen.ignored)
    if has_flag_for_specs(args) and not (args.operands or chosen.ignored):
        raise UsageError(f"default_tasks names no spec, so no trial would run. Write `run {ALL_SPECS}`.")
    return 0
