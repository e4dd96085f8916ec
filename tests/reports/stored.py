"""Puts trials into a real store, with no container and no model."""

import io
import json
import secrets
from dataclasses import dataclass
from io import BytesIO

from panebench.results.attempt import Attempt, Files, FinalState, Finding, Findings, LastTurn
from panebench.results.record import Row
from panebench.results.store import EXCHANGE, FINDINGS, RECORDING, Finished
from panebench.results.transcript import Call, ExchangeWriter, Reply, StoredCall, Transcript
from panebench.sandbox.snapshot import Entry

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


@dataclass(frozen=True)
class Ran:
    command: str
    output: str = ""
    thought: str = ""


def cast(*frames):
    header = {"version": 2, "width": 120, "height": 36}
    return "".join(json.dumps(line) + "\n" for line in (header, *([at, "o", text] for at, text in frames)))


def put_commands(store, row, *commands, recording=None, check="test -f done", before=None, after=None):
    """Store a trial that ran these commands, and return its row. `before` and `after` are its files."""
    shown = [f"$ {one.command}\r\n\x1b[90m{one.output}\x1b[0m\r\n" for one in commands]
    files = {RECORDING: (recording or cast(*enumerate(["task> ", *shown]))).encode()}
    if row.graded:
        finding = Finding(step=1, check=check, holds=row.result == "PASS", found=row.verify_out)
        files[FINDINGS] = Findings(findings=(finding,)).model_dump_json().encode()
        files[EXCHANGE] = _exchange(row, commands)
    left = after and FinalState(Files(_snapshot(store, before or {}), _snapshot(store, after)))
    attempt = left and Attempt(LastTurn(0), left, {})
    keyed = row.model_copy(update={"key": secrets.token_hex(16)})
    return store.put(Finished(keyed, files=files, attempt=attempt))


def _snapshot(store, texts):
    return {
        path: Entry("file", 0o644, size=len(text), content=store.contents.keep(text.encode()))
        for path, text in texts.items()
    }


def _exchange(row, commands):
    file = io.BytesIO()
    writer, messages = ExchangeWriter(file, str), [{"role": "user", "content": row.prompt}]

    def write(number, reply):
        facts = {"method": "POST", "path": "chat/completions", "api": "chat", "outcome": "answered"}
        call = StoredCall(number=number, start=number, secs=1, reply=reply, **facts)
        writer.write(call, {"model": row.model, "messages": messages, "tools": TOOLS}, [])

    for number, one in enumerate(commands):
        name = f"call{number}"
        function = {"name": "run_shell", "arguments": json.dumps({"command": one.command})}
        write(number, Reply(text=one.thought, calls=(Call(id=name, **function),), tools=("run_shell",)))
        messages += [
            {"role": "assistant", "content": one.thought, "tool_calls": [{"id": name, "function": function}]},
            {"role": "tool", "tool_call_id": name, "content": one.output},
        ]
    write(len(commands), Reply(text=row.summary, tools=("run_shell",)))
    return file.getvalue()
