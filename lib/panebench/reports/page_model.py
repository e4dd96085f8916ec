"""Run records, arranged as the page shows them: lettered sides, and each task's trials on each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import count, product
from string import ascii_uppercase
from urllib.parse import urlencode

from panebench.analysis.comparison import Comparison
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import group_by_task, summarize
from panebench.decide.verdict import compare_runs
from panebench.reports import wording
from panebench.reports.comparison_summary import compared_runs
from panebench.results.record import Record, Row, Summary
from panebench.text import one_line

_COLOURS = 6  # as many as the style sheet has


@dataclass(frozen=True, eq=False)
class Column:
    """One side of one record. A is the baseline, and those that are compared with it come next."""

    letter: str
    colour: int
    record_number: int
    run: SideRun
    name: str
    distinction: str  # its model or its time, where that tells it from the others
    summary: Summary
    comparison: Comparison | None  # with A

    @property
    def title(self) -> str:
        return f"{self.name} ({self.distinction})" if self.distinction else self.name

    @property
    def description(self) -> str:
        return wording.side_name(self.run.side)

    @property
    def moment(self) -> str:
        return wording.format_time(self.run.record.ts)


class Interest(IntEnum):
    """How much a trial says about the verdict. The page opens on the lowest that its filters let through."""

    BROKE = 0
    FIXED = 1
    FAILED = 2
    ERROR = 3
    OTHER = 4


@dataclass(frozen=True, eq=False)
class Trial:
    column: Column
    row: Row
    name: str  # within its task, as in B2
    change: str  # "broken" or "fixed", if its task is that on its side

    @property
    def interest(self) -> Interest:
        if not self.row.judged:
            return Interest.OTHER
        if self.row.result == "PASS":
            return Interest.FIXED if self.change == "fixed" else Interest.OTHER
        if self.row.graded:
            return Interest.BROKE if self.change == "broken" else Interest.FAILED
        return Interest.ERROR if self.row.result == "ERROR" else Interest.OTHER


@dataclass(frozen=True)
class Task:
    cells: dict[Column, list[Trial]]  # for every column, in their order

    @property
    def trials(self) -> list[Trial]:
        return [trial for cell in self.cells.values() for trial in cell]

    @property
    def first(self) -> Row:
        return self.trials[0].row

    @property
    def changes(self) -> dict[Column, str]:
        return {column: cell[0].change for column, cell in self.cells.items() if cell and cell[0].change}

    def counterparts(self, trial: Trial) -> list[Trial]:
        """What to set beside it: a trial of A, or for one of A's, a trial of each other side."""
        baseline, *others = self.cells.values()
        cells = others if trial.column.letter == "A" else [baseline]
        return [max(cell, key=lambda other: _kinship(trial.row, other.row)) for cell in cells if cell]

    def evidence(self, column: Column) -> Trial:
        """The trial that best shows how this side differs from A."""

        def is_like_a(trial: Trial) -> bool:
            return all(other.row.result == trial.row.result for other in self.counterparts(trial))

        return min(self.cells[column], key=lambda trial: (trial.interest, is_like_a(trial)))

    def cause(self, column: Column) -> str:
        """Why it fails on this side if it is broken there, or why it failed on A if it is fixed."""
        shown = self.evidence(column)
        trials = [shown, *self.counterparts(shown), *self.trials]
        return next(
            wording.failure_reason(one.row)
            for one in trials
            if one.row.is_counted and one.row.result != "PASS"
        )


def _kinship(one: Row, other: Row) -> tuple[bool, ...]:
    """A drawn pair, or else equal repeats, had the same prompt. Failing that, a contrast tells the most."""
    is_pair = bool(one.pair) and one.pair == other.pair
    return is_pair, one.repeat == other.repeat, other.graded, one.result != other.result


def columns_of(records: Sequence[Record]) -> list[Column]:
    pairs = compared_runs(records)
    comparisons = {_identity(b): compare_runs(a, b) for a, b in pairs}
    places = {key: place for place, key in enumerate([*(_identity(a) for a, _ in pairs[:1]), *comparisons])}
    runs = [(number, run) for number, record in enumerate(records) for run in split_by_side(record)]
    runs.sort(key=lambda numbered: places.get(_identity(numbered[1]), len(places)))
    everyone = [run for _, run in runs]
    return [
        Column(
            letter=letter,
            colour=place % _COLOURS,
            record_number=number,
            run=run,
            name=_name(run),
            distinction=_distinction(run, everyone),
            summary=summarize(run.rows),
            comparison=comparisons.get(_identity(run)),
        )
        for place, ((number, run), letter) in enumerate(zip(runs, _letters(), strict=False))
    ]


def _identity(run: SideRun) -> tuple[int, int]:
    """Two records may be equal in every field, and still be two."""
    return id(run.record), id(run.side)


def _letters() -> Iterator[str]:
    return ("".join(letters) for size in count(1) for letters in product(ascii_uppercase, repeat=size))


def _name(run: SideRun) -> str:
    return one_line(run.side.name or run.side.agent or run.side.model)


def _distinction(run: SideRun, runs: Sequence[SideRun]) -> str:
    namesakes = [other for other in runs if _name(other) == _name(run)]
    if sum(other.side.model == run.side.model for other in namesakes) > 1:
        return wording.format_time(run.record.ts)
    has_models = len({other.side.model for other in runs}) > 1
    return one_line(run.side.model) if has_models and run.side.model not in _name(run) else ""


def tasks_of(columns: Sequence[Column]) -> dict[str, Task]:
    """By id. The broken come first and then the fixed, each in the order in which the verdict lists them."""
    changes = {
        (change.id, column): kind
        for kind in ("broken", "fixed")
        for column in columns
        for change in getattr(column.comparison, kind, ())
    }
    ids = [*(task for task, _ in changes), *(row.id for column in columns for row in column.run.rows)]
    tasks = {task: Task({column: [] for column in columns}) for task in dict.fromkeys(ids)}
    for column in columns:
        for task, rows in group_by_task(column.run.rows).items():
            tasks[task].cells[column] += [
                Trial(column, row, f"{column.letter}{number}", changes.get((task, column), ""))
                for number, row in enumerate(rows, 1)
            ]
    return tasks


def address(**state: str) -> str:
    """A link to a state of the page, as scripts/address.js reads it."""
    return "#" + urlencode({name: one_line(value) for name, value in state.items() if value})


LABELS = {
    "false_claim": "The agent closed by saying that the work was done, and the checks failed.",
    "tag_leak": "The model wrote a tag of its chat template, such as <tool_call>.",
    "tool_call_as_text": "The model wrote a tool call or a command as text, and did not make the call.",
    "no_action": "The agent did not pass, and never acted.",
    "malformed_call": "The model called an unknown tool, or wrote a call that could not be parsed.",
    "repeated_call": "The model made the same call twice in a row, or went through the same two calls again.",
    "request_rejected": "The agent gave up after the model server turned its request down.",
    "context_overflow": "The conversation outgrew the model's context, so the server cut or refused it.",
}
_TERMS = {
    "PASS": "Every check held.",
    "FAIL": "The agent ended its turn, and a check failed.",
    "TIMEOUT": "The agent ran out of time. That counts as a failure.",
    "ERROR": "A fault of the rig, not of the agent. It is not counted.",
    "SKIP": "The task could not be run on this side. It is not counted.",
    "broken": "It passes less often than on A. One task's change may be luck: the verdict weighs them all.",
    "fixed": "It passes more often than on A. One task's change may be luck: the verdict weighs them all.",
    "canary": "Its spec tags it as a canary, so a change in it is listed first.",
    "flaky": "These tasks passed in some trials and failed in others.",
    "pass@": "The chance that at least one of so many trials of a task passes.",
    "pass^": "The chance that all of so many trials of a task pass.",
    "p90 latency": "Nine trials in ten took the agent no longer than this.",
    "not judged": "In no rate: it came after the verdict, its pair lacks a grade, or its task is left out.",
    "reused": "Nothing that it depends on had changed, so it came from the store.",
    "regraded": "The checks changed, so the stored attempt was graded again. No model was asked.",
    "forced to rerun": "It replaced an earlier trial. Rerunning bad results biases a rate.",
    "shared context": "The live agent kept its context from earlier tasks.",
}


def label_meaning(name: str) -> str:
    return LABELS.get(name, "A pattern of this name in the agent's profile matched what it said or showed.")


def meaning(term: str) -> str:
    """Empty for a word that needs none."""
    return _TERMS.get(re.sub(r"(?<=[@^])\d+$", "", term), "")
