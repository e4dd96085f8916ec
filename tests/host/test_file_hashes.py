"""The cache of hashes saves reading, and never gives an old hash."""

import os
import shutil
import time

import pytest

from panebench.agents.globs import parse_globs
from panebench.agents.harness import Harness
from panebench.errors import FatalRigError
from panebench.host import file_hashes, ownership
from panebench.host.file_hashes import FileHashes, is_settled
from tests.project import wait_for

SECOND = 10**9


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Gives the hashes of a harness that is large enough for a cache, and how many files were read."""
    (tmp_path / "src").mkdir()
    for number in range(210):
        (last := tmp_path / f"src/{number}").write_text(f"{number:03}")
    wait_for(lambda: is_settled(last.stat().st_ctime_ns, time.time_ns()))
    monkeypatch.setattr(ownership, "runtime_folder", lambda: tmp_path)
    read, real = [], FileHashes._read_and_hash
    monkeypatch.setattr(
        FileHashes, "_read_and_hash", lambda self, path: read.append(path) or real(self, path)
    )

    def scan():
        read.clear()
        return Harness.scan(parse_globs([(tmp_path, "src")])).hashes, len(read)

    return scan


def test_only_what_changed_is_read_even_after_cp_p_and_mv(scan, tmp_path):
    first, count = scan()
    assert (count, scan()) == (210, (first, 0))
    src = tmp_path / "src"
    times = (src / "0").stat()
    shutil.copyfile(src / "1", src / "0")
    os.utime(src / "0", ns=(times.st_atime_ns, times.st_mtime_ns))
    (src / "3").replace(src / "2")
    now, count = scan()
    assert (now["0"], now["2"], count) == (first["1"], first["3"], 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda src: (src / "0").write_text("new"),
        lambda src: (src / "0").chmod(0o755),
        lambda src: (src / "0").unlink(),
        lambda src: (src / "deep/new").touch(),
        lambda src: (src.parent / "later").mkdir(),
    ],
)
def test_a_check_reads_no_folder_until_something_changes(scan, tmp_path, monkeypatch, change):
    (tmp_path / "src/deep").mkdir()
    (last := tmp_path / "src/deep/link").symlink_to("../../later")
    wait_for(lambda: is_settled(last.lstat().st_ctime_ns, time.time_ns() - SECOND // 50))
    harness = Harness.scan(parse_globs([(tmp_path, "src")]))
    with monkeypatch.context() as patched:
        patched.delattr(os, "listdir")
        assert harness.check() == harness.stamps
    change(tmp_path / "src")
    with pytest.raises(FatalRigError):
        harness.check()


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:-2] + b"00"])
def test_a_damaged_cache_is_made_anew(scan, tmp_path, damage):
    first, _ = scan()
    (cache,) = (tmp_path / "hashes").iterdir()
    cache.write_bytes(damage(cache.read_bytes()))
    assert (scan(), scan()) == ((first, 210), (first, 0))


def test_a_cache_that_cannot_be_written_is_done_without(scan, tmp_path):
    (tmp_path / "hashes").write_text("in the way")
    assert scan()[1] == scan()[1] == 210


@pytest.mark.parametrize(
    ("changed", "later"), [(100 * SECOND + 1, SECOND // 100), (100 * SECOND, 2 * SECOND)]
)
def test_an_edit_within_the_tick_of_the_last_is_seen(tmp_path, monkeypatch, changed, later):
    stamp, path, known = (0o100644, changed, changed, 1, 1, 1), tmp_path / "file", FileHashes()
    monkeypatch.setattr(file_hashes, "file_stamp", lambda _: stamp)
    monkeypatch.setattr(file_hashes.time, "time_ns", lambda: changed + later)
    path.write_text("a")
    first = known.hash_file(str(path), stamp)
    path.write_text("b")
    assert known.hash_file(str(path), stamp) != first
