"""`prune` on a file system that is really full, and a `prune` that is cut short."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from panebench.pruning.removal import find_old_items, remove_old_items
from panebench.results.lookup import AttemptIndex
from panebench.results.store import Store
from tests.reports.stored import put

# A mount of its own needs no root, and goes with the shell. With no engine on PATH, no image is touched.
ON_A_FULL_DISK = """
mount -t tmpfs -o size=2m,nr_inodes=200 none disk
cp -a store disk/store; mkdir disk/home; cd disk
{fill}
env -i HOME="$PWD/home" TMPDIR="$PWD/home" PATH=/nonexistent \\
    "$0" -m panebench prune --results store --days 0 --yes
rm -r ../store; cp -a store ..
"""
NO_BLOCKS = "! cat /dev/zero > filler"
NO_INODES = "n=0; while touch $((n += 1)); do :; done"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.mark.slow
@pytest.mark.parametrize("fill", [NO_BLOCKS, NO_INODES, f"{NO_BLOCKS}; {NO_INODES}"])
def test_a_full_disk_is_freed_and_reruns_are_still_forced(store, tmp_path, fill):
    rows = [put(store) for _ in range(3)]
    (tmp_path / "disk").mkdir()
    script = ON_A_FULL_DISK.format(fill=fill)
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "No space left on device" in done.stderr
    assert (done.returncode, "Freed about" in done.stdout) == (0, True), done.stderr
    assert os.listdir(store.root / "trials") == []
    assert all(put(Store(store.root), key=row.key).forced for row in rows)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("removals", range(6))
def test_a_prune_that_is_cut_short_leaves_no_trial_unmarked_and_the_next_one_finishes(
    store, monkeypatch, removals
):
    lost = secrets.token_hex(32)
    standing, forgotten = put(store, parts={"task": "installs", "image": lost}), put(store)
    store.set_aside(forgotten.key, "forced")
    left, unlink = iter(range(removals)), Path.unlink

    def unlink_until_killed(path, **flags):
        if next(left, None) is None:
            raise Killed
        unlink(path, **flags)

    def prune():
        remove_old_items(Store(store.root), find_old_items(store, time.time() + 1, ()), {lost})

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(Path, "unlink", unlink_until_killed)
        prune()
    cut_short = Store(shutil.copytree(store.root, store.root.with_name("copy")))
    prune()
    assert [path.name for path in store.root.glob("[ta]*/*")] == ["pruned"]
    for later in (cut_short, Store(store.root)):
        if not later.reusable(standing.key):
            assert AttemptIndex(later).replaced == {standing.trial, forgotten.trial}
            assert put(later, parts={"task": "installs", "image": secrets.token_hex(32)}).forced
        assert put(later, key=forgotten.key).forced_by == store.command
