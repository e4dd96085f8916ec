"""The snippet that looks at what a check is about, and the reading of what it prints."""

import posixpath
import re
import secrets

from panebench.script import Script
from panebench.specs.steps import Check

MOST_TEXT = 4 * 2**20  # of a file or an output that is compared
MOST_FILE = 2**30
MOST_OUTPUT = 32 * 2**20  # of a probe, in all
_MARK = secrets.token_hex(16)
_FILE = Script(__file__, "tools.sh", "file.sh")
_ABSENT = Script(__file__, "tools.sh", "absent.sh")
_LISTING = Script(__file__, "tools.sh", "listing.sh")
_OUTPUT = Script(__file__, "tools.sh", "output.sh")
NEEDING = Script(__file__, "tools.sh", "needing.sh")
_PARTS = re.compile(rf"(.*?){_MARK}(.*){_MARK}(?:(\d+);)?(.*)", re.DOTALL)


def probe(check: Check, workdir: str) -> str:
    """It exits 0 unless the check has failed. The host may still find that it has."""
    if check.file:
        wanted = "a folder" if check.file.endswith("/") else "a file"
        most = MOST_TEXT if check.compares else MOST_FILE
        place = located(check.file, workdir)
        return _FILE.given(_MARK, place, wanted, most, str(check.executable), str(check.compares))
    if check.absent:
        return _ABSENT.given(_MARK, located(check.absent, workdir))
    if check.unchanged:
        return _LISTING.given(_MARK, located(check.unchanged, workdir), MOST_FILE)
    if check.run and check.compares:
        return _OUTPUT.given(_MARK, f"{check.run}\n", MOST_TEXT + len(_MARK) + 1)
    return check.run or ":"


def tools_for(check: Check) -> list[str]:
    """The programs that its probe calls."""
    if check.unchanged:
        return ["find", "readlink", "sha256sum", "stat"]
    return ["stat"] * bool(check.file) + ["head", "tr"] * check.compares


def located(path: str, workdir: str) -> str:
    whole = path if path.partition("/")[0] == "~" else posixpath.join(workdir, path)
    return re.sub(r"(/\.?)+$", "", whole) or "/"


def seen(output: str) -> str | None:
    """What a probe put between its marks."""
    return parts[2] if (parts := _PARTS.fullmatch(output)) else None


def marked(output: str) -> list[str]:
    """What a probe put between each pair of marks, as far as it got."""
    return output.split(_MARK)[1:-1:2]


def status_and_errors(output: str) -> tuple[int | None, str]:
    """Of a snippet whose output is compared. No status: that output was too long."""
    if (parts := _PARTS.fullmatch(output)) and parts[3]:
        return int(parts[3]), parts[1] + parts[4]
    return None, output.partition(_MARK)[0]


def unmarked(output: str) -> str:
    return output.replace(_MARK, "")
