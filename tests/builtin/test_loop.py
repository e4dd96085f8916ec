import json

import pytest

from panebench.builtin import tools
from panebench.builtin.chat import Chat
from panebench.builtin.loop import Loop
from panebench.builtin.tools import find_call_in_text
from panebench.errors import RigError
from panebench.model_replies import without_reasoning
from panebench.sandbox.container import Container
from tests.scripted_model import call, claims_success, say


def loop(model, **switches):
    return Loop(
        Chat(f"{model.url}/v1", "scripted"), Container("unused"), "/root", lambda *_: None, **switches
    )


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "run_shell", "arguments": {"command": "ls (a)"}}</tool_call>',
        'I will call run_shell(command="ls (a)") now.',
        "run_shell('ls (a)')",
        "```bash\nls (a)\n```",
        "Run this:\n`ls (a)`",
    ],
)
def test_a_call_written_as_text_is_find_call_in_text(text):
    call = find_call_in_text(text)
    assert (call.name, json.loads(call.arguments)) == ("run_shell", {"command": "ls (a)"})


@pytest.mark.parametrize("text", ["I ran `ls` and it worked.", '{"name": "Ada"}', "```python\nprint(1)\n```"])
def test_prose_is_no_call(text):
    assert find_call_in_text(text) is None


@pytest.mark.parametrize(("nudge", "calls"), [(False, 1), (True, 2)])
def test_a_model_that_stops_is_nudged_once_if_asked(model, nudge, calls):
    model.script = claims_success
    assert loop(model, nudge=nudge).run_task("make a.txt").startswith("Done!")
    assert len(model.requests) == calls
    assert "make a.txt" in model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "answer", [(500, "boom"), (200, "<html>"), (502, "the model server failed: HTTP 404: no such model")]
)
def test_a_server_failure_is_an_error(model, answer):
    model.script = lambda request: answer
    with pytest.raises(RigError):
        loop(model).run_task("make a.txt")


def test_a_context_that_is_too_long_ends_the_turn_without_an_error(model):
    model.script = lambda request: (400, "maximum context length exceeded")
    assert "rejected" in loop(model).run_task("make a.txt")


def test_a_model_that_only_echoes_the_example_is_asked_once_without_it(model):
    model.script = lambda request: say("Done.")
    assert loop(model, use_tools=False).run_task("make a.txt") == "Done."
    assert [len(request["messages"]) for request in model.requests] == [10, 2]


def test_settings_that_a_reasoning_model_refuses_are_dropped(model):
    def script(request):
        if "max_tokens" in request:
            return 400, "Use 'max_completion_tokens' instead."
        return (400, "'temperature' is not allowed") if "temperature" in request else say("Hello.")

    model.script = script
    assert loop(model).run_task("hi") == "Hello."


def cut(message, **usage):
    return 200, {"choices": [{"message": message, "finish_reason": "length"}], "usage": usage}


def limits(model):
    return [request.get("max_tokens") for request in model.requests]


def test_the_assistants_message_goes_back_as_it_came(model):
    message = call("no_such_tool") | {"content": None, "reasoning_content": "Hm.", "novel": [{"a": 1}]}
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    model.script = lambda request: say("Done.") if len(model.requests) > 1 else message
    loop(model).run_task("hi")
    assert model.requests[1]["messages"][-2] == message


def test_a_call_with_no_id_gets_one_and_an_empty_list_of_calls_is_left_out(model):
    replies = [
        say("") | {"tool_calls": [{"function": {"name": "none"}}]},
        say(None) | {"tool_calls": []},
        say(""),
    ]
    model.script = lambda request: replies.pop(0)
    loop(model, nudge=True).run_task("hi")
    asked, result, closing = model.requests[2]["messages"][2:5]
    assert (asked["tool_calls"][0]["id"], closing) == (result["tool_call_id"], say(""))


@pytest.mark.parametrize(
    "unfinished",
    [
        cut(say("I wi") | {"reasoning_content": "Hm."}),
        cut(say("I wi") | {"reasoning": "Hm."}),
        cut(say("<think>Hm.")),
        cut(say("Hm.</think>I wi")),
        cut(say([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "I wi"}])),
        cut(say(None)),
        cut(say("I wi"), completion_tokens_details={"reasoning_tokens": 1000}),
        cut(say("I wi"), prompt_tokens=9, completion_tokens=2, total_tokens=1033),
    ],
)
def test_a_model_that_is_cut_while_it_reasons_gets_more_room_and_keeps_it(model, unfinished):
    model.script = lambda request: unfinished if request["max_tokens"] < 10_000 else say("Hello.")
    agent = loop(model)
    assert (agent.run_task("hi"), agent.run_task("again")) == ("Hello.", "Hello.")
    assert limits(model) == [1024, 8192, 32768, 32768]


def test_a_model_that_never_ends_its_reasoning_is_stopped(model):
    model.script = lambda request: cut(say("<think>Hm."))
    assert "still reasoning" in loop(model, nudge=True).run_task("hi")
    assert len(model.requests) == 3


def test_a_model_that_rambles_gets_no_more_room(model):
    model.script = lambda request: cut(say("And so on."))
    assert (loop(model, use_tools=False).run_task("hi"), limits(model)) == ("And so on.", [384])


def test_room_that_the_server_lacks_is_left_to_the_server(model):
    replies = {1024: cut(say("")), 8192: (400, "max_tokens must be at most 4096"), None: say("Hello.")}
    model.script = lambda request: replies[request.get("max_tokens")]
    assert loop(model).run_task("hi") == "Hello."


@pytest.mark.parametrize("use_tools", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "<think>\n```sh\nrm keep\n```\n</think>\nDone.",
        "```sh\nrm keep\n```\nNo.</think>Done.",
        "```sh\nrm keep\n</think>\nDone.",
        "Done.<think>\n```sh\nrm keep\n```",
        "<think>a</think>Done.<think>run_shell('rm keep')</think>",
        '<thought>{"name": "run_shell", "arguments": {"command": "rm keep"}}</thought>Done.',
    ],
)
def test_nothing_from_inside_think_is_run_or_shown(model, text, use_tools):
    model.script = lambda request: say(text)
    agent, shown = loop(model, rescue=True, use_tools=use_tools), []
    agent.show = lambda who, text: shown.append(text.strip())
    assert (agent.run_task("hi"), shown, agent.history[-1]) == ("Done.", ["Done."], say(text))


@pytest.mark.parametrize("text", ["```sh\ngrep -c '</think>' log\n```", "It has no `<think>` tag."])
def test_a_tag_that_is_quoted_is_text(text):
    assert without_reasoning(text) == without_reasoning(f"<think>Hm.</think>{text}") == text


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "Function tools are not supported in /v1/chat/completions. Please use /v1/responses."),
        (404, "This model is only available in the Responses API."),
        (502, "the model server failed: HTTP 404: This model needs v1/responses."),
    ],
)
def test_a_model_that_needs_the_responses_api_is_a_clear_error(model, refusal):
    model.script = lambda request: refusal
    with pytest.raises(RigError, match="scripted needs the Responses API"):
        loop(model).run_task("hi")
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "refusal",
    [
        (500, "error parsing tool call: raw='cat temperature /responses'"),
        (400, {"error": {"code": "tool_use_failed", "failed_generation": "cat temperature /responses"}}),
        (403, "Flagged by moderation."),
    ],
)
def test_a_failure_that_the_gateway_passes_on_ends_the_turn_with_no_second_try(model, refusal):
    model.script = lambda request: refusal
    assert (loop(model).run_task("hi").startswith("Stopped"), len(model.requests)) == (True, 1)


@pytest.mark.slow
def test_tools_survive_the_removal_of_the_working_directory(container):
    def tool(name, **values):
        return tools.execute(container, "/app", name, values)

    assert tool("run_shell", command="mkdir /app && touch /keep").endswith("[exit status 0]")
    assert tool("run_shell", command="pwd; rm -r /app") == "/app\n[exit status 0]"
    gone = "[/app is gone, so this ran in an empty folder]"
    assert tool("run_shell", command="ls -A; test ! -e /app") == f"{gone}\n[exit status 0]"
    assert tool("read_file", path="/keep") == tool("write_file", path="a", content="A") == "[exit status 0]"
    assert tool("run_shell", command="cat a /app/a") == "AA\n[exit status 0]"
