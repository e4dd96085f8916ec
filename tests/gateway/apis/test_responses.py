import pytest

from panebench.analysis.labels import find_labels
from panebench.gateway.apis import responses
from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Call, Reply, ToolResult, Transcript
from tests.gateway.apis.reading import read

MESSAGE = {"type": "message", "content": [{"type": "output_text", "text": "Yes"}]}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "sh", "arguments": "{}"}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def test_a_request_gives_its_texts_and_the_results_since_the_model_spoke():
    items = [
        {"role": "developer", "content": "No network."},
        {"role": "user", "content": [{"type": "input_text", "text": "Look."}, {"image_url": "data:AAAA"}]},
        {"type": "reasoning", "content": [{"text": "Hm"}], "encrypted_content": "AAAA"},
        CALL,
        {"type": "function_call_output", "call_id": "a", "output": "a.txt"},
    ]
    request = {"model": "m", "instructions": "Be brief.", "input": items, "tools": [{"name": "sh"}]}
    assert responses.summarize("responses", request) == RequestSummary(
        model="m",
        tools=("sh",),
        instructions="Be brief.\nNo network.",
        texts=("Look.", "{}", "a.txt"),
        last_prompt="Look.",
        is_opening=False,
        results=(ToolResult(id="a", name="sh", text="a.txt"),),
    )


def test_a_request_that_follows_a_stored_response_opens_nothing():
    assert responses.summarize("responses", {"input": "Hi"}) == RequestSummary(
        texts=("Hi",), last_prompt="Hi"
    )
    assert not responses.summarize("responses", {"input": "Hi", "previous_response_id": "resp_1"}).is_opening


def test_a_reply_may_hold_only_its_output():
    custom = {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "x"}
    shell = {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}}
    reading = read(responses, {"output": [{"type": "reasoning", "content": [{"text": "Hm"}]}, custom, shell]})
    assert (reading.reasoning, reading.complete, reading.tokens) == ("Hm", True, None)
    assert reading.calls == [
        Call(id="b", name="patch", arguments='{"input": "x"}'),
        Call(id="c", name="local_shell_call", arguments='{"command": ["ls"]}'),
    ]


@pytest.mark.parametrize("end", ["completed", "incomplete"])
def test_items_stand_when_the_last_event_does_not_repeat_them(end):
    done = [event("output_item.done", item=item) for item in (MESSAGE, CALL)]
    reading = read(
        responses, event("output_text.delta", delta="Y"), *done, event(end, response={"output": []})
    )
    assert (reading.text, reading.calls) == ("Yes", [Call(id="a", name="sh", arguments="{}")])
    assert (reading.complete, reading.error) == (True, None)


def test_a_call_that_is_cut_gives_its_arguments_so_far():
    added = event("output_item.added", item=CALL | {"arguments": ""})
    reading = read(responses, added, event("function_call_arguments.delta", delta='{"c'))
    assert reading.calls == [Call(id="a", name="sh", arguments='{"c')]


@pytest.mark.parametrize(
    "failure",
    [
        event("failed", response={"error": {"code": "server_error"}}),
        {"type": "error", "code": "server_error"},
        {"type": "error", "error": {"code": "server_error"}},
        {"status": "failed", "output": [], "error": {"code": "server_error"}},
    ],
)
def test_a_failure_keeps_its_code(failure):
    reading = read(responses, failure)
    assert (reading.error["error"]["code"], reading.complete) == ("server_error", False)


def test_a_failure_without_a_reason_is_still_one():
    assert read(responses, event("failed", response={"error": None})).error


def test_a_shortened_request_is_not_stored():
    request = {"input": "Hi", "stream": True, "store": True, "background": True, "max_output_tokens": 900}
    assert responses.with_shortest_reply(request) == {
        "input": "Hi",
        "stream": True,
        "store": False,
        "max_output_tokens": 16,
    }


@pytest.mark.parametrize("status", ["queued", "in_progress"])
def test_a_response_that_is_left_for_later_is_an_error(status):
    reading = read(responses, {"status": status, "output": []})
    assert (reading.complete, "background mode" in str(reading.error)) == (False, True)
    begun = event("created", response={"status": status, "output": []})
    assert not read(responses, begun).error


def test_a_call_in_an_mcp_servers_namespace_has_its_full_name_and_is_no_malformed_call():
    parsed = responses.Reply()
    parsed.add_event({"output": [CALL | {"namespace": "mcp__db"}]})
    assert [call.name for call in parsed.calls] == ["mcp__db__sh"]
    transcript = Transcript(replies=(Reply(calls=tuple(parsed.calls), tools=("mcp__db",)),))
    assert find_labels("PASS", "", "", transcript, {}) == {}
