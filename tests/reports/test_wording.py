from functools import partial

import pytest

from panebench.reports.html import render_html
from panebench.reports.markdown import render_markdown
from panebench.reports.page_data import Archive
from panebench.reports.wording import format_points
from panebench.results.store import Store
from tests.analysis.records import record_of, rows_of


def test_an_interval_that_has_just_left_zero_does_not_read_as_zero():
    assert [format_points(end) for end in (0.00033, -0.00033, 0, 0.698)] == ["+0.03", "-0.03", "0.0", "+69.8"]


@pytest.mark.parametrize(
    ("model", "fields", "caveat"),
    [
        ("oracle", {}, "This is a self-check"),
        ("m", {"replay_of": "2026-12-24T10:00:00+00:00"}, "This is a replay"),
        ("m", {"interrupted": True}, "The run was interrupted"),
    ],
)
def test_a_pass_rate_that_is_no_score_says_so_in_markdown_and_in_the_page(model, fields, caveat, tmp_path):
    archive = Archive([Store(tmp_path)], frozenset())
    for render in (render_markdown, partial(render_html, archive=archive, replays={})):
        assert caveat in render([record_of(rows_of(["P", "S"], model=model), **fields)])
        assert caveat not in render([record_of(rows_of(["P", "S"]))])
