"""An ablation in words and cells, which all formats share, and as the terminal and --json give it."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.console import Console

from panebench.ablation.findings import find_ablation
from panebench.analysis.ablation_result import AblationResult, Confirmation, Effect, SectionResult
from panebench.analysis.gate import Status, evaluate_gate
from panebench.analysis.measures import AMOUNTS
from panebench.reports import measure_text, wording
from panebench.reports.console import Lines, max_width, pad
from panebench.reports.run_text import add_labelled, print_gate
from panebench.results.record import Record
from panebench.text import counted, one_line

MEANING = "Each effect is that of having the section, on average over the others' presence."
_STYLES = {"helps": "green", "hurts": "red", "no effect": "cyan", "unknown": "yellow"}
_PREDICATES = {
    "helps": ("helps", "help"),
    "hurts": ("hurts", "hurt"),
    "no effect": ("has no effect", "have no effect"),
    "unknown": ("is not settled", "are not settled"),
}
_MAX_TITLE = 40
_Quoted = Callable[[str], str]


def write_lead(found: AblationResult, quoted: _Quoted = one_line) -> str:
    """Say in one plain sentence which sections matter."""
    clauses = []
    for verdict, (of_one, of_several) in _PREDICATES.items():
        titles = [one.title for one in found.sections if one.verdict == verdict]
        if len(titles) == 1:
            clauses.append(f"“{quoted(titles[0])}” {of_one}")
        elif titles:
            count = f"all {len(titles)}" if len(titles) == len(found.sections) else str(len(titles))
            clauses.append(f"{count} sections {of_several}")
    return f"In {quoted(found.file)}, {measure_text.join_clauses(clauses)}."


def format_effect(measure: str, effect: Effect) -> str:
    """Give what having a section does to one measure, with the interval."""
    interval = measure_text.format_interval(measure, effect)
    if effect.estimate is None:
        return "no estimate" if effect.verdict == "unknown" else interval
    unit = "" if measure in AMOUNTS else " points"
    return f"{measure_text.format_effect(measure, effect.estimate)}{unit} ({interval})"


def describe_section(section: SectionResult) -> str:
    """Give a section's verdict, effects and size on one line."""
    effects = (f"{name} {format_effect(name, effect)}" for name, effect in section.measures.items())
    facts = (*effects, f"about {counted(section.tokens, 'token')}", section.untried)
    return f"{section.verdict}: {'; '.join(filter(None, facts))}"


def list_cells(found: AblationResult, quoted: _Quoted = one_line) -> list[list[str]]:
    """Return the table of sections, its head first. `quoted` makes a name safe in the format."""
    measures = dict.fromkeys(name for section in found.sections for name in section.measures)
    table = [["#", "section", "verdict", "size in tokens", *(f"effect on {quoted(m)}" for m in measures)]]
    for number, one in enumerate(found.sections, 1):
        effects = (format_effect(m, one.measures[m]) if m in one.measures else "" for m in measures)
        table.append([str(number), quoted(one.title), one.verdict, f"{one.tokens:,}", *effects])
    return table


def list_notes(found: AblationResult, quoted: _Quoted = one_line) -> Iterator[tuple[str, str]]:
    """Yield each sentence that follows the table, after a label for its kind."""
    untried: dict[str, list[str]] = {}
    for section in found.sections:
        if section.untried and section.verdict == "unknown":
            untried.setdefault(section.untried, []).append(section.title)
    for why, titles in untried.items():
        yield "Untried", f"{wording.format_names(titles, quoted=quoted)}: {why}."
    left_out: dict[str, list[str]] = {}
    for task, why in found.left_out.items():
        left_out.setdefault(why, []).append(task)
    for why, tasks in left_out.items():
        yield "Left out", f"{wording.format_names(tasks, 20, quoted)} ({quoted(why)})"
    yield from (("Shortened", text) for text in _describe_shortening(found, quoted))
    yield from (("Note", one_line(note)) for note in found.notes)
    if found.forecast:
        yield (
            "Note",
            measure_text.describe_settling(found.forecast, "more trials would give the next verdict"),
        )


def _describe_shortening(found: AblationResult, quoted: _Quoted) -> Iterator[str]:
    """Yield what the shortened file lacks, how it did against the whole one, and where it is."""
    check = found.confirmation
    if not check:
        yield "No section could be dropped, so no shortened file was written."
        return
    size = sum(one.tokens for one in found.sections if one.title in check.dropped)
    names = wording.format_names(check.dropped, quoted=quoted)
    yield f"The shortened file lacks about {counted(size, 'token')}: {names}."
    for name, result in check.measures.items() if check.pairs else ():
        figures = measure_text.describe_result(name, result)
        yield f"Against the whole one, in {counted(check.pairs, 'fresh pair')}: {quoted(name)} {figures}."
    yield _describe_outcome(check, found.shortened and quoted(found.shortened))


def _describe_outcome(check: Confirmation, path: str | None) -> str:
    if check.verdict == "safe":
        return "A loss beyond the margin is ruled out." + (f" It is in {path}" if path else "")
    if check.verdict == "worse":
        return "It is worse, so it was not written. Some of those sections may stand in for each other."
    return "A loss beyond the margin is not ruled out, so it was not written."


def print_ablation(record: Record, found: AblationResult, console: Console) -> Status:
    """Print the table, the notes and the gate of what a run of `ablate` found. Return the exit code."""
    lines = Lines(console)
    remark = f"{wording.side_title(record.sides[0])}, {counted(found.pairs, 'pair')}"
    lines.title(f"Ablation of {one_line(found.file)}", remark)
    _add_table(lines, list_cells(found, lambda text: one_line(text, _MAX_TITLE)))
    lines.paragraph(MEANING, "dim")
    lines.add()
    notes = list(list_notes(found))
    for label in dict.fromkeys(label for label, _ in notes):
        add_labelled(lines, label, (text for kind, text in notes if kind == label))
    lines.print()
    outcome = evaluate_gate(ablation=found)
    print_gate(outcome, console)
    return outcome.exit_code


def ablation_as_json(record: Record, folder: Path) -> tuple[dict[str, object], int]:
    """Return what --json prints of a record that lies in `folder`, and the exit code of its gate."""
    found = find_ablation(record, folder)
    outcome = evaluate_gate(ablation=found)
    return found.model_dump(mode="json") | {"outcome": outcome.model_dump(mode="json")}, int(
        outcome.exit_code
    )


def print_section_sizes(file: str, sizes: Sequence[tuple[str, int]], console: Console) -> None:
    """Print each section's title with its size in tokens."""
    lines = Lines(console)
    lines.title(one_line(file), counted(len(sizes), "section"))
    rows = [[str(n), one_line(title, _MAX_TITLE), f"{size:,}"] for n, (title, size) in enumerate(sizes, 1)]
    _add_table(lines, [["#", "section", "size in tokens"], *rows])
    lines.print()


def _add_table(lines: Lines, table: Sequence[Sequence[str]]) -> None:
    """Add a table under its head, with each verdict in its colour."""
    widths = [max_width(column) for column in zip(*table, strict=True)]
    for cells in table:
        texts = [
            *(f"{pad(cell, width)}  " for cell, width in zip(cells[:-1], widths, strict=False)),
            cells[-1],
        ]
        verdicts = (
            _STYLES[cell] if title == "verdict" else "" for title, cell in zip(table[0], cells, strict=True)
        )
        lines.add(*zip(texts, ["dim"] * len(cells) if cells is table[0] else verdicts, strict=True))
