"""JUnit XML: a suite for each side, with a case for each trial, and one for the verdicts and the gate."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from panebench.ablation.findings import find_ablation
from panebench.analysis.comparison import Comparison
from panebench.analysis.gate import Outcome, Status, evaluate_gate
from panebench.analysis.sides import SideRun, split_by_side
from panebench.analysis.statistics import describe_missing_grades, paid_spending, total_spending
from panebench.reports import ablation_text, amounts, wording
from panebench.reports.comparison_summary import ComparisonSummary, compare_records, gate_outcome
from panebench.results.record import Record, Result, Row, Sum
from panebench.suite_output import without_progress
from panebench.text import one_line, printable

_ELEMENTS = {"FAIL": "failure", "TIMEOUT": "failure", "ERROR": "error", "SKIP": "skipped"}
_RESULTS: dict[Status, Result] = {Status.PASSED: "PASS", Status.FAILED: "FAIL", Status.UNDECIDED: "ERROR"}


def render_junit(records: Sequence[Record]) -> str:
    comparisons = [one for record in records if record.decision for one in compare_records([record])]
    verdicts = [_verdict_as_row(comparison) for comparison in comparisons]
    verdicts += [row for record in records if record.ablation for row in _sections_as_rows(record)]
    is_decided = records[-1].decision and len(records[-1].sides) > 1  # RECORD:SIDE has no verdict of its own
    if not is_decided and (outcome := gate_outcome(records)).reasons:
        text = _format_gate(outcome)
        verdicts.append(Row(id="gate", result=_RESULTS[outcome.exit_code], reason=text, summary=text))
    runs = [run for record in records if not record.ablation for run in split_by_side(record)]
    sides = [(run, _rows_to_report(run)) for run in runs]
    all_rows = [*verdicts, *(row for _, rows in sides for row in rows)]
    root = Element("testsuites", _count_attributes(all_rows), name="panebench")
    if verdicts:
        _add_suite(root, "verdicts", verdicts, {})
    for run, rows in sides:
        suite = _add_suite(root, wording.side_title(run.side), rows, _side_properties(run.rows))
        if time := wording.parse_time(run.record.ts):
            suite.set("timestamp", f"{time:%Y-%m-%dT%H:%M:%S}")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _verdict_as_row(comparison: Comparison) -> Row:
    """Turn a verdict of --decide into a row, to be shown as a test case. An open one is a SKIP."""
    summary, outcome = ComparisonSummary(comparison), evaluate_gate(comparisons=[comparison])
    lines = [f"{summary.verdict}: {summary.lead}", f"Pass rate: {summary.difference}"]
    lines += [f"{name} is {verdict}: {text}" for name, verdict, text in summary.measures]
    lines += [_format_gate(outcome), *summary.notes]
    lines += [f"{side}: {line}" for side, line in summary.exposure]
    lines += wording.describe_untried(summary.untried)
    text = "\n".join([*lines, *summary.warnings, *wording.describe_other_changes(comparison.other_changes)])
    is_open = summary.verdict == "inconclusive" and not outcome.exit_code
    moved = [f"{change.id}: {change.a} → {change.b}" for change in (*comparison.broken, *comparison.fixed)]
    return Row(
        id=f"{comparison.b.side} against {comparison.a.side}",
        result="SKIP" if is_open else _RESULTS[outcome.exit_code],
        reason=text,
        summary="\n".join(filter(None, (text, *moved, *summary.savings, summary.first_difference))),
    )


def _sections_as_rows(record: Record) -> Iterator[Row]:
    """Turn each section of an ablation into a row. One with no verdict is a SKIP, and none fails."""
    found = find_ablation(record)
    for section in found.sections:
        text = ablation_text.describe_section(section)
        result: Result = "SKIP" if section.verdict == "unknown" else "PASS"
        yield Row(id=f"{found.file}: {section.title}", result=result, reason=text, summary=text)


def _format_gate(outcome: Outcome) -> str:
    return f"Gate {outcome.word}: " + "\n".join(wording.describe_gate(outcome))


def _rows_to_report(run: SideRun) -> list[Row]:
    """Return a side's rows, with those that no verdict counts as SKIPs, and an ERROR if too little ran."""
    rows = []
    for row in run.rows:
        as_skip = {"result": "SKIP", "reason": f"not judged: it was a {row.result}"}
        rows.append(row if row.judged else row.model_copy(update=as_skip))
    # A CI server shows a suite of passes and skips as green, however little of it ran.
    if not run.record.decision and all(row.result in ("PASS", "SKIP") for row in run.rows):
        few = describe_missing_grades(run.rows)
        if run.record.interrupted or few:
            reason = "The run was interrupted." if run.record.interrupted else f"The run has {few}."
            rows.append(Row(id="(enough evidence)", result="ERROR", reason=reason))
    return rows


def _add_suite(root: Element, name: str, rows: Sequence[Row], properties: dict[str, str]) -> Element:
    suite = SubElement(root, "testsuite", _count_attributes(rows), name=name)
    _add_properties(suite, properties)
    for row in rows:
        # A case keeps its name when --repeats is raised, so a CI server's history of it goes on.
        title = one_line(row.id if row.repeat == 1 else f"{row.id} #{row.repeat}")
        group = " · ".join(filter(None, (name, one_line(row.category))))
        case = SubElement(suite, "testcase", name=title, classname=group, time=_total_seconds([row]))
        _add_properties(case, _spending_properties([row]) if row.usage else {})
        if row.result != "PASS":
            message = wording.short_reason(wording.failure_reason(row))
            problem = SubElement(case, _ELEMENTS[row.result], message=message or row.result)
            if row.result != "SKIP":
                problem.set("type", row.result)
            problem.text = printable(wording.failure_reason(row, without_progress))
        labels = [f"{one}: {row.evidence[one]}" if one in row.evidence else one for one in row.labels]
        if output := "\n".join(filter(None, (row.summary, *labels))):
            SubElement(case, "system-out").text = printable(output)
    return suite


def _side_properties(rows: Sequence[Row]) -> dict[str, str]:
    """Return the tokens and cost of a side's judged trials, and what this run paid for the side."""
    used = _spending_properties([row for row in rows if row.judged])
    if not (used and any(row.usage for row in rows)):
        return {}
    if spent := paid_spending(rows):
        return used | {"spent_tokens": _format_sum(spent.tokens), "spent_usd": _format_sum(spent.cost)}
    return used | {"spent_tokens": "0", "spent_usd": "0"}


def _spending_properties(rows: Sequence[Row]) -> dict[str, str]:
    if not (used := total_spending(rows)):
        return {}
    tokens = {name: getattr(used, name) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    return {name: _format_sum(found) for name, found in (tokens | {"cost_usd": used.cost}).items()}


def _format_sum(found: Sum) -> str:
    """Give a sum as plain digits, for a program to read."""
    return amounts.format_sum(found, lambda number: f"{number:.12f}".rstrip("0").rstrip("."), "at least ")


def _add_properties(parent: Element, values: dict[str, str]) -> None:
    if values:
        properties = SubElement(parent, "properties")
        for name, value in values.items():
            SubElement(properties, "property", name=name, value=value)


def _count_attributes(rows: Sequence[Row]) -> dict[str, str]:
    """Return the attributes that count a suite's cases and add up their time."""
    kinds = [_ELEMENTS.get(row.result) for row in rows]
    failures, errors, skipped = (str(kinds.count(kind)) for kind in ("failure", "error", "skipped"))
    time = _total_seconds(rows)
    return {"tests": str(len(rows)), "failures": failures, "errors": errors, "skipped": skipped, "time": time}


def _total_seconds(rows: Sequence[Row]) -> str:
    return f"{sum(row.secs for row in rows if math.isfinite(row.secs)):.3f}"
