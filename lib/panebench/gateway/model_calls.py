"""Reads a stored exchange as the model's calls, each with what the agent reported back of it. Pure.

A tool's output is known only from the request that reports it, so each call is completed by a later one.
"""

import zlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from panebench.gateway.apis import find_api
from panebench.gateway.apis.api import RequestSummary
from panebench.gateway.blame import Purpose
from panebench.results.transcript import Reply, StoredCall, Tokens, ToolResult, read_exchange

NO_REPLY = Reply()  # of a call that got none


@dataclass
class ModelCall:
    """One call to the model. Its `outputs` and `feedback` are filled in from later requests."""

    number: int  # counted from 1
    reply: Reply
    outputs: list[str | None]  # of the reply's tool calls. None: the model was never told it.
    step: int = 1
    feedback: str = ""  # what else the agent told the model next, in the same step
    fault: str = ""  # why the reply is missing or broken
    aside: str | None = None  # what it was asked, if the call is on the side, as for a title
    model: str = ""
    tokens: Tokens | None = None
    asked_at: float | None = None  # in seconds since 1970
    reported_at: float | None = None  # when the agent last told the model what came of the reply
    text_output: str | None = None  # of a tool call that the agent itself took from the reply's text


@dataclass(frozen=True)
class ModelCalls:
    calls: tuple[ModelCall, ...]
    opening: RequestSummary  # the first request that is not on the side
    is_damaged: bool  # so its last calls are missing


def read_model_calls(exchange: bytes, first_calls: Sequence[int]) -> ModelCalls:
    """Read the calls in the order in which they were made. `first_calls` has each step's first number."""
    made, is_damaged = _read_requests(exchange)
    answered = {Purpose.of_request(request) for call, request, _ in made if call.reply}
    uses_tools = any(purpose.has_tools for purpose in answered)
    calls: list[ModelCall] = []
    opening: RequestSummary | None = None
    reported: set[ToolResult] = set()
    answered_step, answered_texts = 1, 0
    for call, request, texts in made:
        step = max(1, bisect_right(first_calls, call.number))
        # A request for a summary quotes the conversation, so only its lack of tools tells it apart.
        may_be_aside = uses_tools or Purpose.of_request(request).is_auxiliary(answered)
        aside = request.last_prompt if may_be_aside and not (request.tools or request.results) else None
        if (
            aside is None and texts != answered_texts
        ):  # a request that is sent again says nothing of its reply
            opening = opening or request
            # An agent that drops a denied call opens its next turn with the results from before that call.
            results = [one for one in request.results if step == answered_step or one not in reported]
            reported.update(results)
            feedback = "" if request.is_opening else request.new_text
            attach_outputs(calls, results, feedback, step, call.asked_at)
            if call.reply:
                answered_step, answered_texts = step, texts
        reply, fault = call.reply or NO_REPLY, _describe_fault(call)
        outputs: list[str | None] = [None] * len(reply.calls)
        facts = (fault, aside, request.model or "", call.tokens, call.asked_at)
        calls.append(ModelCall(call.number + 1, reply, outputs, step, "", *facts))
    return ModelCalls(tuple(calls), opening or RequestSummary(), is_damaged)


def _read_requests(exchange: bytes) -> tuple[list[tuple[StoredCall, RequestSummary, int]], bool]:
    """List the calls whose API we read, each with its request and a hash in place of that one's texts.

    Also return whether the rest of the exchange is damaged.
    """
    made, is_damaged = [], False
    try:
        for call, body, _ in read_exchange(exchange):
            if call.api and (api := find_api(call.path)):
                request = api.summarize(call.path, body)
                made.append((call, replace(request, texts=()), hash((request.texts, request.results))))
    except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error):
        is_damaged = True
    return sorted(made, key=lambda one: one[0].number), is_damaged


def _describe_fault(call: StoredCall) -> str:
    if call.reply and call.reply.unparsed:
        return f"The server could not parse the model's tool call: {call.reply.unparsed}"
    what = {
        "refused": "The server refused the request.",
        "failed": "The server failed.",
        "cancelled": "The reply was cut off." if call.reply else "The call ended before any reply.",
    }
    return f"{what.get(call.outcome, '')} {call.said}".strip()


def attach_outputs(
    calls: list[ModelCall], results: Sequence[ToolResult], feedback: str, step: int, now: float | None = None
) -> None:
    """Give the earlier calls what a request reports of them. A repeated request changes nothing."""
    answered = [call for call in calls if call.aside is None and call.reply is not NO_REPLY]
    if not answered:
        return
    for result in results:
        # With a sub-agent, other replies lie between a tool call and its result.
        by_id = [call for call in answered if result.id and any(t.id == result.id for t in call.reply.calls)]
        call = (by_id or answered)[-1]
        if not call.reply.calls:
            call.text_output, call.reported_at = result.text, call.reported_at or now
        for place, tool in enumerate(call.reply.calls):
            # Some APIs have no ids, so agents make their own.
            is_its_call = tool.id == result.id if by_id else result.name in ("", tool.name)
            if is_its_call and call.outputs[place] is None:
                call.outputs[place], call.reported_at = result.text, now
                break
    if feedback and answered[-1].step == step:
        answered[-1].feedback, answered[-1].reported_at = feedback, answered[-1].reported_at or now
