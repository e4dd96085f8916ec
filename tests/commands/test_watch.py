"""`watch`, in a real terminal. Each trial waits at the model until the test lets it go on."""

import threading
from collections import defaultdict
from functools import partial

import pytest

from panebench.commands import watch
from panebench.commands.args import WatchArgs
from panebench.commands.watch import render_frame
from panebench.errors import RigError
from panebench.terminal.addresses import Picture, list_runs
from panebench.terminal.pane import run_tmux
from tests import small_agent
from tests.private_tmux import PrivateTmux
from tests.project import BIN, leftovers_of, task, wait_for
from tests.scripted_model import obeys, prompt_of


@pytest.fixture
def gates(project, model):
    """By prompt."""
    gates = defaultdict(threading.Event)
    model.script = lambda request: gates[prompt_of(request)].wait(200) and obeys(request)
    small_agent.install(project.folder)
    yield gates
    for gate in list(gates.values()):
        gate.set()


@pytest.fixture
def tmux():
    with PrivateTmux() as tmux:
        yield tmux


def start(project, model, *flags):
    run = project.start("run", "--agent", "small/mine.yaml", *model.flags, *flags)
    wait_for(lambda: model.requests)
    return run


def watching(tmux, project, size):
    return tmux.window("-c", project.folder, f"{BIN}/panebench watch; echo exit $?; cat", size=size)


@pytest.mark.slow
def test_it_follows_the_run_to_its_end_and_disturbs_nothing(project, model, gates, tmux):
    project.spec(task("one"), task("two"))
    run = start(project, model)
    logging = project.start("watch")
    pane = watching(tmux, project, (70, 10))
    wait_for(lambda: "task> touch one.txt" in tmux.screen(pane))
    assert "one, repeat 1, agent mine" in tmux.screen(pane)
    assert logging.stdout.readline() == "one, repeat 1, agent mine, model scripted\n"
    (board,) = (board for board in list_runs() if board.store == project.folder / "results")
    (running,) = board.list_trials()  # and not the session that was started ahead
    tmux("send-keys", "-t", pane, "typed", "Enter", "C-d", "Escape")
    tmux("resize-window", "-t", pane, "-x", 16, "-y", 5)
    wait_for(lambda: "task> touch one.\n" in tmux.screen(pane))
    agents = partial(run_tmux, running.address.socket)
    assert agents("display-message", "-p", "#{pane_width}x#{pane_height} #{session_attached}") == ["120x36 1"]
    assert "".join(agents("capture-pane", "-p")) == "task> touch one.txt"
    tmux("resize-window", "-t", pane, "-x", 70, "-y", 10)
    gates["touch one.txt"].set()
    wait_for(lambda: "task> touch two.txt" in tmux.screen(pane))
    assert "│ task> touch one.txt" in logging.stdout.readline()
    gates["touch two.txt"].set()
    assert project.finish(run).results == {"one": "PASS", "two": "PASS"}
    wait_for(lambda: "exit 0" in tmux.screen(pane))
    assert tmux.screen(pane).startswith("The run has ended. You saw 2 trials.")
    assert project.finish(logging).code == 0
    assert leftovers_of(run.pid) == []


@pytest.mark.slow
def test_n_goes_to_another_trial_q_ends_only_the_view_and_a_wrapped_key_is_masked(
    project, model, gates, tmux, monkeypatch
):
    key = "sk-made-up-" + "0123456789abcdef" * 10
    project.spec(task("one"), task("two", prompt=f"touch two.txt # {key} is shown"))
    run = start(project, model, "-n", "2")
    wait_for(lambda: len(model.requests) == 2)
    project.write(".env", f"ANTHROPIC_API_KEY={key}\n")  # only now, or the run would refuse the prompt
    pane, seen = watching(tmux, project, (130, 40)), set()
    for place in ("2 of 2", "1 of 2"):
        wait_for(lambda place=place: place in (screen := tmux.screen(pane)) and "task> touch" in screen)
        assert "0123" not in tmux.screen(pane)
        seen.add(tmux.screen(pane).split("\n")[1])
        tmux("send-keys", "-t", pane, "n")
    assert seen == {"task> touch one.txt", "task> touch two.txt # [key] is shown"}
    tmux("send-keys", "-t", pane, "q")
    wait_for(lambda: "exit 0" in tmux.screen(pane))
    monkeypatch.setattr(watch, "_WAIT_FOR_RUN", 0)
    with pytest.raises(RigError, match=f"no run has trials to make.*{project.folder / 'results'}"):
        watch.main(WatchArgs("watch", results=project.folder / "other"))
    for gate in list(gates.values()):
        gate.set()
    assert set(project.finish(run).results.values()) == {"PASS"}


def test_a_small_terminal_gets_the_last_rows_in_use_and_no_code_but_colours():
    link = "\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\"
    picture = Picture(("first", "\x1b[31msecond", f"{link}\u202e", "", ""), 120, 36)
    drawn = render_frame("one", "q quit", picture, 60, 3)
    top, *rows = drawn.plain.split("\n")
    assert "cut from 120x36" in top and rows == ["second", "link\ufffd"]
    assert "color(1)" in str(drawn.spans) and "example.com" not in str([str(s.style) for s in drawn.spans])
