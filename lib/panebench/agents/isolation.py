"""Keeps an agent at a git revision from running the working tree's files.

An import hook leads editable Python installs to the revision. Every other way in that we can see is refused.
The hook redirects only modules and their data. A package's metadata, entry points and dependencies stay as
installed, and a generated file such as _version.py is absent unless `build` makes it. A worker on another
machine keeps its own editable install, so there the profile must set PYTHONPATH to a folder under {{here}}.
"""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from itertools import chain, filterfalse, takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from panebench.agents.command_files import find_named_files
from panebench.agents.harness import Harness
from panebench.agents.profile import Profile
from panebench.agents.profile_files import MergedProfile
from panebench.agents.revisions import PACKAGE, Checkout, Mounts, realpath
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
_COMMAND_NAME = re.compile(r"(?:^|[;&|(\n]|\bexec |\benv )\s*(?:\w+=\S* +)*([\w.+-]+)(?!\S)")
_OWN_PREFIX = re.compile(r"env\b|/bin/|activate|--target|--prefix|--root| -t ")
_HOOK = Path(__file__).with_name("scripts") / "sitecustomize.py"
_ASSIGNMENT = re.compile(r"(?<![\w-])PYTHONPATH=")
_PRINT_PATH = "import sys; print(ascii(sys.path))"
_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_MAX_SCRIPT_BYTES = 2**16
_USE_HERE = "Use a relative path, or {{here}}."


class RevisionCheck:
    """Looks for ways in which an agent could run other files than its revision's, or lack some of those."""

    def __init__(self, checkout: Checkout, merged: MergedProfile, mounts: Sequence[Path], harness: Harness):
        self.checkout, self.merged, self.mounts, self.harness = checkout, merged, mounts, harness
        self.profile = merged.profile
        self.on_host = merged.profile.runs_in == "host"
        self.commands = "\n".join(merged.profile.commands)
        self.values = {name: str(folder) for name, folder in merged.folders.items()}  # for {{here}}
        inherited = f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"
        self.path_variable = fill(merged.profile.env.get("PATH", inherited), self.values)

    def run(self) -> None:
        """Raise for the first such way."""
        if not self.profile.command:
            raise UsageError('it has no "command", and a live agent runs the files that it was started with.')
        command = fill(self.commands, self.values | {"python": sys.executable}, shlex.quote)
        for cause in chain(
            self._find_in_paths(),
            self._find_in_commands(),
            self._find_in_build() if self.profile.build else (),
            self._find_in_search_paths() if self.on_host else (),
            self._find_in_programs(command) if self.on_host and not is_builtin(self.harness) else (),
            self._find_unfetched() if self.checkout.missing else (),
        ):
            raise UsageError(cause)

    def _find_in_paths(self) -> Iterator[str]:
        """Find profile files, mounts, harness files and links that lead into the working tree."""
        checkout, stamps = self.checkout, self.harness.stamps
        paths = [*(file.document.path for file in self.merged.files), *self.mounts]
        paths += [Path(path) for path, entry in stamps.items() if entry.link and entry.stamp[0]]
        # A file that is no link lies in the working tree only if its folder does.
        paths += map(Path, dict.fromkeys(map(os.path.dirname, stamps)))
        paths += checkout.links if self.on_host or self.profile.build else []
        paths += [checkout.cwd] if self.on_host else []
        for path in paths:
            if checkout.is_in_working_tree(path) and not path.is_relative_to(PACKAGE):
                yield f"{path} leads into the working tree, not the revision. Use a relative path or link."
        for source in self.mounts:
            if checkout.top.is_relative_to(realpath(source)):
                yield f"the mount {source} holds the working tree. Mount the repository, or a folder in it."

    def _find_in_commands(self) -> Iterator[str]:
        """Find the working tree's full paths in what runs on the host. In a container they lead to mounts."""
        start = fill(self.profile.start_text, self.values) if self.on_host else ""
        paths = self._full_paths(f"{self.profile.build}\n{start}")
        for path in filter(self.checkout.is_in_working_tree, paths):
            yield f"its profile names {path}, which is the working tree's, not the revision's. {_USE_HERE}"

    def _full_paths(self, text: str) -> list[str]:
        """List the absolute paths in a shell text, except for panebench's own files."""
        text = _VARIABLE.sub(lambda match: os.environ.get(match[1], match[0]), text)
        unquoted = re.sub(r"""["'\\]""", "", text)
        top = re.escape(str(self.checkout.top))  # it may hold a space
        found = (*_FULL_PATH.findall(unquoted), *re.findall(rf"(?<![\w.}}/-]){top}(?![\w.-])\S*", unquoted))
        return [path for path in map(os.path.expanduser, found) if not Path(path).is_relative_to(PACKAGE)]

    def _find_in_build(self) -> Iterator[str]:
        """Find outputs outside the repository, which the build would share with the working tree's build."""
        folder = self.merged.stated_in["build"].folder
        if not self.checkout.contains(folder):
            yield f'its build runs in {folder}, outside the repository. State "build" in a profile inside it.'
        shared = _SHARED_INSTALL.search(self.profile.build)
        if shared and self.on_host and not _OWN_PREFIX.search(self.profile.build):
            yield (
                f'its build runs "{shared[0].strip()}", so every side would run what was installed last. '
                "Let it install into a folder of the project, such as a new .venv."
            )
        for entry, source in zip(self.profile.mount, self.mounts, strict=True):
            if not (self.checkout.contains(source) or entry.startswith(("/", "~"))):
                yield (
                    f"the mount {source} is outside the repository. Build into a folder inside it, "
                    "or give the full path if the build does not make it."
                )

    def _find_in_search_paths(self) -> Iterator[str]:
        """Find files of the working tree that the agent would get through PATH, PYTHONPATH or the like."""
        for word in _COMMAND_NAME.findall(self.commands):
            program = shutil.which(word, path=self.path_variable)
            if program and self.checkout.has_own_version(program):
                yield f"{word} on your PATH is the working tree's {realpath(program)}. {_USE_HERE}"
        for name in filterfalse(self._sets_variable, _SEARCH_PATHS):
            folders = os.environ.get(name, "").split(":")
            packages = ("*", "@*/*") if name == "NODE_PATH" else ()  # where `npm link` leaves its links
            linked = [str(path) for one in folders for each in packages for path in Path(one).glob(each)]
            for path in filter(self.checkout.has_own_version, (*folders, *linked)):
                yield f'your {name} holds {path}, in the working tree. Set it under "env", with {{{{here}}}}.'

    def _sets_variable(self, name: str) -> bool:
        """Return whether the profile gives the agent its own value of that environment variable."""
        return name in self.profile.env or f"{name}=" in self.commands

    def _find_in_programs(self, command: str, depth: int = 2) -> Iterator[str]:
        """Find ways into the working tree in the Pythons and scripts that a command or its scripts start."""
        words = _split_words(command)
        for at, word in enumerate(words):
            on_path = "/" not in word and shutil.which(word, path=self.path_variable)
            path = on_path or str(self.checkout.cwd / word)
            if not os.path.isfile(path):
                continue
            if _PYTHON.fullmatch(os.path.basename(path)):
                options = takewhile(lambda each: re.fullmatch(r"-[A-Za-z]+", each), words[at + 1 :])
                yield from self._find_in_python(path, "".join(options))
            elif depth and (text := _read_script(path)):
                for named in filter(self.checkout.has_own_version, self._full_paths(text)):
                    yield f"the script {path} names {named}, which is the working tree's. {_USE_HERE}"
                first, _, rest = text.removeprefix("#!").partition("\n")
                is_shell = not text.startswith("#!") or re.search(r"sh\b", first)
                yield from self._find_in_programs(f"{first}\n{rest}" if is_shell else first, depth - 1)

    def _find_in_python(self, python: str, options: str) -> Iterator[str]:
        """Find the installs in a Python, started with these options, that the hook cannot redirect."""
        has_own_version = self.checkout.has_own_version
        path = _query_sys_path(python, "-I" if "I" in options else "-E")
        installs = {}  # by folder of the working tree, whether the install from there is editable (PEP 610)
        for distribution in distributions(path=path):
            with suppress(ValueError, KeyError):
                origin = json.loads(distribution.read_text("direct_url.json") or "{}")
                folder = unquote(urlsplit(origin["url"]).path)
                if has_own_version(folder):
                    installs[folder] = origin["dir_info"].get("editable")
        isolating = next((letter for letter in options if letter in "EI"), "")
        if isolating and (any(installs.values()) or any(map(has_own_version, path))):
            yield (
                f"{python} has an editable install of the working tree, and with -{isolating} it cannot be "
                "led to the revision. Start it without that option, which pipx puts into a program's "
                "first line."
            )
        for folder, editable in installs.items():
            if not editable and (isolating or not self._sets_variable("PYTHONPATH")):
                yield (
                    f"{python} has an installed copy of {folder}, which every side would run. "
                    "Install it with pip install -e, or uninstall it."
                )

    def _find_unfetched(self) -> Iterator[str]:
        """Find the submodules and LFS files that the checkout lacks, and that are among the agent's files."""
        roots = [*(glob.root for glob in self.harness.globs), *self.mounts]
        copied = [source.path for source in sources_of(self.profile.files)]
        named = set(map(realpath, {*self.harness.stamps, *self.harness.marks}))
        for path, cause in self.checkout.missing.items():
            if path in named or any(realpath(root).is_relative_to(path) for root in roots):
                yield f'{path} {cause}. Fetch it, or leave it out with "!".'
            elif any(map(path.is_relative_to, copied)):
                yield f'{path} {cause}, and "files" copies it. Fetch it.'


def check_self_contained(checkout: Checkout, harness: Harness) -> None:
    """Raise if a harness file is outside the repository, since a cluster's worker would not get it."""
    for path in harness.files:
        if not (path.is_relative_to(checkout.mirror(checkout.top)) or path.is_relative_to(PACKAGE)):
            raise UsageError(
                f"{checkout.label}: a worker would not find {checkout.original(path)}, "
                f"since that path is not under {checkout.top}. Run it without --cluster."
            )


def warn_of_missing_files(checkout: Checkout, merged: MergedProfile, mounts: Mounts) -> Iterator[str]:
    """Yield a warning for each file that the checkout lacks and the agent may need, outside `harness`."""
    profile = merged.profile
    on_host = profile.runs_in == "host"
    if checkout.missing and (profile.build or on_host):
        (first, cause), *others = checkout.missing.items()
        more = f", and {len(others)} more are missing" if others else ""
        yield f"{checkout.profile}: {first} {cause}{more}. If the agent needs that, fetch it."
    if profile.build:
        return
    originals = {name: checkout.original(folder) for name, folder in merged.folders.items()}
    folders = originals.values() if on_host else [checkout.original(source) for source, _ in mounts]
    named = find_named_files(profile, originals, checkout.original(checkout.cwd)) if on_host else ()
    for path in dict.fromkeys((*map(Path, named), *(folder / "node_modules" for folder in folders))):
        if path.exists() and not (place := checkout.locate(path)).exists():
            yield f'{checkout.profile}: the revision has no {place}. If it is needed, let "build" make it.'


def is_builtin(harness: Harness) -> bool:
    """Return whether the agent runs panebench's own code, which is the installed one at every revision."""
    return any(glob.root.is_relative_to(PACKAGE) for glob in harness.globs)


def write_hook(checkout: Checkout) -> None:
    """Write the module that leads a Python from the working tree's modules to the revision's."""
    listing = checkout.repository.list_files()
    names = (name for name in (*listing.tracked, *listing.untracked) if name.endswith(".py"))
    modules = [Path(name) for name in names if "/site-packages/" not in name]
    own = {str(checkout.top / path) for module in modules for path in (module, *module.parents)}
    folder = checkout.hook_folder
    folder.mkdir()
    shutil.copy(_HOOK, folder)
    (folder / "paths").write_bytes(os.fsencode("\0".join([str(checkout.top), str(checkout.root), *own])))


def pythonpath_with_hook(checkout: Checkout, variables: Mapping[str, str]) -> dict[str, str]:
    """Return PYTHONPATH with the hook before whatever `variables` or our environment put there."""
    rest = variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return {"PYTHONPATH": ":".join(filter(None, (str(checkout.hook_folder), rest)))}


def profile_with_hook(checkout: Checkout, profile: Profile) -> Profile:
    """Return the profile with the hook on its PYTHONPATH, also where a command sets that variable."""

    def add_hook(command: str | None) -> str | None:
        assignment = f"PYTHONPATH={shlex.quote(str(checkout.hook_folder))}:"
        return command and _ASSIGNMENT.sub(lambda _: assignment, command)

    env = profile.env | pythonpath_with_hook(checkout, profile.env)
    approval = profile.approval and profile.approval.model_copy(
        update={"command": add_hook(profile.approval.command)}
    )
    return profile.model_copy(update={"env": env, "command": add_hook(profile.command), "approval": approval})


def _split_words(command: str) -> list[str]:
    """Split a shell text into words, as far as it can be parsed, and expand ~ and variables in them."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    with suppress(ValueError):  # a lone quote in a here-document
        for word in lexer:
            words.append(os.path.expanduser(os.path.expandvars(word)))
    return words


def _read_script(path: str) -> str:
    """Return the start of a script's text, or "" if the file is no script."""
    with suppress(OSError), open(path, "rb") as file:
        text = os.fsdecode(file.read(_MAX_SCRIPT_BYTES)).partition("\0")[0]
        return text if text.startswith("#!") or path.endswith(".sh") else ""
    return ""


@cache
def _query_sys_path(python: str, option: str) -> list[str]:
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
