"""A param that the server ignores, as a user meets it in a run."""

import pytest

from panebench.agents.agent import load_agent
from tests.project import task
from tests.scripted_model import ScriptedModel
from tests.small_agent import install

SIDES = "sides: {narrow: {params: {top_k: 1}}, plain: {}}"


@pytest.fixture
def ollama():
    with ScriptedModel(digest="5c" * 32) as server:
        yield server


@pytest.mark.parametrize("flags", [(), ("--decide",), ("--dry-run",)])
def test_for_a_shipped_agent_it_is_refused_before_any_trial(project, ollama, flags):
    project.spec(task())
    project.write("sides.yaml", SIDES)
    ran = project("run", "--sides", "sides.yaml", *ollama.flags, *flags)
    assert (ran.code, ollama.requests, project.stored()) == (3, [], [])
    assert 'side narrow: Ollama ignores the param "top_k" in Chat Completions' in ran.err


@pytest.mark.parametrize("flags", [(), ("--decide",)])
def test_for_any_other_agent_it_is_refused_at_the_first_request(project, ollama, flags):
    install(project.folder)
    project.spec(task())
    project.write("sides.yaml", SIDES)
    ran = project("run", "--sides", "sides.yaml", "--agent", "small/mine.yaml", *ollama.flags, *flags)
    assert (ran.code, "Verdict" in ran.out) == (3, False)
    assert 'side narrow: Ollama ignores the param "top_k" in Chat Completions' in ran.err
    assert not any("top_k" in request for request in ollama.requests)


def test_a_profiles_api_decides_and_is_not_in_its_key(project, ollama):
    project.spec(task())
    project.write("sides.yaml", SIDES)
    hashes = set()
    for api in ("chat", "ollama"):
        project.write("mine.yaml", f"extends: builtin\napi: {api}")
        agent = load_agent(str(project.folder / "mine.yaml"))
        hashes.add(agent.profile_hash)
        assert agent.profile.api == api
    ran = project("run", "--sides", "sides.yaml", "--agent", "mine.yaml", *ollama.flags, "--dry-run")
    assert (ran.code, len(hashes)) == (0, 1)
