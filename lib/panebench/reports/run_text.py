"""What a run prints at its end."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from panebench.analysis.comparison import Comparison, TaskChange
from panebench.analysis.gate import Outcome
from panebench.analysis.statistics import (
    count_by_category_and_tier,
    group_by_task,
    list_tiers,
    paid_spending,
    percentile,
    summarize,
    total_spending,
)
from panebench.reports import amounts, comparison_summary, wording
from panebench.reports.comparison_summary import summarize_comparison
from panebench.reports.console import STYLES, Lines, Span, padded, widest
from panebench.results.record import Record, Row, Side, Summary
from panebench.text import counted, one_line, printable

_WIDEST_NAME = 40  # one longer id must not push every other row off the screen


class _Entry(NamedTuple):
    task: str
    tier: str
    result: str
    secs: str
    tokens: str
    cost: str
    why: str
    style: str


def print_run(record: Record, path: Path | None, console: Console) -> None:
    lines = Lines(console)
    for side in record.sides if record.rows else ():
        _side(lines, side, record.rows_of(side))
    lines.add()
    if record.interrupted:
        lines.paragraph("The run was interrupted. These are the trials that finished.", "yellow")
    lines.add(_origins(record.rows))
    if (spent := paid_spending(record.rows)) and spent.tokens.at_least is not None:
        lines.add(f"Spent: {amounts.format_spending(spent)}")
    if path is not None:
        lines.add("Record: ", (printable(str(path)), "cyan"))
    lines.print()


def _origins(rows: Sequence[Row]) -> str:
    """Sides with equal keys share a trial, which ran once."""
    reused = sum(row.cached for row in rows)
    run = len({row.trial or id(row) for row in rows if row.is_fresh})
    regraded = len({row.trial for row in rows if row.regraded and not row.cached})
    more = {"regraded": regraded, "shared": len(rows) - reused - run - regraded}
    rest = "".join(f", {count} {how}" for how, count in more.items() if count)
    origins = f"{counted(len(rows), 'trial')}: {run} run, {reused} reused{rest}"
    judged = sum(row.is_counted for row in rows)
    if judged == len(rows) or not any(row.pair for row in rows):
        return origins
    return f"{origins}. The rates are of {judged} of them."


def _side(lines: Lines, side: Side, rows: Sequence[Row]) -> None:
    summary = summarize(rows)
    lines.add()
    lines.add((wording.side_name(side), "bold"))
    if rows:
        lines.add()
        _tasks(lines, rows)
        _errors(lines, rows)
        lines.add()
        _grid(lines, rows)
    lines.add()
    lines.paragraph(wording.format_totals(summary), "bold")
    if side.model == "oracle":
        lines.paragraph(wording.SELF_CHECK, "yellow")
    _statistics(lines, summary)


def _tasks(lines: Lines, rows: Sequence[Row]) -> None:
    tasks = group_by_task(rows)
    repeated = len(tasks) < len(rows) or not all(row.judged for row in rows)
    head = _Entry(
        "task", "tier", "passes" if repeated else "result", "secs", "tokens", "cost", "reason", "dim"
    )
    entries = [head, *(_entry(trials, repeated) for trials in tasks.values())]
    task, tier, result, secs, tokens, cost = (widest([entry[at] for entry in entries]) for at in range(6))
    is_priced = any(row.usage and row.usage.cost is not None for row in rows)  # else the reason gets the room
    for entry in entries:
        plain = "dim" if entry is head else ""
        lead = [
            (f"{padded(entry.task, min(task, _WIDEST_NAME))}  ", plain),
            (f"{padded(entry.tier, tier)}  ", "dim"),
            (padded(entry.result, result), entry.style),
            (f"  {entry.secs:>{secs}}  ", plain),
        ]
        if is_priced:
            lead.append((f"{entry.tokens:>{tokens}}  {entry.cost:>{cost}}  ", plain))
        lines.hanging(lead, entry.why, plain, most=3)


def _entry(trials: Sequence[Row], repeated: bool) -> _Entry:
    first = trials[0]
    judged = [row for row in trials if row.judged]
    graded = [row for row in judged if row.graded]
    passes = sum(row.result == "PASS" for row in graded)
    median = percentile(sorted(row.secs for row in graded), 0.5)
    reasons = [_why(row) for row in graded or judged if row.result != "PASS"]
    why = Counter(reasons).most_common(1)[0][0] if reasons else ""
    result, style = str(first.result), STYLES[first.result]
    if repeated:
        others: Counter[str] = Counter(row.result for row in judged if row.result not in ("PASS", "FAIL"))
        if len(judged) < len(trials):
            others["not judged"] = len(trials) - len(judged)
        if graded or "not judged" in others:
            result, style = _cell(passes, len(graded))
        if others and (graded or len(others) > 1 or "not judged" in others):
            why = f"({', '.join(f'{count} {name}' for name, count in others.items())}) {why}".rstrip()
    secs = "-" if median is None else f"{median:.1f}"
    tokens, cost = amounts.cells(total_spending(judged))
    return _Entry(one_line(first.id), one_line(first.tier), result, secs, tokens, cost, why, style)


def _why(row: Row) -> str:
    text = wording.failure_reason(row)
    return one_line(text.strip().partition("\n")[0] if row.result == "ERROR" else text)


def _errors(lines: Lines, rows: Sequence[Row]) -> None:
    """Each ERROR's reason in full, since it ends with the remedy."""
    tasks: dict[str, dict[str, None]] = {}
    for row in rows:
        if row.result == "ERROR":
            tasks.setdefault(wording.failure_reason(row), {})[row.id] = None
    for reason, names in tasks.items():
        lines.add()
        lines.hanging([("ERROR", STYLES["ERROR"]), (" in ", "")], wording.format_names(list(names), 12))
        for line in printable(reason).split("\n"):
            lines.add(f"  {line}".rstrip())


def _grid(lines: Lines, rows: Sequence[Row]) -> None:
    table: list[list[Span]] = [[("category", "dim"), *((one_line(tier), "dim") for tier in list_tiers(rows))]]
    for category, counts in count_by_category_and_tier(rows).items():
        table.append([(one_line(category), ""), *(_cell(*count) for count in counts)])
    first = widest([line[0][0] for line in table])
    width = widest([text for line in table for text, _ in line[1:]]) + 2
    for (name, style), *cells in table:
        lines.add((padded(name, first), style), *((text.rjust(width), style) for text, style in cells))


def _cell(passes: int, graded: int) -> Span:
    return (f"{passes}/{graded}", _share_style(passes, graded)) if graded else ("-", "dim")


def _share_style(passes: int, graded: int) -> str:
    return "green" if passes == graded else "yellow" if passes else "red"


def _statistics(lines: Lines, summary: Summary) -> None:
    if summary.rate is not None:
        lines.hanging([(f"{'pass rate':<11}", "dim")], wording.format_rate(summary))
    if summary.interval:
        lines.hanging([(" " * 11, "")], wording.INTERVAL_MEANING, "dim")
    for name, text in wording.summary_figures(summary):
        lines.hanging([(f"{name:<10} ", "dim")], text)


_STYLES = {
    "better": "bold green",
    "worse": "bold red",
    "equivalent": "bold cyan",
    "inconclusive": "bold yellow",
    "passed": "green",
    "failed": "red",
    "undecided": "yellow",
}


def print_comparisons(comparisons: Sequence[Comparison], console: Console) -> None:
    for comparison in comparisons:
        console.line()
        print_comparison(comparison, console)


def print_comparison(comparison: Comparison, console: Console) -> None:
    told = summarize_comparison(comparison)
    lines = Lines(console)
    lines.hanging([("A  ", "bold")], told.a)
    lines.hanging([("B  ", "bold")], told.b)
    _pairs(lines, "What differs", told.differences or [("", "nothing that the records show")])
    _changes(lines, "Broken: B passes less often", told.broken, "red")
    _changes(lines, "Fixed: B passes more often", told.fixed, "green")
    _pairs(lines, "Left out", told.left_out)
    _add_compared_figures(lines, told.figures)
    lines.add()
    for number, saving in enumerate(filter(None, (*told.savings, told.parting))):
        lines.hanging(_lead("" if number else "Saved"), saving)
    for warning in told.warnings:
        lines.hanging(_lead("Warning", "yellow"), warning)
    if told.difference:
        lines.hanging(_lead("Difference"), told.difference)
    lines.hanging(_lead("Verdict"), told.verdict, _STYLES.get(told.verdict, "bold"))
    for note in told.notes:
        lines.hanging(_lead(""), note)
    if told.other_changes:
        lines.hanging(
            _lead(""),
            f"{wording.OTHER_CHANGES} {wording.format_names(told.other_changes, wording.MOST_FILES)}",
        )
    lines.print()


def print_gate(outcome: Outcome, console: Console) -> None:
    lines, word = Lines(console), comparison_summary.gate_word(outcome)
    for number, sentence in enumerate(comparison_summary.gate_sentences(outcome)):
        lines.hanging(
            _lead("" if number else "Gate"), sentence if number else f"{word}: {sentence}", _STYLES[word]
        )
    lines.print()


def _lead(name: str, style: str = "bold") -> list[Span]:
    return [(f"{name:<12}", style)]


def _pairs(lines: Lines, title: str, pairs: Sequence[tuple[str, str]]) -> None:
    if pairs:
        lines.add()
        lines.add((title, "bold"))
    width = widest([name for name, _ in pairs])
    for name, text in pairs:
        lines.hanging([(f"  {padded(name, width)}  " if name else "  ", "dim")], text)


def _changes(lines: Lines, title: str, changes: Sequence[TaskChange], style: str) -> None:
    if changes:
        lines.add()
        lines.add((title, "bold"))
    width = widest([one_line(change.id) for change in changes])
    for change in changes:
        canary = [("  canary", "bold yellow")] if change.canary else []
        lines.add(f"  {padded(one_line(change.id), width)}  {change.a} → ", (str(change.b), style), *canary)


def _add_compared_figures(lines: Lines, figures: Sequence[tuple[str, str, str]]) -> None:
    if not figures:
        return
    names = widest([name for name, _, _ in figures])
    width = widest([cell for _, *cells in figures for cell in cells]) + 3
    lines.add()
    lines.add((f"{'':<{names}}{'A':>{width}}{'B':>{width}}", "bold"))
    for name, a, b in figures:
        lines.add((padded(name, names), "dim"), f"{a:>{width}}{b:>{width}}")
