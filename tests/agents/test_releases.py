"""NAME==VERSION: a shipped profile with another release of its agent."""

import pytest

from panebench.agents.agent import load_agent
from panebench.errors import UsageError
from panebench.plan.options import Options
from panebench.plan.sides_file import read_sides
from tests.agents.dialects import AGENTS


@pytest.mark.parametrize("name", AGENTS)
def test_a_release_changes_only_the_agents_own_package(name):
    bare, other = load_agent(name), load_agent(f"{name}==9.8.7-rc.1")
    assert (other.name, other.profile.version) == (f"{name}-9.8.7-rc.1", "9.8.7-rc.1")
    assert other.profile.install.count("9.8.7-rc.1") == 1
    assert other.profile.install.replace("9.8.7-rc.1", bare.profile.version) == bare.profile.install
    assert other.profile.portable == bare.profile.portable
    assert other.profile_hash != bare.profile_hash


def test_the_shipped_release_spelled_out_is_the_shipped_agent():
    bare = load_agent("pi")
    same = load_agent(f"pi=={bare.profile.version}")
    assert (same.profile_hash, same.files_hash) == (bare.profile_hash, bare.files_hash)


@pytest.mark.parametrize(
    "version", ["", "latest", "1.11", "1.x.0", "1.2.3; id", "1.2.3@main", "1.2.3" + "a" * 60]
)
def test_a_version_must_name_one_release(version):
    with pytest.raises(UsageError, match=r"names no single release\. Write one in full, as in pi==1"):
        load_agent(f"pi=={version}")


def test_only_a_shipped_agent_from_a_package_has_releases():
    with pytest.raises(UsageError, match="builtin comes from no package"):
        load_agent("builtin==1.0.0")
    with pytest.raises(UsageError, match=r'with a name that ships\. Did you mean "codex"'):
        load_agent("codx==1.0.0")


def test_a_side_can_name_a_release(tmp_path):
    (path := tmp_path / "sides.yaml").write_text("sides: {old: {agent: pi}, new: {agent: pi==1.11.0}}")
    sides = read_sides(path, Options(models=("oracle",)), lambda reference, _: load_agent(reference), None)
    assert [side.agent.name for side in sides] == ["pi", "pi-1.11.0"]
