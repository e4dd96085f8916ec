"""conda-forge's builds of programs, kept in the user's cache. As a program it installs one: FOLDER SPEC."""

import asyncio
import os
import subprocess
import sys

from platformdirs import user_cache_path
from rattler import VirtualPackage, install, solve

from panebench.host.locks import locked


def provide(program, version):
    """Return a folder for PATH with only that program. With no version, the newest is looked up."""
    home = user_cache_path("panebench-tests", ensure_exists=True) / f"{program}-{version or 'newest'}"
    link = home / "path" / program
    with locked(home.with_name(f"{home.name}.lock")):
        if not (version and link.exists()):
            spec = f"{program} ={version}" if version else program
            subprocess.run([sys.executable, "-P", __file__, home / "prefix", spec], check=True)
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(home / "prefix/bin" / program)
    return link.parent


def actionlint():
    return provide("actionlint", "1.7") / "actionlint"


def biome():
    return provide("biome", "2.4.10") / "biome"


async def _install(prefix, spec):
    records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
