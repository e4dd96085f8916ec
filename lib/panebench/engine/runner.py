"""Runs tasks with doit's dispatcher, runners and reporters.

A run has up to four passes, which share one reporter and know what the others have done: the project's
tasks that come before the specs, the builds, the trials, and the project's other tasks. So keys are made
after the first, and the record is written before the last.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, TextIO

from doit.action import PythonAction
from doit.control import TaskDispatcher
from doit.dependency import Dependency
from doit.reporter import ConsoleReporter, ExecutedOnlyReporter, ZeroReporter
from doit.runner import MRunner, MThreadRunner, Runner
from doit.task import Stream

from panebench.agents.agent import Agent
from panebench.engine.database import Memory
from panebench.engine.drawn import Dispatcher, Source
from panebench.engine.project import Project, short_errors
from panebench.engine.selection import Chosen
from panebench.engine.stock import RunOptions
from panebench.engine.tasks import (
    ATTEMPTS,
    Action,
    Job,
    Play,
    drawn_task,
    group_task,
    job_tasks,
    subtask_name,
    trial_tasks,
)
from panebench.errors import UsageError
from panebench.host import stopping
from panebench.plan.sides import as_task_name
from panebench.run.results import Results

_BUILDS = "@build"  # neither a spec nor a Python function can have this name


class Passes:
    def __init__(self, project: Project, chosen: Chosen, options: RunOptions, reporter: "_Reporting") -> None:
        self._project, self._chosen, self._options, self._reporting = project, chosen, options, reporter
        self._tasks = chosen.control.tasks
        self._nodes: dict[str, Any] = {}
        self._stream = Stream(options.verbosity, options.forces_verbosity)
        self._last = self._runner(reporter.reporter, 1, goes_on=True)
        self.exit_code = 0

    @property
    def goes_on(self) -> bool:
        return not stopping.requested() and (self._options.continues or not self.exit_code)

    def note(self, exit_code: int) -> None:
        self.exit_code = max(self.exit_code, exit_code)

    def run_own(self, names: Sequence[str]) -> None:
        if not (names and self.goes_on):
            return
        options = self._options
        # A parallel worker tears its tasks down when its pass ends, and the trials may need what they set up.
        must_last = any(self._tasks[name].teardown for name in names if name in self._chosen.first)
        at_once = 1 if must_last else options.at_once
        runner = self._runner(
            self._reporting.reporter, at_once, goes_on=options.continues, forks=options.forks
        )
        try:
            with self._reporting.capturing(), short_errors():
                self._run(runner, names)
        finally:
            self._project.database.dump()
        self.note(runner.final_result)

    def build(self, agents: Mapping[str, Agent], build: Callable[[Agent], None]) -> None:
        """Raises the first failure."""
        self._project.database.keep_out([_BUILDS])
        jobs = [Job(as_task_name(side), partial(build, agent)) for side, agent in agents.items()]
        tasks = job_tasks(_BUILDS, jobs)
        self._run_ours(tasks, [task.name for task in tasks], 1, goes_on=False)

    def draw(self, source: Source, results: Results, play: Play, at_once: int) -> None:
        """Trials that depend on earlier ones. `play` then finds them done."""
        before = set(self._tasks)
        task_of = partial(drawn_task, self._chosen.names, results, play)
        runner = self._runner(self._reporting.of_ours, at_once, goes_on=True)
        runner.run_tasks(Dispatcher(source, task_of, self._tasks, self._nodes))
        _raise_first([task for name, task in self._tasks.items() if name not in before])

    def play(self, results: Results, play: Play, at_once: int) -> None:
        """Trials in the plan's order, whatever becomes of each. Then their specs' tasks."""
        names = self._chosen.names
        tasks = trial_tasks(names, results, play)
        trials = {subtask_name(names, trial): trial for trial in results.plan.trials}
        self._project.database.keep_out([ATTEMPTS])
        groups = [task.name for task in tasks if task.has_subtask and task.name != ATTEMPTS]
        self._run_ours(tasks, [*trials, *groups], at_once, goes_on=True)
        if not self._chosen.own:
            return
        for name, trial in trials.items():  # for getargs and result_dep
            if row := results.rows.get(trial.key):
                self._project.database.set(name, "_values_:", row.model_dump(mode="json"))
                self._project.database.set(name, "result:", row.trial)
        for name in [name for name in self._tasks if "*" in name and name.partition(":")[0] in self._nodes]:
            self._tasks[name] = group_task(name, (trial for trial in trials if fnmatchcase(trial, name)))

    def _run_ours(self, tasks: Sequence[Any], names: Sequence[str], at_once: int, *, goes_on: bool) -> None:
        self._tasks.update((task.name, task) for task in tasks)
        self._run(self._runner(self._reporting.of_ours, at_once, goes_on=goes_on), names)
        _raise_first(tasks)

    def _runner(self, reporter: Any, at_once: int, *, goes_on: bool, forks: bool = False) -> Any:
        arguments = (self._project.dependencies, reporter, goes_on, self._options.always, self._stream)
        return (
            Runner(*arguments) if at_once == 1 else (MRunner if forks else MThreadRunner)(*arguments, at_once)
        )

    def _run(self, runner: Any, names: Sequence[str]) -> None:
        dispatcher = TaskDispatcher(self._tasks, self._chosen.control.targets, list(names))
        dispatcher.nodes = self._nodes
        if not isinstance(runner, MRunner):  # those tear down in their workers
            runner.teardown_list = self._last.teardown_list
        runner.run_tasks(dispatcher)

    def tear_down(self) -> None:
        with self._reporting.capturing():
            self._last.teardown()


class _Reporting:
    """The reporter that the user chose, and who gets standard output."""

    def __init__(self, options: RunOptions, stack: ExitStack) -> None:
        output = stack.enter_context(_opened(options.output)) if options.output else sys.stdout
        # The JSON reporter takes both streams as it is made. It gets them only for the project's tasks.
        with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):
            self.reporter = options.reporter(output)
            self._streams = sys.stdout, sys.stderr
        if output is sys.stdout and (
            self._streams[0] is not output or isinstance(self.reporter, ZeroReporter)
        ):
            stack.enter_context(redirect_stdout(sys.stderr))
        # On the console, the progress lines and the table stand for our tasks.
        is_console = type(self.reporter) in (ConsoleReporter, ExecutedOnlyReporter) and not options.output
        self.of_ours = ZeroReporter(None, {}) if is_console else self.reporter

    @contextmanager
    def capturing(self) -> Iterator[None]:
        with redirect_stdout(self._streams[0]), redirect_stderr(self._streams[1]):
            yield


def _opened(path: str) -> TextIO:
    try:
        return open(path, "w", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"--output-file {path} cannot be written: {error.strerror}.") from None


@contextmanager
def passes(project: Project, chosen: Chosen, options: RunOptions) -> Iterator[Passes]:
    PythonAction.pm_pdb = options.debugs
    for name in chosen.own if options.single else ():
        task = chosen.control.tasks[name]
        for one in map(chosen.control.tasks.get, task.task_dep) if task.has_subtask else [task]:
            one.task_dep = []
    with ExitStack() as stack:
        reporting = _Reporting(options, stack)
        if hasattr(reporting.reporter, "initialize"):
            selected = [*chosen.own, *(chosen.names[spec.id] for spec in chosen.specs)]
            reporting.reporter.initialize(chosen.control.tasks, selected)
        run = Passes(project, chosen, options, reporting)
        try:
            yield run
        except Exception:
            _finish(run, reporting)
            raise
        except BaseException:  # a task was cut short, of which a reporter can give no account
            run.tear_down()
            raise
        _finish(run, reporting)


def _finish(run: Passes, reporting: _Reporting) -> None:
    run.tear_down()
    with reporting.capturing():
        reporting.reporter.complete_run()


def run_jobs(jobs: Sequence[Job], at_once: int, *, always: bool) -> None:
    """On their own, with no project around them."""
    tasks = {task.name: task for task in job_tasks("job", jobs)}
    arguments = (Dependency(Memory, ""), ZeroReporter(None, {}), False, always, None)
    runner = Runner(*arguments) if at_once == 1 else MThreadRunner(*arguments, at_once)
    runner.run_all(TaskDispatcher(tasks, {}, list(tasks)))
    _raise_first(list(tasks.values()))


def _raise_first(tasks: Sequence[Any]) -> None:
    for action in (action for task in tasks if task.executed for action in task.actions):
        if isinstance(action, Action) and action.raised:
            raise action.raised
