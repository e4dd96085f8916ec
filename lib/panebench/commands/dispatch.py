"""Loads a command's module, and turns each way in which a command can end into an exit code."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from panebench.commands.call import Call
from panebench.errors import PanebenchError
from panebench.host import keys, stopping
from panebench.sandbox import choice
from panebench.text import printable


def module_of(name: str) -> ModuleType:
    """Loaded late, so that no command waits for the libraries of another."""
    return import_module(f"panebench.commands.{name}")


def collect_garbage_from_now() -> None:
    """A command starts by building values that live to its end, among which a search finds no garbage.

    So the collector is off until here, and never looks at what exists by now, not even on exit.
    """
    gc.freeze()
    gc.enable()


def _prepare_output(stream: Any) -> None:
    """Make a standard stream write each line at once, and mask the keys in all that it is given."""
    stream.reconfigure(errors="replace", line_buffering=True)
    write = stream.write
    stream.write = lambda text: write(keys.mask(text))


def exit_code_of(command: Callable[[], int]) -> int:
    for stream in (sys.stdout, sys.stderr):
        _prepare_output(stream)
    gc.disable()
    try:
        with stopping.on_signals(at_once=True):
            return command()
    except KeyboardInterrupt:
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
    finally:
        collect_garbage_from_now()


def choose_engine(call: Call) -> None:
    if call.engine:
        choice.choose(call.engine)


def start_plain(call: Call) -> int:
    """A command that needs nothing of the project but its configuration."""
    choose_engine(call)
    main = module_of(call.name).main
    collect_garbage_from_now()
    return int(main(call))
