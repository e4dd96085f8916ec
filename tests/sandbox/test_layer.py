"""A restored snapshot has the files of the container that it was taken from, whichever way it was read."""

import pytest

from panebench.results.attempt import Contents
from panebench.sandbox import layer, snapshot
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.layer import EngineDiff, restore
from panebench.sandbox.overlay import Overlay
from panebench.sandbox.snapshot import SnapshotError, changes_since
from panebench.sandbox.snippets import Snippet
from panebench.trials.snapshots import Snapshots

pytestmark = pytest.mark.slow

SET_UP = "mkdir -p a b kept; echo 1 > a/f; echo 2 > b/f; echo old > kept/f; echo x > dropped; ln kept/f twin"
WORK = r"""
mv a c; mv b a; mv c b
rm dropped /etc/issue; rm -r /usr/share/perl5
echo more >> /etc/debian_version; echo new >> twin
rm -r /etc/skel; mkdir /etc/skel; echo only > /etc/skel/one
rm -r /etc/terminfo; echo file > /etc/terminfo
rm /etc/issue.net; mkdir /etc/issue.net
rm -r /srv; ln -s /etc /srv
mv /etc/security /etc/moved
ln -s /etc/passwd link; ln -s nowhere dangling; mkfifo pipe
printf '\0\1' > "it's -- \$(odd) *"; : > empty
echo s > setuid; chown 12:34 setuid; chmod 4750 setuid; touch -d '2001-02-03 04:05:06.789' setuid
mkdir -m 0 closed
"""
STATE = r"""
find /root /etc /srv /usr/share/perl* -xdev \( -name 'host*' -o -name resolv.conf -o -name mtab \) -prune \
    -o -type d -printf '%p %m %U %G\n' -o -printf '%p %y %m %U %G %n %s %Ts %l\n' | sort
stat -c %y setuid
find /root /etc/skel /etc/debian_version -type f -exec sha256sum {} + | sort
find /root -mindepth 1 -type d -printf '%p %Ts\n' | sort
"""


def overlay_of(container):
    state = container.state()
    return Overlay.find(state.pid, state.id)


def run(container, text):
    (outcome,) = container.run([Snippet("it", text, workdir="/root", max_bytes=2**22)])
    assert outcome.ok, outcome.output
    return outcome.output


@pytest.fixture
def readers(container):
    return overlay_of(container), EngineDiff(container, DEFAULT_IMAGE)


@pytest.fixture
def contents(tmp_path):
    return Contents(tmp_path / "contents")


def test_every_kind_of_change_is_restored_at_once_or_in_two_stages(container, readers, contents):
    run(container, SET_UP)
    starts = [reader.changes(contents.keep)[0] for reader in readers]
    run(container, WORK)
    ends = [reader.changes(contents.keep)[0] for reader in readers]
    live = run(container, STATE)
    for reader, start, end in zip(readers, starts, ends, strict=True):
        assert all(entry.is_restorable for entry in end.values())
        for stages in ([end], [start, changes_since(start, end)]):
            with fresh_container(Sandbox(DEFAULT_IMAGE)) as fresh:
                for stage in stages:
                    restore(fresh, stage, contents.read)
                assert set(run(fresh, STATE).splitlines()) ^ set(live.splitlines()) == set(), reader
        originals = reader.originals({p: end[p] for p in ("/etc/issue", "/root/empty")}, contents.keep)
        assert list(originals) == ["/etc/issue"]
        assert contents.read(originals["/etc/issue"].content).startswith(b"Debian")


def test_what_a_snapshot_cannot_hold_is_marked(container, readers, contents):
    earlier = [reader.changes(contents.keep)[1] for reader in readers]
    run(
        container,
        """python3 -c 'import os, socket; socket.socket(socket.AF_UNIX).bind("s"); open("x", "w")
os.setxattr("x", "user.a", b"1")'; echo 1.2.3.4 a >> /etc/hosts; touch /dev/shm/a""",
    )
    for reader, before in zip(readers, earlier, strict=True):
        entries, times = reader.changes(contents.keep)
        assert [path for path, entry in entries.items() if not entry.is_restorable] == ["/root/s", "/root/x"]
        assert {path for path in times if times[path] != before[path]} == {"/etc/hosts", "/dev/shm"}


def test_a_time_that_an_engine_would_not_restore_is_a_gap(container, contents):
    snapshots = Snapshots(container, DEFAULT_IMAGE, contents, [])
    snapshots.take_start()
    for date, gap in (("@0", ""), ("@-1", "/root/old was dated before 1970 or after 2262")):
        run(container, f"touch -d {date} old")
        assert snapshots.take_end(None).gap == gap


def test_with_any_size_each_changed_file_of_the_image_has_its_original(container, contents, monkeypatch):
    monkeypatch.setattr("panebench.trials.snapshots.MAX_ORIGINALS", 1)
    snapshots = Snapshots(container, DEFAULT_IMAGE, contents, [], any_size=True)
    snapshots.take_start()
    run(container, "touch a b; rm /etc/issue")
    assert snapshots.take_end(None).files.image["/etc/issue"].form == "file"


def test_too_much_is_refused_before_any_of_it_is_kept_unless_any_size_will_do(
    container, readers, contents, monkeypatch
):
    monkeypatch.setattr(layer, "_MAX_TAR_BYTES", 2**20)  # the huge file's header is enough
    run(container, "echo small > a; truncate -s 5G huge")
    for reader in readers:
        with pytest.raises(SnapshotError, match="more than 256 MiB"):
            reader.changes(contents.keep)
    run(container, "rm huge; touch $(seq 60)")
    monkeypatch.setattr(snapshot, "MAX_ENTRIES", 50)
    for reader in readers:
        with pytest.raises(SnapshotError, match="more than 50 files"):
            reader.changes(contents.keep)
    assert not contents.folder.exists()
    monkeypatch.setattr(snapshot, "MAX_BYTES", 2**20)
    run(container, "truncate -s 2M large")
    engine = EngineDiff(container, DEFAULT_IMAGE, any_size=True)
    for entries, _ in (readers[0].changes(contents.keep, any_size=True), engine.changes(contents.keep)):
        assert (entries["/root/60"].form, entries["/root/large"].size) == ("file", 2**21)


def test_odd_names_come_back_and_no_link_leads_to_the_host(container, contents, tmp_path):
    (tmp_path / "private").write_text("of the host")
    names = r"""touch "$(printf 'a\nD /etc' | tr / _)" "$(printf '\377\047')"; mkdir "$(printf 'd\376')" """
    run(container, f"{names}; ln -s {tmp_path} out; rm /var/run; mkdir /var/run; touch /var/run/private")
    overlay = overlay_of(container)
    entries, _ = overlay.changes(contents.keep)
    assert "/var/run/private" not in overlay.originals(entries, contents.keep)
    assert [path.read_bytes() for path in contents.folder.iterdir()] == [b""]
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as fresh:
        restore(fresh, entries, contents.read)
        assert run(fresh, "ls -b") == run(container, "ls -b")
        restore(fresh, {"/root/\udcff'": snapshot.GONE}, contents.read)
        assert "377" not in run(fresh, "ls -b")
