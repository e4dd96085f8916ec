"""Attach mode against the hack-house stand-in. A run is dear, so each one carries many cases."""

import re
import signal

import pytest

from panebench.sandbox.container import remove
from panebench.sandbox.snippets import Snippet
from tests.hack_house.house import DRIVING, House, hurried, says, sets, thinks
from tests.project import task, wait_for

pytestmark = pytest.mark.rig

AS_SENT = {
    "semicolon": "{} ends in;",
    "dash": "-n {}",
    "quotes": "{} 'one' \"two\" \\n `id` $(touch /tmp/x) #{pane_id} %s",
    "enter": "{} Enter C-c Enter",
    "accents": "{} déjà vu, 日本語のテキスト",
    "long": "{} " + "twenty kilobytes of it, " * 850 + "end",
}


@pytest.fixture
def house(container):
    with House(container.name) as house:
        yield house


def reasons(ran):
    return {row["id"]: row["reason"] for row in ran.rows}


@pytest.mark.parametrize(("later", "width"), [(False, 60), (True, 100)])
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
            case("slow", start=2),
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


def test_a_footer_that_drops_for_30_seconds_does_not_end_the_turn(project, house):
    project.spec(house.task("slow_tool", gap=30))
    ran = project("run", *house.flags)
    assert ran.results == {"slow_tool": "PASS"}
    assert ran.out.startswith("agent hack-house · attach mode to hh-house:2")


def test_what_cannot_be_tried_is_never_sent(project, house, container):
    container.run([Snippet("seed", "touch /root/left.txt")])
    no_network = "git ls-remote https://example.invalid/x 2>/dev/null || { echo no network; exit 1; }"
    project.spec(
        task("git", net=True, requires=no_network, offline="git() { :; }; touch /root/stand-in"),
        task("own", image="localhost/other:1"),
        task("left"),
        task("unseeded", setup="exit 7"),
    )
    ran = project("run", *house.flags)
    assert ran.results == {"git": "SKIP", "own": "SKIP", "left": "ERROR", "unseeded": "ERROR"}
    assert reasons(ran)["git"] == "no network"
    assert "left over" in reasons(ran)["left"]
    assert house.received == []
    assert not container.run([Snippet("look", "test -e /root/stand-in")])[0].ok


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


def test_nothing_is_typed_after_a_switch_to_driving(project, house):
    project.spec(house.task("a", last=[sets(footer=DRIVING)]), house.task("b"), house.task("c"))
    ran = project("run", *house.flags, *hurried(project, startup=3))
    assert ran.results == {"a": "PASS", "b": "ERROR", "c": "ERROR"}
    assert (house.received, house.log("shell")) == (["do case-a"], [])


@pytest.mark.parametrize("advice", ["touch it", "a long story\n" * 50])
def test_a_forgotten_grant_stops_the_run_at_the_first_task(project, house, advice):
    house.tell(sets(granted=False), says("bob", "hello\n" * 3), says("bob", "there"), until="there")
    project.spec(house.task("a", words=advice), house.task("b"))
    ran = project("run", *house.flags)
    assert ran.results == {"a": "ERROR", "b": "ERROR"}
    assert "/grant ai" in reasons(ran)["a"]
    assert house.received == ["do case-a"]


def test_three_turns_that_never_engage_end_the_run(project, house):
    project.spec(*(house.task(name, end="ignore") for name in "abcd"))
    ran = project("run", *house.flags, *hurried(project, engage=3))
    assert set(ran.results.values()) == {"ERROR"}
    assert "never engaged" in reasons(ran)["c"]
    assert "3 ERRORs in a row" in reasons(ran)["d"]
    assert house.received == ["do case-a", "do case-b", "do case-c"]


def test_a_closing_message_that_was_given_up_on_does_not_end_the_next_turn(project, house):
    project.spec(house.task("late", start=7), house.task("next", think=1, gap=1))
    ran = project("run", *house.flags, *hurried(project, engage=5, settle=6))
    assert ran.results == {"late": "ERROR", "next": "PASS"}


def test_an_overrun_is_waited_out_and_an_endless_turn_ends_the_run(project, house, container):
    capped = {"timeout": 1}
    project.spec(
        house.task("overrun", gap=4, solves=False, spec=capped),
        house.task("next", spec={"setup": "sleep 1; test ! -e out.txt"}),
        house.task("silent", end="silent"),
        house.task("endless", end="hang", spec=capped),
        house.task("unsent", spec={"setup": "touch unsent"}),
    )
    ran = project("run", *house.flags, *hurried(project, settle=7, startup=2))
    assert list(ran.results.values()) == ["TIMEOUT", "PASS", "PASS", "TIMEOUT", "ERROR"]
    assert "still working on the task before" in reasons(ran)["unsent"]
    assert len(house.received) == 4
    assert not container.run([Snippet("look", "test -e /root/unsent")])[0].ok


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
def test_a_loss_in_mid_turn_is_an_error_and_the_tmux_server_lives(project, container, loss, reason):
    with House(container.name, under_shell="shell" in loss) as house:
        house.tmux("set-option", "-g", "remain-on-exit", "on")
        project.spec(house.task("a", end="hang"), house.task("b"))
        run = project.start("run", *house.flags, "--timeout", 5 if loss == "container" else 200)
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
