"""Times trivial oracle trials beside a bare podman loop, and shows where a trial's time goes.

    python -m benchmarks.speed.overhead [--trials 24] [--rounds 3] [--peers] [--peer-rounds 1]

Each round runs every contender once, and the order turns. A ratio is taken within its round.

A trivial task's solution is one `touch`, and its check one `test -f`. For each task the bare loop has one
`podman run`, two `exec` and one `rm`, with no terminal and no agent. We need more calls of `exec`, so that
the agent never meets the shell that will grade it.
"""

import argparse
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext

import psutil

from benchmarks.scratch import doit, load, project, report, spread, wrong_grades
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE


def bare(trials: int) -> None:
    def call(*arguments: str) -> str:
        return subprocess.check_output([*cli.command_line(), *arguments], text=True).strip()

    for number in range(trials):
        flags = ("-d", "--network=none", "--pull=never", *cli.limit_flags())
        container = call("run", *flags, DEFAULT_IMAGE, "sleep", "600")
        try:
            call("exec", container, "sh", "-c", f"touch done-{number}")
            call("exec", container, "sh", "-c", f"test -f done-{number}")
        finally:
            call("rm", "-f", "-t", "0", container)


def ours(trials: int) -> None:
    with project(trials) as folder:
        doit(folder, "run", "--model", "oracle", "-n", 1)
        if wrong_grades(folder, trials):
            raise SystemExit("panebench did not pass every solved task.")


def machine_cpu() -> float:
    """Busy seconds of all cores, since containers and tmux servers are nobody's children."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def race(contenders: dict[str, Callable[[int], None]], options: argparse.Namespace) -> None:
    secs: dict[str, list[float]] = {name: [] for name in contenders}
    cpu: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(options.rounds):
        names = list(contenders)[: None if number < options.peer_rounds else 2]
        for name in names[:: -1 if number % 2 else 1]:
            start, busy = time.monotonic(), machine_cpu()
            contenders[name](options.trials)
            secs[name].append(time.monotonic() - start)
            cpu[name].append((machine_cpu() - busy) / options.trials)
            print(f"  round {number + 1}: {name} {secs[name][-1]:.1f} s", flush=True)
    for name in filter(secs.get, contenders):
        report(f"{name}, seconds for {options.trials} trials", spread(secs[name], 1))
        report("  the machine's CPU seconds for each", spread(cpu[name]))
    ratios = [own / other for own, other in zip(secs["panebench"], secs["bare loop"], strict=True)]
    report("panebench / bare loop", spread(ratios), "at most 1.25", met=statistics.median(ratios) <= 1.25)
    for name in filter(secs.get, list(contenders)[2:]):
        ratios = [other / own for own, other in zip(secs["panebench"], secs[name], strict=False)]
        report(f"{name} / panebench", spread(ratios), "at least 4", met=statistics.median(ratios) >= 4)


def phases(trials: int) -> None:
    """One trial at a time, with nothing started ahead or removed behind."""
    from panebench.gateway.proxy import Gateway
    from panebench.host import ownership
    from panebench.plan.options import Limits, Options
    from panebench.plan.plan import make_plan
    from panebench.plan.request import read_request
    from panebench.results.attempt import Contents
    from panebench.sandbox.mounts import SharedFolders
    from panebench.trials.budget import Budget
    from panebench.trials.launched_session import LaunchContext, LaunchedSession
    from panebench.trials.trial import run_trial

    names = (
        "start container, tmux and agent (done ahead)",
        "type the prompt",
        "the agent's turn",
        "see its end, stop it, verify",
        "remove it all (done behind)",
    )
    samples, marks = [], []

    def mark() -> None:
        marks.append(time.monotonic())

    with project(trials) as folder, ownership.run_folder() as private, Gateway() as gateway:
        request = read_request(Options(suite=(folder / "specs",), models=("oracle",)))
        for trial in make_plan(request, strict=True).trials:
            marks.clear()
            mark()
            with ExitStack() as stack:
                contents = Contents(private / "contents")
                session = LaunchedSession(
                    trial,
                    LaunchContext(
                        private, gateway, None, (), contents, print, Budget(Limits()), SharedFolders()
                    ),
                    stack,
                )
                session.start_agent()
                mark()
                row = run_trial(trial, nullcontext(session), 1, mark).row
                if row.result != "PASS":
                    raise SystemExit(f"a solved task was {row.result}: {row.reason or row.verify_out}")
                marks.append(marks[-1] + row.secs)
                mark()
            mark()
            samples.append([after - before for before, after in itertools.pairwise(marks)])
    print("\nWhere a trial's time goes, in seconds, with nothing overlapped:")
    for name, values in zip(names, zip(*samples, strict=True), strict=True):
        report(f"  {name}", spread(values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", action="store_true", help="install, check and time Inspect AI and Harbor")
    parser.add_argument("--peer-rounds", type=int, default=1, help="how many of the rounds have the peers")
    options = parser.parse_args()
    if min(options.trials, options.rounds) < 1:
        parser.error("--trials and --rounds take 1 or more")
    print(load())
    ours(1)  # makes the image if need be, and warms the caches for all
    contenders = {"bare loop": bare, "panebench": ours}
    with ExitStack() as stack:
        if options.peers:
            from benchmarks.speed.peers import checked_peers

            contenders |= stack.enter_context(checked_peers())
        race(contenders, options)
    phases(min(5, options.trials))


if __name__ == "__main__":
    main()
