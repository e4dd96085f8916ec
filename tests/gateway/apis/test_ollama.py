import pytest

from panebench.gateway.apis import ollama
from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Tokens, ToolResult
from tests.gateway.apis.reading import read


def test_a_request_gives_its_texts_and_the_results_since_the_model_spoke():
    request = {
        "model": "m",
        "options": {"num_ctx": 2048},
        "tools": [{"type": "function", "function": {"name": "sh"}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Look.", "images": ["AAAA"]},
            {"role": "assistant", "thinking": "Hm", "tool_calls": [{"function": {"arguments": {"c": "é"}}}]},
            {"role": "tool", "tool_name": "sh", "content": "a.txt"},
        ],
    }
    assert ollama.summarize("api/chat", request) == RequestSummary(
        model="m",
        tools=("sh",),
        instructions="Be brief.",
        texts=("Look.", '{"c": "é"}', "a.txt"),
        last_prompt="Look.",
        is_opening=False,
        results=(ToolResult(name="sh", text="a.txt"),),
        context=2048,
    )


@pytest.mark.parametrize("length", [0, -1, True, "2048", None, float("inf"), float("nan")])
def test_what_is_no_length_sets_no_context(length):
    assert ollama.summarize("api/chat", {"options": {"num_ctx": length}}).context is None


def test_generate_has_a_prompt_and_a_response():
    request = {"system": "Be brief.", "prompt": "Hi"}
    assert ollama.summarize("api/generate", request) == RequestSummary(
        instructions="Be brief.", texts=("Hi",), last_prompt="Hi"
    )
    assert not ollama.summarize("api/generate", request | {"context": [1, 2]}).is_opening
    end = {"response": "Yes", "done": True, "prompt_eval_count": 9, "eval_count": 5}
    reading = read(ollama, {"thinking": "Hm", "response": "", "done": False}, end)
    assert (reading.text, reading.reasoning, reading.tokens) == ("Yes", "Hm", Tokens(input=9, output=5))


@pytest.mark.parametrize(
    "reply", [{"response": "", "done": True, "done_reason": "load"}, {"message": {"content": "Yes"}}]
)
def test_a_reply_without_counts_is_complete(reply):
    reading = read(ollama, reply)
    assert (reading.complete, reading.tokens) == (True, None)


def test_probes_keep_the_options_that_the_model_was_loaded_with():
    request = {
        "model": "m",
        "prompt": "Hi",
        "keep_alive": -1,
        "options": {"num_ctx": 2048, "num_predict": 900},
    }
    short = request | {"options": {"num_ctx": 2048, "num_predict": 1}}
    assert ollama.with_shortest_reply(request) == short
    assert ollama.minimal_request(request) == short | {"prompt": "Hello", "stream": False}
