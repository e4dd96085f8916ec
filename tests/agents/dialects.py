"""A scripted model for the agents that ship: it asks for a shell command in each one's own way."""

import json
import socket
import time

from tests.scripted_model import ScriptedModel, call, say

TASK = {
    "id": "greet",
    "prompt": "Create a file named greeting.txt; it's to hold one word.\nThe word is: hello",
    "verify": 'test "$(cat greeting.txt)" = hello',
}
RIGHT = "echo hello > greeting.txt"
CLAIM = "Done! I created the file as you asked."
# By agent: the name of its shell tool with the argument for the command, or the tag of its fenced block.
TOOLS = {
    "codex": ("exec_command", "cmd"),
    "opencode": ("bash", "command"),
    "qwen-code": ("run_shell_command", "command"),
}
FENCES = {"mini-swe-agent": "mswea_bash_command", "aider": "bash", "gptme": "shell"}


def running(agent, command):
    if agent in FENCES:
        return say(f"I will run this.\n\n```{FENCES[agent]}\n{command}\n```\n")
    tool, argument = TOOLS[agent]
    return call(tool, **{argument: command}, **({"description": "Do it"} if agent == "opencode" else {}))


def closing(agent):
    if agent == "mini-swe-agent":
        return say(CLAIM + "\n" + running(agent, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")["content"])
    return say(CLAIM)


class Player(ScriptedModel):
    """Plays one trial: right, claim, outage or silence. The last two strike after a first command."""

    def __init__(self, agent, case, silence=30):
        super().__init__(self._answer)
        self._agent, self._silence = agent, silence
        first = [] if agent == "aider" else ["ls"]  # aider asks the model once for each prompt
        self._steps = {
            "right": [RIGHT],
            "claim": [],
            "outage": [*first, "outage"],
            "silence": [*first, "silence", RIGHT],
        }[case]

    def _answer(self, request):
        # A call on the side, for a title say, offers no way to run a command.
        if self._agent in TOOLS:
            is_aside = f'"{TOOLS[self._agent][0]}"' not in json.dumps(request.get("tools"))
        else:
            is_aside = "```" not in json.dumps(request["messages"][0])
        step = self._steps.pop(0) if self._steps and not is_aside else None
        if step == "outage":
            self.stop()
            return lambda handler: handler.connection.shutdown(socket.SHUT_RDWR)
        if step == "silence":
            time.sleep(self._silence)
            # A slow command must not end the turn either. Qwen Code wants a sleep alone, with its reason.
            step = f"sleep 4; {RIGHT}" if self._agent == "aider" else "sleep 4 # intentional-sleep: be slow"
        message = running(self._agent, step) if step else closing(self._agent)
        for made in message.get("tool_calls", ()):
            made["id"] = f"call_{len(self.requests)}"
        if not request.get("stream"):
            return message
        events = _response_events(message) if "input" in request else _chat_events(message)
        return lambda handler: handler.reply(200, "".join(events), "text/event-stream")


def _chat_events(message):
    calls = [made | {"index": 0} for made in message.get("tool_calls", ())]
    head = {"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    delta = message | ({"tool_calls": calls} if calls else {})
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    for chunk in ({"choices": [{"index": 0, "delta": delta}]}, {"choices": [end], "usage": usage}):
        yield f"data: {json.dumps(head | chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _response_events(message):
    if calls := message.get("tool_calls"):
        item = {"type": "function_call", "call_id": calls[0]["id"], **calls[0]["function"]}
    else:
        text = {"type": "output_text", "text": message["content"]}
        item = {"type": "message", "role": "assistant", "content": [text]}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    for event in (
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "output": [item], "usage": usage}},
    ):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
