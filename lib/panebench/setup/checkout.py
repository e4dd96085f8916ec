"""Makes the image of a task with `repo`: a checkout that holds nothing later than its commit, and `install`.

The checkout is made on the host, in a new repository that fetches only that commit and its ancestors. So
the image needs no git, and no later object, ref or reflog can come along.
"""

import os
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path
from shlex import quote

from panebench.errors import RigError, UsageError
from panebench.host.file_names import check_distinct
from panebench.host.git import LINK, SUBMODULE, GitError, Repository, run_git
from panebench.sandbox import images
from panebench.sandbox.derived import Project, derive
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.repo import is_test_file
from panebench.specs.task_image import Checkout
from panebench.trials.preparation import KEPT_TESTS, keep_tests_snippet

_DEPTH = 1000  # commits of history. Each task's image has its own copy.
_REQUIRE_EMPTY = Script(__file__, "require_empty.sh")
# The user's settings could convert line endings, or decrypt files with a filter.
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
_NO_SETTINGS |= {"GIT_ATTR_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}
# Inodes and ctimes differ in each container. If they counted, `git status` would read every file.
_CONFIG = """
[core]
\tcheckStat = minimal
\ttrustctime = false
\tignoreCase = false
[user]
\tname = Developer
\temail = developer@localhost
"""


def derive_with_checkout(tag: str, base_id: str, install: str, checkout: Checkout) -> None:
    """Check the commit out on the base image, run `install` there, and tag the result."""
    workdir, user = checkout.workdir, images.image_config(base_id).user
    with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
        try:
            source = Repository.containing(checkout.repository)
            paths = write_checkout(source, checkout.commit, Path(folder), _DEPTH)
        except UsageError as error:
            raise RigError(f"{checkout.commit[:12]} cannot be checked out: {error}") from None
        upload = partial(_add_to_archive, folder, workdir)
        tests = [f"./{path}\n" for path in paths if _is_kept_test(path, checkout)]
        listing = f"mkdir -p {KEPT_TESTS}; printf %s {quote(''.join(tests))} > {KEPT_TESTS}/list"
        before = [
            Snippet("checkout", _REQUIRE_EMPTY.given(workdir)),
            Snippet("checkout", listing, upload=upload),
        ]
        after = [keep_tests_snippet(workdir)]
        if user:  # `install` runs as root and the trial as that user, and git trusts only the owner
            before.append(Snippet("checkout", f"chown -hR 0:0 {quote(workdir)}"))
            after.append(Snippet("checkout", f"chown -hR {quote(user)} {quote(workdir)} {KEPT_TESTS}"))
        derive(tag, base_id, install, "the task's", Project(workdir, before, after))


def _is_kept_test(path: str, checkout: Checkout) -> bool:
    """Return whether the path is a test to keep a copy of. tar and sha256sum escape a name that is odd."""
    is_plain = path.isprintable() and "\\" not in path
    return bool(checkout.test_files) and is_plain and is_test_file(path, checkout.test_files)


def _add_to_archive(folder: str, workdir: str, archive: tarfile.TarFile) -> None:
    """Add the checkout to a tar archive, with the modes that git would give under the usual umask."""

    def normalize(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        return member

    archive.add(folder, workdir.lstrip("/"), filter=normalize)


def write_checkout(source: Repository, commit: str, top: Path, depth: int) -> list[str]:
    """Make `top` a repository with that commit checked out, submodules too. Return its files' paths."""
    git = partial(run_git, top, **_NO_SETTINGS)
    object_format = [] if len(commit) == 40 else ["--object-format=sha256"]
    git("init", "--quiet", "--template=", "--initial-branch=main", *object_format)
    _fetch(source, commit, top, depth)
    check_distinct(git("ls-tree", "-rz", "--name-only", commit).split("\0"), top)
    git("-c", "core.logAllRefUpdates=false", "reset", "--quiet", "--hard", commit)
    _copy_tags(source, top)
    with (top / ".git/config").open("a") as config:
        config.write(_CONFIG)
    paths = []
    for row in git("ls-files", "--stage", "-z").split("\0")[:-1]:
        mode, object_id, _ = row.partition("\t")[0].split()
        path = row.partition("\t")[2]
        paths.append(path)
        if mode == SUBMODULE:
            write_checkout(_find_submodule(source, path, object_id), object_id, top / path, depth=1)
        elif mode != LINK and source.fill_lfs_file(top / path, path):
            git("--literal-pathspecs", "update-index", "--skip-worktree", "--", path)
    later = time.time() + 1  # git reads a file again unless it is older than the index
    os.utime(top / ".git/index", (later, later))
    return paths


def _fetch(source: Repository, commit: str, top: Path, depth: int) -> None:
    """Fetch a commit and its nearest ancestors. It has the user's settings, which may list safe folders."""
    settings = ("protocol.version=2", "fetch.unpackLimit=1", "fetch.fsckObjects=false", "gc.auto=0")
    flags = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow")
    command = [word for setting in settings for word in ("-c", setting)]
    command += ["fetch", *flags, "--no-auto-gc", f"--depth={depth}", source.git_dir.as_uri(), commit]
    try:
        run_git(top, *command, GIT_ALLOW_PROTOCOL="file")
    except GitError as error:
        raise UsageError(f"if {source.top} is a partial clone, clone it without --filter. {error}") from None


def _copy_tags(source: Repository, top: Path) -> None:
    """Tag the fetched commits as the source does, since builds take the version from that.

    Only the names are copied. A tag's message may have been written after the commit.
    """
    fetched = set(run_git(top, "rev-list", "HEAD", "--", **_NO_SETTINGS).split())
    tags = [
        (name, commit, is_annotated) for name, commit, is_annotated in source.list_tags() if commit in fetched
    ]
    check_distinct((f"refs/tags/{name}" for name, _, _ in tags), top)
    commands = []
    for name, commit, is_annotated in tags:
        if is_annotated:
            commands.append(f"tag {name}\nfrom {commit}\ntagger Developer <> 0 +0000\ndata 0\n")
        else:
            commands.append(f"reset refs/tags/{name}\nfrom {commit}\n\n")
    run_git(top, "fast-import", "--quiet", stdin="".join(commands), **_NO_SETTINGS)


def _find_submodule(source: Repository, path: str, commit: str) -> Repository:
    if submodule := source.find_submodule(path, commit):
        return submodule
    raise UsageError(
        f"your clone lacks the commit {commit[:12]} of the submodule {path}. "
        "Run git submodule update --init --recursive, and if it is shallow, git fetch --unshallow in it."
    )
