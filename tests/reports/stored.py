"""Puts a trial with a given exchange into a store, with no container."""

import secrets
from io import BytesIO

from panebench.results.record import Row
from panebench.results.store import EXCHANGE, Finished
from panebench.results.transcript import Call, ExchangeWriter, Reply, StoredCall, Transcript

TOOLS = [{"type": "function", "function": {"name": "shell"}}]


def user(text):
    return {"role": "user", "content": text}


def result(text, id=""):
    return {"role": "tool", "content": text, "tool_call_id": id}


def runs(*commands, ids=("", "", "")):
    calls = (
        Call(name="shell", arguments=f'{{"command": "{c}"}}', id=i)
        for c, i in zip(commands, ids, strict=False)
    )
    return Reply(calls=tuple(calls))


def asking(*messages, tools=TOOLS, system="Be brief, and use your tools."):
    """A request of Chat's. None stands for a message of the model's."""
    said = [message or {"role": "assistant", "content": "…"} for message in messages]
    return {"messages": [{"role": "system", "content": system}, *said], "tools": tools}


def exchange(*calls):
    """Each is a request and its reply, or the server's words for refusing it."""
    writer = ExchangeWriter(file := BytesIO(), lambda text: text)
    for number, (request, reply) in enumerate(calls):
        end = (
            {"outcome": "refused", "said": reply}
            if isinstance(reply, str)
            else {"outcome": "answered", "reply": reply}
        )
        call = StoredCall(
            number=number, method="POST", path="chat/completions", api="chat", start=0, secs=0, **end
        )
        writer.write(call, request, [])
    return file.getvalue()


def put(store, *calls, transcript=None, files=None, force=False, **fields):
    given = {"id": "one", "result": "FAIL", "key": secrets.token_hex(16), "trial": secrets.token_hex(13)}
    files = ({EXCHANGE: exchange(*calls)} if calls else {}) | (files or {})
    finished = Finished(Row(**given | fields), transcript or Transcript(), files)
    return store.put(finished, force=force, always_keeps=True)
