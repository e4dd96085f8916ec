"""Markdown for a pull request: the verdict first, the detail folded."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from panebench.ablation.findings import find_ablation
from panebench.analysis.causes import FailureGroup, group_failures
from panebench.analysis.comparison import Comparison
from panebench.analysis.file_changes import FileChange
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import group_by_task, summarize, total_spending
from panebench.reports import ablation_text, amounts, cause_text, wording
from panebench.reports.comparison_summary import ComparisonSummary, compare_records, gate_outcome
from panebench.reports.diffs import diff_sides
from panebench.reports.exposure_text import describe_counts
from panebench.reports.measure_text import write_lead
from panebench.results.record import Record, Row
from panebench.text import counted, one_line

_MAX_LENGTH = 60_000  # characters; GitHub takes 65,536 in a comment
_MAX_CAUSES = 10
FOOTER = f"<sub>{wording.INTERVAL_MEANING}</sub>"
_HARMLESS = re.compile(r"(?:[A-Za-z0-9 ,%()/+·→-]|(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])|[.:](?=\d))*")


def render_markdown(records: Sequence[Record]) -> str:
    comparisons, outcome = compare_records(records), gate_outcome(records)
    runs = [run for record in records if not record.ablation for run in split_by_side(record)]
    groups = group_failures([run.rows for run in runs])
    ablations = [block for record in records if record.ablation for block in _ablation_blocks(record)]
    for most in (200, 50, 10, 0):  # shorten the tables until it fits
        blocks = [block for comparison in comparisons for block in _comparison_blocks(comparison, most)]
        if outcome.reasons:  # under the only verdict, or else above them all
            gate = f"**Gate {outcome.word}:** " + "\n\n".join(wording.describe_gate(outcome, _escape))
            blocks.insert(1 if len(comparisons) == 1 else 0, gate)
        blocks += [block for run in runs for block in _side_blocks(run, most)]
        blocks += _cause_blocks(groups, runs, min(most, _MAX_CAUSES))
        text = "\n\n".join([*blocks, *ablations, FOOTER]) + "\n"
        if len(text) <= _MAX_LENGTH:
            break
    return text


def _escape(text: str, width: int = 200) -> str:
    """Make text render as itself. Only a code span also keeps GitHub from linking @names and addresses."""
    line = one_line(text, width)
    if _HARMLESS.fullmatch(line):
        return line
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    # Parsers disagree on a backslash before a cell's escaped bar, so the two are kept apart.
    line = line.replace("\\|", "\\\u200b|").replace("|", "\\|")
    return f"{fence} {line} {fence}" if "`" in line or line.endswith("\\") else f"{fence}{line}{fence}"


def _format_table(head: Sequence[str], rows: Iterable[Iterable[str]], most: int | None = None) -> str:
    body = list(rows)
    lines = [f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *body[:most])]
    if most is not None and len(body) > most:
        lines.append(f"\n…and {len(body) - most} more.")
    return "\n".join(lines)


def _comparison_blocks(comparison: Comparison, most: int) -> Iterator[str]:
    """Yield the paragraphs and tables of one comparison. A table of tasks has at `most` so many rows."""
    summary = ComparisonSummary(comparison)
    yield f"## Verdict: {summary.verdict}"
    yield f"**{write_lead(comparison, quoted=_escape)}**"
    if summary.difference:
        yield f"Pass rate: {summary.difference}"
    if summary.measures:
        cells = [
            (_escape(name), verdict, text.replace("$", "\\$")) for name, verdict, text in summary.measures
        ]
        yield _format_table(("Measure", "Verdict", "B against A"), cells)
    yield from (f"Trials highest in {name}: {_escape(trials, 600)}" for name, trials in summary.dearest)
    yield from (note.replace("<", "&lt;").replace("[", "\\[") for note in summary.notes)  # may name a task
    yield from wording.describe_other_changes(comparison.other_changes, _escape)
    if summary.exposure:
        yield "\n".join(f"- {side}: {_escape_exposure(text)}" for side, text in summary.exposure)
    yield from summary.savings
    if summary.first_difference:
        yield _escape(summary.first_difference, 300)
    warnings = (*summary.warnings, *wording.describe_untried(summary.untried, _escape))
    yield from (f"> **Warning:** {warning}" for warning in warnings)
    figures = [("side", summary.a, summary.b), *summary.figures]
    yield _format_table(("", "A", "B"), [map(_escape, cells) for cells in figures])
    if differences := [(_escape(what), _escape(how, 1000)) for what, how in summary.differences]:
        yield _format_table(("What differs", ""), differences)
    if summary.files and not differences:
        yield "**What differs**"
    yield from _diff_blocks(summary.files, most)
    for title, changes in (("Broken", comparison.broken), ("Fixed", comparison.fixed)):
        if rows := [
            (_escape(c.id) + (" **canary**" if c.canary else ""), str(c.a), str(c.b)) for c in changes
        ]:
            yield _format_table((title, "A", "B"), rows, most)
    if left_out := [map(_escape, cells) for cells in comparison.left_out.items()]:
        yield _format_table(("Left out", ""), left_out, most)


def _ablation_blocks(record: Record) -> Iterator[str]:
    """Yield an ablation's heading, its table of sections and its notes."""
    found = find_ablation(record)
    yield f"## Ablation of {_escape(found.file)}"
    side = _escape(wording.side_title(record.sides[0]))
    yield f"{side}, {counted(found.pairs, 'pair')}. {ablation_text.MEANING}"
    head, *rows = ablation_text.list_cells(found, _escape)
    yield _format_table(head, rows)
    for label, text in ablation_text.list_notes(found, _escape):
        yield text.replace("<", "&lt;").replace("[", "\\[") if label == "Note" else text  # may name a task


def _escape_exposure(line: str) -> str:
    """Escape the names in a line on exposure, and leave its counts as prose."""
    names, colon, counts = line.rpartition(": ")
    return f"{_escape(names)}{colon}{counts}" if colon else line


def _diff_blocks(changes: Sequence[FileChange], most: int) -> Iterator[str]:
    """Yield the diffs of the sides' files as one block of code, which is folded if it is long."""
    diffs, left_out = diff_sides(changes, most_files=max(most // 4, 5), lines_left=2 * most)
    lines = []
    for file in diffs:
        lines.append(f"# {file.kind} {file.path}" + (f" ({file.note})" if file.note else ""))
        for hunk in file.hunks:
            lines += [hunk.header, *(sign + line for sign, line in hunk.lines)]
        if file.cut_lines:
            lines.append(f"# [… {file.cut_lines:,} lines cut …]")
    if text := "\n".join([*lines, left_out]).rstrip("\n"):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        state = " open" if len(lines) <= 40 else ""
        yield f"<details{state}><summary>The diff of {counted(len(changes), 'file')}</summary>"
        yield from (f"{fence}diff\n{text}\n{fence}", "</details>")


def _side_blocks(run: SideRun, most: int) -> Iterator[str]:
    """Yield one side's heading, its figures and its folded table of at `most` so many tasks."""
    summary = summarize(run.rows)
    yield f"### {_escape(wording.side_title(run.side))}: {wording.format_totals(summary)}"
    yield from wording.list_caveats(run.record, run.side)
    figures = [("recorded", wording.format_time(run.record.ts)), *wording.summary_figures(summary)]
    escaped = [(name, _escape(text)) for name, text in figures]
    if exposure := describe_counts(summary.exposure):
        escaped.append(("exposure", "<br>".join(map(_escape_exposure, exposure))))
    yield _format_table(("pass rate", wording.format_rate(summary)), escaped)
    tasks = group_by_task(run.rows)
    if tasks and most:
        failing_first = sorted(tasks.values(), key=lambda rows: all(row.result == "PASS" for row in rows))
        yield f"<details><summary>{counted(len(tasks), 'task')}</summary>"
        head = ("Task", "Tier", "Result", "Tokens", "Cost", "Labels", "Reason")
        yield _format_table(head, map(_task_cells, failing_first), most)
        yield "</details>"


def _cause_blocks(groups: Sequence[FailureGroup], runs: Sequence[SideRun], most: int) -> Iterator[str]:
    """Yield the table of the `most` largest groups of failures, with a column for each side."""
    if not (groups and most):
        return
    names = [run.record.name_of(run.side) or run.side.model for run in runs]
    if len(set(names)) < len(names):
        names = [
            f"{name} {wording.format_time(run.record.ts)}" for name, run in zip(names, runs, strict=True)
        ]
    rows = []
    for group in groups[:most]:
        command = cause_text.format_show_command(group, ("panebench", "show"), lambda row: True)
        texts = cause_text.describe_cause(group), cause_text.name_tasks(group)
        counts = (str(len(side)) for side in group.by_side)
        rows.append([*map(_escape, texts), *counts, f"`{command}`" if command else ""])
    yield f"### {cause_text.TITLE}"
    yield _format_table(("Cause", "Tasks", *map(_escape, names), "See one"), rows)
    if rest := groups[most:]:
        yield f"…and {cause_text.describe_rest(rest)}."


def _task_cells(rows: Sequence[Row]) -> list[str]:
    results = Counter(row.result if row.judged else "not judged" for row in rows)
    result = ", ".join(name if len(rows) == 1 else f"{n} {name}" for name, n in results.most_common())
    judged = [row for row in rows if row.judged]
    labels = ", ".join(dict.fromkeys(label for row in judged for label in row.labels))
    reason = next(filter(None, map(wording.failure_reason, judged)), "")
    texts = (*amounts.format_cells(total_spending(judged)), labels)
    why = "<br>".join(map(_escape, wording.split_reason(reason)))
    return [_escape(rows[0].id), _escape(rows[0].tier), result, *map(_escape, texts), why]
