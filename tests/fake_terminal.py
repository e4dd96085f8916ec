"""Stand-ins for tmux and for the agent in its pane, for commands that run in the test's process.

The agent is a thread. It calls the real gateway, and its tools act in a container of `fake_engine`.
Two agents exist: the built-in one's loop, and `work` of tests/small/agent.py as the project has it.
"""

import re
import shlex
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager

from panebench.builtin.chat import Chat
from panebench.builtin.loop import Loop
from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.processes import ticks_now
from panebench.sandbox.container import Container
from panebench.terminal.addresses import Address
from panebench.terminal.driver import Driver
from panebench.terminal.recording import Recording
from panebench.terminal.screen import Screen
from panebench.terminal.turn import End, Ending, Turn
from panebench.text import one_line

_NO_PID = 2**30  # above every real one, so that a signal for the agent reaches nothing
_SMALL_AGENT = "/opt/mine/agent.py"


class _Stopped(BaseException):
    """Ends an agent's thread once its turn is over."""


@contextmanager
def fake_server(folder):
    yield Address(str(folder / "tmux"), "$0", "%0", _NO_PID)


class FakePane:
    def __init__(self, engine, address):
        self.address, self._engine = address, engine
        self.recording = Recording(100, 30)
        self.is_stopped = False
        self._held = ExitStack()  # what the end of a real agent's process would release
        self.allows = None  # answers the built-in agent's questions

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_stopped = True
        self._held.close()

    def launch(self, script):
        """Set `work`, which takes a prompt and returns the closing message, by what the script would run."""
        text = script.read_text()
        self.is_builtin = _SMALL_AGENT not in text
        self.work = self._builtin_agent(text) if self.is_builtin else self._small_agent(text)
        return _NO_PID

    def _builtin_agent(self, script):
        command = re.search(r" --model .* --container .* --url .*", script)
        assert command, f"Only the built-in and the small agent run in the process, and not: {script}"
        words = shlex.split(command[0])
        model, container, url, workdir = (
            words[words.index(flag) + 1] for flag in ("--model", "--container", "--url", "--workdir")
        )
        allows = (lambda _tool: self.allows()) if "--ask" in words else None
        nudge, rescue = "--nudge" in words, "--rescue" in words
        sandbox = self._held.enter_context(closing(Container(container)))
        loop = Loop(Chat(url, model), sandbox, workdir, self.show, nudge, rescue, allows)
        return lambda message: loop.run_task(message.removeprefix(f"/ai {model} !"))

    def _small_agent(self, script):
        words = shlex.split(script)
        if not (container := self._engine.containers.get(words[words.index("--") + 1])):
            raise RigError("the agent has exited: no such container")
        env = dict(word.removeprefix("--env=").split("=", 1) for word in words if word.startswith("--env="))
        workdir, command = words[-3:-1]
        model = shlex.split(command.partition(_SMALL_AGENT)[2])[0]
        source = container.host_path(_SMALL_AGENT)
        agent = {"__name__": "agent", "__file__": str(source)}
        exec(source.read_text(), agent)

        def getoutput(command):
            self.show("tool", command)
            shell = ("sh", "-c", f"cd {shlex.quote(workdir)}; {command}")
            with tempfile.TemporaryFile("w+") as out:
                container.start(*shell, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out).wait()
                out.seek(0)
                self.show("", output := out.read().removesuffix("\n"))
            return output

        return lambda task: agent["work"](task, model, env, container.gateway, getoutput)

    def show(self, who, text):
        if self.is_stopped:
            raise _Stopped
        self.recording.add(f"{who}: {text}\n".replace("\n", "\r\n").encode(errors="replace"))

    def capture(self):
        return Screen(())

    def exit_status(self):
        return 137


class FakeDriver(Driver):
    """Hands a prompt to a `FakePane`'s agent. The turn ends with the agent's work, or at its time limit."""

    def wait_until_idle(self, *_, **__):
        return self.pane.capture()

    def send(self, text, cap):
        self._prompt, sent = text, ticks_now()
        while ticks_now() == sent:  # else what the agent starts could seem to be older than its prompt
            time.sleep(0.001)
        return Turn(self.rules, self.pane.capture(), text, cap)

    def watch(self, turn, *, approve=True, **_):
        def allows():
            turn.questions.count += 1
            return approve

        pane, start, ended = self.pane, self.clock(), threading.Event()
        pane.allows = allows
        work = stopping.run_in_background(lambda: pane.work(self._prompt))
        work.add_done_callback(lambda _: ended.set())
        try:
            while True:
                has_ended = ended.wait(0.02)
                stopping.check()
                secs = self.clock() - start - self.traffic(start).loading
                if has_ended:
                    break
                if secs > turn.cap:
                    return Ending(End.TIMED_OUT, secs)
        finally:
            pane.is_stopped = not ended.is_set()
        if not (error := work.exception()):
            turn.summary = turn.message = one_line(work.result())
            pane.show("done", turn.message)
            return Ending(End.FINISHED, secs)
        if pane.is_builtin:
            return Ending(End.FAULT, secs, self.rules.errors[0], f"error #1 │ {error}")
        return Ending(End.DIED, secs)
