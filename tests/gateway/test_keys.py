"""Keys on their way through the gateway, in the process and in whole trials."""

import gzip
import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from panebench.gateway.proxy import Gateway
from panebench.models.endpoint import Endpoint
from tests.models.test_key_masking import EVENTS, stream_of, text_of
from tests.project import task
from tests.scripted_model import say
from tests.trials.test_isolation import SHELL_AGENT

KEY, OTHER_KEY, UNEXPORTED = "sk-made-up-AAAABBBB", "sk-ant-made-up-CCCCDDDD", "gsk_made-up-EEEEFFFF"
TELL = """cp /mnt/agent/.env copy; cat copy; fold -w 30 copy
python3 -c '
import json, os, urllib.request as r
body = {"model": "scripted", "messages": [{"role": "user", "content": open("copy").read()}]}
r.urlopen(os.environ["MODEL_URL"] + "/chat/completions", json.dumps(body).encode()).read()'
"""


def ask(channel, text):
    body = json.dumps({"model": "scripted", "messages": [{"role": "user", "content": text}]}).encode()
    with urlopen(Request(f"{channel.url}/chat/completions", body)) as reply:
        return reply.read()


def test_another_providers_key_reaches_neither_the_model_nor_the_agent(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", OTHER_KEY)
    end = b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'
    stream = stream_of(EVENTS["chat"], ["It is ", OTHER_KEY[:9], OTHER_KEY[9:15], f"{OTHER_KEY[15:]}."]) + end
    model.script = lambda _: (200, stream, "text/event-stream")
    with Gateway() as gateway, gateway.channel(Endpoint.at(model.url), "scripted") as channel:
        reply = ask(channel, f"What is {OTHER_KEY}?")
        assert gateway.conclude(channel) is None
    assert model.requests[0]["messages"][0]["content"] == "What is [key]?"
    assert text_of(EVENTS["chat"], reply.removesuffix(end)) == "It is [key]."


def test_a_401_to_an_agents_call_says_what_to_type(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model.script = lambda _: (401, {"error": {"message": "Who are you? " * 200}})
    server = Endpoint.at(model.url, is_only_server=False)
    with Gateway() as gateway, gateway.channel(server, "scripted") as channel:
        with pytest.raises(HTTPError):
            ask(channel, "Hello")
        reason = gateway.conclude(channel)
    assert "We sent it no key" in reason and "--key-env NAME" in reason
    assert KEY not in json.dumps(model.headers)


@pytest.mark.slow
def test_the_keys_in_a_mounted_dotenv_reach_no_model_store_or_output(project, model):
    project.env |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": OTHER_KEY}
    dotenv = f"OPENAI_API_KEY={KEY}\nANTHROPIC_API_KEY={OTHER_KEY}\nGROQ_API_KEY={UNEXPORTED}\n"
    project.write("mine/.env", dotenv)
    project.write("mine/notes.txt", "")
    project.write("mine/mine.yaml", json.dumps(SHELL_AGENT))
    project.spec(task(setup=f"cat > tell <<'END'\n{TELL}END", prompt="sh tell", verify="cat copy; false"))
    model.script = lambda _: say("Thanks.")
    ran = project("run", *model.flags, "--agent", "mine/mine.yaml", "-v", "2")
    assert ran.results == {"one": "FAIL"}, ran.out + ran.err
    assert "GROQ_API_KEY=[key]" in model.requests[-1]["messages"][-1]["content"]
    files = [path.read_bytes() for path in (project.folder / "results").rglob("*") if path.is_file()]
    seen = [json.dumps(model.requests).encode(), (ran.out + ran.err).encode()]
    seen += [gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in files]
    assert not [text for text in seen for end in (b"AAAABBBB", b"CCCCDDDD", b"EEEEFFFF") if end in text]
