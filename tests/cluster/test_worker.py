import shutil

from panebench.cluster import worker
from tests.project import CHECKOUT


def test_the_code_hash_covers_every_file_that_bears_on_a_trial(tmp_path, monkeypatch):
    copy = shutil.copytree(worker.PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(worker, "PACKAGE", copy)
    files = [path for folder in ("sandbox", "terminal", "trials") for path in (copy / folder).rglob("*")]
    one_of_each_kind = {path.suffix or path.name: path for path in files if path.is_file()}
    for path in one_of_each_kind.values():
        before = worker.code_hash()
        path.write_bytes(path.read_bytes() + b"\n")
        assert worker.code_hash() != before, path


def test_a_wheel_has_the_code_hash_of_its_checkout(tmp_path, monkeypatch):
    before = worker.code_hash()
    copy = shutil.copytree(worker.PACKAGE, tmp_path / "suites", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(CHECKOUT / "specs", copy / "suites")
    monkeypatch.setattr(worker, "PACKAGE", copy)
    assert worker.code_hash() == before
