"""Runs builds, trials and a project's own tasks as doit tasks.

A session calls doit several times. The calls share one reporter, and each knows what the others have done.
So keys can be made after the project's first tasks, and the record can be written before its last ones.
"""

import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

from doit.action import BaseAction, PythonAction
from doit.control import ExecNode, TaskDispatcher
from doit.dependency import Dependency
from doit.exceptions import TaskError
from doit.loader import generate_tasks
from doit.reporter import ConsoleReporter, ExecutedOnlyReporter, ZeroReporter
from doit.runner import MRunner, MThreadRunner, Runner
from doit.task import Stream

from panebench.engine.project import MemoryBackend, Project, explain_doit_errors
from panebench.engine.selection import ChosenTasks, group_task
from panebench.errors import UsageError
from panebench.host import stopping, system
from panebench.plan.plan import PlanResults
from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.specs.task import NEEDS_PROMPT


@dataclass(frozen=True)
class Job:
    """Work of ours that doit runs or skips as a subtask: a build, a trial or a task's audit."""

    name: str
    work: Callable[[], object]  # a text that it returns is its output, and a doit `TaskError` fails it
    target: str | None = None
    is_up_to_date: bool = False  # doit runs it all the same if the target is missing


class _Action(BaseAction):  # type: ignore[misc]
    """A doit action. doit's own would swap sys.stdout, which our threads share, and lose the exception."""

    out = err = result = None

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self.values: dict[str, Any] = {}
        self.raised: Exception | None = None

    def execute(self, _out: object = None, _err: object = None) -> Any:
        """Do the work, and return a `TaskError` if it failed."""
        try:
            returned = self._work()
        except Exception as error:
            self.raised = error
            return TaskError(str(error))
        self.out = returned if isinstance(returned, str) else None
        return returned if isinstance(returned, TaskError) else None


def _make_tasks(group: str, jobs: Iterable[Job], *, is_up_to_date: bool = False) -> list[Any]:
    """Make a doit task named `group`, and after it a subtask for each job."""

    def describe() -> Iterator[dict[str, Any]]:
        yield {"name": None, "uptodate": [is_up_to_date]}
        for job in jobs:
            yield {
                "name": job.name,
                "actions": [_Action(job.work)],
                "targets": [job.target] if job.target else [],
                "uptodate": [job.is_up_to_date],
            }

    return list(generate_tasks(group, describe()))


def make_spec_tasks(names: Mapping[str, str], results: PlanResults) -> list[Any]:
    """Make doit tasks that only report results: one for each spec, with a subtask for each trial."""

    def job_for(trial: Trial) -> Job:
        row = results.rows.get(trial.key)
        target = results.store.folder(trial.key) if trial.key else None
        return Job(trial.name, partial(_doit_result, row), target, bool(row and row.result != "ERROR"))

    tasks = []
    for spec, trials in results.plan.by_task.items():
        are_reused = all((row := results.rows.get(trial.key)) and row.cached for trial in trials)
        tasks += _make_tasks(names[spec], map(job_for, trials), is_up_to_date=are_reused)
    return tasks


def _doit_result(row: Row | None) -> object:
    """Return a trial's result for doit. A FAIL is a success there, or doit would run it until it passed."""
    if row is None:
        return TaskError("interrupted")
    return TaskError(row.reason or "") if row.result == "ERROR" else row.result


class DoitSession:
    """Runs our jobs and trials through doit. Without a project, it reports and saves nothing."""

    def __init__(self, *, always: bool = False, continues: bool = False) -> None:
        self.always = always  # doit's -a: nothing is up to date
        self.continues = continues  # doit's --continue: a failure does not end the run
        self._names: Mapping[str, str] = {}  # by spec id, the name of its task if that is another
        self._tasks: dict[str, Any] = {}
        self._targets: dict[str, str] = {}
        self._nodes: dict[str, Any] = {}  # doit's record of each task that it has handled
        self._running: dict[Future[Any], tuple[Any, str]] = {}  # each trial's node, and its grade's name
        self._dependencies = Dependency(MemoryBackend, "")
        self._stream = Stream(0)
        self._trial_runner = self._make_runner(ZeroReporter(None, {}), 1, continues=True)

    def run_jobs(self, group: str, jobs: Iterable[Job], at_once: int = 1) -> None:
        """Run the jobs that are not up to date, as subtasks of `group`. Raise the first one's exception."""
        tasks = _make_tasks(group, jobs)[1:]
        self._add_tasks(tasks)
        runner = self._make_runner(self._trial_runner.reporter, at_once, continues=False)
        self._dispatch(runner, [task.name for task in tasks])
        for task in tasks:
            if error := task.actions[0].raised:
                raise error

    def start_trial(
        self, trial: Trial, folder: str, run: Callable[[], Row | None], pool: Executor, *, is_regrade: bool
    ) -> Future[Any]:
        """Start a trial as two tasks: its attempt, which a regrade skips, and its grade.

        The first that is not skipped calls `run` in the pool. Nothing else leaves the calling thread, since
        a reporter may be bound to that. Give the returned future to `finish_trial`.
        """
        run, spec = cache(run), self._names.get(trial.task.id, trial.task.id)
        _, attempt = _make_tasks("@attempt", [Job(f"{spec}:{trial.name}", run, is_up_to_date=is_regrade)])
        _, grade = _make_tasks(spec, [Job(trial.name, lambda: _doit_result(run()), folder)])
        grade.task_dep.append(attempt.name)
        self._add_tasks([attempt, grade])
        for task in (attempt, grade):
            node = self._nodes[task.name] = ExecNode(task, None)
            if self._trial_runner.select_task(node, self._tasks):
                break
        self._trial_runner.reporter.execute_task(task)
        future = pool.submit(task.execute, self._stream)
        self._running[future] = node, grade.name
        return future

    def finish_trial(self, future: Future[Any]) -> Exception | None:
        """Wait for a started trial and report its tasks. Return the exception that it raised, if any."""
        node, grade = self._running.pop(future)
        self._trial_runner.process_task_result(node, future.result())
        self._dispatch(self._trial_runner, [grade])
        action: _Action = node.task.actions[0]
        return action.raised

    def _add_tasks(self, tasks: Iterable[Any]) -> None:
        """Add tasks of ours to the session, as yet to be run even if earlier ones had their names."""
        for task in tasks:
            self._tasks[task.name] = task
            self._nodes.pop(task.name, None)

    def _make_runner(self, reporter: Any, at_once: int, *, continues: bool, forks: bool = False) -> Any:
        """Make one of doit's runners: serial, or with `at_once` threads or forked processes."""
        arguments = (self._dependencies, reporter, continues, self.always, self._stream)
        if at_once == 1:
            return Runner(*arguments)
        if not forks:
            return MThreadRunner(*arguments, at_once)
        multiprocessing.set_start_method("fork", force=True)  # no other method can pass on a closure
        return MRunner(*arguments, at_once)

    def _dispatch(self, runner: Any, names: Sequence[str]) -> None:
        """Have doit run these tasks and their dependencies, except those that it has already handled."""
        dispatcher = TaskDispatcher(self._tasks, self._targets, list(names))
        dispatcher.nodes = self._nodes
        runner.run_tasks(dispatcher)


class ProjectSession(DoitSession):
    """A session of `doit run` in a project: it has the project's own tasks, database and reporter."""

    def __init__(
        self, project: Project, chosen: ChosenTasks, options: Mapping[str, Any], stack: ExitStack
    ) -> None:
        """Open the session with doit's `options`. Closing `stack` runs the teardowns and ends the report."""
        super().__init__(always=options["always"], continues=options["continue"])
        self._project, self._chosen, self._options = project, chosen, options
        self._names, self._tasks, self._targets = chosen.names, dict(chosen.tasks), dict(chosen.targets)
        self._dependencies = project.dependencies
        self._stream = Stream(options["verbosity"], options["force_verbosity"])
        self._open_reporter(stack)
        self._teardown_runner = self._make_runner(self._reporter, 1, continues=True)
        self.is_verbose: bool = options["verbosity"] == 2
        self.exit_code = 0
        PythonAction.pm_pdb = bool(options["pdb"])
        if options["single"]:
            for task in (self._tasks[name] for name in chosen.own):
                for name in task.task_dep if task.has_subtask else [task.name]:
                    self._tasks[name].task_dep = []
        if hasattr(self._reporter, "initialize"):
            self._reporter.initialize(self._tasks, [*chosen.own, *chosen.spec_names])
        stack.push(self._finish)

    def _open_reporter(self, stack: ExitStack) -> None:
        """Make the reporter that the user chose. If it needs standard output, send ours to standard error."""
        path, reporter = self._options["outfile"], self._options["reporter"]
        try:
            output = stack.enter_context(open(path, "w", encoding="utf-8")) if path else sys.stdout  # noqa: SIM115
        except OSError as error:
            raise UsageError(f"--output-file {path} cannot be written: {error.strerror}.") from None
        # The JSON reporter replaces both streams as it is made. It gets them only for the project's tasks.
        with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):
            settings = {"failure_verbosity": self._options["failure_verbosity"]}
            self._reporter = reporter(output, settings) if isinstance(reporter, type) else reporter
            self._reporter_out, self._reporter_err = sys.stdout, sys.stderr
        if not path and (self._reporter_out is not output or isinstance(self._reporter, ZeroReporter)):
            stack.enter_context(redirect_stdout(sys.stderr))
        # On the console, the progress lines and the table report our tasks.
        is_console = type(self._reporter) in (ConsoleReporter, ExecutedOnlyReporter) and not path
        of_trials = ZeroReporter(None, {}) if is_console else self._reporter
        self._trial_runner = self._make_runner(of_trials, 1, continues=True)

    @contextmanager
    def _use_reporter_streams(self) -> Iterator[None]:
        """Send the block's output to the streams that the reporter chose, which may capture it."""
        with redirect_stdout(self._reporter_out), redirect_stderr(self._reporter_err):
            yield

    @property
    def may_go_on(self) -> bool:
        """Return whether more tasks may run: not after a signal, nor after a failure without --continue."""
        return not stopping.requested() and (self.continues or not self.exit_code)

    def run_own_tasks(self, names: Sequence[str]) -> None:
        """Run these tasks of the project's own, unless the run has to stop."""
        if not (names and self.may_go_on):
            return
        # A parallel worker tears its tasks down when it ends, and the trials may need what they set up.
        must_last = any(self._tasks[name].teardown for name in names if name in self._chosen.first)
        at_once = 1 if must_last else self._options["num_process"]
        # On macOS, a forked child can crash in the system's libraries.
        forks = self._options["par_type"] == "process" and not system.is_macos()
        runner = self._make_runner(self._reporter, at_once, continues=self.continues, forks=forks)
        if at_once == 1:
            runner.teardown_list = self._teardown_runner.teardown_list
        try:
            with self._use_reporter_streams(), explain_doit_errors():
                self._dispatch(runner, names)
        finally:
            self._project.database.dump()
        self.exit_code = max(self.exit_code, runner.final_result)

    def finish_specs(self, results: PlanResults) -> None:
        """Report each spec and each trial that did not run, so that other tasks can depend on them."""
        tasks = make_spec_tasks(self._names, results)
        self._tasks.update((task.name, task) for task in tasks)
        trials = {f"{self._names[trial.task.id]}:{trial.name}": trial for trial in results.plan.trials}
        specs = [self._names[spec] for spec in results.plan.by_task]
        self._dispatch(self._trial_runner, [*trials, *specs])
        if not self._chosen.own:
            return
        for spec in self._chosen.specs:  # one that was left out must not fail the tasks that depend on it
            if NEEDS_PROMPT in spec.tags and spec.id not in results.plan.by_task:
                self._tasks[self._names[spec.id]] = group_task(self._names[spec.id], ())
        for name, trial in trials.items():  # for getargs and result_dep
            if row := results.rows.get(trial.key):
                self._project.database.set(name, "_values_:", row.model_dump(mode="json"))
                self._project.database.set(name, "result:", row.trial)
        for name in [name for name in self._tasks if "*" in name and name.partition(":")[0] in self._nodes]:
            self._tasks[name] = group_task(name, (trial for trial in trials if fnmatchcase(trial, name)))

    def _finish(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        """Run the teardown actions of the project's tasks, and then let the reporter print its summary."""
        with self._use_reporter_streams():
            self._teardown_runner.teardown()
            # A signal cuts a task short, and a reporter cannot describe a task that never ended.
            if error is None or isinstance(error, Exception):
                for future in list(self._running):
                    self.finish_trial(future)
                self._reporter.complete_run()
