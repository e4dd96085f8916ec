"""What goes from a store, and what a later run makes of that."""

import json
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from panebench.analysis.doubts import find_oldest_graded, is_second_try
from panebench.errors import RigError, UsageError
from panebench.pruning.inventory import find_baselines, find_own_baselines
from panebench.pruning.removal import find_old_items, remove_old_items
from panebench.results.attempt import Attempt, Files, FinalState, LastTurn
from panebench.results.files import write_record
from panebench.results.lookup import AttemptIndex, AttemptKey
from panebench.results.record import Record, Row
from panebench.results.store import Finished, Store
from panebench.results.uses import Uses, note_trial_use
from panebench.sandbox.snapshot import GONE
from tests.project import CHECKOUT
from tests.reports.stored import put

DATED = "run-20200101-000000-000-1.json"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Store(Path("cache/store"))


def age(folder="."):
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            os.utime(Path(parent, name), (1, 1), follow_symlinks=False)


def prune(store, *spared, projects=()):
    """Gives the ids of the trials that are left."""
    store = Store(store.root)
    baselines = find_own_baselines(store.root, spared)
    baselines.update(*(find_baselines(other.project, other.store) for other in projects))
    remove_old_items(store, find_old_items(store, time.time() - 3600, baselines))
    return {row.trial for row in store.every_row()}


def record(path, *rows):
    write_record(Record(format=1, ts="2020-01-01T00:00:00+00:00", model="m", rows=rows), Path(path))
    return Path(path)


def attempted(store, *texts, family=None, gap=""):
    end = {
        f"/{text}": GONE._replace(form="file", content=store.contents.keep(text.encode())) for text in texts
    }
    attempt = Attempt(LastTurn(0), FinalState(Files({}, end), gap), {})
    row = Row(id="one", result="FAIL", key=secrets.token_hex(16), trial=secrets.token_hex(13))
    row = store.put(Finished(row, attempt=attempt))
    AttemptIndex(store).note(AttemptKey(family or secrets.token_hex(16), secrets.token_hex(16)), row, attempt)
    return row


def test_what_is_old_goes_unless_a_recent_run_reused_it(store):
    gone, in_a_record, reused = put(store), put(store), put(store)
    put(store, result="ERROR")
    old = record(store.root / DATED, gone, in_a_record)
    age()
    young, recent = put(store), record(store.root / DATED.replace("2020", "2021"), in_a_record)
    note_trial_use(store, [reused.model_copy(update={"cached": True})])  # its record went elsewhere
    assert prune(store) == {in_a_record.trial, reused.trial, young.trial}
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_baseline_is_found_wherever_and_however_it_is_kept(store):
    places = ["results/baseline-main.json", "before.json", "cache/store/main", "cache/store/old/v1.json"]
    places += ["deep/tracked.json", f"cache/store/{DATED}", "elsewhere/named:x.txt", "other/results/b.json"]
    places += [f"cache/store/{DATED.replace('-1.', f'-{number}.')}" for number in (2, 3)]
    rows, _ = [put(store) for _ in places], put(store)
    paths = [record(place, row) for place, row in zip(places, rows, strict=True)]
    paths[0].write_text(f"<<<<<<< HEAD\n{paths[0].read_text()}")
    paths[1].write_text(json.dumps(json.loads(paths[1].read_text()), sort_keys=True), "utf-16")
    paths[-1].write_text(paths[-1].read_text().replace('"format": 1', '"format": 99'))
    (store.root / "baseline-link.json").symlink_to(paths[-2].name)
    subprocess.run(["sh", "-ec", 'git init -q; git add "$@"', "sh", *places[4:6]], check=True)
    age()
    other = Uses(project=Path("other").absolute(), store=None)
    assert prune(store, places[6], projects=[other]) == {row.trial for row in rows}
    assert all(path.exists() for path in paths)
    with pytest.raises(UsageError, match="cannot be read"):
        prune(store, "mistyped.json")


@pytest.mark.parametrize("damaged", ["config", "index"])
def test_nothing_goes_while_git_cannot_say_what_it_tracks(store, damaged):
    tracked = record(store.root / DATED, put(store))
    subprocess.run(["sh", "-ec", 'git init -q; git add "$@"', "sh", tracked], check=True)
    Path(".git", damaged).write_text("[")
    age()
    with pytest.raises(RigError, match="nothing is removed"):
        prune(store)
    assert tracked.exists()


def test_a_kept_trial_keeps_its_lenders_and_its_other_grades(store):
    first = put(store)
    lender = put(store, parts={"replay": first.trial})
    borrower = put(store, parts={"lender": lender.trial})
    regrade = put(store, trial=borrower.trial, regraded=True)
    store.set_aside(first.key, "forced")
    record("baseline.json", regrade)
    put(store)
    age()
    assert prune(store) == {first.trial, lender.trial, borrower.trial}
    assert store.reusable(borrower.key) and store.reusable(regrade.key)


def second_tries(rows):
    retried = [row for row in rows if is_second_try(row, find_oldest_graded(rows))]
    return [row for row in rows if row in retried]


def test_the_rerun_of_a_pruned_trial_is_a_second_try(store):
    kept, failed, forgotten = (put(store, finished="1") for _ in range(3))
    store.set_aside(forgotten.key, "forced")
    record("baseline.json", kept)
    age()
    assert prune(store) == {kept.trial}
    assert os.listdir(store.root / "aside") == ["pruned"]
    later = Store(store.root)
    again = [put(later, key=row.key, result="PASS", finished="2") for row in (failed, forgotten)]
    assert second_tries([kept.model_copy(update={"cached": True}), *again]) == again
    assert again[1].forced_by == store.command
    assert AttemptIndex(later).replaced == {failed.trial, forgotten.trial}


def test_so_it_is_where_the_image_went_too_and_has_a_new_id(store):
    lost, kept, new = (secrets.token_hex(32) for _ in range(3))
    put(store, parts={"task": "installs", "image": lost})
    put(store, parts={"task": "plain", "image": kept})
    age()
    remove_old_items(store, find_old_items(store, time.time(), ()), {lost})
    again = [put(Store(store.root), parts={"task": task, "image": new}) for task in ("installs", "plain")]
    assert [(row.forced, row.forced_by) for row in again] == [(True, store.command), (False, "")]


def test_a_side_that_is_pruned_whole_is_beyond_doubt_and_a_part_of_it_is_not(store):
    rows = [put(store, force=True, key=put(store).key) for _ in range(2)]
    record("baseline.json", rows[0])
    age()
    prune(store)
    kept = rows[0].model_copy(update={"cached": True})
    assert second_tries([kept, again := put(Store(store.root), key=rows[1].key, finished="2")]) == [again]
    os.remove("baseline.json")
    age()
    prune(store)
    assert not second_tries([put(Store(store.root), key=row.key, cached=True) for row in rows])


def test_contents_and_pointers_go_with_their_last_user_but_no_reason_for_a_forced_rerun_does(store):
    family, with_a_gap, alone = (secrets.token_hex(16) for _ in range(3))
    kept = attempted(store, "shared", "own", family=family)
    attempted(store, "shared", "lost", family=family)
    attempted(store, "lost", family=alone)
    attempted(store, family=with_a_gap, gap="a process still ran")
    record("baseline.json", kept)
    age()
    young = store.contents.keep(b"of a trial on another machine")
    prune(store)
    assert set(os.listdir(store.contents.folder)) == {*store.attempt(kept).final_state.files.hashes, young}
    attempts = AttemptIndex(Store(store.root))
    assert set(os.listdir(attempts.folder)) == {family, with_a_gap}
    assert sorted(p.trial in attempts.replaced for p in attempts.family(family).values()) == [False, True]


def test_nothing_goes_that_is_not_ours_or_lies_behind_a_link(store):
    noted, moved, newer = put(store), attempted(store, "used from outside"), put(store)
    put(store, result="ERROR")
    Path(store.folder(noted.key), "notes.txt").write_text("mine")
    row = Path(store.folder(newer.key), "row.json")
    row.write_text(row.read_text().replace('"format": 1', '"format": 2'))
    for path in (Path(store.folder(moved.key)), store.root / "ungraded"):
        path.symlink_to(path.rename(path.name).absolute())
    for name in (
        DATED,
        "trials/notes/row.json",
        f"trials/{'a' * 32}/photo.jpg",
        "contents/x",
        "attempts/a/b.json",
    ):
        (store.root / name).parent.mkdir(exist_ok=True)
        (store.root / name).write_text("mine")
    (store.contents.folder / ("b" * 64)).symlink_to("x")
    os.mkfifo(store.root / "pipe.json")
    age()
    before = sorted(Path().rglob("*"))
    prune(store)
    assert sorted(Path().rglob("*")) == before


def test_a_store_of_the_first_release_is_pruned(store):
    shutil.copytree(CHECKOUT / "tests/released/format1/results", store.root)
    age()
    named = {row["trial"] for row in json.loads((store.root / "baseline-main.json").read_text())["rows"]}
    stored = {row.trial for row in store.every_row()}
    assert prune(store) >= named & stored > set()
    for path in store.root.glob("*.json"):
        path.unlink()
    prune(store)
    assert [path for name in ("trials", "aside", "ungraded") for path in store.root.glob(f"{name}/*")] == [
        store.marks_file
    ]
