"""Measures what a large repository adds to a trial, and to a run with nothing to do.

    python -m benchmarks.speed.repository [--files N] [--commits N] [--tasks N] [--rounds N]

It makes up a repository, a quarter of whose files are tests, and makes a task of each of its last commits.
Those are timed in turns with as many trivial tasks. The targets hold for the defaults.
"""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.scratch import doit, last_rows, load, project, report, spread
from panebench.sandbox import cli

ORACLE = ("--model", "oracle")
# The solution's first command is the one that an agent is sure to run, and that looks at every file.
TASK = """  - id: t{number}
    repo: {{path: .., fix: {commit}}}
    prompt: touch done-{number}
    solution: git status --short && touch done-{number}
    verify: sh tests/check-{number}.sh
"""


def history(files: int, commits: int, tasks: int) -> Iterator[str]:
    """Yield the input of `git fast-import`."""

    def write(path: str, text: str) -> str:
        return f"M 100644 inline {path}\ndata {len(text)}\n{text}\n"

    def source(number: int, version: int) -> str:
        path = f"packages/p{number % 200}/{'src' if number // 200 % 4 else 'tests'}/m{number}.py"
        return write(path, "".join(f"value_{number}_{line} = {version * line}\n" for line in range(100)))

    for number in range(commits):
        yield f"commit refs/heads/main\ncommitter A <a@example.com> {10**9 + number} +0000\ndata 6\nchange\n"
        if not number:
            yield from (source(each, 0) for each in range(files))
            yield write("AGENTS.md", "Run the tests.\n")
        yield source(number * 7919 % files, number)
        if (task := commits - 1 - number) < tasks:
            yield write(f"tests/check-{task}.sh", f"test -f done-{task}\n") + write(f"done-{task}", "")


def make_repository(folder: Path, options: argparse.Namespace) -> None:
    def git(*arguments: str, text: str = "") -> str:
        return subprocess.check_output(["git", *arguments], cwd=folder, input=text, text=True)

    git("init", "-qb", "main")
    git("fast-import", "--quiet", text="".join(history(options.files, options.commits, options.tasks)))
    git("reset", "-q", "--hard")
    commits = git("rev-list", f"--max-count={options.tasks}", "main").split()
    tasks = (TASK.format(number=number, commit=commit) for number, commit in enumerate(commits))
    (folder / "specs/trivial.yaml").write_text("tasks:\n" + "".join(tasks))
    (folder / "AGENTS.md").write_text("Run the tests, and read the output.\n")


def compare(plain: Path, large: Path, flags: list[str], options: argparse.Namespace) -> None:
    """Time runs in both projects in turns, and report the difference. Only the large one gets `flags`."""
    for name, again, rounds, per, limit in (
        ("a trial", ["-a"], 1, options.tasks, 5),
        ("nothing to do", [], options.rounds, 1, 0.5),
    ):
        added = []
        for _ in range(rounds):
            without = doit(plain, "run", *ORACLE, *again).secs
            added.append((doit(large, "run", *ORACLE, *again, *flags).secs - without) / per)
        if any(row["result"] != "PASS" for row in last_rows(large)):
            sys.exit("A trial did not pass.")
        what = " ".join([f"added to {name}", *flags[2:]])
        report(f"{what}, s", spread(added), f"under {limit}", met=statistics.median(added) < limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("files", 20_000), ("commits", 50_000), ("tasks", 10), ("rounds", 9)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    print(load())
    with project(options.tasks) as plain, project(options.tasks) as large:
        make_repository(large, options)
        (large / "reader.yaml").write_text("extends: builtin\nreads: '**/AGENTS.md'\n")
        first = doit(large, "run", *ORACLE)
        images = [row["parts"]["image"] for row in last_rows(large)]
        try:
            report("the first run, with its images, s a task", f"{first.secs / options.tasks:.1f}")
            compare(plain, large, [], options)
            compare(plain, large, ["--agent", "reader.yaml", "--config", "."], options)
        finally:
            cli.start("rmi", "--no-prune", *images)


if __name__ == "__main__":
    main()
