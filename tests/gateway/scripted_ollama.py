"""A server that fails as Ollama does. The benchmark `ollama_faults` checks the same on a real one."""

import json
import threading
from contextlib import suppress
from itertools import count, takewhile

from tests.gateway.calls import streams
from tests.scripted_apis import Request, ScriptedApis, _ApisHandler, rendered
from tests.scripted_wire import Said

CRASH = "an error was encountered while running the model: unexpected EOF"
_EMPTY_CHUNK = 'data: {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]}\n\n'


class ScriptedOllama(ScriptedApis):
    """The first `times` calls write `text`, and then fail with `error`. With CRASH, the runner dies.

    Without `lists_runners` it has no /api/ps, as behind a proxy that passes on only /v1.
    With `is_busy`, other clients keep each runner at work from its start.
    """

    def __init__(self, error, *, text="Let me see.", times=1, lists_runners=True, is_busy=False):
        super().__init__(self._script)
        self._server.RequestHandlerClass = _OllamaHandler
        self.error, self.text, self.times, self.lists_runners = error, text, times, lists_runners
        self.start_ticks, self.stopped = count(), threading.Event()
        self.is_dead, self.expiry = False, next(self.start_ticks)
        self.is_busy = is_busy

    def stop(self):
        self.stopped.set()
        super().stop()

    def _script(self, request):
        if len(self.requests) > self.times:
            return Said("Done.")
        self.is_dead, self.expiry = self.error == CRASH, next(self.start_ticks)
        if self.is_busy:
            self.is_dead, self.expiry = False, None
        if not request.streams:
            return 500, {"error": self.error if request.api == "ollama" else {"message": self.error}}
        kind, parts = rendered(request, Said(self.text + "|" * len(self.text)))
        begun = "".join(takewhile(lambda part: "|" not in part, parts))
        ends = {"chat": _EMPTY_CHUNK, "ollama": json.dumps({"error": self.error}) + "\n"}
        return 200, begun + ends.get(request.api, ""), kind


class _OllamaHandler(_ApisHandler):
    def do_GET(self):
        model = self.server.model
        if self.path != "/api/ps" or not model.lists_runners:
            return super().do_GET()
        expiry = next(model.start_ticks) if model.expiry is None else model.expiry
        return self.reply(200, {"models": [{"name": model.name, "expires_at": f"tick {expiry}"}]})

    def _answer(self, request: Request):
        model = self.server.model
        if model.is_dead:  # any request starts a new runner, which has no expiry until it is idle
            model.is_dead, model.expiry = False, None
        if request.get("raw"):
            return self._count_on
        return super()._answer(request)

    def _count_on(self, _):
        with suppress(ConnectionError):
            streams(b'data: {"response": " 8", "done": false}\n', self.server.model.stopped)(self)
