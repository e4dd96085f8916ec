import json
import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from panebench.errors import FatalRigError
from panebench.host import ownership
from panebench.results.record import Row
from panebench.results.store import RECORDING, ROW, TRANSCRIPT, Finished, Store

KEY = "ab" * 16


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def finished(result="PASS", **fields):
    row = Row(id="one", result=result, key=KEY, trial=secrets.token_hex(8), **fields)
    return Finished(row, files={RECORDING: row.trial.encode()})


def aside(store):
    return sorted(store.root.glob(f"aside/{KEY}/*"))


@pytest.mark.parametrize("result", ["PASS", "FAIL", "TIMEOUT"])
def test_every_grade_is_reused(store, result):
    row = store.put(finished(result, jobs=4))
    assert store.reusable(KEY) == row


@pytest.mark.parametrize("result", ["ERROR", "SKIP"])
def test_an_ungraded_trial_keeps_its_recording_and_displaces_nothing(store, result):
    row = store.put(finished(result))
    assert store.reusable(KEY) is None
    assert store.recording(row).read_text() == row.trial
    graded = store.put(finished())
    store.put(finished(result), force=True)
    assert store.reusable(KEY) == graded


def test_a_timeout_gives_way_to_no_pass_at_a_lower_n(store):
    crowded, alone = store.put(finished("TIMEOUT", jobs=4)), finished("PASS", jobs=1)
    assert store.put(alone) == store.reusable(KEY) == crowded
    assert store.recording(alone.row).read_text() == alone.row.trial


def test_a_forced_rerun_sets_the_earlier_trial_aside_and_is_marked(store):
    first = store.put(finished("FAIL"))
    second = store.put(finished(), force=True)
    store.set_aside(KEY, "forced")
    assert store.reusable(KEY) is None
    third = store.put(finished())
    assert [row.forced for row in (first, second, third)] == [False, True, True]
    assert (first.forced_by, len(second.forced_by), third.forced_by) == ("", 12, second.forced_by)
    assert all(store.recording(row).read_text() == row.trial for row in (first, second, third))


def test_of_trials_put_at_once_one_stands_and_none_is_lost(store):
    trials = [finished() for _ in range(16)]
    with ThreadPoolExecutor(16) as pool:
        standing = list(pool.map(store.put, trials))
    assert standing == [store.reusable(KEY)] * 16
    assert all(store.recording(trial.row) for trial in trials)


@pytest.mark.parametrize("name", [ROW, RECORDING, TRANSCRIPT])
@pytest.mark.parametrize("left", [None, 0, 5])
def test_a_trial_with_a_file_gone_or_cut_short_runs_again(store, name, left):
    store.put(finished())
    path = Path(store.folder(KEY), name)
    path.unlink() if left is None else path.write_bytes(path.read_bytes()[:left])
    assert store.reusable(KEY) is None
    assert "damaged" in next(iter(store.notes))
    assert store.put(finished("FAIL")) == store.reusable(KEY)
    assert len(aside(store)) == 1


@pytest.mark.parametrize("text", ["\0" * 500, "[]", "null", '{"format": 1}'])
def test_a_row_that_is_not_ours_is_not_reused(store, text):
    store.put(finished())
    Path(store.folder(KEY), ROW).write_text(text)
    assert store.reusable(KEY) is None


def test_a_trial_of_a_newer_format_is_kept_aside_unchanged(store):
    store.put(finished())
    path = Path(store.folder(KEY), ROW)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert store.reusable(KEY) is None
    assert "newer panebench" in next(iter(store.notes))
    store.put(finished())
    assert [(folder / ROW).read_text() for folder in aside(store)] == [newer]


def test_a_trial_moved_under_another_key_is_not_reused(store):
    store.put(finished())
    Path(store.folder(KEY)).rename(store.folder("other"))
    assert store.reusable("other") is None


def test_a_store_that_cannot_be_written_ends_the_run(store):
    store.root.mkdir()
    (store.root / "trials").touch()
    with pytest.raises(FatalRigError, match="cannot be written"):
        store.put(finished())


def test_only_the_partial_files_of_dead_runs_are_removed(store):
    boot, pid, ticks = ownership.current_owner().split("-")
    live, dead, foreign = (
        f"{ownership.current_owner()}-a",
        f"{boot}-{pid}-{int(ticks) - 1}-b",
        "00000000-1-1-c",
    )
    for name in (live, dead, foreign):
        (store.root / "partial" / name).mkdir(parents=True)
    (store.root / "partial" / f"{'cd' * 16}.lock").touch()
    with store.claim(KEY):
        assert store.remove_partials() == 1
        assert {path.name for path in store.root.glob("partial/*")} == {live, foreign, f"{KEY}.lock"}


def aged(store, name):
    path = store.root / "partial" / name
    path.mkdir(parents=True)
    (path / "notes.txt").write_text("text")
    os.utime(path, (0, 0))
    return path


@pytest.mark.parametrize("digits", [26, 16], ids=["a trial", "an audit"])
def test_what_a_run_of_another_boot_left_long_ago_is_removed(store, digits):
    path = aged(store, f"00000000-12-3456-{'a' * digits}")
    assert (store.remove_partials(), path.exists()) == (1, False)


def test_the_users_files_under_partial_stay(store):
    boot, pid, ticks = ownership.current_owner().split("-")
    dead = f"{boot}-{pid}-{int(ticks) - 1}-{'a' * 26}"
    names = ("experiment", "20240101-12-30", "20240101-12-30-backup", "20240101-1-2-3", f"{dead}.bak")
    folders = [aged(store, name) for name in names]
    partial = store.root / "partial"
    for name, text in {"poetry.lock": "mine", "empty.lock": "", f"{'cd' * 16}.lock": "mine"}.items():
        (partial / name).write_text(text)
    (partial / dead).symlink_to(folders[0])
    (partial / f"{'ef' * 16}.lock").symlink_to("empty.lock")
    before = sorted(partial.rglob("*"))
    assert (store.remove_partials(), sorted(partial.rglob("*"))) == (0, before)


def test_a_users_copy_of_a_trial_is_no_stored_trial(store):
    row = store.put(finished())
    shutil.copytree(store.folder(KEY), store.folder("my-copy"))
    assert list(store.rows()) == [row]
