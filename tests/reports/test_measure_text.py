import pytest

from panebench.analysis.verdicts import MeasureResult
from panebench.reports.measure_text import _write_clause


@pytest.mark.parametrize(
    ("interval", "words"),
    [
        ((-0.2, 0.01), "from 20 points lower to 1 point higher"),
        ((0, 0.11), "from unchanged to 11 points higher"),
        ((-0.005, 0.0001), "from 0.5 points lower to unchanged"),
    ],
)
def test_an_interval_with_an_end_at_zero_or_one_reads_well(interval, words):
    result = MeasureResult.model_construct(estimate=0.0, interval=interval, proven=None)
    assert _write_clause("pass", result, str) == f"pass rate may be anywhere {words}"
