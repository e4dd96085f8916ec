"""`panebench agent`, the built-in agent started by hand."""

import shlex

import pytest

from panebench.sandbox.snippets import Snippet
from tests.private_tmux import PrivateTmux
from tests.project import BIN, wait_for


@pytest.mark.parametrize(("flags", "words"), [((), "--container"), (("--container", "box"), "in a terminal")])
def test_it_needs_a_container_and_a_terminal_and_never_runs_dodo(project, flags, words):
    project.write("dodo.py", "from panebench.engine import task_trials\nraise SystemExit(9)\n")
    ran = project("agent", *flags, program="panebench")
    assert (ran.code, words in ran.err) == (3, True)


@pytest.mark.slow
def test_it_reaches_a_server_through_a_gateway_of_its_own(container, model):
    command = shlex.join([f"{BIN}/panebench", "agent", "--container", container.name, *model.flags])
    with PrivateTmux() as tmux:
        pane = tmux.window(f"{command}; echo ended $?; cat")
        wait_for(lambda: "enter send" in tmux.screen(pane))
        tmux("send-keys", "-t", pane, "/ai scripted !touch /made", "Enter")
        wait_for(lambda: "done #1" in tmux.screen(pane))
        tmux("send-keys", "-t", pane, "C-d")
        wait_for(lambda: "ended 0" in tmux.screen(pane))
    assert container.run([Snippet("check", "test -f /made", 20)])[0].ok
