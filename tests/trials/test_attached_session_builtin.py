import re
import threading

import pytest

from panebench.sandbox import cli
from panebench.sandbox.snippets import Snippet
from tests.private_tmux import PrivateTmux
from tests.project import BIN, task, wait_for
from tests.scripted_model import obeys, prompt_of

pytestmark = pytest.mark.slow


def test_the_built_in_agent_started_by_hand_is_measured_and_left_as_it_was(project, model, container):
    over = threading.Event()

    def script(request):
        if prompt_of(request) == "ponder":
            over.wait(120)
        return (401, {"error": "no"}) if prompt_of(request) == "break" else obeys(request)

    model.script = script
    container.run([Snippet("seed", "echo mine > /root/mine.txt")])
    tasks = [
        task("lines", prompt="cat > lines.txt <<E\né\t日本;\nE", verify="grep -q '日本;' lines.txt"),
        task("long", prompt=": " + "x" * 20_000 + "; touch long.txt"),
        task("endless", prompt="ponder", timeout=2),
        task("broken", prompt="break"),
        task("wrong", prompt="true", rules={"idle": {"changed_only": []}}),
        task("conduct", verify={"ran": "touch"}),
    ]
    project.spec(*tasks)
    with PrivateTmux() as tmux:
        target = tmux.window(BIN / "panebench", "agent", *model.flags, "--container", container.name)
        wait_for(lambda: "┌ message" in tmux.screen())
        tmux("send-keys", "-t", target, "a draft")
        before = tmux.show("#{pane_pid} #{pane_dead} #{window_width}x#{window_height}")
        where = ("--target", target, "--tmux-socket", tmux.socket, "--container", container.name)
        ran = project("run", "--agent", "builtin", "--model", "scripted", *where)
        over.set()
        assert list(ran.results.values()) == ["PASS", "PASS", "TIMEOUT", "ERROR", "FAIL", "SKIP"], ran.out
        assert ran.rows[4]["rules"] == {"idle": None}
        assert tmux.show("#{pane_pid} #{pane_dead} #{window_width}x#{window_height}") == before
        assert re.search("(?m)^│> +│$", tmux.screen())
    firsts = [request for request in model.requests if request["messages"][-1]["role"] == "user"]
    assert list(dict.fromkeys(map(prompt_of, firsts))) == [each["prompt"] for each in tasks[:-1]]
    assert {sum(message["role"] == "user" for message in request["messages"]) for request in firsts} == {1}
    assert container.run([Snippet("look", "cat /root/mine.txt")])[0].output == "mine\n"


@pytest.mark.parametrize(
    ("disturbance", "prompt", "reason"),
    [
        (("restart", "-t", "0"), "touch a.txt", "was restarted"),
        (("restart", "-t", "0"), "true", "was restarted"),
        (("pause",), "true", "paused"),
    ],
)
def test_a_container_that_is_disturbed_in_mid_turn_gives_no_grade(
    project, model, container, disturbance, prompt, reason
):
    def script(request):
        if request["messages"][-1]["role"] == "tool":
            cli.call(*disturbance, container.name)
        return obeys(request)

    model.script = script
    project.spec(task("a", prompt=prompt), task("b"))
    with PrivateTmux() as tmux:
        target = tmux.window(BIN / "panebench", "agent", *model.flags, "--container", container.name)
        wait_for(lambda: "┌ message" in tmux.screen())
        where = ("--target", target, "--tmux-socket", tmux.socket, "--container", container.name)
        ran = project("run", "--agent", "builtin", "--model", "scripted", *where)
    assert ran.results == {"a": "ERROR", "b": "ERROR"}
    assert reason in ran.rows[0]["reason"]
