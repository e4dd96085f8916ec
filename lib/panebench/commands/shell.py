"""`shell`: opens a fresh container with a trial's files as the agent left them. The store is not changed."""

import sys

from panebench.commands.args import ShellArgs
from panebench.commands.options import warn
from panebench.commands.show import find_trial
from panebench.errors import RigError, UsageError
from panebench.host.user_terminal import run_interactive
from panebench.results.attempt import Attempt, Files
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.sandbox.container import fresh_container
from panebench.sandbox.images import image_id
from panebench.sandbox.snapshot import restorable_part
from panebench.script import Script
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from panebench.text import one_line, printable
from panebench.trials.environment import environment_for
from panebench.trials.grade import list_findings
from panebench.trials.regrading import without_entrypoint

_START_SHELL = Script(__file__, "visit.sh")


def main(args: ShellArgs) -> int:
    found = find_trial(args)
    row, store = found.row, found.store
    attempt, files = _load_attempt(row, store)
    task = _find_task(args, row)
    image = _find_image(row)
    gap = (
        attempt.final_state.gap
        and f"only the files are here, and at the agent's end {attempt.final_state.gap}."
    )
    warn(filter(None, [found.note, gap]))
    environment = environment_for(task, image, attempt.values, oracle=False)
    step = min(attempt.turn.step, len(task.conversation) - 1)
    with fresh_container(without_entrypoint(environment.sandbox)) as container:
        environment.restore(container, files, attempt.final_state.originals, store.contents)
        placed, variables = environment.place_checks(container, step)
        if args.run is None:
            _print_banner(row, task, attempt, step, placed)
        snippet = [] if args.run is None else [args.run]
        program = ["sh", "-c", _START_SHELL.text, "sh", environment.workdir, *snippet]
        has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        command = container.terminal_command(program, variables, None, has_terminal=has_terminal)
        return run_interactive(command)


def _load_attempt(row: Row, store: Store) -> tuple[Attempt, Files]:
    """Return a trial's stored attempt, and those of its files that can be restored."""
    whose = f"the trial {row.trial} of {one_line(row.id)}"
    if not (attempt := store.attempt(row)):
        raise UsageError(
            f"{whose} has no snapshot: it was attached, ended before any check, or is from an earlier "
            "release. `show` tells what is known of it."
        )
    if not attempt.final_state.files:
        raise UsageError(f"the files of {whose} were not kept: {attempt.final_state.gap}.")
    return attempt, Files(
        restorable_part(attempt.final_state.files.start), restorable_part(attempt.final_state.files.end)
    )


def _find_task(args: ShellArgs, row: Row) -> Task:
    for task in load_suite(args.suite).tasks:
        if task.id == row.id:
            return task
    raise UsageError(f"the suite has no task {one_line(row.id)}. Name the one that has it with --suite.")


def _find_image(row: Row) -> str:
    image = row.parts.get("image", "")
    if not image_id(image):
        raise RigError(
            f"the trial's image, {one_line(image[:12])}, is not on this machine. Run the task again."
        )
    return image


def _print_banner(row: Row, task: Task, attempt: Attempt, step: int, placed: list[str]) -> None:
    """Tell the user which trial this is, which files and variables are there, and what the checks are."""
    trial = f"{row.id}, {row.result}, trial {row.trial}"
    lines = [f"{trial}: the files as the agent left them. `exit` discards them."]
    if placed:
        lines.append(f"For the checks, these are placed too: {', '.join(placed)}")
    if attempt.values:
        lines.append(f"Set: {', '.join(attempt.values)}")
    lines.append("The checks:")
    lines += [f"  {one_line(one.check, 200)}" for one in list_findings(task, attempt.values, step, None)]
    print(printable("\n".join(lines)), file=sys.stderr)
