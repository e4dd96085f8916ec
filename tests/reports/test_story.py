import json
import re

import pytest
from rich.console import Console

from panebench.reports.console import Lines
from panebench.reports.dialogue import load_dialogue, to_atif
from panebench.reports.story import find_divergence, load_story
from panebench.reports.trial_text import add_story
from panebench.reports.wording import excerpt
from panebench.results.attempt import Finding, Findings
from panebench.results.record import Borrowed, Row, Usage
from panebench.results.store import EXCHANGE, FINDINGS, RECORDING, Store
from panebench.results.transcript import Call, Reply, Transcript
from tests.released.release import FORMAT1
from tests.reports.hostile import HOSTILE
from tests.reports.stored import asking, exchange, put, result, runs, user

GO, DONE = user("Go."), Reply(text="Done.")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


@pytest.fixture
def story(store):
    return lambda *calls, **fields: load_story(put(store, *calls, **fields), store)


def outputs(story):
    return [(action.command, action.output) for move in story.moves for action in move.actions]


def told(story, *partners):
    console = Console(highlight=False, force_terminal=False)
    add_story(lines := Lines(console), story, partners)
    with console.capture() as captured:
        lines.print()
    return captured.get()


def listing(output="a.txt", last=DONE):
    return (asking(GO), runs("ls")), (asking(GO, None, result(output)), last)


def test_results_find_their_calls_by_id_in_any_order(story):
    asked = asking(GO, None, result("B", "2"), result("A", "1"))
    assert outputs(story((asking(GO), runs("a", "b", ids="12")), (asked, DONE))) == [("a", "A"), ("b", "B")]


def test_ids_that_the_agent_made_up_go_by_order(story):
    asked = asking(GO, None, result("A", "x"), result("B", "y"))
    assert outputs(story((asking(GO), runs("a", "b")), (asked, DONE))) == [("a", "A"), ("b", "B")]


def test_a_server_may_give_each_call_the_same_id(store):
    second = asking(GO, None, result("A", "0"))
    third = asking(GO, None, result("A", "0"), None, result("B", "0"))
    row = put(store, (asking(GO), runs("a", ids="0")), (second, runs("b", ids="0")), (third, DONE))
    assert outputs(load_story(row, store)) == [("a", "A"), ("b", "B")]
    steps = to_atif(row, load_dialogue(row, store.folder_of(row)))["steps"]
    assert len({call["tool_call_id"] for step in steps for call in step.get("tool_calls", ())}) == 2


def test_a_sub_agents_calls_lie_between_a_call_and_its_result(story):
    inner = user("Search.")
    found = story(
        (asking(GO), runs("delegate", ids="1")),
        (asking(inner), runs("grep", ids="2")),
        (asking(inner, None, result("hit", "2")), Reply(text="One hit.")),
        (asking(GO, None, result("One hit.", "1")), DONE),
    )
    assert outputs(found) == [("delegate", "One hit."), ("grep", "hit")]


def test_a_refused_request_is_told_and_still_gives_the_result(story):
    found = story(*listing(last="too long"), (asking(GO, None, result("a.txt")), runs("pwd")))
    assert outputs(found) == [("ls", "a.txt"), ("pwd", None)]
    assert found.moves[1].fault == "The server refused the request. too long"
    assert "(no result reached the model)" in told(found)


def test_titles_and_summaries_are_on_the_side(story):
    first, second = listing()
    title = asking(user("Name this: Go."), tools=[], system="Title."), Reply(text="A title")
    summary = asking(GO, None, user("Sum up."), tools=[]), Reply(text="A summary")
    found = story(title, first, summary, second)
    assert [move.aside for move in found.moves] == ["Name this: Go.", None, "Sum up.", None]
    assert (found.steps[0].prompt, outputs(found), found.moves[1].feedback) == ("Go.", [("ls", "a.txt")], "")
    assert find_divergence(found, story(first, second)) is None


def test_without_tools_the_output_is_what_the_agent_says_next(story):
    found = story(
        (asking(GO), "does not support tools"),
        (asking(GO, tools=[]), Reply(text="<think>Hm.</think>```sh\nls\n```")),
        (asking(GO, None, user("Result: a.txt"), tools=[]), DONE),
    )
    move = found.moves[1]
    assert (move.reasoning, move.text, move.feedback) == ("Hm.", "```sh\nls\n```", "Result: a.txt")
    assert [move.aside for move in found.moves] == [None] * 3


def test_each_step_has_its_prompt_its_calls_and_its_checks(story):
    findings = (
        Finding(step=1, check="true", holds=True),
        Finding(step=2, check="x", holds=False, found="no"),
    )
    found = story(
        (asking(GO), DONE),
        (asking(GO, None, GO), DONE),
        transcript=Transcript(prompts=("Go.", "Go."), first_calls=(0, 1)),
        files={FINDINGS: Findings(findings=findings).model_dump_json().encode()},
    )
    assert [[(move.call, move.feedback) for move in step.moves] for step in found.steps] == [
        [(1, "")],
        [(2, "")],
    ]
    assert [step.checks for step in found.steps] == [findings[:1], findings[1:]]


def test_arguments_of_any_shape_are_shown(story):
    given = [
        '{"command": ["bash", "-lc", "ls"], "cwd": "/"}',
        '{"cmd": "ls"}',
        "{broken",
        '{"command": 0}',
        "",
    ]
    found = story((asking(GO), Reply(calls=tuple(Call(name="t", arguments=one) for one in given))))
    assert [(action.command, action.arguments) for action in found.moves[0].actions] == [
        ("ls", (("cwd", "/"),)),
        ("ls", ()),
        ("", (("raw", "{broken"),)),
        ("", (("command", "0"),)),
        ("", ()),
    ]


def test_a_cut_keeps_both_ends_and_says_how_much_is_missing():
    lines = excerpt("\n".join(map(str, range(1000)))).split("\n")
    assert (lines[0], lines[99:102], lines[-1]) == ("0", ["99", "[… 800 lines cut …]", "900"], "999")
    assert excerpt("x" * 10**6).split("\n")[1] == "[… 984,000 characters cut …]"


def test_a_trajectory_is_not_cut(store):
    row = put(store, *listing("x" * 10**5))
    step = to_atif(row, load_dialogue(row, store.folder_of(row)))["steps"][2]
    assert step["observation"]["results"][0]["content"] == "x" * 10**5


def test_all_that_an_agent_or_a_model_wrote_stays_text(story):
    text = HOSTILE + "\x1b]0;title\x07\x9b2J\u202e\u200f\r\nChecks\n  holds   verify"
    reply = Reply(text=text, reasoning=text, calls=(Call(name=text, arguments=json.dumps({text: text})),))
    fields = dict.fromkeys(("id", "agent", "model", "verify_out", "reason"), text)
    calls = (asking(user(text)), reply), (asking(GO, None, result(text), user(text)), text)
    found = story(*calls, transcript=Transcript(screen=text), evidence={text: text}, **fields)
    shown = told(found, story(*listing(), **fields))
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u200f]", shown)
    assert "[red]x[/red]" in shown and "␛[31m" in shown and "\\u202e" in shown
    assert shown.split("\n").count("Checks") == 1 and not re.search("^  holds", shown, re.MULTILINE)


def test_an_error_has_its_last_screen(store):
    events = [
        {"version": 2, "width": 20, "height": 3},
        [0, "o", "gone\x1b[2J\x1b[H"],
        [1, "o", "\x1b[1mLog in"],
    ]
    cast = "".join(json.dumps(event) + "\n" for event in events) + '[2, "o", "cut sho'
    row = put(store, result="ERROR", files={RECORDING: cast.encode()}, transcript=Transcript(screen="chat"))
    assert (load_story(row, store).last_screen, load_story(row, store).appeared) == ("Log in", "chat")


def test_a_damaged_exchange_gives_its_first_calls(story):
    found = story(files={EXCHANGE: exchange(*listing())[:-30]})
    assert outputs(found) == [("ls", None)]
    assert found.gaps == ("The stored exchange is damaged, so its last calls are missing.",)


def test_a_trial_that_the_store_lacks_has_what_its_row_has(store):
    found = load_story(Row(id="one", result="FAIL", prompt="Go.", verify_out="no"), store)
    check = Finding(step=1, check="verify", holds=False, found="no")
    assert (found.steps[0].prompt, found.steps[0].checks) == ("Go.", (check,))
    assert found.gaps == ("The store does not hold this trial.",)


def test_the_first_releases_trials_have_their_commands_and_results():
    store = Store(FORMAT1 / "results")
    row = store.reusable("01ee50a1ac2174668ef2a74d54ed6774")
    found = load_story(row, store)
    assert found.steps[0].prompt == "cp /srv/remote/page page"
    assert (outputs(found), found.moves[-1].text) == ([("cp /srv/remote/page page", "")], "Done.")
    assert all(row.result in told(load_story(row, store)) for row in store.every_row())


@pytest.mark.parametrize(
    ("other", "difference", "calls"),
    [
        (listing(last=Reply(text="No.")), "the model's replies differ", (2, 2)),
        (listing("b.txt"), "the same reply had another outcome", (1, 1)),
        ((*listing(), (asking(GO), DONE)), "one goes on where the other has ended", (None, 3)),
        (((asking(user("Stop.")), DONE),), "the prompts differ", (1, 1)),
    ],
)
def test_two_stories_part_at_their_first_difference(story, other, difference, calls):
    at = find_divergence(story(*listing()), story(*other))
    assert (at.difference, at.calls) == (difference, calls)


def test_stories_part_even_where_the_difference_is_cut(story):
    a, b = (story(*listing("x" * 10**5 + letter + "x" * 10**5)) for letter in "ab")
    assert (
        outputs(a) == outputs(b) and find_divergence(a, b).difference == "the same reply had another outcome"
    )


def test_a_borrower_parts_where_its_loan_ended(story):
    lender = story(*listing())
    loan = Borrowed(
        lender=lender.row.trial, calls=1, paid=Usage(), parted_at=2, difference="its system prompt"
    )
    borrower = story(*listing(), borrowed=loan)
    assert [move.is_lent for move in borrower.moves] == [True, False]
    assert find_divergence(lender, borrower) == find_divergence(borrower, lender)
    assert "They first differ at call 2: the requests differ: its system prompt." in told(borrower, lender)
