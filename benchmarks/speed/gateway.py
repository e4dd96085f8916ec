"""The time that the gateway adds to a model call, and to the first event of a stream.

Each call is made straight to a scripted server and then through the gateway, and the differences are
reported. The memory is that of one process, which is also the agent and the server, over 500 calls of a
conversation that grows to 1 MB.

Usage: `python -m benchmarks.speed.gateway`.
"""

import http.client
import json
import secrets
import statistics
import time
from urllib.parse import urlsplit

import psutil

from panebench.gateway.proxy import Gateway
from panebench.models.endpoint import Endpoint
from tests.gateway.calls import ask
from tests.scripted_model import ScriptedModel, say

CALLS = 300
MESSAGES = [{"role": "user", "content": "word " * 200}] * 32
EVENT = b'data: {"choices": [{"delta": {"content": "word "}}]}\n\n'


def stream(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + EVENT)
    time.sleep(0.02)  # a gateway that held the stream back would add this to the first event
    handler.wfile.write(EVENT * 200 + b"data: [DONE]\n\n")


def timed(url, streamed):
    """Milliseconds to the first line and to the end, on a new connection."""
    parts, body = urlsplit(url), json.dumps({"model": "scripted", "messages": MESSAGES, "stream": streamed})
    start = time.perf_counter()
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("POST", f"{parts.path}/chat/completions", body.encode())
    response = connection.getresponse()
    assert b"word" in response.readline()
    first = time.perf_counter()
    response.read()
    connection.close()
    return 1000 * (first - start), 1000 * (time.perf_counter() - start)


def main():
    with (
        ScriptedModel(lambda request: stream if request["stream"] else say("word " * 200)) as model,
        Gateway() as gateway,
        gateway.channel(Endpoint(f"{model.url}/v1", "sk-not-a-real-key"), "scripted") as channel,
    ):
        for streamed, measures in ((False, {"call": 1}), (True, {"first event": 0, "whole stream": 1})):
            pairs = [(timed(f"{model.url}/v1", streamed), timed(channel.url, streamed)) for _ in range(CALLS)]
            for name, index in measures.items():
                added = [through[index] - direct[index] for direct, through in pairs]
                median, high = statistics.median(added), statistics.quantiles(added, n=20)[-1]
                print(f"{name:<13} adds {median:.2f} ms at the median, {high:.2f} ms at the 95th percentile")
        assert (gateway.conclude(channel), len(channel.call_log.transcript().replies)) == (None, 2 * CALLS)
    print(f"500 calls of a conversation that grows to 1 MB: {memory()}")


def memory():
    """The resident size of this process, which is also the agent and the server, and the exchange's size."""
    messages, sizes = [], []
    with (
        ScriptedModel(lambda request: model.requests.clear() or say(secrets.token_hex(500))) as model,
        Gateway() as gateway,
        gateway.channel(Endpoint(f"{model.url}/v1"), "scripted") as channel,
    ):
        for call in range(1, 501):
            messages.append({"role": "user", "content": secrets.token_hex(500)})
            reply = ask(channel, body={"model": "scripted", "messages": messages})[1]
            messages.append(json.loads(reply)["choices"][0]["message"])
            if call % 100 == 0:
                sizes.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    size = len(channel.call_log.exchange) / 1e6
    return f"{', '.join(sizes)} MB after each 100; the exchange takes {size:.1f} MB"


if __name__ == "__main__":
    main()
