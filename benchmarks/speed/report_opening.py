"""How long a report of 1,000 trials, each with a story, a diff and a replay, takes to write and to open.

Usage: `python -m benchmarks.speed.report_opening`.
"""

import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Page

from panebench.commands import report
from panebench.commands.args import ReportArgs
from panebench.results.files import write_record
from panebench.results.record import FORMAT, Record, Row, Side
from panebench.results.store import Store
from tests.reports.chromium import chromium
from tests.reports.stored import Ran, cast, put_commands

TASKS, REPEATS, AGENTS = 100, 5, ("before", "after")
COMMANDS, OUTPUT_LINES, FILES, FILE_LINES = 12, 20, 2, 40  # of each trial
FRAMES = 600  # a minute of a spinner, with a new line of text in each tenth frame
OPENINGS = 5


def words(chance: random.Random, count: int) -> str:
    """Random, so they pack worse than an agent's would."""
    return chance.randbytes(3 * count).hex(" ", 3)


def lines(chance: random.Random, count: int) -> str:
    return "".join(f"{words(chance, 8)}\n" for _ in range(count))


def frames(chance: random.Random) -> Iterator[tuple[float, str]]:
    for frame in range(FRAMES):
        text = "" if frame % 10 else f"\x1b[{frame // 10 % 30 + 1};1H\x1b[K{words(chance, 14)}"
        moment = round((frame + chance.random()) / 10, 6)
        yield moment, f"{text}\x1b[35;1H\x1b[36m{'⠋⠙⠹⠸'[frame % 4]} thinking…\x1b[0m"


def trial(store: Store, chance: random.Random, agent: str, task: int, repeat: int) -> Row:
    row = Row(
        id=f"task-{task}",
        category=f"category-{task % 8}",
        tier=("easy", "medium", "hard")[task % 3],
        result="PASS" if chance.random() < task / TASKS else "FAIL",
        secs=chance.uniform(3, 60),
        prompt=words(random.Random(task), 30),
        summary=words(chance, 30),
        verify_out=words(chance, 10),
        agent=agent,
        model="model",
        repeat=repeat,
        trial=chance.randbytes(13).hex(),
    )
    commands = [
        Ran(f"run {agent}-{task} {words(chance, 6)}", lines(chance, OUTPUT_LINES), words(chance, 20))
        for _ in range(COMMANDS)
    ]
    files = {f"/root/file{number}": lines(chance, FILE_LINES) for number in range(FILES)}
    kept: Row = put_commands(store, row, *commands, recording=cast(*frames(chance)), after=files)
    return kept


def write_run(store: Store) -> Path:
    chance = random.Random(1)
    rows = tuple(
        trial(store, chance, agent, task, repeat)
        for agent in AGENTS
        for task in range(TASKS)
        for repeat in range(1, REPEATS + 1)
    )
    sides = tuple(Side(agent=agent, model="model") for agent in AGENTS)
    record = Record(
        format=FORMAT, ts="2026-01-01T00:00:00", model="model", mode="launch", sides=sides, rows=rows
    )
    write_record(record, store.root / "record.json")
    return store.root / "record.json"


def visit(page: Page, page_file: Path) -> Iterator[str]:
    """Does what a reader does first, and names each thing once the page shows it."""

    def wait_for(part: str, text: str) -> None:
        page.wait_for_function(f"() => document.querySelector('{part}')?.textContent.includes('{text}')")

    page.goto(page_file.as_uri())
    wait_for("#panel .command", "run")
    yield "opens, up to the first story,"
    page.click("[role=tab][value=replay]")
    wait_for("#player", "thinking")
    yield "shows its replay"
    page.fill("#search", "run after-7 ")
    wait_for("#shown", "55 of")
    yield "answers a first search"


def clocks() -> tuple[float, float]:
    """The time, and the CPU time of all the browser's processes and of its driver."""
    children = psutil.Process().children(recursive=True)
    return time.perf_counter(), sum(sum(child.cpu_times()[:4]) for child in children)


def print_times(page_file: Path) -> None:
    times = defaultdict(list)
    with chromium() as browser:
        for _ in range(OPENINGS):
            page = browser.new_page()
            before = clocks()
            for what in visit(page, page_file):
                now = clocks()
                times[what].append((now[0] - before[0], now[1] - before[1]))
                before = now
            page.close()
    for what, taken in times.items():
        secs, cpu = map(statistics.median, zip(*taken, strict=True))
        print(f"{what} in {secs:.2f} s ({cpu:.2f} s of CPU), median of {OPENINGS}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        store, page_file = Store(Path(name)), Path(name, "report.html")
        record = write_run(store)
        started, cpu = time.perf_counter(), time.process_time()
        report.main(ReportArgs("report", (str(record),), html=page_file, results=store.root))
        secs, cpu = time.perf_counter() - started, time.process_time() - cpu
        print(f"written in {secs:.1f} s ({cpu:.1f} s of CPU), {page_file.stat().st_size / 1e6:.1f} MB")
        print_times(page_file)


if __name__ == "__main__":
    main()
