"""Run records as the HTML page shows them: a column for each side, a row for each task, and tooltips."""

import re
from collections.abc import Sequence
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
from panebench.reports.comparison_summary import choose_compared_sides
from panebench.results.record import Record, Row, Summary
from panebench.text import one_line

_COLOURS = 6  # as many as the style sheet has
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
    "ERROR": "A fault outside the agent, such as in a container or a server. It is not counted.",
    "SKIP": "The task could not be run on this side. It is not counted.",
    "broken": "It passes less often than on A. One task's change may be luck: the verdict weighs them all.",
    "fixed": "It passes more often than on A. One task's change may be luck: the verdict weighs them all.",
    "better": "The trials prove a gain. Luck alone gives a false verdict in at most 1 run of 20.",
    "worse": "The trials prove a loss. Luck alone gives a false verdict in at most 1 run of 20.",
    "equivalent": "The trials prove that any difference is smaller than the margin, which is 10 by default.",
    "inconclusive": "The trials do not settle it. That does not mean that the sides are equal.",
    "helps": "The trials prove that the agent does worse without this section.",
    "hurts": "The trials prove that the agent does better without this section.",
    "no effect": "The section reached the model, and the trials prove that it changes less than the margin.",
    "unknown": "The trials do not settle whether this section matters, so keep it.",
    "no verdict": "No test applies to these records.",
    "not asked": "Pass rate is always tested for a loss, since an agent that gives up is cheap.",
    "gate": "What a CI job makes of this run: passed exits 0, failed 1, and undecided 2.",
    "interval": "The range that the true value very likely lies in, if these tasks were run without end.",
    "points": "Percentage points: from 50% to 60% is 10 points.",
    "pairs": "A pair is one trial of each side on the same task.",
    "p": "How often two equal sides would differ this much by luck. Below 0.05 counts as proof.",
    "shared replies": "The second side gets the first's replies, for free, until their requests differ.",
    "store": "The folder that keeps each trial, so that an unchanged one need not run again.",
    "doubtful": "Its result may come from how it was run, so a verdict must hold whichever way it went.",
    "median latency": "Half of the trials took the agent no longer than this.",
    "tokens": "The pieces of text that the model read and wrote, as its server counted them.",
    "tokens, this run": "Without reused trials and shared replies.",
    "cost, this run": "Without reused trials and shared replies.",
    "pass rate": "The share of the trials in which every check held.",
    "canary": "Its spec tags it as a canary, so a change in it is listed first.",
    "flaky": "These tasks passed in some trials and failed in others.",
    "pass@": "The chance that at least one of so many trials of a task passes.",
    "pass^": "The chance that all of so many trials of a task pass.",
    "exposure": "Offered: its name reached the model. Used: its text did, or one of its tools was called.",
    "p90 latency": "Nine trials in ten took the agent no longer than this.",
    "not judged": "In no rate: it came after the verdict, its pair lacks a grade, or its task is left out.",
    "reused": "Nothing that it depends on had changed, so it came from the store.",
    "regraded": "The checks changed, so the stored attempt was graded again. No model was asked.",
    "forced to rerun": "It replaced an earlier trial. Rerunning bad results biases a rate.",
    "shared context": "The live agent kept its context from earlier tasks.",
}
_MEASURES = {
    "pass": _TERMS["pass rate"],
    "score": "The share of its task's points that a trial earned, on average.",
    "cost": "The mean dollars of a trial, as if no other trial had filled the server's prompt cache.",
    "tokens": _TERMS["tokens"],
    "time": "The mean time from the prompt to the end of the agent's work.",
}
_TERM_IN_A_SENTENCE = re.compile(r"\b(interval|points|pairs|p(?= [=<])|Shared replies|store|doubtful)\b")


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
        return wording.side_title(self.run.side)

    @property
    def time(self) -> str:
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
    """One row of the page's matrix."""

    cells: dict[Column, list[Trial]]  # for every column, in their order

    @property
    def trials(self) -> list[Trial]:
        return [trial for cell in self.cells.values() for trial in cell]

    @property
    def changes(self) -> dict[Column, str]:
        """The columns in which the task is "broken" or "fixed"."""
        return {column: cell[0].change for column, cell in self.cells.items() if cell and cell[0].change}

    def counterparts(self, trial: Trial) -> list[Trial]:
        """Return the trials to show beside it: one of A, or for a trial of A, one of each other side."""
        baseline, *others = self.cells.values()
        cells = others if trial.column.letter == "A" else [baseline]
        return [max(cell, key=lambda one: _rank_counterpart(trial.row, one.row)) for cell in cells if cell]

    def find_trial(self, column: Column, repeat: int) -> Trial:
        return next(trial for trial in self.cells[column] if trial.row.repeat == repeat)

    def key_trial(self, column: Column) -> Trial:
        """Return the trial that best shows how this side differs from A."""

        def is_like_a(trial: Trial) -> bool:
            return all(other.row.result == trial.row.result for other in self.counterparts(trial))

        return min(self.cells[column], key=lambda trial: (trial.interest, is_like_a(trial)))

    def failure_reason(self, column: Column) -> str:
        """Return why the task fails on this side if it is broken there, or on A if it is fixed."""
        shown = self.key_trial(column)
        trials = [shown, *self.counterparts(shown), *self.trials]
        failed = next(one.row for one in trials if one.row.is_counted and one.row.result != "PASS")
        return wording.failure_reason(failed)


def _rank_counterpart(one: Row, other: Row) -> tuple[bool, ...]:
    """Rank `other` as a trial to show beside `one`: best is the same prompt, and then another result."""
    is_pair = bool(one.pair) and one.pair == other.pair
    return is_pair, one.repeat == other.repeat, other.graded, one.result != other.result


def make_columns(records: Sequence[Record]) -> list[Column]:
    """Return a column for each side of each record: the baseline, those compared with it, and the rest."""
    pairs = choose_compared_sides(records)
    comparisons = {_identity(b): compare_runs(a, b) for a, b in pairs}
    places = {key: place for place, key in enumerate([*(_identity(a) for a, _ in pairs[:1]), *comparisons])}
    runs = [(number, run) for number, record in enumerate(records) for run in split_by_side(record)]
    runs.sort(key=lambda numbered: places.get(_identity(numbered[1]), len(places)))
    letters = ("".join(word) for size in count(1) for word in product(ascii_uppercase, repeat=size))
    return [
        Column(
            letter=next(letters),
            colour=place % _COLOURS,
            record_number=number,
            run=run,
            name=_short_name(run),
            distinction=_distinguish(run, [other for _, other in runs]),
            summary=summarize(run.rows),
            comparison=comparisons.get(_identity(run)),
        )
        for place, (number, run) in enumerate(runs)
    ]


def _identity(run: SideRun) -> tuple[int, int]:
    """Return what tells a side from any other, even of a record that is equal in every field."""
    return id(run.record), id(run.side)


def _short_name(run: SideRun) -> str:
    return one_line(run.side.name or run.side.agent or run.side.model)


def _distinguish(run: SideRun, runs: Sequence[SideRun]) -> str:
    """Return the side's time or model, if its name alone does not tell it from the others."""
    namesakes = [other for other in runs if _short_name(other) == _short_name(run)]
    if sum(other.side.model == run.side.model for other in namesakes) > 1:
        return wording.format_time(run.record.ts)
    has_models = len({other.side.model for other in runs}) > 1
    return one_line(run.side.model) if has_models and run.side.model not in _short_name(run) else ""


def make_tasks(columns: Sequence[Column]) -> dict[str, Task]:
    """Return the tasks by id: the broken and then the fixed, in the verdict's order, and then the rest."""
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


def link_to(**state: str) -> str:
    """Return a link to a state of the page, as scripts/address.js reads it."""
    return "#" + urlencode({name: one_line(value) for name, value in state.items() if value})


def label_meaning(name: str) -> str:
    return LABELS.get(name, "A pattern of this name in the agent's profile matched what it said or showed.")


def term_meaning(term: str) -> str:
    """Return the tooltip for a word on the page, or "" if it needs none."""
    word = re.sub(r"(?<=[@^])\d+$|^95% ", "", term)
    return _TERMS.get(word) or _TERMS.get(word.lower(), "")


def measure_meaning(name: str) -> str:
    return _MEASURES.get(name, "A rule of the tasks: how often the agent kept it. A rule does not grade.")


def split_at_terms(sentence: str) -> list[str]:
    """Cut a sentence into pieces, so that each word that has a tooltip is a piece of its own."""
    return _TERM_IN_A_SENTENCE.split(sentence)
