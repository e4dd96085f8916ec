"""Derives an image: an agent's or a task's `install` snippet runs once in a container, which we commit.

Not the engine's `build`: an interrupted build leaves a working container that bears no owner's label.
"""

import configparser
import json
import os
import re
import shlex
import shutil
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from panebench.errors import RigError
from panebench.host import ownership
from panebench.sandbox import cli, images
from panebench.sandbox.backend import backend
from panebench.sandbox.container import OWNER_LABEL, Container, new_name, remove
from panebench.sandbox.snippets import Snippet
from panebench.text import without_passwords

_LIMIT = 3600.0


def derive(tag: str, base_id: str, install: str, whose: str = "the profile's") -> None:
    """The tag appears only when the image is whole."""
    settings, defaults = host_settings(), images.image_config(base_id)
    container = Container(new_name())
    flags = [
        f"--name={container.name}",
        f"--label={OWNER_LABEL}={ownership.current_owner()}",
        *("--pull=never", "--log-driver=none", "--network=host", "--security-opt=label=disable"),
        # A commit keeps the container's environment. So the settings go to the snippet alone.
        *backend().own_proxy_flags(defaults.proxy_settings),
        *backend().uncapped_flags(),
        f"--tmpfs={FOLDER}:rw,exec",
        *backend().mount_flags([(str(source), target) for source, target in settings.mounts.items()], ()),
        *cli.limit_flags(),
    ]
    snippets = [
        Snippet("writing npm's settings", f"printf %s {shlex.quote(settings.npmrc)} > {FOLDER}/npmrc"),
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


FOLDER = "/run/panebench-install"  # in memory, so nothing in it reaches the image
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
# Only where packages come from. Where they go (`user`, `prefix`, `target`) is the snippet's business.
_PIP_PLACES = ("index-url", "extra-index-url", "find-links", "constraint", "cert", "client-cert")
_PIP_OTHERS = ("proxy", "trusted-host", "timeout", "default-timeout", "retries", "no-index")
_NPM = re.compile(
    r"(@[^:]+:)?registry|//.+|_auth\w*|(https-|no)?proxy|strict-ssl|ca(\[\]|file)?|cert|key|fetch-[\w-]+"
)


@dataclass(frozen=True)
class HostSettings:
    variables: Mapping[str, str]
    npmrc: str
    mounts: Mapping[Path, str]  # the files that the settings name, each with its place in the container


def host_settings() -> HostSettings:
    mounts: dict[Path, str] = {}
    env = os.environ
    variables = {name: env[name] for name in (*_PROXIES, *map(str.upper, _PROXIES)) if name in env}
    system = ssl.get_default_verify_paths().cafile or ""  # it may hold a company's own authority
    for name in _BUNDLES:
        if bundle := _carried(env.get(name) or system, mounts):
            variables[name] = bundle
    for name, value in _pip().items():
        if name in _PIP_PLACES:
            places = [value] if name.endswith("cert") else value.split()
            value = " ".join(filter(None, (_carried(place, mounts) for place in places)))
            if not value and name == "index-url":  # else pip would turn to the public index in silence
                raise RigError(f"pip's index-url, {places[0]}, does not exist. Mend your pip settings.")
        if value:
            variables[f"PIP_{name.upper().replace('-', '_')}"] = value
    npm = [(key, _carried(value, mounts) if key.endswith("file") else value) for key, value in _npm()]
    variables |= {
        "NPM_CONFIG_USERCONFIG": f"{FOLDER}/npmrc",
        # Caches and logs hold the addresses that were used.
        "NPM_CONFIG_CACHE": f"{FOLDER}/npm",
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "DEBIAN_FRONTEND": "noninteractive",
    }
    return HostSettings(variables, "".join(f"{key}={value}\n" for key, value in npm if value), mounts)


def _carried(place: str, mounts: dict[Path, str]) -> str:
    """A URL or path as the container will know it. Empty if it names a file that the host lacks too."""
    is_url = place.startswith("file:")
    if not place or ("://" in place and not is_url):
        return place
    path = Path(os.path.abspath(os.path.expanduser(unquote(urlsplit(place).path) if is_url else place)))
    if not path.exists():
        return ""
    # The pages of a local index link to files that lie beside it.
    source = path.parent if path.name == "simple" else path
    if ":" in str(source):
        raise RigError(f"your pip or npm settings name {source}, and a path with a colon cannot be mounted.")
    target = mounts.setdefault(source, f"{FOLDER}/{len(mounts)}{source.suffix}")
    inside = str(target / path.relative_to(source))
    return f"file://{quote(inside)}" if is_url else inside


def _pip() -> dict[str, str]:
    env, home = os.environ, Path.home()
    shared = (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    files = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    chosen = env.get("PIP_CONFIG_FILE", "")
    if os.path.exists(chosen):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    else:
        files += [
            home / ".pip/pip.conf",
            Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf"),
        ]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, encoding="utf-8")
    except (configparser.Error, UnicodeError):
        # The parser's own message would quote the line, which may hold a password.
        raise RigError(
            "pip's settings cannot be read. `pip config debug` shows which file to mend."
        ) from None
    given = [pair for name in ("global", "install") if name in parser for pair in parser.items(name)]
    given += [(name[4:], value) for name, value in env.items() if name.startswith("PIP_") and value]
    settings = {name.lower().replace("_", "-"): value.strip() for name, value in given}
    return {name: value for name, value in settings.items() if name in (*_PIP_PLACES, *_PIP_OTHERS)}


def _npm() -> list[tuple[str, str]]:
    """In rising order of precedence."""
    given = {
        name[11:].lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_")
    }
    prefix = Path(shutil.which("node") or "/usr/bin/node").resolve().parent.parent
    files = (
        "/etc/npmrc",
        given.get("globalconfig") or prefix / "etc/npmrc",
        given.get("userconfig") or Path.home() / ".npmrc",
    )
    pairs = []
    for file in files:
        if os.path.isfile(file) and os.access(file, os.R_OK):
            for line in Path(file).read_text(encoding="utf-8", errors="replace").splitlines():
                key, _, value = (part.strip() for part in line.partition("="))
                if _NPM.fullmatch(key):
                    value = re.sub(r"\$\{(\w+)\}", lambda match: os.environ.get(match[1], ""), value)
                    pairs.append((key, value.strip("\"'") if key.endswith("file") else value))
    return pairs + [(key, value) for key, value in given.items() if _NPM.fullmatch(key)]
