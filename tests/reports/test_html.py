"""The HTML report in a real browser, opened from file:// with the network off."""

import base64
import re
import zlib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from panebench.reports.page_model import LABELS
from panebench.results.files import write_record
from panebench.results.record import Borrowed, Usage
from panebench.results.store import Store
from tests.analysis.records import rows_of, saved
from tests.commands.calling import run_report
from tests.reports.chromium import chromium
from tests.reports.decided import ablation_record, decided_record
from tests.reports.hostile import HOSTILE, hostile_rows
from tests.reports.stored import Ran, cast, put_commands
from tests.run.measure_simulation import Agent

MEASURES = Path(__file__).with_name("measures.js").read_text()
PHONE = {"width": 390, "height": 844}
LOOK, RIGHT, WRONG = Ran("ls app", "port.txt"), Ran("sort -n app/port.txt", "8080"), Ran("rm -r app", "gone")
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.slow


class Reports:
    """A store, and reports of what is in it."""

    def __init__(self, folder):
        self.folder, self.store = folder, Store(folder / "results")

    def stored(self, tasks, *, passing=(LOOK, RIGHT), failing=(LOOK, WRONG), recording=None, **fields):
        rows = rows_of(tasks, **{"prompt": "Find the port.", "summary": "Did it.", **fields})
        return [
            put_commands(self.store, row, *passing, recording=recording)
            if row.result == "PASS"
            else put_commands(self.store, row, *failing, recording=recording)
            for row in rows
        ]

    def write(self, *records, attached_replays=False, **fields):
        paths = [
            saved(self.folder / f"{day}.json", rows, ts=f"2026-12-0{day}T10:00:00+00:00", **fields)
            for day, rows in enumerate(records, 1)
        ]
        page = self.folder / "report.html"
        run_report(paths, html=page, attached_replays=attached_replays, results=self.store.root)
        return page


@pytest.fixture
def reports(tmp_path):
    return Reports(tmp_path)


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """The fixed task comes first in the records. A fails the broken one too, with another cause."""
    reports = Reports(tmp_path_factory.mktemp("two-runs"))
    before = {"mended": "FFF", "steady": "PPP", "port": "FPP", "hopeless": "FFF"}
    after = {"mended": "PPP", "steady": "PPP", "port": "PFF", "hopeless": "FFF"}
    labelled = {"labels": ("false_claim",), "evidence": {"false_claim": "Did it."}}
    a = reports.stored(before, agent="old", verify_out="cause of A", failing=[Ran("sort -r app/port.txt")])
    b = reports.stored(after, agent="new", verify_out="cause of B", **labelled)
    long = [Ran(f"cat part{number}", "line\n" * 40 + f"end{number}") for number in range(9)]
    a += reports.stored({"long": "PPP"}, agent="old", tier="hard", passing=[*long, RIGHT])
    b += reports.stored({"long": "PPP"}, agent="new", tier="hard", passing=[*long, LOOK])
    return reports.write(a, b)


@pytest.fixture(scope="module")
def shared_page():
    """One page for all tests, with a list of its errors and its requests for anything but a report."""
    with chromium() as browser:
        page, faults = browser.new_page(offline=True), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda one: re.match(r"file:.*/report\.html", one.url) or faults.append(one.url))
        yield page, faults


@pytest.fixture
def opened(shared_page):
    """A function that opens a report. Any fault of the page fails the test."""
    page, faults = shared_page
    faults.clear()

    def open_report(file, address="", size=None):
        page.goto("about:blank")
        page.set_viewport_size(size or {"width": 1280, "height": 800})
        page.goto(file.as_uri() + address)
        expect(page.locator("#shown")).not_to_be_empty()
        return page

    yield open_report
    page.mouse.move(0, 0)
    page.emulate_media(color_scheme="light")
    if page.url.startswith("file:"):
        page.evaluate("() => localStorage.clear()")  # a chosen theme
    assert faults == []


def dot(page, name):
    return page.get_by_label(f"{name}:")


def expect_trial(page, task, name, result):
    """The matrix and the detail agree on it."""
    expect(page.locator("#matrix [aria-current]")).to_have_attribute("aria-label", f"{task} {name}: {result}")
    expect(page.locator("#heading :is(h3, .result, .trial-name)")).to_have_text(
        [task, result, f"trial {name}"]
    )


def view(page, title):
    page.get_by_role("tab", name=title).click()
    expect(page.get_by_role("tab", name=title)).to_have_attribute("aria-selected", "true")
    return page.locator("#panel")


def search(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


def shown(page):
    return page.locator("#matrix .dot:enabled")


def measured(locator, measure):
    found = locator.evaluate_all(f"nodes => {{ {MEASURES} return nodes.map(measures.{measure}); }}")
    assert found
    return min(found)


def assert_fits(page, selector):
    """Within the window's width, with no scrolling sideways."""
    width = page.viewport_size["width"]
    boxes = [one.bounding_box() for one in page.locator(selector).all()]
    assert boxes
    assert [box for box in boxes if box["x"] < 0 or box["x"] + box["width"] > width] == []
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width


def test_a_broken_task_is_marked_and_leads_to_a_failing_trial_of_b(opened, two_runs):
    page = opened(two_runs)
    expect_trial(page, "port", "B2", "FAIL")
    expect(page.locator("#matrix tbody th")).to_have_text(
        ["port broken", "mended fixed", "steady", "hopeless", "long"]
    )
    expect(page.locator(".changes .cause")).to_have_text(["cause of B", "was: cause of A"])
    page.click(".changes.fixed a")
    expect_trial(page, "mended", "B1", "PASS")
    page.select_option("#result", "PASS")
    page.locator(".grounds .term").first.focus()
    page.keyboard.press("Tab")
    expect(page.locator(".changes.broken a")).to_be_focused()
    page.keyboard.press("Enter")
    expect_trial(page, "port", "B2", "FAIL")
    expect(dot(page, "port B2")).to_be_focused()
    expect(page.locator(".divergence")).to_be_in_viewport()


def test_a_cause_leads_to_its_failures(opened, reports):
    a = rows_of({"one": "FP"}, agent="old", verify_out="no file in 3 s")
    b = rows_of({"one": "FF"}, agent="new", verify_out="no file in 7 s")
    b += rows_of({f"rare{number}": "F" for number in range(6)}, agent="new", verify_out="<img src=x>")
    page = opened(reports.write(a, b), size=PHONE)
    expect(page.locator("#causes li").first).to_have_text("no file in … one A 1 B 2")
    page.locator("#causes").get_by_label("2 failures of B").click()
    expect(shown(page)).to_have_count(2)
    expect(dot(page, "one B1")).to_be_in_viewport()
    page.get_by_text("2 more causes, with 2 failures").click()
    page.locator("#causes .what", has_text="<img src=x> rare5").click()
    expect_trial(page, "rare5", "B1", "FAIL")
    expect(shown(page)).to_have_count(1)


def test_a_tasks_name_selects_its_most_telling_trial(opened, two_runs):
    page = opened(two_runs, "#task=steady")
    page.locator("#matrix tbody th", has_text="port").click()
    expect_trial(page, "port", "B2", "FAIL")
    expect(dot(page, "port B2")).to_be_focused()


def test_the_address_holds_the_trial_and_the_filters(opened, two_runs):
    page = opened(two_runs)
    page.select_option("#result", "FAIL")
    dot(page, "mended A2").click()
    dot(page, "hopeless B3").click()
    view(page, "Recording")
    address = "#" + page.url.partition("#")[2]
    page.reload()
    expect_trial(page, "hopeless", "B3", "FAIL")
    page.go_back()
    expect(page.locator("#panel .story")).to_be_visible()
    page.go_back()
    expect_trial(page, "mended", "A2", "FAIL")
    page = opened(two_runs, address)
    expect_trial(page, "hopeless", "B3", "FAIL")
    expect(page.locator("#result")).to_have_value("FAIL")
    expect(page.locator("#player")).to_be_in_viewport()


def test_an_address_from_another_report_shows_what_it_can(opened, two_runs):
    page = opened(two_runs, "#task=steady&trial=Z9&side=Z&view=constructor&versus=Q&label=%zz")
    expect_trial(page, "steady", "B1", "PASS")
    expect(shown(page)).to_have_count(30)
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator("#notice p")).to_have_text(
        [
            "This report has no side Z, so that filter is off.",
            "This report has no label %zz, so that filter is off.",
            "This report has no trial Z9 of steady. Another is shown.",
        ]
    )


def paste(page, address):
    """Give the open report another address, as the address bar does."""
    page.goto(page.url.partition("#")[0] + address)


@pytest.mark.parametrize("size", [None, PHONE], ids=["desktop", "phone"])
def test_an_address_brings_its_trial_on_screen_or_says_why_it_cannot(opened, two_runs, size):
    page = opened(two_runs, "#search=end7", size)
    expect(page.locator("mark")).to_be_in_viewport()
    page.evaluate("() => scrollTo(0, 0)")
    paste(page, "#task=hopeless&trial=A2")
    expect_trial(page, "hopeless", "A2", "FAIL")
    expect(page.locator(".finding")).to_be_in_viewport()
    expect(page.locator("#notice")).to_be_hidden()
    paste(page, "#task=port&trial=B1&result=FAIL")
    expect(page.locator("#notice")).to_contain_text("The filters hide trial B1 of port. Another is shown.")
    expect(page.locator("#notice")).to_be_in_viewport()
    page.click("#notice a")
    expect_trial(page, "port", "B1", "PASS")
    page.select_option("#result", "FAIL")
    expect(page).to_have_url(re.compile("#task=port&trial=B2&result=FAIL$"))
    expect(page.locator("#notice")).to_be_hidden()


@pytest.mark.parametrize("size", [None, PHONE], ids=["desktop", "phone"])
def test_a_reload_and_back_return_to_the_place_in_a_trial(opened, two_runs, size):
    page = opened(two_runs, "#task=long", size)
    expect(page.locator("#heading")).to_be_in_viewport()
    page.evaluate("(part) => document.querySelector(part).scrollBy(0, 800)", "html" if size else "#panel")
    fourth = page.locator(".command", has_text="part3")
    expect(fourth).to_be_in_viewport()
    place = fourth.bounding_box()
    page.reload()
    expect(fourth).to_be_in_viewport()
    assert fourth.bounding_box() == place
    dot(page, "port A1").dispatch_event("click")
    expect_trial(page, "port", "A1", "FAIL")
    page.go_back()
    expect(fourth).to_be_in_viewport()
    assert fourth.bounding_box() == place


def test_no_key_goes_to_a_control_that_is_off_screen(opened, two_runs):
    page = opened(two_runs, "#task=long&trial=A1", PHONE)
    expect(page.locator(".detail")).to_be_focused()
    dot(page, "port A1").click()
    page.keyboard.press("End")
    expect(dot(page, "long B3")).to_be_focused()
    expect(dot(page, "long B3")).to_be_in_viewport()
    page.locator("#sides").scroll_into_view_if_needed()
    expect(page.locator("body")).to_be_focused()
    page.keyboard.press("ArrowUp")
    assert page.url.endswith("#task=long&trial=B3")


def test_a_search_for_a_broken_task_gives_the_failure_of_b(opened, two_runs):
    page = opened(two_runs)
    dot(page, "port A1").click()
    page.keyboard.press("/")
    page.keyboard.type("port")
    page.keyboard.press("Enter")
    expect_trial(page, "port", "B2", "FAIL")
    expect(dot(page, "port B2")).to_be_focused()
    expect(page.locator("#heading .who")).to_have_text("Bnew")
    expect(page.locator(".finding")).to_contain_text("cause of B")
    page.go_back()
    expect_trial(page, "port", "A1", "FAIL")


def test_each_side_has_a_letter_a_name_a_filter_and_a_heat_map(opened, two_runs):
    page = opened(two_runs)
    expect(page.locator("#matrix thead .who")).to_have_text(["A old", "B new"])
    expect(page.locator(".question")).to_have_text("Is B new better than A old? inconclusive")
    expect(page.locator(".side .heat")).to_have_text(["5/12", "3/3", "7/12", "3/3"])
    page.select_option("#side", label="A: old")
    expect(shown(page)).to_have_count(15)
    expect_trial(page, "port", "A1", "FAIL")
    page.locator(".heat").last.click()
    expect(shown(page)).to_have_count(3)
    expect_trial(page, "long", "B1", "PASS")


def test_two_runs_of_one_agent_are_told_apart_by_their_times(opened, reports):
    page = opened(reports.write(rows_of("P"), rows_of("F")))
    expect(page.locator("#matrix thead small")).to_have_text(["2026-12-01 10:00", "2026-12-02 10:00"])
    for time in page.locator("#matrix thead small").all():
        assert time.evaluate("t => t.scrollWidth <= t.clientWidth && t.scrollHeight <= t.clientHeight")
    expect(page.locator("#heading .who")).to_have_text("Bbuiltin (2026-12-02 10:00)")


def test_a_search_for_a_command_finds_the_trials_that_ran_it(opened, two_runs):
    page = opened(two_runs, "#task=port&view=replay")
    expect(page.locator("#player")).to_contain_text("rm -r app")
    search(page, "RM  -r app")
    expect(page.locator("#shown")).to_have_text("5 of 30")
    expect(view(page, "Story").locator("mark")).to_have_text(["rm -r app"])
    search(page, "end7")
    expect(page.locator("#shown")).to_have_text("6 of 30")
    expect(page.locator("mark")).to_be_in_viewport()
    search(page, "test -f done")  # a check ran that, and no agent did
    expect(page.locator("#nothing")).to_be_visible()


def test_filters_agree_with_the_matrix_after_back_and_clear_at_once(opened, two_runs):
    page = opened(two_runs)
    filters = {"side": "B", "result": "FAIL", "change": "broken", "tier": "easy", "label": "false_claim"}
    for name, value in filters.items():
        page.select_option(f"#{name}", value)
    search(page, "gone")
    page.goto("about:blank")
    page.go_back()
    for name, value in (filters | {"search": "gone"}).items():
        expect(page.locator(f"#{name}")).to_have_value(value)
    expect(shown(page)).to_have_count(2)
    page.click("#clear")
    expect(shown(page)).to_have_count(30)
    for name in (*filters, "search"):
        expect(page.locator(f"#{name}")).to_have_value("")


def test_down_and_up_stay_on_the_side(opened, two_runs):
    page = opened(two_runs)
    page.select_option("#result", "FAIL")
    dot(page, "port B2").click()
    for key, task, name in (("Down", "hopeless", "B1"), ("Down", "hopeless", "B1"), ("Up", "port", "B2")):
        page.keyboard.press(f"Arrow{key}")
        expect_trial(page, task, name, "FAIL")


def test_a_commands_output_is_legible_in_a_replay(opened, reports):
    greys = {"black": "90", "faint": "2", "both": "2;90", "indexed": "38;5;238", "true": "38;2;80;80;80"}
    recording = cast((0, "".join(f"\x1b[{code}mgrey-{name}\x1b[0m\r\n" for name, code in greys.items())))
    file = reports.write(reports.stored("F", recording=recording))
    for size in ({"width": 1280, "height": 800}, {"width": 1024, "height": 600}, PHONE):
        texts = opened(file, "#view=replay", size).locator("#player .ap-line span", has_text="grey-")
        expect(texts).to_have_count(len(greys))
        assert measured(texts, "contrast") >= 4.5
        assert round(measured(texts, "letterSize")) >= 12


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_enough_contrast(opened, two_runs, scheme):
    page = opened(two_runs, "#view=pair")
    page.emulate_media(color_scheme=scheme)
    expect(page.locator(".divergence")).to_be_visible()
    texts = page.locator(
        "main :is(p, pre, code, small, .who b, h4, .tag, .badge, .dot, .heat, .sign):visible"
    )
    assert measured(texts, "contrast") >= 4.5


def test_a_phone_shows_the_command_and_both_sides_with_large_targets(opened, two_runs):
    page = opened(two_runs, size=PHONE)
    page.click(".changes.broken a")
    expect(page.locator(".divergence")).to_be_in_viewport()
    commands = page.locator(".half .command pre")
    expect(commands).to_have_text([RIGHT.command, WRONG.command])
    assert round(measured(page.locator("#trials :is(pre, code, b, small):visible"), "letterSize")) >= 12
    assert_fits(page, ".half .command pre, #matrix .who, #matrix .dot")
    targets = page.locator(":is(button, select, input, .heat, .changes a):visible")
    assert (
        min(min(box["width"], box["height"]) for box in (one.bounding_box() for one in targets.all())) >= 44
    )


@pytest.mark.parametrize("size", [None, PHONE], ids=["desktop", "phone"])
def test_the_page_stays_still_while_another_trial_is_selected(opened, two_runs, size):
    page = opened(two_runs, "#task=long&view=replay", size)
    expect(page.locator("#player")).to_contain_text("end8")
    dot(page, "long B1").click()
    page.locator(".overview").scroll_into_view_if_needed()
    page.evaluate("""() => {
        window.places = new Set();
        const top = (part) => document.querySelector(part).getBoundingClientRect().top;
        const look = () => {
            const below = Math.min(top("#sides"), innerHeight);
            places.add([scrollY, top(".overview"), top("#panel"), below].join());
            requestAnimationFrame(look);
        };
        look();
    }""")
    for key, task, name, result in (("Up", "hopeless", "B1", "FAIL"), ("Left", "hopeless", "A3", "FAIL")):
        page.keyboard.press(f"Arrow{key}")
        expect_trial(page, task, name, result)
        expect(page.locator("#player")).to_contain_text("task>")
    page.keyboard.press("End")
    page.get_by_role("tab", name="Story").dispatch_event("click")
    expect(page.locator("#panel .story")).to_contain_text("end8")
    page.keyboard.press("Home")
    expect_trial(page, "port", "A1", "FAIL")
    assert page.evaluate("() => places.size") == 1


def test_a_label_says_what_it_means(opened, two_runs):
    page = opened(two_runs)
    for place in ("#trial", ".figures", ".side"):
        page.locator(f"{place} [data-tip]", has_text="false_claim").hover()
        expect(page.get_by_role("tooltip")).to_have_text(LABELS["false_claim"])
        page.keyboard.press("Escape")
        expect(page.get_by_role("tooltip")).to_be_hidden()
    page.locator("#trial .label").focus()
    expect(page.locator("#trial .label")).to_have_accessible_description(LABELS["false_claim"])


def test_the_theme_follows_the_system_until_one_is_chosen_and_that_is_kept(opened, two_runs):
    page = opened(two_runs)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 21)")
    page.click("#theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 248)")


def test_a_story_has_the_prompt_each_command_with_its_output_and_each_check(opened, two_runs):
    page = opened(two_runs)
    expect(page.locator(".beat pre")).to_have_text(
        ["Find the port.", "ls app", "port.txt", "rm -r app", "gone", "Did it.", "cause of B"]
    )
    expect(page.locator(".check.FAIL")).to_contain_text("test -f done")
    dot(page, "long A1").click()
    expect(page.locator(".folded")).to_have_count(9)
    page.get_by_text("Show all 41 lines").first.click()
    expect(page.locator(".folded")).to_have_count(8)


def test_a_beside_b_shows_what_they_share_and_where_they_part(opened, two_runs):
    page = opened(two_runs, "#task=port&view=pair")
    expect(page.locator(".shared pre")).to_have_text(["Find the port.", "ls app", "port.txt"])
    expect(page.locator(".divergence")).to_have_text(
        "They first differ at call 2: the model's replies differ"
    )
    expect(page.locator(".half .command")).to_have_text([RIGHT.command, WRONG.command])
    a, b = (one.bounding_box() for one in page.locator(".half .command").all())
    assert a["y"] == b["y"]
    assert a["x"] < b["x"]
    dot(page, "long A1").click()
    expect(page.locator(".divergence")).to_contain_text("call 10")
    expect(page.locator(".divergence")).to_be_in_viewport()
    expect(page.locator(".earlier summary")).to_have_text("8 earlier calls, the same on both sides")
    dot(page, "steady B1").click()
    expect(page.locator(".divergence")).to_contain_text("They do not differ")


def test_the_files_are_a_diff_alone_and_side_by_side(opened, reports):
    before = {"/app/port.txt": "host\n80\n", "/app/old": "stale\n", "/app/same": "same\n"}
    a, b = (
        [put_commands(reports.store, row, LOOK, before=before, after=after) for row in rows_of(result)]
        for result, after in (
            ("P", before | {"/app/port.txt": "host\n8080\n"}),
            ("F", {"/app/port.txt": "host\n8008\n", "/app/same": "same\n", "/app/data": "\0"}),
        )
    )
    page = opened(reports.write(a, b))
    panel = view(page, "Files 3")
    expect(panel.locator("summary")).to_have_text(
        [re.compile("/app/dataadded.*not shown"), "/app/olddeleted", "/app/port.txtchanged"]
    )
    expect(panel.locator(".line")).to_have_text(["-stale", "host", "-80", "+8008"])
    expect(view(page, "A beside B").locator(".half .line.added")).to_have_text(["+8080", "+8008"])
    view(page, "Story")
    search(page, "80 8080")
    expect_trial(page, "t0", "A1", "PASS")
    expect(page.locator(".line mark")).to_have_text(["80", "8080"])
    view(page, "Story")
    expect(page.locator("#views .found")).to_have_text(["Files 1"])
    search(page, "t0")
    expect(page.locator("#heading h3 mark")).to_have_text("t0")


def test_a_borrower_stands_beside_its_lender_and_what_made_requests_differ_is_shown(opened, reports):
    a = reports.stored({"lent": "P"}, pair=1) + reports.stored({"lent": "P"}, pair=2)
    borrowed = Borrowed(lender=a[1].trial, calls=1, paid=Usage(), parted_at=2, difference="a nudge")
    nudged = Ran(LOOK.command, "port.txt, so hurry")
    b = reports.stored({"lent": "F"}, pair=2, borrowed=borrowed, failing=[nudged])
    a += reports.stored({"varied": "P"}, prompt="Say one.")
    b += reports.stored({"varied": "F"}, prompt="Say two.")
    page = opened(reports.write(a, b), "#task=lent&view=pair")
    expect(page.locator(".half > header small")).to_have_text(["A2", "B1"])
    expect(page.locator(".divergence")).to_have_text(
        "They first differ at call 2: the requests differ: a nudge"
    )
    expect(page.locator(".shared pre")).to_have_text(["Find the port."])
    expect(page.locator(".half .move:first-child .output")).to_have_text([LOOK.output, nudged.output])
    dot(page, "varied B1").click()
    expect(page.locator(".half .prompt pre")).to_have_text(["Say one.", "Say two."])


def test_enter_plays_a_replay_from_its_start(opened, reports):
    recording = cast((0, "opening"), *((second, ".") for second in range(1, 99)), (99, "\x1b[2Jclosing"))
    page = opened(reports.write(reports.stored("F", recording=recording)))
    expect(view(page, "Recording")).to_contain_text("closing")
    view(page, "Story")
    search(page, "")
    page.keyboard.press("Enter")
    expect(page.locator("#player")).to_contain_text("opening")
    expect(page.locator("#play")).to_have_text("Pause")
    page.keyboard.press("Enter")
    expect(page.locator("#play")).to_have_text("Play")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tab", name="Story")).to_be_focused()


def test_error_timeout_and_skip_each_say_why(opened, reports):
    rows = reports.stored({"lost": "E"}, reason="the agent never started", recording=cast((0, "Segfault")))
    rows += reports.stored({"slow": "T"}) + rows_of({"offline": "S"}, reason="no network")
    page = opened(reports.write(reports.stored({"lost": "P", "slow": "P", "offline": "P"}), rows))
    for task, result, words in (
        ("slow", "TIMEOUT", "It ran out of time"),
        ("offline", "SKIP", "Why it was not gradedno network"),
        ("lost", "ERROR", "Why it was not gradedthe agent never started"),
    ):
        dot(page, f"{task} B1").click()
        expect_trial(page, task, "B1", result)
        for title in ("A beside B", "Story"):
            expect(view(page, title).locator(".finding")).to_contain_text(words)
    expect(page.locator(".screen")).to_have_text(re.compile("The last screenSegfault"))


def test_a_missing_replay_or_store_is_said_and_a_torn_replay_plays(opened, reports):
    rows = reports.stored({"junk": "F"}, recording="junk") + rows_of({"unstored": "F"}, verify_out="no file")
    rows += reports.stored({"torn": "F"}, recording=cast((0, "closing")) + '[2, "o", "to')
    page = opened(reports.write(rows), "#task=torn&view=replay")
    expect(page.locator("#player")).to_contain_text("closing")
    for task in ("junk", "unstored"):
        dot(page, f"{task} A1").click()
        page.keyboard.press("Enter")
        expect_trial(page, task, "A1", "FAIL")
        expect(page.locator("#panel")).to_have_text("The store has no recording of this trial.")
    expect(view(page, "Story")).to_contain_text(re.compile("no file.*The store does not hold this trial"))
    expect(view(page, "Files")).to_have_text("This trial's files were not kept.")


def test_a_regraded_trial_has_its_own_checks_and_shares_its_replay(opened, reports):
    (first,) = reports.stored("F", verify_out="a typo")
    again = first.model_copy(update={"result": "PASS", "verify_out": "all is well", "regraded": True})
    file = reports.write([first], [put_commands(reports.store, again, LOOK, WRONG)])
    page = opened(file, "#view=pair")
    expect(page.locator(".check .reason")).to_have_text(["a typo", "all is well"])
    expect(page.locator(".divergence")).to_have_text("Both are the same attempt.")
    expect(page.locator(".half .term")).to_have_text(["regraded"])
    expect(page.locator("[id^=replay-]")).to_have_count(1)


def test_long_names_push_nothing_out_of_sight(opened, reports):
    task, long = "task" * 40, dict.fromkeys(("category", "model", "verify_out"), "word" * 50)
    a = reports.stored({task: "PP"}, agent="old" * 50, **long)
    b = reports.stored(
        {task: "FF"}, agent="new" * 50, labels=("label" * 30,), failing=[Ran("x" * 900)], **long
    )
    file = reports.write(a, b)
    for size in (None, PHONE):
        page = opened(file, "#view=pair", size)
        expect(page.locator(".half")).to_have_count(2)
        assert_fits(
            page, "#matrix .dot, #matrix .badge, #trial :is(.badge, .tag, pre), .changes .rates, .heat"
        )
        assert page.locator("#panel").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    page.locator("#matrix .who").last.hover()
    expect(page.get_by_role("tooltip")).to_contain_text("new" * 50)


def test_a_third_side_is_c_with_a_verdict_of_its_own(opened, reports):
    rows = reports.stored({"one": "FFFFFF", "two": "PP"}, agent="main")
    rows += reports.stored({"one": "PPPPPP", "two": "PP"}, agent="good")
    rows += reports.stored({"one": "FFFFFF", "two": "PF"}, agent="bad", shared_context=True)
    file = reports.write(rows)
    page = opened(file)
    expect(page.locator("#matrix thead .who")).to_have_text(["A main", "B good", "C bad"])
    expect(page.locator("#matrix tbody .tag")).to_have_text(["C broken", "B fixed"])
    expect(page.locator(".contests .tag")).to_have_text(["better", "inconclusive"])
    page.locator(".contests button", has_text="bad").click()
    expect(page.locator(".question:visible")).to_have_text("Is C bad better than A main? inconclusive")
    expect(page.locator(".warning:visible")).to_contain_text("C has 8 attached trials")
    page.click(".changes.broken a")
    expect_trial(page, "two", "C2", "FAIL")
    dot(page, "two A1").click()
    expect(page.locator(".half > header small")).to_have_text(["A1", "C1"])
    assert_fits(opened(file, size=PHONE), "#matrix .dot, .contests button")


def report_of(record, folder):
    write_record(record, folder / "run.json")
    run_report([folder / "run.json"], html=folder / "report.html")
    return folder / "report.html"


def left_of_middle(gauge):
    """Return whether a gauge's interval lies wholly to the left of no change, and whether to the right."""
    track, span = gauge.bounding_box(), gauge.locator(".span").bounding_box()
    middle = track["x"] + track["width"] / 2
    return span["x"] + span["width"] < middle + 1, span["x"] > middle - 1


def test_three_sides_that_differ_in_cost_get_a_sentence_their_intervals_and_a_plot(opened, tmp_path):
    sure = [0.95] * 12
    agents = {
        "main": Agent(0.04, rates=sure),
        "short": Agent(0.01, rates=sure),
        "long": Agent(0.2, rates=sure),
    }
    file = report_of(decided_record(agents, ("cost",), max_drop=0.3), tmp_path)
    page = opened(file)
    lead = (
        r"^B's cost is 7\d% lower \(between .+%\), and its pass rate has not fallen by more than 30 points\.$"
    )
    expect(page.locator("h1:visible")).to_have_text(re.compile(lead))
    expect(page.locator(".measure:visible .tag")).to_have_text(["better", "not asked"])
    cost = page.locator("[data-measure=cost]:visible .gauge")
    assert left_of_middle(cost) == (True, False)
    for word in ("Gate", "cost", "better", "points", "pairs", "interval", "not asked"):
        page.locator("#verdict [data-tip]:visible", has_text=re.compile(f"^{word}$")).first.hover()
        expect(page.locator("#tip")).to_have_text(re.compile(r"\w.{20,}\.$"))
    places = [one.bounding_box()["x"] for one in page.locator(".scatter circle").all()]
    assert places[1] < places[0] < places[2]
    page.locator(".contests button", has_text="long").click()
    expect(page.locator("h1:visible")).to_have_text(re.compile(r"^C's cost is \d+% higher \(.*\)\.$"))
    assert left_of_middle(cost) == (False, True)
    page.locator("p:visible", has_text="Trials highest in cost").locator("a").first.click()
    expect(page.locator("#matrix [aria-current]")).to_have_attribute("aria-label", re.compile(r" C\d+: "))
    assert_fits(opened(file, size=PHONE), ".contests button")


def test_an_ablation_is_drawn_with_each_section_on_one_scale(opened, tmp_path):
    titles = ["Testing", "Style", HOSTILE]
    record = ablation_record(
        titles, lambda had: 0.8 * (0 in had), on=("pass", "tokens"), margin=0.5, max_drop=0.5
    )
    file = report_of(record, tmp_path)
    page = opened(file)
    expect(page.locator("h1")).to_have_text("In AGENTS.md, “Testing” helps, and 2 sections have no effect.")
    expect(page.locator(".ablation .tag")).to_have_text(["helps", "no effect", "no effect"])
    gauges = page.locator(".ablation [data-measure=pass] .gauge").all()
    assert list(map(left_of_middle, gauges)) == [(False, True), (False, False), (False, False)]
    expect(page.locator(".ablation [data-measure=tokens] .gauge")).to_have_count(3)
    expect(page.locator(".ablation h3").last).to_contain_text("<img src=x")
    assert_fits(opened(file, size=PHONE), "#matrix .dot")


def test_several_records_get_a_history_and_the_last_is_b(opened, reports):
    page = opened(reports.write(rows_of("FFFFFF"), rows_of("PPPFFF"), rows_of("PPPPPP")))
    expect(page.locator("h1")).to_have_text("B's pass rate is 100 points higher (between 12 and 100 points).")
    expect(page.locator(".history .letter")).to_have_text(["A", "C", "B"])
    heights = [point.get_attribute("cy") for point in page.locator(".history circle").all()]
    assert heights == ["100.0%", "50.0%", "0.0%"]


def test_an_agents_text_stays_text(opened, reports):
    command = Ran(HOSTILE, HOSTILE, HOSTILE)
    left = {"check": HOSTILE, "after": {f"/{HOSTILE}\u202e\udcff": HOSTILE}}
    runs = [
        [put_commands(reports.store, row, command, **left) for row in hostile_rows(agent)] for agent in "ab"
    ]
    file = reports.write(*runs, hostile_rows())
    page = opened(file, "#side=A")
    for part in (".finding", ".claim", ".prompt", ".command", ".output", ".check", "#heading h3"):
        expect(page.locator(part)).to_contain_text('</script><!--<img src=x onerror="window.hit=1">')
        expect(page.locator(part)).to_contain_text("␛[31m␀")
    page.locator(".heat").first.click()
    expect(shown(page)).to_have_count(3)
    search(page, "[l](x)")
    expect(page.locator(".command mark")).to_have_text("[l](x)")
    for title in ("A beside B", "Recording", "Files"):
        expect(view(page, title)).to_contain_text("<img src=x")
        expect(page.locator("img")).to_have_count(0)
    expect(page.locator(".file summary code")).to_contain_text("␛[31m␀␇\ufffd␊# end\\u202e\\xff")
    assert not {"\x00", "\x1b"} & set(file.read_text())


def test_attached_stories_and_replays_go_in_only_on_request(opened, reports):
    rows = reports.stored("F", failing=[Ran("cat chat", "ada: private")])
    file = reports.write(rows, mode="attach")
    page = opened(file)
    for title in ("Story", "Recording"):
        expect(view(page, title)).to_contain_text("--attached-replays")
    (packed,) = page.locator("script[type='text/plain']").all_text_contents()
    assert "private" not in file.read_text() + zlib.decompress(base64.b64decode(packed)).decode()
    page = opened(reports.write(rows, mode="attach", attached_replays=True))
    for title in ("Story", "Recording"):
        expect(view(page, title)).to_contain_text("ada: private")


def test_a_record_with_no_rows_opens(opened, reports):
    expect(opened(reports.write([])).locator("#nothing")).to_be_visible()
