"""Times `list` and `--dry-run` on a large set of Harbor folders, one of them broken.

    python -m benchmarks.speed.harbor_set [TASKS] [REPEATS]

Half of the tasks name an image of their own, and half have a Dockerfile. Each has 20 kB of tests, and every
hundredth 20 MB. Exits 1 if a target is missed.
"""

import statistics
import sys
from pathlib import Path

from benchmarks.scratch import doit, load, project, report, spread
from panebench.sandbox.images import DEFAULT_IMAGE

SECONDS, MEGABYTES = 5, 400
CONFIG = """version = "1.0"

[metadata]
author_name = "Someone"
difficulty = "medium"
category = "software-engineering"
tags = ["coding", "file-operations"]

[verifier]
timeout_sec = 900.0

[agent]
timeout_sec = 900.0

[environment]
build_timeout_sec = 600.0
cpus = 1
memory = "2G"
storage = "10G"
"""


def write_task(folder: Path, number: int) -> None:
    files = {
        "task.toml": CONFIG + f'docker_image = "example/task-{number}:1"\n' * (number % 2),
        "instruction.md": f"Mend program {number}.\n" + "It must do this, and not that. " * 50,
        "environment/Dockerfile": f"FROM {DEFAULT_IMAGE}\nCOPY program.py /app/\n",
        "environment/program.py": f"print({number})\n" * 200,
        "solution/solve.sh": f"echo {number} > /app/answer\n" * 100,
        "tests/test.sh": "echo 0 > /logs/verifier/reward.txt\n",
        "tests/test_outputs.py": f"# {number:07}\n" * (2000 if number % 100 else 2_000_000),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def main(count: int = 3000, repeats: int = 3) -> int:
    print(load())
    missed = False
    with project(1) as folder:
        for number in range(count):
            write_task(folder / f"set/task-{number}", number)
        (folder / "set/task-1/task.toml").write_text("[environment\n")
        commands = {
            "list": (["list"], "(broken)"),
            "--dry-run": (["run", "--model", "oracle", "--dry-run"], f"{count} of {count} trials would run"),
        }
        for name, (words, expected) in commands.items():
            runs = [doit(folder, *words, "--suite", "set") for _ in range(repeats)]
            if not all(expected in run.output for run in runs):
                sys.exit(f"{name} did not say {expected}:\n{runs[0].output[-2000:]}")
            secs, peak = [run.secs for run in runs], max(run.peak_mb for run in runs)
            is_fast, is_small = statistics.median(secs) < SECONDS, peak < MEGABYTES
            report(f"{name}, {count} Harbor tasks: seconds", spread(secs), f"under {SECONDS}", met=is_fast)
            report("  CPU seconds", spread([run.cpu for run in runs]))
            report("  MB", f"{peak:.0f}", f"under {MEGABYTES}", met=is_small)
            missed |= not (is_fast and is_small)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
