"""The gate over seeded mixes of results, doubts and SKIPs, against the rules in docs/verdicts.md."""

import html
import io
import json
import random
import re
from collections import Counter
from functools import cache
from xml.etree import ElementTree

import pytest
from rich.console import Console

from panebench.analysis import exact, statistics
from panebench.analysis.evidence import Difference
from panebench.analysis.gate import evaluate_gate
from panebench.analysis.sides import count_strata, match_tasks
from panebench.decide.pair_queue import PairQueue
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.decide.verdict import mark_judged_rows
from panebench.reports.comparison_summary import compare_records
from panebench.reports.html import render_html
from panebench.reports.junit import render_junit
from panebench.reports.markdown import render_markdown
from panebench.reports.page_data import Archive
from panebench.reports.run_text import print_run
from panebench.results.files import read_record, write_record
from panebench.results.record import Borrowed, Decision, Row, Side, Usage
from panebench.results.store import Store
from tests.analysis.records import record_of, rows_of
from tests.commands.calling import run_compare

WORDS = ("passed", "failed", "undecided")  # by exit code
SIDES = [Side(name=name, agent=name, model="m") for name in ("old", "new")]


@pytest.fixture(autouse=True)
def each_interval_once(monkeypatch):
    """Thousands of comparisons have the same few counts, and their intervals take a third of the time."""
    interval = cache(statistics.rate_interval)
    monkeypatch.setattr(statistics, "rate_interval", lambda counts: interval(tuple(sorted(counts))))


class World:
    """Tasks and two sides, with a random bent for passes, hangs, ERRORs, second tries and SKIPs."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.tasks = [f"t{number}" for number in range(chance.choice([1, 2, 5, 8, 12]))]
        self.ignored = tuple(f"off{number}" for number in range(chance.choice([0, 0, 0, 1, 6])))
        share = chance.choice([0, 0, 0.2, 0.6])
        self.skips = {task: chance.choice(["old", "new"]) for task in self.tasks if chance.random() < share}
        rates = chance.choice(
            [(0, 0), (1, 1), (1, 0), (0.9, 0.2), (0.9, 0.2), (0.2, 0.9), (0, 1), (0.5, 0.5)]
        )
        self.rates = dict(zip(("old", "new"), rates, strict=True))
        self.errors, self.hangs = chance.choice([0, 0, 0.05, 0.4]), chance.choice([0, 0.5, 1])
        self.waited = Usage(model_secs=chance.choice([0.1, 50]))
        self.doubt = chance.choice(["", "jobs", "parted", "forced"])

    def row(self, side, task, repeat, pair=None):
        luck = self.chance.random
        fields = {"secs": 5, "cached": True, "finished": "1"}
        if self.skips.get(task) == side:
            result = "SKIP"
        elif luck() < self.errors:
            result = "ERROR"
        elif luck() < self.rates[side]:
            result = "PASS"
        elif luck() < self.hangs:
            result, fields["secs"] = "TIMEOUT", 60
        else:
            result = "FAIL"
        if side == "new" and self.doubt == "jobs":
            fields |= {"jobs": 8, "usage": self.waited}
        elif side == "new" and self.doubt == "parted" and pair:
            fields["borrowed"] = Borrowed(lender="x", calls=1, paid=self.waited, parted_at=2)
        elif side == "old" and self.doubt == "forced" and repeat > 1:
            fields |= {"forced": True, "finished": "2"}
        names = {"side": side, "agent": side, "model": "m", "trial": f"{side}-{task}-{repeat}"}
        return Row(id=task, result=result, repeat=repeat, pair=pair, **names, **fields)

    def fixed(self, **fields):
        repeats = range(1, 1 + self.chance.choice([1, 3, 6]))
        rows = [self.row(side.name, task, n) for side in SIDES for task in self.tasks for n in repeats]
        return record_of(rows, sides=SIDES, ignored=self.ignored, **fields)

    def decided(self):
        """Run the real scheduler. Trials end in a random order, and some are still running at the verdict."""
        rules = DecideSettings(margin=0.3, max_trials=self.chance.choice([4, 30, 120]))
        contest = SequentialTest(rules, 1, len(self.tasks), len(self.ignored))
        pairing = PairQueue(
            self.tasks, "old", {"new": contest}, rules, jobs=(jobs := self.chance.choice([1, 4]))
        )
        budget, rows, running = self.chance.choice([9, 999, 999, 999]), [], []
        while True:
            while len(running) < jobs and len(rows) < budget and (draw := pairing.next_draw()):
                running.append(draw)
            if not running:
                break
            draw = running.pop(self.chance.randrange(len(running)))
            rows.append(self.row(draw.side, draw.task, draw.repeat, draw.pair))
            pairing.add_result(draw, rows[-1])
        ending = "decided" if pairing.is_decided else "budget" if len(rows) >= budget else "max_trials"
        names = {"id": "x", "sides": ("old", "new"), "tasks": self.tasks}
        decision = Decision(**names, pairs=pairing.last_judged, ending=ending, **vars(rules))
        return mark_judged_rows(record_of(rows, sides=SIDES, decision=decision, ignored=self.ignored))


def printed(show):
    console = Console(file=io.StringIO(), force_terminal=False, width=500)
    return show(console), console.file.getvalue()


def compared(record, path, max_drop=None):
    """Return the exit code of `compare`, its JSON and its text."""
    write_record(record, path)
    code, data = run_compare([path], as_json=True, max_drop=max_drop)
    again, text = run_compare([path], as_json=False, max_drop=max_drop)
    assert code == again == json.loads(data)["outcome"]["exit_code"]
    return code, json.loads(data), text


def objections(record, world):
    """Work out from the rows alone which rows of the table forbid exit 0."""
    old, new = ([row for row in record.rows_of(side) if row.is_counted] for side in record.sides)
    graded = {row.id for row in old} & {row.id for row in new}
    if record.decision:
        passed = {row.pair: row.result == "PASS" for row in old}
        losses = Difference()
        for row in new:
            losses.add(passed[row.pair], row.result == "PASS")
        is_loss = losses.exceeds(0, 0.025)
        gradable = set(world.tasks) - world.skips.keys()  # a verdict may come before each was drawn
    else:
        strata = count_strata(match_tasks(old, new)[0])
        is_loss = exact.exact_test(strata).verdict == "worse" and exact.mean_difference(strata) < 0
        gradable = graded
    found = {
        "loss": is_loss,
        "ungraded": 2 * len(gradable) < len(world.tasks) + len(world.ignored),
        "nothing passed": not any(row.result == "PASS" and row.id in graded for row in (*old, *new)),
    }
    return {name for name, holds in found.items() if holds}


@pytest.mark.parametrize("kind", ["decided", "fixed"])
def test_no_comparison_exits_0_where_the_table_forbids_it(kind):
    seen = Counter()
    for seed in range(250):
        record = getattr(world := World(seed), kind)()
        (found,) = compare_records([record])
        code, forbidding = evaluate_gate(comparisons=[found]).exit_code, objections(record, world)
        assert code or not forbidding, seed
        assert (code == 1) == (found.verdict == "worse"), seed
        if "loss" in forbidding and code == 2:
            assert (found.verdict, bool(found.doubtful)) == ("inconclusive", True), seed
        if "nothing passed" in forbidding and found.tasks:
            assert (found.verdict, "--model oracle" in found.notes[0]) == ("inconclusive", True), seed
        if "ungraded" in forbidding:
            assert {*world.ignored, *world.skips} <= set(found.ungraded), seed
        if found.verdict in ("better", "equivalent") and not (world.skips or world.ignored or world.errors):
            assert code == 0 or found.sequential.ending != "decided", seed
        if (facts := found.sequential) and found.verdict == "inconclusive":
            assert code == 2 or not (facts.errors or facts.ending == "budget"), seed
        seen.update((name, code) for name in forbidding or [found.verdict])
    cases = [("loss", 1), ("loss", 2), ("ungraded", 2), ("nothing passed", 2), ("better", 0)]
    assert all(seen[case] >= 5 for case in cases), seen


def test_max_drop_passes_nothing_that_the_table_forbids(tmp_path):
    codes = Counter()
    for seed in range(40):
        record = (world := World(seed)).fixed()
        code, data, text = compared(record, tmp_path / "run.json", max_drop=world.chance.choice([0.1, 1]))
        assert code or not objections(record, world), seed
        assert data["gate"]["passed"] == (code == 0) and f"Gate        {WORDS[code]}:" in text, seed
        codes[code] += 1
    assert len(codes) == 3


@pytest.mark.parametrize("flags", [{"min_pass": 0.4}, {"replay_of": "then"}])
def test_min_pass_and_replay_pass_only_with_grades_for_half_of_the_tasks_and_no_error(flags):
    codes = Counter()
    for seed in range(50):
        record = (world := World(seed)).fixed(**flags)
        if record.replay_of:
            was = world.chance.choice([{"PASS": "PASS", "FAIL": "FAIL"}, {"PASS": "PASS", "FAIL": "PASS"}])
            rows = [row.model_copy(update={"recorded": was.get(row.result)}) for row in record.rows]
            rows = [r.model_copy(update={"result": "SKIP"}) if r.result == "TIMEOUT" else r for r in rows]
            record = record.model_copy(update={"rows": tuple(rows)})
        codes[code := evaluate_gate(record).exit_code] += 1
        for rows in map(record.rows_of, record.sides) if code == 0 else ():
            assert 2 * len({row.id for row in rows if row.graded}) >= len(world.tasks) + len(world.ignored), (
                seed
            )
            assert all(row.result != "ERROR" and row.recorded in (None, row.result) for row in rows), seed
        assert f"**Gate {WORDS[code]}:**" in render_markdown([record]), seed
        assert junit_word(render_junit([record])) == WORDS[code], seed
    assert len(codes) == 3


@pytest.mark.parametrize(
    ("letters", "flags", "code"),
    [
        ("PF", {"min_pass": 0.5}, 0),
        ("PF", {"min_pass": 0.51}, 1),
        ("PP", {"replay_of": "then"}, 0),
        ("PS", {"replay_of": "then"}, 1),
    ],
)
def test_a_low_pass_rate_or_a_trial_that_left_the_recording_fails(letters, flags, code):
    assert evaluate_gate(record_of(rows_of([letters], recorded="PASS"), **flags)).exit_code == code


def junit_word(text):
    suite = ElementTree.fromstring(text).find("testsuite[@name='verdicts']")
    return WORDS[0 if suite is None else int(suite.get("failures")) + 2 * int(suite.get("errors"))]


def page_text(record, folder):
    archive = Archive([Store(folder)], frozenset())
    page = re.sub(r"(?s)<(script|style).*?</\1>", "", render_html([record], archive, {}))
    return page, " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.mark.parametrize("kind", ["decided", "fixed"])
def test_every_report_has_the_same_gate_and_figures_that_agree(tmp_path, kind):
    unjudged = 0
    for seed in range(15):
        record = getattr(World(seed), kind)()
        code, data, terminal = compared(record, tmp_path / "run.json")
        markdown, junit = render_markdown([record]), render_junit([record])
        page, words = page_text(record, tmp_path)
        said = WORDS[code] if data["outcome"]["reasons"] else None
        for text in (terminal, markdown, words):
            assert re.findall(r"Gate +(\w+):", text) == ([said] if said else []), seed
            assert all(reason["text"] in text for reason in data["outcome"]["reasons"]), seed
        assert junit_word(junit) == WORDS[code], seed
        if not data["tasks"]:
            continue
        a, b = (data[side]["statistics"] for side in "ab")
        assert data["difference"] == pytest.approx(b["rate"] - a["rate"]), seed
        for text in (terminal, markdown.replace("|", ""), words):
            rates = re.search(r"pass rate +([\d.]+)% +([\d.]+)%", text).groups()
            assert [*map(float, rates)] == pytest.approx([100 * a["rate"], 100 * b["rate"]], abs=0.51), seed
            assert re.search(rf"passed +{a['passes']}/{a['graded']} +{b['passes']}/{b['graded']}", text), seed
            points = re.search(r"([-+−]?[\d.]+) points on", text)[1].replace("−", "-")
            assert float(points) == pytest.approx(100 * data["difference"], abs=0.051), seed
        if record.decision:
            _, table = printed(lambda console, record=record: print_run(record, None, console))
            suites = ElementTree.fromstring(junit).findall("testsuite")[1:]
            for side, suite in zip((a, b), suites, strict=True):
                assert side["graded"] == data["sequential"]["graded_pairs"], seed
                assert side["rate"] == side["passes"] / side["graded"], seed
                assert all(f"{side['passes']}/{side['graded']} passed" in t for t in (table, markdown)), seed
                assert int(suite.get("failures")) == side["graded"] - side["passes"], seed
            counts = [side[name] for side in (a, b) for name in ("graded", "unjudged", "errors", "skips")]
            assert sum(counts) == len(record.rows), seed
            assert page.count(', not judged"') == a["unjudged"] + b["unjudged"], seed
            unjudged += a["unjudged"] + b["unjudged"]
    assert unjudged or kind == "fixed"


def test_junit_has_the_gate_of_two_sides_that_are_picked_from_a_record_of_decide(tmp_path):
    path, said = tmp_path / "run.json", set()
    for seed in range(25):
        write_record(record := World(seed).decided(), path)
        picked = [read_record(f"{path}:{record.name_of(side)}") for side in record.sides]
        word = junit_word(render_junit(picked))
        assert re.findall(r"Gate (\w+):", render_markdown(picked)) in ([word], []), seed
        said.add(word)
    assert "failed" in said


def test_a_record_of_decide_from_before_the_marks_gives_the_same_figures(tmp_path):
    records = (World(seed).decided() for seed in range(99))
    record = next(one for one in records if not all(row.judged for row in one.rows))
    rows = tuple(row.model_copy(update={"judged": True}) for row in record.rows)
    older = record.model_copy(update={"rows": rows})
    assert compared(older, tmp_path / "a.json") == compared(record, tmp_path / "b.json")


def test_a_run_that_reached_min_pass_is_not_green_in_a_report_that_shows_it_worse():
    before, after = record_of(rows_of(["PPPP"] * 6)), record_of(rows_of(["PPFF"] * 6), min_pass=0.5)
    assert "**Gate passed:**" in render_markdown([after])
    assert "**Gate failed:** The verdict is worse." in render_markdown([before, after])
