import io
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from panebench.errors import UsageError
from panebench.reports.comparison_summary import compare_records
from panebench.reports.run_text import print_comparisons
from tests.analysis.records import record_of, rows_of, saved
from tests.commands.calling import run_compare, run_report
from tests.reports.hostile import hostile_rows


@pytest.fixture
def record(tmp_path):
    return lambda name, tasks, **fields: saved(tmp_path / name, rows_of(tasks, **fields))


def compared(*paths, as_json=False, max_drop=None):
    code, out = run_compare(paths, as_json=as_json, max_drop=max_drop)
    return code, json.loads(out) if as_json else out


def reported(*paths, **targets):
    assert run_report(paths, results=paths[0].parent, **targets) == 0
    return next(iter(targets.values())).read_text()


def hack_house(path, result):
    fields = {
        "category": "shell",
        "tier": "easy",
        "result": result,
        "secs": 9,
        "summary": "",
        "verify_out": "",
    }
    rows = [{"id": f"t{index}", **fields} for index in range(12)]
    path.write_text(json.dumps({"ts": "2026-06-01T10:00:00", "model": "qwen2.5:3b", "rows": rows}))
    return path


def test_only_worse_exits_1(record):
    weak, strong = record("weak", "F" * 6), record("strong", "P" * 6)
    for paths, code, verdict in (
        ((weak, strong), 0, "better"),
        ((strong, weak), 1, "worse"),
        ((strong, strong), 0, "inconclusive"),
        ((weak, weak), 2, "inconclusive"),
    ):
        exited, text = compared(*paths)
        assert exited == code
        assert f"Verdict     {verdict}\n" in text


def test_json_has_the_verdict_the_difference_and_p(record):
    code, data = compared(record("a", "P" * 6), record("b", "F" * 6), as_json=True)
    assert (code, data["verdict"], data["difference"], data["p"]) == (1, "worse", -1, 1 / 32)


def test_no_task_in_common_exits_2_and_names_the_tasks(record):
    code, text = compared(record("a", {"apple": "P"}), record("b", {"pear": "P"}))
    assert code == 2
    assert "only in A  apple" in text


@pytest.mark.parametrize(("max_drop", "code"), [(0, 1), (0.09, 1), (0.1, 0)])
def test_max_drop_gates_on_the_plain_difference(record, max_drop, code):
    a, b = record("a", "P" * 8 + "FF"), record("b", "P" * 7 + "FFF")
    assert compared(a, b, max_drop=max_drop)[0] == code


@pytest.mark.parametrize("tasks", ["P", "PE", "PS"])
def test_max_drop_fails_when_a_baseline_task_is_missing(record, tasks):
    code, data = compared(record("a", "PF"), record("b", tasks), max_drop=1, as_json=True)
    assert (code, data["gate"]["missing"]) == (1, ["t1"])


@pytest.mark.parametrize("max_drop", [-0.1, 10, float("nan")])
def test_max_drop_must_be_a_rate(record, max_drop):
    with pytest.raises(UsageError, match="from 0 to 1"):
        compared(record("a", "P"), record("b", "P"), max_drop=max_drop)


def test_a_record_with_two_sides_is_compared_alone(tmp_path, record):
    both = saved(tmp_path / "both", rows_of("F" * 6) + rows_of("P" * 6, agent="nudged"))
    assert compared(both, as_json=True)[1]["verdict"] == "better"
    with pytest.raises(UsageError, match="both: holds 2 sides"):
        compared(both, record("one", "P"))
    with pytest.raises(UsageError, match="one: holds 1 side"):
        compared(record("one", "P"))


def test_an_ab_run_compares_each_later_side_with_the_first():
    console = Console(file=io.StringIO())
    print_comparisons(
        compare_records([record_of([row for agent in "xyz" for row in rows_of("P", agent=agent)])]), console
    )
    assert "x → y" in console.file.getvalue()
    assert "x → z" in console.file.getvalue()


def test_hack_houses_records_get_a_verdict_only_among_themselves(tmp_path, record):
    good, bad = hack_house(tmp_path / "good", "PASS"), hack_house(tmp_path / "bad", "FAIL")
    assert compared(good, bad, as_json=True)[1]["verdict"] == "worse"
    code, data = compared(good, record("ours", "F" * 12), as_json=True)
    assert (code, data["verdict"], data["p"], data["difference"]) == (0, None, None, -1)
    assert "no verdict" in reported(good, tmp_path / "ours", html=tmp_path / "page.html")
    with pytest.raises(UsageError, match="good is from hack-house"):
        compared(good, tmp_path / "ours", max_drop=0.1)


@pytest.mark.parametrize("text", ["", "[]", '{"rows": [{"id": 1}]}'])
def test_a_file_that_is_no_record_is_refused_by_name(tmp_path, record, text):
    (tmp_path / "notes.txt").write_text(text)
    with pytest.raises(UsageError, match=r"notes\.txt: not a run record"):
        compared(record("a", "P"), tmp_path / "notes.txt")
    with pytest.raises(UsageError, match=r"notes\.txt: not a run record"):
        reported(tmp_path / "notes.txt", html=tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()


def test_report_needs_a_format(record):
    with pytest.raises(UsageError, match="--html FILE, --markdown FILE or --junit FILE"):
        reported(record("a", "P"))


def test_report_never_overwrites_a_record_or_its_own_output(tmp_path, record):
    a, b, out = record("a", "P"), record("b", "P"), tmp_path / "out"
    for targets in ({"html": a}, {"junit": b}, {"html": out, "markdown": out}):
        with pytest.raises(UsageError, match="would overwrite"):
            reported(a, **targets)


@pytest.mark.parametrize("kind", ["html", "markdown", "junit"])
def test_report_replaces_an_earlier_report_or_an_empty_file_and_nothing_else(tmp_path, record, kind):
    (out := tmp_path / "out").touch()
    a, b = record("a", "P" * 6), record("b", "F" * 6)
    sides = saved(tmp_path / "sides", [row for agent in "xyz" for row in rows_of("F", agent=agent)])
    hacked = hack_house(tmp_path / "hacked", "PASS")
    assert len({reported(*paths, **{kind: out}) for paths in ([a], [a, b], [sides], [hacked, a], [b])}) == 5
    earlier = out.read_text()
    for text in (
        f"### Monday: notes\n\n{earlier}",
        f"<!doctype html><title>Mine</title>\n{earlier}",
        f"{earlier}Notes\n",
        f"{earlier}Notes\n{earlier}",
        "# Instructions\n",
        "<!doctype html><title>Mine</title>",
        '<?xml version="1.0"?><testsuites/>',
    ):
        out.write_text(text)
        with pytest.raises(UsageError, match="would overwrite a file that is not a report"):
            reported(record("a", "P"), **{kind: out})
        assert out.read_text() == text


@pytest.mark.parametrize("kind", ["html", "markdown", "junit"])
def test_a_record_with_no_rows_is_reported(tmp_path, kind):
    assert reported(saved(tmp_path / "empty", []), **{kind: tmp_path / "out"})


@pytest.mark.parametrize("kind", ["html", "markdown", "junit"])
def test_a_live_screen_in_an_errors_reason_goes_in_only_on_request(tmp_path, kind):
    path = saved(tmp_path / "live", rows_of("E", reason="never engaged\nada: private"), mode="attach")
    assert "private" not in reported(path, **{kind: tmp_path / "out"})
    assert "private" in reported(path, **{kind: tmp_path / "out"}, attached_replays=True)


def test_junit_tells_failures_from_errors_and_skips(tmp_path, record):
    root = ElementTree.fromstring(reported(record("a", "PFTES", verify_out="no"), junit=tmp_path / "out"))
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "2", "1", "1"]
    kinds = [[child.tag for child in case] for case in root.iter("testcase")]
    assert kinds == [[], ["failure"], ["failure"], ["error"], ["skipped"]]


def test_an_agents_text_stays_text_in_junit(tmp_path):
    root = ElementTree.fromstring(reported(saved(tmp_path / "a", hostile_rows()), junit=tmp_path / "out"))
    assert root.find(".//failure").text.startswith("</script><!--<img")
    assert "␛[31m␀" in root.find(".//system-out").text


def test_an_agents_text_stays_text_in_markdown_and_in_a_comparison(tmp_path):
    path = saved(tmp_path / "a", hostile_rows() + hostile_rows("other"))
    text = reported(path, markdown=tmp_path / "out")
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline if "onerror" in child.content or "@" in child.content} == {
        "code_inline"
    }
    assert not [token for token in tokens if token.type == "html_block" and "onerror" in token.content]
    assert not {"\x00", "\x1b"} & set(text + compared(path)[1])


def test_markdown_leads_with_the_verdict_and_fits_a_pull_request(tmp_path, record):
    a, b = (record(name, name * 600, verify_out="wrong! " * 50) for name in "PF")
    text = reported(a, b, markdown=tmp_path / "out")
    assert text.startswith("## Verdict: worse")
    assert len(text) < 65_536
