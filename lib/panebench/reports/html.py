"""The report as one HTML file that needs no network. Its templates, scripts and styles are in page/."""

import base64
import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from panebench.ablation.findings import find_ablation
from panebench.analysis import statistics
from panebench.analysis.causes import FailureGroup, group_failures
from panebench.reports import ablation_text, cause_text, charts, measure_text, page_model, wording
from panebench.reports.comparison_summary import ComparisonSummary, gate_outcome
from panebench.reports.diffs import diff_sides
from panebench.reports.exposure_text import describe_counts
from panebench.reports.page_data import Archive, Replay, make_overview, pack_stories
from panebench.reports.page_model import Column, Trial
from panebench.results.record import Record, Result
from panebench.text import counted, one_line, printable

_RESULTS = get_args(Result)
_STYLES = ("base", "verdict", "ablation", "causes", "sides", "matrix", "trial", "story", "replay")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_MAX_TICKS = 5
_EPOCH = datetime.fromtimestamp(0, UTC)  # where a record with an unreadable time is plotted
_SHIFT = 3  # percent of the history plot's width between two lines' points of one record

_TEMPLATES = Environment(
    loader=PackageLoader("panebench.reports", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.globals |= {"wording": wording, "page": page_model, "results": _RESULTS}
_TEMPLATES.globals |= {"ablation_text": ablation_text, "charts": charts, "measure_text": measure_text}
_TEMPLATES.globals |= {"statistics": statistics, "counted": counted, "one_line": one_line}
_TEMPLATES.globals |= {"describe_counts": describe_counts, "diff_sides": diff_sides, "cause_text": cause_text}


def render_html(records: Sequence[Record], archive: Archive, replays: Mapping[str, Replay]) -> str:
    columns, outcome = page_model.make_columns(records), gate_outcome(records)
    tasks = page_model.make_tasks(columns)
    trials = [trial for task in tasks.values() for trial in task.trials]
    # The player's strings hold raw escape codes, which `cat report.html` would send to a terminal.
    player = _read_asset("asciinema-player/asciinema-player.min.js")
    player = re.sub("[\x00-\x08\x0b-\x1f]", lambda match: f"\\x{ord(match[0]):02x}", player)
    scripts = {"theme": bundle_script("theme.js"), "player": player, "main": bundle_script("main.js")}
    hashes = [base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts.values()]
    styles = ["asciinema-player/asciinema-player.css", *(f"styles/{name}.css" for name in _STYLES)]
    groups = group_failures([column.run.rows for column in columns])
    causes = {str(number): group for number, group in enumerate(groups, 1)}
    overview = make_overview(columns, tasks.values(), causes, archive, replays)
    return _TEMPLATES.get_template("report.html").render(
        columns=columns,
        latest=[column for column in columns if column.record_number == len(records) - 1],
        summaries={one: ComparisonSummary(one.comparison, one.letter) for one in columns if one.comparison},
        gate=outcome.word,
        gate_sentences=list(wording.describe_gate(outcome)),
        scatter=charts.lay_out_scatter([one for one in columns if one.comparison or one is columns[0]]),
        ablation=find_ablation(records[-1]) if records[-1].ablation else None,
        history=_plot_history(columns),
        tasks=tasks,
        trial_count=len(trials),
        causes=causes,
        choices=_filter_choices(columns, trials, causes),
        # With no "<" in the data, no text can end its script element or open a comment.
        data=Markup(json.dumps(overview, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
        stories=[Markup(pack_stories(task, archive)) for task in tasks.values()],
        replays=[Markup(replay.packed) for replay in replays.values()],
        styles=Markup("".join(map(_read_asset, styles))),
        scripts={name: Markup(script) for name, script in scripts.items()},
        script_hashes=" ".join(f"'sha256-{one}'" for one in hashes),  # for the content security policy
    )


def _filter_choices(
    columns: Sequence[Column], trials: Sequence[Trial], causes: Mapping[str, FailureGroup]
) -> dict[str, dict[str, str]]:
    """Return the options of each of the page's filters: their values, and the words that show them."""

    def as_options(values: Iterable[str]) -> dict[str, str]:
        return {value: value for value in map(one_line, values) if value}

    rows = [trial.row for trial in trials]
    return {
        "side": {column.letter: f"{column.letter}: {column.title}" for column in columns if len(columns) > 1},
        "result": as_options(result for result in _RESULTS if any(row.result == result for row in rows)),
        "change": as_options(sorted({trial.change for trial in trials})),
        "category": as_options(sorted({row.category for row in rows})),
        "tier": as_options(statistics.list_tiers(rows)),
        "label": as_options(sorted({label for row in rows for label in row.labels})),
        "cause": {
            number: one_line(f"{cause_text.name_tasks(group)}: {cause_text.describe_cause(group)}", 80)
            for number, group in causes.items()
        },
    }


def _plot_history(columns: Sequence[Column]) -> dict[str, object] | None:
    """Lay out the plot of several records in order of time, with a line for each agent and model.

    A point is a column, and a tick a time. Each comes after its place in percent of the plot's width.
    """
    by_record: dict[int, list[Column]] = {}
    for column in columns:
        by_record.setdefault(column.record_number, []).append(column)
    if len(by_record) < 2:
        return None
    ordered = sorted(by_record.values(), key=lambda one: wording.parse_time(one[0].run.record.ts) or _EPOCH)
    lines: dict[str, list[tuple[float, Column]]] = {}
    ticks = []
    for number, sides in enumerate(ordered):
        middle = 100 * (number + 0.5) / len(ordered)
        ticks.append((round(middle, 2), sides[0].time))
        for index, column in enumerate(sides):
            if column.summary.rate is not None:
                x = round(middle + _SHIFT * (index - (len(sides) - 1) / 2), 2)
                lines.setdefault(column.description, []).append((x, column))
    return {"lines": list(lines.values()), "ticks": ticks[:: math.ceil(len(ticks) / _MAX_TICKS)]}


def bundle_script(entry: str) -> str:
    """Join a JavaScript module and all that it imports. They share one scope, so their names must differ."""
    joined: dict[str, str] = {}

    def add_module(name: str) -> None:
        source = _read_asset(f"scripts/{name}")
        for needed in _IMPORT.findall(source):
            if needed not in joined:
                add_module(needed)
        joined[name] = _EXPORT.sub("", _IMPORT.sub("", source))

    add_module(entry)
    return "\n".join(joined.values())


def _read_asset(name: str) -> str:
    return files("panebench.reports").joinpath("page", name).read_text(encoding="utf-8")
