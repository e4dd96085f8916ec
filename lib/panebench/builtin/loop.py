"""The tool loop: ask the model, carry out its calls, and tell it what happened."""

from collections.abc import Callable
from dataclasses import dataclass, field

from panebench.builtin import tools
from panebench.builtin.chat import Answer, Chat, Message, Rejected, ToolCall, ToolsRefused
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
# A small model keeps to a form that it has seen itself use, and not to one that it was told of.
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
    show: Callable[[str, str], None]  # who, text
    nudge: bool = False
    rescue: bool = False
    allows: Callable[[str], bool] | None = None  # asks the user about a tool
    history: list[Message] = field(default_factory=list)
    use_tools: bool = True
    shows_example: bool = True

    def work(self, task: str) -> str:
        """The closing message. A failure of the model server or of the engine is raised."""
        self.history.append({"role": "user", "content": task})
        nudged = not self.nudge
        made: list[object] = []
        steps = 0
        while steps < (MAX_STEPS if self.use_tools else MAX_TEXT_STEPS):
            steps += 1
            try:
                answer = self._ask()
            except Rejected as error:
                self.history.clear()
                return f"Stopped: the server rejected my request. {error}"
            calls = self._calls(answer)
            self.history.append(answer.to_send_back(calls if self.use_tools else ()))
            if answer.text.strip():
                self.show("model", answer.text)
            if not calls and answer.lacked_room and not answer.text.strip():
                return "Stopped: the model was still reasoning at its limit of tokens."
            if not calls and nudged:
                return answer.text.strip() or "The model said nothing."
            if not calls:
                nudged = True
                self._tell(_NUDGE.format(task=task), "nudge")
                continue
            try:
                for call in calls:
                    self._carry_out(call)
            except RigError as error:
                return self._wrecked(error)
            made.append([(call.name, call.arguments.split()) for call in calls])
            if made[-3:] == [made[-1]] * 3:
                return "Stopped: the model made the same call three times."
        return f"Stopped after {steps} steps."

    def note_interrupt(self) -> None:
        """Keeps the conversation fit to go on: servers refuse a call with no result."""
        replies = [at for at, message in enumerate(self.history) if message["role"] == "assistant"]
        reply, *results = self.history[replies[-1] :] if replies else [{}]
        for call in reply.get("tool_calls", [])[len(results) :]:
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": _INTERRUPTED})
        if self.history and self.history[-1]["role"] != "assistant":  # some templates demand turns
            self.history.append({"role": "assistant", "content": "I was interrupted, and stopped."})

    def _ask(self) -> Answer:
        system = (_WITH_TOOLS if self.use_tools else _WITH_TEXT).format(workdir=self.workdir)
        messages = [
            {"role": "system", "content": system},
            *(_EXAMPLE if self.shows_example and not self.use_tools else []),
            *self.history,
        ]
        try:
            answer = self.chat.complete(messages, tools.SCHEMAS if self.use_tools else None)
        except ToolsRefused:
            self.use_tools = False
            self.show("note", "The server has no tool calling, so the model writes sh blocks.")
            return self._ask()
        is_parroting = len(self.history) == 1 and answer.text.strip() == _EXAMPLE[-1]["content"]
        if is_parroting and self.shows_example and not self.use_tools:
            self.shows_example = False
            return self._ask()
        return answer

    def _calls(self, answer: Answer) -> tuple[ToolCall, ...]:
        if answer.calls and self.use_tools:
            return answer.calls
        call = None if self.use_tools else tools.fenced(answer.text)
        if call is None and self.rescue:
            call = tools.rescued(answer.text)
        return (call,) if call else ()

    def _tell(self, text: str, who: str) -> None:
        self.show(who, text)
        self.history.append({"role": "user", "content": text})

    def _carry_out(self, call: ToolCall) -> None:
        try:
            values = tools.parse(call.name, call.arguments)
            self.show(call.name, values.get("command") or values.get("path", ""))
            if self.allows and call.name != "read_file" and not self.allows(call.name):
                result = _DENIED
            else:
                result = tools.carry_out(self.container, self.workdir, call.name, values)
        except tools.BadCall as error:
            result = str(error)
        self.show("", result)
        if self.use_tools:
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        else:
            self.history.append({"role": "user", "content": f"Result:\n{result}\n{_NEXT}"})

    def _wrecked(self, error: RigError) -> str:
        """A container that the model broke is the model's result. Any other failure is the rig's."""
        self.history.clear()
        if self.container.is_broken_from_inside(error):
            return f"Stopped: {error}"
        raise error
