"""JUnit XML: a suite for each side, with a case for each trial, and one for the verdicts and the gate."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from panebench.analysis.comparison import Comparison
from panebench.analysis.gate import Evidence, Outcome, Status, evaluate_gate
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import describe_missing_grades, paid_spending, total_spending
from panebench.reports import amounts, wording
from panebench.reports.comparison_summary import (
    compare_records,
    gate_outcome,
    gate_sentences,
    gate_word,
    summarize_comparison,
)
from panebench.results.record import Record, Result, Row, Spending, Sum
from panebench.text import one_line, printable

_ELEMENTS = {"FAIL": "failure", "TIMEOUT": "failure", "ERROR": "error", "SKIP": "skipped"}
_RESULTS: dict[Status, Result] = {Status.PASSED: "PASS", Status.FAILED: "FAIL", Status.UNDECIDED: "ERROR"}
_NOTHING = {"spent_tokens": "0", "spent_usd": "0"}


def render_junit(records: Sequence[Record]) -> str:
    runs = [
        (run, [*map(_as_judged, run.rows), *_lack(run)])
        for record in records
        for run in split_by_side(record)
    ]
    found = [one for record in records if record.decision for one in compare_records([record])]
    verdicts = [_as_row(comparison) for comparison in found]
    is_decided = records[-1].decision and len(records[-1].sides) > 1  # RECORD:SIDE has no verdict of its own
    if not is_decided and (outcome := gate_outcome(records)).reasons:
        text = _gate_text(outcome)
        verdicts.append(Row(id="gate", result=_RESULTS[outcome.exit_code], reason=text, summary=text))
    root = Element(
        "testsuites", _counts([*verdicts, *(r for _, rows in runs for r in rows)]), name="panebench"
    )
    if verdicts:
        _cases(SubElement(root, "testsuite", _counts(verdicts), name="verdicts"), "verdicts", verdicts)
    for run, rows in runs:
        _suite(root, run, rows)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _as_row(comparison: Comparison) -> Row:
    told, outcome = summarize_comparison(comparison), evaluate_gate(Evidence(comparisons=[comparison]))
    lines = [f"{told.verdict}: {told.difference}", _gate_text(outcome), *told.notes, *told.warnings]
    if told.other_changes:
        lines.append(
            f"{wording.OTHER_CHANGES} {wording.format_names(told.other_changes, wording.MOST_FILES)}"
        )
    text, is_open = "\n".join(lines), told.verdict == "inconclusive" and not outcome.exit_code
    moved = [f"{change.id}: {change.a} → {change.b}" for change in (*told.broken, *told.fixed)]
    return Row(
        id=f"{comparison.b.side} against {comparison.a.side}",
        result="SKIP" if is_open else _RESULTS[outcome.exit_code],
        reason=text,
        summary="\n".join(filter(None, (text, *moved, *told.savings, told.parting))),
    )


def _gate_text(outcome: Outcome) -> str:
    return f"Gate {gate_word(outcome)}: " + "\n".join(gate_sentences(outcome))


def _as_judged(row: Row) -> Row:
    """Return a trial that no verdict counts as a SKIP, so that the suite's counts are the verdict's."""
    if row.judged:
        return row
    return row.model_copy(update={"result": "SKIP", "reason": f"not judged: it was a {row.result}"})


def _lack(run: SideRun) -> list[Row]:
    """A CI server shows a suite of passes and skips as green, however little of it ran."""
    if run.record.decision or any(row.result not in ("PASS", "SKIP") for row in run.rows):
        return []
    few = describe_missing_grades(run.rows)
    reason = "The run was interrupted." if run.record.interrupted else few and f"The run has {few}."
    return [Row(id="(enough evidence)", result="ERROR", reason=reason)] if reason else []


def _suite(root: Element, run: SideRun, rows: Sequence[Row]) -> None:
    name = wording.side_name(run.side)
    suite = SubElement(root, "testsuite", _counts(rows), name=name)
    if time := wording.parse_time(run.record.ts):
        suite.set("timestamp", f"{time:%Y-%m-%dT%H:%M:%S}")
    if any(row.usage for row in run.rows) and (used := total_spending([r for r in run.rows if r.judged])):
        spent = paid_spending(run.rows)
        own = {"spent_tokens": _figure(spent.tokens), "spent_usd": _figure(spent.cost)} if spent else _NOTHING
        _properties(suite, _spending(used) | own)
    _cases(suite, name, rows)


def _cases(suite: Element, name: str, rows: Sequence[Row]) -> None:
    for row in rows:
        # A case keeps its name when --repeats is raised, so a CI server's history of it goes on.
        title = row.id if row.repeat == 1 else f"{row.id} #{row.repeat}"
        group = " · ".join(filter(None, (name, one_line(row.category))))
        case = SubElement(suite, "testcase", name=one_line(title), classname=group, time=_time([row]))
        if row.usage and (used := total_spending([row])):
            _properties(case, _spending(used))
        if row.result != "PASS":
            reason = wording.failure_reason(row)
            problem = SubElement(case, _ELEMENTS[row.result], message=one_line(reason, 200) or row.result)
            if row.result != "SKIP":
                problem.set("type", row.result)
            problem.text = printable(reason)
        labels = [
            f"{label}: {row.evidence[label]}" if label in row.evidence else label for label in row.labels
        ]
        if output := "\n".join(filter(None, (row.summary, *labels))):
            SubElement(case, "system-out").text = printable(output)


def _spending(used: Spending) -> dict[str, str]:
    return {
        "input_tokens": _figure(used.input_tokens),
        "output_tokens": _figure(used.output_tokens),
        "cached_tokens": _figure(used.cached_tokens),
        "cost_usd": _figure(used.cost),
    }


def _figure(found: Sum) -> str:
    return amounts.amount(found, amounts.plain)


def _properties(parent: Element, values: dict[str, str]) -> None:
    properties = SubElement(parent, "properties")
    for name, value in values.items():
        SubElement(properties, "property", name=name, value=value)


def _counts(rows: Sequence[Row]) -> dict[str, str]:
    kinds = [_ELEMENTS.get(row.result) for row in rows]
    return {
        "tests": str(len(rows)),
        "failures": str(kinds.count("failure")),
        "errors": str(kinds.count("error")),
        "skipped": str(kinds.count("skipped")),
        "time": _time(rows),
    }


def _time(rows: Sequence[Row]) -> str:
    return f"{sum(row.secs for row in rows if math.isfinite(row.secs)):.3f}"
