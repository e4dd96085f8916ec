"""What differs between versions of tmux: the size of a pane, and what its program's end does."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from panebench.errors import RigError
from panebench.terminal.addresses import find_pane
from panebench.terminal.pane import Pane, Tmux, private_server
from tests import tmux_builds
from tests.private_tmux import PrivateTmux
from tests.project import wait_for

pytestmark = pytest.mark.rig


@pytest.fixture(autouse=True, params=["installed", tmux_builds.OLDEST])
def version(request, monkeypatch):
    if request.param != "installed":
        monkeypatch.setenv("PATH", f"{tmux_builds.provide(request.param)}:{os.environ['PATH']}")
        assert subprocess.check_output(["tmux", "-V"], text=True).split() == ["tmux", request.param]


@contextmanager
def onlooker(socket, size):
    """A person who attaches from a terminal of that size."""
    with PrivateTmux() as terminal:
        terminal.window("env", "-u", "TMUX", "tmux", "-S", socket, "attach-session", size=size)
        wait_for(lambda: "0" in Tmux(socket)("list-clients", "-F", "#{client_control_mode}"))
        yield


def size_of(pane):
    screen = pane.capture()
    return screen.width, len(screen.rows)


def test_a_launched_pane_is_120_by_36_from_its_start_whoever_looks_on(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    (folder / "start.sh").write_text("stty -echo; stty size; while read line; do stty size; done")
    with private_server(folder) as address, Pane(address) as pane:
        pane.launch(folder / "start.sh")
        wait_for(lambda: pane.capture().rows[0])
        with onlooker(address.socket, (70, 20)):
            pane.press(["Enter"])
            wait_for(lambda: pane.capture().rows[1])
            assert size_of(pane) == (120, 36)
        assert pane.capture().rows[:2] == ("36 120", "36 120")
        assert size_of(pane) == (120, 36)
        assert '"width": 120, "height": 36' in pane.recording.asciicast("")


def watch_and_type(tmux, size):
    windows = ("list-windows", "-F", "#{window_width}x#{window_height} #{window_active} #{window-size}")
    before = tmux(*windows)
    with Pane(find_pane(tmux.socket, "hh-house:2")) as pane:
        pane.start_recording()
        pane.paste("typed")
        pane.press(["Enter"])
        wait_for(lambda: "typed" in pane.capture().text)
        assert size_of(pane) == size
        assert tmux(*windows) == before
    assert tmux(*windows) == before


@pytest.mark.parametrize("policy", ["latest", "smallest", "largest"])
@pytest.mark.parametrize("is_current", [False, True])
def test_watching_a_detached_session_resizes_nothing(policy, is_current):
    with PrivateTmux() as tmux:
        tmux("set-option", "-g", "window-size", policy)
        target = tmux.window("cat", "-", size=(100, 30))
        if is_current:
            tmux("select-window", "-t", target)
        watch_and_type(tmux, (100, 30))


@pytest.mark.parametrize("policy", ["latest", "smallest", "largest"])
def test_nor_does_watching_beside_the_user_or_after_they_left(policy):
    with PrivateTmux() as tmux:
        tmux("set-option", "-g", "window-size", policy)
        tmux("select-window", "-t", tmux.window("cat", "-"))
        with onlooker(tmux.socket, (133, 41)):
            wait_for(lambda: tmux.show("#{pane_width}x#{pane_height}") == "133x40")
            watch_and_type(tmux, (133, 40))
        wait_for(lambda: not tmux("list-clients"))
        watch_and_type(tmux, (133, 40))


@pytest.mark.parametrize(("end", "status"), [("exit 0", 0), ("exit 137", 137), ("kill -9 $$", None)])
def test_a_launched_program_that_ends_in_a_flood_leaves_its_pane_and_status(tmp_path_factory, end, status):
    for _ in range(3):  # unguarded, tmux 3.2a crashes on most tries
        folder = tmp_path_factory.mktemp("s")
        (folder / "start.sh").write_text(f"seq 20000; {end}")
        with private_server(folder) as address, Pane(address) as pane:
            pane.launch(folder / "start.sh")
            wait_for(lambda: pane.capture().dead)
            assert pane.exit_status() == status
            with pytest.raises(RigError, match="has exited"):
                pane.paste("text")


def test_ctrl_c_reaches_a_launched_program_and_does_not_end_its_pane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    (folder / "start.sh").write_text("trap 'echo caught' INT; echo ready; while :; do sleep 1; done")
    with private_server(folder) as address, Pane(address) as pane:
        pane.launch(folder / "start.sh")
        wait_for(lambda: "ready" in pane.capture().text)
        pane.press(["C-c"])
        wait_for(lambda: "caught" in pane.capture().text)
        assert not pane.capture().dead


@pytest.mark.parametrize("remains", ["on", "failed", "off"])
def test_the_users_server_outlives_other_panes_that_end_in_a_flood(remains):
    with PrivateTmux() as tmux:
        tmux("set-option", "-g", "remain-on-exit", remains)
        with Pane(find_pane(tmux.socket, tmux.window("cat", "-"))) as pane:
            for index in range(3, 9):
                tmux.window("sh", "-c", "seq 20000; exit 1", index=index)
            wait_for(lambda: tmux("list-panes", "-s", "-F", "#{pane_dead}").count("0") == 2)
            assert not pane.capture().dead
