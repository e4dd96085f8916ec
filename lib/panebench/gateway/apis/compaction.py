"""`responses/compact`, which has the model shorten a conversation of the Responses API."""

import re

from panebench.gateway.apis import responses
from panebench.gateway.apis.api import Json, ParsedReply, pick_keys

NAME = "compaction"
PATH = re.compile("responses/compact")
PARAMS = responses.PARAMS
summarize = responses.summarize


def with_shortest_reply(request: Json) -> Json:
    """Return the request as it is, since this route takes no limit on its output."""
    return request


def minimal_request(request: Json) -> Json:
    return pick_keys(responses.minimal_request(request), "model", "input")


class Reply(ParsedReply):
    """Reads only the tokens. The output repeats earlier messages, and is nothing that the model said."""

    def add_event(self, event: Json) -> None:
        if event.get("error"):
            self.note_error(event["error"])
        if usage := event.get("usage"):
            self.tokens = responses.parse_usage(usage)
        self.complete = isinstance(event.get("output"), list) and not self.error
