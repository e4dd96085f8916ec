"""`list`: prints the specs with their category and tier, and the project's own tasks."""

import shutil
import sys

from panebench.commands.args import ListArgs
from panebench.commands.choosing import choose_tasks, read_stored_results, request_for
from panebench.engine.doit_commands import Listing
from panebench.engine.project import Project
from panebench.engine.selection import ChosenTasks
from panebench.plan.plan import PlanResults


def main(args: ListArgs, project: Project) -> int:
    listing = Listing(project, args.doit_flags, status=args.status)
    chosen = choose_tasks(args, project, by_default=False)
    needs_plan = listing.needs_plan and chosen.specs
    print_matrix(listing, chosen, read_stored_results(request_for(args, chosen)) if needs_plan else None)
    return 0


def print_matrix(listing: Listing, chosen: ChosenTasks, results: PlanResults | None) -> None:
    """Print a line for each chosen task. `results` is needed to show what would run."""
    width = max((len(spec.category) for spec in chosen.specs), default=0)
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    starts = {
        s.id: f"{s.category:<{width}}  {s.tier:<6}  {'net' if s.net else '-':<3}  " for s in chosen.specs
    }
    listing.print(chosen, results, starts, columns)
