"""How a side's params are set in each API, and which of them a server would ignore."""

import copy
import itertools

import pytest

from panebench.gateway.apis import APIS, chat, compaction, gemini, messages, ollama, responses
from panebench.gateway.params import ServerKind, server_kind, why_always_ignored, why_ignored, with_params
from panebench.models.endpoint import Endpoint
from panebench.models.model import Model


def nested(path, value):
    for step in reversed(path.split(".")):
        value = {step: value}
    return value


def values_in(fields):
    return [leaf for one in fields.values() for leaf in (values_in(one) if isinstance(one, dict) else [one])]


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.NAME)
def test_no_name_of_a_setting_keeps_the_agents_value(api):
    for setting, places in api.PARAMS.items():
        names = {path for other in APIS for path in other.PARAMS.get(setting, ())}
        written = (names - {"think", "generationConfig.thinkingConfig.thinkingBudget"}) | {*places}
        for ours, theirs in itertools.product(written, places if api is gemini else names):
            sent = with_params(nested(theirs, 9000), nested(ours, 50), api)
            assert sent == nested(ours if ours in places else places[0], 50), (ours, theirs)
            assert values_in(with_params(nested(theirs, 9000), nested(ours, None), api)) == []


@pytest.mark.parametrize(
    ("api", "asked", "params", "sent"),
    [
        (chat, {"max_completion_tokens": 9}, {"max_tokens": 5}, {"max_tokens": 5}),
        (None, {"n_predict": 9}, {"max_output_tokens": 5}, {"max_tokens": 5}),
        (chat, {"model": "gpt-5"}, {"max_tokens": 5}, {"model": "gpt-5", "max_completion_tokens": 5}),
        (chat, {}, {"max_tokens": 5, "max_completion_tokens": None}, {"max_tokens": 5}),
        (messages, {"max_tokens": 9}, {"max_tokens": 5, "max_completion_tokens": None}, {"max_tokens": 5}),
        (chat, {"top_p": 1}, {"topP": 0}, {"top_p": 0}),
        (
            chat,
            {"reasoning": {"effort": "high", "exclude": True}},
            {"reasoning_effort": "low"},
            {"reasoning": {"exclude": True}, "reasoning_effort": "low"},
        ),
        (
            responses,
            {"reasoning": {"effort": "high", "summary": "auto"}},
            {"reasoning_effort": "low", "max_completion_tokens": 50},
            {"reasoning": {"effort": "low", "summary": "auto"}, "max_output_tokens": 50},
        ),
        (
            messages,
            {"output_config": {"effort": "high"}},
            {"reasoning_effort": "low", "stop": "END"},
            {"output_config": {"effort": "low"}, "stop_sequences": ["END"]},
        ),
        (
            gemini,
            {"generation_config": {"max_output_tokens": 9, "thinking_config": {"thinking_budget": 99}}},
            {"max_tokens": 5, "reasoning_effort": "low"},
            {"generationConfig": {"maxOutputTokens": 5, "thinkingConfig": {"thinkingLevel": "low"}}},
        ),
        (
            gemini,
            {"generationConfig": {"candidateCount": 1, "responseSchema": {"a_b": 1}}},
            {"generation_config": {"candidate_count": 2}},
            {"generationConfig": {"candidateCount": 2, "responseSchema": {"a_b": 1}}},
        ),
        (
            ollama,
            {"options": {"num_predict": 9, "x": 1}, "think": True},
            {"max_tokens": 5, "num_ctx": 8192, "reasoning_effort": "none"},
            {"options": {"num_predict": 5, "num_ctx": 8192, "x": 1}, "think": False},
        ),
        (chat, {"reasoning_effort": "low"}, {"think": True}, {"reasoning_effort": "low", "think": True}),
        (
            chat,
            {"a": {"b": 1, "c": 2}, "n": 2},
            {"a": {"b": None, "d": 3}, "n": None},
            {"a": {"c": 2, "d": 3}},
        ),
        (
            chat,
            {"chat_template_kwargs": {"enable_thinking": True, "a": 1, "b": 2}},
            {"chat_template_kwargs.enable_thinking": False, "chat_template_kwargs.b": None},
            {"chat_template_kwargs": {"enable_thinking": False, "a": 1}},
        ),
        (
            gemini,
            {},
            {"generation_config": {"thinking_config.include_thoughts": True}},
            {"generationConfig": {"thinkingConfig": {"includeThoughts": True}}},
        ),
        (chat, {}, {"a.b": {"user.id": 1}}, {"a": {"b": {"user.id": 1}}}),
        (chat, {"a": {"b": 1}, "c": 1}, {"a": {}, "c": {"d": [1]}}, {"a": {"b": 1}, "c": {"d": [1]}}),
        (
            compaction,
            {"reasoning": {"effort": "high"}},
            {"reasoning_effort": "low", "temperature": 0},
            {"reasoning": {"effort": "low"}},
        ),
    ],
)
def test_a_param_goes_where_its_api_reads_it(api, asked, params, sent):
    before = copy.deepcopy((asked, params))
    assert with_params(asked, params, api) == sent
    assert (asked, params) == before


OLLAMA, ANTHROPIC, DEEPSEEK, OTHER = ServerKind


@pytest.mark.parametrize(
    ("server", "api", "params", "words"),
    [
        (OLLAMA, chat, {"top_k": 5}, 'Ollama ignores the param "top_k" in Chat Completions'),
        (OLLAMA, chat, {"min_p": 0.1}, "Modelfile"),
        (OLLAMA, chat, {"options": {"num_ctx": 8192}}, '"options.num_ctx"'),
        (OLLAMA, chat, {"max_completion_tokens": 5}, 'Write "max_tokens"'),
        (OLLAMA, chat, {"tool_choice": "required"}, "Remove it"),
        (OLLAMA, responses, {"seed": 1}, '"seed" in Responses'),
        (OLLAMA, messages, {"min_p": 0.1}, '"min_p" in Messages'),
        (OLLAMA, messages, {"reasoning_effort": "none"}, "unless it is one of low"),
        (OLLAMA, ollama, {"options": {"mirostat": 1}}, '"options.mirostat"'),
        (ANTHROPIC, chat, {"reasoning_effort": "low"}, "Anthropic ignores"),
        (DEEPSEEK, chat, {"max_completion_tokens": 5}, 'Write "max_tokens"'),
        (OTHER, chat, {"temprature": 0}, 'Did you mean "temperature"?'),
        (OTHER, responses, {"max_token": 5}, 'Did you mean "max_tokens"?'),
        (OTHER, chat, {"temprature": None}, 'Did you mean "temperature"?'),
        (OTHER, chat, {"reasoning": {"efort": "high"}}, 'Did you mean "reasoning.effort"?'),
        (OTHER, responses, {"resoning.summary": "auto"}, 'Did you mean "reasoning.summary"?'),
        (OTHER, chat, {"chat_template_kwarg": {"a": 1}}, 'Did you mean "chat_template_kwargs.a"?'),
        (OTHER, chat, {"a.b": 1, "a": {"b": 2}}, "one setting two values"),
        (OTHER, chat, {"max_tokens": 5, "max_completion_tokens": 6}, "one setting two values"),
    ],
)
def test_a_param_with_no_effect_is_named_with_what_to_do(server, api, params, words):
    assert words in why_ignored({"temperature": 0} | params, server, api, {})


@pytest.mark.parametrize(
    ("server", "api", "params"),
    [
        (OLLAMA, chat, {"max_tokens": 5, "seed": 1, "reasoning": {"effort": "low"}, "top_k": None}),
        (OLLAMA, chat, {"max_tokens": 5, "max_completion_tokens": 5, "response_format": {"type": "text"}}),
        (OLLAMA, messages, {"top_k": 5, "max_completion_tokens": 5, "stop": "x", "reasoning_effort": "low"}),
        (OLLAMA, ollama, {"top_k": 5, "min_p": 0.1, "num_ctx": 8192, "think": False}),
        (OLLAMA, compaction, {"temperature": 0}),
        (ANTHROPIC, messages, {"reasoning_effort": "low"}),
        (OTHER, chat, {"reasoning": {"exclude": True, "max_tokens": 5}, "metadata": {"temprature": "x"}}),
        (OTHER, chat, {"generationConfig.thinkingConfig.includeThoughts": True}),
        (OTHER, chat, {"top_k": 5, "top_a": 1, "min_tokens": 1, "reasoning_format": "none", "thinking": {}}),
    ],
)
def test_a_param_that_the_server_may_read_is_accepted(server, api, params):
    assert why_ignored(params, server, api, {}) == ""


def test_ollama_drops_the_effort_where_the_agent_switches_thinking_on():
    asked, params = {"thinking": {"type": "enabled", "budget_tokens": 1024}}, {"reasoning_effort": "low"}
    assert 'Add "thinking: null"' in why_ignored(params, OLLAMA, messages, asked)
    assert why_ignored(params | {"thinking": None}, OLLAMA, messages, asked) == ""


def test_for_an_unknown_api_only_what_every_api_ignores_is_refused():
    assert why_always_ignored({"top_k": 5}, OLLAMA, None) == ""
    assert "top_k" in why_always_ignored({"top_k": 5}, OLLAMA, chat)
    assert "logit_bias" in why_always_ignored({"logit_bias": {"1": 5}}, OLLAMA, None)
    assert "Did you mean" in why_always_ignored({"temprature": 0}, OTHER, None)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (Model("m"), OLLAMA),
        (Model("m", "5c" * 32, endpoint=Endpoint("http://127.0.0.1:1/v1")), OLLAMA),
        (Model("m", "url:1", endpoint=Endpoint("http://127.0.0.1:1/v1")), OTHER),
        (Model("m", "url:1", endpoint=Endpoint("https://api.anthropic.com/v1")), ANTHROPIC),
        (Model("oracle"), OTHER),
    ],
)
def test_a_server_is_known_by_its_digest_or_its_host(model, kind):
    assert server_kind(model) is kind
