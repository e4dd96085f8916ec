"""A trial's story as the text that `show` prints. An agent's lines are indented, so none passes for ours."""

from collections.abc import Mapping, Sequence

from panebench.analysis.statistics import total_spending
from panebench.reports import amounts, wording
from panebench.reports.console import STYLES, Lines
from panebench.reports.diffs import FileDiff, add_diffs
from panebench.reports.exposure_text import describe_row
from panebench.reports.story import Action, Divergence, Move, Rule, Step, Story, find_divergence
from panebench.reports.wording import excerpt, safe_line
from panebench.results.attempt import Finding
from panebench.results.record import Row
from panebench.suite_output import summarize_failure
from panebench.text import counted

_WIDTH = 8  # of the word that says what a text is
_INDENT = " " * (2 + _WIDTH)
_HOLDS = {True: ("holds", "green"), False: ("fails", "red"), None: ("not run", "dim")}
_KEPT = {True: ("kept", "green"), False: ("broken", "red"), None: ("unknown", "yellow")}
_MAX_LISTED = 10


def add_story(lines: Lines, story: Story, partners: Sequence[Story]) -> None:
    """Add the lines of a trial's story, and where it differs from each of the other sides' `partners`."""
    _add_header(lines, story)
    divergences = [(partner, find_divergence(story, partner)) for partner in partners]
    marks = {at.calls[0]: f"first differs from {_format_side(other.row)}" for other, at in divergences if at}
    if story.row.exposure:
        lines.title("Exposure")
        for line in describe_row(story.row):
            lines.hanging([("  ", "")], line)
    has_begun = story.row.graded or story.moves or story.appeared  # else its prompt may never have been sent
    for step in story.steps if has_begun else ():
        _add_step(lines, step, marks, len(story.steps))
        if step is not story.steps[-1]:
            _add_checks(lines, step.checks)
    for title, screen in ("On the screen", story.appeared), ("Last screen", story.last_screen):
        if screen:
            lines.title(title)
            _add_block(lines, "  │ ", screen)
    if story.files is not None:
        _add_files(lines, story.files, story.files_note)
    _add_checks(lines, story.steps[-1].checks)
    _add_rules(lines, story.rules)
    for partner, at in divergences:
        _add_divergence(lines, story, partner, at)


def add_other_trials(lines: Lines, rows: Sequence[Row]) -> None:
    lines.title("Other matching trials")
    for row in rows[:_MAX_LISTED]:
        where = f"{safe_line(wording.format_time(row.finished))}  repeat {row.repeat}  {_format_side(row)}"
        lines.add(f"  {safe_line(row.trial)}  ", (f"{row.result:<{_WIDTH}}", STYLES[row.result]), where)
    if more := len(rows[_MAX_LISTED:]):
        lines.add(f"  and {more} earlier. Narrow them with --agent, --model or --repeat.")


def _format_side(row: Row) -> str:
    return safe_line(wording.format_side(row.side, row.agent, row.model))


def _add_block(lines: Lines, lead: str, text: str) -> None:
    """Add the text with `lead` before each of its lines."""
    for line in text.split("\n"):
        lines.add((lead if line else lead.rstrip(), "dim"), line)


def _add_labelled(lines: Lines, word: str, text: str, style: str = "", *, wraps: bool = False) -> None:
    """Add the text, if there is any, with the word in its margin."""
    for number, line in enumerate(text.split("\n") if text else ()):
        lead = (f"  {'' if number else word:<{_WIDTH}}", "dim")
        if wraps or not line:
            lines.hanging([lead], line, style)
        else:
            lines.add(lead, (line, style))


def _add_header(lines: Lines, story: Story) -> None:
    row = story.row
    lines.add((safe_line(row.id), "bold"), "  ", (row.result, STYLES[row.result]), f"  {row.secs:.1f} s")
    finished = safe_line(wording.format_time(row.finished))
    lines.add(f"{_format_side(row)} · repeat {row.repeat} · {finished} UTC")
    facts = [f"trial {safe_line(row.trial)}"]
    if row.usage:
        facts.append(counted(row.usage.calls, "call"))
    if row.usage and row.usage.tokens is not None:
        facts.append(amounts.format_spending(total_spending([row])))
    if row.score is not None:
        facts.append(f"score {row.score:.3g}")
    lines.add(" · ".join([*facts, "regraded"] if row.regraded else facts))
    if row.variant:
        had = ", ".join(str(at + 1) for at in row.variant.sections) or "none"
        lines.add(f"Of the sections under ablation, it had: {had}")
    if row.result != "PASS":
        reason = (row.reason or "").split("\n")
        if story.last_screen:  # which has a section of its own, so the reason need not quote it
            reason = [line for line in reason if not line.startswith("  | ")]
        checks_said = "\n".join(map(safe_line, wording.split_reason(summarize_failure(row.verify_out))))
        _add_labelled(lines, "why", excerpt("\n".join(reason)) or checks_said, wraps=True)
    for label, evidence in row.evidence.items():
        _add_labelled(lines, "label", safe_line(f"{label}: {evidence}", 300), wraps=True)
    for gap in story.gaps:
        _add_labelled(lines, "note", gap, wraps=True)


def _add_step(lines: Lines, step: Step, marks: Mapping[int | None, str], step_count: int) -> None:
    """Add a step's prompt and its model calls. `marks` has remarks on calls, by their numbers."""
    if step.prompt:
        lines.title("Prompt" if step_count == 1 else f"Prompt {step.number}")
        for line in step.prompt.split("\n"):
            lines.hanging([("  > ", "dim")], line, "cyan")
    for move in step.moves:
        mark = marks.get(move.call, "")
        remarks = (
            "outside the conversation" if move.aside is not None else "",
            "shared reply" if move.is_lent else "",
            mark,
        )
        lines.title(f"Call {move.call}", ", ".join(filter(None, remarks)), "yellow" if mark else "dim")
        _add_move(lines, move)


def _add_move(lines: Lines, move: Move) -> None:
    """Add one model call: the reply, its tool calls, and what the agent answered."""
    if move.aside is not None:
        _add_labelled(lines, "asked", move.aside, "dim")
        _add_labelled(lines, "says", safe_line(move.text or move.fault, 200), "dim", wraps=True)
        return
    _add_labelled(lines, "thinks", move.reasoning, "dim italic", wraps=True)
    _add_labelled(lines, "says", move.text, wraps=True)
    for action in move.actions:
        _add_action(lines, action)
    if not (move.text or move.actions or move.fault):
        _add_labelled(lines, "says", "(nothing)", "dim")
    _add_labelled(lines, "fault", move.fault, "red", wraps=True)
    _add_labelled(lines, "is told", move.feedback)


def _add_action(lines: Lines, action: Action) -> None:
    label = "runs" if action.command else "calls"
    _add_labelled(lines, label, action.command or action.tool or "(no name)", "bold")
    for name, value in action.arguments:
        if "\n" not in value:
            lines.add((f"{_INDENT}{name}: ", "dim"), value)
        else:
            lines.add((f"{_INDENT}{name}:", "dim"))
            _add_block(lines, f"{_INDENT}  ", value)
    if action.output:
        _add_block(lines, f"{_INDENT}│ ", action.output)
    else:
        remark = "(no output)" if action.output == "" else "(no result reached the model)"
        lines.add((_INDENT + remark, "dim"))


def _add_files(lines: Lines, files: Sequence[FileDiff], note: str) -> None:
    lines.title("Files", "" if files or note else "none changed")
    add_diffs(lines, files)
    _add_labelled(lines, "note", note, wraps=True)


def _add_checks(lines: Lines, checks: Sequence[Finding]) -> None:
    if checks:
        lines.title("Checks")
    for check in checks:
        _add_result(lines, *_HOLDS[check.holds], check.check, check.found)


def _add_rules(lines: Lines, rules: Sequence[Rule]) -> None:
    if rules:
        lines.title("Rules")
    for rule in rules:
        title = f"{rule.name} ({rule.check})" if rule.check else rule.name
        _add_result(lines, *_KEPT[rule.holds], title, rule.found)


def _add_result(lines: Lines, word: str, style: str, check: str, found: str) -> None:
    """Add a check or a rule, with its result in the margin and what it found below."""
    first, *rest = check.split("\n")
    lines.add((f"  {word:<{_WIDTH}}", style), first)
    for line in rest:
        lines.add(_INDENT + line)
    if found:
        _add_block(lines, f"{_INDENT}│ ", found)


def _add_divergence(lines: Lines, story: Story, partner: Story, at: Divergence | None) -> None:
    """Add where this trial and its partner first differ, and each one's call there."""
    other = partner.row
    remark = f"{other.result}, trial {safe_line(other.trial)}"
    lines.title(f"Beside {_format_side(other)}", remark, STYLES[other.result])
    if at is None:
        same = story.moves and partner.moves
        lines.add("  They do not differ." if same else "  Their conversations cannot be compared.")
        return
    lines.hanging([("  ", "")], f"They first differ at call {at.calls[0] or at.calls[1]}: {at.difference}.")
    for title, one, call in zip(("This trial", "The other"), (story, partner), at.calls, strict=True):
        move = next((move for move in one.moves if move.call == call), None)
        lines.add((f"  {title}, call {call}:" if move else f"  {title} made no further call.", "bold"))
        if move:
            _add_move(lines, move)
