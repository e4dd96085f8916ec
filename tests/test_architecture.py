"""The architecture page is true of the code."""

import re
import sys
import traceback
from pathlib import Path

import panebench
from tests.project import CHECKOUT, task

PACKAGE = Path(panebench.__file__).parent
PAGE = (CHECKOUT / "docs/architecture.md").read_text()
TRIAL_PATH = re.findall(r"^\| \d+ \| `(.*?)`", PAGE, re.MULTILINE)
NOT_DEFINITIONS = {"task_dep", "create_after", "is_cut_off"}  # two of doit's, and a parameter


def test_each_file_and_each_python_name_on_the_page_exists():
    paths = set(re.findall(r"`(\w+/[\w/]*(?:\.(?:py|js|yaml))?)`", PAGE)) - {"lib/panebench/"}
    assert len(paths) > 50
    assert [path for path in paths if not (PACKAGE / path).exists()] == []
    source = "\n".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    defined = set(re.findall(r"^(?: *def | *class |(?=\w+[: ].*=))(\w+)", source, re.MULTILINE))
    names = re.findall(r"`([A-Z][a-z]\w+(?:\.\w+)?|_?[a-zA-Z]+_\w+)`", PAGE)
    assert {part for name in names for part in name.split(".")} - defined == NOT_DEFINITIONS


def test_while_a_trial_runs_only_modules_of_its_listed_path_are_on_the_stacks(project):
    active = set()

    def note_stacks(trial):
        for frame in sys._current_frames().values():
            files = [Path(entry.filename) for entry in traceback.extract_stack(frame)]
            ours = {str(file.relative_to(PACKAGE)) for file in files if file.is_relative_to(PACKAGE)}
            if "run/runner.py" in ours:
                active.update(ours)
        return "PASS"

    project.spec(task())
    project.outcomes = note_stacks
    assert project("run", "--model", "oracle", program="panebench").results == {"one": "PASS"}
    assert len(TRIAL_PATH) <= 12
    assert "trials/launcher.py" in active
    assert active - {"__main__.py"} <= set(TRIAL_PATH)
