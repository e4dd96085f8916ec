"""Runs doit's own commands, such as `list` and `forget`, on tasks that we have already loaded."""

import io
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from doit.cmd_base import Command, TaskLoader2, subtasks_iter
from doit.cmd_list import List
from doit.plugin import PluginDict

from panebench.engine.project import DOIT_COMMANDS, Project, explain_doit_errors
from panebench.engine.selection import ChosenTasks
from panebench.engine.session import make_spec_tasks
from panebench.errors import UsageError
from panebench.plan.plan import PlanResults
from panebench.text import one_line


class _FixedLoader(TaskLoader2):  # type: ignore[misc]
    """A doit loader that returns the tasks that it was given, and does not read dodo.py again."""

    def __init__(self, project: Project, tasks: Iterable[Any]) -> None:
        super().__init__()
        self._project, self._tasks = project, list(tasks)
        self.cmd_options = project.loader.cmd_options

    def load_doit_config(self) -> Mapping[str, Any]:
        return self._project.doit_config

    def load_tasks(self, cmd: Any, pos_args: Sequence[str]) -> Sequence[Any]:
        return self._tasks


class _ListCommand(List):  # type: ignore[misc]
    name = "list"
    files: Mapping[str, Iterable[str]]  # by task of ours, what --deps shows

    def _print_task(self, template: str, task: Any, status: bool, list_deps: bool, tasks: Any) -> None:
        """Print a task's line, and with --deps its files. Ours have no file_dep: the key covers those."""
        is_ours = task.name in self.files
        super()._print_task(template, task, status, list_deps and not is_ours, tasks)
        if list_deps and is_ours:
            self.outstream.write("".join(f" -  {one_line(file)}\n" for file in self.files[task.name]) + "\n")

    def _list_filtered(self, tasks: Mapping[str, Any], names: Sequence[str], _subtasks: bool) -> list[Any]:
        """Return exactly the named tasks, in their order, without adding subtasks."""
        return [tasks[name] for name in names]


class DoitCommand:
    """One of doit's commands. Its `options` come from these flags and the project's configuration."""

    def __init__(self, name: str, project: Project, flags: Sequence[str] = (), **settings: Any) -> None:
        self._project = project
        kind = _ListCommand if name == "list" else DOIT_COMMANDS[name]
        with explain_doit_errors():
            self.command = kind(task_loader=_FixedLoader(project, ()), config=project.config, **settings)
            self.options = self.command.cmdparser.parse(list(flags))[0]
        self.options.update_defaults(project.doit_config)
        self.command.dep_manager = project.dependencies

    def execute(self, tasks: Mapping[str, Any], names: Sequence[str]) -> int:
        """Run the command on the named ones among `tasks`, and return its exit code."""
        self.command.loader = _FixedLoader(self._project, tasks.values())
        try:
            with explain_doit_errors():
                return int(self.command.execute(self.options, list(names)) or 0)
        finally:
            self._project.database.dump()


def read_run_options(project: Project, flags: Sequence[str], *, always: bool, at_once: int) -> dict[str, Any]:
    """Return the options of `doit run` by doit's names, with the reporter's class in place of its name."""
    run = DoitCommand("run", project, flags)
    options = {**run.options, "always": always, "num_process": at_once}
    options["force_verbosity"] = any(flag.startswith("--verbosity=") for flag in flags)
    if not isinstance(options["outfile"], str):  # doit's default is the stream itself
        options["outfile"] = None
    if isinstance(options["reporter"], str):
        with explain_doit_errors():
            run.command.cmdparser["reporter"].validate_choice(options["reporter"])
        options["reporter"] = run.command.reporters[options["reporter"]]
    return options


class Listing(DoitCommand):
    """doit's `list`, over the specs and the project's own tasks."""

    def __init__(self, project: Project, flags: Sequence[str], *, status: bool) -> None:
        super().__init__("list", project, flags)
        self.options["status"] = status
        self._sorts_all = "--sort=name" in flags or project.settings("list").get("sort") == "name"
        self.needs_plan: bool = status or self.options["subtasks"] or self.options["list_deps"]

    def print(self, chosen: ChosenTasks, results: PlanResults | None) -> None:
        """Print a line for each chosen task. `results` is needed for --status, --all and --deps."""
        options = self.options
        tasks = dict(chosen.tasks)
        agent_files: dict[str, None] = {}
        if results:
            tasks.update((task.name, task) for task in make_spec_tasks(chosen.names, results))
            for agent in results.plan.request.agents.values():
                agent_files |= dict.fromkeys(agent.keyed_files.contents)
        files = self.command.files = {}
        for spec, name in zip(chosen.specs, chosen.spec_names, strict=True):
            files[name] = [str(chosen.suite.sources[spec.id]), *agent_files]
            if results and options["subtasks"]:
                for trial in results.plan.by_task[spec.id]:
                    tasks[f"{name}:{trial.name}"].doc = one_line(trial.description)
                    files[f"{name}:{trial.name}"] = []
        names = [*files, *self._own_task_names(chosen)]
        width = max(map(len, names), default=0)
        for name, doc in _describe_specs(chosen, indent=width + (4 if options["status"] else 2)):
            tasks[name].doc = doc
        if not options["template"]:
            line = "{name}" if options["quiet"] else f"{{name:<{width}}}  {{doc}}"
            options["template"] = f"{{status}} {line}" if options["status"] else line
        try:
            options["template"].format(name="", doc="", **({"status": ""} if options["status"] else {}))
        except (LookupError, ValueError, AttributeError):
            raise UsageError("--template takes {name}, {doc} and, with --status, {status}.") from None
        options["private"] = True
        options["sort"] = "name" if self._sorts_all else "definition"
        if names:
            self.command.outstream = lines = io.StringIO()  # to mask and write each line by itself is slow
            self.execute(tasks, names)
            print(lines.getvalue(), end="")

    def _own_task_names(self, chosen: ChosenTasks) -> list[str]:
        """Return the names of the project's own tasks to list, with their subtasks under --all."""
        names: dict[str, None] = {}
        for name in chosen.own:
            if self.options["private"] or not name.startswith("_"):
                subtasks = subtasks_iter(chosen.tasks, chosen.tasks[name]) if self.options["subtasks"] else ()
                names |= dict.fromkeys([name, *(subtask.name for subtask in subtasks)])
        return sorted(names) if self.options["sort"] == "name" else list(names)


def _describe_specs(chosen: ChosenTasks, indent: int) -> Iterator[tuple[str, str]]:
    """Yield each spec's task name, with its category, tier and as much of its prompt as fits in the line."""
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    width = max((len(spec.category) for spec in chosen.specs), default=0)
    for spec, name in zip(chosen.specs, chosen.spec_names, strict=True):
        start = f"{spec.category:<{width}}  {spec.tier:<6}  {'net' if spec.net else '-':<3}  "
        yield name, start + one_line(spec.outline[:2000], max(20, min(300, columns - indent - len(start))))


def command_table(project: Project, ours: Mapping[str, Mapping[str, object]]) -> Any:
    """Return doit's table of commands, with a class of these attributes added for each of ours."""
    added = {name: type(name, (Command,), {"name": name, **ours[name]}) for name in ours}
    return PluginDict(DOIT_COMMANDS | (project.commands or {}) | added)


def other_commands(project: Project, ours: Collection[str]) -> dict[str, str]:
    """Return the purpose of each command that `doit` has besides ours. Under `panebench` there are none."""
    commands = project.commands or PluginDict()
    return {name: commands.get_plugin(name).doc_purpose for name in commands if name not in ours}


def show_help(project: Project, topic: str) -> None:
    """Print doit's help on `task`, on a task of the project's own, or on a command that is not ours."""
    program = sys.argv[0].rpartition("/")[2]
    command = DoitCommand("help", project, cmds=command_table(project, {}), bin_name=program)
    command.execute(project.own, [topic])
