"""The ways in which an agent at a revision could run other files than the revision's."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from itertools import chain
from pathlib import Path
from shlex import quote
from urllib.parse import unquote, urlsplit

from panebench.agents.command_files import Python, programs_in
from panebench.agents.git import real
from panebench.agents.harness import Harness
from panebench.agents.implied_files import named_files
from panebench.agents.profile import Profile
from panebench.agents.profile_files import Merged, ProfileFile
from panebench.agents.revisions import PACKAGE, Checkout, Mounts
from panebench.errors import UsageError
from panebench.host import keys
from panebench.specs.fields import fill
from panebench.specs.files import sources_of

_FULL_PATH = re.compile(r"""(?<![\w.}/~-])~?/[^\s"'=:;,&|<>()]*""")
_VARIABLE = re.compile(r"\$\{?(?!(?:PATH|PWD)\b)(\w+)\}?")
_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB")
_SHARED_INSTALL = re.compile(
    r"(?<![\w/])(?:(?:pip[\d.]*|pipx|uv tool|cargo) install\b.* [\"']?(?:-e|--editable|\.|\{\{ ?here ?\}\})"
    r"|npm (?:link|i(?:nstall)? (?:-g|--global) \.))"
)
_OWN_PREFIX = re.compile(r"env\b|/bin/|activate|--target|--prefix|--root| -t ")
_USE_HERE = "Use a relative path, or {{here}}."


def check_revision(
    checkout: Checkout, merged: Merged, files: Sequence[ProfileFile], mounts: Sequence[Path], harness: Harness
) -> None:
    if not merged.profile.command:
        raise UsageError('it has no "command", and a live agent runs the files that it was started with.')
    read = [file.document.path for file in files]
    for cause in chain(
        _by_path(checkout, merged.profile, read, mounts, harness),
        _by_text(checkout, merged),
        _by_build(checkout, merged, mounts),
        _by_search(checkout, merged),
        _by_programs(checkout, merged, harness),
        _needed_holes(checkout, merged.profile, mounts, harness),
    ):
        raise UsageError(cause)


def check_self_contained(checkout: Checkout, harness: Harness) -> None:
    """A worker gets none of the links by which a checkout reaches what lies around the repository."""
    for path in harness.files:
        if not (path.is_relative_to(checkout.twin(checkout.top)) or path.is_relative_to(PACKAGE)):
            raise UsageError(
                f"{checkout.file}@{checkout.revision}: a worker would not find {checkout.original(path)}, "
                f"since that path is not under {checkout.top}. Run it without --cluster."
            )


def absences(
    checkout: Checkout, profile: Profile, places: Mapping[str, Path], mounts: Mounts
) -> Iterator[str]:
    """Warnings of what it may need, though `harness` does not say so, and the checkout lacks."""
    on_host = profile.runs_in == "host"
    if checkout.holes and (profile.build or on_host):
        (hole, cause), *others = checkout.holes.items()
        more = f", and {len(others)} more are missing" if others else ""
        yield f"{checkout.profile}: {hole} {cause}{more}. If the agent needs that, fetch it."
    if profile.build:
        return
    theirs = {name: checkout.original(folder) for name, folder in places.items()}
    folders = theirs.values() if on_host else [checkout.original(source) for source, _ in mounts]
    named = named_files(profile, theirs, checkout.original(checkout.cwd)) if on_host else ()
    for path in dict.fromkeys((*map(Path, named), *(folder / "node_modules" for folder in folders))):
        if path.exists() and not (place := checkout.place(path)).exists():
            yield f'{checkout.profile}: the revision has no {place}. If it is needed, let "build" make it.'


def _by_path(
    checkout: Checkout, profile: Profile, read: Sequence[Path], mounts: Sequence[Path], harness: Harness
) -> Iterator[str]:
    on_host = profile.runs_in == "host"
    linked = [Path(path) for path, entry in harness.stamps.items() if entry.link and entry.stamp[0]]
    # A file that is no link lies in the working tree only if its folder does.
    folders = map(Path, dict.fromkeys(map(os.path.dirname, harness.stamps)))
    links = checkout.links if on_host or profile.build else ()
    for path in (*read, *mounts, *linked, *folders, *links, *[checkout.cwd] * on_host):
        if checkout.is_live(path) and not path.is_relative_to(PACKAGE):
            yield f"{path} leads into the working tree, not the revision. Use a relative path or link."
    for source in mounts:
        if checkout.top.is_relative_to(real(source)):
            yield f"the mount {source} holds the working tree. Mount the repository, or a folder in it."


def _by_text(checkout: Checkout, merged: Merged) -> Iterator[str]:
    """In the container, a full path leads to a mount."""
    profile, places = merged.profile, {name: str(folder) for name, folder in merged.places.items()}
    text = f"{profile.build}\n{fill(profile.start_text, places) if profile.runs_in == 'host' else ''}"
    for path in filter(checkout.is_live, _full_paths(checkout, text)):
        yield f"its profile names {path}, which is the working tree's, not the revision's. {_USE_HERE}"


def _full_paths(checkout: Checkout, text: str) -> list[str]:
    """List the absolute paths in a shell text, but for panebench's own files."""
    text = _VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), text)
    unquoted = re.sub(r"""["'\\]""", "", text)
    with_spaces = re.findall(rf"(?<![\w.}}/-]){re.escape(str(checkout.top))}(?![\w.-])\S*", unquoted)
    paths = map(os.path.expanduser, (*_FULL_PATH.findall(unquoted), *with_spaces))
    return [path for path in paths if not Path(path).is_relative_to(PACKAGE)]


def _by_build(checkout: Checkout, merged: Merged, mounts: Sequence[Path]) -> Iterator[str]:
    """Outside the repository, it would share its outputs with the working tree's build."""
    if not merged.profile.build:
        return
    if not checkout.holds(folder := merged.stated_in["build"].folder):
        yield f'its build runs in {folder}, outside the repository. State "build" in a profile inside it.'
    snippet = merged.profile.build
    shared = _SHARED_INSTALL.search(snippet)
    if shared and merged.profile.runs_in == "host" and not _OWN_PREFIX.search(snippet):
        yield (
            f'its build runs "{shared[0].strip()}", so every side would run what was installed last. '
            "Let it install into a folder of the project, such as a new .venv."
        )
    for entry, source in zip(merged.profile.mount, mounts, strict=True):
        if not (checkout.holds(source) or entry.startswith(("/", "~"))):
            yield (
                f"the mount {source} is outside the repository. Build into a folder inside it, "
                "or give the full path if the build does not make it."
            )


def _by_search(checkout: Checkout, merged: Merged) -> Iterator[str]:
    profile = merged.profile
    if profile.runs_in != "host":
        return
    command = "\n".join(profile.commands)
    for word in re.findall(r"(?:^|[;&|(\n]|\bexec |\benv )\s*(?:\w+=\S* +)*([\w.+-]+)(?!\S)", command):
        if checkout.is_tracked(program := shutil.which(word, path=_search_path(merged)) or ""):
            yield f"{word} on your PATH is the working tree's {real(program)}. {_USE_HERE}"
    for name in (name for name in _SEARCH_PATHS if not _sets(profile, name)):
        folders = os.environ.get(name, "").split(":")
        packages = ("*", "@*/*") if name == "NODE_PATH" else ()  # where `npm link` leaves its links
        linked = [str(path) for folder in folders for each in packages for path in Path(folder).glob(each)]
        for path in filter(checkout.is_tracked, (*folders, *linked)):
            yield f'your {name} holds {path}, in the working tree. Set it under "env", with {{{{here}}}}.'


def _by_programs(checkout: Checkout, merged: Merged, harness: Harness) -> Iterator[str]:
    """Look into the scripts and the Pythons that its command starts."""
    profile = merged.profile
    if profile.runs_in != "host" or is_builtin(harness):
        return
    values = {name: str(folder) for name, folder in merged.places.items()} | {"python": sys.executable}
    command = fill("\n".join(profile.commands), values, quote)
    for program in dict.fromkeys(programs_in(command, checkout.cwd, _search_path(merged))):
        if isinstance(program, Python):
            yield from leaks_of(checkout, *program, has_own_path=_sets(profile, "PYTHONPATH"))
            continue
        for path in filter(checkout.is_tracked, _full_paths(checkout, program.text)):
            yield f"the script {program.path} names {path}, which is the working tree's. {_USE_HERE}"


def is_builtin(harness: Harness) -> bool:
    """Whether it runs panebench as it is installed, even where that is an editable install of the project."""
    return any(glob.root.is_relative_to(PACKAGE) for glob in harness.globs)


def _sets(profile: Profile, variable: str) -> bool:
    return variable in profile.env or any(f"{variable}=" in command for command in profile.commands)


def _search_path(merged: Merged) -> str:
    """Return the PATH that the agent gets."""
    inherited = f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"
    places = {name: str(folder) for name, folder in merged.places.items()}
    return fill(merged.profile.env.get("PATH", inherited), places)


def _needed_holes(
    checkout: Checkout, profile: Profile, mounts: Sequence[Path], harness: Harness
) -> Iterator[str]:
    """The submodules and LFS files that we could not give, and that are among the agent's files."""
    roots = [glob.root for glob in harness.globs]
    copied = [source.path for source in sources_of(profile.files)]
    spellings = {*harness.stamps, *harness.marks} if checkout.holes else ()
    named = {real(path) for path in spellings}
    for path, cause in checkout.holes.items():
        if path in named or any(real(each).is_relative_to(path) for each in (*roots, *mounts)):
            yield f'{path} {cause}. Fetch it, or leave it out with "!".'
        elif any(map(path.is_relative_to, copied)):
            yield f'{path} {cause}, and "files" copies it. Fetch it.'


_HOOK = Path(__file__).with_name("scripts") / "sitecustomize.py"
_ASSIGNMENT = re.compile(r"(?<![\w-])PYTHONPATH=")
_PRINT_PATH = "import sys; print(ascii(sys.path))"


def write_hook(checkout: Checkout) -> None:
    """Write the module that leads a Python from the working tree's modules to the revision's."""
    listing = checkout.repository.listing()
    names = (name for name in (*listing.tracked, *listing.untracked) if name.endswith(".py"))
    modules = [Path(name) for name in names if "/site-packages/" not in name]
    own = {str(checkout.top / path) for module in modules for path in (module, *module.parents)}
    folder = _hook_folder(checkout)
    folder.mkdir()
    shutil.copy(_HOOK, folder)
    (folder / "paths").write_bytes(os.fsencode("\0".join([str(checkout.top), str(checkout.root), *own])))


def pythonpath_with_hook(checkout: Checkout, variables: Mapping[str, str]) -> dict[str, str]:
    """Return PYTHONPATH with the hook before whatever `variables` or our environment put there."""
    rest = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return {"PYTHONPATH": ":".join(filter(None, (str(_hook_folder(checkout)), rest)))}


def hooked_profile(checkout: Checkout, profile: Profile) -> Profile:
    """Return the profile with the hook on its PYTHONPATH, also where a command sets that variable."""

    def hooked(command: str | None) -> str | None:
        assignment = f"PYTHONPATH={quote(str(_hook_folder(checkout)))}:"
        return command and _ASSIGNMENT.sub(lambda _: assignment, command)

    env = profile.env | pythonpath_with_hook(checkout, profile.env)
    asks = profile.approval
    approval = asks and asks.model_copy(update={"command": hooked(asks.command)})
    return profile.model_copy(update={"env": env, "command": hooked(profile.command), "approval": approval})


def _hook_folder(checkout: Checkout) -> Path:
    return checkout.root.with_name("python")


def leaks_of(checkout: Checkout, python: str, options: str, *, has_own_path: bool) -> Iterator[str]:
    """Describe each install in that Python that the hook cannot lead to the revision.

    `options` are its one-letter options. With `has_own_path`, the profile sets PYTHONPATH.
    """
    path = _sys_path(python, "-I" if "I" in options else "-E")
    installs = {folder: is_link for folder, is_link in _local_installs(path) if checkout.is_tracked(folder)}
    isolating = next((letter for letter in options if letter in "EI"), "")
    is_editable = any(installs.values()) or any(map(checkout.is_tracked, path))
    if isolating and is_editable:
        yield (
            f"{python} has an editable install of the working tree, and with -{isolating} it cannot be led "
            "to the revision. Start it without that option, which pipx puts into a program's first line."
        )
    for folder, is_link in installs.items():
        if not is_link and (isolating or not has_own_path):
            yield (
                f"{python} has an installed copy of {folder}, which every side would run. "
                "Install it with pip install -e, or uninstall it."
            )


@cache
def _sys_path(python: str, option: str) -> list[str]:
    """Ask a Python for its sys.path. One that cannot tell cannot start the agent either."""
    with suppress(OSError, ValueError, SyntaxError, IndexError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [python, option, "-c", _PRINT_PATH],
            env=keys.environment_without_keys(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        return [entry for entry in ast.literal_eval(done.stdout.decode().splitlines()[-1]) if entry]
    return []


def _local_installs(path: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each folder that a package was installed from, and whether the install is editable (PEP 610)."""
    for distribution in distributions(path=path):
        with suppress(ValueError, KeyError):
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
            yield unquote(urlsplit(origin["url"]).path), bool(origin["dir_info"].get("editable"))
