"""Derives an image: runs an agent's or a task's `install` snippet in a container, and commits that.

The snippet gets the host's settings for pip, npm, proxies and certificates, and the image keeps none of them.
We do not use the engine's `build`, since an interrupted one leaves a container with no owner's label.
"""

import configparser
import json
import os
import re
import shlex
import shutil
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from panebench.errors import RigError
from panebench.sandbox import cli, images
from panebench.sandbox.backend import backend
from panebench.sandbox.container import OWNER_LABEL, Container, Sandbox, common_flags, new_name, remove
from panebench.sandbox.mounts import SharedFolders
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.text import without_passwords

_TIMEOUT = 3600.0
_FOLDER = "/run/panebench-install"  # in memory, so nothing in it reaches the image
DOWNLOADS_VOLUME = "panebench-downloads"  # no image and no trial has it
_DOWNLOADS = "/run/panebench-downloads"
_CACHES = {
    name: f"{_DOWNLOADS}/{name.lower()}"
    for name in ("PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR", "NPM_CONFIG_CACHE", "YARN_CACHE_FOLDER")
}
_CACHES |= {"npm_config_store_dir": f"{_DOWNLOADS}/pnpm", "UV_LINK_MODE": "copy"}
_CACHE_WHEELS = Script(__file__, "cache_wheels.py")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
# Only where packages come from. Where they go (`user`, `prefix`, `target`) is the snippet's business.
_PIP_LOCATIONS = ("index-url", "extra-index-url", "find-links", "constraint", "cert", "client-cert")
_PIP_OTHERS = ("proxy", "trusted-host", "timeout", "default-timeout", "retries", "no-index")
_PIP_ON_MACOS = "Library/Application Support/pip/pip.conf"
_NPM = re.compile(
    r"(@[^:]+:)?registry|//.+|_auth\w*|(https-|no)?proxy|strict-ssl|ca(\[\]|file)?|cert|key|fetch-[\w-]+"
)
_NO_RELEASE = re.compile(r"No matching (?:version|distribution) found for (\S+(?:@|==)\S*\w)")  # npm and pip


class InstallFailed(RigError):
    """The snippet failed, and not the engine."""


@dataclass(frozen=True)
class Project:
    """The files that an `install` works on. Many commits install the same, so they share their downloads."""

    workdir: str
    before: Sequence[Snippet]  # they place the files
    after: Sequence[Snippet]


def derive(
    tag: str, base_id: str, install: str, whose: str = "the profile's", project: Project | None = None
) -> None:
    """Run `install` on the base image and tag the result. The tag appears only once the image is whole."""
    settings = host_settings()
    mounts = tuple((str(source), target) for source, target in settings.mounts.items())
    with SharedFolders() as folders:
        flags = backend().mount_flags(folders.provide(Sandbox(base_id, mounts=mounts)).mounts, ())
        flags += [f"--volume={DOWNLOADS_VOLUME}:{_DOWNLOADS}"] if project else []
        _install_and_commit(tag, base_id, _make_snippets(install, settings, project), flags, whose)


def _make_snippets(install: str, settings: "HostSettings", project: Project | None) -> list[Snippet]:
    """Return the snippets that hand the host's settings over, and run `install` with them."""
    npmrc = Snippet("writing npm's settings", f"printf %s {shlex.quote(settings.npmrc)} > {_FOLDER}/npmrc")
    if project:
        hook = Snippet(
            "sharing downloads", f"printf %s {shlex.quote(_CACHE_WHEELS.text)} > {_FOLDER}/sitecustomize.py"
        )
        text = f"export PYTHONPATH={_FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}; {install}"
        own = Snippet("install", text, _TIMEOUT, project.workdir, {**settings.variables, **_CACHES})
        return [npmrc, hook, *project.before, own, *project.after]
    variables = {**settings.variables, "PIP_NO_CACHE_DIR": "1"}
    return [npmrc, Snippet("install", install, _TIMEOUT, variables=variables)]


def _install_and_commit(
    tag: str, base_id: str, snippets: Sequence[Snippet], mount_flags: Sequence[str], whose: str
) -> None:
    """Run the snippets as root in a container on the engine's own network, and commit it."""
    config = images.image_config(base_id)
    container = Container(new_name())
    flags = [
        *common_flags(container.name),
        *("--network=host", "--security-opt=label=disable", f"--tmpfs={_FOLDER}:rw,exec"),
        # A commit keeps the container's environment, so the host's settings go to the snippet alone.
        *backend().image_proxy_flags(config.proxy_settings),
        *mount_flags,
    ]
    try:
        # With no entrypoint, since Docker's commit cannot take one away.
        command = ("--entrypoint=", base_id, "sh", "-c", "sleep 2147483647")
        cli.call("run", "-d", *flags, *command, _env=cli.environment(has_network=False))
        outcome = container.run(snippets, user="0")[-1]
        if not outcome.ok:
            lines = without_passwords("\n".join(outcome.explain().splitlines()[-25:]))
            ended = "failed" if outcome.status else f"did not finish in {_TIMEOUT:g} s"
            advice = "Mend it and run again."
            if missing := _NO_RELEASE.search(lines):
                advice = f"Your registry offers no {missing[1]}. Check the version, and run again."
            raise InstallFailed(f"{whose} {outcome.snippet.name} {ended}. {advice} Its last lines:\n{lines}")
        changes = (
            f"--change=LABEL {OWNER_LABEL}=none",  # a commit cannot drop a label
            f"--change=ENTRYPOINT {json.dumps(config.entrypoint)}",
        )
        cli.call("commit", *backend().commit_flags, *changes, container.name, tag, timeout=_TIMEOUT)
    finally:
        container.close()
        remove([container.name])


@dataclass(frozen=True)
class HostSettings:
    variables: Mapping[str, str]
    npmrc: str
    mounts: Mapping[Path, str]  # the files that the settings name, each with its path in the container


def host_settings() -> HostSettings:
    """Read the host's settings for downloaders, and rewrite the paths in them for a container."""
    mounts: dict[Path, str] = {}
    env = os.environ
    variables = {name: env[name] for name in (*_PROXIES, *map(str.upper, _PROXIES)) if name in env}
    system_bundle = ssl.get_default_verify_paths().cafile or ""  # it may hold a company's own authority
    for name in _BUNDLES:
        if bundle := _add_mount(env.get(name) or system_bundle, mounts):
            variables[name] = bundle
    for name, value in _read_pip_settings().items():
        if name in _PIP_LOCATIONS:
            locations = [value] if name.endswith("cert") else value.split()
            value = " ".join(filter(None, (_add_mount(location, mounts) for location in locations)))
            if not value and name == "index-url":  # else pip would silently turn to the public index
                raise RigError(f"pip's index-url, {locations[0]}, does not exist. Mend your pip settings.")
        if value:
            variables[f"PIP_{name.upper().replace('-', '_')}"] = value
    npm = [
        (key, _add_mount(text, mounts) if key.endswith("file") else text)
        for key, text in _read_npm_settings()
    ]
    variables |= {
        "NPM_CONFIG_USERCONFIG": f"{_FOLDER}/npmrc",
        # Caches and logs hold the addresses that were used.
        "NPM_CONFIG_CACHE": f"{_FOLDER}/npm",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "DEBIAN_FRONTEND": "noninteractive",
    }
    return HostSettings(variables, "".join(f"{key}={value}\n" for key, value in npm if value), mounts)


def _add_mount(location: str, mounts: dict[Path, str]) -> str:
    """Add a local path or file: URL to `mounts`, and return it as the container will see it.

    Any other URL is returned as it is, and a path that does not exist gives "".
    """
    is_url = location.startswith("file:")
    if not location or ("://" in location and not is_url):
        return location
    path = Path(os.path.abspath(os.path.expanduser(unquote(urlsplit(location).path) if is_url else location)))
    if not path.exists():
        return ""
    # The pages of a local index link to files that lie beside it.
    source = path.parent if path.name == "simple" else path
    if ":" in str(source):
        raise RigError(f"your pip or npm settings name {source}, and a path with a colon cannot be mounted.")
    target = mounts.setdefault(source, f"{_FOLDER}/host/{len(mounts)}{source.suffix}")
    inside = str(target / path.relative_to(source))
    return f"file://{quote(inside)}" if is_url else inside


def _read_pip_settings() -> dict[str, str]:
    """Return the settings on downloading that pip would take from its files and its variables."""
    env = os.environ
    shared = (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    files = [*(Path(folder, "pip/pip.conf") for folder in shared), Path("/etc/pip.conf")]
    files.append(Path("/", _PIP_ON_MACOS))
    chosen = env.get("PIP_CONFIG_FILE", "")
    if os.path.exists(chosen):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    else:
        config_home = env.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        files += [
            Path.home() / ".pip/pip.conf",
            Path(config_home, "pip/pip.conf"),
            Path.home() / _PIP_ON_MACOS,
        ]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, encoding="utf-8")
    except (configparser.Error, UnicodeError):  # its message would quote the line, which may hold a password
        advice = "`pip config debug` shows which file to mend."
        raise RigError(f"pip's settings cannot be read. {advice}") from None
    given = [pair for name in ("global", "install") if name in parser for pair in parser.items(name)]
    given += [(name[4:], value) for name, value in env.items() if name.startswith("PIP_") and value]
    settings = {name.lower().replace("_", "-"): value.strip() for name, value in given}
    return {name: value for name, value in settings.items() if name in (*_PIP_LOCATIONS, *_PIP_OTHERS)}


def _read_npm_settings() -> list[tuple[str, str]]:
    """Return npm's settings on downloading, from its files and its variables. A later one wins."""
    given = {
        name[11:].lower().replace("_", "-"): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_")
    }
    prefix = Path(shutil.which("node") or "/usr/bin/node").resolve().parent.parent
    global_file = given.get("globalconfig") or prefix / "etc/npmrc"
    pairs = []
    for file in ("/etc/npmrc", global_file, given.get("userconfig") or Path.home() / ".npmrc"):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            for line in Path(file).read_text(encoding="utf-8", errors="replace").splitlines():
                key, _, value = (part.strip() for part in line.partition("="))
                value = re.sub(r"\$\{(\w+)\}", lambda match: os.environ.get(match[1], ""), value)
                pairs.append((key, value.strip("\"'") if key.endswith("file") else value))
    return [(key, value) for key, value in (*pairs, *given.items()) if _NPM.fullmatch(key)]
