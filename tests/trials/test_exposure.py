import json

import pytest

from panebench.agents.config import Config, ConfigFile
from panebench.results.record import Row
from panebench.specs.sources import FileKind
from panebench.trials.exposure import with_exposure
from tests.trials.exchanges import PATHS, exposed, inventory, shell, skill

RULES = "# Rules\n\nIndent with tabs, and never with spaces.\nKeep it short.\n"
BODY = "# Rounding\n\nRound first, and only then choose the unit.\nCheck 999,999 too."
ROUNDING = {"skills/round/SKILL.md": skill("rounding-bugs", BODY)}
TEST = {"skills/test/SKILL.md": skill("test", "Run the whole suite twice over.", "Runs the tests.")}
LISTED = "- rounding-bugs: Use when numbers are &lt;rounded&gt; wrongly."


def servers(*names):
    return {".mcp.json": json.dumps({"mcpServers": {name: {"command": "serve"} for name in names}})}


@pytest.mark.parametrize("path", PATHS)
def test_each_api_shows_what_was_used_offered_and_unseen(path):
    files = {"AGENTS.md": RULES, "sub/AGENTS.md": "Leave this folder alone."} | ROUNDING | TEST
    steps = shell("cat it", BODY), ("mcp__b__find", {}, "found")
    tools = ("shell", "mcp__a__find", "mcp__b__find")
    assert exposed(
        files | servers("a", "b", "c"), RULES + LISTED, *steps, tools=tools, path=path
    ).exposure == {
        "AGENTS.md": "used",
        "sub/AGENTS.md": "unseen",
        "skill rounding-bugs": "used",
        "skill test": "unseen",
        "MCP server a": "offered",
        "MCP server b": "used",
        "MCP server c": "unseen",
    }


@pytest.mark.parametrize(
    "listing",
    [
        "- test: Runs the tests.",
        "- test: (file: r1/test/SKILL.md)",
        "<name>test</name>\n<description>Runs the tests.</description>",
        "<name>\ntest\n</name>\n<description>\nRuns the tests.\n</description>",
        "These skills are there:\n- test\n- other",
    ],
)
def test_a_listed_skill_is_offered(listing):
    assert exposed(TEST, listing).exposure == {"skill test": "offered"}


def test_a_skill_is_not_offered_by_a_word_that_is_its_name():
    rules = "Use no skills to\n- test\n- test: run pytest\n"
    row = exposed(TEST | {"AGENTS.md": rules}, f"Always test.\n{rules}", shell("make test", "test\n- test"))
    assert row.exposure["skill test"] == "unseen"


@pytest.mark.parametrize(
    "output",
    [
        f"Base directory for this skill: /app/skills/round\n\n{BODY}",
        "".join(f"{number}\t{line}\n" for number, line in enumerate(BODY.split("\n"), 6)),
        "".join(f"L{number}: {line}\r\n" for number, line in enumerate(BODY.split("\n"), 6)),
        json.dumps({"output": ROUNDING["skills/round/SKILL.md"], "exit_code": 0}),
    ],
)
def test_a_skill_is_used_however_its_body_arrives(output):
    row = exposed(ROUNDING, LISTED, shell("read", output))
    assert row.exposure == {"skill rounding-bugs": "used"}
    assert row.unsent_lines == {"skills/round/SKILL.md": ()}


def test_a_body_with_its_arguments_filled_in_is_used():
    files = {"s/fix/SKILL.md": skill("fix", "Fix $ARGUMENTS as the guide to style says.")}
    assert (
        exposed(files, "", shell("x", "Fix bug 7 as the guide to style says.")).exposure["skill fix"]
        == "used"
    )


def test_neither_the_prompt_nor_the_models_own_words_nor_one_line_is_evidence():
    long = {"s/long/SKILL.md": skill("long", BODY + "\nThen look at each of the other units in turn." * 2)}
    assert exposed(ROUNDING, "", prompt=f"{LISTED}\n{BODY}").exposure == {"skill rounding-bugs": "unseen"}
    echo = shell(f"cat <<E\n{BODY}\nE", BODY)
    assert exposed(ROUNDING, LISTED, echo).exposure == {"skill rounding-bugs": "offered"}
    assert exposed(long, "", shell("grep -rh first", BODY.split("\n")[2])).exposure == {
        "skill long": "unseen"
    }


def test_what_skills_have_in_common_does_not_make_both_used():
    files = {
        f"s/{name}/SKILL.md": skill(name, BODY + end) for name, end in (("a", ""), ("b", ""), ("c", "\nGo."))
    }
    row = exposed(files, "", shell("cat s/b/SKILL.md", BODY))
    assert row.exposure == {"skill a": "unseen", "skill b": "used", "skill c": "unseen"}


def test_a_row_has_the_lines_that_were_stripped_or_cut_off():
    lines = [f"Rule {number} is to be followed at all times.\n" for number in range(100)]
    text = "".join([*lines[:2], "<!-- a note -->\n", *lines[2:], lines[0]])
    row = exposed({"AGENTS.md": "\ufeff" + text.replace("\n", "\r\n")}, "".join(lines[:30]) + "Rule 3")
    assert (row.exposure, row.unsent_lines) == ({"AGENTS.md": "used"}, {"AGENTS.md": ((3, 3), (32, 103))})


def test_a_short_line_between_stripped_comments_was_sent():
    row = exposed({"AGENTS.md": f"{RULES}<!-- one -->\nBe brief.\n<!-- two -->"}, f"{RULES}Be brief.")
    assert row.unsent_lines == {"AGENTS.md": ((5, 5), (7, 7))}


def test_a_link_and_its_target_are_one_file():
    links = {"CLAUDE.md": b"AGENTS.md", "linked": b"skills"}
    config = Config(".", (), {path: ConfigFile(FileKind.LINK, to) for path, to in links.items()})
    files = {
        path: data.decode() for path, data in config.contents_under({"AGENTS.md": RULES.encode()}, ()).items()
    }
    assert files.keys() == {"AGENTS.md", "CLAUDE.md"}
    assert exposed(files, RULES, config=config).exposure == {"AGENTS.md": "used", "linked": "unseen"}


@pytest.mark.parametrize(
    ("system", "tools", "step"),
    [
        ("Deferred tools:\nmcp__git-hub_v2__find", (), ("mcp__git-hub_v2__find", {})),
        ("", ("mcp__git_hub_v2",), ("mcp__git_hub_v2/find", {})),
        ("- mcp__git_hub_v2", (), ("exec", {"code": "await tools.mcp__git_hub_v2__find({})"})),
        ("", ("mcp_git-hub.v2_find",), ("mcp_git-hub.v2_find", {})),
        ("", ("git-hub_v2_find",), ("git-hub_v2_find", {})),
        ("", ("git-hub_v2-find",), ("git-hub_v2-find", {})),
        ("- mcp_git_hub_v2\n", (), ("run_typescript", {"code": "await tools.mcp_git_hub_v2.find({})"})),
    ],
)
def test_a_server_is_known_by_each_spelling_of_its_tools(system, tools, step):
    files = servers("git", "git-hub.v2")
    for steps, state in (((), "offered"), ([(*step, "found")], "used")):
        row = exposed(files, system, *steps, tools=tools, path="responses")
        assert row.exposure == {"MCP server git": "unseen", "MCP server git-hub.v2": state}


def test_a_mention_of_a_tool_offers_none_and_a_rejected_call_uses_none():
    rules = "Always call mcp__a__find before you begin.\n"
    steps = ("mcp__b__find", {}, "unsupported call: mcp__b__find"), shell("echo mcp__b__find", "mcp__a__find")
    row = exposed(servers("a", "b") | {"AGENTS.md": rules}, rules, *steps, tools=["mcp__b"])
    assert row.exposure == {"AGENTS.md": "used", "MCP server a": "unseen", "MCP server b": "offered"}


def test_hooks_and_settings_have_no_exposure_and_neither_has_a_trial_with_no_readable_call():
    assert exposed({".x/settings.json": '{"hooks": ["a.sh"]}', ".x/a.sh": "true"}).exposure == {}
    for exchange in (b"", b"damaged"):
        assert with_exposure(Row(id="a", result="PASS"), inventory(ROUNDING), exchange, []).exposure == {}
