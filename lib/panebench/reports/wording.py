"""Figures in words, so that every format says them alike."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from panebench.reports import amounts
from panebench.results.record import Record, Row, Side, Summary
from panebench.text import one_line, printable

SELF_CHECK = "This is a self-check with each task's own solution. It is no model's score."
SIDES_ARE_EQUAL = "have the same files and settings, so there is nothing to compare"
OTHER_CHANGES = "These changed files were taken to be no part of the agent:"
MOST_FILES = 50  # of those, in a report. The record has all.
INTERVAL_MEANING = "The interval is about rerunning these tasks, not about other tasks."


def format_percent(rate: float) -> str:
    """Whole percent, except where that would show a few passes as none or a few failures as all."""
    return f"{rate:.0%}" if rate in (0, 1) or 0.01 <= rate <= 0.99 else f"{min(max(rate, 0.001), 0.999):.1%}"


def format_points(difference: float) -> str:
    digits = 2 if abs(difference) < 0.0005 else 1  # --decide stops just as its interval leaves 0
    return f"{difference * 100:+.{digits}f}" if difference else "0.0"


def format_interval(level: float, low: float, high: float) -> str:
    return f"{level * 100:.3g}% interval {format_points(low)} to {format_points(high)}"


def format_seconds(secs: float | None) -> str:
    return "-" if secs is None else f"{secs:.1f} s"


def parse_time(ts: str) -> datetime | None:
    """A record's time in UTC. One without a zone is taken as it stands."""
    try:
        time = datetime.fromisoformat(ts)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def format_time(ts: str) -> str:
    time = parse_time(ts)
    return f"{time:%Y-%m-%d %H:%M}" if time else one_line(ts, 40)


def caveats(record: Record, side: Side) -> list[str]:
    """What a reader must know before taking this side's pass rate for a score."""
    found = [SELF_CHECK] if side.model == "oracle" else []
    if record.replay_of:
        found.append("This is a replay of recorded replies. A trial that left the recording is a SKIP.")
    if record.interrupted:
        found.append("The run was interrupted.")
    return found


def side_name(side: Side) -> str:
    return format_side(side.name, side.agent, side.model)


def format_side(name: str, agent: str, model: str) -> str:
    """A side's own name, where that is not just its agent's."""
    lead = f"{name}: " * (name not in ("", agent, f"{agent}/{model}"))
    return one_line(lead + " · ".join(filter(None, (agent, model))))


def failure_reason(row: Row) -> str:
    """Why the trial did not pass."""
    if row.result == "PASS":
        return ""
    text = (row.verify_out or row.reason) if row.graded else (row.reason or row.verify_out)
    text = (text or "").strip("\n").rstrip() or ("out of time" if row.result == "TIMEOUT" else "")
    return f"score {row.score:.3g}: {text}" if row.score is not None and row.reward is None else text


def format_totals(summary: Summary) -> str:
    parts = [f"{summary.passes}/{summary.graded} passed"]
    if summary.timeouts:
        parts.append(f"{summary.timeouts} timed out")
    apart = [
        f"{count} {name}" for name, count in (("ERROR", summary.errors), ("SKIP", summary.skips)) if count
    ]
    if apart:
        parts.append(f"{' and '.join(apart)} not counted")
    if summary.unjudged:
        parts.append(f"{summary.unjudged} more not judged")
    return ", ".join(parts)


def format_rate(summary: Summary) -> str:
    if summary.rate is None:
        return "nothing was judged" if summary.unjudged else "nothing was graded"
    if summary.interval is None:
        return format_percent(summary.rate)
    low, high = summary.interval
    how = ", the mean of the tasks' rates" if is_reweighted(summary) else ""
    return (
        f"{format_percent(summary.rate)}{how} (95% interval {format_percent(low)} to {format_percent(high)})"
    )


def is_reweighted(summary: Summary) -> bool:
    """Return whether the pass rate differs from passes over trials, which unequal repeats can cause."""
    return summary.rate is not None and abs(summary.rate - summary.passes / summary.graded) > 1e-9


def summary_figures(summary: Summary) -> list[tuple[str, str]]:
    """The statistics beyond the pass rate, each with its name. Those with nothing to say are left out."""
    found = []
    if (k := max(summary.pass_at_k, default=1)) > 1:
        found.append((f"pass@{k}", f"{format_percent(summary.pass_at_k[k])} (any of {k} passes)"))
        found.append((f"pass^{k}", f"{format_percent(summary.pass_hat_k[k])} (all {k} pass)"))
    if summary.flaky:
        found.append(("flaky", format_names(summary.flaky, 12)))
    if summary.median_secs is not None:
        found.append(
            (
                "latency",
                f"median {format_seconds(summary.median_secs)}, p90 {format_seconds(summary.p90_secs)}",
            )
        )
    if summary.labels:
        found.append(("labels", ", ".join(f"{one_line(name)} {n}" for name, n in summary.labels.items())))
    return found + amounts.figures(summary.used, summary.spent, summary.unjudged)


def format_names(
    items: Sequence[str], most: int | None = None, quoted: Callable[[str], str] = one_line
) -> str:
    shown = ", ".join(map(quoted, items[:most]))
    return shown if most is None or len(items) <= most else f"{shown} and {len(items) - most} more"


MOST_LINES, MOST_CHARACTERS = 200, 16_000
# Those that reorder or break a line, and the bytes of a name that are no UTF-8.
_HIDDEN = re.compile("[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\udc80-\udcff]")


def reveal_hidden(text: str) -> str:
    """Printable, with each character that could disguise it written as its escape."""
    return printable(_HIDDEN.sub(_escape, text))


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code >= 0xDC80 else f"\\u{code:04x}"


def excerpt(text: str, lines: int = MOST_LINES, characters: int = MOST_CHARACTERS) -> str:
    """Printable, and with a line that says so in place of a middle that was cut."""
    text = text.strip("\n")
    if len(text) <= characters and text.count("\n") < lines:
        return reveal_hidden(text)
    head = "\n".join(text[: characters // 2].split("\n")[: lines // 2])
    tail = "\n".join(text[-(characters // 2) :].split("\n")[-(lines // 2) :])
    middle = text[len(head) : len(text) - len(tail)]
    whole_lines = middle.count("\n") - 1
    amount = f"{whole_lines:,} lines" if whole_lines > 1 else f"{len(middle):,} characters"
    return reveal_hidden(f"{head}\n[… {amount} cut …]\n{tail}")


def one_line_excerpt(text: str, width: int | None = None) -> str:
    return one_line(reveal_hidden(text), width)


def printable_name(text: str) -> str:
    """Of a file or a tool: one line, in which no character is lost from sight."""
    return reveal_hidden(text.replace("\n", "␊").replace("\t", "␉"))
