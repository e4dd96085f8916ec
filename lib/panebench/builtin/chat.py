"""The built-in agent's client of the OpenAI chat API, which it calls through a gateway on loopback."""

import http.client
import json
import re
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import starmap
from typing import Any
from urllib.parse import urlsplit

from panebench.errors import RigError
from panebench.host import stopping
from panebench.model_replies import is_own_mistake, refuses_tools, without_reasoning

Message = dict[str, Any]

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_HEADERS = {"Content-Type": "application/json"}
_TOOL_TOKENS = 1024
_TEXT_TOKENS = 384  # a model too small for tools is apt to ramble
_REASONING_TOKENS = (8192, 32768)
_NAMES_RESPONSES = re.compile(r"/responses\b|\bresponses\W{1,2}(?:api|endpoint)", re.IGNORECASE)
_NAMES_THE_LIMIT = re.compile(r"max\w*[ _]tokens|context[ _](?:length|size|window)", re.IGNORECASE)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Reply:
    message: Message  # as the server sent it
    text: str  # without the reasoning
    calls: tuple[ToolCall, ...]
    reasoned: bool
    ran_out_of_tokens: bool  # the limit cut off the reasoning

    def to_history_message(self, calls: tuple[ToolCall, ...]) -> Message:
        """Return the message to send back, with only the calls that will get a result, as servers demand."""
        message = {"role": "assistant"} | self.message
        message.pop("tool_calls", None)
        if not calls:
            return message | {"content": message.get("content") or ""}
        sent = self.message.get("tool_calls") or [
            {"function": {"name": call.name, "arguments": call.arguments}} for call in calls
        ]
        with_ids = [{"type": "function", **raw, "id": call.id} for raw, call in zip(sent, calls, strict=True)]
        return message | {"tool_calls": with_ids}


def _parse_reply(body: str) -> Reply:
    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        message = choice["message"]
        calls = tuple(starmap(_parse_tool_call, enumerate(message.get("tool_calls") or ())))
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": str(content)}]
        visible = [part for part in parts if part.get("type") not in ("thinking", "reasoning")]
        written = "".join(part.get("text", "") for part in visible)
        text = without_reasoning(written)
        reasoned = (
            (text, visible) != (written, parts)
            or any(map(message.get, _REASONING_FIELDS))
            or _counts_reasoning_tokens(completion.get("usage") or {})
        )
        # Some servers show that they cut off the reasoning only by an empty reply.
        ran_out = choice.get("finish_reason") == "length" and (reasoned or not (text.strip() or calls))
        return Reply(message, text, calls, reasoned, ran_out)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise RigError(f"the server's answer is not a chat completion: {body[:200]}") from None


def _parse_tool_call(number: int, call: Message) -> ToolCall:
    arguments = call["function"].get("arguments", "")
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(call.get("id") or f"call_{number}", str(call["function"].get("name")), text)


def _counts_reasoning_tokens(usage: Message) -> bool:
    """Return whether the usage shows reasoning. OpenAI counts it apart, and Gemini only in the total."""
    total, prompt, reply = (usage.get(f"{kind}_tokens") or 0 for kind in ("total", "prompt", "completion"))
    details = usage.get("completion_tokens_details") or {}
    return bool(details.get("reasoning_tokens")) or total > prompt + reply


class ToolsRefused(Exception):
    """The server or the model has no tool calling."""


class Rejected(Exception):
    """A healthy server will not take this request, for instance because the context is too long."""


class Chat:
    def __init__(self, gateway_url: str, model: str) -> None:
        self._gateway = urlsplit(gateway_url)
        self._model = model
        self._settings: Message = {"temperature": 0.3}
        self._limit_field: str | None = "max_tokens"  # none: the server sets the limit
        self._reasoning_limit = 0  # the limit on tokens, once the model is known to reason

    def complete(self, messages: list[Message], tools: list[Message] | None) -> Reply:
        """Ask for the next reply. Retry without a setting that is refused, or with more tokens to reason."""
        request: Message = {"model": self._model, "messages": messages} | ({"tools": tools} if tools else {})
        while True:
            tokens = self._reasoning_limit or (_TOOL_TOKENS if tools else _TEXT_TOKENS)
            limit = {self._limit_field: tokens} if self._limit_field else {}
            status, body = self._post(request | self._settings | limit)
            if status != 200:
                self._handle_error(status, body, has_tools=bool(tools))
                continue
            reply = _parse_reply(body)
            higher_limits = [higher for higher in _REASONING_TOKENS if limit and higher > tokens]
            if reply.ran_out_of_tokens and higher_limits:
                self._reasoning_limit = higher_limits[0]
                continue
            if reply.reasoned:
                self._reasoning_limit = self._reasoning_limit or _REASONING_TOKENS[0]
            return reply

    def _handle_error(self, status: int, body: str, *, has_tools: bool) -> None:
        """Change the setting that the server refused, or else raise the exception that fits its error."""
        text = body
        with suppress(ValueError, LookupError, TypeError):
            if json.loads(body)["error"]["code"] == "tool_use_failed":
                text = ""  # it quotes the model, whose words could match any pattern
        refusal = f"HTTP {status}: {body[:300]}"
        if status != 500 and _NAMES_RESPONSES.search(text):
            raise RigError(
                f"{self._model} needs the Responses API, and the built-in agent speaks only Chat. "
                f"Use an agent that has it. {refusal}"
            )
        if has_tools and status != 502 and refuses_tools(text):
            raise ToolsRefused
        if status in (400, 422) and self._drop_refused_setting(text):
            return
        # The gateway passes on only those 4xx that may be the agent's fault. Its own failure is a 502.
        raise (Rejected if 400 <= status < 500 or is_own_mistake(status, body) else RigError)(refusal)

    def _drop_refused_setting(self, text: str) -> bool:
        """Drop or replace the setting that an error's text names, and return whether there was one."""
        if "max_completion_tokens" in text and self._limit_field == "max_tokens":
            self._limit_field = "max_completion_tokens"
            self._reasoning_limit = self._reasoning_limit or _REASONING_TOKENS[0]
        elif "temperature" in text and self._settings:
            self._settings = {}
        elif self._reasoning_limit and self._limit_field and _NAMES_THE_LIMIT.search(text):
            self._limit_field = None  # our limit is more than this model or its context allows
        else:
            return False
        return True

    def _post(self, request: Message) -> tuple[int, str]:
        """Send a request, and return the status and the body. A request to stop cancels it."""
        connection = http.client.HTTPConnection(self._gateway.netloc, timeout=3600)

        def send() -> tuple[int, str]:
            with closing(connection):
                path = f"{self._gateway.path}/chat/completions"
                connection.request("POST", path, json.dumps(request).encode(), _HEADERS)
                response = connection.getresponse()
                return response.status, response.read().decode(errors="replace")

        try:
            return stopping.call_interruptibly(send)
        except (OSError, http.client.HTTPException) as error:
            raise RigError(f"the gateway does not answer: {error}") from None
        except stopping.Interrupted:
            with suppress(OSError):  # or the model would go on with a reply that nobody reads
                if sock := connection.sock:
                    sock.shutdown(socket.SHUT_RDWR)
            raise
