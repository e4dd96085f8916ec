"""What differs between versions of tmux: the size of a pane, and what its program's end does."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from panebench.errors import RigError
from panebench.terminal.addresses import find_pane
from panebench.terminal.pane import Pane, private_server, run_tmux
from tests import tmux_builds
from tests.private_tmux import PrivateTmux
from tests.project import wait_for

pytestmark = pytest.mark.slow

SIZE_POLICIES = ("latest", "smallest", "largest")


@pytest.fixture(autouse=True, params=["installed", tmux_builds.OLDEST])
def version(request, monkeypatch):
    if request.param != "installed":
        monkeypatch.setenv("PATH", f"{tmux_builds.provide(request.param)}:{os.environ['PATH']}")
        assert subprocess.check_output(["tmux", "-V"], text=True).split() == ["tmux", request.param]


@contextmanager
def onlooker(socket, size):
    """Attach a person's terminal of that size."""
    with PrivateTmux() as terminal:
        terminal.window("env", "-u", "TMUX", "tmux", "-S", socket, "attach-session", size=size)
        wait_for(lambda: "0" in run_tmux(socket, "list-clients", "-F", "#{client_control_mode}"))
        yield


@contextmanager
def launched(tmp_path_factory, script):
    folder = tmp_path_factory.mktemp("s")
    (folder / "start.sh").write_text(script)
    with private_server(folder) as address, Pane(address) as pane:
        pane.launch(folder / "start.sh")
        yield pane


def size_of(pane):
    screen = pane.capture()
    return screen.width, len(screen.rows)


def test_a_launched_pane_is_120_by_36_whoever_looks_on_and_passes_ctrl_c_on(tmp_path_factory):
    script = """trap 'echo caught' INT; stty -echo; stty size; read line; stty size
    while :; do sleep 0.1; done"""
    with launched(tmp_path_factory, script) as pane:
        wait_for(lambda: pane.capture().rows[0])
        with onlooker(pane.address.socket, (70, 20)):
            pane.press(["Enter"])
            wait_for(lambda: pane.capture().rows[1])
            assert size_of(pane) == (120, 36)
        assert pane.capture().rows[:2] == ("36 120", "36 120")
        assert size_of(pane) == (120, 36)
        assert '"width": 120, "height": 36' in pane.recording.asciicast("")

        pane.press(["C-c"])
        wait_for(lambda: "caught" in pane.capture().text)
        assert not pane.capture().dead


def test_a_launched_program_that_ends_in_a_flood_leaves_its_pane_and_status(tmp_path_factory):
    # Unguarded, tmux 3.2a crashes on most tries.
    for end, status in [("exit 0", 0), ("exit 137", 137), ("kill -9 $$", None)]:
        with launched(tmp_path_factory, f"seq 20000; {end}") as pane:
            wait_for(lambda: pane.capture().dead)
            assert pane.exit_status() == status
            with pytest.raises(RigError, match="has exited"):
                pane.paste("text")


def watch_and_type(tmux, size, situation):
    """Check under each of tmux's policies that our client changes no window."""
    windows = ("list-windows", "-F", "#{window_width}x#{window_height} #{window_active} #{window-size}")
    for policy in SIZE_POLICIES:
        tmux("set-option", "-g", "window-size", policy)
        before, text = tmux(*windows), f"{situation} {policy}"
        with Pane(find_pane(tmux.socket, "hh-house:2")) as pane:
            pane.start_recording()
            pane.paste(text)
            pane.press(["Enter"])
            wait_for(lambda text=text: text in pane.capture().text)
            assert (size_of(pane), tmux(*windows)) == (size, before), text
        assert tmux(*windows) == before, text


def test_the_users_server_keeps_its_sizes_and_outlives_other_panes_that_end_in_a_flood():
    with PrivateTmux() as tmux:
        target = tmux.window("cat", "-", size=(100, 30))
        watch_and_type(tmux, (100, 30), "in the background")
        tmux("select-window", "-t", target)
        watch_and_type(tmux, (100, 30), "in the current window")
        with onlooker(tmux.socket, (133, 41)):
            wait_for(lambda: tmux.show("#{pane_width}x#{pane_height}") == "133x40")
            watch_and_type(tmux, (133, 40), "beside the user")
        wait_for(lambda: not tmux("list-clients"))
        watch_and_type(tmux, (133, 40), "after they left")

        for first_index, remains in [(10, "off"), (20, "failed"), (30, "on")]:
            tmux("set-option", "-g", "remain-on-exit", remains)
            with Pane(find_pane(tmux.socket, target)) as pane:
                for index in range(first_index, first_index + 4):
                    tmux.window("sh", "-c", "seq 20000; exit 1", index=index)
                wait_for(lambda: tmux("list-panes", "-s", "-F", "#{pane_dead}").count("0") == 2)
                assert not pane.capture().dead, remains
