"""`list`: the matrix of specs, and the project's own tasks."""

import shutil
import sys

from panebench.commands.args import ListArgs
from panebench.commands.choosing import chosen_by, request_of, results_of
from panebench.engine.listing import Listing
from panebench.engine.project import Project
from panebench.engine.selection import Chosen
from panebench.run.results import Results
from panebench.specs.task import Task
from panebench.text import one_line


def main(args: ListArgs, project: Project) -> int:
    listing = Listing(project, args.doit_flags, status=args.status)
    chosen = chosen_by(args, project, by_default=False)
    needs_plan = listing.needs_plan and chosen.specs
    print_matrix(listing, chosen, results_of(request_of(args, chosen)) if needs_plan else None)
    return 0


def print_matrix(listing: Listing, chosen: Chosen, results: Results | None) -> None:
    width = max((len(spec.category) for spec in chosen.specs), default=0)
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    agents = results.plan.request.agents.values() if results else ()
    of_agents = dict.fromkeys(file for agent in agents for file in agent.keyed_files.contents)

    def describe(spec: Task, taken: int) -> str:
        start = f"{spec.category:<{width}}  {spec.tier:<6}  {'net' if spec.net else '-':<3}  "
        return start + one_line(spec.outline[:2000], max(20, min(300, columns - taken - len(start))))

    listing.print(chosen, results, describe, lambda spec: [str(chosen.suite.sources[spec.id]), *of_agents])
