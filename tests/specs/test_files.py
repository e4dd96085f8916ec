"""`install`, `files` and `verify_files`, as a spec is read."""

import os
import shutil
import time

import pytest

from panebench.audit.task_audit import audit_key
from panebench.errors import TaskError, UsageError
from panebench.host.file_hashes import is_settled
from panebench.specs import sources
from panebench.specs.suite import load_suite
from tests.project import wait_for

HEAD = "tasks:\n  - id: one\n    prompt: go\n    verify: 'true'\n"


@pytest.fixture
def specs(tmp_path):
    (folder := tmp_path / "specs/app").mkdir(parents=True)
    (folder / "main.py").write_text("one")
    (folder / "link").symlink_to("..")
    (tmp_path / "secret").write_text("far")
    return folder.parent


def read(specs, fields):
    (specs / "a.yaml").write_text(HEAD + "".join(f"    {line}\n" for line in fields.splitlines()))
    (task,) = load_suite([specs]).tasks
    return task


@pytest.mark.parametrize("field", ["files", "verify_files"])
def test_the_keys_follow_what_arrives_and_nothing_else(specs, tmp_path, field):
    def keys(folder=specs):
        task = read(folder, f"{field}: {{app: {{from: app}}}}")
        return task.content_hash(), audit_key(task, "image")

    main, seen = specs / "app/main.py", [keys()]
    os.utime(main, (1, 1))
    main.chmod(0o600)
    assert keys() == keys(shutil.copytree(specs, tmp_path / "moved", symlinks=True)) == seen[0]
    for change in (
        lambda: main.write_text("two"),
        lambda: main.chmod(0o700),
        (specs / "app/empty").mkdir,
        lambda: main.rename(specs / "app/other.py"),
        lambda: ((specs / "app/link").unlink(), (specs / "app/link").symlink_to("empty")),
    ):
        change()
        seen.append(keys())
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [6, 6]


@pytest.mark.parametrize(
    ("entries", "line", "cause"),
    [
        ("a: {from: gone}", 6, 'no file or folder "gone"'),
        ("a: {from: ../secret}", 6, "leads out of the folder"),
        ("a: {from: /usr}", 6, "leads out of the folder"),
        ("a: {from: app/link/../secret}", 6, "leads out of the folder"),
        ("a: {from: .}", 6, "would copy a.yaml itself"),
        ("a: {from: a.yaml}", 6, "would copy a.yaml itself"),
        ("a: {from: odd}", 6, "odd/pipe is a pipe"),
        ("a: {from: huge}", 6, "over the limit of 256 MiB"),
        ("a: {from: many}", 6, "over the limit of 5 files"),
        ("a: {form: app}", 6, "write {from: PATH}"),
        ("a: x\n../b: x", 7, "not inside the working directory"),
        ("/a: x", 6, "not inside the working directory"),
        ("'{{n}}.txt': x", 6, "placeholder"),
        ("a: ticket #1", 6, "YAML cuts this text"),
        ("a: {from: app}\na/link/x: x", 5, 'makes "a/link" a link'),
        (".: {from: app}\nlink: x", 5, 'makes "link" a link'),
        ("a: x\na/b: {from: app}", 5, 'makes "a" a folder'),
        ("a: x\n./a: y", 5, "the same place"),
        ("logs/: ''", 5, "names a folder"),
        ("a/: {from: app/main.py}", 5, "names a folder"),
        ("a.py: import os\n  print(1)", 6, "YAML joins these lines"),
        (".: x", 5, "takes {from: FOLDER}"),
    ],
)
def test_what_cannot_be_placed_is_refused_with_its_line(specs, monkeypatch, entries, line, cause):
    monkeypatch.setattr(sources, "_MAX_MEMBERS", 5)
    for name in ("odd", "many/1/2/3/4/5"):
        (specs / name).mkdir(parents=True)
    os.mkfifo(specs / "odd/pipe")
    with (specs / "huge").open("wb") as file:
        file.truncate(sources.MAX_BYTES + 1)
    with pytest.raises(UsageError) as refusal:
        read(specs, "files:\n" + "".join(f"  {entry}\n" for entry in entries.splitlines()))
    assert f"a.yaml:{line}: " in str(refusal.value)
    assert cause in str(refusal.value)


def test_hidden_files_that_the_agent_gets_too_earn_a_warning(specs):
    read(specs, "files: {app: {from: app}}\nverify_files: {t.py: {from: app/main.py}}")
    (warning,) = load_suite([specs]).warnings
    assert 'a.yaml:6: the agent can read "t.py"' in warning


def test_an_edit_that_keeps_size_and_time_is_noticed_before_a_trial(specs):
    main = specs / "app/main.py"
    wait_for(lambda: is_settled(main.stat().st_ctime_ns, time.time_ns()))
    source, before = read(specs, "files: {a: {from: app/main.py}}").files["a"], main.stat()
    os.utime(main, ns=(0, before.st_mtime_ns))
    source.check()
    main.write_text("two")
    os.utime(main, ns=(0, before.st_mtime_ns))
    with pytest.raises(TaskError, match=r"main\.py changed during the run"):
        source.check()


def test_a_fixture_is_not_taken_for_a_spec_or_a_harbor_task(specs):
    for name in ("app/task.toml", "task.toml", "compose.yaml"):
        (specs / name).write_text("services: [")
    fields = "files: {app: {from: app}, b: {from: task.toml}}\nverify_files: {c: {from: ./compose.yaml}}"
    assert read(specs, fields).id == "one"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ("files: {app/a: x}\nverify_files: {t: x}\nwipe: [app, t]", None),
        ("files: {.: {from: app}}\nwipe: [main.py, link]", None),
        ("files: {.: {from: app}}\nwipe: [link]", "does not list main.py"),
        ("verify_files: {apple/a: x}\nwipe: [app]", "does not list apple/a"),
        ("install: 'true'", "an image of its own"),
    ],
)
def test_an_attached_task_is_skipped_unless_it_touches_only_what_it_wipes(specs, fields, reason):
    task = read(specs, fields)
    assert task.skip_reason() is None
    assert reason in task.skip_reason(attached=True) if reason else task.skip_reason(attached=True) is None


@pytest.mark.parametrize("field", ['wipe: ["{}"]', 'files: {{? "{}" : text}}'])
def test_a_path_longer_than_linux_allows_is_refused(specs, field):
    with pytest.raises(UsageError, match="a path has at most 4096 characters"):
        read(specs, field.format("a/" * 3000 + "b"))
