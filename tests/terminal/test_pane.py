"""The ways in which tmux loses text, misses a frame, or harms the user's server."""

import re

import pytest

from panebench.errors import RigError
from panebench.terminal.addresses import PaneLost, find_pane
from panebench.terminal.driver import Driver, escape_for_typing
from panebench.terminal.pane import Pane
from panebench.terminal.screen import Pattern, ScreenRules
from panebench.terminal.turn import End
from tests.private_tmux import PrivateTmux
from tests.project import wait_for


@pytest.fixture
def tmux():
    with PrivateTmux() as tmux:
        yield tmux


def open_pane(tmux, script):
    target = tmux.window("sh", "-c", script)
    wait_for(lambda: "ready" in tmux.screen())
    return Pane(find_pane(tmux.socket, target))


def arrived(tmux, size):
    path = tmux.folder / "got"
    wait_for(lambda: path.exists() and path.stat().st_size >= size)
    return path.read_bytes()


@pytest.mark.slow
def test_text_arrives_byte_for_byte_also_in_copy_mode(tmux):
    texts = ["-n ends in;", "Enter", "é 日本\nline\ttab", "#{pane_id} '\"\\", "x" * 300_000]
    with open_pane(tmux, f"stty raw -echo; echo ready; exec cat > {tmux.folder}/got") as pane:
        for text in texts:
            tmux("copy-mode", "-t", "hh-house:2")
            pane.paste(text)
        tmux("copy-mode", "-t", "hh-house:2")
        pane.press([";", "-", "Enter"])
    expected = "".join([*texts, ";-\r"]).encode()
    assert arrived(tmux, len(expected)) == expected


def test_no_control_character_is_left_to_act_as_a_key_or_end_a_paste():
    assert escape_for_typing("a\x1b[201~\x03\r\nb", multiline=True) == ("a␛[201~␃\nb", ("prompt_escaped",))
    assert escape_for_typing("a\nb\tc", multiline=False) == ("a b c", ("prompt_flattened",))
    assert escape_for_typing("a\r\nb", multiline=True) == ("a\nb", ())


@pytest.mark.slow
@pytest.mark.parametrize(("end", "status"), [("exit 97", 97), ("kill -9 $$", None)])
def test_the_exit_status_is_read_though_the_terminal_closes_first(tmux, end, status):
    tmux("set-option", "-g", "remain-on-exit", "on")
    script = f"trap '' HUP; echo ready; read line; exec <&- >&- 2>&-; sleep 0.3; {end}"
    with open_pane(tmux, script) as pane:
        pane.press(["Enter"])
        wait_for(lambda: pane.capture().dead)
        assert pane.exit_status() == status


@pytest.mark.slow
def test_a_dead_or_gone_pane_is_refused_and_the_server_lives(tmux):
    tmux("set-option", "-g", "remain-on-exit", "on")
    with open_pane(tmux, "echo ready; read line") as pane:
        pane.press(["Enter"])
        wait_for(lambda: pane.capture().dead)
        with pytest.raises(RigError, match="has exited"):
            pane.paste("text")
        tmux("kill-window", "-t", "hh-house:2")
        with pytest.raises(RigError):
            pane.paste("text")
        with pytest.raises(PaneLost):
            pane.capture()
    assert tmux("list-buffers") == ""
    assert not tmux.screen("hh-house:notes").strip()


@pytest.mark.slow
def test_keys_are_not_typed_into_synchronized_panes(tmux):
    with open_pane(tmux, "echo ready; cat") as pane:
        tmux("set-option", "-w", "-t", "hh-house:2", "synchronize-panes", "on")
        with pytest.raises(RigError, match="synchronized"):
            pane.press(["x"])


@pytest.mark.slow
def test_a_target_is_resolved_exactly_whatever_the_locale(tmux, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    for index, name in ((10, "t10"), (11, "été"), (12, "twin"), (13, "twin")):
        tmux.window("cat", "-", index=index, name=name)
    assert find_pane(tmux.socket, "hh-house:été").pane == tmux.show("#{pane_id}", "hh-house:11")
    for target in ("hh-house:t1", "hh-house:1", "hh:10"):
        with pytest.raises(RigError, match="has no pane"):
            find_pane(tmux.socket, target)
    with pytest.raises(RigError, match="several panes"):
        find_pane(tmux.socket, "hh-house:twin")


@pytest.mark.slow
def test_a_busy_marker_too_brief_for_any_look_is_seen_and_the_users_pipe_is_kept(tmux):
    rules = ScreenRules(Pattern(re.compile("ready")), Pattern(re.compile("busy")), settle=0.1, engage=30)
    with open_pane(tmux, r"stty -echo; printf ready; while read x; do printf '\rbusy \rready'; done") as pane:
        tmux("pipe-pane", "-t", "hh-house:2", f"cat > {tmux.folder}/got")
        driver = Driver(pane, rules, print)
        assert driver.watch(driver.send("go", 60)).kind is End.FINISHED
        assert b"busy" in arrived(tmux, 8)


@pytest.mark.slow
def test_a_killed_command_leaves_no_client_on_the_users_server(tmux, project):
    target = tmux.window("sh", "-c", "while echo output; do sleep 0.01; done")
    probe = project.start("probe", "--tmux-socket", tmux.socket, "--target", target, program="panebench")
    assert "state: unknown, model not online\n" in iter(probe.stdout.readline, "")
    probe.kill()
    probe.communicate()
    wait_for(lambda: not tmux("list-clients"))
