from xml.etree import ElementTree

import pytest

from panebench.reports.amounts import format_dollars
from panebench.reports.comparison_summary import ComparisonSummary, compare_records
from panebench.reports.junit import render_junit
from panebench.reports.markdown import render_markdown
from panebench.results.record import Usage
from tests.analysis.records import record_of, rows_of
from tests.reports.test_run_text import printed, squeezed

PAID = Usage(calls=2, input_tokens=1500, output_tokens=20, cached_tokens=1000, cost=0.25)
UNPRICED = PAID.model_copy(update={"cost": None})
MIXED = rows_of({"a": "P"}, usage=PAID, cached=True) + rows_of({"b": "P"}, usage=UNPRICED)


@pytest.mark.parametrize(
    ("cost", "text"),
    [(0, "$0.00"), (0.0000451, "$0.0000451"), (0.5, "$0.50"), (0.99996, "$1.00"), (1234.567, "$1,234.57")],
)
def test_no_cost_is_rounded_to_nothing(cost, text):
    assert format_dollars(cost) == text


def test_the_table_marks_a_sum_that_lacks_a_part():
    assert {
        "a easy PASS 2.0 1,520 $0.25",
        "b easy PASS 2.0 1,520 unknown",
        "tokens 3,000 in (2,000 cached), 40 out, 4 calls",
        "cost at least $0.25 (unknown for 1 of 2 trials)",
        "this run 1,520 tokens, cost unknown; the rest came from stored trials or shared replies",
    } <= set(squeezed(printed(MIXED)))


def test_a_run_of_only_stored_trials_says_that_it_spent_no_tokens():
    shown = squeezed(printed(rows_of("P", usage=PAID, cached=True)))
    assert "this run spent no tokens; those above came from stored trials or shared replies" in shown


def test_a_side_with_only_errors_still_shows_what_it_cost():
    assert {"cost $0.25", "Spent: 1,520 tokens, $0.25"} <= set(squeezed(printed(rows_of("E", usage=PAID))))


def test_a_comparison_gives_means_since_repeats_may_differ():
    rows = rows_of(["PP"], usage=PAID) + rows_of(["P"], usage=UNPRICED, agent="other")
    assert {
        ("tokens", "3,040", "1,520"),
        ("tokens a trial", "1,520", "1,520"),
        ("cost", "$0.50", "unknown"),
        ("cost a trial", "$0.25", "unknown"),
    } <= set(ComparisonSummary(*compare_records([record_of(rows)])).figures)


def test_markdown_and_junit_give_each_task_and_the_side():
    assert "| a | easy | PASS | 1,520 | `$0.25` |" in render_markdown([record_of(MIXED)])
    root = ElementTree.fromstring(render_junit([record_of(MIXED)]))
    costs = [found.get("value") for found in root.iter("property") if found.get("name").endswith("_usd")]
    assert costs == ["at least 0.25", "unknown", "0.25", "unknown"]
