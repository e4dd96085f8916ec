"""`ablate`: finds which sections of a file matter to an agent, and writes a shortened copy if it is safe."""

import dataclasses
import json
import os
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

from panebench.ablation.estimate import estimate_ablation
from panebench.ablation.places import InConfig, InFiles, InHarness, Place, describe_what_is_read
from panebench.ablation.scheduler import AblationScheduler
from panebench.ablation.subject import Subject
from panebench.agents.config import WORKING_TREE
from panebench.agents.config_reader import ConfigReader
from panebench.commands.args import AblateArgs, RunArgs
from panebench.commands.choosing import choose_tasks
from panebench.commands.dry_run import print_next_step, print_verdict_estimate
from panebench.commands.hints import command_lines
from panebench.commands.options import options_of, warn
from panebench.engine.project import Project
from panebench.engine.selection import ChosenTasks
from panebench.errors import UsageError
from panebench.plan.plan import make_plan
from panebench.plan.request import Request, make_request, without_unprompted_tasks
from panebench.reports.ablation_text import ablation_as_json, print_section_sizes
from panebench.reports.console import Output
from panebench.results.files import is_standard_output
from panebench.results.store import Store
from panebench.run.ablate import run_ablation
from panebench.run.conclusion import check_out_path
from panebench.run.progress import describe_run
from panebench.run.recording import RecordOptions
from panebench.setup.provision import check_request
from panebench.text import counted, one_line


def main(args: AblateArgs, project: Project) -> int:
    data: object
    with redirect_stdout(sys.stderr) if args.json or is_standard_output(args.out) else nullcontext():
        chosen = _choose_specs(args, project)
        request, subject = _read_subject(args, chosen.without_ignored())
        if args.out:
            check_out_path(args.out)
        print(describe_run(request))
        if args.dry_run:
            code, data = 0, _dry_run(request, subject, len(chosen.ignored), always=args.always)
            print_next_step(args, project)
        else:
            options = RecordOptions(args.out, 0.0, chosen.ignored, command_lines(args, project, chosen.specs))
            code, record, folder = run_ablation(request, subject, options, always=args.always)
            data, _ = ablation_as_json(record, folder)
    if args.json:
        print(json.dumps(data, indent=1))
    return code


def _choose_specs(args: AblateArgs, project: Project) -> ChosenTasks:
    """Return the specs that the operands after FILE name, or all."""
    chosen = choose_tasks(args, project, words=args.operands[1:], by_default=False)
    if not chosen.specs:
        raise UsageError("no spec is selected. Name tasks after the file, as in: ablate AGENTS.md git-easy.")
    if not chosen.without_ignored().specs:
        raise UsageError("every selected task is ignored. `forget` takes that back.")
    return chosen


def _read_subject(args: AblateArgs, chosen: ChosenTasks) -> tuple[Request, Subject]:
    """Return the request for the one side, and FILE as its agent gets it."""
    name = args.operands[0]
    request, place = _find_place(args, chosen, name)
    if args.cluster and not isinstance(place, InConfig):
        raise UsageError(
            f'{one_line(name)} is in the agent\'s "{place.field}", of which a worker gets one version for '
            "the whole run. Leave out --cluster."
        )
    subject = Subject.read(name, place)
    request = without_unprompted_tasks(request)
    warn(request.warnings)
    return request, subject


def _find_place(args: AblateArgs, chosen: ChosenTasks, name: str) -> tuple[Request, Place]:
    """Look for FILE in the side's `files`, its config, the working tree's config, and its harness."""
    request = _request_for_one_side(args, chosen)
    side = request.sides[0]
    if place := InFiles.find(side, name) or InConfig.find(side, name):
        return request, place
    if side.agent.profile.reads and not side.config and ConfigReader(Path.cwd(), ()).is_in_git:
        of_project = _request_for_one_side(dataclasses.replace(args, config=(WORKING_TREE,)), chosen)
        if place := InConfig.find(of_project.sides[0], name):
            return of_project, place
        side = of_project.sides[0]
    if in_harness := InHarness.find(request.sides[0], name):
        return request, in_harness
    cause = "does not read" if os.path.lexists(name) else "has no file"
    raise UsageError(f"{side.agent.name} {cause} {one_line(name)}.{describe_what_is_read(side)}")


def _request_for_one_side(args: AblateArgs, chosen: ChosenTasks) -> Request:
    flags = {name: value for name, value in vars(args).items() if name != "json"}
    options = dataclasses.replace(options_of(RunArgs(**flags, decide=True, no_share=True)), ablates=True)
    request = make_request(options, chosen.suite, chosen.specs, chosen.narrowed)
    if len(request.sides) > 1:
        sides = f"{counted(len(request.sides), 'side')}: {one_line(', '.join(request.agents), 200)}"
        raise UsageError(f"ablate tests one side, and there are {sides}. Give one agent, model and config.")
    return request


def _dry_run(request: Request, subject: Subject, ignored: int, *, always: bool) -> dict[str, object]:
    """Check the request and print the sections with their sizes, and an estimate. Return both for --json."""
    plan = make_plan(request, strict=False)
    check_request(plan.request, plan.trials)
    sizes = [(section.title, section.tokens) for section in subject.sections]
    print_section_sizes(subject.name, sizes, Output())
    store, estimate = Store(request.options.results), None
    scheduler = AblationScheduler(subject, plan, store, ignored, always=always)
    if scheduler.add_stored_results():
        estimate = estimate_ablation(plan, store, scheduler.phases)
        print_verdict_estimate(estimate)
    else:
        print("The store has all the trials for these verdicts, so none would run.")
    forecast = estimate and estimate.forecast.model_dump(mode="json")
    sections = [{"title": title, "verdict": "unknown", "tokens": n, "measures": {}} for title, n in sizes]
    return {"file": subject.name, "sections": sections, "shortened": None, "forecast": forecast}
