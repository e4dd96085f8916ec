"""A scripted model that answers in whichever of the five APIs it is asked in. It uses none of our code."""

import json
import re
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from tests.scripted_model import ScriptedModel, _Handler, say
from tests.scripted_wire import FORMS, Said

PATHS = {
    "chat": r".*/chat/completions",
    "responses": r".*/responses",
    "messages": r".*/messages",
    "gemini": r".*/models/.+:(streamG|g)enerateContent",
    "ollama": r".*/api/(chat|generate)",
}
COUNTS = {"/messages/count_tokens": "input_tokens", ":countTokens": "totalTokens"}


class Request(dict):
    """A request's body, which also knows its `api` (a key of PATHS), its `path` and whether it `streams`."""

    def __init__(self, target, body):
        super().__init__(body)
        self.path, self.query = urlsplit(target).path, parse_qs(urlsplit(target).query)
        self.api = next((api for api, path in PATHS.items() if re.fullmatch(path, self.path)), None)
        self.streams = ":stream" in self.path or bool(self.get("stream", self.api == "ollama"))

    @property
    def loads(self):
        return self.api == "ollama" and not (self.get("messages") or self.get("prompt"))

    @property
    def is_probe(self):
        """Whether it asks for the shortest reply that its API allows."""
        return 16 in (self.get("max_output_tokens"), self.get("max_completion_tokens")) or 1 in (
            self.get("max_tokens"),
            self.get("generationConfig", {}).get("maxOutputTokens"),
            (self.get("options") or {}).get("num_predict"),
        )


class ScriptedApis(ScriptedModel):
    """`script(request)` may give what ScriptedModel's may, or a `Said`. The request is a `Request`.

    A message or a `Said` is sent in the request's API, streamed if it asks. Probes, token counts
    and the call that loads the model are answered without the script, and are not in `requests`.
    """

    def __init__(self, script=lambda request: say("Done."), digest=None, *, port=0):
        super().__init__(script, digest, port=port)
        self._server.RequestHandlerClass = _ApisHandler


def rendered(request, said):
    """Return the content type, and the body in the parts that a server would send one by one."""
    whole, stream = FORMS[request.api]
    if not request.streams:
        return "application/json", [json.dumps(whole(request, said))]
    events = list(stream(request, said))
    if request.api == "ollama":
        return "application/x-ndjson", [json.dumps(event) + "\n" for event in events]
    if request.api == "gemini" and request.query.get("alt") != ["sse"]:
        parts = [(",\r\n" if n else "[") + json.dumps(event, indent=2) for n, event in enumerate(events)]
        return "application/json", [*parts, "]"]
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    end = "\r\n\r\n" if request.api == "gemini" else "\n\n"
    parts = [f"{name}data: {json.dumps(event)}{end}" for name, event in zip(names, events, strict=True)]
    return "text/event-stream", parts + (["data: [DONE]\n\n"] if request.api == "chat" else [])


class _ApisHandler(_Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, json.loads(body))
        counted = next((name for end, name in COUNTS.items() if request.path.endswith(end)), None)
        answer = (200, {counted: len(body) // 4}) if counted else self._answer(request)
        with suppress(ConnectionError):
            if callable(answer):
                answer(self)
            elif isinstance(answer, tuple):
                self.reply(*answer)
            else:
                kind, parts = rendered(request, answer if isinstance(answer, Said) else Said.of(answer))
                self.reply(200, "".join(parts), kind)

    def _answer(self, request):
        model = self.server.model
        if not request.api:
            return 404, {"error": "not found"}
        if request.loads:
            return 200, {"model": request.get("model"), "response": "", "done": True, "done_reason": "load"}
        if request.is_probe:
            return say("")
        model.requests.append(request)
        model.headers.append(dict(self.headers))
        return model.script(request)
