import json
import pickle
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from panebench.commands.init import sides_schema
from panebench.decide.settings import DecideSettings
from panebench.errors import UsageError
from panebench.models.endpoint import Endpoint
from panebench.plan.options import Attachment, Options, Price
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from tests.project import task


@pytest.fixture
def request_of(project, monkeypatch):
    project.spec(task())
    monkeypatch.chdir(project.folder)
    for name in ("OPENAI_API_KEY", "A_KEY", "B_KEY"):
        monkeypatch.setenv(name, f"secret of {name}")

    def request_of(text, **options):
        project.write("sides.yaml", text)
        return read_request(Options(sides=Path("sides.yaml"), **{"models": ("m",)} | options))

    return request_of


def sent_keys(request):
    """The variable whose value each server would get."""
    endpoints = [side.model.endpoint for side in request.sides if side.model.endpoint]
    return [endpoint.key.removeprefix("secret of ") for endpoint in endpoints]


def test_params_keep_their_json_types_and_merge_over_the_defaults(request_of):
    text = "defaults: {params: {a: 1, b: 2}}\nsides:\n  x:\n"
    text += "    params: {b: 0.5, c: '1', d: [true, null, 010], e: 1e-3}"
    (side,) = request_of(text).sides
    assert json.dumps(side.params) == '{"a": 1, "b": 0.5, "c": "1", "d": [true, null, "010"], "e": 0.001}'


def test_a_price_may_have_a_third_figure_for_cached_tokens(request_of):
    sides = request_of("sides: {a: {price: [3, 15]}, b: {price: [3, 15, 0.3]}}").sides
    assert [side.price for side in sides] == [Price(3, 15, None), Price(3, 15, 0.3)]


def test_a_key_that_is_named_for_one_server_reaches_no_other(request_of):
    text = "sides: {same: , again: {url: 'a:1/v1'}, other: {url: 'b:1'}, own: {url: 'c:1', key_env: B_KEY}}"
    request = request_of(text, endpoint=Endpoint.at("a:1", "A_KEY"), key_env="A_KEY")
    assert sent_keys(request) == ["A_KEY", "A_KEY", "", "B_KEY"]
    request = request_of("defaults: {url: 'a:1'}\nsides: {a: , b: {url: 'b:1'}}", key_env="A_KEY")
    assert sent_keys(request) == ["A_KEY", ""]


@pytest.mark.parametrize(
    ("sides", "sent"),
    [
        ("{a: {url: 'localhost:1'}, b: {url: 'localhost:1/v1'}}", ["OPENAI_API_KEY", "OPENAI_API_KEY"]),
        ("{a: {url: 'localhost:1'}, b: {model: oracle}}", ["OPENAI_API_KEY"]),
        ("{a: {url: 'localhost:1'}, b: {url: 'localhost:2'}}", ["", ""]),
        ("{a: {url: 'localhost:1'}, b: {}}", [""]),
        ("{a: {url: 'localhost:1'}, b: {url: 'api.openai.com'}}", ["", "OPENAI_API_KEY"]),
        ("{a: {url: 'localhost:1', key_env: A_KEY}, b: {url: 'localhost:2'}}", ["A_KEY", ""]),
    ],
)
def test_a_server_on_loopback_gets_a_key_only_if_it_is_the_only_server(request_of, sides, sent):
    request = request_of(f"sides: {sides}")
    assert sent_keys(request) == sent
    assert sent_keys(replace(request, sides=pickle.loads(pickle.dumps(request.sides)))) == sent  # on a worker
    assert not request.warnings


@pytest.mark.parametrize(
    ("params", "held"),
    [
        ("{api_key: secret of OPENAI_API_KEY}", "your OPENAI_API_KEY"),
        ("{extra: {headers: [Bearer secret of B_KEY]}}", "your B_KEY"),
        ("{base: 'h/?key=secret+of+OPENAI_API_KEY'}", "your OPENAI_API_KEY"),
        ("{extra_headers: {X-Api-Key: secret in no variable}}", 'a key under "X-Api-Key"'),
    ],
)
def test_params_that_hold_a_key_are_refused_unseen(request_of, params, held):
    with pytest.raises(UsageError, match=f'side a: "params" holds {held}') as refusal:
        request_of(f"sides: {{a: {{params: {params}}}, b: {{url: 'b:1', key_env: B_KEY}}}}")
    assert "secret" not in str(refusal.value)


def test_a_key_in_place_of_a_models_id_is_refused(request_of):
    with pytest.raises(UsageError, match="name or id holds your OPENAI_API_KEY"):
        request_of("sides: {a: {model_id: secret of OPENAI_API_KEY}}")


def test_too_many_sides_are_refused_before_any_is_loaded(request_of):
    with pytest.raises(UsageError, match="501 sides, and the limit is 500"):
        request_of(json.dumps({"sides": {f"s{n}": {"agent": "no-such.yaml"} for n in range(501)}}))


@pytest.mark.usefixtures("fake_engine")
def test_what_a_side_changes_is_in_its_key_and_decides_whether_it_borrows(request_of, model):
    model.digest = "a" * 64
    sides = {
        "first": {},
        "same": {"price": [1, 1]},
        "env": {"env": {"X": "1"}},
        "files": {"files": {"AGENTS.md": "Be brief."}},
        "params": {"params": {"temperature": 0}},
        "server": {"url": model.url.replace("127.0.0.1", "localhost")},
    }
    jsonschema.validate({"sides": sides}, sides_schema())
    request = request_of(json.dumps({"sides": sides}), models=("scripted",), endpoint=Endpoint.at(model.url))
    plan = make_plan(request, strict=False)
    first, *others = plan.request.sides
    assert len({trial.parts for trial in plan.trials}) == 5
    assert all(
        trial.parts.server for trial in plan.trials
    )  # or an earlier --url's trials could stand for one
    assert [side.name for _, side in plan.identical_sides()] == ["same"]
    assert [side.name for side in others if side.can_borrow_from(first)] == ["same", "env", "files"]


@pytest.mark.usefixtures("fake_engine")
def test_another_seed_shares_no_key_and_no_values(request_of, project):
    project.spec(task(vary={"n": {"min": 1, "max": 10**9}}))
    (trial,) = make_plan(request_of("sides: {a: }", models=("oracle",)), strict=False).trials
    assert trial.with_repeat(1, seed=0, pair=5).parts == trial.parts != trial.with_repeat(1, seed=1).parts
    assert trial.with_repeat(1, seed=1).values != trial.values


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", 'sides.yaml:1: a sides file needs "sides:"|empty'),
        ("sides: [a, b]", 'sides.yaml:1: "sides" needs a name for each side'),
        ("default: {}\nsides: {a: }", 'sides.yaml:1: unknown field "default". Did you mean "defaults"'),
        (
            "sides:\n  a: {}\n  b: {modle: x}",
            'sides.yaml:3: unknown field "modle" in side b. Did you mean "model"',
        ),
        ("sides:\n  a: mine.yaml", "sides.yaml:2: side a must hold fields"),
        ("sides:\n  a/b: {}", 'sides.yaml:2: "a/b" is no name'),
        ("sides:\n  a: {agent: gone.yaml}", "sides.yaml:2: side a: the agent"),
        ("sides:\n  a: {model: ' '}", 'sides.yaml:2: "model" in side a: it is empty'),
        ("sides:\n  a: {price: [1]}", 'sides.yaml:2: "price" in side a: it takes dollars'),
        ("sides:\n  a: {params: {model: x}}", '"model" cannot be set there'),
        ("sides:\n  a: {params: {messages.role: x}}", '"messages" cannot be set there'),
        (
            "sides:\n  a: {url: 'a:1', key_env: UNSET}",
            'sides.yaml:2: side a: the variable UNSET that "key_env"',
        ),
        ("sides:\n  a:\n    files: {x: {from: gone}}", "sides.yaml:3: "),
        ("sides:\n  a:\n    env: {'a b': x}", "sides.yaml:3: "),
    ],
)
def test_a_mistake_is_refused_by_line(request_of, text, words):
    with pytest.raises(UsageError, match=words):
        request_of(text)


def test_decide_needs_two_launched_sides(request_of):
    with pytest.raises(UsageError, match="two sides or more"):
        request_of("sides: {a: }", deciding=DecideSettings())
    with pytest.raises(UsageError, match=r"one memory\. Leave out --decide"):
        read_request(Options(attachment=Attachment(), deciding=DecideSettings()))
