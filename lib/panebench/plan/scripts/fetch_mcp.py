"""Installs what MCP servers would fetch, and writes an `npx` and a `uvx` that start it with no network.

It runs in an image that has npm and uv.
Arguments: FOLDER, the text of mcp_launcher.sh, and each `_Fetch` as JSON.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from shlex import quote

FOLDER = Path(sys.argv[1])
LAUNCHERS = FOLDER / "launchers"
Options = list[list[str]]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def values_of(options: Options, *names: str) -> list[str]:
    return [value for name, value in options if name in names]


def fetch_from_npm(folder: Path, word: str, options: Options) -> Path:
    """Install the packages of an npx command, and return the program that npx would run."""
    packages = values_of(options, "-p", "--package")
    flags = [f"--registry={url}" for url in values_of(options, "--registry")]
    run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *flags, "--", *(packages or [word]))
    for lock in ("package-lock.json", "node_modules/.package-lock.json"):  # they hold the registry's address
        (folder / lock).unlink(missing_ok=True)
    node = FOLDER / "node/node"
    if not node.exists():
        node.parent.mkdir()
        shutil.copy2(shutil.which("node") or "node", node)
    if not packages:
        (name,) = json.loads((folder / "package.json").read_bytes())["dependencies"]
        programs = json.loads((folder / "node_modules" / name / "package.json").read_bytes()).get("bin")
        # The only program of the package, or else the one with its name.
        is_only = isinstance(programs, dict) and len(set(programs.values())) == 1
        word = os.path.basename(next(iter(programs)) if is_only else name)
    return node if word == "node" else folder / "node_modules/.bin" / word


def fetch_from_pypi(folder: Path, word: str, options: Options) -> Path:
    """Install the packages of a uvx command in a virtual environment, and return its program."""
    program = re.split(r"[^\w.-]", word)[0]
    main = values_of(options, "--from") or ([] if program == "python" else [word])
    wanted = [re.sub(r"@(?=\d)", "==", package.removesuffix("@latest")) for package in main]
    for listed in values_of(options, "-w", "--with"):
        wanted += re.split(r",(?= ?\w)(?![^[]*])", listed)  # not in a[b,c], nor in a>1,<2
    python = [f"--python={version}" for version in values_of(options, "-p", "--python")]
    others = [pair for pair in options if pair[0] not in ("--from", "-w", "--with", "-p", "--python")]
    flags = ["--compile-bytecode", "--link-mode=copy", *(word for pair in others for word in pair)]
    run("uv", "venv", "--quiet", "--no-project", *python, folder)
    run("uv", "pip", "install", "--quiet", "--python", folder, *flags, "--", *wanted)
    return folder / "bin" / program


def launch_line(launcher: str, words: list[str], program: Path) -> str:
    """Return the shell line that runs the program, if the launcher's arguments start with these words."""
    tests = [f'[ "${{{number}-}}" = {quote(word)} ]' for number, word in enumerate(words, 1)]
    path = str(program.parent)
    if launcher == "npx":
        tests.append(f"! is_installed {quote(words[-1])}")
        path += f":{FOLDER}/node"
    start = f'shift {len(words)} && PATH={quote(path)}:$PATH exec {quote(str(program))} "$@"'
    return " && ".join([*tests, start])


def main() -> None:
    os.environ |= {"UV_PYTHON_INSTALL_DIR": str(FOLDER / "python"), "UV_NO_CACHE": "1"}
    for name in ("INDEX_URL", "EXTRA_INDEX_URL"):  # the host's, which uv does not read under pip's names
        if value := os.environ.get(f"PIP_{name}"):
            os.environ[f"UV_{name}"] = value
    LAUNCHERS.mkdir(parents=True)
    lines: dict[str, list[str]] = {}
    for number, (launcher, words, options) in enumerate(map(json.loads, sys.argv[3:])):
        fetch = fetch_from_npm if launcher == "npx" else fetch_from_pypi
        command = " ".join([launcher, *words])
        try:
            program = fetch(FOLDER / str(number), words[-1], options)
        except subprocess.CalledProcessError:
            sys.exit(f"What `{command}` needs could not be fetched.")
        if not program.exists():
            sys.exit(f"What `{command}` fetches has no program {program.name}.")
        lines.setdefault(launcher, []).append(launch_line(launcher, words, program))
    for launcher, own in lines.items():
        (LAUNCHERS / launcher).write_text(sys.argv[2].replace(": SERVERS", "\n".join(own)))
        (LAUNCHERS / launcher).chmod(0o755)


if __name__ == "__main__":
    main()
