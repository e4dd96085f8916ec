"""Refuses to mount what was built for a Mac, since the agent's container runs Linux."""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from panebench.agents.globs import EVERYTHING, Glob
from panebench.agents.harness import Harness, format_path
from panebench.agents.walk import Walk, real_prefix
from panebench.errors import UsageError
from panebench.host import system

# A Java class starts like a program for several architectures, but then has its version, which is higher.
_MACH_O = re.compile(rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x09]")
_LIBRARY_SUFFIXES = (".so", ".dylib", ".node")
_SHARED = ("/usr/bin/", "/bin/")
_UNUSED_ON_LINUX = ("fsevents.node",)


def check_no_mac_programs(mounts: Sequence[Path], harness: Harness) -> None:
    """On macOS, raise if a mount holds a virtual environment or compiled code that is only for macOS.

    The agent might start, and fail only once it loads that, which would be graded.
    """
    if not system.is_macos():
        return
    exclusions = next((glob.exclusions for glob in harness.globs), ())  # the first has every "!" pattern
    skipped = tuple(map(real_prefix, harness.skipped))
    for_macos, for_linux = [], set(_UNUSED_ON_LINUX)
    for mount in mounts:
        glob = Glob(str(mount), mount, mount, EVERYTHING, exclusions, is_mount=True)
        for path, entry in Walk(glob, skipped).entries.items():
            is_code = entry.is_file and (entry.stamp[0] & stat.S_IXUSR or path.endswith(_LIBRARY_SUFFIXES))
            # Such a link is a virtual environment's python. A container has its own /usr/bin and /bin.
            leads_out = entry.link and os.path.isfile(path) and not os.path.realpath(path).startswith(_SHARED)
            if is_code or leads_out:
                start = _read_start(path)
                if _MACH_O.match(start):
                    for_macos.append(path)
                elif start.startswith(b"\x7fELF"):  # a package may bring a build for each system
                    for_linux.add(os.path.basename(path))
    for path in for_macos:
        if os.path.basename(path) not in for_linux:
            raise UsageError(
                f"{format_path(path)} is for macOS, and is mounted into a container, which runs Linux. "
                'Install the agent\'s dependencies with "install", or build them for Linux. '
                'Leave what it does not use out of "harness", as with "!.venv" or "!node_modules".'
            )


def _read_start(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(8)
    return b""
