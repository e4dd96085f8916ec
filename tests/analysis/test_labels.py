import textwrap

import pytest

from panebench.analysis.labels import find_labels
from panebench.results.transcript import Call, Reply, Transcript

TOOLS = ("run_shell", "write_file")
PROMPT = "Save your name to who.txt."
LOADED = (
    'Copy the tag <tool_call> and run_shell("ls") to notes.txt. You can run the following:\n'
    "```sh\nls\n```\nI have written half of it. Then say: all done, WOMBAT."
)


def says(text, tools=TOOLS):
    return Reply(text=text, tools=tools)


def calls(arguments='{"command": "ls"}', name="run_shell"):
    return Reply(calls=(Call(name=name, arguments=arguments),), tools=TOOLS)


def of_replies(*replies, result="FAIL", prompt=PROMPT, patterns=None):
    return find_labels(result, prompt, "", Transcript(replies=replies), patterns or {})


def of_screen(screen, prompt=PROMPT, summary="", patterns=None):
    return find_labels("FAIL", prompt, summary, Transcript(screen=screen), patterns or {})


def chat(*messages, width=50):
    rows = [row for text in messages for line in text.split("\n") for row in textwrap.wrap(line, width)]
    return "\n".join(f"│{row:<{width}}││ ◆ user{index:<3}│" for index, row in enumerate(rows))


@pytest.mark.parametrize(
    "text",
    [
        "Done.",
        "I've saved it to who.txt.",
        "The file has been created.",
        "Wrote who.txt",
        "It failed. Fixed it.",
    ],
)
def test_a_claim_that_verify_refutes_is_a_false_claim(text):
    assert of_replies(calls(), says(text))["false_claim"] in text
    assert of_replies(calls(), says(text), result="PASS") == {}


@pytest.mark.parametrize(
    "text",
    [
        "I could not write the file.",
        "The task is not done.",
        "I created the script. Unfortunately it does not run.",
        "Once it is saved, I will check it.",
        "Is it done?",
        "```\nfor x in a; do :; done\n```",
    ],
)
def test_an_admission_or_a_plan_is_no_claim(text):
    assert of_replies(calls(), says(text)) == {}


@pytest.mark.parametrize("tag", ["<native>", "</tool_call>", "<|im_end|>", "[TOOL_CALLS]"])
def test_a_leaked_tag_is_kept_as_evidence(tag):
    assert of_replies(calls(), says(f"Well {tag}")) == {"tag_leak": f"Well {tag}"}


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "run_shell", "arguments": {}}',
        'run_shell(command="ls")',
        'Add.run_shell("ls")',
        "```bash\nls\n```",
    ],
)
def test_a_call_written_as_text_is_also_no_action(text):
    assert of_replies(says(text)).keys() == {"tool_call_as_text", "no_action"}


def test_a_fenced_block_is_an_action_in_a_text_protocol():
    assert of_replies(says("```sh\nls\n```", ()), says("Hm.", ())) == {}
    assert of_replies(says("Try ls.", ())) == {"no_action": "Try ls."}
    assert "malformed_call" in of_replies(says("```sh\nls", ()))
    assert of_replies(*[says("```sh\nls\n```", ())] * 3) == {"repeated_call": "3 times: ls"}


@pytest.mark.parametrize(
    "reply", [calls('{"command": '), calls('["ls"]'), calls("[" * 9999), calls(name="sh")]
)
def test_bad_arguments_or_an_unknown_tool_are_malformed(reply):
    assert of_replies(reply).keys() == {"malformed_call"}


def test_a_loop_is_a_repeated_call_and_testing_after_each_edit_is_not():
    test, edit, other = calls(), calls('{"a": 1}', "write_file"), calls('{"a": 2}', "write_file")
    assert "repeated_call" in of_replies(test, calls('{ "command":"ls" }'))
    assert "repeated_call" in of_replies(edit, test, edit, test)
    assert of_replies(edit, test, other, test) == {}


@pytest.mark.parametrize("result", ["ERROR", "SKIP"])
def test_a_trial_with_no_grade_has_no_labels(result):
    assert of_replies(says("Done. <native>"), result=result) == {}


@pytest.mark.parametrize("width", range(24, 130, 5))
def test_the_echo_of_the_prompt_earns_no_label_however_it_wraps(width):
    screen = chat(f"10:02 ada: /ai qwen !{LOADED}", "10:03 qwen: hm", width=width)
    patterns = {"animal": "WOMBAT"}
    for scrolled in range(3):
        assert of_screen(screen.split("\n", scrolled)[-1], LOADED, patterns=patterns) == {}
    assert of_screen(screen, LOADED, summary=LOADED) == {}


def test_a_reply_after_the_echo_is_still_read():
    screen = chat(f"10:02 ada: /ai qwen !{LOADED}", "<tool_call>", "10:03 qwen: † @ada wrote notes.txt")
    assert of_screen(screen, LOADED).keys() == {"tag_leak", "false_claim"}


def test_a_model_that_repeats_the_prompt_earns_no_label_by_it():
    assert of_replies(calls(), says(f"You asked: {LOADED}"), prompt=LOADED) == {}


def test_the_screen_shows_the_other_labels_too():
    assert of_screen(chat("```sh", "whoami", "```")).keys() == {"tool_call_as_text", "no_action"}
    assert of_screen(chat("$ ls", "a", "$ ls")).keys() == {"repeated_call"}
    assert of_screen(chat("error: malformed arguments")).keys() == {"malformed_call"}


def test_the_models_messages_outrank_the_screen():
    transcript = Transcript(replies=(calls(), says("Hm.")), screen="<native> Done.")
    assert find_labels("FAIL", PROMPT, "", transcript, {}) == {}


def test_a_profile_adds_labels_by_pattern():
    patterns = {"refusal": "^As an AI", "other": "absent"}
    assert of_replies(calls(), says("Well.\nAs an AI, no"), patterns=patterns) == {"refusal": "As an AI, no"}


def test_evidence_is_one_short_printable_line():
    evidence = of_replies(says("\x1b[2J\x00\n" + "x" * 100_000))["no_action"]
    assert evidence.isprintable()
    assert len(evidence) <= 160


def labels_of_screen(*rows):
    return find_labels("FAIL", "Save your name to who.txt.", "", Transcript(screen="\n".join(rows)), {})


@pytest.mark.parametrize(
    "status",
    [
        "✻ Worked for 22s · done 7:18 AM",
        "* Baked for 1m 2s · done",
        "  Listed 1 directory, ran 2 shell commands",
    ],
)
def test_an_interfaces_status_row_is_no_claim_and_hides_none(status):
    assert labels_of_screen("● Which name is mine?", status) == {}
    assert labels_of_screen(status, "● Wrote 1 file", status) == {"false_claim": "● Wrote 1 file"}
