"""An agent's calls to a channel, and a server's ways to answer."""

import http.client
import json
import socket
from urllib.parse import urlsplit

from tests.project import wait_for

KEY = "sk-secret-0123456789"
ASKED = {"model": "scripted", "tools": [{"type": "function", "function": {"name": "sh"}}]}


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\r\n\r\n".encode()


def delta(finish=None, **fields):
    return event({"choices": [{"delta": fields, "finish_reason": finish}]})


def streams(*parts, clean_end=True):
    """Each part is bytes to send, or an event to wait for."""

    def answer(handler):
        write = handler.wfile.write
        write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n")
        write(b"Connection: close\r\n\r\n")
        for part in parts:
            write(b"%x\r\n%s\r\n" % (len(part), part)) if isinstance(part, bytes) else part.wait(60)
        write(b"0\r\n\r\n" if clean_end else b"")

    return answer


def in_pieces(data):
    return streams(*(data[start : start + 7] for start in range(0, len(data), 7)))


def drops(handler):
    handler.connection.shutdown(socket.SHUT_RDWR)


def send(url, path="/chat/completions", body=ASKED, method="POST", headers=()):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, parts.path + path, json.dumps(body), {"Connection": "close", **dict(headers)})
    return connection


def ask(channel, *arguments, **options):
    with send(channel.url, *arguments, **options).getresponse() as response:
        answer = response.status, response.read()
    wait_for(lambda: channel.in_flight == 0)
    return answer


def replies(channel):
    return list(channel.call_log.transcript().replies or ())
