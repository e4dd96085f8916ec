"""`run`: the project's own tasks and the trials that are not up to date, then the record."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

from panebench.analysis.statistics import estimate_spending
from panebench.commands.args import RunArgs
from panebench.commands.choosing import chosen_by, request_of, results_of
from panebench.commands.hinting import show_command
from panebench.commands.list import print_matrix
from panebench.decide.settings import DecideSettings
from panebench.engine.listing import Listing
from panebench.engine.project import Project
from panebench.engine.runner import Passes, passes
from panebench.engine.selection import Chosen
from panebench.engine.stock import RunOptions, run_options
from panebench.host import ownership, stopping
from panebench.host.locks import shared_lock
from panebench.plan.plan import make_plan
from panebench.plan.prices import prices_of
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.reports.amounts import format_estimate
from panebench.results.record import Decision
from panebench.results.store import Store
from panebench.results.uses import keep_images_from_prune
from panebench.run.executor import Hooks
from panebench.run.output import check_out
from panebench.run.results import Results
from panebench.run.sweep import sweep
from panebench.specs.suite import load_suite
from panebench.text import counted, one_line

if TYPE_CHECKING:
    from panebench.run.execution import Execution
    from panebench.run.progress import Progress


def main(call: RunArgs, project: Project) -> int:
    options = run_options(project, call.doit_flags, always=call.always, at_once=call.process or 1)
    chosen = chosen_by(call, project, follows=not options.single, guesses_targets=options.guesses_targets)
    if call.out:
        check_out(call.out)
    if call.dry_run:
        return _dry_run(call, project, chosen)
    with passes(project, chosen, options) as run:
        run.run_own([*chosen.first, *chosen.ignored_names])
        if run.goes_on:
            with ExitStack() as held:
                run.note(_run_specs(call, chosen, options, run, show_command(call, project), held))
        run.run_own(chosen.own)
    return stopping.exit_code() if stopping.requested() else run.exit_code


def _run_specs(
    call: RunArgs, chosen: Chosen, options: RunOptions, run: Passes, show: Sequence[str], held: ExitStack
) -> int:
    """`held` keeps `prune` away until the record is written."""
    if chosen.first:  # they may have written the specs
        chosen = chosen.as_in(load_suite(call.suite))
    ignored = _ignored(chosen)
    if not (chosen := chosen.unignored()).specs:
        return _without_trials(call, ignored)
    request = request_of(call, chosen)
    _announce(request)
    held.enter_context(keep_images_from_prune())
    planning = stopping.run_in_background(lambda: make_plan(request, strict=True))
    # Loaded while the plan waits for the engine, which saves a tenth of a run with nothing to do.
    from panebench.reports.console import Output
    from panebench.run.conclusion import conclude
    from panebench.run.progress import Progress

    plan = stopping.wait_for_result(planning)
    held.enter_context(shared_lock(call.results))
    results = Results.read(plan, Store(call.results), always=call.always)
    console = Output()
    progress = Progress(console, is_verbose=options.verbosity == 2)
    with ExitStack() as stack:

        def start(results: Results, *, needs_a_model: bool) -> "Execution":
            from panebench.run.execution import Execution, executing  # as above
            from panebench.trials.price_list import check_priced

            if not needs_a_model:
                return Execution(results, None, progress, continues=options.continues)
            check_priced(request.options.limits, [] if request.recording else results.foreseen())
            hooks = Hooks(progress.say, progress.throttled, _announce, run.build)
            return stack.enter_context(executing(results, hooks, progress, continues=options.continues))

        if request.options.deciding:
            results, decision = _decide(results, len(ignored), start, run, progress, stack)
        else:
            results, decision = _play(results, start, run, progress, stack), None
    with stopping.on_signals(at_once=False):
        return conclude(results, decision, call.out, call.min_pass, console, ignored=ignored, show=show)


def _ignored(chosen: Chosen) -> tuple[str, ...]:
    return tuple(spec.id for spec in chosen.specs if spec.id in chosen.ignored)


def _without_trials(call: RunArgs, ignored: tuple[str, ...]) -> int:
    """Return the exit code of a run with no spec left.

    A gate or --out from a settings file does not apply to a run of the project's own tasks alone.
    """
    asked = [name for name in ("min_pass", "decide", "replay", "out") if getattr(call, name)]
    if not any(ignored or name in call.typed for name in asked):
        return 0
    from panebench.run.conclusion import conclude_without_trials  # a run of those alone never loads it

    return conclude_without_trials(call.min_pass, ignored)


class _Start(Protocol):
    def __call__(self, results: Results, *, needs_a_model: bool) -> "Execution": ...


def _play(results: Results, start: _Start, run: Passes, progress: "Progress", stack: ExitStack) -> Results:
    play, is_attached = results.look_up, bool(results.plan.request.attachment)
    if results.ungraded() or is_attached:
        from panebench.run.regrader import with_regrader  # a run with nothing to do must not wait for this

        results = with_regrader(results, stack, progress.say)
        execution = start(results, needs_a_model=is_attached or bool(results.missing()))
        results, play = execution.results, execution.play
        execution.expect(results.missing())
        stack.enter_context(progress.showing(len(results.ungraded())))
    elif ownership.abandoned_folders():
        sweep(results.store)
    with stopping.on_signals(at_once=False):
        run.play(results, play, min(results.jobs, len(results.ungraded()) or 1))
        stack.close()
    return results


def _decide(
    results: Results, ignored: int, start: _Start, run: Passes, progress: "Progress", stack: ExitStack
) -> tuple[Results, Decision | None]:
    from panebench.run.deciding import Drawing, from_store  # as above
    from panebench.run.regrader import with_regrader
    from panebench.run.standing import Standing

    results = with_regrader(results, stack, progress.say)
    drawing, is_settled = from_store(results, ignored, start(results, needs_a_model=False).play)
    execution = None if is_settled else start(results, needs_a_model=True)
    with stopping.on_signals(at_once=False):
        if execution:
            drawing = Drawing(results := execution.results, ignored, results.jobs)
            with progress.showing():
                run.draw(Standing(drawing, execution, progress), results, execution.play, results.jobs)
        run.play(done := drawing.for_doit(), done.look_up, 1)
        stack.close()
    return drawing.results(), drawing.decision(execution.ending if execution else None)


def _dry_run(call: RunArgs, project: Project, chosen: Chosen) -> int:
    results = None
    if chosen.specs:
        _announce(request := request_of(call, chosen.unignored() if call.decide else chosen))
        from panebench.run.params import check_params  # as above
        from panebench.run.regrader import with_regrader
        from panebench.trials.price_list import check_priced

        results = with_regrader(results_of(request, always=call.always), ExitStack(), None)
        missing = [trial for trial in results.missing() if trial.task.id not in chosen.ignored]
        check_priced(request.options.limits, [] if request.recording else missing)
        check_params(results.plan.request)
    listing, shown = (
        Listing(project, (), status=not call.decide),
        dataclasses.replace(chosen, own=chosen.needed),
    )
    print_matrix(listing, shown, None if call.decide else results)
    if results and results.plan.request.options.deciding:
        _print_draws(results, len(_ignored(chosen)), results.plan.request.options.deciding)
    elif results:
        _print_estimate(results, missing)
        trials = [trial for trial in results.plan.trials if trial.task.id not in chosen.ignored]
        _print_fates(results, trials)
    return 0


def _print_fates(results: Results, trials: Sequence[Trial]) -> None:
    assert results.regrader
    lacking = [trial for trial in trials if not results.has(trial)]
    fates = Counter((trial.task.id, fate) for trial in lacking if (fate := results.regrader.fate(trial)))
    for (task, fate), count in () if results.always else fates.items():
        print(f"{task}: {counted(count, 'trial')} {fate.told}.")
    for task, fault in {trial.task.id: trial.task.error_reason for trial in lacking}.items():
        if fault:
            print(f"{task} would be an ERROR: {one_line(fault, 500)}")
    regraded = sum(map(results.would_regrade, lacking))
    if regraded:
        print("A task runs again after all if its solution leaves more than files. `info` tries that.")
    more = f", and {regraded} would be regraded" if regraded else ""
    print(f"{len(lacking) - regraded} of {counted(len(trials), 'trial')} would run{more}.")


def _print_draws(results: Results, ignored: int, rules: DecideSettings) -> None:
    from panebench.run.deciding import from_store

    drawing, is_settled = from_store(results, ignored)
    drawn = drawing.results()
    stored = sum(drawn.rows[trial.key].graded for trial in drawn.plan.trials)
    more = (
        "so none would run" if is_settled else f"and up to {max(0, rules.max_trials - stored)} more would run"
    )
    print(f"The store has {counted(stored, 'trial')} for this verdict, {more}.")
    if tasks := sorted({trial.task.id for trial in results.plan.trials if results.would_regrade(trial)}):
        print(f"Before that, the stored attempts at {', '.join(tasks)} would be regraded.")


def _print_estimate(results: Results, missing: Sequence[Trial]) -> None:
    kinds = [(trial.task.id, trial.agent.name, trial.model.name) for trial in missing]
    prices = {(side.agent.name, side.model.name): prices_of(side) for side in results.plan.request.sides}
    earlier = (
        prices[row.agent, row.model].repriced(row)
        for row in results.store.rows()
        if (row.agent, row.model) in prices and "replay" not in row.parts
    )
    if kinds and not results.plan.request.recording and (found := estimate_spending(kinds, earlier)):
        print(format_estimate(found))


def _announce(request: Request) -> None:
    agents = ", ".join(request.agent_names)
    where = f" to {request.attachment.target}" if request.attachment else ""
    trials = len(request.tasks) * request.options.repeats * len(request.sides)
    count = f"{'some of ' * bool(request.narrowed)}{counted(trials, 'trial')}"
    if request.options.deciding:
        count = f"until decided, in at most {counted(request.options.deciding.max_trials, 'trial')}"
    elif request.recording:
        count = f"a replay of {request.recording.path}"
    print(
        one_line(f"agent {agents} · {request.mode} mode{where} · model {', '.join(request.models)} · {count}")
    )
