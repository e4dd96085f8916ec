"""Finds the files that an agent or its build can read although `harness` does not name them, for its key."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from panebench.agents.command_files import SCRIPT_SUFFIXES
from panebench.agents.globs import EVERYTHING, Glob, Pattern, normalize, parse_exclusions
from panebench.agents.harness import Harness, RunFiles
from panebench.agents.profile_files import SHIPPED, MergedProfile, read_profile_files
from panebench.agents.revisions import PACKAGE, Tree, realpath
from panebench.errors import UsageError
from panebench.host.git import Listing

_LOGS = ("*.log", "nohup.out")
# At the top of a mount, these count only if `harness` names them or one of the agent's files mentions them.
MOUNT_NON_CODE = ("README*", "LICENSE*", "CHANGELOG*", "notes.txt", *_LOGS, "dodo.py", "doit.cfg")
# So do these, at the top of a repository and in a profile's folder in it.
_NON_CODE_FOLDERS = ("docs", "tests", "specs", ".github")
REPOSITORY_NON_CODE = (*_NON_CODE_FOLDERS, "CONTRIBUTING*", ".gitignore", "sides*.yaml")
# These mention a README or the tests for other reasons than that the agent reads them.
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in", "package.json", "Cargo.toml")

_is_non_code = re.compile("|".join(map(translate, (*MOUNT_NON_CODE, *REPOSITORY_NON_CODE)))).match
_is_log = re.compile("|".join(map(translate, _LOGS))).match
_PROFILE_FIELD = re.compile(rb"""\b(idle|extends)["']?\s*:""")
_DEPENDENCY = re.compile(r"/(node_modules|site-packages)/")
_URL = re.compile(r"https?://\S+")
# Three or more plain words in a row. One that is part of a path, a module's name or an option is not plain.
_PROSE = re.compile(r"""(?<![\w./=$-])[A-Za-z]+ [A-Za-z]+(,? [A-Za-z]+)+(?![\w/\\"'`-]|(\.|::)\w)""")
_STATEMENT = re.compile(r"\b(import|mod|cd)\b|^\w+ as \w+$")  # code that looks like prose
_BEFORE_A_SUFFIX = (  # how a program picks files by their suffix
    r"""[*"'`\\}]\.|[$%]\w+\."""  # *.md, ".md", \.md, {name}.md, $name.md
    r"|[*\\]\.[{(](\?:)?(\w+[,|])*"  # *.{txt,md}, \.(txt|md)
    r"""|(\bext|[eE]xtension|[sS]uffix|split|ends_?[wW]ith).{0,60}["']"""  # extension() == "md"
)
_MAX_BYTES_SEARCHED = 2**20
_Spellings = list[tuple[str, re.Pattern[str]]]  # see `_mention_patterns`


class _Candidate(NamedTuple):
    """A file or folder that may have to enter the key."""

    root: Path
    path: str  # from the root
    is_watched: bool  # a change to it ends the run, so it must be nothing that the agent or its build writes
    mention: str = ""  # if set, it counts only once the agent's profile or files mention this name


class ImpliedFiles:
    """Looks for such files in an agent's mounts, and in the folders and repositories that it runs from."""

    def __init__(
        self, merged: MergedProfile, tree: Tree, patterns: list[Pattern], mounts: list[Path], run: RunFiles
    ) -> None:
        self._merged, self._profile, self._tree, self._patterns = merged, merged.profile, tree, patterns
        self._home = merged.harness_folder
        self._profile_folders = [self._home, *(file.folder for file in merged.files)]
        self._mounts = [] if merged.profile.build else [source for source in mounts if source.is_dir()]
        self._suite = tree.with_mirrors(run.suite)
        # The suite and the store never count, except for a suite that holds the agent, as `--suite .` may.
        private = map(realpath, tree.with_mirrors(run.private))
        self._private = tuple(f"{path}/" for path in private if not realpath(self._home).is_relative_to(path))

    def mount_globs(self) -> Iterator[Glob]:
        """Yield a glob for all of each mount, except for the suite, profiles and MOUNT_NON_CODE."""
        for source in self._mounts:
            real = source.resolve()
            lines = [f"/{pattern}" for pattern in MOUNT_NON_CODE]
            # One of those counts after all if a link leads to it, as AGENTS.md may to README.md.
            lines += [f"!/{realpath(link).name}" for link in source.iterdir() if link.is_symlink()]
            for path in (*map(Path.resolve, self._suite), *self._find_profiles(real)):
                if real in path.parents:
                    lines.append("/" + re.sub(r"([^\w/])", r"\\\1", str(path.relative_to(real))))
            exclusions = ((source, GitIgnoreSpec.from_lines(lines)), *parse_exclusions(self._patterns))
            yield Glob(str(source), self._home, source, EVERYTHING, exclusions, is_mount=True)

    def add_to(self, named: Harness) -> tuple[Harness, Harness]:
        """Add the implied files. Return those that must not change during a run, and all those of the key."""
        waiting = [*self._find_in_mounts(), *self._find_on_host(self._host_folders(named))]
        unmentioned = {name: _mention_patterns(name) for name in {one.mention for one in waiting} - {""}}
        _drop_mentioned(unmentioned, f"{self._profile.start_text}\n{self._profile.build}")
        searched: set[str] = set()
        taken: list[_Candidate] = []
        keyed = named
        while waiting:
            _search_files(unmentioned, keyed.contents.keys() - searched)
            searched.update(keyed.contents)
            if not (more := [one for one in waiting if one.mention not in unmentioned]):
                break
            taken += more
            waiting = [one for one in waiting if one.mention in unmentioned]
            keyed = self._scan_with(named, taken)
        watched = [one for one in taken if one.is_watched]
        return keyed if watched == taken else self._scan_with(named, watched), keyed

    def _scan_with(self, named: Harness, candidates: Sequence[_Candidate]) -> Harness:
        """Scan the named files together with the candidates."""
        paths: dict[Path, set[str]] = defaultdict(set)
        for candidate in candidates:
            paths[candidate.root].add(candidate.path)
        globs = list(named.globs)
        exclusions = parse_exclusions(self._patterns)
        for root, only in paths.items():
            # A key holds the way from the profile to the root of a relative glob, and not to an absolute one.
            is_above = self._tree.original(self._home).is_relative_to(self._tree.original(root))
            text = "." if is_above else str(root)
            is_mount = root in self._mounts
            globs.append(Glob(text, self._home, root, EVERYTHING, exclusions, is_mount, frozenset(only)))
        return self._tree.scan(globs, named.skipped) if paths else named

    def _find_profiles(self, top: Path) -> Iterator[Path]:
        """Yield this profile and its neighbours under `top`. A profile is in a key by its fields."""
        for folder in {folder.resolve() for folder in self._profile_folders}:
            for path in (*folder.glob("*.yaml"), *folder.glob("*.yml")) if folder.is_relative_to(top) else ():
                with suppress(UsageError, OSError):
                    is_likely = path.is_file() and _PROFILE_FIELD.search(path.read_bytes())
                    if is_likely and read_profile_files(path):
                        yield path

    def _find_in_mounts(self) -> Iterator[_Candidate]:
        """Yield the files that `mount_globs` leaves out unless they are mentioned."""
        for source in self._mounts:
            real = source.resolve()
            non_code = [path for pattern in MOUNT_NON_CODE for path in real.glob(pattern)]
            for path in (*non_code, *self._find_profiles(real)):
                if not f"{path}/".startswith(self._private):
                    yield _Candidate(source, str(path.relative_to(real)), True, path.name)

    def _host_folders(self, named: Harness) -> list[Path]:
        """List the user's folders from which the agent or its build runs on the host."""
        merged, profile = self._merged, self._profile
        folders = [folder for folder in merged.folders.values() if folder != SHIPPED]
        is_own = profile.command and (folders or merged.stated_in["command"].folder != SHIPPED)
        if not (self._patterns and (profile.build or (profile.runs_in == "host" and is_own))):
            return []
        roots = [glob.root for glob in named.globs if not glob.root.is_relative_to(PACKAGE)]
        return list(dict.fromkeys(map(self._tree.locate, (merged.files[0].folder, *folders, *roots))))

    def _find_on_host(self, folders: Sequence[Path]) -> Iterator[_Candidate]:
        """Yield the files of these folders' repositories, and the other entries of the folders themselves."""
        tops: list[Path] = []
        listed: set[str] = set()

        def is_in_git(folder: Path) -> bool:
            return any(map(realpath(folder).is_relative_to, tops))

        for folder in folders:
            if not is_in_git(folder) and (listing := self._tree.list_repository(folder)):
                # A superproject lists its submodules as they are in the working tree.
                yield from self._find_in_repository(listing, folder, left_out=map(self._tree.original, tops))
                tops.append(listing.top)
                listed |= {f"{listing.top}/{path}" for path in (*listing.tracked, *listing.untracked)}
        if self._profile.build or not folders:  # outside git, nothing tells a source from an output
            return
        starts = [] if self._profile.files else [self._tree.locate(self._tree.cwd)]
        for folder in dict.fromkeys((*folders, *starts)):
            for one in self._find_in_folder(folder):
                # Of what git ignores, a folder holds dependencies or outputs. A file may hold settings.
                path = f"{realpath(folder)}/{one.path}"
                if not is_in_git(folder) or (path not in listed and os.path.isfile(path)):
                    yield one

    def _find_in_repository(
        self, listing: Listing, folder: Path, left_out: Iterable[Path]
    ) -> Iterator[_Candidate]:
        """Yield each file of a repository that git does not ignore."""
        top = listing.top
        root = normalize(folder / os.path.relpath(top, realpath(folder)))
        skipped = (*self._private, *(f"{path}/" for path in left_out))
        inside = [each for each in map(realpath, self._profile_folders) if each.is_relative_to(top)]
        bases = sorted({f"{base}/".removeprefix(f"{top}/") for base in (top, *inside)})
        profiles = {str(path.relative_to(top)) for path in self._find_profiles(top)}
        untracked = set(_find_new_sources(listing, bases) if self._profile.build else listing.untracked)
        cwd = str(realpath(self._tree.cwd))
        for path in (*listing.tracked, *sorted(untracked)):
            heads = [path[len(base) :].partition("/")[0] for base in bases if path.startswith(base)]
            if f"{top}/{path}/".startswith(skipped) or (path in untracked and any(map(_is_log, heads))):
                continue
            may_be_output = path in untracked and not path.endswith(SCRIPT_SUFFIXES)
            # A report that the user writes into the working directory must not rerun every trial.
            is_loose = may_be_output and os.path.dirname(f"{top}/{path}") == cwd
            mention = os.path.basename(path) if is_loose or path in profiles else ""
            is_watched = not (self._profile.build or may_be_output)
            yield _Candidate(root, path, is_watched, next(filter(_is_non_code, heads), mention))

    def _find_in_folder(self, folder: Path) -> Iterator[_Candidate]:
        """Yield a folder's entries. It may be a whole home directory, so each needs a mention."""
        profile_folders = [realpath(self._tree.original(each)) for each in self._profile_folders]
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                end = realpath(self._tree.original(path))
                holds_profile = any(each.is_relative_to(end) for each in profile_folders)
                if not (holds_profile or f"{end}/".startswith(self._private) or _is_log(path.name)):
                    yield _Candidate(folder, path.name, path.name.endswith(SCRIPT_SUFFIXES), path.name)


def _find_new_sources(listing: Listing, bases: Collection[str]) -> Iterator[str]:
    """Yield the untracked files that look like a build's new sources, and not like its outputs.

    Such a file has the suffix of a tracked one in the nearest folder that has any. A new folder directly
    in one of `bases`, such as dist, is taken for an output.
    """
    suffixes: dict[str, set[str]] = defaultdict(set)
    for path in listing.tracked:
        suffixes[os.path.dirname(path)].add(os.path.splitext(path)[1])
    for path in listing.untracked:
        folder = own = os.path.dirname(path)
        while folder and folder not in suffixes:
            folder = os.path.dirname(folder)
        suffix = os.path.splitext(path)[1]
        is_in_new_top = folder != own and os.path.join(folder, "") in bases
        if suffix and suffix in suffixes.get(folder, ()) and not is_in_new_top:
            yield path


def _search_files(unmentioned: dict[str, _Spellings], paths: Iterable[str]) -> None:
    """Remove the names that one of these files mentions. Dependencies and manifests do not count."""
    for path in paths:
        if unmentioned and not (_DEPENDENCY.search(path) or os.path.basename(path) in MANIFESTS):
            with suppress(OSError), open(path, "rb") as file:
                _drop_mentioned(unmentioned, os.fsdecode(file.read(_MAX_BYTES_SEARCHED)))


def _drop_mentioned(unmentioned: dict[str, _Spellings], text: str) -> None:
    """Remove the names that the text mentions."""
    wanted = {pair for pairs in unmentioned.values() for pair in pairs}
    found = {(word, pattern) for word, pattern in wanted if _is_mentioned(word, pattern, text)}
    for name in [name for name, pairs in unmentioned.items() if not found.isdisjoint(pairs)]:
        del unmentioned[name]


def _is_mentioned(word: str, pattern: re.Pattern[str], text: str) -> bool:
    """Return whether the pattern, which holds the word, matches outside the text's URLs."""
    if word not in text:
        return False
    lines = _URL.sub("", "\n".join(line for line in text.split("\n") if word in line))
    if word in _NON_CODE_FOLDERS:  # "run the tests first" names no folder
        lines = _PROSE.sub(lambda words: words[0] if _STATEMENT.search(words[0]) else " ", lines)
    return bool(pattern.search(lines))


def _mention_patterns(name: str) -> _Spellings:
    """List the words by which a program can name that file, each with a pattern that finds it in use."""
    stem, suffix = os.path.splitext(name)
    module = stem if suffix in SCRIPT_SUFFIXES else name  # a module is imported without its suffix
    spellings = [(module, rf"(?<![\w-]){re.escape(module)}(?![\w-])")]
    if suffix and _is_non_code(name):  # README*, or "README" + suffix
        spellings.append((stem, rf"""["'`/]{re.escape(stem)}\.?["'`]|\b{re.escape(stem)}\.?\*"""))
    if kind := suffix[1:]:
        spellings.append((kind, rf"({_BEFORE_A_SUFFIX}){re.escape(kind)}(?![\w(-])"))
    return [(word, re.compile(pattern)) for word, pattern in spellings]
