"""Makes the README's example: what `@` imports in a CLAUDE.md add to the tokens of real Claude Code.

    python -m benchmarks.acceptance.readme_example REPOSITORY [--folder FOLDER]

REPOSITORY is a local clone of python-humanize/humanize, which is only read. The tasks come from its history.
The model is scripted: on both sides it applies the real fix in one call, and counts a token for each 4 bytes.
So the sides differ only in what Claude Code sends.

It prints the output of each command, and writes docs/report.png. Exits 1 unless the verdict is worse.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

from benchmarks.scratch import CHECKOUT, measure
from tests.history_model import HistoryModel
from tests.reports.chromium import chromium
from tests.repository import Repository

COMMIT = "c3a124c"
INSTRUCTIONS = """\
# humanize

- The code is in src/humanize. Run `pytest` before you finish.
- Write docstrings in Google style.
"""
IMPORTS = """
See @README.md for an overview, and @pyproject.toml for the tools.
Follow @.github/CONTRIBUTING.md and @RELEASING.md when they apply.
"""
RUN = "doit run --agent claude-code --config main,. --decide --on pass,tokens"
WIDTH = 1100


def type_command(folder: Path, line: str, code: int = 0) -> None:
    print(f"$ {line}", flush=True)
    program, *arguments = shlex.split(line)
    ran = measure([str(Path(sys.executable).with_name(program)), *arguments], folder, codes=(code,))
    print(f"{ran.output}[{ran.secs:.0f} s]\n", flush=True)


def prepare(source: Path, folder: Path) -> None:
    """Make the tasks, commit the short instructions, and leave the imports in the working tree."""
    clone = Repository(folder)
    clone.git("fetch", "--quiet", "--tags", source, "HEAD")
    clone.git("checkout", "--quiet", "--force", "-B", "main", COMMIT)
    type_command(folder, "panebench init --suite none")
    type_command(folder, "panebench from-git --limit 8")
    clone.write({"CLAUDE.md": INSTRUCTIONS})
    clone.git("add", "CLAUDE.md")
    clone.git("commit", "--quiet", "--message", "Add instructions for Claude Code")
    clone.write({"CLAUDE.md": INSTRUCTIONS + IMPORTS})


def run(folder: Path) -> Path:
    """Run to the verdict, and return its HTML report."""
    with HistoryModel(folder) as model:  # without --model-id, its new port would make new keys
        type_command(folder, f"{RUN} -n 2 {shlex.join(model.flags)} --model-id scripted", code=1)
    record = max(folder.glob("results/run-*.json")).relative_to(folder)
    type_command(folder, f"panebench report {record} --html results/report.html")
    return folder / "results/report.html"


def photograph(report: Path) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(report.as_uri())
        last = page.locator(".side-files details").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"]}
        page.screenshot(path=CHECKOUT / "docs/report.png", full_page=True, clip=clip)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repository", type=Path, metavar="REPOSITORY")
    parser.add_argument("--folder", type=Path, help="Work here, so that a later call reuses the trials.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="panebench-benchmark-") as scratch:
        folder = (args.folder or Path(scratch)).resolve() / "humanize"
        prepare(args.repository.resolve(), folder)
        photograph(run(folder))


if __name__ == "__main__":
    main()
