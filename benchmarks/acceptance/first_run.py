"""Runs `./run`, or with `-- test` the tests, on a machine with nothing set up.

    python -m benchmarks.acceptance.first_run [--env NAME=VALUE]... [-- FLAGS OF ./run]

The machine is a privileged container of the sandbox image, with the host's network: it has Python and git,
and no venv, podman, tmux, Ollama or model. It gets the checkout's last commit. Exits 1 if `./run` fails, or
prints 40 lines or more before its table.
"""

import argparse
import subprocess
import sys

from benchmarks.scratch import CHECKOUT, report
from panebench.host import ownership
from panebench.sandbox import cli
from panebench.sandbox.backend import backend
from panebench.sandbox.container import OWNER_LABEL, new_name, remove
from panebench.sandbox.derived import host_settings
from panebench.sandbox.images import DEFAULT_IMAGE

MOST = 40
INSIDE = 'mkdir /checkout; cd /checkout; tar -x; ./run "$@" </dev/null 2>&1'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("flags", nargs="*")
    given, settings, name = parser.parse_args(), host_settings(), new_name()
    variables = [*(f"{name}={value}" for name, value in settings.variables.items()), *given.env]
    command = [
        *(*cli.command_line(), "run", "-i", f"--name={name}", "--privileged", "--network=host"),
        f"--label={OWNER_LABEL}={ownership.current_owner()}",
        "--volume=/var/lib/containers",  # an overlay cannot lie on an overlay
        *cli.limit_flags(),
        *backend().mount_flags([(str(source), target) for source, target in settings.mounts.items()], ()),
        *(f"--env={variable}" for variable in variables),
        *(DEFAULT_IMAGE, "sh", "-c", INSIDE, "sh", *given.flags),
    ]
    archive = subprocess.check_output(["git", "archive", "HEAD"], cwd=CHECKOUT)
    try:
        ran = subprocess.run(command, input=archive, stdout=subprocess.PIPE)
    finally:
        remove([name])
    lines = ran.stdout.decode().splitlines()
    print("\n".join(lines), end="\n\n")
    if ran.returncode or given.flags[:1] == ["test"]:
        sys.exit(f"./run exited with {ran.returncode}." if ran.returncode else 0)
    before = next((at for at, line in enumerate(lines) if line.split()[:2] == ["task", "tier"]), None)
    if before is None:
        sys.exit("It printed no table.")
    report("lines before the table", str(before), f"under {MOST}", met=before < MOST)
    sys.exit(before >= MOST)


if __name__ == "__main__":
    main()
