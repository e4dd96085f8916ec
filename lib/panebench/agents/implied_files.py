"""Finds the files that an agent or its build can read although `harness` does not name them, for its key."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from panebench.agents.git import Listing, real
from panebench.agents.globs import EVERYTHING, Exclusion, Glob, Pattern, exclusions_in, mount_glob, tidy
from panebench.agents.harness import Harness, shown
from panebench.agents.profile import Profile
from panebench.agents.profile_files import read_files
from panebench.agents.revisions import Tree
from panebench.errors import UsageError
from panebench.specs.fields import PLACEHOLDER, fill
from panebench.specs.files import copied_sources

LOGS = ("*.log", "nohup.out")
# At the top of a mount, these count only if `harness` names them or one of the agent's files mentions them.
MOUNT_NON_CODE = ("README*", "LICENSE*", "CHANGELOG*", "notes.txt", *LOGS, "dodo.py", "doit.cfg")
SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl")
STORE_FOLDERS = ("trials", "aside", "ungraded", "partial", "attempts", "contents", "contexts", "audits")
_PROFILE_FIELD = re.compile(rb"""\b(idle|extends)["']?\s*:""")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_INTERPRETED = re.compile(
    r"\s*(?:exec +)?(?:(?:\{\{ ?python ?\}\}|python[\d.]*|(?:ba|da|z)?sh|node|perl|ruby) +(?:-\w+ +)*)?(\S+)"
)


@dataclass(frozen=True)
class RunFiles:
    """What a run reads and writes for itself."""

    suite: tuple[Path, ...] = ()
    store: Path | None = None

    @property
    def private(self) -> tuple[Path, ...]:
        return (*self.suite, self.store) if self.store else self.suite

    def written(self, profile: Profile) -> list[Path]:
        """A container sees nothing of the store. The host sees the user's own files in it."""
        if self.store is None:
            return _our_output()
        is_masked = profile.runs_in == "container" and profile.command and not profile.build
        return [*([self.store] if is_masked else (self.store / n for n in STORE_FOLDERS)), *_our_output()]


def _our_output() -> list[Path]:
    """Where `>` sends it."""
    paths = []
    for descriptor in (1, 2):
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                paths.append(Path(os.readlink(f"/proc/self/fd/{descriptor}")))
    return paths


def mount_globs(
    sources: Sequence[Path], folders: Sequence[Path], patterns: Sequence[Pattern], suite: Sequence[Path]
) -> Iterator[Glob]:
    """For all else that the container sees. `folders` are the profile's."""
    for source in sources:
        real = source.resolve()
        unseen = [*(path.resolve() for path in suite), *profiles_in(folders, real)]
        lines = [re.sub(r"([^\w/])", r"\\\1", str(p.relative_to(real))) for p in unseen if real in p.parents]
        linked = [
            f"!/{Path(os.path.realpath(link)).name}" for link in source.iterdir() if link.is_symlink()
        ]  # AGENTS.md, say
        left_out = Exclusion(
            source, (*(f"/{line}" for line in MOUNT_NON_CODE), *linked, *(f"/{line}" for line in lines))
        )
        yield mount_glob(source, folders[0], (left_out, *exclusions_in(patterns)))


def papers_in(source: Path, folders: Sequence[Path]) -> list[str]:
    """List the papers and profiles that `mount_globs` leaves out of a mount, by their paths in it."""
    real = source.resolve()
    paths = [
        *(path for pattern in MOUNT_NON_CODE for path in real.glob(pattern)),
        *profiles_in(folders, real),
    ]
    return [str(path.relative_to(real)) for path in paths]


def profiles_in(folders: Sequence[Path], mount: Path) -> Iterator[Path]:
    """This one is in the key by its fields, and the others are other agents."""
    for folder in {folder.resolve() for folder in folders}:
        for path in (*folder.glob("*.yaml"), *folder.glob("*.yml")) if folder.is_relative_to(mount) else ():
            with suppress(UsageError, OSError):
                if path.is_file() and _PROFILE_FIELD.search(path.read_bytes()) and read_files(path):
                    yield path


def doubt(
    profile: Profile,
    places: Mapping[str, Path],
    mounts: Sequence[Path],
    harness: Harness,
    patterns: Sequence[Pattern],
    cwd: Path,
) -> str:
    """Why the key cannot tell what a launch of this agent runs, if it cannot."""
    exclusions = exclusions_in(patterns)

    def is_settled(path: str) -> bool:
        slash = "" if os.path.isfile(path) else "/"
        is_left_out = any(
            each.spec.match_file(os.path.relpath(path, each.folder) + slash) for each in exclusions
        )
        return is_left_out or _is_among(path, harness)

    if profile.build and len([mount for mount in mounts if not _is_among(str(mount), harness)]) > 1:
        for path in map(str, mounts):
            if not is_settled(path):
                return (
                    f"we cannot tell whether its build makes the mount {shown(path)}. "
                    'If so, leave it out with "!". If not, name it under "harness"'
                )
    if harness.doubt or profile.runs_in != "host" or not profile.command:
        return harness.doubt
    if not harness.contents and not _is_inline(profile, places):
        return 'it runs on the host, and nothing names its files. Name them under "harness"'
    if profile.build:  # what its command names are outputs
        return ""
    for path in named_files(profile, places, cwd):
        if not is_settled(path):
            return f'it is given {shown(path)}. Name that under "harness", or leave it out with "!"'
    return ""


def _is_inline(profile: Profile, places: Mapping[str, Path]) -> bool:
    """Whether the program that it starts is one of its `files`, and is told no folder of the profile's."""
    program = _INTERPRETED.match(profile.command or "")
    placed = {os.path.normpath(path) for path, content in profile.files.items() if content is not None}
    for top, source in copied_sources(profile.files.items()):
        placed |= {os.path.normpath(f"{top}/{member.name}") for member in source.members}
    is_own = program and os.path.normpath(program[1]) in placed
    return bool(is_own) and not places.keys() & PLACEHOLDER.findall(profile.start_text)


def named_files(profile: Profile, places: Mapping[str, Path], cwd: Path) -> Iterator[str]:
    """The user's files and folders that a word of its command or its variables names."""
    text = re.sub(PLACEHOLDER, r"{{\1}}", "\n".join([*profile.commands, *profile.env.values()]))
    words = [*re.split(r"""[\s"'=:;,&|<>()]+""", text), *(quoted for _, quoted in _QUOTED.findall(text))]
    for module in re.findall(r"(?<!-P) -m +([\w.]+)", text):
        words += [module.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
    homes = [tidy(folder.absolute()) for folder in (*places.values(), cwd)]
    # With `files` it starts among those. It may go to a folder of the profile's, if it is told one.
    told = PLACEHOLDER.findall(text)
    starts = [*([] if profile.files else [cwd]), *(places[name] for name in places if name in told)]
    for word in (word for word in words if "/" in word or "." in word):
        named = Path(os.path.expanduser(fill(word, {name: str(folder) for name, folder in places.items()})))
        for path in [tidy(start / named) for start in starts] or [named] * named.is_absolute():
            is_at_home = any(home in path.parents for home in homes)
            is_script = path.suffix in (*SCRIPTS, ".md") and not path.is_relative_to("/usr")
            is_above = any(home.is_relative_to(path) for home in homes)
            if os.path.exists(path) and (is_at_home or is_script) and not is_above:
                yield str(path)


def _is_among(path: str, harness: Harness) -> bool:
    if not os.path.isfile(path):
        return any(name.startswith(f"{path}/") for name in harness.contents)
    info = os.stat(path)
    return path in harness.contents or any(
        entry.stamp[4:] == (info.st_ino, info.st_dev) for entry in harness.stamps.values()
    )


# Like MOUNT_NON_CODE, for the top of a repository and for a profile's folder in it.
PAPER_FOLDERS = ("docs", "tests", "specs", ".github")
REPOSITORY_NON_CODE = (*PAPER_FOLDERS, "CONTRIBUTING*", ".gitignore", "sides*.yaml")
# These mention a README or the tests for other reasons than that the agent reads them.
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in", "package.json", "Cargo.toml")

_is_paper = re.compile("|".join(map(translate, (*MOUNT_NON_CODE, *REPOSITORY_NON_CODE)))).match
_is_log = re.compile("|".join(map(translate, LOGS))).match
_DEPENDENCY = re.compile(r"/(node_modules|site-packages)/")
_URL = re.compile(r"https?://\S+")
# Three or more plain words in a row. One that is part of a path, a module's name or an option is not plain.
_PROSE = re.compile(r"""(?<![\w./=$-])[A-Za-z]+ [A-Za-z]+(,? [A-Za-z]+)+(?![\w/\\"'`-]|(\.|::)\w)""")
_STATEMENT = re.compile(r"\b(import|mod|cd)\b|^\w+ as \w+$")  # code that looks like prose
# How a program picks files by their suffix.
_BEFORE_A_SUFFIX = "|".join(
    (
        r"""[*"'`\\}]\.|[$%]\w+\.""",  # *.md, ".md", \.md, {name}.md, $name.md
        r"[*\\]\.[{(](\?:)?(\w+[,|])*",  # *.{txt,md}, \.(txt|md)
        r"""(\bext|[eE]xtension|[sS]uffix|split|ends_?[wW]ith).{0,60}["']""",  # extension() == "md"
    )
)
_MOST_BYTES_SEARCHED = 2**20


class _Candidate(NamedTuple):
    root: Path
    path: str  # from the root
    is_watched: bool  # a change to it ends the run, so it must be nothing that the agent or its build writes
    mention: str = ""  # if set, it counts only once the agent's profile or files mention this name


@dataclass(frozen=True)
class Reach:
    """The places that an agent and its build can read."""

    profile: Profile
    tree: Tree
    home: Path  # the folder that `harness` is relative to
    profile_folders: Sequence[Path]
    host_folders: Sequence[Path]  # the user's own, from which the agent or its build runs on the host
    mounts: Sequence[Path]  # those that count whole, but for their papers
    private: Sequence[Path]  # the suite and the store
    exclusions: Sequence[Exclusion]

    def widen(self, named: Harness) -> tuple[Harness, Harness]:
        """Return the files that must not change during a run, and all the files of the key."""
        waiting = [*self._in_mounts(), *self._on_host()]
        search = _Search({one.mention for one in waiting} - {""})
        search.look_in(f"{self.profile.start_text}\n{self.profile.build}")
        taken: list[_Candidate] = []
        covered = named
        while waiting:
            search.read(covered.contents)
            if not (more := [one for one in waiting if one.mention not in search.missing]):
                break
            taken += more
            waiting = [one for one in waiting if one.mention in search.missing]
            covered = self._with(named, taken)
        watched = [one for one in taken if one.is_watched]
        return covered if watched == taken else self._with(named, watched), covered

    def _with(self, named: Harness, candidates: Sequence[_Candidate]) -> Harness:
        paths: dict[Path, set[str]] = defaultdict(set)
        for candidate in candidates:
            paths[candidate.root].add(candidate.path)
        more = [self._glob(root, frozenset(listed)) for root, listed in paths.items()]
        return self.tree.harness([*named.globs, *more], named.skipped) if more else named

    def _glob(self, root: Path, only: frozenset[str]) -> Glob:
        # A key holds the way from the profile to the root of a relative glob, and not to an absolute one.
        is_above = self.tree.original(self.home).is_relative_to(self.tree.original(root))
        text, is_mount = "." if is_above else str(root), root in self.mounts
        return Glob(text, self.home, Path.cwd(), root, EVERYTHING, tuple(self.exclusions), is_mount, only)

    def _in_mounts(self) -> Iterator[_Candidate]:
        private = self._private_prefixes()
        for source in self.mounts:
            for path in papers_in(source, self.profile_folders):
                if not f"{real(source)}/{path}/".startswith(private):
                    yield _Candidate(source, path, True, os.path.basename(path))

    def _on_host(self) -> Iterator[_Candidate]:
        tops: list[Path] = []
        listed: set[str] = set()

        def is_in_git(folder: Path) -> bool:
            return any(map(real(folder).is_relative_to, tops))

        folders = list(dict.fromkeys(map(self.tree.place, self.host_folders)))
        for folder in folders:
            if not is_in_git(folder) and (listing := self.tree.listing(folder)):
                # A superproject lists its submodules as they are in the working tree.
                yield from self._in_repository(listing, folder, left_out=map(self.tree.original, tops))
                tops.append(listing.top)
                listed |= {f"{listing.top}/{path}" for path in (*listing.tracked, *listing.untracked)}
        if self.profile.build or not folders:  # outside git, nothing tells a source from an output
            return
        starts = [] if self.profile.files else [self.tree.place(self.tree.cwd)]
        for folder in dict.fromkeys((*folders, *starts)):
            for one in self._in_folder(folder):
                # Of what git ignores, a folder holds dependencies or outputs. A file may hold settings.
                path = f"{real(folder)}/{one.path}"
                if not is_in_git(folder) or (path not in listed and os.path.isfile(path)):
                    yield one

    def _in_repository(
        self, listing: Listing, folder: Path, left_out: Iterable[Path]
    ) -> Iterator[_Candidate]:
        """Yield each file that git does not ignore."""
        top, is_built = listing.top, bool(self.profile.build)
        root = tidy(folder / os.path.relpath(top, real(folder)))
        skipped = (*self._private_prefixes(), *(f"{path}/" for path in left_out))
        inside = [each for each in map(real, self.profile_folders) if each.is_relative_to(top)]
        bases = {f"{base}/".removeprefix(f"{top}/") for base in (top, *inside)}
        profiles = {str(path.relative_to(top)) for path in profiles_in(self.profile_folders, top)}
        untracked = set(_likely_sources(listing, bases) if is_built else listing.untracked)
        cwd = str(real(self.tree.cwd))
        for path in (*listing.tracked, *sorted(untracked)):
            heads = [path[len(base) :].partition("/")[0] for base in sorted(bases) if path.startswith(base)]
            if f"{top}/{path}/".startswith(skipped):
                continue
            may_be_output = path in untracked and not path.endswith(SCRIPTS)
            # A report that the user writes into the working directory must not rerun every trial.
            is_loose = may_be_output and os.path.dirname(f"{top}/{path}") == cwd
            mention = os.path.basename(path) if is_loose or path in profiles else ""
            if not (path in untracked and any(map(_is_log, heads))):
                is_watched = not (is_built or may_be_output)
                yield _Candidate(root, path, is_watched, next(filter(_is_paper, heads), mention))

    def _in_folder(self, folder: Path) -> Iterator[_Candidate]:
        """Yield a folder's entries. It may be a whole home directory, so each needs a mention."""
        skipped = self._private_prefixes()
        holders = [real(self.tree.original(each)) for each in self.profile_folders]
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                end = real(self.tree.original(path))
                holds_it = any(each.is_relative_to(end) for each in holders)
                if not (holds_it or f"{end}/".startswith(skipped) or _is_log(path.name)):
                    yield _Candidate(folder, path.name, path.name.endswith(SCRIPTS), path.name)

    def _private_prefixes(self) -> tuple[str, ...]:
        """List the suite and the store, but not a suite that holds the agent, as `--suite .` may."""
        home = real(self.home)
        return tuple(f"{path}/" for path in map(real, self.private) if not home.is_relative_to(path))


def _likely_sources(listing: Listing, bases: Collection[str]) -> Iterator[str]:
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


class _Search:
    """Looks for file names in texts. `missing` holds those that no text has mentioned yet."""

    def __init__(self, names: Iterable[str]) -> None:
        self.missing = {name: _spellings(name) for name in names}
        self._read: set[str] = set()

    def look_in(self, text: str) -> None:
        asked = {spelling for spellings in self.missing.values() for spelling in spellings}
        found = {(word, pattern) for word, pattern in asked if _is_used(word, pattern, text)}
        self.missing = {name: each for name, each in self.missing.items() if found.isdisjoint(each)}

    def read(self, paths: Iterable[str]) -> None:
        for path in paths:
            is_skipped = path in self._read or _DEPENDENCY.search(path) or os.path.basename(path) in MANIFESTS
            if self.missing and not is_skipped:
                self._read.add(path)
                with suppress(OSError), open(path, "rb") as file:
                    self.look_in(os.fsdecode(file.read(_MOST_BYTES_SEARCHED)))


def _is_used(word: str, pattern: re.Pattern[str], text: str) -> bool:
    """Return whether the pattern, which holds the word, matches outside the text's URLs."""
    if word not in text:
        return False
    lines = _URL.sub("", "\n".join(line for line in text.split("\n") if word in line))
    if word in PAPER_FOLDERS:  # "run the tests first" names no folder
        lines = _PROSE.sub(lambda words: words[0] if _STATEMENT.search(words[0]) else " ", lines)
    return bool(pattern.search(lines))


def _spellings(name: str) -> list[tuple[str, re.Pattern[str]]]:
    """List the words by which a program names that file, each with a pattern that finds it in use."""
    stem, suffix = os.path.splitext(name)
    module = stem if suffix in SCRIPTS else name  # a module is imported without its suffix
    spellings = [(module, rf"(?<![\w-]){re.escape(module)}(?![\w-])")]
    if suffix and _is_paper(name):  # README*, or "README" + suffix
        spellings.append((stem, rf"""["'`/]{re.escape(stem)}\.?["'`]|\b{re.escape(stem)}\.?\*"""))
    if kind := suffix[1:]:
        spellings.append((kind, rf"({_BEFORE_A_SUFFIX}){re.escape(kind)}(?![\w(-])"))
    return [(word, re.compile(pattern)) for word, pattern in spellings]
