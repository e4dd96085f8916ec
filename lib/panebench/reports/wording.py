"""Figures in words, and excerpts of an agent's text that are safe to show. All formats share them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from panebench.analysis.gate import Outcome
from panebench.reports import amounts
from panebench.results.record import Record, Row, RuleCount, Side, Summary
from panebench.suite_output import MAX_NAMED, summarize_failure
from panebench.text import one_line, printable

SELF_CHECK = "This is a self-check with each task's own solution. It is no model's score."
SIDES_ARE_EQUAL = "have the same files and settings, so there is nothing to compare"
OTHER_CHANGES = "These changed files were taken to be no part of the agent:"
UNTRIED = "No trial used these, though they differ:"
MAX_OTHER_CHANGES = 50  # files in a report. The record has all.
INTERVAL_MEANING = "The interval is about rerunning these tasks, not about other tasks."
_MAX_LINES, _MAX_CHARACTERS = 200, 16_000  # of an excerpt
_MAX_WHOLE, _MAX_CELL = 450, 200  # characters of a reason: one above the first is cut to the second
_NAMES_A_TEST = re.compile(r"\n(?:FAIL|ERROR|SKIPPED|MISSING|--- FAIL|not ok|[✖●])")
# The characters that reorder or break a line, and the bytes of a name that are no UTF-8.
_HIDDEN = re.compile("[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\udc80-\udcff]")


def format_percent(rate: float) -> str:
    """Give whole percent, unless that would show a few passes as none or a few failures as all."""
    return f"{rate:.0%}" if rate in (0, 1) or 0.01 <= rate <= 0.99 else f"{min(max(rate, 0.001), 0.999):.1%}"


def format_points(difference: float) -> str:
    """Give a difference of two rates in percentage points, with its sign."""
    digits = 2 if abs(difference) < 0.0005 else 1  # --decide stops just as its interval leaves 0
    return f"{difference * 100:+.{digits}f}" if difference else "0.0"


def format_interval(level: float, low: float, high: float) -> str:
    return f"{level * 100:.3g}% interval {format_points(low)} to {format_points(high)}"


def format_seconds(secs: float | None) -> str:
    return "-" if secs is None else f"{secs:.1f} s"


def parse_time(ts: str) -> datetime | None:
    """Return a record's time in UTC. One without a zone is taken as it stands."""
    try:
        time = datetime.fromisoformat(ts)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def format_time(ts: str) -> str:
    time = parse_time(ts)
    return f"{time:%Y-%m-%d %H:%M}" if time else one_line(ts, 40)


def list_caveats(record: Record, side: Side) -> list[str]:
    """Return what a reader must know before taking this side's pass rate for a score."""
    found = [SELF_CHECK] if side.model == "oracle" else []
    if record.ablation:
        found.append("These trials are of an ablation, so each had only some sections of the file.")
    if record.replay_of:
        found.append("This is a replay. A trial that did not make the recorded requests is a SKIP.")
    if record.interrupted:
        found.append("The run was interrupted.")
    return found


def side_title(side: Side) -> str:
    return format_side(side.name, side.agent, side.model)


def format_side(name: str, agent: str, model: str) -> str:
    """Give a side's agent and model, after its own name if that says more."""
    lead = "" if name in ("", agent, f"{agent}/{model}") else f"{name}: "
    return one_line(lead + " · ".join(filter(None, (agent, model))))


def failure_reason(row: Row, shorten: Callable[[str], str] = summarize_failure) -> str:
    """Return why the trial did not pass, or "" if it did. `shorten` is applied to its checks' output."""
    if row.result == "PASS":
        return ""
    text = (shorten(row.verify_out) or row.reason) if row.graded else (row.reason or row.verify_out)
    text = (text or "").strip("\n").rstrip() or ("out of time" if row.result == "TIMEOUT" else "")
    return f"score {row.score:.3g}: {text}" if row.score is not None and row.reward is None else text


def split_reason(reason: str) -> list[str]:
    """Return a reason as short lines for a table: one for each test that it names, or else just one."""
    if _NAMES_A_TEST.search(reason) and reason.count("\n") <= MAX_NAMED + 4:
        return [one_line(line, _MAX_CELL) for line in reason.split("\n") if line.strip()]
    line, half = one_line(reason), _MAX_CELL // 2
    return [line if len(line) <= _MAX_WHOLE else f"{line[:half]} … {line[3 - half :]}"]


def short_reason(reason: str) -> str:
    """Return a reason as one short line."""
    headline, *tests = split_reason(reason)
    return one_line(f"{headline}: {'; '.join(tests)}", _MAX_CELL) if tests else headline


def format_totals(summary: Summary) -> str:
    parts = [f"{summary.passes}/{summary.graded} passed"]
    if summary.timeouts:
        parts.append(f"{summary.timeouts} timed out")
    ungraded = {"ERROR": summary.errors, "SKIP": summary.skips}
    if apart := [f"{count} {name}" for name, count in ungraded.items() if count]:
        parts.append(f"{' and '.join(apart)} not counted")
    if summary.unjudged:
        parts.append(f"{summary.unjudged} more not judged")
    return ", ".join(parts)


def format_rate(summary: Summary) -> str:
    if summary.rate is None:
        return "nothing was judged" if summary.unjudged else "nothing was graded"
    if summary.interval is None:
        return format_percent(summary.rate)
    low, high = map(format_percent, summary.interval)
    how = ", the mean of the tasks' rates" if is_reweighted(summary) else ""
    return f"{format_percent(summary.rate)}{how} (95% interval {low} to {high})"


def is_reweighted(summary: Summary) -> bool:
    """Return whether the pass rate differs from passes over trials, which unequal repeats can cause."""
    return summary.rate is not None and abs(summary.rate - summary.passes / summary.graded) > 1e-9


def summary_figures(summary: Summary) -> list[tuple[str, str]]:
    """Return the name and text of each statistic beyond the pass rate that has something to say."""
    found = []
    if (k := max(summary.pass_at_k, default=1)) > 1:
        found.append((f"pass@{k}", f"{format_percent(summary.pass_at_k[k])} (any of {k} passes)"))
        found.append((f"pass^{k}", f"{format_percent(summary.pass_hat_k[k])} (all {k} pass)"))
    if summary.score is not None:
        found.append(("score", f"mean {format_percent(summary.score)}"))
    if summary.rules:
        found.append(("rules", _format_rules(summary.rules)))
    if summary.flaky:
        found.append(("flaky", format_names(summary.flaky, 12)))
    if summary.median_secs is not None:
        median, p90 = format_seconds(summary.median_secs), format_seconds(summary.p90_secs)
        found.append(("latency", f"median {median}, p90 {p90}"))
    if summary.labels:
        found.append(("labels", ", ".join(f"{one_line(name)} {n}" for name, n in summary.labels.items())))
    return found + amounts.spending_figures(summary.used, summary.spent, summary.unjudged)


def _format_rules(counts: Mapping[str, RuleCount]) -> str:
    """Say how often each rule was kept, as in "ran-tests kept in 3 of 5 (1 unknown)"."""
    parts = []
    for name, count in counts.items():
        unknown = f" ({count.unknown} unknown)" if count.unknown else ""
        parts.append(f"{one_line(name)} kept in {count.kept} of {count.trials}{unknown}")
    return ", ".join(parts)


def format_names(
    names: Sequence[str], most: int | None = None, quoted: Callable[[str], str] = one_line
) -> str:
    """List the first `most` names, each made safe by `quoted`, and count the rest."""
    shown = ", ".join(map(quoted, names[:most]))
    return shown if most is None or len(names) <= most else f"{shown} and {len(names) - most} more"


def describe_gate(outcome: Outcome, quoted: Callable[[str], str] = one_line) -> Iterator[str]:
    """Yield a sentence for each of the gate's reasons. `quoted` makes a name safe in the format."""
    for reason in outcome.reasons:
        side = f"({quoted(reason.side)})" if reason.side else ""
        names = format_names(reason.names, most=20, quoted=quoted)
        yield " ".join(filter(None, (side, reason.text, names)))


def describe_other_changes(files: Sequence[str], quoted: Callable[[str], str] = one_line) -> list[str]:
    """Return a sentence that names the changed files outside the agent, or none if there are none."""
    return [f"{OTHER_CHANGES} {format_names(files, MAX_OTHER_CHANGES, quoted)}"] if files else []


def describe_untried(names: Sequence[str], quoted: Callable[[str], str] = one_line) -> list[str]:
    """Return a sentence that names the changes that did not reach the model, or none if all did."""
    return [f"{UNTRIED} {format_names(names, 10, quoted)}"] if names else []


def reveal_hidden(text: str) -> str:
    """Make the text printable, and write each character that could disguise it as its escape."""
    return printable(_HIDDEN.sub(_escape_character, text))


def _escape_character(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code >= 0xDC80 else f"\\u{code:04x}"


def excerpt(text: str) -> str:
    """Make the text printable. If it is long, replace its middle with a line that says how much was cut."""
    text = text.strip("\n")
    if len(text) <= _MAX_CHARACTERS and text.count("\n") < _MAX_LINES:
        return reveal_hidden(text)
    head = "\n".join(text[: _MAX_CHARACTERS // 2].split("\n")[: _MAX_LINES // 2])
    tail = "\n".join(text[-(_MAX_CHARACTERS // 2) :].split("\n")[-(_MAX_LINES // 2) :])
    middle = text[len(head) : len(text) - len(tail)]
    whole_lines = middle.count("\n") - 1
    amount = f"{whole_lines:,} lines" if whole_lines > 1 else f"{len(middle):,} characters"
    return reveal_hidden(f"{head}\n[… {amount} cut …]\n{tail}")


def safe_line(text: str, width: int | None = None) -> str:
    """Put untrusted text on one printable line, cut to `width`."""
    return one_line(reveal_hidden(text), width)


def safe_name(text: str) -> str:
    """Put the name of a file or a tool on one line, with every character visible."""
    return reveal_hidden(text.replace("\n", "␊").replace("\t", "␉"))
