"""`responses/compact`, which has the model shorten a conversation of the Responses API."""

import re

from panebench.gateway.apis import responses
from panebench.gateway.apis.api import Draft, Json, Reader, RequestSummary, only

NAME = "compaction"
PATH = re.compile("responses/compact")
PARAMS = responses.PARAMS


def summarize(path: str, request: Json) -> RequestSummary:
    return responses.summarize(path, request)


def reader() -> Reader:
    return _Reader()


def shortened(request: Json) -> Json:
    """Return the request as it is, since this route takes no limit on its output."""
    return request


def greeting(request: Json) -> Json:
    return only(responses.greeting(request), "model", "input")


class _Reader(Draft):
    """Reads only the tokens. The output repeats earlier messages, and is nothing that the model said."""

    def take(self, event: Json) -> None:
        if event.get("error"):
            self.fail(event["error"])
        if usage := event.get("usage"):
            self.tokens = responses.tokens_of(usage)
        self.complete = isinstance(event.get("output"), list) and not self.error
