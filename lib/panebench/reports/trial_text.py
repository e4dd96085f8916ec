"""A story as text. Each line of an agent's is indented, so none can pass for one of ours."""

from collections.abc import Mapping, Sequence

from panebench.analysis.statistics import total_spending
from panebench.reports import amounts, wording
from panebench.reports.console import STYLES, Lines
from panebench.reports.diffs import FileDiff
from panebench.reports.story import Action, Checked, Divergence, Move, Step, Story, find_divergence
from panebench.reports.wording import excerpt, one_line_excerpt
from panebench.results.record import Row
from panebench.text import counted

_WIDTH = 8  # of the word that says what a text is
_SIGNS = {"+": "green", "-": "red", " ": "", "\\": "dim"}
_HOLDS = {True: ("holds", "green"), False: ("fails", "red"), None: ("not run", "dim")}
_MOST_LISTED = 10


def add_story(lines: Lines, story: Story, partners: Sequence[Story]) -> None:
    _head(lines, story)
    partings = [(partner, find_divergence(story, partner)) for partner in partners]
    marks = {at.calls[0]: f"parts from {_side(other.row)}" for other, at in partings if at and at.calls[0]}
    has_begun = story.row.graded or story.moves or story.appeared  # else its prompt may never have been sent
    for step in story.steps if has_begun else ():
        _step(lines, step, marks, among=len(story.steps))
        if step is not story.steps[-1]:
            _checks(lines, step.checks)
    for title, screen in ("On the screen", story.appeared), ("Last screen", story.last_screen):
        if screen:
            _title(lines, title)
            _block(lines, "  │ ", screen)
    if story.files is not None:
        _files(lines, story.files, story.files_note)
    _checks(lines, story.steps[-1].checks)
    for partner, at in partings:
        _parting(lines, story, partner, at)


def add_other_trials(lines: Lines, rows: Sequence[Row]) -> None:
    _title(lines, "Other trials that fit")
    for row in rows[:_MOST_LISTED]:
        where = f"{one_line_excerpt(wording.format_time(row.finished))}  repeat {row.repeat}  {_side(row)}"
        lines.add(
            f"  {one_line_excerpt(row.trial)}  ", (f"{row.result:<{_WIDTH}}", STYLES[row.result]), where
        )
    if more := len(rows[_MOST_LISTED:]):
        lines.add(f"  and {more} earlier. Narrow them with --agent, --model or --repeat.")


def _side(row: Row) -> str:
    return one_line_excerpt(wording.format_side(row.side, row.agent, row.model))


def _title(lines: Lines, title: str, remark: str = "", style: str = "dim") -> None:
    lines.add()
    lines.add((title, "bold"), *([(f"  {remark}", style)] if remark else []))


def _block(lines: Lines, lead: str, text: str, style: str = "") -> None:
    for line in text.split("\n"):
        lines.add((lead if line else lead.rstrip(), "dim"), (line, style))


def _entry(lines: Lines, word: str, text: str, style: str = "", *, wraps: bool = False) -> None:
    for number, line in enumerate(text.split("\n") if text else ()):
        lead = (f"  {'' if number else word:<{_WIDTH}}", "dim")
        if wraps or not line:
            lines.hanging([lead], line, style)
        else:
            lines.add(lead, (line, style))


def _head(lines: Lines, story: Story) -> None:
    row = story.row
    lines.add(
        (one_line_excerpt(row.id), "bold"), "  ", (row.result, STYLES[row.result]), f"  {row.secs:.1f} s"
    )
    lines.add(
        f"{_side(row)} · repeat {row.repeat} · {one_line_excerpt(wording.format_time(row.finished))} UTC"
    )
    facts = [f"trial {one_line_excerpt(row.trial)}"]
    if row.usage:
        facts.append(counted(row.usage.calls, "call"))
    if row.usage and row.usage.tokens is not None:
        facts.append(amounts.format_spending(total_spending([row])))
    facts += [f"score {row.score:.3g}"] if row.score is not None else []
    lines.add(" · ".join(facts + ["regraded"] * row.regraded))
    if row.result != "PASS":
        # The screen that a reason quotes has a section of its own.
        reason = [
            one for one in (row.reason or "").split("\n") if not (story.last_screen and one[:4] == "  | ")
        ]
        _entry(lines, "why", excerpt("\n".join(reason)) or one_line_excerpt(row.verify_out, 300), wraps=True)
    for label, evidence in row.evidence.items():
        _entry(lines, "label", one_line_excerpt(f"{label}: {evidence}", 300), wraps=True)
    for gap in story.gaps:
        _entry(lines, "note", gap, wraps=True)


def _step(lines: Lines, step: Step, marks: Mapping[int, str], *, among: int) -> None:
    if step.prompt:
        _title(lines, "Prompt" if among == 1 else f"Prompt {step.number}")
        for line in step.prompt.split("\n"):
            lines.hanging([("  > ", "dim")], line, "cyan")
    for move in step.moves:
        remarks = ["on the side"] * (move.aside is not None) + ["lent"] * move.is_lent
        remarks += [marks[move.call]] if move.call in marks else []
        _title(lines, f"Call {move.call}", ", ".join(remarks), "yellow" if move.call in marks else "dim")
        _move(lines, move)


def _move(lines: Lines, move: Move) -> None:
    if move.aside is not None:
        _entry(lines, "asked", move.aside, "dim")
        _entry(lines, "says", one_line_excerpt(move.text or move.trouble, 200), "dim", wraps=True)
        return
    _entry(lines, "thinks", move.reasoning, "dim italic", wraps=True)
    _entry(lines, "says", move.text, wraps=True)
    for action in move.actions:
        _action(lines, action)
    if not (move.text or move.actions or move.trouble):
        _entry(lines, "says", "(nothing)", "dim")
    _entry(lines, "fault", move.trouble, "red", wraps=True)
    _entry(lines, "is told", move.feedback)


def _action(lines: Lines, action: Action) -> None:
    _entry(lines, "runs" if action.command else "calls", action.command or action.tool or "(no name)", "bold")
    indent = " " * (2 + _WIDTH)
    for name, value in action.arguments:
        if "\n" not in value:
            lines.add((f"{indent}{name}: ", "dim"), value)
        else:
            lines.add((f"{indent}{name}:", "dim"))
            _block(lines, f"{indent}  ", value)
    if action.output:
        _block(lines, f"{indent}│ ", action.output)
    else:
        lines.add(
            (indent + ("(no output)" if action.output == "" else "(no result reached the model)"), "dim")
        )


def _files(lines: Lines, files: Sequence[FileDiff], note: str) -> None:
    _title(lines, "Files", "" if files or note else "none changed")
    for file in files:
        lines.add(
            f"  {file.kind:<{_WIDTH}}", (file.path, "bold"), *[(f"  ({file.note})", "dim")] * bool(file.note)
        )
        for hunk in file.hunks:
            lines.add((f"    {hunk.header}", "cyan"))
            for sign, line in hunk.lines:
                lines.add((f"    {sign}{line}", _SIGNS[sign]))
        if file.cut_lines:
            lines.add((f"    [… {file.cut_lines:,} lines cut …]", "dim"))
    _entry(lines, "note", note, wraps=True)


def _checks(lines: Lines, checks: Sequence[Checked]) -> None:
    if checks:
        _title(lines, "Checks")
    for check in checks:
        word, style = _HOLDS[check.holds]
        first, *rest = check.check.split("\n")
        lines.add((f"  {word:<{_WIDTH}}", style), first)
        for line in rest:
            lines.add(" " * (2 + _WIDTH) + line)
        if check.found:
            _block(lines, " " * (2 + _WIDTH) + "│ ", check.found)


def _parting(lines: Lines, story: Story, partner: Story, at: Divergence | None) -> None:
    other = partner.row
    _title(
        lines,
        f"Beside {_side(other)}",
        f"{other.result}, trial {one_line_excerpt(other.trial)}",
        STYLES[other.result],
    )
    if at is None:
        same = story.moves and partner.moves
        lines.add("  They did not part." if same else "  Their conversations cannot be compared.")
        return
    lines.hanging([("  ", "")], f"They part at call {at.calls[0] or at.calls[1]}: {at.difference}.")
    for title, one, call in zip(("This trial", "The other"), (story, partner), at.calls, strict=True):
        move = next((move for move in one.moves if move.call == call), None)
        lines.add((f"  {title}, call {call}:" if move else f"  {title} made no further call.", "bold"))
        if move:
            _move(lines, move)
