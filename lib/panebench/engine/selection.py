"""Finds the specs and the project's own tasks that a command line names, and those that they depend on.

Specs are chosen before any task runs. So one that only a `calc_dep` or a delayed task names must be on the
command line too.
"""

import dataclasses
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from doit.cmdparse import CmdOption
from doit.control import TaskControl
from doit.exceptions import InvalidCommand, TaskError
from doit.task import dict_to_task

from panebench.engine import ALL_SPECS, IMPORT_LINE
from panebench.engine.project import Project, explain_doit_errors
from panebench.errors import UsageError
from panebench.plan.options import Selection
from panebench.specs.suite import Suite
from panebench.specs.task import Task

NO_SPECS = f"dodo.py must have the line: {IMPORT_LINE}"


@dataclass(frozen=True)
class TaskQuery:
    """The tasks that a command line asks for."""

    words: Sequence[str]  # tasks, subtasks, targets and wildcards
    filters: Selection
    arguments: Mapping[str, Sequence[str]]  # for the project's own tasks
    is_filtered: bool  # a filter was typed, which asks for specs even if no word does
    follows_dependencies: bool
    follows_setup_tasks: bool  # even if it follows no other dependencies
    guesses_targets: bool  # doit's --auto-delayed-regex

    def with_defaults(self, project: Project, *, uses_default_tasks: bool) -> "TaskQuery":
        """Return this query, or if it names nothing, one for the project's `default_tasks` or for all."""
        if self.words or self.is_filtered:
            return self
        default = project.doit_config.get("default_tasks")
        if default is None or not uses_default_tasks:
            return dataclasses.replace(self, words=list(project.own), is_filtered=project.has_specs)
        words, arguments = split_task_arguments(list(default), project.own)
        return dataclasses.replace(self, words=words, arguments=arguments)

    def may_need_specs(self, project: Project) -> bool:
        """Return whether the specs must be read. A mistake in one must not stop unrelated tasks."""
        own = project.own.values()
        known = {*project.own, *(target for task in own for target in task.targets)}
        return project.has_specs and (
            self.is_filtered
            or not known.issuperset([*self.words, *_dependencies_of_own_tasks(project)])
            or any(task.loader or task.calc_dep for task in own)  # these name dependencies only as they run
        )


@dataclass(frozen=True)
class ChosenTasks:
    tasks: Mapping[str, Any]  # all of doit's: the project's own, and a placeholder for each spec
    targets: Mapping[str, str]  # by file, the task that makes it
    suite: Suite
    names: Mapping[str, str]  # by spec id, the name of its task
    own: tuple[str, ...]  # the chosen tasks of the project's own
    needed: tuple[str, ...]  # those, and the project's tasks that they depend on
    first: tuple[str, ...]  # the project's tasks that doit would run before any spec
    specs: tuple[Task, ...]
    narrowed: Mapping[str, frozenset[str]]  # by spec id, patterns for its trials if not all are chosen
    ignored: tuple[str, ...]  # ids among `specs`

    @property
    def spec_names(self) -> list[str]:
        return [self.names[spec.id] for spec in self.specs]

    @property
    def ignored_names(self) -> list[str]:
        return [self.names[spec] for spec in self.ignored]

    def without_ignored(self) -> "ChosenTasks":
        return dataclasses.replace(self, specs=tuple(s for s in self.specs if s.id not in self.ignored))

    def with_suite(self, suite: Suite) -> "ChosenTasks":
        """Return the same choice from a suite that was read again."""
        specs = {spec.id: spec for spec in suite.tasks}
        if specs.keys() != self.names.keys():
            raise UsageError("a task of yours added or removed specs after they were selected. Run again.")
        return dataclasses.replace(self, suite=suite, specs=tuple(specs[spec.id] for spec in self.specs))


def choose(project: Project, query: TaskQuery, suite: Suite) -> ChosenTasks:
    """Return the tasks that the query asks for, among the project's own and the suite's specs."""
    if not project.has_specs and (query.is_filtered or not project.own):
        raise UsageError(NO_SPECS)
    with explain_doit_errors():
        return _Chooser(project, query, suite).choose()


def spec_task_names(specs: Iterable[Task], taken: Collection[str]) -> dict[str, str]:
    """Return the name of each spec's task by its id: the id, with a prefix if that name is `taken`."""
    names = {spec.id: spec.id for spec in specs}
    for clash in sorted(names.keys() & taken):
        name = f"spec-{clash}"
        while name in taken or name in names.values():
            name = f"spec-{name}"
        names[clash] = name
    return names


def placeholder_tasks(names: Iterable[str]) -> list[Any]:
    """Make doit tasks that can only be selected, so that keys are made just for the selected specs."""
    cause = "its trials were not planned. Name it in task_dep, or give it to `doit run`."
    return [dict_to_task({"name": name, "actions": [lambda: TaskError(cause)]}) for name in names]


def group_task(name: str, members: Iterable[str]) -> Any:
    """Make a doit task that only depends on others."""
    return dict_to_task({"name": name, "actions": None, "task_dep": list(members)})


def _dependencies_of_own_tasks(project: Project) -> set[str]:
    tasks = project.own.values()
    return {name for t in tasks for name in (*t.calc_dep, *t.task_dep, *t.wild_dep, *t.setup_tasks)}


class _Chooser:
    def __init__(self, project: Project, query: TaskQuery, suite: Suite) -> None:
        self._project, self._query, self._suite = project, query, suite
        self._names = spec_task_names(suite.tasks, project.own)
        self._ids = {name: spec for spec, name in self._names.items()}
        self._own: dict[str, None] = {}
        self._first: list[str] = []
        self._patterns: dict[str, set[str]] = {}  # by spec id, for its trials
        self._seen: set[str] = set()
        self._has_met_spec = False
        self._control = TaskControl([*project.own.values(), *self._placeholders()], query.guesses_targets)

    def choose(self) -> ChosenTasks:
        named = [pair for word in dict.fromkeys(self._query.words) for pair in self._select_word(word)]
        if named or self._query.is_filtered:
            self._select_specs(named)
        ignored = self._project.database.add_specs(self._ids)
        specs = tuple(spec for spec in self._suite.tasks if spec.id in self._patterns)
        return ChosenTasks(
            self._control.tasks,
            self._control.targets,
            self._suite,
            self._names,
            own=tuple(self._own),
            needed=tuple(name for name in self._project.own if name in self._seen),
            first=tuple(self._first) if specs else (),
            specs=specs,
            narrowed={spec: frozenset(some) for spec, some in self._patterns.items() if "*" not in some},
            ignored=tuple(spec.id for spec in specs if self._names[spec.id] in ignored),
        )

    def _placeholders(self) -> list[Any]:
        """Make a task for each spec, and for each trial or `trials` that a project's own task depends on."""
        needed = _dependencies_of_own_tasks(self._project) - self._project.own.keys()
        trials = {
            f"{name}:{trial}"
            for head, _, trial in (name.partition(":") for name in needed if ":" in name)
            for name in self._ids
            if fnmatchcase(name, head)
        }
        tasks = placeholder_tasks([*self._ids, *sorted(trials)])
        if ALL_SPECS in needed and self._means_all_specs(ALL_SPECS):
            specs = self._query.filters.select(self._suite.tasks)
            tasks.append(group_task(ALL_SPECS, (self._names[spec.id] for spec in specs)))
        return tasks

    def _means_all_specs(self, word: str) -> bool:
        """Return whether the word is `trials`, and no spec has that id."""
        return word == ALL_SPECS and word not in self._ids and self._project.has_specs

    def _select_word(self, word: str) -> Iterator[tuple[str, str]]:
        """Select the own tasks that a word names, and yield its patterns for specs and for their trials."""
        is_own = word in self._project.own or word in self._control.targets
        for part in [word] if is_own else filter(None, word.split(",")):
            head, _, trial = part.partition(":")
            spec = "*" if self._means_all_specs(head) else self._ids.get(head, head)
            matches = spec in self._names or any(fnmatchcase(one, spec) for one in self._names)
            is_spec = matches and not is_own and part not in self._project.own
            found = self._find_own_tasks(part) if "*" in part or not is_spec else []
            for name in found:
                self._own[name] = None
                self._follow_dependencies(name)
            if is_spec or not found:
                self._has_met_spec = True
                yield (spec, trial or "*") if is_spec else (part, "*")

    def _find_own_tasks(self, word: str) -> list[str]:
        """Have doit resolve a name, target or wildcard, and return the project's own tasks that match."""
        with suppress(InvalidCommand):
            self._control.process([word, *self._query.arguments.get(word, ())])
            return [name for name in self._control.selected_tasks if name.partition(":")[0] not in self._ids]
        return []

    def _select_specs(self, named: Sequence[tuple[str, str]]) -> None:
        """Select the specs that pass the filters and match these patterns for a spec and its trials."""
        if not self._project.has_specs:
            raise UsageError(f'unknown task "{named[0][0]}". For the specs, {NO_SPECS}')
        filters = dataclasses.replace(
            self._query.filters,
            ids=tuple(spec for spec, _ in named),
            other_words=(*self._query.filters.other_words, *self._project.own),
        )
        some = [(spec, trial) for spec, trial in named if trial != "*"]
        whole = [*(spec for spec, trial in named if trial == "*"), *filters.only]
        for task in filters.select(self._suite.tasks):
            trials = {trial for spec, trial in some if fnmatchcase(task.id, spec)}
            is_whole = not trials or any(fnmatchcase(task.id, spec) for spec in whole)
            self._patterns.setdefault(task.id, set()).update({"*"} if is_whole else trials)

    def _follow_dependencies(self, name: str, *, is_sure_to_run: bool = True) -> None:
        """Visit a task's dependencies in doit's order. Select the specs, and note what comes before them.

        A set-up task is not sure to run, so it is left to the task that needs it.
        """
        head, _, trial = name.partition(":")
        if head in self._ids:
            self._patterns.setdefault(self._ids[head], set()).add(trial or "*")
            self._has_met_spec = True
        elif name not in self._seen:
            self._seen.add(name)
            task, query = self._control.tasks[name], self._query
            for needed in (*sorted(task.calc_dep), *task.task_dep, *task.setup_tasks):
                is_setup = needed in task.setup_tasks
                is_subtask = needed in self._project.own and self._project.own[needed].subtask_of == name
                if query.follows_dependencies or is_subtask or (is_setup and query.follows_setup_tasks):
                    self._follow_dependencies(needed, is_sure_to_run=is_sure_to_run and not is_setup)
            if is_sure_to_run and not self._has_met_spec:
                self._first.append(name)


def split_task_arguments(
    words: Sequence[str], own: Mapping[str, Any], takes_value: Collection[str] = ()
) -> tuple[list[str], dict[str, tuple[str, ...]]]:
    """Split a command line into the words that are ours, and the arguments of each of the `own` tasks.

    A flag belongs to the last task before it, if that declares it. `takes_value` names flags of ours.
    """
    remaining = deque(words)
    ours: list[str] = []
    arguments: dict[str, list[str]] = {}
    task = None
    while remaining:
        word = remaining.popleft()
        is_name = not (word.startswith("-") or "=" in word)
        if task and (option := _find_task_option(task, word)):
            arguments[task.name].append(word)
            if remaining and option.type is not bool and word in (f"-{option.short}", f"--{option.long}"):
                arguments[task.name].append(remaining.popleft())
        elif task and task.pos_arg and (is_name or word == "--"):
            arguments[task.name] += [word, *remaining]
            break
        else:
            ours.append(word)
            if remaining and word in takes_value:
                ours.append(remaining.popleft())
            if is_name and (task := own.get(word)):
                arguments.setdefault(word, [])
    return ours, {name: tuple(given) for name, given in arguments.items()}


def _find_task_option(task: Any, word: str) -> Any:
    """Return the option of this doit task that the word is a flag for, or None."""
    name = word.partition("=")[0] if word.startswith("--") else word[:2]
    for option in map(CmdOption, (*task.params, *task.creator_params)):
        if name != "--" and name in (f"-{option.short}", f"--{option.long}", f"--{option.inverse}"):
            return option
    return None
