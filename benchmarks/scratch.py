"""A throwaway project, and commands measured from outside."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from panebench.sandbox import cli

CHECKOUT = Path(__file__).resolve().parent.parent
DOIT = str(Path(sys.executable).parent / "doit")
# Without bytecode every start would compile, which an installed program does not.
_LEFT_OUT = ("PANEBENCH", "OPENAI", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Measured:
    secs: float
    cpu: float  # user and system, with the children that it waited for
    peak_mb: float  # of its largest process
    output: str
    code: int


def measure(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str] = {},
    watch: Callable[[int], None] | None = None,
    codes: Sequence[int] = (0,),
) -> Measured:
    """`watch` is given the pid, twice a second."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_OUT)}
    with tempfile.TemporaryFile() as output:
        start = time.monotonic()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=inherited | dict(env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG if watch else 0))[0]:
            watch(process.pid)
            time.sleep(0.5)
        secs = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        text = output.read().decode(errors="replace")
    if process.returncode not in codes:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}:\n{text[-3000:]}")
    return Measured(
        secs, ended[2].ru_utime + ended[2].ru_stime, ended[2].ru_maxrss / 1024, text, process.returncode
    )


def is_solved(number: int) -> bool:
    """In a mixed suite every fourth task is left undone, so that a wrong grade of either kind would show."""
    return number % 4 != 3


@contextmanager
def project(count: int, *, mixed: bool = False, setup: str = "") -> Iterator[Path]:
    """With so many trivial tasks, each with texts of its own. With none, it has the core suite."""
    with tempfile.TemporaryDirectory(prefix="panebench-benchmark-") as name:
        folder = Path(name)
        for file in ("dodo.py", "doit.cfg"):
            shutil.copy(CHECKOUT / file, folder)
        (folder / "specs").mkdir()
        lines = ["tasks:"]
        for number in range(count):
            command = f"touch {'done' if is_solved(number) or not mixed else 'other'}-{number}"
            lines += [f"  - id: t{number}", f"    prompt: {command}", f"    solution: {command}"]
            lines += [f"    verify: test -f done-{number}", *[f"    setup: {setup}"] * bool(setup)]
        if count:
            (folder / "specs/trivial.yaml").write_text("\n".join(lines) + "\n")
        for file in () if count else CHECKOUT.glob("specs/*.yaml"):
            shutil.copy(file, folder / "specs")
        yield folder


def doit(folder: Path, *arguments: object, **options: Any) -> Measured:
    return measure([DOIT, *map(str, arguments)], folder, **options)


def podman_settings(folder: Path) -> dict[str, str]:
    """Variables that give another tool's podman the limits and the runtime that our calls have."""
    limits = [flag.removeprefix("--ulimit=") for flag in cli.limit_flags()]
    runtime = '[engine]\nruntime = "runc"\n' * cli.needs_runc()
    (folder / "containers.conf").write_text(
        f"[containers]\ndefault_ulimits = {json.dumps(limits)}\n{runtime}"
    )
    return {"CONTAINERS_CONF": str(folder / "containers.conf")}


def last_rows(folder: Path) -> list[dict]:
    return json.loads(max(folder.glob("results/run-*.json")).read_text())["rows"]


def wrong_grades(folder: Path, count: int, *, mixed: bool = False) -> int:
    found = {row["id"]: row["result"] for row in last_rows(folder)}
    return sum(found.get(f"t{n}") != ("PASS" if is_solved(n) or not mixed else "FAIL") for n in range(count))


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, then the least and the most."""
    middle = f"{statistics.median(values):.{digits}f}"
    return f"{middle} ({min(values):.{digits}f} to {max(values):.{digits}f})" if len(values) > 1 else middle


def report(what: str, figure: str, target: str = "", *, met: bool = True) -> None:
    print(
        f"{what:<50} {figure:<30} {f'{target}: ' + ('met' if met else 'MISSED') if target else ''}",
        flush=True,
    )


def load() -> str:
    return f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} before the start"
