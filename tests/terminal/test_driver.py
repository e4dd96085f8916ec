"""A prompt is sent once, however late the agent reads its keys."""

import re
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from panebench.errors import RigError
from panebench.terminal.driver import Driver
from panebench.terminal.pane import Pane, private_server
from panebench.terminal.screen import Pattern, ScreenRules
from panebench.terminal.turn import NO_TRAFFIC, Traffic
from tests.project import wait_for

pytestmark = pytest.mark.slow

BLIND = ScreenRules(Pattern(re.compile("ready")))
CHECKED = replace(BLIND, input=Pattern(re.compile(r"^> ?([\s\S]*)\n---", re.M)), resubmit=False)


@contextmanager
def editor(tmp_path_factory, rules, stall, newlines=0, traffic=NO_TRAFFIC, blink=0):
    folder = tmp_path_factory.mktemp("e")
    sent = folder / "sent"
    sent.touch()
    program = Path(__file__).with_name("slow_editor.py")
    (folder / "start.sh").write_text(f"exec {sys.executable} {program} {sent} {stall} {newlines} {blink}")
    with private_server(folder) as address, Pane(address) as pane:
        pane.launch(folder / "start.sh")
        driver = Driver(pane, rules, print, lambda _start: traffic)
        driver.wait_until_idle(60)
        yield driver, sent


@pytest.mark.parametrize(
    ("newlines", "traffic"),
    [(0, NO_TRAFFIC), (2, Traffic(last=0.0))],
    ids=["at once", "despite a call for a title"],
)
def test_enter_is_repeated_only_after_it_was_taken_for_a_new_line(tmp_path_factory, newlines, traffic):
    with editor(tmp_path_factory, CHECKED, 0.6, newlines, traffic) as (driver, sent):
        driver.send("go", 60)
        assert sent.read_text() == '"go"\n'


def test_a_redraw_before_the_paste_shows_loses_no_prompt(tmp_path_factory):
    with editor(tmp_path_factory, CHECKED, 0, blink=0.3) as (driver, sent):
        driver.send("go", 60)
        assert sent.read_text() == '"go"\n'


def test_an_enter_that_was_dropped_is_pressed_again(tmp_path_factory, monkeypatch):
    with editor(tmp_path_factory, CHECKED, 0) as (driver, sent):
        presses = [lambda _keys: None, driver.pane.press]

        def drop_the_first(keys):
            monkeypatch.setattr("panebench.terminal.driver.DROPPED_SECS", 1 if len(presses) > 1 else 60)
            presses.pop(0)(keys)

        monkeypatch.setattr(driver.pane, "press", drop_the_first)
        driver.send("go", 60)
        assert sent.read_text() == '"go"\n'


def test_a_prompt_that_stays_in_the_box_is_an_error(tmp_path_factory):
    deaf = replace(CHECKED, submit=("F5",), engage=2)
    with editor(tmp_path_factory, deaf, 0, 99) as (driver, sent), pytest.raises(RigError, match="never took"):
        driver.send("go", 60)
    assert sent.read_text() == ""


def test_without_an_input_pattern_enter_waits_until_the_paste_shows(tmp_path_factory, monkeypatch):
    monkeypatch.setattr("panebench.terminal.driver.ECHO_WAIT", 0.1)
    with editor(tmp_path_factory, BLIND, 1) as (driver, sent):
        driver.send("go", 60)
        wait_for(sent.read_text)
        assert sent.read_text() == '"go"\n'
