import json

import pytest

from panebench.gateway.apis import gemini
from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Call, ToolResult
from tests.gateway.apis.reading import read

REQUEST = {
    "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
    "tools": [{"functionDeclarations": [{"name": "sh"}]}, {"googleSearch": {}}],
    "contents": [
        {"parts": [{"text": "Look."}, {"inlineData": {"data": "AAAA"}}]},
        {
            "role": "model",
            "parts": [{"text": "Hm", "thought": True}, {"functionCall": {"name": "sh", "args": {}}}],
        },
        {
            "role": "user",
            "parts": [
                {"functionResponse": {"id": "a", "name": "sh", "response": {"output": "a.txt"}}},
                {"functionResponse": {"name": "sh", "response": {"code": 1}}},
            ],
        },
    ],
}


@pytest.mark.parametrize("snake_case", [False, True])
def test_a_request_gives_its_texts_and_the_results_since_the_model_spoke(snake_case):
    text = json.dumps(REQUEST)
    for word in ("Instruction", "Declarations", "Call", "Response") if snake_case else ():
        text = text.replace(word, f"_{word.lower()}")
    assert gemini.summarize(
        "v1beta/models/a/qwen2.5:3b:streamGenerateContent", json.loads(text)
    ) == RequestSummary(
        model="a/qwen2.5:3b",
        tools=("sh", "googleSearch"),
        instructions="Be brief.",
        texts=("Look.", "{}", "a.txt", '{"code": 1}'),
        last_prompt="Look.",
        is_opening=False,
        results=(ToolResult(id="a", name="sh", text="a.txt"), ToolResult(name="sh", text='{"code": 1}')),
    )


@pytest.mark.parametrize(
    "reply",
    [
        {"promptFeedback": {"blockReason": "SAFETY"}},
        {"candidates": [{"finishReason": "SAFETY"}]},
        {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]},
    ],
)
def test_a_blocked_or_empty_reply_is_complete(reply):
    reading = read(gemini, reply)
    assert (reading.text, reading.complete, reading.error) == ("", True, None)


def test_a_malformed_call_is_the_models_reply():
    reading = read(
        gemini, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "sh(ls"}]}
    )
    assert (reading.calls, reading.complete, reading.error) == (
        [Call(name="", arguments="sh(ls")],
        True,
        None,
    )


def test_usage_without_counts_is_unknown():
    assert read(gemini, {"usageMetadata": {"trafficType": "ON_DEMAND"}}).tokens is None


def test_a_shortened_request_has_its_limit_under_one_name():
    request = REQUEST | {"generation_config": {"max_output_tokens": 900, "temperature": 0}}
    assert gemini.with_shortest_reply(request) == REQUEST | {
        "generationConfig": {"temperature": 0, "maxOutputTokens": 1}
    }
