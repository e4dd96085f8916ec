"""Loads an agent under test: its profile, its files and its build, and hashes them for a trial's key."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from panebench.agents import isolation
from panebench.agents.command_files import find_doubt
from panebench.agents.globs import Glob, is_ignored, parse_exclusions, parse_globs
from panebench.agents.harness import Harness, RunFiles, escape_bytes
from panebench.agents.implied_files import ImpliedFiles
from panebench.agents.mac_programs import check_no_mac_programs
from panebench.agents.profile import Profile
from panebench.agents.profile_files import SHIPPED, MergedProfile, ProfileFile, find_profile, load_profile
from panebench.agents.releases import split_release, with_release
from panebench.agents.revisions import Checkout, Mounts, Tree, checked_out, split_reference
from panebench.errors import UsageError
from panebench.host.file_names import as_on_disk
from panebench.host.git import Repository
from panebench.specs.fields import PLACEHOLDER, fill
from panebench.specs.files import sources_of
from panebench.values import digest

_NOT_IN_KEY = (
    "name",
    "extends",
    "harness",
    "labels",
    "version",
    "mount",
    "approval",
    "portable",
    "api",
    "state",
)
_KEYED_BY_CONFIG = ("reads",)  # it has no effect on a trial without one
_NO_RUN = RunFiles()


@dataclass(frozen=True)
class Build:
    """A profile's `build`. We trust its tool to see what changed.

    cargo and make miss a source that comes back with its old time, as after `cp -p`.
    """

    snippet: str
    folder: Path
    sources: tuple[Harness, ...]  # the files that it must not change
    mounts: Sequence[Path]  # the folders that must exist after it


@dataclass(frozen=True)
class Agent:
    """An agent under test. A copy of it has other `folders`, `mounts` and `build`, but the same key."""

    name: str
    profile: Profile
    harness: Harness  # its files, which must stay as they are during a run
    keyed_files: Harness  # all that `files_hash` covers: those, and the files that it or its build may write
    profile_hash: str
    approval_hash: str  # only in the key of a task that lets the agent ask
    files_hash: str
    folders: Mapping[str, Path]  # by placeholder: {{here}}, and one for each other folder that it extends
    mounts: tuple[tuple[Path, str], ...]  # each host folder with its path in the container
    build: Build | None
    warnings: tuple[str, ...]
    doubt: str  # why its key may not cover all that it runs
    last_edit: float  # when its profile or its files last changed
    side_paths: tuple[str, ...]  # a host agent's `files` that its side states, for the container too
    own_paths: frozenset[str]  # those of its `files` that the user states, and no shipped profile
    settings_hash: str  # of its profile without those files and `install`. It is in no key.
    checkout: Checkout | None = None  # of a git revision, which lasts while an agent holds it
    start_folder: Path | None = None  # where it starts on the host, in place of our working directory
    masks: tuple[str, ...] = ()  # where the container would show the revision's suite and store

    @property
    def folder_placeholders(self) -> dict[str, str]:
        """Return the value of {{here}}, and of the like for each other folder."""
        return {name: str(folder) for name, folder in self.folders.items()}

    @property
    def named_folders(self) -> list[Path]:
        """List the folders that its command, variables or files name through {{here}}."""
        used = PLACEHOLDER.findall(self.profile.start_text)
        return [folder for name, folder in self.folders.items() if name in used]


def load_agent(
    reference: str, globs: Sequence[str] = (), run_files: RunFiles = _NO_RUN, over: Sequence[ProfileFile] = ()
) -> Agent:
    """Load an agent, given a shipped profile's name, NAME==VERSION, a path, or FILE@REV.

    `globs` are more harness files, and `over` is what a side adds to the profile.
    """
    name, version = split_release(reference)
    if version is not None:
        merged = with_release(load_profile(find_profile(name), over), name, version)
        return _make_agent(merged, globs, run_files, Tree(Path.cwd()))
    file, revision = split_reference(reference)
    if revision is not None:
        with checked_out(file, revision, run_files.private) as checkout:
            merged = load_profile(checkout.profile, over)
            lacks_cwd = checkout.contains(checkout.cwd) and not os.path.lexists(checkout.cwd)
            if merged.profile.starts_in_cwd and lacks_cwd:
                checkout.cwd.mkdir(parents=True)
            return _adapt_to_revision(_make_agent(merged, globs, run_files, checkout), merged, checkout)
    try:
        path = find_profile(reference)
    except UsageError as error:
        raise UsageError(f"the agent {error}") from None
    return _make_agent(load_profile(path, over), globs, run_files, Tree(Path.cwd()))


def _make_agent(merged: MergedProfile, globs: Sequence[str], run_files: RunFiles, tree: Tree) -> Agent:
    """Find, check and hash the files of a profile, in the working tree or in a checkout."""
    profile = merged.profile
    mounts = tuple(_parse_mount(entry, merged.stated_in["mount"].folder, tree) for entry in profile.mount)
    sources = [source for source, _ in mounts]
    patterns = [(merged.harness_folder, tree.locate_pattern(text)) for text in profile.harness]
    try:
        parse_exclusions(patterns)  # so that an error in the profile's own names its file and line
    except UsageError as error:
        raise merged.error("harness", str(error)) from None
    patterns += [(tree.cwd, tree.locate_pattern(text)) for text in globs]
    if _may_wrap_builtin(merged):
        patterns.append((SHIPPED, "../../**/*.py"))
    implied = ImpliedFiles(merged, tree, patterns, sources, run_files)
    named = tree.scan([*parse_globs(patterns), *implied.mount_globs()], run_files.written(profile))
    harness, keyed_files = implied.add_to(named)
    if isinstance(tree, Checkout):
        isolation.RevisionCheck(tree, merged, sources, named).run()
    _check_globs_match(merged, named)
    _check_mounts(merged, mounts, named)
    if not profile.build:  # a build's outputs are checked after it
        check_no_mac_programs(sources, named)
    layers = merged.over if profile.runs_in == "host" else ()
    side_paths = tuple(sorted({path for layer in layers for path in layer.profile.files}))
    stated = (file for file in (*merged.over, *merged.files) if file.folder != SHIPPED)
    own_paths = frozenset(path for file in stated for path in file.profile.files)
    shipped = {path: content for path, content in profile.files.items() if path not in own_paths}
    bare = dataclasses.replace(merged, profile=profile.model_copy(update={"files": shipped, "install": ""}))
    edited = max(file.document.path.stat().st_mtime for file in merged.files)
    return Agent(
        profile.name or merged.files[0].document.path.stem,
        profile,
        harness,
        keyed_files,
        _hash_profile(merged, side_paths, tree),
        digest(profile.approval.model_dump(mode="json", exclude_defaults=True)) if profile.approval else "",
        _hash_files(merged, keyed_files, mounts, tree),
        merged.folders,
        mounts,
        Build(profile.build, merged.stated_in["build"].folder, (named,), sources) if profile.build else None,
        tuple(warning for file in merged.files for warning in file.document.warnings),
        find_doubt(merged, sources, named, patterns, tree.cwd) or keyed_files.doubt,
        max(edited, harness.newest[1] if harness.stamps else 0),
        side_paths,
        own_paths,
        _hash_profile(bare, (), tree),
    )


def _may_wrap_builtin(merged: MergedProfile) -> bool:
    """Return whether a profile has the built-in agent's `harness`, but starts it in a way of its own.

    `panebench agent` loads much more of our code than that `harness` names, so all of it must be in the key.
    """
    profile = merged.profile
    is_inherited = bool(profile.harness) and merged.harness_folder == SHIPPED
    return is_inherited and any("-m panebench.builtin" not in command for command in profile.commands)


def _adapt_to_revision(agent: Agent, merged: MergedProfile, checkout: Checkout) -> Agent:
    """Prepare the checkout for the agent, and return the agent as it must be launched from there."""
    on_host = agent.profile.runs_in == "host"
    folders = [*agent.folders.values(), *(source for source, _ in agent.mounts), checkout.cwd]
    copied = [m.origin for source in sources_of(agent.profile.files) for m in source.members if m.origin]
    checkout.empty_private([*folders, *copied, *agent.keyed_files.stamps])
    warnings = (*agent.warnings, *isolation.warn_of_missing_files(checkout, merged, agent.mounts))
    needs_hook = on_host and not isolation.is_builtin(agent.harness)
    if needs_hook or agent.build:
        isolation.write_hook(checkout)
    return dataclasses.replace(
        agent,
        name=f"{agent.name}@{checkout.revision}",
        profile=isolation.profile_with_hook(checkout, agent.profile) if needs_hook else agent.profile,
        # In the container every path is as the working tree's agent has it, {{here}} too.
        folders=agent.folders if on_host else {n: checkout.original(f) for n, f in agent.folders.items()},
        warnings=tuple(map(checkout.with_user_paths, warnings)),
        doubt=checkout.with_user_paths(agent.doubt),
        last_edit=checkout.repository.commit_time(checkout.commit),
        checkout=checkout,
        start_folder=checkout.cwd if on_host else None,
        masks=checkout.masks(agent.mounts),
    )


def _check_globs_match(merged: MergedProfile, harness: Harness) -> None:
    """Raise if a pattern matches no file. One pattern can give several globs, of which one must match."""
    for glob in harness.globs:
        if (glob.folder, glob.text) not in harness.matched:
            cause = f'the harness glob "{glob.text}" matches no file under {glob.folder}.'
            if glob.text not in merged.profile.harness:
                raise UsageError(cause)
            hint = " Name the build's sources, not its outputs." if merged.profile.build else ""
            raise merged.error("harness", f"{cause}{hint}")


def _parse_mount(entry: str, folder: Path, tree: Tree) -> tuple[Path, str]:
    """Return the host's folder and the container's path for SOURCE or SOURCE:/TARGET."""
    folder = tree.original(folder)
    source, _, target = fill(entry, {"here": str(folder)}).partition(":")
    path = Path(os.path.abspath(folder / os.path.expanduser(source)))
    return tree.locate(path), target or str(path)


def _check_mounts(merged: MergedProfile, mounts: Mounts, harness: Harness) -> None:
    """Raise unless each mount is well formed and, if no build makes it, is a folder with a harness file."""
    for source, target in mounts:
        inside = os.path.join(source, "")
        named = (path for path in harness.stamps if path not in harness.implied)
        # A glob may also name a link on the way to the folder.
        has_file = any(path.startswith(inside) or inside.startswith(f"{path}/") for path in named)
        if not (source.is_dir() or merged.profile.build):
            raise merged.error("mount", f"the mount {source} is not a folder.")
        if (listed := as_on_disk(source)) != source:  # else we could not tell that the suite lies in it
            raise merged.error("mount", f"the mount {source} is {listed} on the disk. Spell it that way.")
        if not target.startswith("/") or not target.strip("/") or {":", ","} & set(f"{source}{target}"):
            rule = "mount takes FOLDER or FOLDER:/TARGET, with no other colon or comma"
            raise merged.error("mount", f"{rule}, not {source}:{target}.")
        if not (has_file or merged.profile.build):
            cause = f'no harness file is under the mount {source}. Name its files under "harness".'
            raise merged.error("mount", cause)


def _hash_profile(merged: MergedProfile, side_paths: Sequence[str], tree: Tree) -> str:
    """Hash what bears on an outcome in the profile, which leaves out names, labels, hints and full paths."""
    profile = merged.profile
    left_out: dict[str, Any] = dict.fromkeys((*_NOT_IN_KEY, *_KEYED_BY_CONFIG), True)
    left_out |= {"errors": {"__all__": {"hint"}}}
    data = profile.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    # No harness file tells two folders of a build's outputs apart, so there the source counts too.
    mounts = [entry if profile.build else entry.partition(":")[2] for entry in profile.mount]
    start = tree.original(next((folder for folder in merged.path_folders if folder != SHIPPED), SHIPPED))
    layout = ["" if f == SHIPPED else os.path.relpath(tree.original(f), start) for f in merged.path_folders]
    return digest([data, mounts, *layout, *([side_paths] if side_paths else [])])


def _hash_files(merged: MergedProfile, harness: Harness, mounts: Mounts, tree: Tree) -> str:
    """Hash an agent's files with their relative paths. Where the project lies does not count."""
    folder = tree.original(merged.harness_folder)
    aliases = _folder_aliases([glob.moved(tree.original) for glob in harness.globs], folder)

    def relative(path: str) -> str:
        for prefix, alias in aliases:
            if path.startswith(prefix):
                return alias + path[len(prefix) :]
        return ""  # a build's output, whose path is in the profile's hash

    hashes = {path.removeprefix(tree.prefix): hashed for path, hashed in harness.by_path.items()}
    lines = sorted(f"{relative(path)}\0{hashed}" for path, hashed in hashes.items())
    for source, target in mounts:
        lines.append(f"{relative(os.path.join(tree.original(source), ''))}\0mounted on {target}")
    cwd = Path.cwd()
    is_related = folder.is_relative_to(cwd) or cwd.is_relative_to(folder)
    if merged.profile.starts_in_cwd and folder != SHIPPED and is_related:
        lines.append(f"{os.path.relpath(cwd, folder)}\0is the working directory")
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()[:32]


def _folder_aliases(globs: Sequence[Glob], folder: Path) -> list[tuple[str, str]]:
    """List folders with the names that stand for them in the key. A path takes the first that holds it."""
    beside = [glob.root for glob in globs if glob.folder == folder and not glob.text.startswith(("/", "~"))]
    names = {root: os.path.relpath(root, folder) for root in (folder, *sorted(beside))}
    names.setdefault(Path.cwd(), "/project")
    for root in sorted(glob.root for glob in globs):
        if not any(map(root.is_relative_to, names)):
            names[root] = f"/elsewhere-{sum(name.startswith('/elsewhere') for name in names.values())}"
    return [(os.path.join(root, ""), f"{name}/") for root, name in names.items()]


def changed_files(one: Agent, other: Agent) -> list[str]:
    """List the files that differ between the two agents' revisions, by their paths in the repository.

    An agent with no revision stands for the working tree, with the untracked files that git does not ignore.
    If the agents have equal keys, these are the changes that we took to be no part of the agent.
    """
    checkouts = [agent.checkout for agent in (one, other) if agent.checkout]
    if len({checkout.top for checkout in checkouts}) != 1:
        return []
    return changed_between(checkouts[0].repository, [each.commit for each in checkouts], checkouts[0].private)


def changed_between(repository: Repository, commits: Sequence[str], hidden: Sequence[Path]) -> list[str]:
    """List the files that differ between two commits, or one and the working tree, less new `hidden` ones."""
    names = set(repository.changed_files(*commits))
    if len(commits) == 1:
        private = tuple(f"{os.path.realpath(path)}/" for path in hidden)
        new = (name for name in repository.untracked_files() if not any(map(is_ignored, name.split("/"))))
        names |= {name for name in new if not f"{repository.top}/{name}/".startswith(private)}
    return sorted(map(escape_bytes, names))
