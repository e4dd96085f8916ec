"""The gate of `compare --max-drop`."""

from panebench.analysis.comparison import Comparison
from panebench.analysis.differences import Run
from panebench.values import Value


class Gate(Value):
    max_drop: float
    passed: bool
    dropped: bool
    missing: tuple[str, ...]  # graded in the baseline, and not compared


def gate(comparison: Comparison, baseline: Run, max_drop: float) -> Gate:
    graded = {row.id for row in baseline.rows if row.graded}
    missing = tuple(task for task in comparison.left_out if task in graded)
    dropped = comparison.difference is not None and -comparison.difference > max_drop
    passed = comparison.tasks > 0 and not dropped and not missing
    return Gate(max_drop=max_drop, passed=passed, dropped=dropped, missing=missing)
