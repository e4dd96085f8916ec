"""A project whose commands run in the test's own process, with no engine, tmux or new Python.

The fixture `project` is one of these in every test that is not marked as slow. Use it like any `Project`:

    project.spec(task("a"), task("b", verify="false"))
    ran = project("run", *model.flags)  # or "--model", "oracle"
    assert ran.results == {"a": "PASS", "b": "FAIL"}

All of panebench runs, the gateway too, but for the engine (`fake_engine`), and tmux with the agent in its
pane (`fake_terminal`). Such a trial takes some tens of milliseconds. If only its result matters, script it,
and it takes a few:

    project.outcomes = {"a": "PASS", "b": FAULT}  # by task; the others really run
    project.outcomes = lambda trial: "PASS" if trial.side.name == "mine" else "FAIL"

An outcome is a result, `FAULT`, `FATAL`, `STOP`, a dict of a row's fields, or an exception to raise.
With outcomes, or with `project.keeps_order`, no more than `-n` trials run at once. Otherwise a trial may
start, and even end, while the one before it is graded.
`project.trials` lists the trials that were started, and `project.engine` has the images and the calls.
A model's script can call `project.interrupt()`, which is Ctrl-C. The gateway retries without waiting.

A slow test is needed for `start`, a terminal, another agent, `interrupt` in a task, attach mode, a cluster,
Docker, building an image, and Python in a snippet, which `clean_checks` uses.
"""

import copy
import dataclasses
import importlib.metadata
import os
import re
import signal
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from functools import cache, lru_cache, partial
from pathlib import Path
from unittest.mock import patch

import doit.__main__
import doit.cmd_run
import doit.plugin

import panebench.__main__
from panebench.gateway import forwarding, upstream
from panebench.host import ownership, stopping
from panebench.host.processes import all_processes
from panebench.plan.request import Request
from panebench.specs.shell import find_syntax_errors
from panebench.terminal.driver import Driver
from panebench.terminal.pane import Pane, private_server
from panebench.trials.grade import finish_without_running
from panebench.trials.trial import run_trial
from tests.fake_engine import FakeEngine
from tests.fake_terminal import FakeDriver, FakePane, fake_server
from tests.project import Project, scratch_folder

FAULT = "fault"  # an ERROR that is the fault of panebench or the machine; three in a row end the run
FATAL = "fatal"  # one that ends the run at once
STOP = "stop"  # Ctrl-C during the trial

_MAINS = {"doit": doit.__main__.main, "panebench": panebench.__main__.main}
_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR", "DOCKER_HOST")  # all that a command inherits
_syntax_errors = cache(find_syntax_errors)  # each call starts a shell
_entry_points = cache(importlib.metadata.entry_points)  # a third of a command's time, for doit's plugins
_STUB = '#!/bin/sh\necho "$0 does not run in a quick test. Mark it as slow." >&2\nexit 125\n'


class InProcessProject(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.outcomes = {}
        self.keeps_order = False
        self.trials = []
        self.engine = FakeEngine()
        # Not under tmp_path, since it holds sockets, whose paths must be short.
        self._machine = Path(tempfile.mkdtemp(prefix="panebench-test-", dir=scratch_folder()))
        for name in ("bin", "run"):
            (self._machine / name).mkdir(mode=0o700)
        for name in ("podman", "runc", "tmux"):  # so that they count as installed
            (self._machine / "bin" / name).write_text(_STUB)
            (self._machine / "bin" / name).chmod(0o755)
        self.env = {name: self.env[name] for name in _VARIABLES if name in self.env}
        self.env["PATH"] = f"{self._machine}/bin:{self.env['PATH']}"
        self.env |= {f"XDG_{kind}_HOME": f"{self._machine}/{kind}" for kind in ("CACHE", "CONFIG", "DATA")}

    def __call__(self, *arguments, program="doit"):
        with ExitStack() as stack:
            out, err = (
                stack.enter_context(tempfile.TemporaryFile("a+", errors="replace", dir=self._machine))
                for _ in range(2)
            )
            with (
                _as_new_process([program, *map(str, arguments)], self.folder, self.env),
                _redirected(out, err),
                self._stand_ins(),
            ):
                try:
                    code = _MAINS[program]()
                except SystemExit as exit:
                    code = exit.code
            out.seek(0)
            err.seek(0)
            return self.ran(code or 0, out.read(), err.read(), os.getpid())

    def start(self, *arguments, program="doit"):
        raise AssertionError("Only a slow test can start a command in the background.")

    def interrupt(self, number=signal.SIGINT):
        """Send the running command a signal, and wait until it has taken note."""
        signal.raise_signal(number)  # on this thread, as the kernel may choose any
        try:
            stopping.sleep(60)
        except KeyboardInterrupt:
            return
        raise AssertionError("The command ignored the signal.")

    def leftovers(self):
        """Return the containers and the temporary folders that the commands have left."""
        return [*self.engine.containers, *(self._machine / "run").glob(f"{ownership.current_owner()}*")]

    def close(self):
        self.engine.close()
        ownership.remove_tree(self._machine)

    @contextmanager
    def _stand_ins(self):
        replacements = {
            private_server: fake_server,
            Pane: partial(FakePane, self.engine),
            Driver: FakeDriver,
            run_trial: self._run_trial,
            # What other runs on this machine have left is out of reach.
            ownership.runtime_folder: lambda: self._machine / "run",
            all_processes: lambda *_: iter(()),
            find_syntax_errors: lambda snippets, most=1: dict(_syntax_errors(tuple(snippets), most)),
        }
        modules, keeps_order = _our_modules(), self.keeps_order or self.outcomes
        for real, fake in replacements.items():
            _replace(real.__name__, real, fake, modules)
        try:
            with (
                self.engine.in_place_of_podman(),
                patch.object(forwarding, "RETRY_WAITS", (0, 0, 0)),
                patch.object(upstream, "BACK_OFF", (0.05,)),
                patch.object(Request, "trials_overlap", False) if keeps_order else nullcontext(),
            ):
                yield
        finally:
            modules = _our_modules()  # with those that the command has loaded
            for real, fake in replacements.items():
                _replace(real.__name__, fake, real, modules)

    def _run_trial(self, trial, *arguments, **options):
        self.trials.append(trial)
        is_by_task = isinstance(self.outcomes, Mapping)
        outcome = self.outcomes.get(trial.task.id) if is_by_task else self.outcomes(trial)
        if outcome is None:
            return run_trial(trial, *arguments, **options)
        if isinstance(outcome, BaseException):
            raise outcome
        if outcome == STOP:
            self.interrupt()
            stopping.check()
        if outcome in (FAULT, FATAL):
            finished = finish_without_running(trial, "ERROR", "a scripted fault")
            return dataclasses.replace(finished, is_rig_fault=True, ends_run=outcome == FATAL)
        fields = {"result": outcome} if isinstance(outcome, str) else outcome
        reason = "as scripted" if fields["result"] in ("ERROR", "SKIP") else None
        finished = finish_without_running(trial, fields["result"], reason)
        return dataclasses.replace(finished, row=finished.row.model_copy(update=fields))


def _our_modules():
    return _our_modules_among(tuple(sys.modules))


@lru_cache(4)
def _our_modules_among(names):
    return [sys.modules[name] for name in names if name.startswith("panebench.")]


def _replace(name, old, new, modules):
    """Replace an object in each module that has defined or imported it."""
    for module in modules:
        if vars(module).get(name) is old:
            setattr(module, name, new)


@cache
def _state_of(module):
    """Return the functions that empty a module's caches, and the names of its private variables."""
    values = vars(module).values()
    resets = [value.cache_clear for value in values if callable(value) and hasattr(value, "cache_clear")]
    resets += [value.clear for value in values if isinstance(value, threading.Event)]
    private = [name for name in vars(module) if re.fullmatch("_[a-z][a-z_]*", name)]
    return resets, [name for name in private if isinstance(vars(module)[name], set | frozenset | dict | list)]


def _clear_caches_and_copy_state():
    """Return the module, name and a copy of each private variable of panebench that a command may change."""
    state = []
    for module in _our_modules():
        resets, names = _state_of(module)
        for reset in resets:
            reset()
        state += [(module, name, copy.copy(getattr(module, name))) for name in names]
    return state


@contextmanager
def _as_new_process(argv, folder, env):
    """Give a command its arguments, folder and environment, and undo what it changes in the process."""
    state, modules = _clear_caches_and_copy_state(), set(sys.modules)
    try:
        with (
            chdir(folder),
            patch.dict(os.environ, env, clear=True),
            patch.multiple(sys, argv=argv, path=sys.path.copy()),
            _finalizing(),
            patch.object(doit.plugin, "entry_points", _entry_points),
        ):
            yield
    finally:
        _clear_caches_and_copy_state()
        for module, name, value in state:
            setattr(module, name, value)
        _forget_modules_under(folder.parent, sys.modules.keys() - modules)


@contextmanager
def _finalizing():
    """Call the finalizers of panebench at the end, as the end of a process does."""
    finalize = weakref.finalize

    def register(owner, function, *arguments, **options):
        finalizer = finalize(owner, function, *arguments, **options)
        if (getattr(function, "__module__", None) or "").startswith("panebench."):
            stack.callback(finalizer)
        return finalizer

    with ExitStack() as stack, patch.object(weakref, "finalize", register):
        yield


def _forget_modules_under(folder, names):
    """Have dodo.py, and what it imports from the project, loaded anew by the next command."""
    for name in names:
        if (getattr(sys.modules[name], "__dict__", {}).get("__file__") or "").startswith(f"{folder}/"):
            # Python would miss an edit within the same second that keeps the file's size.
            Path(sys.modules.pop(name).__cached__).unlink(missing_ok=True)
    for path in [path for path in sys.path_importer_cache if path.startswith(f"{folder}/")]:
        del sys.path_importer_cache[path]


@contextmanager
def _redirected(out, err):
    """Send all output to two files, that of child processes too. The input is empty."""
    with ExitStack() as stack:
        streams = {"stdin": stack.enter_context(open(os.devnull)), "stdout": out, "stderr": err}
        for number, (name, file) in enumerate(streams.items()):
            before = os.dup(number)
            stack.callback(os.close, before)
            stack.callback(os.dup2, before, number)
            os.dup2(file.fileno(), number)
            stream = stack.enter_context(
                open(number, "w" if number else "r", encoding="utf-8", closefd=False)
            )
            stack.enter_context(patch.object(sys, name, stream))
        stack.enter_context(patch.dict(doit.cmd_run.opt_outfile, default=sys.stdout))
        yield
