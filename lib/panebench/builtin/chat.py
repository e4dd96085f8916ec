"""Calls the chat API, through a gateway on loopback."""

import http.client
import json
import re
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from panebench.errors import RigError
from panebench.host import stopping
from panebench.model_replies import is_own_mistake, refuses_tools, without_reasoning

Message = dict[str, Any]

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Answer:
    message: Message  # as it came
    text: str  # without the reasoning
    calls: tuple[ToolCall, ...]
    reasoned: bool
    is_cut: bool  # by the limit on tokens

    @property
    def lacked_room(self) -> bool:
        """Some servers give no sign of reasoning but a reply that is cut before it began."""
        return self.is_cut and (self.reasoned or not (self.text.strip() or self.calls))

    def to_send_back(self, calls: tuple[ToolCall, ...]) -> Message:
        """The message as it came, with just the calls that will get a result, as servers demand."""
        message = {"role": "assistant"} | {
            name: value for name, value in self.message.items() if name != "tool_calls"
        }
        if not calls:
            return message | {"content": message.get("content") or ""}
        given = self.message.get("tool_calls") or [
            {"function": {"name": call.name, "arguments": call.arguments}} for call in calls
        ]
        whole = [{"type": "function", **came, "id": call.id} for came, call in zip(given, calls, strict=True)]
        return message | {"tool_calls": whole}


def parse(body: str) -> Answer:
    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        message = choice["message"]
        calls = tuple(_call(number, call) for number, call in enumerate(message.get("tool_calls") or ()))
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [{"text": str(content)}]
        spoken = [part for part in parts if part.get("type") not in ("thinking", "reasoning")]
        written = "".join(part.get("text", "") for part in spoken)
        text = without_reasoning(written)
        reasoned = (
            (text, spoken) != (written, parts)
            or any(map(message.get, _REASONING_FIELDS))
            or _has_unseen_tokens(completion.get("usage") or {})
        )
        return Answer(message, text, calls, reasoned, choice.get("finish_reason") == "length")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise RigError(f"the server's answer is not a chat completion: {body[:200]}") from None


def _call(number: int, call: Message) -> ToolCall:
    arguments = call["function"].get("arguments", "")
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(call.get("id") or f"call_{number}", str(call["function"].get("name")), text)


def _has_unseen_tokens(usage: Message) -> bool:
    """OpenAI counts reasoning apart. Gemini adds it only to the total."""
    total, prompt, reply = (usage.get(f"{kind}_tokens") or 0 for kind in ("total", "prompt", "completion"))
    return (
        bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")) or total > prompt + reply
    )


_TOKENS = 1024
_TEXT_TOKENS = 384  # a model too small for tools is apt to ramble
_REASONING_TOKENS = (8192, 32768)
_NAMES_RESPONSES = re.compile(r"/responses\b|\bresponses\W{1,2}(?:api|endpoint)", re.IGNORECASE)
_NAMES_THE_LIMIT = re.compile(r"max\w*[ _]tokens|context[ _](?:length|size|window)", re.IGNORECASE)


class ToolsRefused(Exception):
    """The server or the model has no tool calling."""


class Rejected(Exception):
    """The server is well, and will not take this request: the context is too long, say."""


class Chat:
    def __init__(self, gateway_url: str, model: str) -> None:
        self._gateway = urlsplit(gateway_url)
        self._model = model
        self._settings: Message = {"temperature": 0.3}
        self._limit_field: str | None = "max_tokens"  # none: the server sets the limit
        self._room = 0  # the limit, once the model is known to reason

    def complete(self, messages: list[Message], tools: list[Message] | None) -> Answer:
        request: Message = {"model": self._model, "messages": messages} | ({"tools": tools} if tools else {})
        while True:
            tokens = self._room or (_TOKENS if tools else _TEXT_TOKENS)
            limit = {self._limit_field: tokens} if self._limit_field else {}
            status, body = self._post(request | self._settings | limit)
            if status != 200:
                self._give_way(status, body, has_tools=bool(tools))
                continue
            answer = parse(body)
            more = [room for room in _REASONING_TOKENS if limit and room > tokens]
            if answer.lacked_room and more:
                self._room = more[0]
                continue
            if answer.reasoned:
                self._room = self._room or _REASONING_TOKENS[0]
            return answer

    def _give_way(self, status: int, body: str, *, has_tools: bool) -> None:
        """Change the setting that the server refused, or else raise."""
        said, refusal = _servers_words(body), f"HTTP {status}: {body[:300]}"
        if status != 500 and _NAMES_RESPONSES.search(said):
            raise RigError(
                f"{self._model} needs the Responses API, and the built-in agent speaks only Chat. "
                f"Use an agent that has it. {refusal}"
            )
        if has_tools and status != 502 and refuses_tools(said):
            raise ToolsRefused
        if status in (400, 422) and self._change_setting(said):
            return
        # The gateway has judged each 4xx that it passes on. Its own failure is a 502.
        raise (Rejected if 400 <= status < 500 or is_own_mistake(status, body) else RigError)(refusal)

    def _change_setting(self, said: str) -> bool:
        if "max_completion_tokens" in said and self._limit_field == "max_tokens":
            self._limit_field, self._room = "max_completion_tokens", self._room or _REASONING_TOKENS[0]
        elif "temperature" in said and self._settings:
            self._settings = {}
        elif self._room and self._limit_field and _NAMES_THE_LIMIT.search(said):
            self._limit_field = None  # the room is more than this model or its context has
        else:
            return False
        return True

    def _post(self, request: Message) -> tuple[int, str]:
        # Not models.client: loading aiohttp would add 0.2 s to the start of each trial.
        connection = http.client.HTTPConnection(self._gateway.netloc, timeout=3600)
        try:
            return stopping.call_interruptibly(
                lambda: self._exchange(connection, json.dumps(request).encode())
            )
        except stopping.Interrupted:
            with suppress(OSError):  # or the model would go on with a reply that nobody reads
                if line := connection.sock:
                    line.shutdown(socket.SHUT_RDWR)
            raise

    def _exchange(self, connection: http.client.HTTPConnection, body: bytes) -> tuple[int, str]:
        try:
            with closing(connection):
                path = f"{self._gateway.path}/chat/completions"
                connection.request("POST", path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                return response.status, response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise RigError(f"the gateway does not answer: {error}") from None


def _servers_words(body: str) -> str:
    """Nothing for a call that could not be parsed: that error quotes the model, who may say anything."""
    with suppress(ValueError, LookupError, TypeError):
        if json.loads(body)["error"]["code"] == "tool_use_failed":
            return ""
    return body
