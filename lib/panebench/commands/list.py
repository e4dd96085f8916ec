"""`list`: prints the specs with their category and tier, and the project's own tasks."""

from panebench.commands.args import ListArgs
from panebench.commands.choosing import choose_tasks, read_stored_results, request_for
from panebench.engine.doit_commands import Listing
from panebench.engine.project import Project


def main(args: ListArgs, project: Project) -> int:
    listing = Listing(project, args.doit_flags, status=args.status)
    chosen = choose_tasks(args, project, by_default=False)
    needs_plan = listing.needs_plan and chosen.specs
    listing.print(chosen, read_stored_results(request_for(args, chosen)) if needs_plan else None)
    return 0
