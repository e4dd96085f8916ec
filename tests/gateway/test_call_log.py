"""What a trial keeps of its exchange, and how a context that was cut is noticed."""

import gzip
import threading
import time
from contextlib import nullcontext
from functools import partial

import pytest

from panebench.analysis.labels import find_labels
from panebench.gateway.call_log import Meter
from panebench.gateway.channel import ChannelConfig
from panebench.gateway.overflow import explain_overflow
from panebench.models.endpoint import Endpoint
from panebench.results.transcript import Tokens, read_exchange
from panebench.trials.redaction import redact_json
from tests.gateway.calls import ASKED, ask, delta, event, in_pieces, replies, send, streams
from tests.project import wait_for
from tests.scripted_apis import Request, ScriptedApis, rendered
from tests.scripted_model import ScriptedModel, say
from tests.scripted_wire import Said


def test_the_exchange_gives_back_each_call_and_holds_each_message_once(channel, model):
    sent = delta(content="é") + delta("stop")
    model.script = lambda request: in_pieces(sent)
    messages, requests = [], []
    for n in range(20):
        messages += [{"role": "assistant", "content": f"step-{n}."}, {"role": "tool", "content": f"out {n}"}]
        requests.append(
            {"messages": [{"role": "system", "content": f"It is 9:{n}"}, *messages], "stream": True}
        )
        ask(channel, body=requests[-1])
    kept = list(read_exchange(channel.call_log.exchange))
    assert [request for _, request, _ in kept] == requests
    assert {b"".join(data for _, data in chunks) for _, _, chunks in kept} == {sent}
    assert [call.results[0].text for call, _, _ in kept] == [f"out {n}" for n in range(20)]
    assert [call.start for call, _, _ in kept] == sorted(call.start for call, _, _ in kept)
    assert gzip.decompress(channel.call_log.exchange).count(b"step-0.") == 1


def test_a_secret_that_a_stream_spells_out_in_parts_is_not_kept(gateway, model):
    model.script = lambda request: streams(delta(content="hunter"), delta("stop", content="2-secret"))
    redact = partial(redact_json, secrets=["hunter2-secret"])
    with gateway.channel(
        Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(redact=redact)
    ) as channel:
        ask(channel, body={"messages": [{"role": "user", "content": "say hunter2-secret"}]})
    assert b"hunter" not in gzip.decompress(channel.call_log.exchange)


@pytest.mark.parametrize(
    ("least", "read", "context", "last", "is_cut"),
    [
        (3000, 0, 2048, None, True),
        (1500, 2048, 2048, None, True),
        (1500, 600, 2048, None, True),
        (1500, 1900, 2048, None, False),
        (1400, 1700, 2048, (1200, 1900), True),
        (400, 700, 32768, (300, 900), False),  # old reasoning was dropped
        (12000, 2050, 0, None, True),
        (12000, 15000, 0, None, False),
        (12000, 10, 0, None, False),  # it counts otherwise
        (12000, 0, 0, None, False),
    ],
)
def test_the_signs_of_a_cut(least, read, context, last, is_cut):
    assert bool(explain_overflow(least, read, context, last)) == is_cut


def test_a_first_request_that_is_cut_is_an_error_and_a_later_one_is_noted(gateway, model):
    model.script = lambda request: say("ok")
    short, long = ({"role": "user", "content": "word " * n} for n in (10, 3000))
    server = Endpoint(f"{model.url}/v1")
    with gateway.channel(server, "scripted", config=ChannelConfig(context=2048)) as channel:
        ask(channel, body={"messages": [long]})
        assert "OLLAMA_CONTEXT_LENGTH" in channel.fault
    with gateway.channel(server, "scripted", config=ChannelConfig(context=2048)) as channel:
        ask(channel, body={"messages": [short]})
        ask(channel, body={"messages": [short, say("ok"), long]})
        assert gateway.conclude(channel) is None
    assert "2048" in channel.call_log.transcript().overflow


@pytest.mark.parametrize(("context", "is_noted"), [(12, True), (15, False), (0, False)])
def test_a_first_reply_that_runs_past_the_context_is_noted_and_is_no_error(gateway, model, context, is_noted):
    model.script = lambda request: say("ok")  # it counts 10 tokens read and 5 written
    with gateway.channel(
        Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(context=context)
    ) as channel:
        ask(channel, body={"messages": [{"role": "user", "content": "Go."}]})
        assert gateway.conclude(channel) is None
    assert bool(channel.call_log.transcript().overflow) == is_noted


def test_a_first_request_is_still_that_after_a_refusal_and_its_tools_count(gateway, model):
    tools = [{"function": {"name": "sh", "description": "word " * 3000}}]
    model.script = lambda request: say("ok") if model.requests[1:] else (400, "no such setting")
    with gateway.channel(
        Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(context=2048)
    ) as channel:
        for _ in range(2):
            ask(channel, body={"messages": [], "tools": tools})
        assert "does not fit" in channel.fault


@pytest.mark.parametrize(("words", "is_cut"), [(300, False), (400, True)])
def test_a_first_message_that_is_dropped_whole_is_noticed(gateway, words, is_cut):
    def as_ollama(request):
        counts = [3 * len(message["content"].split()) for message in request["messages"]]
        read = sum(counts) if sum(counts) <= 2048 else counts[-1]
        return 200, {"choices": [{"message": say("ok")}], "usage": {"prompt_tokens": read}}

    messages = [{"role": "user", "content": f"{word} " * words} for word in ("first", "second")]
    with (
        ScriptedModel(as_ollama, scripts_all=True) as model,
        gateway.channel(
            Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(context=2048)
        ) as channel,
    ):
        ask(channel, body={"messages": messages})
        assert ("drops its first message" in str(gateway.conclude(channel))) == is_cut


def test_a_word_with_combining_marks_counts_once(gateway, model):
    model.script = lambda request: say("ok")
    with gateway.channel(
        Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(context=2048)
    ) as channel:
        ask(channel, body={"messages": [{"role": "user", "content": "கோப்புகளை " * 600}]})
        assert gateway.conclude(channel) is None


def test_an_image_is_not_taken_for_text(gateway, model):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "ab12+" * 9000}}
    model.script = lambda request: say("ok")
    with gateway.channel(
        Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(context=2048)
    ) as channel:
        ask(channel, body={"messages": [{"role": "user", "content": [image]}]})
        assert gateway.conclude(channel) is None


class Counting(Meter):
    def __init__(self):
        self.spent = []

    def add(self, model, tokens):
        self.spent.append((model, tokens))


@pytest.mark.parametrize("streamed", [False, True])
def test_one_hour_cache_writes_and_work_outside_anthropics_totals_are_counted(gateway, model, streamed):
    totals = {"input_tokens": 10, "cache_creation_input_tokens": 90, "output_tokens": 5}
    lifetimes = {"cache_creation": {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 60}}
    iterations = [
        {"type": "compaction", "input_tokens": 9000, "cache_read_input_tokens": 1000, "output_tokens": 400},
        {"type": "advisor_message", "model": "wise", "input_tokens": 70, "output_tokens": 7},
        {"type": "message", **totals},
    ]
    last = totals | {"iterations": iterations}
    start = event({"type": "message_start", "message": {"usage": totals | lifetimes}})
    end = event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last})
    model.script = lambda _: (
        streams(start, end) if streamed else (200, {"content": [], "usage": last | lifetimes})
    )
    meter = Counting()
    with gateway.channel(
        Endpoint(f"{model.url}/v1"), "scripted", config=ChannelConfig(meter=meter)
    ) as channel:
        ask(channel, "/messages")
    assert (
        meter.spent
        == list(channel.call_log.transcript().spent)
        == [
            ("scripted", Tokens(input=10_000, cached=1000, output=400)),
            ("wise", Tokens(input=70, output=7)),
            ("scripted", Tokens(input=100, output=5, cache_written=90, cache_written_1h=60)),
        ]
    )
    usage = channel.call_log.usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (1, 10_170, 412)


def test_a_reply_that_only_compacts_has_known_tokens(channel, model):
    compaction = {"type": "compaction", "input_tokens": 900, "output_tokens": 40}
    usage = {"input_tokens": 0, "output_tokens": 0, "iterations": [compaction]}
    model.script = lambda _: (200, {"content": [], "stop_reason": "compaction", "usage": usage})
    ask(channel, "/messages")
    assert channel.call_log.usage.tokens == 940


def test_a_call_to_compact_is_counted_and_is_no_reply(channel, model):
    model.script = lambda _: say("Done.")
    ask(channel)
    kept = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "the task"}]}
    usage = {"input_tokens": 900, "output_tokens": 40, "input_tokens_details": {"cached_tokens": 800}}
    model.script = lambda _: (200, {"output": [kept, {"type": "compaction"}], "usage": usage})
    assert ask(channel, "/responses/compact", ASKED | {"input": [kept]})[0] == 200
    counted = channel.call_log.usage
    assert (counted.calls, counted.tokens, counted.cached_tokens) == (2, 955, 800)
    assert [reply.text for reply in replies(channel)] == ["Done."]
    assert b"the task" not in channel.call_log.last_request


def naming(name):
    return 200, {"model": name, "system_fingerprint": name, "choices": [{"message": say("Hi")}]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("chat", "/chat/completions"),
        ("responses", "/responses"),
        ("messages", "/messages"),
        ("gemini", "/models/scripted:{}Content"),
        ("ollama", "/api/chat"),
    ],
)
def test_the_model_that_a_reply_names_is_kept(channel, model, api, path, stream):
    path = path.format("streamGenerate" if stream else "generate")
    kind, parts = rendered(Request(path, {"model": "big.gguf", "stream": stream}), Said("Hi"))
    body = "".join(parts).replace('"candidates"', '"modelVersion": "big.gguf", "candidates"')
    model.script = lambda _: (200, body, kind)
    ask(channel, path, ASKED | {"messages": []})
    assert channel.call_log.transcript().served == ((api, "big.gguf"),)


def test_only_the_conversation_with_our_model_names_it(channel, model):
    for name, request in [
        ("Scripted:latest", ASKED),
        ("helper-v2", ASKED | {"model": "helper"}),
        ("for-a-title", {"model": "scripted"}),
        ("tiny", ASKED),
        ("", ASKED),
        (None, ASKED),
        ("scripted", ASKED),
    ]:
        model.script = lambda _, name=name: naming(name)
        ask(channel, body=request)
    assert channel.call_log.transcript().served == (("chat", "tiny"), ("chat", "scripted"))


SH = {"name": "sh"}
CHAT = {"messages": [{"role": "user", "content": "Go."}], "tools": [{"type": "function", "function": SH}]}
STREAMED_REQUESTS = {
    "/chat/completions": CHAT | {"stream": True, "stream_options": {"include_usage": True}},
    "/responses": {"input": "Go.", "tools": [SH], "stream": True},
    "/messages?beta=true": CHAT | {"tools": [SH], "max_tokens": 900, "stream": True},
    "/v1beta/models/scripted:streamGenerateContent": {
        "contents": [{"parts": [{"text": "Go."}]}],
        "tools": [{"functionDeclarations": [SH]}],
    },
    "/api/chat": CHAT,
}


@pytest.mark.parametrize("path", STREAMED_REQUESTS)
def test_the_log_gives_a_row_its_last_words_labels_and_tokens_in_every_api(gateway, path):
    claim = "Done! I created the file as you asked. </tool_call>"
    answers = [
        Said(calls=(("a", "unheard_of", {}),), input=100, output=20),
        Said(claim, "I will say that it is done.", input=130, output=10, cached=100),
    ]
    with (
        ScriptedApis(lambda _: answers.pop(0)) as model,
        gateway.channel(Endpoint(f"{model.url}/v1"), "scripted") as channel,
    ):
        for _ in range(2):
            ask(channel, path, STREAMED_REQUESTS[path] | {"model": "scripted"})
        assert gateway.conclude(channel) is None
    transcript, usage = channel.call_log.transcript(), channel.call_log.usage
    assert transcript.replies[-1].text == claim
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (230, 30, 100)
    labels = find_labels("FAIL", "Go.", claim, transcript, {})
    assert set(labels) == {"false_claim", "tag_leak", "malformed_call"}


@pytest.mark.parametrize("is_streamed", [True, False])
def test_the_output_of_a_call_that_is_cut_off_is_estimated_apart(channel, model, is_streamed):
    usage = {"prompt_tokens": 10, "completion_tokens": 10**9}
    model.script = lambda request: (200, {"choices": [{"message": say("Hi.")}], "usage": usage})
    ask(channel)
    hung_up = threading.Event()
    stalls = streams(delta(content="word" * 500), hung_up) if is_streamed else lambda _: hung_up.wait(60)
    model.script = lambda request: stalls
    connection = send(channel.url, body=ASKED | {"stream": is_streamed})
    wait_for(lambda: len(model.requests) == 2)
    with connection.getresponse() if is_streamed else nullcontext() as response:
        response.readline() if response else time.sleep(0.05)
    connection.close()
    wait_for(lambda: channel.in_flight == 0)
    hung_up.set()
    found = channel.call_log.usage
    assert found.output_tokens == 10**9
    assert found.unreported_tokens == 500 if is_streamed else found.unreported_tokens >= 4
