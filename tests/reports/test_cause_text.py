"""Failures by cause, in a terminal and in Markdown."""

import io
import re
import shlex

from markdown_it import MarkdownIt
from rich.console import Console

from panebench.reports.cause_text import print_causes
from panebench.reports.markdown import render_markdown
from tests.analysis.records import record_of, rows_of
from tests.project import task
from tests.reports.hostile import hostile_rows


def printed(rows, is_stored=lambda row: True):
    console = Console(file=io.StringIO(), force_terminal=False)
    print_causes(record_of(rows), ["doit", "show"], is_stored, console)
    return console.file.getvalue()


def many_causes():
    rows = rows_of({"port": "FP"}, agent="main", verify_out="found 1")
    rows += rows_of({"port": "FF"}, agent="mine", verify_out="found 2")
    return rows + rows_of(["F"] * 12, agent="mine", verify_out="no file")


def test_a_terminal_gets_the_largest_groups_and_a_count_of_the_rest():
    rows = many_causes()
    lines = printed(rows).strip().split("\n")
    assert lines[:4] == [
        "Failures by cause",
        "  main  mine",
        "     1     2  port: found …",
        f"              doit show {rows[2].trial}",
    ]
    assert lines[12:] == ["  and 8 more causes, with 8 failures. `report --html` lists all."]


def test_one_failure_is_not_grouped_and_a_trial_that_is_not_stored_gets_no_command():
    assert printed(rows_of(["FPE"])) == ""
    assert (
        printed(rows_of(["FF"], verify_out="no"), lambda row: False) == "\nFailures by cause\n  2  t0: no\n"
    )


def test_markdown_has_a_column_for_each_side_and_a_command_for_each_group():
    rows = many_causes()
    text = render_markdown([record_of(rows)])
    assert "| Cause | Tasks | main | mine | See one |" in text
    assert f"| `found …` | port | 1 | 2 | `panebench show {rows[2].trial}` |" in text
    assert "…and 3 more causes, with 3 failures." in text


def test_a_records_text_stays_text():
    rows = [row.model_copy(update={"trial": "a; `rm x`"}) for row in (*hostile_rows(), *hostile_rows())]
    text = printed(rows)
    assert "Failures by cause" in text
    assert not re.search("[\x00\x1b]|rm x", text)
    table = render_markdown([record_of(rows)]).partition("### Failures by cause")[2]
    html = MarkdownIt().enable("table").render(table)
    assert "<td>" in html
    assert not re.search("<img|<a |rm x", html)


def test_a_runs_command_for_a_cause_shows_a_trial_with_that_cause(project):
    project.spec(
        task("greet", vary={"name": "word"}, verify='echo "no $name.txt"; false', clean_checks=False)
    )
    ran = project("run", "--model", "oracle", "--repeats", "2")
    (command,) = re.findall(r"^Failures by cause\n  2  greet: no …\.txt\n +(.*)$", ran.out, re.MULTILINE)
    program, *words = shlex.split(command)
    assert project(*words, program=program).out.startswith("greet  FAIL")
