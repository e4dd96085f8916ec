"""An agent that makes one call with a tool on offer, and hides whatever goes wrong with it.

Its prompt names the API, the form and the text for the model to continue. It creates the file `$UNDER_WAY`
once a streamed reply has begun, or just before it asks for a whole one.
"""

import http.client
import json
import os
import urllib.request
from contextlib import suppress
from pathlib import Path

PATHS = {
    "chat": "v1/chat/completions",
    "messages": "v1/messages",
    "responses": "v1/responses",
    "ollama": "api/chat",
}
FORMS = ("streamed", "whole")
# Each text, with the most tokens to add to it.
TEXTS = {
    "counts": ("1, 2, 3, 4, 5, 6, 7,", 1500),
    "stops": ("1, 2, 3, 4, 5, 6, 7,", 8),
    "garbles": ("Let me look. <tool_call><function=sh></parameter></tool_call>\n" * 8, 60),
}
_SCHEMA = {"type": "object", "properties": {}}


def request_body(api, text, most):
    messages = [{"role": "user", "content": text}]
    tool = {"name": "sh", "parameters": _SCHEMA}
    if api == "responses":
        return {"input": messages, "tools": [{"type": "function"} | tool], "max_output_tokens": most}
    if api == "messages":
        return {"messages": messages, "tools": [{"name": "sh", "input_schema": _SCHEMA}], "max_tokens": most}
    limit = {"options": {"num_predict": most}} if api == "ollama" else {"max_tokens": most}
    return {"messages": messages, "tools": [{"type": "function", "function": tool}]} | limit


def ask(api, form, name):
    body = request_body(api, *TEXTS[name])
    body |= {"model": os.environ["MODEL"], "stream": form == "streamed", "temperature": 0}
    url = os.environ["BASE_URL"].removesuffix("v1") + PATHS[api]
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    under_way = Path(os.environ["UNDER_WAY"])
    if name == "counts" and form == "whole":
        under_way.touch()
    with suppress(OSError, http.client.HTTPException), urllib.request.urlopen(request) as reply:
        reply.read(1500)
        if name == "counts" and form == "streamed":
            under_way.touch()
        reply.read()


if __name__ == "__main__":
    while True:
        words = input("task> ").split()
        print("working")
        ask(*words)
