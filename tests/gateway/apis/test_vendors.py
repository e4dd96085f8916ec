"""The scripted server is proven by the vendors' own clients, which read it through the gateway."""

import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest

from panebench.models.endpoint import Endpoint
from tests.project import CHECKOUT, wait_for
from tests.scripted_apis import PATHS, ScriptedApis
from tests.scripted_wire import Said

CALLS = (("call_a", "sh", {"command": "ls é"}), ("call_b", "sh", {}))
SAID = Said("Hé there", "Let me see", CALLS, input=100, output=20, cached=60)
# Ollama's client gives neither the id of a call nor a count of cached tokens.
SAID_TO_OLLAMA = replace(SAID, calls=tuple(("", *call[1:]) for call in CALLS), cached=0)


@pytest.mark.slow
def test_each_vendors_client_reads_what_we_do_streamed_or_not(gateway):
    cases = [(api, streams) for api in PATHS for streams in (False, True)]
    with (
        ScriptedApis(lambda request: SAID) as model,
        gateway.channel(Endpoint(f"{model.url}/v1"), "scripted") as channel,
    ):
        clients = [sys.executable, "-m", "tests.gateway.apis.vendors", channel.url.removesuffix("/v1")]
        theirs = json.loads(subprocess.check_output([*clients, json.dumps(cases)], cwd=CHECKOUT))
        wait_for(lambda: channel.in_flight == 0)
    transcript = channel.call_log.transcript()
    assert [(request.api, request.streams) for request in model.requests] == cases
    assert channel.call_log.usage.calls == len(cases)
    for case, read, reply, (_, tokens) in zip(
        cases, theirs, transcript.replies, transcript.spent, strict=True
    ):
        calls = tuple((call.id, call.name, json.loads(call.arguments)) for call in reply.calls)
        ours = Said(reply.text, reply.reasoning, calls, tokens.input, tokens.output, tokens.cached)
        assert (ours, reply.tools) == (SAID, ("sh",)), case
        assert read == json.loads(json.dumps(asdict(SAID_TO_OLLAMA if case[0] == "ollama" else SAID))), case
