"""Which screens get the keys of an approval, and what a question does to a turn."""

import re

from panebench.terminal.screen import Approval, Pattern, Screen, ScreenRules
from panebench.terminal.turn import NO_TRAFFIC, End, Traffic, Turn


def pattern(expression):
    return Pattern(re.compile(expression, re.MULTILINE))


RULES = ScreenRules(
    pattern("^ready$"), pattern("^busy$"), approval=Approval(pattern(r"Allow\?"), ("y",), ("n",))
)


def played(frames, *, before="ready", sent="go", cap=60, traffic=NO_TRAFFIC):
    """Each frame is its rows, between slashes, and its seconds. Gives those that got keys, and the end."""
    turn, now, pressed = Turn(RULES, Screen(tuple(before.split("/"))), sent, cap), 0.0, []
    for number, (rows, seconds) in enumerate(frames):
        for _ in range(round(seconds / 0.05)):
            if ending := turn.observe(Screen(tuple(rows.split("/"))), now := now + 0.05, traffic):
                return pressed, ending
            if turn.questions.is_due:
                turn.questions.note_answer(now)
                pressed.append(number)
    return pressed, None


def test_a_slow_agent_gets_one_answer_and_its_turn_goes_on_though_it_looks_idle():
    assert played([("busy", 1), ("rm a/Allow?/ready", 20)]) == ([1], None)


def test_an_answered_question_that_stays_in_the_transcript_gets_no_second_key():
    frames = [("a/b/rm a/Allow?", 1), ("a/b/rm a/Allow? y/busy", 1), ("", 0.05), ("b/rm a/Allow? y/busy", 1)]
    frames += [("b/rm a/Allow? y/rm a/Allow?", 1), ("rm a/Allow? y/rm a/Allow? y/ready", 3)]
    pressed, ending = played(frames)
    assert (pressed, ending.kind) == ([0, 4], End.FINISHED)


def test_a_dialog_in_the_place_of_the_last_is_a_new_question():
    frames = [("rm a/Allow?", 1), ("rm b/Allow?", 1), ("busy", 0.05), ("rm b/Allow?", 1)]
    assert played(frames)[0] == [0, 1, 3]


def test_a_question_that_is_gone_at_once_gets_no_key():
    assert played([("Allow?", 0.1), ("busy", 1)])[0] == []


def test_the_prompt_the_past_and_the_models_words_are_no_questions():
    assert played([("> Say Allow? to me/busy", 2)], sent="Say Allow? to me")[0] == []
    assert played([("> Say Allow? to me/Allow?", 2)], sent="Say Allow? to me")[0] == [0]
    assert played([("rm a/Allow? y/busy", 2)], before="x/rm a/Allow? y/ready")[0] == []
    assert played([("Allow?/busy", 2)], traffic=Traffic(in_flight=True, last=0))[0] == []
    pressed, ending = played([("Allow?/ready", 3)], traffic=Traffic(last=0))
    assert (pressed, ending.kind) == ([], End.FINISHED)


def test_our_side_of_a_question_is_not_the_agents_time():
    frames = [frame for n in range(20) for frame in ((f"rm {n}/Allow?", 0.25), ("busy", 0.05))]
    pressed, ending = played([*frames, ("ready", 2)], cap=4)
    assert (len(pressed), ending.kind) == (20, End.FINISHED)
    assert ending.secs < 4


def test_keys_that_have_no_effect_are_no_timeout():
    assert played([("Allow?", 5)], cap=2)[1].kind is End.UNHEARD
    assert played([("Allow?", 1), ("busy", 5)], cap=2)[1].kind is End.TIMED_OUT
