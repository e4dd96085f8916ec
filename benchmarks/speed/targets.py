"""Measures panebench against its targets, and prints each figure beside its target.

    python -m benchmarks.speed.targets NAME... [--rounds N] [--size N] [--think SECONDS]

--size and --think replace a measure's own, for a quick look. The targets hold for the defaults.

A model that takes N seconds is a scripted server on loopback. A run with nothing to do has its files in the
page cache. In `parallel` and `endurance` every fourth task is left undone, and must be a FAIL. Memory is the
peak resident size of the run's largest process, without containers, tmux servers and agents.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.scratch import (
    doit,
    is_solved,
    last_rows,
    load,
    project,
    report,
    spread,
    wrong_grades,
)
from tests.scripted_model import ScriptedModel, obeys

ORACLE = ("--model", "oracle")


class Thinker(ScriptedModel):
    """Takes its time before it acts, and closes at once. It notes when."""

    def __init__(self, secs: float) -> None:
        super().__init__(self._answer, digest="0" * 64)
        self.secs, self.first_requests, self.last_replies = secs, [], []

    def _answer(self, request: dict) -> dict:
        if request["messages"][-1]["role"] == "tool":
            self.last_replies.append(time.monotonic())
        else:
            self.first_requests.append(time.monotonic())
            time.sleep(self.secs)
        return obeys(request)


def gap(options: argparse.Namespace) -> None:
    """From the model's last reply to its first request of the next trial."""
    count = max(2, options.size or 7)
    setups = {"": "", ", with setup": "seq 100 > numbers", ", with a service": "sleep 1000 &"}
    for name, setup in setups.items():
        with project(count, setup=setup) as folder, Thinker(options.think or 5) as model:
            run = doit(folder, "run", *model.flags)
            wrong = wrong_grades(folder, count)
        gaps = [b - a for a, b in zip(model.last_replies, model.first_requests[1:], strict=False)]
        met = statistics.median(gaps) < 0.6 and not wrong
        report(f"gap between trials{name}, s", spread(gaps), "under 0.6", met=met)
    report("the runner's peak memory, MB", f"{run.peak_mb:.0f}")


def startup(options: argparse.Namespace) -> None:
    """The core suite with nothing to do, and `doit list`."""
    with project(0) as folder:
        fill_store(folder)
        for name, arguments, most in (
            ("nothing to do", ("run", *ORACLE), 0.8),
            ("doit list", ("list",), 0.5),
        ):
            runs = [doit(folder, *arguments) for _ in range(options.rounds or 9)]
            secs = [run.secs for run in runs]
            report(f"{name}, s", spread(secs), f"under {most}", met=statistics.median(secs) < most)
            report("  CPU, s", spread([run.cpu for run in runs]))
            report("  peak memory, MB", f"{max(run.peak_mb for run in runs):.0f}")
        _check_all_reused(folder)


def scale(options: argparse.Namespace) -> None:
    """10,000 tasks beside 1,000: --dry-run, and a run with nothing to do."""
    large = max(10, options.size or 10_000)
    commands = {"--dry-run": (("--dry-run",), 5), "nothing to do": ((), 10)}
    with project(large // 10) as few, project(large) as many:
        fill_store(few)
        fill_store(many)
        for name, (flags, limit) in commands.items():
            pairs = [
                [doit(folder, "run", *ORACLE, *flags) for folder in (few, many)]
                for _ in range(options.rounds or 3)
            ]
            secs, peak = [run.secs for _, run in pairs], max(run.peak_mb for _, run in pairs)
            growth = [run.secs / small.secs for small, run in pairs]
            report(
                f"{large} tasks, {name}, s",
                spread(secs),
                f"under {limit}",
                met=statistics.median(secs) < limit,
            )
            report("  CPU, s", spread([run.cpu for _, run in pairs]))
            report("  peak memory, MB", f"{peak:.0f}", "under 400", met=peak < 400)
            report(
                f"  times the cost of {large // 10}",
                spread(growth, 1),
                "at most 12",
                met=statistics.median(growth) <= 12,
            )
        _check_all_reused(many)


def harness(options: argparse.Namespace) -> None:
    """A run with nothing to do, for an agent of 50,000 files. And the check of them in each trial."""
    count = options.size or 50_000
    flags = ("run", *ORACLE, "--harness", "agent")
    with project(1) as folder:
        for number in range(count):
            path = folder / f"agent/package-{number // 500}/part-{number // 25}/file-{number}.js"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"// line {number}\n" * 150)
        first = doit(folder, *flags, "--dry-run")
        doit(folder, *flags)
        runs = [doit(folder, *flags) for _ in range(options.rounds or 5)]
        _check_all_reused(folder)
        with ProcessPoolExecutor(1) as pool:
            checks = pool.submit(_time_checks, folder / "agent").result()
    secs = [run.secs for run in runs]
    report(
        f"{count} harness files, nothing to do, s", spread(secs), "under 2", met=statistics.median(secs) < 2
    )
    report("  CPU, s", spread([run.cpu for run in runs]))
    report("  --dry-run that first reads them, s", f"{first.secs:.2f}")
    report("  one check of them, of two a trial, s", spread(checks))


def fixture(options: argparse.Namespace) -> None:
    """What `files` of 5,000 files and 100 MB add to a trial, and to a run with nothing to do."""
    count, rounds = options.size or 5000, options.rounds or 5
    with project(1) as bare, project(1) as laden:
        for number in range(count):
            path = laden / f"specs/app/package-{number // 500}/part-{number // 25}/file-{number}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(20_000))
        with (laden / "specs/trivial.yaml").open("a") as spec:
            spec.write("    files: {app: {from: app}}\n")
        first = [doit(folder, "run", *ORACLE, "--dry-run") for folder in (bare, laden)]
        for name, flags, most in (("a run of one trial", ("-a",), 3), ("nothing to do", (), 0.5)):
            pairs = [
                [doit(folder, "run", *ORACLE, *flags) for folder in (bare, laden)] for _ in range(rounds)
            ]
            added = [with_it.secs - without.secs for without, with_it in pairs]
            met = statistics.median(added) < most and not wrong_grades(laden, 1)
            report(f"{count} fixture files, {name}, s added", spread(added), f"under {most}", met=met)
            report("  CPU, s added", spread([with_it.cpu - without.cpu for without, with_it in pairs]))
        _check_all_reused(laden)
    report("  --dry-run that first reads them, s added", f"{first[1].secs - first[0].secs:.2f}")


def regrade(options: argparse.Namespace) -> None:
    """A run after one task's `verify` is edited, start-up included. And what the core suite stores."""
    count = options.size or 10
    with project(0) as folder:
        doit(folder, "run", *ORACLE, "-n", 2)
        rows, contents = last_rows(folder), _bytes_in(folder / "results/contents")
        sizes = [
            (_bytes_in(folder / "results/trials" / row["key"]) + contents / len(rows)) / 1e3 for row in rows
        ]
        report(
            "a trial of the core suite in the store, KB", spread(sizes, 0), "under 100", met=max(sizes) < 100
        )
    for repeats, setup in ((count, ""), (1, ""), (1, "seq 100 > numbers")):
        with project(2, setup=setup) as folder, ScriptedModel(obeys, digest="0" * 64) as model:
            spec, flags = folder / "specs/trivial.yaml", ("run", *model.flags, "--repeats", repeats)
            doit(folder, *flags, "-n", 2)
            calls, secs = len(model.requests), []
            for _ in range(options.rounds or 3):
                spec.write_text(spec.read_text().replace("-f done-0", " -f done-0"))
                secs.append(doit(folder, *flags).secs / repeats)
                fresh = [(row["id"], row["regraded"]) for row in last_rows(folder) if not row["cached"]]
                if (
                    fresh != [("t0", True)] * repeats
                    or len(model.requests) != calls
                    or wrong_grades(folder, 2)
                ):
                    sys.exit("The edited task alone should have been regraded.")
        met = statistics.median(secs) < 1.5
        report(
            f"a regrade of {repeats}{', with setup' if setup else ''}, s a trial",
            spread(secs),
            "under 1.5",
            met=met,
        )


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def flood(options: argparse.Namespace) -> None:
    """The grading of an agent that writes 5 GB, or a million files."""
    count = options.size or 1_000_000
    floods = {
        "5 GB": "head -c 5000000000 /dev/zero > big",
        f"{count} files": f"mkdir many; cd many; seq {count} | xargs touch; cd",
    }
    for name, command in floods.items():
        with project(1) as folder, Thinker(0) as model:
            spec = folder / "specs/trivial.yaml"
            spec.write_text(spec.read_text().replace("prompt: ", f"prompt: {command}; "))
            stored = []

            def watch(_pid: int, folder: Path = folder, stored: list[float] = stored) -> None:
                if not stored and any(folder.glob("results/trials/*")):
                    stored.append(time.monotonic())

            doit(folder, "run", *model.flags, watch=watch)
            secs, wrong = [*stored, time.monotonic()][0] - model.last_replies[0], wrong_grades(folder, 1)
            spec.write_text(spec.read_text().replace("test -f", "test -e"))
            info = doit(folder, "info", "t0", *model.flags, codes=(0, 1)).output
            is_marked = "not regraded: at the end of one of its attempts, more than" in info
            size = _bytes_in(folder / "results/contents") if (folder / "results/contents").is_dir() else 0
        report(
            f"{name}: last reply to stored grade, s",
            f"{secs:.1f}",
            "graded, marked",
            met=is_marked and not wrong,
        )
        report("  left in the store, MB", f"{size / 1e6:.0f}")


def _time_checks(folder: Path) -> list[float]:
    from panebench.agents.agent import load_agent

    return timeit.repeat(load_agent("builtin", [str(folder)]).harness.check, number=1, repeat=5)


def _check_all_reused(folder: Path) -> None:
    if not all(row["cached"] for row in last_rows(folder)):
        sys.exit("A run that should have had nothing to do ran a trial.")


def fill_store(folder: Path) -> None:
    """Runs one trial, and stores a copy of it for every other. A quarter are FAILs, which need labels."""
    first = doit(folder, "list").output.split()[0]
    doit(folder, "run", *ORACLE, first)
    # Apart, since a command's peak memory starts from that of the process that starts it.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_copy_trial, folder).result()


def _copy_trial(folder: Path) -> None:
    from panebench.plan.options import Options
    from panebench.plan.plan import make_plan
    from panebench.plan.request import read_request
    from panebench.results.store import MESSAGES, RECORDING, Finished, Store

    os.chdir(folder)
    store = Store(Path("results"))
    (row,) = store.rows()
    transcript = store.transcript(row.key)
    files = {name: Path(store.folder(row.key), name).read_bytes() for name in (RECORDING, MESSAGES)}
    for number, trial in enumerate(make_plan(read_request(Options(models=("oracle",))), strict=True).trials):
        if trial.key != row.key:
            changes = {
                "id": trial.task.id,
                "key": trial.key,
                "parts": trial.known_parts,
                "trial": f"{number:026x}",
            }
            changes["result"] = "PASS" if is_solved(number) else "FAIL"
            store.put(Finished(row.model_copy(update=changes), transcript, files))


def idle(options: argparse.Namespace) -> None:
    """The runner's CPU while a model thinks."""
    samples = []
    with project(1) as folder, Thinker(max(3, options.think or 15)) as model:

        def watch(pid: int) -> None:
            if model.first_requests and 1 < time.monotonic() - model.first_requests[0] < model.secs - 0.2:
                samples.append((time.monotonic(), sum(psutil.Process(pid).cpu_times()[:4])))

        doit(folder, "run", *model.flags, watch=watch)
    share = 100 * (samples[-1][1] - samples[0][1]) / (samples[-1][0] - samples[0][0])
    report("the runner's CPU while a model thinks, % of a core", f"{share:.1f}", "under 3", met=share < 3)


def parallel(options: argparse.Namespace) -> None:
    """The rate of -n 16 beside that of -n 1, start-up included."""
    many = options.size or 48
    rates, wrong = {}, 0
    for jobs, count in ((1, min(many, 4)), (16, many)):
        with project(count, mixed=True) as folder, Thinker(options.think or 10) as model:
            run = doit(folder, "run", *model.flags, "-n", jobs)
            wrong += wrong_grades(folder, count, mixed=True)
        rates[jobs] = 60 * count / run.secs
        report(f"-n {jobs}, {count} trials, trials a minute", f"{rates[jobs]:.1f}")
    report("-n 16 / -n 1", f"{rates[16] / rates[1]:.1f}", "at least 8", met=rates[16] >= 8 * rates[1])
    report("  wrong grades", str(wrong), "none", met=not wrong)
    report("  the runner's peak memory at -n 16, MB", f"{run.peak_mb:.0f}")


def endurance(options: argparse.Namespace) -> None:
    """1,000 trials in one run at -n 2: grades, memory, open files and containers."""
    count, samples, looks = options.size or 1000, [], itertools.count()
    with project(count, mixed=True) as folder:

        def watch(pid: int) -> None:
            if next(looks) % 6 == 0 and 0 < (done := len(list(folder.glob("results/trials/*")))) < count:
                with suppress(psutil.Error):
                    runner = psutil.Process(pid)
                    samples.append(
                        (done, runner.memory_info().rss / 2**20, runner.num_fds(), _containers(pid))
                    )

        run = doit(folder, "run", *ORACLE, "-n", 2, watch=watch)
        wrong = wrong_grades(folder, count, mixed=True)
    report(f"{count} trials in {run.secs:.0f} s, wrong grades", str(wrong), "none", met=not wrong)
    quarter = max(1, len(samples) // 4)
    # What is in use at one moment varies, so each may be a little over. A leak of one a trial is far over.
    for column, (name, slack) in enumerate((("memory, MB", 15), ("open files", 15), ("containers", 2)), 1):
        first, last = (
            max((sample[column] for sample in part), default=0)
            for part in (samples[:quarter], samples[-quarter:])
        )
        figure = f"{first:.0f}, then {last:.0f}"
        report(
            f"  {name}: most in the first and last quarter",
            figure,
            f"flat (+{slack} at most)",
            met=bool(samples) and last <= first + slack,
        )
    report("  the runner's peak memory, MB", f"{run.peak_mb:.0f}")


def _containers(pid: int) -> int:
    listing = ["podman", "ps", "--all", "--filter=label=panebench.owner", "--format={{.Labels}}"]
    return subprocess.run(listing, capture_output=True, text=True, check=False).stdout.count(f"-{pid}-")


MEASURES = {
    measure.__name__: measure
    for measure in (startup, scale, harness, fixture, regrade, flood, gap, idle, parallel, endurance)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:<11}{measure.__doc__}" for name, measure in MEASURES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="+", choices=MEASURES, metavar="NAME")
    parser.add_argument(
        "--rounds", type=int, help="of startup [9], scale and regrade [3], harness and fixture [5]"
    )
    parser.add_argument(
        "--size",
        type=int,
        help="tasks in gap [7], scale [10000], parallel [48], endurance [1000]; repeats in regrade [10];"
        " files in harness, fixture and flood",
    )
    parser.add_argument(
        "--think", type=float, help="the model's seconds in gap [5], idle [15], parallel [10]"
    )
    options = parser.parse_args()
    print(load())
    for name in options.names:
        MEASURES[name](options)


if __name__ == "__main__":
    main()
