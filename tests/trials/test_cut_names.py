"""hack-house's panel shows 17 characters of a name, so two models can look alike there."""

import secrets
import socket

import pytest

from panebench.agents.agent import load_agent
from panebench.terminal.screen import Screen
from tests.hack_house.house import House, hurried, sets
from tests.project import wait_for

rig = pytest.mark.rig
PROFILE = load_agent("hack-house").profile


@pytest.fixture
def name():
    """18 characters, and no other test's."""
    return f"q{secrets.token_hex(3)}-coder:1.5b"


@pytest.mark.parametrize(
    ("model", "member", "online"),
    [
        ("qwen2.5-coder:1.5b", "◆ qwen2.5-coder:1.5b", True),
        ("qwen2.5-coder:1.5b", "⛧◆ qwen2.5-coder:1.5b", True),
        ("qwen2.5-coder:14b", "◆ qwen2.5-coder:14b", True),
        ("hf.co/a+b/(c)-model:Q4_K_M", "◆ hf.co/a+b/(c)-model:Q4_K_M", True),
        ("qwen2.5-coder:1.5b", "◆ qwen2.5-coder", False),
        ("qwen2.5-coder:1.5b", "◆ qwen2.5-coder:1.", False),
        ("qwen2.5-coder:1.5b", "◆ qwen2.5-coder:14b", False),
        ("qwen2.5-coder:1.5b", "◆ qwen2x5-coder:1x5b", False),
        ("qwen2.5-coder:1.5b", "◆ my-own-builds-of-qwen2.5-coder:1.5b", False),
        ("qwen2.5-coder:3b", "◆ qwen2.5-coder:3b-base", False),
        ("qwen2.5-coder", "◆ qwen2.5-coder:1.5b", False),
    ],
)
def test_a_start_of_the_name_counts_only_where_the_border_cuts_it(model, member, online):
    screen = Screen((" hack-house", f"│  ⛧ {model} online {model[:5]}││ {member[:19]:<19}│"))
    assert PROFILE.rules({"model": model}).is_online(screen) is online


@rig
def test_a_long_name_is_graded_beside_one_that_looks_the_same(project, container, name):
    with House(container.name, model=name) as house, house.member(f"{name}-base"):
        assert house.tmux.screen().count(f"◆ {name[:17]}│") == 2
        project.spec(house.task("right"), house.task("wrong", solves=False))
        assert project("run", *house.flags).results == {"right": "PASS", "wrong": "FAIL"}


@rig
def test_the_agents_process_tells_that_a_cut_name_is_anothers(project, container, name):
    with House(container.name, model=name) as house:
        project.spec(house.task("a"))
        for model in (name[:17], f"{name}-base"):
            ran = project("run", *house.flags[:-1], model)
            assert ran.code == 2
            assert f"process runs {name}, not {model}." in ran.err, ran.out + ran.err
        assert house.received == []


@rig
def test_without_a_process_to_tell_anothers_work_is_no_grade(project, container, name):
    with House(container.name, model=name) as house:
        other = f"{name}-base"
        # The agent that is there takes the task, and solves it.
        profile = f'extends: hack-house\nprocess: ^nowhere$\nengage: 3\nsend: "/ai {name} !{{{{prompt}}}}"'
        project.spec(house.task("a"))
        ran = project("run", *house.flags[:-1], other, "--agent", project.write("far.yaml", profile))
        assert ran.results == {"a": "ERROR"}
        assert "never engaged" in ran.rows[0]["reason"]
        assert house.received == ["do case-a"]


@rig
def test_a_model_that_leaves_in_mid_turn_is_missed_though_its_like_stays(project, container, name):
    ours = f"{name}-base"
    with House(container.name, model=name) as house, house.member(ours) as member:
        project.spec(house.task("a"))
        hurried(project, settle=1, process="^nowhere$")
        run = project.start("run", *house.flags[:-1], ours, "--agent", "hack-house.yaml")
        wait_for(lambda: house.received)
        house.tell(sets(footer=f"⠋ {ours} is thinking…"), until="is thinking")
        member.shutdown(socket.SHUT_RDWR)
        wait_for(lambda: house.members == 1)
        house.tell(sets(footer=""), until="┌ message")
        ran = project.finish(run)
        assert ran.results == {"a": "ERROR"}
        assert "went offline" in ran.rows[0]["reason"]


def test_a_cut_name_without_drive_is_a_fault():
    rules = PROFILE.rules({"model": "qwen2.5-coder:1.5b"})

    def hints(member):
        screen = Screen((f"│the end of some advice││ {member:<19}│",))
        return [fault.hint for fault in rules.errors if fault.pattern.matches(screen)]

    assert "/grant ai" in hints("• qwen2.5-coder:1.5")[0]
    assert hints("◆ qwen2.5-coder:1.5") == hints("• qwen2.5-coder") == []
