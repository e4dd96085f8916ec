import io
import re
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console

from panebench.reports.run_text import print_run
from panebench.results.record import Usage
from tests.analysis.records import record_of, rows_of
from tests.reports.hostile import hostile_rows

LONG = "the output of greet.sh is not what was asked for " * 9 + "END"


def printed(rows, **options):
    console = Console(file=io.StringIO(), **{"width": 80, "force_terminal": False, **options})
    print_run(record_of(rows), Path("results/run.json"), console)
    return console.file.getvalue()


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_run_ends_with_its_table_grid_total_and_record():
    usage = Usage(calls=2, input_tokens=1500, output_tokens=20)
    rows = rows_of({"a": "P"}, cached=True, usage=usage)
    rows += rows_of({"b": "F"}, tier="hard", verify_out="no file", labels=("false_claim",))
    assert {
        "a easy PASS 2.0",
        "b hard FAIL 2.0 no file",
        "category easy hard",
        "shell 1/1 0/1",
        "1/2 passed",
        "pass rate 50% (95% interval 1% to 99%)",
        "labels false_claim 1",
        "tokens 1,500 in, 20 out, 2 calls",
        "2 trials: 1 run, 1 reused",
        "Record: results/run.json",
    } <= set(squeezed(printed(rows)))


def test_repeats_take_one_line_a_task():
    lines = squeezed(printed(rows_of({"a": "PFPE"}, verify_out="no file")))
    assert {"a easy 2/3 2.0 (1 ERROR) no file", "flaky a", "2/3 passed, 1 ERROR not counted"} <= set(lines)


def test_piped_output_is_plain_and_uncut():
    text = printed(rows_of("F", verify_out=LONG))
    assert LONG in text
    assert "\x1b" not in text


def test_a_terminal_gets_lines_that_fit():
    text = printed(rows_of("FF", verify_out=LONG + "界" * 99), force_terminal=True, color_system=None)
    assert max(map(cell_len, text.splitlines())) <= 80


def test_no_color_holds(monkeypatch):
    options, colour = {"force_terminal": True, "color_system": "standard"}, r"\x1b\[[\d;]*3\dm"
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert re.search(colour, printed(rows_of("PF"), **options))
    monkeypatch.setenv("NO_COLOR", "1")
    assert not re.search(colour, printed(rows_of("PF"), **options))


def test_an_errors_reason_is_printed_whole_and_once():
    text = printed(rows_of("EE", reason=f"no start\n| screen |\n{LONG}"), force_terminal=True)
    assert text.count(LONG) == text.count("| screen |") == 1


def test_each_side_has_a_section_and_the_oracle_is_no_score():
    text = printed(rows_of("F") + rows_of("P", model="oracle"))
    model, oracle = text.split("builtin · oracle")
    assert "0/1 passed" in model
    assert "no model's score" in oracle
    assert "no model's score" not in model


def test_an_agents_text_stays_text():
    text = printed(hostile_rows())
    assert "[red]x[/red]" in text
    assert not re.search("[\x00\x07\x1b]", text)
