"""A scripted model for the agents that ship: it asks for a shell command in each one's own way."""

import json
import re
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import astuple
from functools import cache

from panebench.agents.agent import load_agent
from panebench.agents.profile_files import shipped_names
from panebench.gateway.apis import APIS
from panebench.gateway.shell_tool import find_shell_tool
from tests.scripted_apis import ScriptedApis
from tests.scripted_model import say
from tests.scripted_wire import Said

RIGHT = "echo hello > greeting.txt"
CLAIM = "Done! I created the file as you asked."
LATE = "I have thought it over."  # words that take a Reciter a minute
AGENTS = [name for name in shipped_names() if load_agent(name).profile.install]


def shell_tool(agent, request):
    """Return the request's way to run a command, or None for a call on the side, as for a title."""
    api = next(api for api in APIS if request.api == api.NAME)
    return find_shell_tool(request, api.summarize(request.path, request), _shell(agent))


def reply(agent, request, command, words=CLAIM):
    """Return the message that runs the command or, with none, ends the turn with those words."""
    tool = shell_tool(agent, request)
    said = tool.running(command) if command else tool.closing(words, _shell(agent))
    return Said(said) if isinstance(said, str) else Said(calls=(astuple(said),))


@cache
def _shell(agent):
    return load_agent(agent).profile.shell


def task(number):
    """The number tells this trial's requests from those of the trials beside it."""
    return {
        "id": f"greet-{number}",
        "prompt": f"Job {number}: create greeting.txt; it's to hold one word.\nThe word is: hello",
        "verify": 'test "$(cat greeting.txt)" = hello',
    }


class Player(ScriptedApis):
    """Plays right, claim, outage or silence to each task. The last two strike after a first command.

    `case` is one of those for all tasks, or a dict of them by the tasks' numbers.
    The outage begins once `together` trials have come that far. `seen` has, for each task's id, the most
    copies of its whole prompt in one request, and `models` has every model that was asked for.
    """

    def __init__(self, agent, case, silence=30, together=1):
        super().__init__(self._answer)
        self._agent, self._silence = agent, silence
        self._outage = threading.Barrier(together, timeout=300)
        first = [] if agent == "aider" else ["ls"]  # aider asks the model once for each prompt
        self._case = case
        self._steps = {
            "right": [RIGHT],
            "claim": [],
            "outage": [*first, "outage"],
            "silence": [*first, "silence", RIGHT],
        }
        self._left = {}
        self.seen, self.models = Counter(), set()

    def _answer(self, request):
        self.models.add(request.get("model") or re.search("models/(.+):", request.path)[1])
        job = re.search(r"Job (\d+): create", body := json.dumps(request))
        if not (job and shell_tool(self._agent, request)):
            return say(CLAIM)
        own = task(job[1])
        self.seen[own["id"]] = max(self.seen[own["id"]], body.count(json.dumps(own["prompt"])[1:-1]))
        case = self._case if isinstance(self._case, str) else self._case[int(job[1])]
        steps = self._left.setdefault(own["id"], list(self._steps[case]))
        step = steps.pop(0) if steps else None
        if step == "outage":
            with suppress(threading.BrokenBarrierError):  # one that never came must not save the others
                self._outage.wait()
            self.stop()
            return lambda handler: handler.connection.shutdown(socket.SHUT_RDWR)
        if step == "silence":
            time.sleep(self._silence)
            # A slow command must not end the turn either. Qwen Code wants a sleep alone, with its reason.
            step = f"sleep 4; {RIGHT}" if self._agent == "aider" else "sleep 4 # intentional-sleep: be slow"
        return reply(self._agent, request, step)


class Reciter(ScriptedApis):
    """Answers by the request alone, so one task can be played often, and side by side.

    `parts` has, for each prompt in the order of its conversation, the commands to ask for and the closing
    words. No command may stand in a prompt or in another. Each call has a new id, as a real model's has.
    `said` has the closing words that it gave at once.
    """

    def __init__(self, agent, parts):
        super().__init__(self._answer)
        self._agent, self._parts, self.said = agent, parts, set()

    def _answer(self, request):
        body = json.dumps(request)
        prompts = [prompt for prompt in self._parts if prompt in body]
        if not (prompts and shell_tool(self._agent, request)):
            return say("A title")
        *commands, words = self._parts[prompts[-1]]
        left = [command for command in commands if command not in body]
        command = "\n".join(left if self._agent == "aider" else left[:1])  # aider asks once for each prompt
        if not command and words == LATE:
            time.sleep(60)
        elif not command:
            self.said.add(words)
        return reply(self._agent, request, command, words)
