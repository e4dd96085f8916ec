import json

import pytest

from panebench.analysis.fixed_comparison import compare_fixed_runs
from panebench.analysis.gate import evaluate_gate
from panebench.analysis.sides import split_by_side
from panebench.results.record import Record, Side
from panebench.run.side_files import collect_texts, describe_files
from tests.trials.exchanges import exposed, inventory, shell, skill

BODY = "Round first, and only then choose the unit.\nSee notes.md, and run check.py."
RULES = [f"Rule {number} is to be followed at all times.\n" for number in range(40)]
MAIN, NOTES, SCRIPT = (f"s/round/{name}" for name in ("SKILL.md", "notes.md", "check.py"))
SKILL = {MAIN: skill("round", BODY), NOTES: "A kilobyte has a thousand bytes.\n", SCRIPT: "print(1 + 1)\n"}
READ = shell(f"cat {MAIN}", SKILL[MAIN])


def compared(a, b, **of_b):
    """Compare two sides of one trial each. A side is its files, and the rest of what `exposed` takes."""
    inventories = {"a": inventory(a[0]), "b": inventory(b[0])}
    sides = [
        Side(**{"agent": "x", "model": "m", "settings": "s"} | fields, name=name, files=describe_files(files))
        for (name, files), fields in zip(inventories.items(), ({}, of_b), strict=True)
    ]
    rows = [exposed(*side).model_copy(update={"side": name}) for name, side in (("a", a), ("b", b))]
    record = Record(format=1, ts="", model="m", sides=sides, rows=rows, texts=collect_texts(inventories))
    return compare_fixed_runs(*split_by_side(Record.model_validate_json(record.model_dump_json())))


def test_a_new_or_removed_skill_must_be_used_and_not_just_offered():
    offered, used = (SKILL, MAIN), (SKILL, MAIN, READ)
    found = compared([{}], offered)
    assert (found.untried, evaluate_gate(comparisons=[found]).exit_code) == (("skill round",), 2)
    assert compared([{".x/.gitkeep": "", ".x/skills/LICENSE": "Free."}], offered).untried
    assert compared(offered, [{}]).untried == ("skill round",)
    assert compared([{}], used).untried == compared(used, [{}]).untried == ()


def test_a_file_that_was_never_offered_may_be_one_that_the_agent_does_not_read():
    unseen = compared([{"AGENTS.md": RULES[0]}], [{"AGENTS.md": RULES[1]}])
    assert "Check that the agent reads it" in unseen.notes[0]
    assert "Add a task that needs it" in compared([{}], (SKILL, MAIN)).notes[0]


def test_an_edit_must_be_used_by_b_but_a_new_description_may_be_why_it_was_not():
    edited = SKILL | {MAIN: skill("round", BODY + "\nThen stop, and say what you have done.")}
    described = SKILL | {MAIN: skill("round", BODY, "Never use this.")}
    assert compared((SKILL, "", READ), [edited]).untried == (f"the change to {MAIN}",)
    assert compared([SKILL], (edited, edited[MAIN])).untried == ()
    assert compared((SKILL, MAIN), (described, MAIN)).untried == ("skill round",)
    assert compared((SKILL, "", READ), (described, MAIN)).untried == ()


@pytest.mark.parametrize(
    ("path", "step", "is_tried"),
    [
        (NOTES, shell(f"ls {NOTES}", NOTES), False),
        (NOTES, shell(f"cat {NOTES}", "Something quite different is here now."), True),
        (SCRIPT, shell(f"ls {SCRIPT}", SCRIPT), False),
        (SCRIPT, shell(f"python3 -u /app/{SCRIPT}", "2"), True),
        (SCRIPT, shell("cd s/round && ./check.py", "2"), True),
    ],
)
def test_another_file_of_a_used_skill_must_itself_be_read_or_run(path, step, is_tried):
    edited = SKILL | {path: "Something quite different is here now.\n"}
    found = compared((SKILL, "", READ), (edited, "", READ, step))
    assert found.untried == (() if is_tried else (f"the change to {path}",))


@pytest.mark.parametrize("new", [[], ["Be brief.\n"], [RULES[1]], ["\n", "Be brief.\n", RULES[35]]])
def test_a_change_counts_only_before_the_point_where_the_file_was_cut_off(new):
    def side(lines):
        return {"AGENTS.md": "".join(lines)}, "".join(lines[:20])

    assert compared(side(RULES), side([*RULES[:35], *new, *RULES[36:]])).untried == (
        "the change to AGENTS.md",
    )
    assert compared(side(RULES), side([*RULES[:5], *new, *RULES[6:]])).untried == ()


def test_any_other_difference_leaves_the_verdict_and_the_unused_skill_is_still_named():
    for found in (
        compared([{}], (SKILL | {".x/settings.json": '{"hooks": 1}'}, MAIN)),
        compared([{}], (SKILL | {"AGENTS.md": RULES[0]}, RULES[0])),
        compared([{}], (SKILL, MAIN), model="other"),
        compared([{}], (SKILL, MAIN), profile="other", settings="other"),
    ):
        assert (found.untried, found.name_untried()) == ((), ("skill round",))


def test_a_new_server_must_be_offered_and_a_changed_one_called():
    declared = {".mcp.json": json.dumps({"mcpServers": {"db": {"command": "sh", "args": ["./db.sh"]}}})}
    old, new = (declared | {"db.sh": code} for code in ("old", "new"))
    tool = "mcp__db__find"
    assert compared([{}], [old]).untried == ("MCP server db",)
    assert compared([{}], (old | {"AGENTS.md": RULES[0]}, RULES[0])).untried == ("MCP server db",)
    assert compared([{}], (old, tool)).untried == ()
    assert compared((old, tool), (new, tool)).untried == ("MCP server db",)
    assert compared((old, tool), (new, tool, (tool, {}, "found"))).untried == ()


def test_two_releases_differ_by_their_versions_and_by_no_hash():
    sides = [Side(agent="x", model="m", version=v, profile=v * 32, settings="s") for v in "12"]
    runs = [split_by_side(Record(format=1, ts="", model="m", sides=[side], rows=()))[0] for side in sides]
    assert compare_fixed_runs(*runs).differences == {"version": "1 → 2"}


def test_the_line_endings_of_a_checkout_are_no_change_that_was_tried():
    crlf = {"AGENTS.md": RULES[0].replace("\n", "\r\n"), "hook.sh": "true\n"}
    found = compared((crlf | {"AGENTS.md": RULES[0]}, RULES[0]), (SKILL | crlf, RULES[0]))
    assert found.untried == ("skill round",)


def test_an_edited_file_is_listed_before_the_files_that_it_now_imports():
    found = compared(
        [{"CLAUDE.md": "Be brief.\n"}], [{"CLAUDE.md": "See @BUILD.md\n", "BUILD.md": "Run make.\n"}]
    )
    assert [change.path for change in found.files] == ["CLAUDE.md", "BUILD.md"]
