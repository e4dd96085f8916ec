"""`help`, the examples in it, and the manual's reference, which all come from the table of commands."""

import re
import shlex

import pytest

from panebench.commands.parsing import make_parser, parse
from panebench.commands.registry import COMMANDS, GROUPS
from tests import reference
from tests.project import task

EMPTY_PAGE = (
    "a\n<!-- generated: commands -->\nold\n<!-- end -->\nb\n<!-- generated: flags -->\n<!-- end -->\n"
)


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_help_has_each_command_under_its_job_and_ends_with_the_first_steps(project, program):
    text = project("help", program=program).out
    for title, group in GROUPS.items():
        (lines,) = re.findall(rf"^{title}\n((?:  .*\n)+)", text, re.MULTILINE)
        assert [line.split()[0] for line in lines.splitlines()] == [command.name for command in group]
    assert ("doit's other commands\n  dumpdb" in text) == (program == "doit")
    assert max(map(len, text.splitlines())) <= 100
    steps = [shlex.split(line)[1:] for line in text.splitlines()[-3:]]
    assert [parse(name, words, {}).name for name, *words in steps] == ["init", "from-git", "run"]


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_each_command_has_examples_that_parse_at_the_end_of_its_help(command):
    text = make_parser(command).format_help()
    examples = [shlex.split(line) for line in text.partition("\nexamples:\n")[2].splitlines()]
    assert len(examples) == len(command.examples) > 0
    assert max(map(len, text.splitlines())) <= 100
    for program, name, *words in examples:
        assert (program, name) == ("panebench", command.name)
        parse(name, words, {})


def test_the_examples_that_need_only_a_project_run(project):
    project.spec(task("git-hard", tier="easy"))
    for record in ("before.json", "after.json"):
        project("run", "--model", "oracle", "--out", record)
    project("run", "--model", "oracle", "--agent", "builtin,builtin-assisted", "--out", "both-sides.json")
    names = "list show compare report info forget ignore clean agents schema help completion tabcompletion"
    for example in (example for name in names.split() for example in COMMANDS[name].examples):
        ran = project(*shlex.split(example), program="panebench")
        assert ran.code == 0, example + ran.err


def test_the_reference_names_each_command_and_flag_and_replaces_only_its_own_parts():
    page = reference.up_to_date(EMPTY_PAGE)
    assert re.fullmatch(r"a\n<!--[^>]*>\n\n\*\*[^<]*<!-- end -->\nb\n<!--[^>]*>\n[^<]*<!-- end -->\n", page)
    assert reference.up_to_date(page) == page
    for command in COMMANDS.values():
        assert f"- `{command.name}" in page
        assert [flag.long for flag in command.flags if not re.search(f"`{flag.long}[` ]", page)] == []


def test_the_reference_keeps_markdown_from_reading_a_help_text():
    text = reference.as_markdown("with --on, * or a|b in my_file")
    assert text == r"with `--on`, `*` or a\|b in my\_file"
