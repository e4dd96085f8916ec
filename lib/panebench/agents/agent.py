"""An agent under test: a profile, read from its files, with its harness and its build."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from panebench.agents.git import real
from panebench.agents.globs import Glob, Pattern, exclusions_in, is_litter, read_globs
from panebench.agents.harness import Harness, as_text
from panebench.agents.implied_files import Reach, RunFiles, doubt, mount_globs
from panebench.agents.isolation import absences, check_revision, hooked_profile, is_builtin, write_hook
from panebench.agents.profile import Profile
from panebench.agents.profile_files import (
    SHIPPED,
    Merged,
    ProfileFile,
    find_profile,
    merge,
    read_files,
    shipped_names,
)
from panebench.agents.revisions import PACKAGE, Checkout, Tree, checked_out, split_reference
from panebench.errors import UsageError
from panebench.specs.fields import PLACEHOLDER, fill
from panebench.specs.files import sources_of
from panebench.values import digest

__all__ = ["SHIPPED", "Agent", "Build", "load_agent", "read_profile", "shipped_names"]

_NOT_IN_KEY = ("name", "extends", "harness", "labels", "version", "mount", "approval", "portable", "api")
_NO_RUN = RunFiles()


@dataclass(frozen=True)
class Build:
    snippet: str
    folder: Path
    sources: tuple[Harness, ...]  # what it must leave as it is
    mounts: tuple[Path, ...]  # the folders that must exist after it


@dataclass(frozen=True)
class Agent:
    """Moving an agent changes `folders`, `mounts` and `build`, and so never its key."""

    name: str
    profile: Profile
    harness: Harness  # its files, which must stay as they are during a run
    keyed_files: Harness  # all that `files_hash` covers: those, and the files that it or its build may write
    files_hash: str
    folders: Mapping[
        str, Path
    ]  # by placeholder: {{here}}, and one more for each other folder that it extends
    mounts: tuple[tuple[Path, str], ...] = ()  # each host folder with its place in the container
    build: Build | None = None
    layout: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    doubt: str = ""  # why its key cannot tell what a launch runs
    checkout: Checkout | None = None  # of a git revision, which lasts while an agent holds it
    start_folder: Path | None = None  # on the host, in place of our working directory
    masks: tuple[str, ...] = ()  # where the container would show the revision's suite and store
    edited: float = 0.0  # when a file of its profile last changed
    side_paths: tuple[str, ...] = ()  # a host agent's `files` that its side states, for the container too
    stated: Profile | None = None  # the profile as it was written, where `profile` has an addition of ours

    @cached_property
    def profile_hash(self) -> str:
        """Of all that bears on an outcome. Where files lie does not, nor do names, labels and hints."""
        left_out: dict[str, object] = dict.fromkeys(_NOT_IN_KEY, True)
        left_out["errors"] = {"__all__": {"hint"}}
        profile = self.stated or self.profile
        data = profile.model_dump(mode="json", exclude=left_out, exclude_defaults=True)  # type: ignore[arg-type]
        # No harness file tells two folders of a build's outputs apart, so there the source counts too.
        mounts = [entry if self.build else entry.partition(":")[2] for entry in self.profile.mount]
        return digest([data, mounts, *self.layout, *([self.side_paths] if self.side_paths else [])])

    @property
    def last_edit(self) -> float:
        if self.checkout:
            return self.checkout.time
        return max(self.edited, self.harness.newest[1] if self.harness.stamps else 0)

    @cached_property
    def approval_hash(self) -> str:
        """A part of its own, since a task that leaves the agent's questions off never meets `approval`."""
        approval = (self.stated or self.profile).approval
        return digest(approval.model_dump(mode="json", exclude_defaults=True)) if approval else ""

    @property
    def folder(self) -> Path:
        return self.folders["here"]

    @property
    def folder_placeholders(self) -> dict[str, str]:
        """The values of the placeholders that name the profile's folders."""
        return {name: str(folder) for name, folder in self.folders.items()}

    @property
    def named_folders(self) -> list[Path]:
        """The folders that it is told through {{here}} as it starts."""
        used = PLACEHOLDER.findall(self.profile.start_text)
        return [folder for name, folder in self.folders.items() if name in used]


def load_agent(
    reference: str, globs: Sequence[str] = (), ours: RunFiles = _NO_RUN, over: Sequence[ProfileFile] = ()
) -> Agent:
    """A shipped profile by its name, any by its path, or FILE@REV.

    `globs` are more harness files, and `over` what a side adds to the profile.
    """
    file, revision = split_reference(reference)
    if revision is not None:
        with checked_out(file, revision, ours.private) as checkout:
            return _at_revision(_load(checkout.profile, globs, ours, checkout, over), checkout)
    try:
        path = find_profile(reference)
    except UsageError as error:
        raise UsageError(f"the agent {error}") from None
    return _load(path, globs, ours, Tree(Path.cwd()), over)


def _load(path: Path, globs: Sequence[str], ours: RunFiles, tree: Tree, over: Sequence[ProfileFile]) -> Agent:
    files = read_files(path)
    merged = merge(files, over)
    profile = merged.profile
    mounts = tuple(_mount(entry, merged.stated_in["mount"].folder, tree) for entry in profile.mount)
    home = merged.stated_in["harness"].folder if profile.harness else merged.places["here"]
    typed = [*((home, text) for text in profile.harness), *((tree.cwd, text) for text in globs)]
    patterns = [(folder, tree.pattern(text)) for folder, text in typed]
    starts_here = profile.runs_in == "host" and not profile.files
    if starts_here:
        tree.make_cwd()
    sources = [] if profile.build else [source for source, _ in mounts if source.is_dir()]
    folders = [home, *(file.folder for file in files)]
    more = mount_globs(sources, folders, patterns, tree.both(ours.suite))
    named = tree.harness([*_globs(merged, patterns), *more], ours.written(profile))
    on_host = _host_folders(merged, files[0].folder, named) if patterns else []
    reach = Reach(
        profile, tree, home, folders, on_host, sources, tree.both(ours.private), exclusions_in(patterns)
    )
    harness, covered = reach.widen(named)
    if isinstance(tree, Checkout):
        check_revision(tree, merged, files, [source for source, _ in mounts], named)
    _check_matched(merged, named)
    for source, target in mounts:
        if cause := _mount_flaw(source, target, named, may_be_built=bool(profile.build)):
            raise merged.failure("mount", cause)
    build = None
    if profile.build:
        folder = merged.stated_in["build"].folder
        build = Build(profile.build, folder, (named,), tuple(source for source, _ in mounts))
    warnings = tuple(warning for file in files for warning in file.document.warnings)
    side_paths = {path for layer in over for path in layer.profile.files}
    return Agent(
        profile.name or path.stem,
        profile,
        harness,
        covered,
        tree.files_hash(covered, home, mounts, starts_here=starts_here),
        merged.places,
        mounts,
        build,
        merged.layout,
        warnings,
        doubt(profile, merged.places, [source for source, _ in mounts], named, patterns, tree.cwd)
        or covered.doubt,
        edited=max(file.document.path.stat().st_mtime for file in files),
        side_paths=tuple(sorted(side_paths)) if profile.runs_in == "host" else (),
    )


def _host_folders(merged: Merged, own: Path, named: Harness) -> list[Path]:
    """Return the user's folders from which the agent or its build runs on the host."""
    profile = merged.profile
    places = [folder for folder in merged.places.values() if folder != SHIPPED]
    is_own = places or (profile.command and merged.stated_in["command"].folder != SHIPPED)
    if not (profile.build or (profile.runs_in == "host" and profile.command and is_own)):
        return []
    roots = [glob.root for glob in named.globs if not glob.root.is_relative_to(PACKAGE)]
    return [own, *places, *roots]


def _at_revision(agent: Agent, checkout: Checkout) -> Agent:
    on_host = agent.profile.runs_in == "host"
    folders = [*agent.folders.values(), *(source for source, _ in agent.mounts), checkout.cwd]
    copied = [m.origin for source in sources_of(agent.profile.files) for m in source.members if m.origin]
    checkout.hide([*folders, *copied, *agent.keyed_files.stamps])
    warnings = (*agent.warnings, *absences(checkout, agent.profile, agent.folders, agent.mounts))
    is_hooked = on_host and not is_builtin(agent.harness)
    if is_hooked or agent.build:
        write_hook(checkout)
    return dataclasses.replace(
        agent,
        name=f"{agent.name}@{checkout.revision}",
        profile=hooked_profile(checkout, agent.profile) if is_hooked else agent.profile,
        stated=agent.profile,
        # In the container every path is as the working tree's agent has it, {{here}} too.
        folders=agent.folders if on_host else {n: checkout.original(f) for n, f in agent.folders.items()},
        layout=checkout.layout(agent.layout, agent.folders.values()),
        warnings=tuple(map(checkout.shown, warnings)),
        doubt=checkout.shown(agent.doubt),
        checkout=checkout,
        start_folder=checkout.cwd if on_host else None,
        masks=checkout.masks(agent.mounts),
    )


def read_profile(path: Path) -> tuple[Profile, tuple[str, ...]]:
    """The profile with what it extends, and its warnings. Its harness and mounts are not looked at."""
    files = read_files(path)
    return merge(files).profile, tuple(warning for file in files for warning in file.document.warnings)


def _globs(merged: Merged, patterns: Sequence[Pattern]) -> list[Glob]:
    try:
        read_globs(patterns[: len(merged.profile.harness)])
    except UsageError as error:
        raise merged.failure("harness", str(error)) from None
    return read_globs(patterns)


def _check_matched(merged: Merged, harness: Harness) -> None:
    for glob in harness.globs:
        namesakes = {
            other for other in harness.globs if (other.folder, other.text) == (glob.folder, glob.text)
        }
        if namesakes <= set(harness.unmatched):
            cause = f'the harness glob "{glob.text}" matches no file under {glob.folder}.'
            if glob.text not in merged.profile.harness:
                raise UsageError(cause)
            hint = " Name the build's sources, not its outputs." if merged.profile.build else ""
            raise merged.failure("harness", f"{cause}{hint}")


def _mount(entry: str, folder: Path, tree: Tree) -> tuple[Path, str]:
    folder = tree.original(folder)
    source, _, target = fill(entry, {"here": str(folder)}).partition(":")
    path = Path(os.path.abspath(folder / os.path.expanduser(source)))
    return tree.place(path), target or str(path)


def _mount_flaw(source: Path, target: str, harness: Harness, *, may_be_built: bool) -> str | None:
    if not source.is_dir() and not may_be_built:
        return f"the mount {source} is not a folder."
    if not target.startswith("/") or not target.strip("/") or {":", ","} & set(f"{source}{target}"):
        return f"mount takes FOLDER or FOLDER:/TARGET, with no other colon or comma, not {source}:{target}."
    if not may_be_built and not _reaches(harness, source):
        return f'no harness file is under the mount {source}. Name its files under "harness".'
    return None


def _reaches(harness: Harness, source: Path) -> bool:
    """Whether a glob names a file under it, or a link on the way to it."""
    inside = os.path.join(source, "")
    named = (path for path in harness.stamps if path not in harness.unnamed)
    return any(path.startswith(inside) or inside.startswith(f"{path}/") for path in named)


def changed_files(one: Agent, other: Agent) -> list[str]:
    """List the files that differ between the two agents' revisions, by their paths in the repository.

    An agent with no revision stands for the working tree, with the untracked files that git does not ignore.
    If the agents have equal keys, these are the changes that we took to be no part of the agent.
    """
    checkouts = [agent.checkout for agent in (one, other) if agent.checkout]
    if len({checkout.top for checkout in checkouts}) != 1:
        return []
    repository = checkouts[0].repository
    names = set(repository.changed(*(checkout.commit for checkout in checkouts)))
    if len(checkouts) == 1:
        ours = tuple(f"{real(path)}/" for path in checkouts[0].private)
        new = (name for name in repository.untracked() if not any(map(is_litter, name.split("/"))))
        names |= {name for name in new if not f"{repository.top}/{name}/".startswith(ours)}
    return sorted(map(as_text, names))
