import json

from panebench.trials.redaction import redact, redact_json


def test_the_servers_key_is_hidden_but_not_a_stand_in(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-12345678")
    assert redact("a sk-12345678 b") == "a [key] b"
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    assert redact("ollama") == "ollama"


def test_a_secret_that_holds_another_is_hidden_whole():
    assert redact("abcd-efgh abcd", ["abcd", "abcd-efgh"]) == "[key] [key]"


def test_json_stays_whole_and_loses_escaped_secrets():
    secret = 'pa"ss\\wörd'
    text = json.dumps({"true": True, "a": [f"true {secret}"], "nested": json.dumps({"b": secret})})
    cleaned = json.loads(redact_json(text, ["true", secret]))
    assert cleaned == {"true": True, "a": ["[key] [key]"], "nested": '{"b": "[key]"}'}
