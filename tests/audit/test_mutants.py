import pytest

from panebench.audit.mutants import MAX_FILES, Change, list_changes, make_mutants
from panebench.results.attempt import Files
from panebench.sandbox.snapshot import GONE, Entry
from panebench.specs.task import Task
from tests.project import task

FILE = Entry("file", 0o644, modified=1, size=5, content="a")


def made(**fields):
    return Task.model_validate(task(**fields))


def written(*paths):
    return [Change(path, GONE, FILE) for path in paths]


def test_mutants_are_bounded_but_all_files_are_emptied_together():
    emptied, *single = make_mutants(made(), written(*(f"/root/{n}" for n in range(500))), ())
    assert len(single) == 3 * MAX_FILES
    assert emptied.is_finding
    assert len(emptied.damage.splitlines()) == 500


def test_incidental_covers_what_is_below_a_path_and_not_its_namesakes():
    found = make_mutants(made(incidental=["log"]), written("/root/log/a", "/root/logic"), ())
    assert {"logic" in mutant.what and "log/a" not in mutant.what for mutant in found} == {True}


def test_a_name_that_is_no_utf8_can_be_reported():
    assert make_mutants(made(), written("/root/\udcff"), ())[1].what == "without \ufffd"


@pytest.mark.parametrize("at_start", [GONE, FILE, Entry("folder", is_opaque=True)])
def test_a_file_of_the_image_whose_folder_the_setup_removed_is_new_when_it_comes_back(at_start):
    end = {"/a": Entry("folder", is_opaque=True), "/a/b": Entry("folder"), "/a/b/f": FILE}
    change = list_changes(Files({"/a": at_start}, end, {"/a/b": Entry("folder"), "/a/b/f": FILE}))[-1]
    assert (change.path, change.before, change.is_written) == ("/a/b/f", GONE, True)


def test_a_rewrite_counts_as_a_change_and_a_folders_times_and_caches_do_not():
    start = dict.fromkeys(["/kept", "/mode", "/rewritten", "/removed"], FILE) | {"/folder": Entry("folder")}
    end = {
        "/kept": FILE._replace(changed=9),
        "/mode": FILE._replace(mode=0o600),
        "/rewritten": FILE._replace(modified=2),
        "/folder": Entry("folder", modified=2),
        "/folder/__pycache__/a.pyc": FILE,
        "/linked": Entry("hard link", content="/kept"),
        "/large": FILE._replace(mode=0o755),
        "/of the image": GONE,
    }
    changes = list_changes(Files(start, end, {"/of the image": FILE, "/large": FILE._replace(content="")}))
    assert {
        change.path: (change.before != GONE, change.after != GONE, change.is_written) for change in changes
    } == {
        "/large": (True, True, False),
        "/linked": (False, True, True),
        "/mode": (True, True, False),
        "/of the image": (True, False, False),
        "/removed": (True, False, False),
        "/rewritten": (True, True, True),
    }
