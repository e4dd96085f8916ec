"""The scripted server is proven by the vendors' own clients, which read it through the gateway."""

import json
from dataclasses import replace

import pytest

from panebench.gateway.proxy import Gateway
from panebench.models.endpoint import Endpoint
from tests.gateway.apis.vendors import CLIENTS
from tests.project import wait_for
from tests.scripted_apis import ScriptedApis
from tests.scripted_wire import Said

CALLS = (("call_a", "sh", {"command": "ls é"}), ("call_b", "sh", {}))
SAID = Said("Hé there", "Let me see", CALLS, input=100, output=20, cached=60)


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", CLIENTS)
def test_a_vendors_client_reads_what_we_do(api, streams):
    with (
        ScriptedApis(lambda request: SAID) as model,
        Gateway() as gateway,
        gateway.channel(Endpoint(f"{model.url}/v1"), "scripted") as channel,
    ):
        theirs = CLIENTS[api](channel.url.removesuffix("/v1"), streams)
        wait_for(lambda: channel.in_flight == 0)
        (reply,), usage = channel.call_log.transcript().replies, channel.call_log.usage
    calls = tuple((call.id, call.name, json.loads(call.arguments)) for call in reply.calls)
    ours = Said(
        reply.text, reply.reasoning, calls, usage.input_tokens, usage.output_tokens, usage.cached_tokens
    )
    assert [(request.api, request.streams) for request in model.requests] == [(api, streams)]
    assert (ours, reply.tools, usage.calls) == (SAID, ("sh",), 1)
    if api == "ollama":  # its client gives neither the id of a call nor a count of cached tokens
        ours = replace(ours, calls=tuple(("", *call[1:]) for call in calls), cached=0)
    assert theirs == ours
