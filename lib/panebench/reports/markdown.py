"""Markdown for a pull request: the verdict first, the detail folded."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from panebench.analysis.comparison import Comparison
from panebench.analysis.gate import Outcome
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import group_by_task, summarize, total_spending
from panebench.reports import amounts, comparison_summary, wording
from panebench.reports.comparison_summary import compare_records, summarize_comparison
from panebench.results.record import Record, Row
from panebench.text import counted, one_line

_LONGEST = 60_000  # characters; GitHub takes 65,536 in a comment
FOOTER = f"<sub>{wording.INTERVAL_MEANING}</sub>"
_HARMLESS = re.compile(r"(?:[A-Za-z0-9 ,%()/+·→-]|(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])|[.:](?=\d))*")


def render_markdown(records: Sequence[Record]) -> str:
    comparisons, outcome = compare_records(records), comparison_summary.gate_outcome(records)
    runs = [run for record in records for run in split_by_side(record)]
    for most in (200, 50, 10, 0):
        blocks = [block for comparison in comparisons for block in _comparison(comparison, most)]
        if outcome.reasons:  # under the only verdict, or else above them all
            blocks.insert(1 if len(comparisons) == 1 else 0, _gate(outcome))
        blocks += [block for run in runs for block in _run(run, most)]
        text = "\n\n".join([*blocks, FOOTER]) + "\n"
        if len(text) <= _LONGEST:
            break
    return text


def _literal(text: str, width: int = 200) -> str:
    """Text that renders as itself. Only a code span also keeps GitHub from linking @names and addresses."""
    line = one_line(text, width)
    if _HARMLESS.fullmatch(line):
        return line
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    # Parsers disagree on a backslash before a cell's escaped bar, so the two are kept apart.
    line = line.replace("\\|", "\\\u200b|").replace("|", "\\|")
    return f"{fence} {line} {fence}" if "`" in line or line.endswith("\\") else f"{fence}{line}{fence}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]], most: int | None = None) -> str:
    body = list(rows)
    lines = [f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *body[:most])]
    if most is not None and len(body) > most:
        lines.append(f"\n…and {len(body) - most} more.")
    return "\n".join(lines)


def _gate(outcome: Outcome) -> str:
    return f"**Gate {comparison_summary.gate_word(outcome)}:** " + "\n\n".join(
        comparison_summary.gate_sentences(outcome, _literal)
    )


def _comparison(comparison: Comparison, most: int) -> Iterator[str]:
    told = summarize_comparison(comparison)
    yield f"## Verdict: {told.verdict}"
    if told.difference:
        yield f"**{told.difference}**"
    yield from (note.replace("<", "&lt;").replace("[", "\\[") for note in told.notes)  # one may name a task
    if told.other_changes:
        names = wording.format_names(told.other_changes, wording.MOST_FILES, _literal)
        yield f"{wording.OTHER_CHANGES} {names}"
    yield from told.savings
    if told.parting:
        yield _literal(told.parting, 300)
    yield from (f"> **Warning:** {warning}" for warning in told.warnings)
    figures = [("side", told.a, told.b), *told.figures]
    yield _table(("", "A", "B"), ([_literal(cell) for cell in cells] for cells in figures))
    if told.differences:
        yield _table(("What differs", ""), ((_literal(a), _literal(b, 1000)) for a, b in told.differences))
    for title, changes in (("Broken", told.broken), ("Fixed", told.fixed)):
        if changes:
            cells = [
                (_literal(c.id) + (" **canary**" if c.canary else ""), str(c.a), str(c.b)) for c in changes
            ]
            yield _table((title, "A", "B"), cells, most)
    if comparison.left_out:
        yield _table(
            ("Left out", ""),
            ((_literal(task), _literal(why)) for task, why in comparison.left_out.items()),
            most,
        )


def _run(run: SideRun, most: int) -> Iterator[str]:
    summary = summarize(run.rows)
    yield f"### {_literal(wording.side_name(run.side))}: {wording.format_totals(summary)}"
    yield from wording.caveats(run.record, run.side)
    figures = [("recorded", wording.format_time(run.record.ts)), *wording.summary_figures(summary)]
    yield _table(
        ("pass rate", wording.format_rate(summary)), ((name, _literal(text)) for name, text in figures)
    )
    tasks = group_by_task(run.rows)
    if tasks and most:
        failing_first = sorted(tasks.values(), key=lambda rows: all(row.result == "PASS" for row in rows))
        yield f"<details><summary>{counted(len(tasks), 'task')}</summary>"
        head = ("Task", "Tier", "Result", "Tokens", "Cost", "Labels", "Reason")
        yield _table(head, map(_task, failing_first), most)
        yield "</details>"


def _task(rows: Sequence[Row]) -> list[str]:
    results = Counter(row.result if row.judged else "not judged" for row in rows)
    result = ", ".join(name if len(rows) == 1 else f"{n} {name}" for name, n in results.most_common())
    judged = [row for row in rows if row.judged]
    labels = ", ".join(dict.fromkeys(label for row in judged for label in row.labels))
    reason = next(filter(None, map(wording.failure_reason, judged)), "")
    texts = (*amounts.cells(total_spending(judged)), labels, reason)
    return [_literal(rows[0].id), _literal(rows[0].tier), result, *map(_literal, texts)]
