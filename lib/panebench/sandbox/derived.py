"""Derives an image: an agent's or a task's `install` snippet runs once in a container, which we commit.

Not the engine's `build`: an interrupted build leaves a working container that bears no owner's label.
"""

import json
from shlex import quote

from panebench.errors import RigError
from panebench.host import ownership
from panebench.sandbox import cli, images
from panebench.sandbox.backend import backend
from panebench.sandbox.container import OWNER_LABEL, Container, new_name, remove
from panebench.sandbox.host_settings import FOLDER, host_settings
from panebench.sandbox.snippets import Snippet
from panebench.text import without_passwords

_LIMIT = 3600.0


def derive(tag: str, base_id: str, install: str, whose: str = "the profile's") -> None:
    """The tag appears only when the image is whole."""
    settings, defaults = host_settings(), images.defaults(base_id)
    container = Container(new_name())
    flags = [
        f"--name={container.name}",
        f"--label={OWNER_LABEL}={ownership.me()}",
        *("--pull=never", "--log-driver=none", "--network=host", "--security-opt=label=disable"),
        # A commit keeps the container's environment. So the settings go to the snippet alone.
        *backend().own_proxy_flags(defaults.proxy_settings),
        *backend().uncapped_flags(),
        f"--tmpfs={FOLDER}:rw,exec",
        *backend().mount_flags([(str(source), target) for source, target in settings.mounts.items()], ()),
        *cli.limit_flags(),
    ]
    snippets = [
        Snippet("writing npm's settings", f"printf %s {quote(settings.npmrc)} > {FOLDER}/npmrc"),
        Snippet("install", install, _LIMIT, variables=settings.variables),
    ]
    try:
        # With no entrypoint, since Docker's commit cannot take one away.
        command = ("--entrypoint=", base_id, "sh", "-c", "sleep 2147483647")
        cli.call("run", "-d", *flags, *command, _env=cli.environment(has_network=False))
        outcome = container.run(snippets, user="0")[-1]
        if not outcome.ok:
            last = "\n".join(outcome.explain().splitlines()[-25:])
            said = without_passwords(last)
            ended = "failed" if outcome.status else f"did not finish in {_LIMIT:g} s"
            raise RigError(f"{whose} install {ended}. Mend it and run again. Its last lines:\n{said}")
        changes = (
            f"--change=LABEL {OWNER_LABEL}=none",  # a commit cannot drop a label
            f"--change=ENTRYPOINT {json.dumps(defaults.entrypoint)}",
        )
        cli.call("commit", *backend().COMMIT, *changes, container.name, tag, timeout=_LIMIT)
    finally:
        remove([container.name])
