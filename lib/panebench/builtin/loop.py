"""The tool loop: ask the model, execute its calls, and send it the results."""

from collections.abc import Callable
from dataclasses import dataclass, field

from panebench.builtin import tools
from panebench.builtin.chat import Chat, Message, Rejected, Reply, ToolCall, ToolsRefused
from panebench.errors import RigError
from panebench.sandbox.container import Container

MAX_STEPS = 10
MAX_TEXT_STEPS = 5  # a model too small for tools seldom recovers later

_WITH_TOOLS = (
    "You do tasks on a Linux machine, in the directory {workdir}. Use your tools to really do each part. "
    "When all of it is done, reply with one short sentence and no tool call."
)
_WITH_TEXT = (
    "You do tasks on a Linux machine, in the directory {workdir}, by writing shell commands. "
    "Reply with one fenced sh block and nothing else. I run it and show you the result. "
    "When the task is done, reply with one short sentence and no block."
)
_NEXT = "If the task is done, say so with no block. If not, give the next sh block."
# A small model follows a format from examples far better than from a description.
_EXAMPLE = [
    {
        "role": "user",
        "content": "Write a Python script year.py that prints the year. Save what it prints to y.txt.",
    },
    {
        "role": "assistant",
        "content": "```sh\ncat > year.py <<'EOF'\nimport time\nprint(time.strftime(\"%Y\"))\nEOF\n"
        "python3 year.py > y.txt\n```",
    },
    {"role": "user", "content": f"Result:\n[exit status 0]\n{_NEXT}"},
    {"role": "assistant", "content": "Done."},
    {"role": "user", "content": "Save the date to now.txt, then copy it to /tmp."},
    {"role": "assistant", "content": "```sh\ndate > now.txt\ncp now.txt /tmp\n```"},
    {"role": "user", "content": f"Result:\n[exit status 0]\n{_NEXT}"},
    {"role": "assistant", "content": "Done."},
]
_DENIED = "The user denied this, so it was not carried out."
_INTERRUPTED = "The user interrupted this."
_NUDGE = "Check the task again: {task}\nIf any part of it has not really been carried out, do that part now."


@dataclass
class Loop:
    chat: Chat
    container: Container
    workdir: str
    show: Callable[[str, str], None]  # puts a label and a text on the screen
    nudge: bool = False
    rescue: bool = False
    confirm: Callable[[str], bool] | None = None  # asks the user whether a tool may run
    history: list[Message] = field(default_factory=list)
    use_tools: bool = True
    shows_example: bool = True

    def run_task(self, task: str) -> str:
        """Work on a task, and return the closing message. A failed server or engine is a RigError."""
        self.history.append({"role": "user", "content": task})
        nudged = not self.nudge
        calls_by_step: list[object] = []
        steps = 0
        while steps < (MAX_STEPS if self.use_tools else MAX_TEXT_STEPS):
            steps += 1
            try:
                reply = self._query()
            except Rejected as error:
                self.history.clear()
                return f"Stopped: the server rejected my request. {error}"
            calls = self._find_calls(reply)
            self.history.append(reply.to_history_message(calls if self.use_tools else ()))
            if reply.text.strip():
                self.show("model", reply.text)
            if not calls and reply.ran_out_of_tokens and not reply.text.strip():
                return "Stopped: the model was still reasoning at its limit of tokens."
            if not calls and nudged:
                return reply.text.strip() or "The model said nothing."
            if not calls:
                nudged = True
                self.history.append({"role": "user", "content": _NUDGE.format(task=task)})
                self.show("nudge", self.history[-1]["content"])
                continue
            try:
                for call in calls:
                    self._execute(call)
            except RigError as error:
                self.history.clear()
                if not self.container.is_broken_from_inside(error):
                    raise
                return f"Stopped: {error}"  # a container that the model broke is the model's result
            calls_by_step.append([(call.name, call.arguments.split()) for call in calls])
            if calls_by_step[-3:] == [calls_by_step[-1]] * 3:
                return "Stopped: the model made the same call three times."
        return f"Stopped after {steps} steps."

    def record_interrupt(self) -> None:
        """Complete the history after Ctrl-C, so that it can go on. Servers refuse a call with no result."""
        replies = [at for at, message in enumerate(self.history) if message["role"] == "assistant"]
        reply, *results = self.history[replies[-1] :] if replies else [{}]
        for call in reply.get("tool_calls", [])[len(results) :]:
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": _INTERRUPTED})
        if self.history and self.history[-1]["role"] != "assistant":  # some templates need turns to alternate
            self.history.append({"role": "assistant", "content": "I was interrupted, and stopped."})

    def _query(self) -> Reply:
        """Get the model's next reply, and fall back to sh blocks if the server has no tool calling."""
        system = (_WITH_TOOLS if self.use_tools else _WITH_TEXT).format(workdir=self.workdir)
        messages = [
            {"role": "system", "content": system},
            *(_EXAMPLE if self.shows_example and not self.use_tools else []),
            *self.history,
        ]
        try:
            reply = self.chat.complete(messages, tools.SCHEMAS if self.use_tools else None)
        except ToolsRefused:
            self.use_tools = False
            self.show("note", "The server has no tool calling, so the model writes sh blocks.")
            return self._query()
        is_parroting = len(self.history) == 1 and reply.text.strip() == _EXAMPLE[-1]["content"]
        if is_parroting and self.shows_example and not self.use_tools:
            self.shows_example = False
            return self._query()
        return reply

    def _find_calls(self, reply: Reply) -> tuple[ToolCall, ...]:
        """Return the reply's tool calls, or else the one that its text holds."""
        if reply.calls and self.use_tools:
            return reply.calls
        call = None if self.use_tools else tools.find_shell_block(reply.text)
        if call is None and self.rescue:
            call = tools.find_call_in_text(reply.text)
        return (call,) if call else ()

    def _execute(self, call: ToolCall) -> None:
        """Run one tool call, if the user allows it, and add its result to the history."""
        try:
            values = tools.parse_arguments(call.name, call.arguments)
            self.show(call.name, values.get("command") or values.get("path", ""))
            if self.confirm and call.name != "read_file" and not self.confirm(call.name):
                result = _DENIED
            else:
                result = tools.execute(self.container, self.workdir, call.name, values)
        except tools.BadCall as error:
            result = str(error)
        self.show("", result)
        if self.use_tools:
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        else:
            self.history.append({"role": "user", "content": f"Result:\n{result}\n{_NEXT}"})
