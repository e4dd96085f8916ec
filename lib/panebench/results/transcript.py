"""What the model said in one trial. Failure labels are derived from it."""

from panebench.values import Value


class Call(Value):
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


class Reply(Value):
    text: str = ""
    calls: tuple[Call, ...] = ()
    tools: tuple[str, ...] = ()  # those on offer; none means that the agent reads actions from the text


class Transcript(Value):
    replies: tuple[Reply, ...] | None = None  # None where we cannot read the model's traffic
    screen: str = ""  # the rows that appeared in this turn, which may include the prompt's echo
    rejection: str = ""  # what the server said, if it turned the agent's last call down
