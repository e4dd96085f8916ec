"""Third-party agents: one for real, and all from the screens that their acceptance run kept."""

import json
from pathlib import Path

import pytest

from panebench.agents.agent import load_agent
from panebench.gateway.matching import Matcher
from panebench.terminal.screen import Screen, State
from panebench.terminal.turn import End, Traffic, Turn
from tests.agents.dialects import AGENTS, CLAIM, Player, task


@pytest.mark.slow
def test_a_real_agent_is_graded_by_what_it_did(project):
    cases = {1: "right", 2: "claim", 3: "outage"}  # the last ends the server
    project.spec(*map(task, cases))
    with Player("codex", cases) as model:
        ran = project.finish(project.start("run", "--agent", "codex", "-n", "1", *model.flags), limit=1200)
    assert ran.results == {"greet-1": "PASS", "greet-2": "FAIL", "greet-3": "ERROR"}, ran.out
    assert model.seen == dict.fromkeys(ran.results, 1)
    right, claim, outage = ran.rows
    assert right["summary"] == claim["summary"] == CLAIM
    assert "the model server failed" in outage["reason"]


@pytest.mark.parametrize("name", AGENTS)
def test_a_recorded_turn_outlasts_a_silent_model_and_a_slow_command_and_then_ends(name):
    recorded = json.loads((Path(__file__).parent / f"screens/{name}.json").read_text())

    def screen(title, width, numbers):
        return Screen(tuple(recorded["rows"][number] for number in numbers), title, width)

    rules = load_agent(name).profile.rules({"model": "scripted"})
    turn = Turn(rules, screen(*recorded["before"]), recorded["sent"], 600)
    *earlier, ending = [
        turn.observe(screen(*packed), now, Traffic(in_flight, last))
        for now, in_flight, last, packed in recorded["frames"]
    ]
    assert not any(earlier)
    assert ending.kind is End.FINISHED
    assert ending.secs > 34  # 30 s of silence, then a command of 4 s
    assert rules.state(screen(*recorded["frames"][-1][3])) is State.IDLE
    assert rules.state(screen("", 120, [])) is State.UNKNOWN
    if rules.input:
        assert rules.input_text(turn.before).replace("│", "").split() == recorded["sent"].split()
        assert rules.input_text(screen(*recorded["frames"][-1][3])) == ""


@pytest.mark.parametrize("hint", ["", " " * 104 + "? for shortcuts"])
def test_gemini_cli_is_not_idle_while_it_shows_only_its_input_box(hint):
    rule = "─" * 120
    box = (hint, rule, " YOLO Ctrl+Y", rule, " *   Type your message or @path/to/file", rule)
    rows = ("", *box, " workspace (/directory)    sandbox", " /root    no sandbox", "")
    rules = load_agent("gemini-cli").profile.rules({})
    assert rules.state(Screen(rows)) is State.UNKNOWN
    assert rules.state(Screen(("Tips for getting started:", *rows))) is State.IDLE


def ids(digit):
    return "-".join(digit * length for length in (8, 4, 4, 4, 12))


DAYS, LONG_DAYS = ("2026-12-26", "2027-01-03"), ("Saturday, December 26, 2026", "Sunday, January 3, 2027")
IDS, KERNELS = (ids("a"), ids("0")), ("6.1.0-9-amd64", "7.3.0")
VOLATILE = [
    ("aider", "- Platform: Linux-%s-x86_64-with-glibc2.36\n- Shell: sh", KERNELS),
    ("aider", "- Shell: sh\n- Current date: %s\n", DAYS),
    ("claude-code", '{"device_id":"' + "a" * 64 + '","account_uuid":"","session_id":"%s"}', IDS),
    ("claude-code", " - OS Version: Linux %s\n", KERNELS),
    ("claude-code", "Today's date is %s.", DAYS),
    ("cline", "1. Platform: linux\n2. Date: %s\n", ("12/26/2026", "1/3/2027")),
    ("codex", "fco_%s", IDS),
    ("codex", '{"installation_id":"%s","window_number":0}', IDS),
    ("codex", "Chunk ID: 0c9911\nWall time: %s seconds\nProcess exited with code 0", ("0.0381", "0.0001")),
    ("codex", "  <current_date>%s</current_date>", DAYS),
    ("copilot-cli", "<current_datetime>%sT03:23:49.614+00:00</current_datetime>\n\nGo.", DAYS),
    ("copilot-cli", "Session folder: /tmp/.copilot/session-state/%s\n", IDS),
    ("gemini-cli", "Today's date is %s (formatted according to the user's locale).", LONG_DAYS),
    ("gemini-cli", "Output: amber\nProcess Group PGID: %s\n", ("111", "113")),
    ("gptme", "**Local date:** %s UTC+00:00", DAYS),
    ("kimi-code", "session_%s", IDS),
    ("kimi-code", "<system-reminder>\nToday's date is %s. The current date is restated", DAYS),
    ("kimi-code", "Wall time: %s seconds\nhi\n", ("3.874", "0.175")),
    ("mini-swe-agent", "<system_information>\nLinux %s #1 SMP x86_64\n</system_information>", KERNELS),
    ("mistral-vibe", "\nToday's date is %s.\n", ("2026-12-26 (Saturday)", "2027-01-03 (Sunday)")),
    ("opencode", "<env>\n  Today's date: %s\n</env>", ("Sat Dec 26 2026", "Sun Jan 03 2027")),
    ("qwen-code", "Today's date is %s.\nMy operating system is: linux", LONG_DAYS),
    ("qwen-code", "The current date is: %s. Note: This is the authoritative current date", LONG_DAYS),
]


def test_an_agents_own_ids_and_dates_are_volatile_but_not_those_in_a_tools_output():
    for name, text, (old, new) in VOLATILE:
        matcher = Matcher(volatile := load_agent(name).profile.volatile)
        assert not matcher.difference(text % old, text % new), (name, text)
        assert not any(value.isdecimal() for value in matcher.swaps), "a reply's numbers would change"
        assert Matcher(volatile).difference(f"Output:\n{old}", f"Output:\n{new}"), (name, old)


QUESTIONS = {
    "aider": "rm a\nRun shell command? (Y)es/(N)o/(D)on't ask again [Yes]:",
    "cline": " Approve tool call?\n run_commands\n   $ rm a\n  [y] Approve   [n] Deny\n scripted (10)\n app\n"
    " Auto-approve all disabled (Shift+Tab)",
    "codex": "  Would you like to run the following command?\n\n  $ rm a\n\n› 1. Yes, proceed (y)\n"
    "  3. No, and tell Codex what to do differently (esc)\n\n  Press enter to confirm or esc to cancel",
    "copilot-cli": "│ Allow path access │\n│   1. Yes │\n│ ❯ 2. Yes, and remember this path │\n╰────╯",
    "gptme": "rm a\n Execute shell? [Y/n/c/e/a/?]",
    "kimi-code": "   ▶ 1. Approve once\n     3. Reject\n\n   ↑/↓ select · 1/2/3/4 choose\n ────\n"
    " scripted  /app\n   context: 1% (15/256k)",
    "mini-swe-agent": "Execute 1 action(s)? Enter to confirm, type comment to reject, or /h to show available"
    " commands\n>",
    "mistral-vibe": "│   1. Allow once │\n│   4. Deny │\n└────┘\n/app [PID 77]   15/200k tokens (0%)",
    "qwen-code": "   Allow execution of: 'rm'?\n\n   › 1. Yes, allow once\n"
    "     4. No, suggest changes (esc)\n\n  ⠏ Waiting for user confirmation...",
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_is_one_only_at_the_end_of_the_screen(name):
    recorded = json.loads((Path(__file__).parent / f"screens/{name}.json").read_text())
    idle = [recorded["rows"][number] for number in recorded["frames"][-1][3][2]]
    question = QUESTIONS[name].split("\n")
    pattern = load_agent(name).profile.rules({"model": "scripted"}).approval.pattern
    assert pattern.matches(Screen((*question, "")))
    assert not pattern.matches(Screen((*question, *idle)))


def test_codexs_question_before_an_mcp_tool_is_a_request_for_permission():
    rows = (
        '  Allow the words MCP server to run tool "tell"?',
        "  › 1. Allow",
        "  enter to submit | esc to cancel",
    )
    assert load_agent("codex").profile.rules({}).approval.pattern.matches(Screen(rows))


def test_mistral_vibe_is_busy_while_a_subagent_works_under_its_input_box():
    box, status = ("──── auto approve ─", ">", "─" * 120), "~ [PID 77]   15/200k tokens (0%)"
    subagent = "   Generic (M) [running] · 15 tokens"
    rules = load_agent("mistral-vibe").profile.rules({})
    assert rules.state(Screen((*box, " › Main conversation", subagent, status))) is State.BUSY
    assert rules.state(Screen((subagent, *box, status))) is State.IDLE


def test_a_shipped_agent_may_call_only_a_second_model_that_its_user_names(tmp_path):
    assert not any(load_agent(name).profile.may_call("small") for name in AGENTS)
    (path := tmp_path / "mine.yaml").write_text("extends: aider\nenv: {AIDER_WEAK_MODEL: openai/small-2}")
    profile = load_agent(str(path)).profile
    assert [profile.may_call(model) for model in ("small-2", "small", "mall-2")] == [True, False, False]
    assert load_agent("builtin").profile.may_call("small")


def test_a_question_that_a_projects_settings_can_cause_is_answered_in_any_task():
    profile = load_agent("claude-code").profile
    assert profile.for_task(approves=False) == profile
    assert load_agent("builtin").profile.for_task(approves=False).approval is None


@pytest.mark.parametrize(
    "rows", [["0.0%/128k      scripted"], ["↑1k ?/1.0M (auto)      scripted", "a status"]]
)
def test_pi_is_idle_with_compaction_off_or_an_extensions_status(rows):
    rules, screen = load_agent("pi").profile.rules({}), Screen(("─" * 120, "Hi", "─" * 120, "/app", *rows))
    assert (rules.state(screen), rules.input_text(screen)) == (State.IDLE, "Hi")
