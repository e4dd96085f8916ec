"""The log of `--debug`: writes what panebench's modules give to `logging` into a file, without keys.

To log a command line, pass its words as a list. The values of its environment variables are then left out.
"""

import logging
import os
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from panebench.host import keys
from panebench.host.user_folders import USER_FOLDERS
from panebench.text import one_line, printable, without_passwords

_LONGEST_LINE = 1000
_VARIABLE_VALUE = re.compile(r"\A(--(?:env|build-arg)=[^=]*=).*", re.DOTALL)
_trial = ContextVar("trial", default="-")
_log = logging.getLogger("panebench")


def log_file(kind: str) -> Path:
    """Return the path of this process's log of a kind, in a folder that only this user can read."""
    folder = USER_FOLDERS.user_cache_path / "logs"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{kind}-{time.strftime('%Y%m%d')}-{os.getpid()}.log"


@contextmanager
def for_trial(name: str) -> Iterator[None]:
    """Name this trial in each line that the block logs. A new thread needs a copy of the context for that."""
    token = _trial.set(name)
    try:
        yield
    finally:
        _trial.reset(token)


@contextmanager
def enabled() -> Iterator[None]:
    """Write the log while the block runs, and add the traceback of an exception that ends it."""
    path = log_file("debug")
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(_Formatter())
    print(f"Debug log: {path}", file=sys.stderr)
    _log.addHandler(handler)
    _log.setLevel(logging.DEBUG)
    try:
        yield
    except Exception:
        _log.debug("the command failed", exc_info=True)
        raise
    finally:
        _log.setLevel(logging.NOTSET)
        _log.removeHandler(handler)
        handler.close()


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Format a record as its time, trial and module, and its message as one line with keys masked."""
        values = tuple(_format_command(v) if isinstance(v, list) else v for v in record.args or ())
        lines = [str(record.msg) % values]
        if record.exc_info:
            lines.append(self.formatException(record.exc_info))
        message, *traceback = (without_passwords(keys.mask(line)) for line in lines)
        prefix = f"{self.formatTime(record)} [{_trial.get()}] {record.name.removeprefix('panebench.')}"
        return "\n".join([one_line(f"{prefix}: {message}", _LONGEST_LINE), *map(printable, traceback)])


def _format_command(words: list[str]) -> str:
    """Join a command's words for a shell, without the values of its variables, which may be secrets."""
    return shlex.join(_VARIABLE_VALUE.sub(r"\1...", keys.mask(word)) for word in words)
