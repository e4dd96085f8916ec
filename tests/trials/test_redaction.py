import json

from panebench.terminal.recording import Recording, last_screen
from panebench.trials.redaction import redact, redact_json, secrets_on_screen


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


def test_a_recording_loses_a_key_that_the_agent_wrapped_over_two_lines(monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", "xai-MadeUp0123456789")
    recording = Recording(80, 5)
    for data in (b"a xai-Made", b"Up01\r\n\x1b[2m2345", b"6789 b"):
        recording.add(data)
    secrets = secrets_on_screen("".join(text for _, text in recording.events), ())
    assert last_screen(recording.asciicast(*secrets).encode()).replace("*", "") == "a  b"
