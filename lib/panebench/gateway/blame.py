"""Whether a trial can be graded. What we cannot pin on the agent or its model is an ERROR. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from panebench.gateway.apis.api import RequestSummary
from panebench.gateway.call import Evidence, Request
from panebench.model_replies import names_the_context, refuses_tools

RAISE_THE_LIMIT = (
    "Raise the server's limit: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp, --max-model-len for vLLM."
)


class Outcome(Enum):
    ANSWERED = auto()  # also with a tool call that the server could not parse
    REFUSED = auto()
    FAILED = auto()
    CANCELLED = auto()  # by the agent, or by the end of the turn


@dataclass(frozen=True)
class Purpose:
    """Enough of a request to tell the agent's conversation from a call on the side."""

    has_tools: bool = False
    instructions: int = 0  # the length of the system prompt
    is_opening: bool = True

    @staticmethod
    def of_request(asked: RequestSummary) -> "Purpose":
        return Purpose(bool(asked.tools), len(asked.instructions), asked.is_opening)

    def is_auxiliary(self, others: Collection["Purpose"]) -> bool:
        """Such as for a title: a new conversation, without the agent's tools or most of its instructions."""
        return (
            self.is_opening
            and not self.has_tools
            and any(other.has_tools or other.instructions > 2 * self.instructions for other in others)
        )


@dataclass(frozen=True)
class Note:
    """One call."""

    outcome: Outcome
    said: str = ""  # by the server. For a cancelled call: what had gone wrong with it before.
    evidence: Evidence | None = None
    other_model: str = ""  # unless it was for the model under test
    purpose: Purpose = Purpose()
    request: int = 0  # a hash of the whole
    prompt: int = 0  # a hash of its last prompt
    overflow: str = ""  # how we know that the server cut it


@dataclass(frozen=True)
class Seen:
    """All that the gateway knows of a trial."""

    model: str
    calls: Sequence[Note]
    is_over: bool = False  # until then, only what no later call could mend is a fault
    lost_relay: bool = False
    silence: str = ""  # why the server did not give one token, if a call was left unanswered at the end
    was_absent: bool = False  # the agent gave up a call while we were suspended
    unserved: str = ""  # why a request reached no model, if the agent did not fall back from it


def blame(seen: Seen) -> str | None:
    """The reason for an ERROR, or None if the trial is the agent's to pass or fail."""
    calls = seen.calls
    if seen.lost_relay:
        return "the relay from the container to the gateway died, so the agent could not reach its model."
    if seen.was_absent:
        return "the agent gave up a call to its model while the run was suspended."
    if failed := next((call for call in calls if call.outcome is Outcome.FAILED), None):
        return f"the model server failed: {failed.said}"
    if doubt := next(filter(None, (_doubt(call) for call in calls if call.evidence)), None):
        return doubt
    ours = [call for call in calls if not call.other_model]
    for first in _opening(ours) + (_opening(conversation(ours)) if seen.is_over else []):
        if first.overflow:
            return f"the agent's first request does not fit the context: {first.overflow}. {RAISE_THE_LIMIT}"
    return _in_hindsight(seen, ours) if seen.is_over else None


def _opening(calls: Sequence[Note]) -> list[Note]:
    """Up to the first that was answered: an agent may need several tries at its first request."""
    end = next((at for at, call in enumerate(calls) if call.outcome is Outcome.ANSWERED), len(calls))
    return list(calls[: end + 1])


def _doubt(refusal: Note) -> str | None:
    if not refusal.evidence or refusal.evidence.silence:
        return f"the model server failed: {refusal.said} It no longer takes what it took before."
    if not refusal.evidence.is_refused_again:
        return f"the model server failed: it refused a request once, and not again. {refusal.said}"
    return None


def _in_hindsight(seen: Seen, ours: Sequence[Note]) -> str | None:
    if seen.unserved:
        return seen.unserved
    if seen.calls and not ours:
        return (
            f"the agent called {seen.calls[0].other_model}, and never {seen.model}. "
            "Have its profile pass {{model}} on."
        )
    talk = conversation(ours)
    if talk and talk[-1].outcome is Outcome.REFUSED and refuses_tools(talk[-1].said):
        return (
            "the agent needs tool calling, and the server offers none for this model. "
            f"Switch it on there, or use another model. It said: {talk[-1].said}"
        )
    if talk and all(call.outcome is Outcome.REFUSED for call in talk):
        hint = f" {RAISE_THE_LIMIT}" if names_the_context(talk[-1].said) else ""
        return f"the model server refused every call of the agent's: {talk[-1].said}{hint}"
    if seen.silence:
        return f"the model server failed: it left a call unanswered, and then gave no token: {seen.silence}"
    for call in unmended(seen.calls):
        if call.outcome is Outcome.CANCELLED:
            return f"the model server failed, and the agent gave up waiting: {call.said}"
        if doubt := _doubt(call):
            return doubt
    return None


def unmended(calls: Sequence[Note]) -> list[Note]:
    """The calls that met trouble, but for those that the agent made again and got an answer to."""
    answered = {call.request: at for at, call in enumerate(calls) if call.outcome is Outcome.ANSWERED}
    return [
        call
        for at, call in enumerate(calls)
        if call.outcome in (Outcome.REFUSED, Outcome.CANCELLED)
        and call.said
        and answered.get(call.request, -1) < at
    ]


def conversation(calls: Sequence[Note]) -> list[Note]:
    """Without the calls on the side. A refused prompt that is sent again without tools is not one."""
    refused = {(call.purpose, call.prompt) for call in calls if call.outcome is Outcome.REFUSED}
    taken = {call.purpose for call in calls if call.outcome is not Outcome.REFUSED}

    def is_aside(call: Note) -> bool:
        others = {
            purpose
            for purpose, prompt in refused
            if prompt != call.prompt or purpose.instructions > 2 * call.purpose.instructions
        }
        return call.purpose.is_auxiliary(taken | others)

    return [call for call in calls if not (call.purpose.is_opening and is_aside(call))]


_NO_ROUTE = (404, 405)
_TITLES = {
    "chat": "the Chat Completions API",
    "responses": "the Responses API",
    "messages": "the Messages API",
    "gemini": "Gemini's API",
    "ollama": "Ollama's own API",
}


class Unserved:
    """For one trial. Calls are numbered in the order in which they arrive."""

    def __init__(self) -> None:
        self._refused: list[tuple[int, str]] = []  # each with the number that the next call gets
        self._not_found: dict[str, tuple[int, str]] = {}  # likewise, by path
        self._found: set[str] = set()
        self._calls: list[tuple[int, Note]] = []

    def add_refusal(self, next_call: int, reason: str) -> None:
        """Record a request that the gateway did not forward."""
        if not self._refused or self._refused[-1][0] != next_call:  # the first one is the cause
            self._refused.append((next_call, f"the gateway could not serve the agent: {reason}"))

    def add_call(self, number: int, request: Request, status: int, note: Note, *, generates: bool) -> None:
        """Record a call that the gateway forwarded, once it has ended."""
        if status == 200:
            self._found.add(request.path)
        if note.other_model:
            return
        if generates:
            self._calls.append((number, note))
        if status in _NO_ROUTE and note.outcome is Outcome.REFUSED:
            self._not_found[request.path] = number + 1, _missing_api(request, note.said)

    def reason(self) -> str:
        """Return why the trial is an ERROR, or "" if the agent's conversation went on after each of them.

        A later call that was cancelled counts too, since `blame` checks that the server was working on it.
        """
        talk = conversation([note for _, note in self._calls])
        taken = {note for note in talk if note.outcome in (Outcome.ANSWERED, Outcome.CANCELLED)}
        last_taken = max((number for number, note in self._calls if note in taken), default=-1)
        missing = [entry for path, entry in self._not_found.items() if path not in self._found]
        unmended = [entry for entry in (*self._refused, *missing) if entry[0] > last_taken]
        return min(unmended, default=(0, ""))[1]


def _missing_api(request: Request, said: str) -> str:
    api = _TITLES.get(request.api.NAME if request.api else "", f"the route /{request.path}")
    model = f" for {request.asked.model}" if request.asked.model else ""
    return (
        f"the agent needs {api}, and the model server does not offer it{model}. Check --url and --model, "
        f"or use a server that has it, or a proxy that translates, such as LiteLLM. It said: {said}"
    )
