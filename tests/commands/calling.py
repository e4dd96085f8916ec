"""Calls `compare` and `report` with no project."""

import io
from contextlib import redirect_stdout

from panebench.commands import compare, report
from panebench.commands.args import ReportArgs
from panebench.commands.parsing import parse


def run_compare(paths, *, as_json=False, max_drop=None):
    """Return the exit code and the output."""
    with redirect_stdout(io.StringIO()) as out:
        code = compare.main(parse("compare", list(map(str, paths)), {"json": as_json, "max_drop": max_drop}))
    return code, out.getvalue()


def run_report(paths, **flags):
    with redirect_stdout(io.StringIO()):
        return report.main(ReportArgs("report", tuple(map(str, paths)), **flags))
