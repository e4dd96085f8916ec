"""Attach mode against the hack-house stand-in. A run is dear, so each one carries many cases."""

import re
import secrets
import signal
import socket

import pytest

from panebench.agents.agent import load_agent
from panebench.sandbox.container import Sandbox, fresh_container, remove
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.terminal.screen import Screen
from tests.hack_house.house import DRIVING, House, hurried, says, sets, thinks
from tests.hack_house.random_tasks import WAITS, draw_tasks
from tests.project import task, wait_for

PROFILE = load_agent("hack-house").profile
AS_SENT = {
    "semicolon": "{} ends in;",
    "dash": "-n {}",
    "quotes": "{} 'one' \"two\" \\n `id` $(touch /tmp/x) #{pane_id} %s",
    "enter": "{} Enter C-c Enter",
    "accents": "{} déjà vu, 日本語のテキスト",
    "long": "{} " + "twenty kilobytes of it, " * 850 + "end",
}


@pytest.fixture(scope="module")
def shared_container():
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        yield container


@pytest.fixture
def container(request, shared_container):
    """The module's container, emptied. A test that removes its container gets one of its own."""
    if "[container-" in request.node.name:
        with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
            yield container
    else:
        shared_container.run([Snippet("reset", "rm -rf /root/* /var/tmp/*")])
        yield shared_container


@pytest.fixture
def house(container):
    with House(container.name) as house:
        yield house


def reasons(ran):
    return {row["id"]: row["reason"] for row in ran.rows}


@pytest.mark.parametrize(("later", "width"), [(False, 60), (True, 100)])
@pytest.mark.slow
def test_each_prompt_arrives_once_and_intact_and_gets_the_right_result(project, container, later, width):
    with House(container.name, later=later, size=(width, 30)) as house:
        namesake = house.tmux.window("cat", "-", index=20, name="house-two")
        name, case = house.model, house.task
        chatter = [says("bob", f"{name} is thinking…"), says("other", "† @ada not yours")]
        tasks = [
            *(case(id, prompt, words=f"did {id}") for id, prompt in AS_SENT.items()),
            case("lines", "{} one\ntwo\tthree", arrives="{} one two three"),
            case("controls", "{} \x03\x15\x1b[201~", arrives="{} ␃␕␛[201~"),
            case("dropped", dropped_enters=4, last=[sets(input="half a thought " * 30)]),
            case("leftover", last=[sets(input="   "), {"op": "copy_mode"}]),
            case("copy_mode"),
            case("slow", start=1),
            case("wrong", solves=False),
            case("old_closing", gap=1, during=chatter),
            case("two_think", think=0.5, gap=0.5, first=[thinks("other"), thinks("zed")]),
            case("others_think", last=[thinks("other", on=False), thinks("zed", on=False)]),
            case("error", end="error"),
            case("after_error", gap=0.5),
            case("error_again", end="error"),
            case("scrolled", think=0.5, gap=0.5, first=[sets(scroll=1)], during=[sets(scroll=0)]),
        ]
        project.spec(*tasks)
        house.tell(says(name, "† @ada wrote out.txt"), sets(input="my draft"), until="my draft")
        ran = project("run", *house.flags, "--target", "hh-house:house", "--user", "ada")
        odd = {"wrong": "FAIL", "error": "ERROR", "error_again": "ERROR"}
        assert ran.results == {each["id"]: odd.get(each["id"], "PASS") for each in tasks}, ran.out
        assert ran.code == 2
        assert len(house.received) == len(tasks)
        assert house.received[: len(AS_SENT)] == [each["prompt"] for each in tasks[: len(AS_SENT)]]
        rows = {row["id"]: row for row in ran.rows}
        assert "prompt_flattened" in rows["lines"]["labels"]
        assert "prompt_escaped" in rows["controls"]["labels"]
        assert rows["slow"]["summary"].startswith("wrote")
        assert "model server" in rows["error"]["reason"]
        assert 'Cleared from the input box: "my draft"' in ran.out
        assert not house.tmux.screen(namesake).strip()
        assert house.tmux.show("#{window_width}x#{window_height} #{window_active}") == f"{width}x30 0"
        assert house.tmux("list-buffers") == house.tmux("list-clients") == ""


def test_the_profile_waits_out_a_footer_that_drops_for_a_minute():
    assert PROFILE.rules({"model": "m"}).settle > 60


@pytest.mark.slow
def test_what_cannot_be_tried_is_never_sent_and_a_dropped_footer_ends_no_turn(project, house, container):
    container.run([Snippet("seed", "touch /root/left.txt")])
    no_network = "git ls-remote https://example.invalid/x 2>/dev/null || { echo no network; exit 1; }"
    project.spec(
        task("git", net=True, requires=no_network, offline="git() { :; }; touch /root/stand-in"),
        task("own", image="localhost/other:1"),
        task("left"),
        house.task("slow_tool", gap=3),
        task("unseeded", setup="exit 7"),
    )
    ran = project("run", *house.flags)
    assert list(ran.results.values()) == ["SKIP", "SKIP", "ERROR", "PASS", "ERROR"]
    assert ran.out.startswith("agent hack-house · attach mode to hh-house:2")
    assert reasons(ran)["git"] == "no network"
    assert "left over" in reasons(ran)["left"]
    assert house.received == ["do case-slow_tool"]
    assert not container.run([Snippet("look", "test -e /root/stand-in")])[0].ok


@pytest.mark.slow
def test_the_flags_of_hack_house_users_select_and_write_a_baseline(project, house, container):
    container.run([Snippet("seed", "touch /root/mine.txt /root/unselected.txt")])
    project.spec(
        house.task("a", spec={"tier": "easy"}),
        house.task("b", spec={"tier": "easy", "net": True}),
        house.task("c", spec={"wipe": ["unselected.txt"]}),
    )
    assert "2 of 2 trials would run" in project("run", *house.flags, "--only", "a,c", "--dry-run").out
    assert house.received == []
    ran = project("run", *house.flags, "--tier", "easy", "--no-net", "--out", "results/baseline-x.json")
    assert (ran.code, ran.results) == (0, {"a": "PASS"})
    assert (project.folder / "results/baseline-x.json").exists()
    assert "Nothing is reused" in ran.out
    assert container.run([Snippet("look", "ls /root")])[0].output.split() == ["mine.txt", "out.txt"]
    (moved,) = re.findall(r"/root/unselected.txt is now (\S+)", ran.out)
    assert container.run([Snippet("look", f"test -f {moved}")])[0].ok
    assert "moved aside" not in project("run", *house.flags, "--only", "a").out


@pytest.mark.slow
def test_each_failed_check_is_one_line_with_its_remedy(project, house):
    project.spec(house.task("a"))
    shell = house.tmux.window("sh", "-i", index=3)

    def refusal(*flags, model=house.model):
        ran = project("run", *house.flags[:-1], model, *flags)
        assert (ran.code, ran.err.count("\n")) == (2, 1), ran.out + ran.err
        return ran.err

    assert "no pane hh-house:hou. Start the agent" in refusal("--target", "hh-house:hou")
    assert "shows a shell prompt" in refusal("--target", shell)
    assert "name it with --container" in refusal("--container", f"{house.container}-not")
    assert "check --model" in refusal(model=house.model[:-1])
    house.tell(sets(footer="⛧ incoming: a.txt — /accept or /reject"), until="incoming")
    assert "does not show its idle screen" in refusal()
    assert house.received == []


@pytest.mark.slow
def test_nothing_is_typed_after_a_switch_to_driving(project, house):
    project.spec(house.task("a", last=[sets(footer=DRIVING)]), house.task("b"), house.task("c"))
    ran = project("run", *house.flags, *hurried(project, startup=1))
    assert ran.results == {"a": "PASS", "b": "ERROR", "c": "ERROR"}
    assert (house.received, house.log("shell")) == (["do case-a"], [])


@pytest.mark.parametrize("advice", ["touch it", "a long story\n" * 50])
@pytest.mark.slow
def test_a_forgotten_grant_stops_the_run_at_the_first_task(project, house, advice):
    house.tell(sets(granted=False), says("bob", "hello\n" * 3), says("bob", "there"), until="there")
    project.spec(house.task("a", words=advice), house.task("b"))
    ran = project("run", *house.flags)
    assert ran.results == {"a": "ERROR", "b": "ERROR"}
    assert "/grant ai" in reasons(ran)["a"]
    assert house.received == ["do case-a"]


@pytest.mark.slow
def test_three_turns_that_never_engage_end_the_run(project, house):
    project.spec(*(house.task(name, end="ignore") for name in "abcd"))
    ran = project("run", *house.flags, *hurried(project, engage=1))
    assert set(ran.results.values()) == {"ERROR"}
    assert "never engaged" in reasons(ran)["c"]
    assert "3 ERRORs in a row" in reasons(ran)["d"]
    assert house.received == ["do case-a", "do case-b", "do case-c"]


@pytest.mark.slow
def test_a_closing_message_that_was_given_up_on_does_not_end_the_next_turn(project, house):
    project.spec(house.task("late", start=4), house.task("next", think=1, gap=1))
    ran = project("run", *house.flags, *hurried(project, engage=2.5, settle=4))
    assert ran.results == {"late": "ERROR", "next": "PASS"}


@pytest.mark.slow
def test_an_overrun_is_waited_out_and_an_endless_turn_ends_the_run(project, house, container):
    capped = {"timeout": 1}
    project.spec(
        house.task("overrun", gap=2.5, solves=False, spec=capped),
        house.task("next", spec={"setup": "sleep 0.5; test ! -e out.txt"}),
        house.task("silent", end="silent"),
        house.task("endless", end="hang", spec=capped),
        house.task("unsent", spec={"setup": "touch unsent"}),
    )
    ran = project("run", *house.flags, *hurried(project, settle=4, startup=1))
    assert list(ran.results.values()) == ["TIMEOUT", "PASS", "PASS", "TIMEOUT", "ERROR"]
    assert "still working on the task before" in reasons(ran)["unsent"]
    assert len(house.received) == 4
    assert not container.run([Snippet("look", "test -e /root/unsent")])[0].ok


@pytest.mark.slow
def test_a_second_run_is_refused_and_a_later_one_waits_for_an_interrupted_turn(project, house):
    project.spec(house.task("a", end="silent", solves=False), house.task("b"))
    first = project.start("run", *house.flags, "a")
    wait_for(lambda: house.log("worked"))
    second = project("run", *house.flags, "b")
    assert (second.code, "another run is using pane" in second.err) == (2, True)
    first.send_signal(signal.SIGINT)
    assert project.finish(first).code == 130
    third = project("run", *house.flags, *hurried(project, settle=3), "b")
    assert "Waiting for the agent to end its turn" in third.out
    assert (third.results, house.received) == ({"b": "PASS"}, ["do case-a", "do case-b"])


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        ("agent", "process has ended"),
        ("client", "has exited"),
        ("client under a shell", "shell prompt"),
        ("pane", "has gone"),
        ("container", "has stopped"),
    ],
)
@pytest.mark.slow
def test_a_loss_in_mid_turn_is_an_error_and_the_tmux_server_lives(project, container, loss, reason):
    with House(container.name, under_shell="shell" in loss) as house:
        house.tmux("set-option", "-g", "remain-on-exit", "on")
        project.spec(house.task("a", end="hang"), house.task("b"))
        run = project.start("run", *house.flags, "--timeout", 3 if loss == "container" else 200)
        wait_for(lambda: "is thinking" in house.tmux.screen())
        if loss == "agent":
            house.stop_agent()
        elif loss == "pane":
            house.tmux("kill-window", "-t", "hh-house:2")
        elif loss == "container":
            remove([container.name])
        else:
            house.tell({"op": "crash"}, until="")
        ran = project.finish(run)
        assert ran.results == {"a": "ERROR", "b": "ERROR"}
        assert reason in reasons(ran)["a"]
        assert house.received == ["do case-a"]
        assert "notes" in house.tmux("list-windows")


@pytest.mark.slow
def test_results_are_reused_only_for_the_code_that_is_live(project, container):
    # An older agent of another house, with the same model and container, must not be taken for ours.
    with House(container.name) as other, House(container.name, model=other.model) as house:
        project.spec(house.task("a"), house.task("b", solves=False))
        flags = ("run", *house.flags, "--harness", "agent/*.py")
        project.write("agent/loop.py", "one")
        assert "Nothing is reused" in (ran := project(*flags)).out
        assert "several" in ran.out
        other.stop_agent()
        stale = project(*flags)
        assert (stale.code, "Restart the agent" in stale.err) == (2, True)
        for version in ("two", "three"):
            project.write("agent/loop.py", version)
            house.stop_agent()
            house.start_agent()
            assert project(*flags).fresh == ["a", "b"]
        again = project(*flags)
        assert (again.fresh, again.results) == ([], {"a": "PASS", "b": "FAIL"})
        assert len(house.received) == 6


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


@pytest.mark.slow
def test_a_long_name_is_graded_beside_one_that_looks_the_same(project, container, name):
    with House(container.name, model=name) as house, house.member(f"{name}-base"):
        assert house.tmux.screen().count(f"◆ {name[:17]}│") == 2
        project.spec(house.task("right"), house.task("wrong", solves=False))
        assert project("run", *house.flags).results == {"right": "PASS", "wrong": "FAIL"}


@pytest.mark.slow
def test_the_agents_process_tells_that_a_cut_name_is_anothers(project, container, name):
    with House(container.name, model=name) as house:
        project.spec(house.task("a"))
        for model in (name[:17], f"{name}-base"):
            ran = project("run", *house.flags[:-1], model)
            assert ran.code == 2
            assert f"process runs {name}, not {model}." in ran.err, ran.out + ran.err
        assert house.received == []


@pytest.mark.slow
def test_without_a_process_to_tell_anothers_work_is_no_grade(project, container, name):
    with House(container.name, model=name) as house:
        other = f"{name}-base"
        # The agent that is there takes the task, and solves it.
        profile = f'extends: hack-house\nprocess: ^nowhere$\nengage: 2\nsend: "/ai {name} !{{{{prompt}}}}"'
        project.spec(house.task("a"))
        ran = project("run", *house.flags[:-1], other, "--agent", project.write("far.yaml", profile))
        assert ran.results == {"a": "ERROR"}
        assert "never engaged" in ran.rows[0]["reason"]
        assert house.received == ["do case-a"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_with_random_misbehaviour_each_prompt_arrives_once_and_gets_the_right_grade(project, container):
    with House(container.name) as house:
        drawn = draw_tasks(house, 6, seed=3)
        project.spec(*(task for task, _ in drawn))
        ran = project("run", *house.flags, *hurried(project, **WAITS))
        assert ran.results == {task["id"]: result for task, result in drawn}
        assert house.received == [task["prompt"].replace("\n", " ") for task, _ in drawn]
