"""Has doit select tasks, and follow their dependencies to the specs that are needed."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from doit.control import TaskControl
from doit.exceptions import InvalidCommand

from panebench.engine.project import Project, short_errors
from panebench.engine.task_arguments import split_task_arguments
from panebench.engine.tasks import ALL_SPECS, IMPORT_LINE, group_task, names_for, unplanned_tasks
from panebench.errors import UsageError
from panebench.plan.options import Selection
from panebench.specs.suite import Suite
from panebench.specs.task import Task

NO_SPECS = f"dodo.py must have the line: {IMPORT_LINE}"


@dataclass(frozen=True)
class Wanted:
    """What a command line asks for."""

    words: Sequence[str]  # tasks, subtasks, targets and wildcards
    filters: Selection
    arguments: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_filtered: bool = False  # a filter was typed, which asks for specs even if no word does
    by_default: bool = True  # with no word, default_tasks is wanted, and not everything
    follows: bool = True  # what the tasks depend on is wanted too
    sets_up: bool = False  # their set-up tasks are, in any case
    guesses_targets: bool = False  # doit's --auto-delayed-regex


@dataclass(frozen=True)
class Chosen:
    control: Any  # doit's, over the project's own tasks and the unplanned specs
    suite: Suite
    names: Mapping[str, str]  # by spec id, the name of its task
    own: tuple[str, ...]
    needed: tuple[str, ...]  # those, and the project's tasks that they depend on
    first: tuple[str, ...]  # the project's tasks that doit would run before any spec
    specs: tuple[Task, ...]
    narrowed: Mapping[str, frozenset[str]]  # by spec id, patterns for its trials if not all are chosen
    ignored: frozenset[str]  # ids among `specs`

    @property
    def ignored_names(self) -> list[str]:
        return [self.names[spec.id] for spec in self.specs if spec.id in self.ignored]

    def unignored(self) -> "Chosen":
        return dataclasses.replace(self, specs=tuple(s for s in self.specs if s.id not in self.ignored))

    def as_in(self, suite: Suite) -> "Chosen":
        """The same choice, with the specs as they are now."""
        now = {spec.id: spec for spec in suite.tasks}
        if now.keys() != self.names.keys():
            raise UsageError("a task of yours added or removed specs after they were selected. Run again.")
        return dataclasses.replace(self, suite=suite, specs=tuple(now[spec.id] for spec in self.specs))


def choose(project: Project, wanted: Wanted, read_suite: Callable[[], Suite]) -> Chosen:
    wanted = _with_defaults(project, wanted)
    if not project.has_specs and (wanted.is_filtered or not project.own):
        raise UsageError(NO_SPECS)
    suite = read_suite() if project.has_specs and _may_need_specs(project, wanted) else Suite(())
    with short_errors():
        return _Chooser(project, wanted, suite).choose()


def _with_defaults(project: Project, wanted: Wanted) -> Wanted:
    default = project.doit_config.get("default_tasks")
    if wanted.words or wanted.is_filtered:
        return wanted
    if default is None or not wanted.by_default:
        return dataclasses.replace(wanted, words=list(project.own), is_filtered=project.has_specs)
    words, arguments = split_task_arguments(list(default), project.own)
    return dataclasses.replace(wanted, words=words, arguments=arguments)


def _may_need_specs(project: Project, wanted: Wanted) -> bool:
    """A mistake in a spec must not stop tasks that have nothing to do with it."""
    own = project.own.values()
    known = {*project.own, *(target for task in own for target in task.targets)}
    return (
        wanted.is_filtered
        or not known.issuperset([*wanted.words, *(name for task in own for name in _needs(task))])
        or any(task.loader or task.calc_dep for task in own)  # these name their needs only as they run
    )


def _needs(task: Any) -> list[str]:
    return [*task.calc_dep, *task.task_dep, *task.wild_dep, *task.setup_tasks]


class _Chooser:
    def __init__(self, project: Project, wanted: Wanted, suite: Suite) -> None:
        self._project, self._wanted, self._suite = project, wanted, suite
        self._names = names_for(suite.tasks, project.own)
        self._ids = {name: spec for spec, name in self._names.items()}
        self._own: dict[str, None] = {}
        self._first: list[str] = []
        self._patterns: dict[str, set[str]] = {}  # by spec id, for its trials
        self._seen: set[str] = set()
        self._has_met_spec = False
        self._control = TaskControl([*project.own_tasks, *self._stand_ins()], wanted.guesses_targets)

    def _stand_ins(self) -> list[Any]:
        """A task for each spec, and for all else of ours that a task of the project's names."""
        needed = {
            name for task in self._project.own_tasks for name in _needs(task)
        } - self._project.own.keys()
        trials = {
            f"{name}:{trial}"
            for head, _, trial in (name.partition(":") for name in needed if ":" in name)
            for name in self._ids
            if fnmatchcase(name, head)
        }
        tasks = unplanned_tasks([*self._ids, *sorted(trials)])
        if ALL_SPECS in needed and self._means_all(ALL_SPECS):
            specs = self._wanted.filters.select(self._suite.tasks)
            tasks.append(group_task(ALL_SPECS, (self._names[spec.id] for spec in specs)))
        return tasks

    def _means_all(self, word: str) -> bool:
        return word == ALL_SPECS and word not in self._ids and self._project.has_specs

    def choose(self) -> Chosen:
        named = [pair for word in dict.fromkeys(self._wanted.words) for pair in self._take(word)]
        if named or self._wanted.is_filtered:
            self._take_specs(named)
        ignored = self._project.database.keep_out(self._ids)
        return Chosen(
            self._control,
            self._suite,
            self._names,
            own=tuple(self._own),
            needed=tuple(name for name in self._project.own if name in self._seen),
            first=tuple(self._first) if self._patterns else (),
            specs=tuple(spec for spec in self._suite.tasks if spec.id in self._patterns),
            narrowed={spec: frozenset(some) for spec, some in self._patterns.items() if "*" not in some},
            ignored=frozenset(self._ids[name] for name in ignored).intersection(self._patterns),
        )

    def _take(self, word: str) -> Iterator[tuple[str, str]]:
        """Select the project's tasks that the word names. Gives patterns for the specs and trials."""
        is_own = word in self._project.own or word in self._control.targets
        for part in [word] if is_own else filter(None, word.split(",")):
            head, _, trial = part.partition(":")
            spec = "*" if self._means_all(head) else self._ids.get(head, head)
            is_ours = not is_own and part not in self._project.own and self._matches_spec(spec)
            found = self._own_tasks(part) if "*" in part or not is_ours else []
            for name in found:
                self._own[name] = None
                self._follow(name)
            if is_ours or not found:
                self._has_met_spec = True
                yield (spec, trial or "*") if is_ours else (part, "*")

    def _matches_spec(self, pattern: str) -> bool:
        return pattern in self._names or any(fnmatchcase(spec, pattern) for spec in self._names)

    def _own_tasks(self, word: str) -> list[str]:
        with suppress(InvalidCommand):
            self._control.process([word, *self._wanted.arguments.get(word, ())])
            return [name for name in self._control.selected_tasks if name.partition(":")[0] not in self._ids]
        return []

    def _take_specs(self, named: Sequence[tuple[str, str]]) -> None:
        if not self._project.has_specs:
            raise UsageError(f'unknown task "{named[0][0]}". For the specs, {NO_SPECS}')
        filters = dataclasses.replace(
            self._wanted.filters,
            ids=tuple(spec for spec, _ in named),
            other_words=(*self._wanted.filters.other_words, *self._project.own),
        )
        some = [(spec, trial) for spec, trial in named if trial != "*"]
        whole = [*(spec for spec, trial in named if trial == "*"), *filters.only]
        for task in filters.select(self._suite.tasks):
            trials = {trial for spec, trial in some if fnmatchcase(task.id, spec)}
            is_whole = not trials or any(fnmatchcase(task.id, spec) for spec in whole)
            self._patterns.setdefault(task.id, set()).update({"*"} if is_whole else trials)

    def _follow(self, name: str, *, is_sure: bool = True) -> None:
        """In doit's order. A set-up task is not sure to run, so it is left to the task that needs it."""
        head, _, trial = name.partition(":")
        if head in self._ids:
            self._patterns.setdefault(self._ids[head], set()).add(trial or "*")
            self._has_met_spec = True
        elif name not in self._seen:
            self._seen.add(name)
            task = self._control.tasks[name]
            for needed in (*sorted(task.calc_dep), *task.task_dep, *task.setup_tasks):
                is_setup = needed in task.setup_tasks
                is_subtask = needed in self._project.own and self._project.own[needed].subtask_of == name
                if self._wanted.follows or is_subtask or (is_setup and self._wanted.sets_up):
                    self._follow(needed, is_sure=is_sure and not is_setup)
            if is_sure and not self._has_met_spec:
                self._first.append(name)
