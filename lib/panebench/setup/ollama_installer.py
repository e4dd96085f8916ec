"""A program that installs conda-forge's CPU build of Ollama into the folder that it is given."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def _install_into(prefix: str) -> None:
    records = await solve(["conda-forge"], ["ollama * cpu*"], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install_into(sys.argv[1]))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down
