"""Follows the manual's guides with panebench installed as a user installs it, and with real agents.

    python -m benchmarks.acceptance.guides wheel|git [GUIDE...]

It installs the checkout's last commit into a new virtual environment, and types each guide in an empty folder
outside the checkout. Only the model is scripted, and `tests/guides.py` says what each guide must lead to.
"""

import argparse
import subprocess
import tempfile
import time
import venv
from pathlib import Path

from benchmarks.scratch import CHECKOUT, report
from tests.guides import GUIDES, Reader


def install(source: str, folder: Path) -> Path:
    """Make a virtual environment that has panebench, and return the folder of its programs."""
    venv.create(folder / "venv", with_pip=True)
    pip, requirement = folder / "venv/bin/pip", f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        subprocess.check_call([pip, "wheel", "-q", "--no-deps", "-w", folder, requirement])
        requirement = str(next(folder.glob("*.whl")))
    subprocess.check_call([pip, "install", "-q", requirement])
    return pip.parent


def main() -> None:
    guides = {guide.__name__: guide for guide in GUIDES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=("wheel", "git"))
    parser.add_argument("names", nargs="*", metavar="GUIDE", help=f"Default: all of {', '.join(guides)}.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="panebench-guides-") as name:
        programs = install(args.source, Path(name))
        for guide in args.names or guides:
            start = time.monotonic()
            guides[guide](Reader(Path(name) / guide, programs, is_thorough=True))
            report(guide, f"as written, in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
