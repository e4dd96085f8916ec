"""`timed_run.py FILE ARGUMENTS…` is `panebench ARGUMENTS…`, and notes in FILE when a trial's steps ran.

It imports nothing of the benchmarks, so that the Python of another checkout can run it.
"""

import json
import sys
import time
from collections import defaultdict
from functools import wraps
from pathlib import Path

from panebench.__main__ import main
from panebench.results.store import Store
from panebench.sandbox import cli
from panebench.terminal.driver import Driver
from panebench.terminal.pane import Pane
from panebench.trials.launched_session import LaunchedSession
from panebench.trials.launcher import Launcher

_TIMED = {
    "session": (LaunchedSession, "__init__"),
    "launch": (Pane, "launch"),
    "idle": (Driver, "wait_until_idle"),
    "send": (Driver, "send"),
    "press": (Pane, "press"),
    "watch": (Driver, "watch"),
    "store": (Store, "put"),
    "close": (Launcher, "close"),
    "engine": (cli, "start"),
}


def run(path: Path) -> None:
    """Write the start and the end of each call in `_TIMED`, and this process's CPU time at those moments."""
    calls = defaultdict(list)

    def timed(name, function):
        @wraps(function)
        def call(*arguments, **options):
            start = time.time(), time.process_time()
            try:
                return function(*arguments, **options)
            finally:
                calls[name].append([start, (time.time(), time.process_time())])

        return call

    for name, (owner, attribute) in _TIMED.items():
        setattr(owner, attribute, timed(name, getattr(owner, attribute)))
    try:
        main()
    finally:
        path.write_text(json.dumps(calls))


if __name__ == "__main__":
    run(Path(sys.argv.pop(1)))
