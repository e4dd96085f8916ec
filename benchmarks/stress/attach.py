"""Runs seeded trials against the hack-house stand-in, which misbehaves at random, with every core busy.

    python -m benchmarks.stress.attach            no wrong grade, no lost or doubled prompt?
    python -m benchmarks.stress.attach --calm     the seconds that panebench adds to a task

Exits 1 if a grade is wrong, or the prompts did not each arrive once, intact and in order.
Ctrl-C judges the trials so far.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import psutil

from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from tests.hack_house.house import House, hurried
from tests.hack_house.random_tasks import WAITS, draw_tasks
from tests.project import Project

SPIN = Path(__file__).with_name("spin.py")


def idle_cores():
    return sum(core.idle for core in psutil.cpu_times_percent(1, percpu=True)) / 100


def keep_busy(stack, running):
    """Adds a spinning process whenever a core idles, until the run ends. Gives the mean of idle cores."""
    seen = []
    while running.poll() is None:
        seen.append(idle_cores())
        if seen[-1] > 0.2 and running.poll() is None:
            spinner = stack.enter_context(
                subprocess.Popen([sys.executable, SPIN, str(os.getpid())], process_group=0)
            )
            stack.callback(spinner.kill)
    return statistics.mean(seen or [0])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--later", action="store_true", help="draw the screen as later clients do")
    parser.add_argument("--no-load", action="store_true", help="leave idle cores idle")
    parser.add_argument("--calm", action="store_true", help="no misbehaviour and no load")
    given = parser.parse_args()
    if given.trials < 2:
        parser.error("--trials takes 2 or more")
    with ExitStack() as stack:
        project = Project(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        container = stack.enter_context(fresh_container(Sandbox(DEFAULT_IMAGE)))
        house = stack.enter_context(House(container.name, later=given.later))
        stack.callback(project.close)
        if given.calm:
            drawn = [(house.task(f"t{number}"), "PASS") for number in range(given.trials)]
        else:
            drawn = draw_tasks(house, given.trials, given.seed)
        project.spec(*(task for task, _ in drawn))
        start = time.monotonic()
        running = project.start("run", *house.flags, *(() if given.calm else hurried(project, **WAITS)))
        with ThreadPoolExecutor(1) as pool, ExitStack() as load:
            finished = pool.submit(project.finish, running, None)
            load.callback(running.terminate)
            signal.signal(signal.SIGINT, lambda *_: running.terminate())
            if not (given.calm or given.no_load):
                print(f"idle cores, mean: {keep_busy(load, running):.2f} of {os.cpu_count()}")
            ran = finished.result()
        counts = dict(Counter(ran.results.values()))
        print(f"{len(ran.rows)} of {given.trials} trials in {time.monotonic() - start:.0f} s: {counts}")
        if given.calm:
            added = [after[0] - before[1] for before, after in pairwise(house.log("worked"))]
            print(
                "from a closing message to the next prompt's arrival: "
                f"median {statistics.median(added):.2f} s, longest {max(added):.2f} s"
            )
        return judge(drawn, ran.rows, house.received)


def judge(drawn, rows, received):
    due = {task["id"]: result for task, result in drawn}
    wrong = [row for row in rows if row["result"] != due[row["id"]]]
    for row in wrong:
        print(f"{row['id']}: {row['result']}, not {due[row['id']]}. {row['reason'] or row['verify_out']}")
    prompts = [task["prompt"].replace("\n", " ") for task, _ in drawn[: len(rows)]]
    if len(rows) < len(drawn):  # interrupted, perhaps with one more prompt under way
        received = received[: len(rows)]
    lost, extra = (
        (Counter(prompts) - Counter(received)).total(),
        (Counter(received) - Counter(prompts)).total(),
    )
    print(f"wrong grades: {len(wrong)}, lost prompts: {lost}, doubled or garbled: {extra}")
    return int(bool(wrong) or len(rows) != len(drawn) or received != prompts)


if __name__ == "__main__":
    sys.exit(main())
