"""What a run and `compare` print to the terminal: each side's table, the comparisons and the gate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from panebench.analysis import statistics
from panebench.analysis.comparison import Comparison, TaskChange
from panebench.analysis.gate import Outcome
from panebench.reports import amounts, wording
from panebench.reports.comparison_summary import ComparisonSummary
from panebench.reports.console import STYLES, Lines, Span, max_width, pad
from panebench.reports.diffs import add_diffs, diff_sides
from panebench.reports.exposure_text import describe_counts
from panebench.results.record import Record, Row, Side
from panebench.text import counted, one_line, printable

_MAX_NAME_WIDTH = 40  # one longer id must not push every other row off the screen
_LABEL_WIDTH = 12
_VERDICT_STYLES = {"better": "green", "worse": "red", "equivalent": "cyan", "inconclusive": "yellow"}
_GATE_STYLES = {"passed": "green", "failed": "red", "undecided": "yellow"}


class _TaskLine(NamedTuple):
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
    if record.ablation:  # its trials each had another file, so their pass rate is no side's
        _add_errors(lines, record.rows)
    for side in record.sides if record.rows and not record.ablation else ():
        _add_side(lines, side, record.rows_of(side))
    lines.add()
    if record.interrupted:
        lines.paragraph("The run was interrupted. These are the trials that finished.", "yellow")
    lines.add(_describe_origins(record.rows))
    if (spent := statistics.paid_spending(record.rows)) and spent.tokens.at_least is not None:
        lines.add(f"Spent: {amounts.format_spending(spent)}")
    if path is not None:
        lines.add("Record: ", (printable(str(path)), "cyan"))
    lines.print()


def _describe_origins(rows: Sequence[Row]) -> str:
    """Say how many trials were run, reused and regraded. Sides with equal keys share a trial."""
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


def _add_side(lines: Lines, side: Side, rows: Sequence[Row]) -> None:
    """Add one side's table of tasks, its ERRORs and its figures."""
    summary = statistics.summarize(rows)
    lines.title(wording.side_title(side))
    if rows:
        lines.add()
        _add_task_table(lines, rows)
        _add_errors(lines, rows)
        lines.add()
        _add_category_grid(lines, rows)
    lines.add()
    lines.paragraph(wording.format_totals(summary), "bold")
    if side.model == "oracle":
        lines.paragraph(wording.SELF_CHECK, "yellow")
    if summary.rate is not None:
        lines.hanging([("pass rate  ", "dim")], wording.format_rate(summary))
    if summary.interval:
        lines.hanging([(" " * 11, "")], wording.INTERVAL_MEANING, "dim")
    for name, text in wording.summary_figures(summary):
        lines.hanging([(f"{name:<10} ", "dim")], text)
    for number, text in enumerate(describe_counts(summary.exposure)):
        lines.hanging([(f"{'' if number else 'exposure':<10} ", "dim")], text)


def _add_task_table(lines: Lines, rows: Sequence[Row]) -> None:
    tasks = statistics.group_by_task(rows)
    repeated = len(tasks) < len(rows) or not all(row.judged for row in rows)
    result_title = "passes" if repeated else "result"
    head = _TaskLine("task", "tier", result_title, "secs", "tokens", "cost", "reason", "dim")
    entries = [head, *(_make_task_line(trials, repeated) for trials in tasks.values())]
    task, tier, result, secs, tokens, cost = (max_width(entry[at] for entry in entries) for at in range(6))
    is_priced = any(row.usage and row.usage.cost is not None for row in rows)  # else the reason gets the room
    for entry in entries:
        plain = "dim" if entry is head else ""
        lead = [
            (f"{pad(entry.task, min(task, _MAX_NAME_WIDTH))}  ", plain),
            (f"{pad(entry.tier, tier)}  ", "dim"),
            (pad(entry.result, result), entry.style),
            (f"  {entry.secs:>{secs}}  ", plain),
        ]
        if is_priced:
            lead.append((f"{entry.tokens:>{tokens}}  {entry.cost:>{cost}}  ", plain))
        lines.hanging(lead, entry.why, plain, most=3)


def _make_task_line(trials: Sequence[Row], repeated: bool) -> _TaskLine:
    """Sum up one task's trials: their result or count of passes, and their commonest reason to fail."""
    first = trials[0]
    judged = [row for row in trials if row.judged]
    graded = [row for row in judged if row.graded]
    passes = sum(row.result == "PASS" for row in graded)
    median = statistics.percentile(sorted(row.secs for row in graded), 0.5)
    reasons = []
    for row in graded or judged:
        if row.result != "PASS":
            text = wording.failure_reason(row)
            reasons.append(
                wording.short_reason(text.strip().partition("\n")[0] if row.result == "ERROR" else text)
            )
    why = Counter(reasons).most_common(1)[0][0] if reasons else ""
    result, style = str(first.result), STYLES[first.result]
    if repeated:
        others: Counter[str] = Counter(row.result for row in judged if row.result not in ("PASS", "FAIL"))
        if len(judged) < len(trials):
            others["not judged"] = len(trials) - len(judged)
        if graded or "not judged" in others:
            result, style = _passes_cell(passes, len(graded))
        if others and (graded or len(others) > 1 or "not judged" in others):
            why = f"({', '.join(f'{count} {name}' for name, count in others.items())}) {why}".rstrip()
    secs = "-" if median is None else f"{median:.1f}"
    tokens, cost = amounts.format_cells(statistics.total_spending(judged))
    return _TaskLine(one_line(first.id), one_line(first.tier), result, secs, tokens, cost, why, style)


def _add_errors(lines: Lines, rows: Sequence[Row]) -> None:
    """Add each ERROR's reason in full, since it ends with the remedy."""
    tasks: dict[str, dict[str, None]] = {}
    for row in rows:
        if row.result == "ERROR":
            tasks.setdefault(wording.failure_reason(row), {})[row.id] = None
    for reason, names in tasks.items():
        lines.add()
        lines.hanging([("ERROR", STYLES["ERROR"]), (" in ", "")], wording.format_names(list(names), 12))
        for line in printable(reason).split("\n"):
            lines.add(f"  {line}".rstrip())


def _add_category_grid(lines: Lines, rows: Sequence[Row]) -> None:
    """Add the table of passes by category and tier."""
    table = [[(one_line(title), "dim") for title in ("category", *statistics.list_tiers(rows))]]
    for category, counts in statistics.count_by_category_and_tier(rows).items():
        table.append([(one_line(category), ""), *(_passes_cell(*count) for count in counts)])
    first = max_width(line[0][0] for line in table)
    width = max_width(text for line in table for text, _ in line[1:]) + 2
    for (name, style), *cells in table:
        lines.add((pad(name, first), style), *((text.rjust(width), style) for text, style in cells))


def _passes_cell(passes: int, graded: int) -> Span:
    if not graded:
        return "-", "dim"
    return f"{passes}/{graded}", "green" if passes == graded else "yellow" if passes else "red"


def print_comparisons(comparisons: Sequence[Comparison], console: Console) -> None:
    for comparison in comparisons:
        console.line()
        print_comparison(comparison, console)


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Print what differs and the figures, and the verdict last, where the eye rests."""
    summary, lines = ComparisonSummary(comparison), Lines(console)
    lines.hanging([("A  ", "bold")], summary.a)
    lines.hanging([("B  ", "bold")], summary.b)
    if summary.files and not summary.differences:
        lines.title("What differs")
    else:
        _add_section(lines, "What differs", summary.differences or [("", "nothing that the records show")])
    diffs, left_out = diff_sides(summary.files, most_files=10, lines_left=80)
    add_diffs(lines, diffs)
    if left_out:
        lines.add((f"  {left_out} `report --html` shows more.", "dim"))
    _add_changes(lines, "Broken: B passes less often", comparison.broken, "red")
    _add_changes(lines, "Fixed: B passes more often", comparison.fixed, "green")
    _add_section(lines, "Left out", summary.left_out)
    if summary.figures:
        names = max_width(name for name, _, _ in summary.figures)
        width = max_width(cell for _, *cells in summary.figures for cell in cells) + 3
        lines.title(f"{'':<{names}}{'A':>{width}}{'B':>{width}}")
        for name, a, b in summary.figures:
            lines.add((pad(name, names), "dim"), f"{a:>{width}}{b:>{width}}")
    lines.add()
    add_labelled(lines, "Reuse", filter(None, (*summary.savings, summary.first_difference)))
    add_labelled(lines, "Exposure", (f"{side}  {text}" for side, text in summary.exposure))
    for warning in (*summary.warnings, *wording.describe_untried(summary.untried)):
        lines.hanging([("Warning".ljust(_LABEL_WIDTH), "yellow")], warning)
    add_labelled(lines, "Highest", (f"{name}: {trials}" for name, trials in summary.dearest))
    add_labelled(lines, "Pass rate" if summary.measures else "Difference", filter(None, [summary.difference]))
    add_labelled(lines, "Measures", (f"{name} is {word}: {text}" for name, word, text in summary.measures))
    add_labelled(lines, "Verdict", [summary.verdict], f"bold {_VERDICT_STYLES.get(summary.verdict, '')}")
    others = wording.describe_other_changes(comparison.other_changes)
    add_labelled(lines, "", filter(None, (summary.lead, *summary.notes, *others)))
    lines.print()


def print_gate(outcome: Outcome, console: Console) -> None:
    lines, sentences = Lines(console), list(wording.describe_gate(outcome))
    if sentences:
        sentences[0] = f"{outcome.word}: {sentences[0]}"
    add_labelled(lines, "Gate", sentences, _GATE_STYLES[outcome.word])
    lines.print()


def add_labelled(lines: Lines, label: str, sentences: Iterable[str], style: str = "") -> None:
    """Add the sentences one below the other, with the label in the margin of the first."""
    for number, sentence in enumerate(sentences):
        lines.hanging([(("" if number else label).ljust(_LABEL_WIDTH), "bold")], sentence, style)


def _add_section(lines: Lines, title: str, entries: Sequence[tuple[str, str]]) -> None:
    """Add a titled list of names with their texts, unless it is empty."""
    if entries:
        lines.title(title)
    width = max_width(name for name, _ in entries)
    for name, text in entries:
        lines.hanging([(f"  {pad(name, width)}  " if name else "  ", "dim")], text)


def _add_changes(lines: Lines, title: str, changes: Sequence[TaskChange], style: str) -> None:
    """Add a titled list of tasks with their passes on A and on B, unless it is empty."""
    if changes:
        lines.title(title)
    width = max_width(one_line(change.id) for change in changes)
    for change in changes:
        canary = [("  canary", "bold yellow")] if change.canary else []
        lines.add(f"  {pad(one_line(change.id), width)}  {change.a} → ", (str(change.b), style), *canary)
