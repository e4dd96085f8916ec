"""Which key a server gets. Nothing here makes a request."""

import pickle

import pytest

from panebench.host import keys
from panebench.models.endpoint import Endpoint


@pytest.fixture(autouse=True)
def all_keys_are_set(monkeypatch):
    for name in (*keys.variables(), "MY_KEY"):
        monkeypatch.setenv(name, f"value-of-{name}")


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.openai.com", "OPENAI_API_KEY"),
        ("https://API.Anthropic.com./v1", "ANTHROPIC_API_KEY"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
        ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        ("https://api.groq.com:443/openai/v1", "GROQ_API_KEY"),
        ("https://mine.openai.azure.com/openai/v1", "AZURE_OPENAI_API_KEY"),
        ("localhost:8080", "OPENAI_API_KEY"),
        ("http://[::1]:8080", "OPENAI_API_KEY"),
    ],
)
def test_a_known_provider_gets_its_own_key_and_loopback_the_usual_one(url, variable):
    assert Endpoint.at(url).key == f"value-of-{variable}"
    assert Endpoint.at(url, "MY_KEY").key == "value-of-MY_KEY"


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com",
        "http://192.0.2.1:8080",
        "https://api.openai.com.example.com",
        "https://example.com/api.openai.com",
        "https://myapi.openai.com",
        "https://a.openrouter.ai",
        "https://myopenai.azure.com",
        "https://mine.openai.azure.com.example.com",
        "http://localhost.example.com",
    ],
)
def test_any_other_server_gets_no_key(url):
    assert (Endpoint.at(url).key, Endpoint.at(url).key_variable) == ("", None)


def test_a_provider_whose_variable_is_unset_gets_no_other_providers_key(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("GEMINI_API_KEY", "")
    assert Endpoint.at("https://api.anthropic.com").key == ""
    assert Endpoint.at("https://generativelanguage.googleapis.com").key == "value-of-GOOGLE_API_KEY"


def test_a_providers_address_without_a_scheme_is_https():
    assert Endpoint.at("api.anthropic.com").base == "https://api.anthropic.com/v1"
    assert Endpoint.at("openrouter.ai/api/v1").base == "https://openrouter.ai/api/v1"
    assert Endpoint.at("box:8080").base == "http://box:8080/v1"


def test_a_worker_reads_the_providers_variable_itself(monkeypatch):
    sent = pickle.dumps(Endpoint.at("https://api.anthropic.com"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-workers-own")
    assert (b"value-of" in sent, pickle.loads(sent).key) == (False, "the-workers-own")


def test_the_advice_after_a_401_says_what_was_sent_and_what_to_type(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    urls = ("https://example.com", "https://api.anthropic.com", "localhost:1")
    unknown, unset, wrong = (Endpoint.at(url).key_advice for url in urls)
    assert "no key" in unknown and "--key-env NAME" in unknown
    assert "export ANTHROPIC_API_KEY=" in unset
    assert "the key in OPENAI_API_KEY" in wrong and "value-of" not in wrong
