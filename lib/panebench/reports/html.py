"""The report as one HTML file that needs no network."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from panebench.analysis.comparison import Comparison
from panebench.analysis.statistics import count_by_category_and_tier, list_tiers
from panebench.reports import comparison_summary, page_model, wording
from panebench.reports.comparison_summary import ComparisonSummary, summarize_comparison
from panebench.reports.page_data import Archive, Replay, overview, packed_stories
from panebench.reports.page_model import Column, Trial, address, columns_of, tasks_of
from panebench.results.record import Record, Result
from panebench.text import counted, one_line, printable

_MOST_TICKS = 5
_SHIFT = 3  # percent of the width between two lines' points of one record


@dataclass(frozen=True)
class Point:
    """Places are in percent of the plot, from its top left."""

    x: float
    y: float
    top: float
    bottom: float
    title: str
    column: Column


@dataclass(frozen=True)
class History:
    lines: list[list[Point]]
    ticks: list[tuple[float, str]]


def plot_history(columns: Sequence[Column]) -> History | None:
    """Records stand at equal steps in the order of their times. One record has no history."""
    times = {column.record_number: column.run.record.ts for column in columns}
    if len(times) < 2:
        return None
    order = sorted(times, key=lambda number: _timestamp(times[number]))
    places = {number: 100 * (index + 0.5) / len(order) for index, number in enumerate(order)}
    lines: dict[str, list[Point]] = {}
    for number in order:
        together = [column for column in columns if column.record_number == number]
        for index, column in enumerate(together):
            summary = column.summary
            if summary.rate is None:
                continue
            x = places[number] + _SHIFT * (index - (len(together) - 1) / 2)
            low, high = summary.interval or (summary.rate, summary.rate)
            y, bottom, top = (round(100 * (1 - rate), 2) for rate in (summary.rate, low, high))
            title = f"{column.description}, {column.moment}: {wording.format_rate(summary)}"
            line = lines.setdefault(column.description, [])
            line.append(Point(round(x, 2), y, top, bottom, title, column))
    stride = -(-len(order) // _MOST_TICKS)
    ticks = [(round(places[number], 2), wording.format_time(times[number])) for number in order[::stride]]
    return History(list(lines.values()), ticks)


def _timestamp(ts: str) -> float:
    time = wording.parse_time(ts)
    return time.timestamp() if time else 0.0


_RESULTS = get_args(Result)
_SIDE_B = re.compile(r"(?<![^ ])B(?=[ ',.]|$)")


def render_html(records: Sequence[Record], archive: Archive, replays: Mapping[str, Replay]) -> str:
    columns = columns_of(records)
    tasks = tasks_of(columns)
    trials = [trial for task in tasks.values() for trial in task.trials]
    scripts = {
        "theme": script("theme.js"),
        "player": player(),
        "main": script("main.js"),
    }
    page = _environment().get_template("report.html")
    return page.render(
        columns=columns,
        latest=[column for column in columns if column.record_number == len(records) - 1],
        accounts={one: _account(one.comparison, one.letter) for one in columns if one.comparison},
        outcome=comparison_summary.gate_outcome(records),
        history=plot_history(columns),
        tasks=tasks,
        trial_count=len(trials),
        choices=_choices(columns, trials),
        data=_json(overview(columns, tasks.values(), archive, replays)),
        stories=[Markup(packed_stories(task, archive)) for task in tasks.values()],
        replays=[Markup(replay.packed) for replay in replays.values()],
        styles=Markup(styles()),
        scripts={name: Markup(script) for name, script in scripts.items()},
        script_hashes=" ".join(map(script_hash, scripts.values())),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("panebench.reports", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    functions = (
        comparison_summary.gate_word,
        comparison_summary.gate_sentences,
        address,
        counted,
        page_model.label_meaning,
        page_model.meaning,
        count_by_category_and_tier,
        one_line,
        list_tiers,
    )
    environment.globals |= {function.__name__: function for function in functions}
    environment.globals |= {"wording": wording, "results": _RESULTS}
    return environment


def _account(comparison: Comparison, letter: str) -> ComparisonSummary:
    """A comparison calls its sides A and B. On a page with more, each keeps a letter of its own."""

    def lettered(sentences: Iterable[str]) -> list[str]:
        return [_SIDE_B.sub(letter, sentence) for sentence in sentences]

    told = summarize_comparison(comparison)
    return replace(
        told,
        notes=lettered(told.notes),
        warnings=lettered(told.warnings),
        savings=lettered(told.savings),
        left_out=[(_SIDE_B.sub(letter, why), tasks) for why, tasks in told.left_out],
    )


def _choices(columns: Sequence[Column], trials: Sequence[Trial]) -> dict[str, dict[str, str]]:
    """For each filter, its values and their words."""

    def listed(values: Iterable[str]) -> dict[str, str]:
        return {value: value for value in map(one_line, values) if value}

    rows = [trial.row for trial in trials]
    return {
        "side": {column.letter: f"{column.letter}: {column.title}" for column in columns if len(columns) > 1},
        "result": listed(result for result in _RESULTS if any(row.result == result for row in rows)),
        "change": listed(sorted({trial.change for trial in trials})),
        "category": listed(sorted({row.category for row in rows})),
        "tier": listed(list_tiers(rows)),
        "label": listed(sorted({label for row in rows for label in row.labels})),
    }


def _json(data: object) -> Markup:
    # With no "<" in it, no text can end the script element or open a comment.
    return Markup(json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))


_STYLES = ("base", "verdict", "sides", "matrix", "trial", "story", "replay")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def styles() -> str:
    names = ["asciinema-player/asciinema-player.css", *(f"styles/{name}.css" for name in _STYLES)]
    return "".join(map(_asset, names))


def script(entry: str) -> str:
    """A module after all that it imports. They end up in one scope, so their top-level names must differ."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        source = _asset(f"scripts/{name}")
        for needed in _IMPORT.findall(source):
            if needed not in joined:
                add(needed)
        joined[name] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(joined.values())


def player() -> str:
    """Its strings hold raw escape codes, which `cat report.html` would send to a terminal."""
    source = _asset("asciinema-player/asciinema-player.min.js")
    return re.sub("[\x00-\x08\x0b-\x1f]", lambda match: f"\\x{ord(match[0]):02x}", source)


def script_hash(source: str) -> str:
    """As a content security policy names it."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _asset(name: str) -> str:
    return files("panebench.reports").joinpath("page", name).read_text(encoding="utf-8")
