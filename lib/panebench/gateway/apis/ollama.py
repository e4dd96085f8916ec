"""Ollama's own API: `api/chat` takes messages, and `api/generate` a prompt."""

import re
from dataclasses import replace

from panebench.gateway.apis import api
from panebench.gateway.apis.api import Json, Message, ParsedReply, RequestSummary, token_count
from panebench.gateway.apis.chat import SAMPLING, parse_message
from panebench.results.transcript import Tokens
from panebench.values import as_dict, objects

NAME = "ollama"
PATH = re.compile("api/(?:chat|generate)")
_OWN_OPTIONS = (
    *("repeat_penalty", "repeat_last_n", "typical_p", "num_keep", "num_ctx", "num_batch", "num_gpu"),
    *("main_gpu", "use_mmap", "num_thread", "draft_num_predict"),
)
PARAMS: dict[str, tuple[str, ...]] = {
    **{name: (f"options.{name}",) for name in (*SAMPLING, *_OWN_OPTIONS)},
    "max_tokens": ("options.num_predict",),
    "reasoning_effort": ("think",),
}


def summarize(path: str, request: Json) -> RequestSummary:
    if path == "api/generate":
        earlier = [Message("model")] if request.get("context") else []  # an earlier exchange, as tokens
        prompt = Message("user", api.content_texts(request.get("prompt")))
        messages = [Message("system", api.content_texts(request.get("system"))), *earlier, prompt]
    else:
        messages = [parse_message(message) for message in objects(request.get("messages"))]
    found = api.summarize_messages(messages, request)
    length = as_dict(request.get("options")).get("num_ctx")
    if isinstance(length, int | float) and 1 < length < 2**63:
        return replace(found, context=int(length))
    return found


def with_shortest_reply(request: Json) -> Json:
    return request | {"options": as_dict(request.get("options")) | {"num_predict": 1}}


def minimal_request(request: Json) -> Json:
    """Return a one-word request. It keeps the options, since others would make Ollama reload the model."""
    prompt: Json = {"messages": [*api.GREETING]} if "messages" in request else {"prompt": "Hello"}
    kept = api.pick_keys(request, "model", "options", "keep_alive")
    return with_shortest_reply(kept | prompt | {"stream": False})


class Reply(ParsedReply):
    def add_event(self, event: Json) -> None:
        if event.get("error"):
            self.note_error(event["error"])
            return
        self.note_model(event.get("model"))
        message = event.get("message") or {}
        self.add_text(message.get("content") or event.get("response"))
        self.add_text(reasoning=message.get("thinking") or event.get("thinking"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self.add_call(function.get("name"), call.get("id"), function.get("arguments") or {})
        if "prompt_eval_count" in event or "eval_count" in event:
            self.tokens = Tokens(
                input=token_count(event, "prompt_eval_count"),
                output=token_count(event, "eval_count"),
                cached=token_count(event, "prompt_eval_cached_count"),
            )
        # Each line of a stream has `done`, so a reply without it is a whole one.
        self.complete |= bool(event.get("done", message or "response" in event or event.get("done_reason")))
