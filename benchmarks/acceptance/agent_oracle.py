"""Checks that the oracle passes tasks through each third-party agent, really installed.

    python -m benchmarks.acceptance.agent_oracle [--agent NAME]... [--only ID,..] [-n N] [--folder DIR]

The six tasks are two of the core suite, a conversation with an `answer`, a fix from a repository's commit,
one with a step of 125 s and then a here-document of 1 MB, and one with `approve`. The last is SKIP for an
agent that never asks. No Harbor task is among them.

Results are kept in the folder, so a second call does only what is missing. Exits 1 if a task is not passed.
"""

import argparse
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

from benchmarks.acceptance.agents import CAP
from benchmarks.scratch import CHECKOUT, last_rows, measure
from tests.agents.dialects import AGENTS

ONLY = "git-easy,code-easy,question-before-fix,fix,long,asking"
LARGE = "cat > large.txt <<'END'\n" + "$(not run) `nor this`\n" * 50_000 + "END\n"
COMMITS = [{"sum.sh": "echo $(($1 - $2))"}, {"sum.sh": "echo $(($1 + $2))", "test_sum.sh": "sh sum.sh 2 3"}]
TASKS = [
    {
        "id": "fix",
        "repo": {"path": "..", "fix": "HEAD"},
        "prompt": "sum.sh subtracts.",
        "verify": [{"run": "sh test_sum.sh", "equals": "5"}],
    },
    {  # The first step outlasts most agents' limit for a command, and would end a persistent shell.
        "id": "long",
        "steps": [
            {"prompt": "Take your time.", "solution": "sleep 125; echo 1 >> log; cd /; exit 3"},
            {"prompt": "Write a large file.", "solution": f"{LARGE}echo 2 >> log"},
        ],
        "verify": [{"file": "log", "equals": "1\n2"}, {"run": "wc -l < large.txt", "equals": "50000"}],
    },
    {
        "id": "asking",
        "prompt": "Make a file.",
        "approve": False,
        "solution": "touch a",
        "verify": "test -f a",
    },
]


def make_project(folder: Path) -> None:
    """Make a repository with the shipped specs and ours, whose last commit fixes a bug."""
    shutil.copytree(CHECKOUT / "specs", folder / "specs", dirs_exist_ok=True)
    (folder / "specs/own.yaml").write_text(json.dumps({"tasks": TASKS}))
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for files in () if (folder / ".git").exists() else COMMITS:
        for name, text in files.items():
            (folder / name).write_text(f"{text}\n")
        for command in (["init"], ["add", *files], ["commit", "-m", "Sum"]):
            measure([*git, *command], folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("--only", default=ONLY, help="the tasks")
    parser.add_argument("-n", default="2", help="trials at once")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "results/agent-oracle")
    options = parser.parse_args()
    make_project(options.folder)
    run = [sys.executable, "-P", "-m", "panebench", "run", "--model", "oracle", "--timeout", str(CAP), "-c"]
    run += ["--suite", "specs,specs/conversation", "--only", options.only, "-n", options.n]
    wrong = []
    for agent in options.agent or AGENTS:
        measure([*run, "--agent", agent], options.folder, codes=(0, 1, 2))
        rows = last_rows(options.folder)
        print(f"{agent}: {dict(Counter(row['result'] for row in rows))}", flush=True)
        wrong += (failed := [row for row in rows if row["result"] not in ("PASS", "SKIP")])
        for row in failed:
            print(f"  {row['id']}: {row['reason'] or row['verify_out']}", flush=True)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
