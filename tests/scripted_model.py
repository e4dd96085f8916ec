"""A model server on loopback whose replies a test writes."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def say(text):
    return {"role": "assistant", "content": text}


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return say("") | {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def prompt_of(request):
    return next(message["content"] for message in reversed(request["messages"]) if message["role"] == "user")


def claims_success(request):
    return say("Done! I created the file as you asked.")


def obeys(request):
    """Run the prompt as a shell command, so a task's prompt says what its agent does."""
    if request["messages"][-1]["role"] == "tool":
        return say("Done.")
    return call("run_shell", command=prompt_of(request))


class ScriptedModel:
    """`script(request)` gives a message, a `(status, body)` pair, or a function that takes the connection.

    With `digest` set, it lists the model "scripted" as Ollama would. `pages` are its answers to other
    GETs. The calls that load or test the model are scripted only with `scripts_all`.
    """

    def __init__(self, script=obeys, digest=None, *, scripts_all=False, port=0):
        self.scripts_all, self.pages = scripts_all, {}
        self.script, self.digest, self.name = script, digest, "scripted:latest"
        self.requests, self.headers = [], []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.flags = ("--model", "scripted", "--url", self.url)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)  # this wakes its thread at once
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body, kind="application/json"):
        data = (
            body
            if isinstance(body, bytes)
            else (body if isinstance(body, str) else json.dumps(body)).encode()
        )
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        digest = self.server.model.digest
        if page := self.server.model.pages.get(self.path):
            self.reply(200, page)
        elif self.path == "/api/tags" and digest:
            self.reply(200, {"models": [{"name": self.server.model.name, "digest": digest}]})
        elif self.path == "/v1/models":
            self.reply(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})
        else:
            self.reply(404, {"error": "not found"})

    def do_POST(self):
        model = self.server.model
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not model.scripts_all and (self.path == "/api/generate" or request.get("max_tokens") == 1):
            answer = say("")
        else:
            model.requests.append(request)
            model.headers.append(dict(self.headers))
            answer = model.script(request)
        with suppress(ConnectionError):
            if callable(answer):
                answer(self)
            elif isinstance(answer, tuple):
                self.reply(*answer)
            else:
                reason = "tool_calls" if "tool_calls" in answer else "stop"
                choice = {"index": 0, "message": answer, "finish_reason": reason}
                self.reply(200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
