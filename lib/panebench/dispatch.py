"""Runs a command's body, and turns each way in which it can end into an exit code."""

import importlib
import os
import signal
import sys
import traceback
from collections.abc import Callable

from panebench import stopping
from panebench.errors import PanebenchError
from panebench.flags import COMMANDS, Call
from panebench.text import printable


def dispatch(read_call: Callable[[], Call]) -> int:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    try:
        with stopping.on_signals(at_once=True):
            call = read_call()
            module, function = COMMANDS[call.name].body.split(":")
            return int(getattr(importlib.import_module(f"panebench.{module}"), function)(call))
    except (stopping.Interrupted, KeyboardInterrupt):
        return stopping.exit_code()
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (PanebenchError, OSError) as error:
        if stopping.requested():
            return stopping.exit_code()
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return getattr(error, "exit_code", 2)
    except Exception:
        traceback.print_exc()  # our own bug, which must not pass for a gate's 1 or bad usage's 3
        return 2
