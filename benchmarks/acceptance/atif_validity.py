"""Has Harbor's own validator judge what `show --atif` prints.

    python -m benchmarks.acceptance.atif_validity

It runs a trial in each model API and one that is an ERROR, and takes each trial of the first release's store.
`harbor` must be on PATH, from a virtual environment of its own. Exits 1 if a trajectory is refused.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from panebench.results.store import Store
from tests.every_api import run_every_api
from tests.project import Project, task
from tests.released.release import FORMAT1


def is_valid(python: Path, trajectory: Path) -> tuple[bool, str]:
    ran = subprocess.run(
        [python, "-m", "harbor.utils.trajectory_validator", trajectory], capture_output=True, text=True
    )
    return ran.returncode == 0, ran.stderr


def main() -> int:
    if not (harbor := shutil.which("harbor")):
        sys.exit("harbor is not on PATH. Install it: python3.12 -m venv DIR && DIR/bin/pip install harbor")
    python, refused = Path(harbor).resolve().with_name("python"), 0
    with tempfile.TemporaryDirectory(prefix="panebench-atif-") as name:
        project = Project(Path(name))
        cases = {row["id"]: [row["trial"]] for row in run_every_api(project).rows}
        project.spec(task("error", setup="false"))
        cases["ERROR"] = [project("run", "error", "--model", "oracle").rows[0]["trial"]]
        old = FORMAT1 / "results"
        cases |= {f"format 1, {row.trial}": [row.trial, "--results", old] for row in Store(old).every_row()}
        for case, words in cases.items():
            shown = project("show", "--atif", *words)
            valid, said = is_valid(python, project.write("trajectory.json", shown.out))
            print(f"{case:<40}{'accepted' if valid else 'REFUSED'}\n{shown.err}{said}", end="", flush=True)
            refused += not valid
        if is_valid(
            python, project.write("trajectory.json", shown.out.replace('"step_id": 1', '"step_id": 7'))
        )[0]:
            sys.exit("The validator accepts a wrong step_id, so its word proves nothing.")
    print(f"{len(cases) - refused} of {len(cases)} accepted.")
    return int(refused > 0)


if __name__ == "__main__":
    sys.exit(main())
