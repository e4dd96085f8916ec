"""Sets the stand-in up as a hack-house user has theirs: a client in a tmux window, an agent, a container."""

import hashlib
import json
import re
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from panebench.agents.profile_files import SHIPPED
from panebench.sandbox import cli
from tests.hack_house.cmd_chat.cases import Case
from tests.private_tmux import PrivateTmux
from tests.project import wait_for

HERE = Path(__file__).parent
DRIVING = "⛧ DRIVING the shell — Esc to release"


def says(name, text):
    return {"op": "say", "name": name, "text": text}


def thinks(name, on=True):
    return {"op": "thinking", "name": name, "on": on}


def sets(**fields):
    return {"op": "set", **fields}


class House:
    """The model's name is this house's own unless given, as several houses can be alive at once."""

    def __init__(self, container, *, later=False, size=(100, 30), model=None, under_shell=False):
        self.container, self.model = container, model or f"q{secrets.token_hex(3)}.5:3b"
        self.tmux = PrivateTmux()
        self.folder, self.agent, self._cases = self.tmux.folder, None, {}
        self.flags = ("--tmux-socket", self.tmux.socket, "--container", container, "--model", self.model)
        self._client = [sys.executable, "-B", HERE / "client.py", self.folder, *["later"] * later]
        self._size, self._under_shell = size, under_shell

    def __enter__(self):
        try:
            if self._under_shell:
                self.tmux.window("sh", "-i", size=self._size)
                self.tmux("send-keys", "-t", "hh-house:2", " ".join(map(str, self._client)), "Enter")
            else:
                self.tmux.window(*self._client, size=self._size)
            wait_for(lambda: "┌ message" in self.tmux.screen())
            self.start_agent()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.agent:
            self.agent.kill()
            self.agent.wait()
        self.tmux.__exit__()

    def start_agent(self):
        shell = [*cli.command_line(), "exec", "-i", self.container, "sh"]
        command = [sys.executable, "-B", "-m", "cmd_chat.agent", self.folder, "--model", self.model]
        self.agent = subprocess.Popen([*command, "--", *shell], cwd=HERE, process_group=0)
        wait_for(self._is_online)

    def stop_agent(self):
        self.agent.kill()
        self.agent.wait()
        wait_for(lambda: not self._is_online())

    def _is_online(self):
        return re.search(f"││ [◆•] {re.escape(self.model[:17])}", self.tmux.screen())

    @contextmanager
    def member(self, name):
        """Another member, who never speaks, and has no process on this machine."""
        before = self.members
        with socket.socket(socket.AF_UNIX) as room:
            room.connect(str(self.folder / "room"))
            room.sendall(json.dumps({"op": "join", "name": name}).encode() + b"\n")
            wait_for(lambda: self.members > before)
            yield room

    @property
    def members(self):
        return len(re.findall("││ [◆•] ", self.tmux.screen()))

    def tell(self, *messages, until):
        """Send messages to the client, and wait for that text to show."""
        with socket.socket(socket.AF_UNIX) as room:
            room.connect(str(self.folder / "room"))
            room.sendall("".join(json.dumps(message) + "\n" for message in messages).encode())
        wait_for(lambda: until in self.tmux.screen())

    def task(self, name, prompt="do {}", *, arrives=None, spec=None, **switches):
        """A task that passes if the agent's tool got its prompt intact. `{}` marks the case in the prompt."""
        self._cases[name] = Case(**switches)._asdict()
        (self.folder / "cases.json").write_text(json.dumps(self._cases))
        prompt, arrives = (text.replace("{}", f"case-{name}") for text in (prompt, arrives or prompt))
        digest = hashlib.sha256(arrives.encode()).hexdigest()
        verify = f'test "$(sha256sum < out.txt)" = "{digest}  -"'
        return {"id": name, "prompt": prompt, "wipe": ["out.txt"], "verify": verify} | (spec or {})

    def log(self, name):
        path = self.folder / f"{name}.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def received(self):
        """Each line that was submitted, less the part that addresses the agent."""
        return [line.removeprefix(f"/ai {self.model} !") for line in self.log("received")]


def hurried(project, **seconds):
    """The flag for the shipped profile with other waits."""
    text = re.sub(rf"(?m)^(?:{'|'.join(seconds)}):.*\n", "", (SHIPPED / "hack-house.yaml").read_text())
    waits = "".join(f"{name}: {value}\n" for name, value in seconds.items())
    return "--agent", project.write("hack-house.yaml", text + waits)
