"""A closing message is read whole, however the agent or the terminal has broken it into rows."""

import random
import re
import sys
import textwrap

import pytest

from panebench.terminal.driver import Driver
from panebench.terminal.pane import Pane, private_server
from panebench.terminal.screen import Fault, Pattern, Screen, ScreenRules
from panebench.terminal.turn import End

AGENT = """
import time
while True:
    text = eval(input("task> "))
    print("working", end="", flush=True)
    time.sleep(0.05)
    print("\\r\\x1b[K" + text)
"""


def pattern(expression, **more):
    return Pattern(re.compile(expression, re.MULTILINE), **more)


RULES = ScreenRules(
    pattern("^task>$", last=1),
    busy=pattern("^working$"),
    summary=pattern("^ANSWER: (.*)"),
    errors=(Fault(pattern("API error.*")),),
    settle=0.1,
)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (("│ai: it is 12 or   │", "│perhaps 13        │", "│bob: 14           │"), "it is 12 or perhaps 13"),
        (("│ai: it is 12 or   │", "└──── 13 ──────────┘"), "it is 12 or"),
        (("│ai: see /a/b/c/d/e│", "│/f/g/h/i/j/k now  │"), "see /a/b/c/d/e/f/g/h/i/j/k now"),
        (("done │ ai: 12", "     │", "     │ or 13", " you │ 14"), "12\n\nor 13"),
        (("ai: 12", "ready"), "12"),
        (("ai: it is 12…",), "it is 12…"),
    ],
)
def test_the_rows_of_a_message_are_joined_and_no_others(rows, message):
    first = rows[0].strip("│ ").partition(": ")[2]
    assert Screen(rows, width=20).unwrapped(0, first) == message


def test_any_text_that_was_wrapped_between_words_comes_back():
    chance = random.Random(0)
    for _ in range(300):
        text = " ".join("x" * chance.randint(1, 12) for _ in range(chance.randint(1, 60)))
        width = chance.randint(30, 100)
        rows = (*textwrap.wrap(f"ANSWER: {text}", width), "task>")
        screen = Screen(rows, width=width)
        (hit,) = RULES.summary.hits(screen)
        assert RULES.whole_message(screen, hit) == text


@pytest.fixture
def run_turn(tmp_path_factory):
    """Yield a function that has an agent print an expression's value, and returns the turn and its ending."""
    folder = tmp_path_factory.mktemp("m")
    (folder / "agent.py").write_text(AGENT)
    (folder / "start.sh").write_text(f"exec {sys.executable} {folder}/agent.py")
    with private_server(folder) as address, Pane(address) as pane:
        pane.launch(folder / "start.sh")
        driver = Driver(pane, RULES, print)

        def run_turn(expression, replies=""):
            driver.wait_until_idle(60)
            turn = driver.send(expression, 60)
            return turn, driver.watch(turn, replies=lambda: replies)

        yield run_turn


@pytest.mark.slow
def test_a_message_that_the_terminal_wraps_or_scrolls_off_is_whole_and_counts_only_in_its_turn(run_turn):
    for count in (30, 3000, 3000):
        assert run_turn(f"'ANSWER: ' + 'amber, ' * {count} + '7'")[0].message == "amber, " * count + "7"
    assert run_turn("'I will not say.'")[0].message == ""
    assert run_turn("'ANSWER: ' + '8' + '\\nlog' * 100")[0].message == "8"


@pytest.mark.slow
def test_a_message_that_the_prompt_spells_out_counts_only_below_the_prompt(run_turn):
    assert run_turn("'ANSWER: yes'  # or else ANSWER: no")[0].message == "yes"
    assert run_turn("'Nothing.'  # and neither ANSWER: yes nor ANSWER: no")[0].message == ""


@pytest.mark.slow
def test_an_error_that_the_model_only_quotes_is_none(run_turn):
    turn, ending = run_turn("'ANSWER: an API err' + 'or 1'", replies="I got an API error 1")
    assert (ending.kind, turn.message) == (End.FINISHED, "an API error 1")
    assert run_turn("'API err' + 'or 2'", replies="All is well.")[1].kind is End.FAULT
