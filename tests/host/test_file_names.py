"""Names on a disk that ignores case and Unicode's forms, and the files that macOS adds to folders."""

import os
import unicodedata
from pathlib import Path

import pytest

from panebench.errors import UsageError
from panebench.host import git, system
from panebench.host.file_names import check_distinct
from panebench.plan.options import Options
from panebench.plan.request import private_paths
from panebench.pruning.inventory import _read_trial_folder
from panebench.setup.checkout import write_checkout
from panebench.specs.harbor.files import BuildContext, FileTree, MemoryBudget
from panebench.specs.sources import read_source
from tests.project import task
from tests.repository import Repository

FINDER_FILES = {".DS_Store": b"\0\0\0\x01Bud1\0\0", "._Dockerfile": b"\0\x05\x16\x07\0\x02\0\0"}


@pytest.fixture
def mac_disk(monkeypatch):
    """Have `lexists` find a name under each spelling, as it does on a Mac."""

    def fold(name):
        return unicodedata.normalize("NFC", name).lower()

    def lexists(path):
        folder, name = os.path.split(os.path.abspath(path))
        return os.path.isdir(folder) and fold(name) in map(fold, os.listdir(folder))

    monkeypatch.setattr(os.path, "lexists", lexists)
    monkeypatch.setattr(system, "is_macos", lambda: True)


@pytest.mark.parametrize(
    "pair", [("README", "readme"), ("src/A/one", "src/a/two"), ("Lib", "lib/x"), ("caf\xe9", "cafe\u0301")]
)
def test_two_spellings_of_a_name_are_refused_only_where_the_disk_cannot_hold_both(pair, tmp_path, request):
    check_distinct(pair, tmp_path)
    request.getfixturevalue("mac_disk")
    check_distinct([pair[0], pair[0], f"other/{pair[1]}"], tmp_path)
    with pytest.raises(UsageError, match="for one name"):
        check_distinct(pair, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_commit_is_not_checked_out_with_a_file_or_a_tag_lost(tmp_path, mac_disk):
    repository = Repository(tmp_path / "own")
    tagged = repository.commit({"a": ""})
    for name in ("v1", "V1"):
        repository.git("tag", name)
    both = repository.commit({"docs/Notes": "one", "docs/notes": "two"})
    source = git.Repository.containing(repository.folder)
    for commit, names in ((both, '"docs/Notes" and "docs/notes"'), (tagged, '"refs/tags/V1" and')):
        (tmp_path / commit).mkdir()
        with pytest.raises(UsageError, match=names):
            write_checkout(source, commit, tmp_path / commit, 10)
    with pytest.raises(UsageError, match="docs/Notes"):
        source.write(both, tmp_path / "revision", tmp_path / "index")


def test_a_suite_that_is_typed_in_another_case_is_still_kept_from_the_agent(tmp_path, mac_disk):
    (tmp_path / "specs").mkdir()
    options = Options(suite=(tmp_path / "Specs",), results=tmp_path / "New")
    assert private_paths(options, ()) == (tmp_path / "specs", tmp_path / "New")


@pytest.mark.parametrize(
    "read",
    [read_source, BuildContext, lambda path: FileTree([str(path)], str(path), MemoryBudget())],
    ids=["from", "environment", "tests"],
)
def test_what_finder_adds_to_a_folder_is_left_out_and_a_namesake_is_not(read, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch")
    before = read(tmp_path).digest
    for name, data in FINDER_FILES.items():
        (tmp_path / name).write_bytes(data)
    assert read(tmp_path).digest == before
    (tmp_path / ".DS_Store").write_text("a task's own")
    assert read(tmp_path).digest != before


def test_a_store_that_finder_has_shown_is_reused_and_pruned(project):
    project.spec(task())
    project.outcomes = {"one": "PASS"}
    project("run", "--model", "oracle")
    for folder, _, _ in os.walk(project.folder):
        Path(folder, ".DS_Store").write_bytes(FINDER_FILES[".DS_Store"])
    again = project("run", "--model", "oracle")
    assert (again.results, again.fresh) == ({"one": "PASS"}, [])
    (folder,) = project.folder.glob("results/trials/*/")
    assert _read_trial_folder(project.folder / "results", folder).is_ours
