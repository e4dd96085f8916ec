"""An agent's closing message in one turn. Pure."""

from collections.abc import Sequence

from panebench.model_replies import without_reasoning
from panebench.results.transcript import Reply
from panebench.terminal.turn import End, Ending, Turn
from panebench.trials.session import Skip


def last_words(replies: Sequence[Reply]) -> str:
    """Beside a conversation with tools, a call without them is the agent's own business."""
    with_tools = [reply for reply in replies if reply.tools]
    return (with_tools or replies)[-1].text


def closing_message(replies: Sequence[Reply] | None, turn: Turn, ending: Ending) -> str:
    """`replies` are this turn's, or None if we cannot read them. An agent that still works has no message."""
    if replies is None and not turn.rules.summary:
        raise Skip(
            "it checks the agent's answer, and we cannot read its model's API. Give its profile a summary"
        )
    if ending.kind is End.TIMED_OUT:
        return ""
    return without_reasoning(last_words(replies) if replies else turn.message)
