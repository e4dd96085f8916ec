"""Decides whether a trial can be graded. What we cannot pin on the agent or its model is an ERROR. Pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from panebench.gateway.apis.api import RequestSummary
from panebench.gateway.call import RefusalEvidence, Request
from panebench.model_replies import names_the_context, refuses_tools

_RAISE_THE_LIMIT = (
    "Raise the server's limit: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp, --max-model-len for vLLM."
)
_API_TITLES = {
    "chat": "the Chat Completions API",
    "responses": "the Responses API",
    "messages": "the Messages API",
    "gemini": "Gemini's API",
    "ollama": "Ollama's own API",
}


class Outcome(Enum):
    ANSWERED = auto()  # also with a tool call that the server could not parse
    REFUSED = auto()
    FAILED = auto()
    CANCELLED = auto()  # by the agent, or by the end of the turn


@dataclass(frozen=True)
class Purpose:
    """Enough of a request to tell the agent's conversation from an auxiliary call, as for a title."""

    has_tools: bool = False
    instructions: int = 0  # the length of the system prompt
    is_opening: bool = True

    @staticmethod
    def of_request(summary: RequestSummary) -> "Purpose":
        return Purpose(bool(summary.tools), len(summary.instructions), summary.is_opening)

    def is_auxiliary(self, others: Collection["Purpose"]) -> bool:
        """Return whether it opens a conversation without another's tools, or most of its instructions."""
        return (
            self.is_opening
            and not self.has_tools
            and any(other.has_tools or other.instructions > 2 * self.instructions for other in others)
        )


@dataclass(frozen=True)
class CallFacts:
    """What blame needs to know of one call."""

    number: int  # in the order in which the calls began
    outcome: Outcome
    message: str  # the server's error. For a cancelled call: what had gone wrong with it before.
    evidence: RefusalEvidence | None
    other_model: str  # empty if it was for the model under test
    purpose: Purpose
    request_hash: int
    prompt_hash: int  # of its last prompt
    overflow: str  # how we know that the server truncated it


def blame_so_far(calls: Sequence[CallFacts]) -> str | None:
    """Return the reason for an ERROR that no later call could undo, if there is one."""
    for call in calls:
        if call.outcome is Outcome.FAILED:
            return f"the model server failed: {call.message}"
    for call in calls:
        if call.evidence and (reason := _why_refusal_is_unproven(call)):
            return reason
    return _why_first_request_overflows([call for call in calls if not call.other_model])


def blame_at_end(model: str, calls: Sequence[CallFacts], unserved: str, probe_failure: str) -> str | None:
    """Return the reason why a finished trial is an ERROR, or None if it is the agent's to pass or fail.

    `unserved` is why a request reached no model. `probe_failure` is why the server gave us no token after
    it had left a call unanswered. Each is empty if that did not happen.
    """
    ours = [call for call in calls if not call.other_model]
    conversation = main_conversation(ours)
    if reason := blame_so_far(calls) or _why_first_request_overflows(conversation) or unserved:
        return reason
    if calls and not ours:
        other = calls[0].other_model
        return f"the agent called {other}, and never {model}. Have its profile pass {{{{model}}}} on."
    if conversation and conversation[-1].outcome is Outcome.REFUSED:
        message = conversation[-1].message
        if refuses_tools(message):
            return (
                "the agent needs tool calling, and the server offers none for this model. "
                f"Switch it on there, or use another model. It said: {message}"
            )
        if all(call.outcome is Outcome.REFUSED for call in conversation):
            hint = f" {_RAISE_THE_LIMIT}" if names_the_context(message) else ""
            return f"the model server refused every call of the agent's: {message}{hint}"
    if probe_failure:
        return f"the model server failed: it left a call unanswered, and then gave no token: {probe_failure}"
    for call in unrecovered_calls(calls):
        if call.outcome is Outcome.CANCELLED:
            return f"the model server failed, and the agent gave up waiting: {call.message}"
        if doubt := _why_refusal_is_unproven(call):
            return doubt
    return None


def _why_first_request_overflows(calls: Sequence[CallFacts]) -> str | None:
    """Look for an overflow up to the first answered call: an agent may need several tries to get one."""
    for call in calls:
        if call.overflow:
            return f"the agent's first request does not fit the context: {call.overflow}. {_RAISE_THE_LIMIT}"
        if call.outcome is Outcome.ANSWERED:
            break
    return None


def _why_refusal_is_unproven(refusal: CallFacts) -> str | None:
    """Return the reason for an ERROR, unless the evidence shows that a refusal is the agent's own."""
    if not refusal.evidence or refusal.evidence.control_failure:
        return f"the model server failed: {refusal.message} It no longer takes what it took before."
    if not refusal.evidence.is_refused_again:
        return f"the model server failed: it refused a request once, and not again. {refusal.message}"
    return None


def unrecovered_calls(calls: Sequence[CallFacts]) -> list[CallFacts]:
    """List the calls that were refused, or cancelled after an error, and never repeated with success."""
    answered = {call.request_hash: at for at, call in enumerate(calls) if call.outcome is Outcome.ANSWERED}
    return [
        call
        for at, call in enumerate(calls)
        if call.outcome in (Outcome.REFUSED, Outcome.CANCELLED)
        and call.message
        and answered.get(call.request_hash, -1) < at
    ]


def main_conversation(calls: Sequence[CallFacts]) -> list[CallFacts]:
    """Leave out the auxiliary calls. A refused prompt that is sent again without tools is not one."""
    refused = {(call.purpose, call.prompt_hash) for call in calls if call.outcome is Outcome.REFUSED}
    accepted = {call.purpose for call in calls if call.outcome is not Outcome.REFUSED}

    def is_auxiliary(call: CallFacts) -> bool:
        others = {
            purpose
            for purpose, prompt_hash in refused
            if prompt_hash != call.prompt_hash or purpose.instructions > 2 * call.purpose.instructions
        }
        return call.purpose.is_auxiliary(accepted | others)

    return [call for call in calls if not (call.purpose.is_opening and is_auxiliary(call))]


class UnservedRequests:
    """Tracks a trial's requests that no model could answer: we refused them, or the server lacks their API.

    Neither is the agent's fault. So the trial is an ERROR, unless the agent falls back on a call that works.
    """

    def __init__(self) -> None:
        self._refused: dict[int, str] = {}  # each reason, by the number that the next call gets
        self._not_found: dict[str, tuple[int, str]] = {}  # that number and the reason, by path
        self._found_paths: set[str] = set()

    def add_refusal(self, next_call: int, reason: str) -> None:
        """Record a request that the gateway did not forward. Of several in a row, the first is the cause."""
        self._refused.setdefault(next_call, f"the gateway could not serve the agent: {reason}")

    def add_call(self, request: Request, status: int, facts: CallFacts) -> None:
        """Record a call that the gateway forwarded, once it has ended."""
        if status == 200:
            self._found_paths.add(request.path)
        if status in (404, 405) and facts.outcome is Outcome.REFUSED and not facts.other_model:
            self._not_found[request.path] = facts.number + 1, _describe_missing_api(request, facts.message)

    def reason(self, calls: Sequence[CallFacts]) -> str:
        """Return why the trial is an ERROR, or "" if the agent's conversation went on after each of them.

        A later call that was cancelled counts too, since we check at the end that the server was at work.
        """
        conversation = main_conversation([call for call in calls if not call.other_model])
        accepted = [call for call in conversation if call.outcome in (Outcome.ANSWERED, Outcome.CANCELLED)]
        last_accepted = accepted[-1].number if accepted else -1
        missing = [entry for path, entry in self._not_found.items() if path not in self._found_paths]
        later = [entry for entry in (*self._refused.items(), *missing) if entry[0] > last_accepted]
        return min(later, default=(0, ""))[1]


def _describe_missing_api(request: Request, message: str) -> str:
    api = _API_TITLES.get(request.api.NAME if request.api else "", f"the route /{request.path}")
    model = f" for {request.summary.model}" if request.summary.model else ""
    return (
        f"the agent needs {api}, and the model server does not offer it{model}. Check --url and --model, "
        f"or use a server that has it, or a proxy that translates, such as LiteLLM. It said: {message}"
    )
