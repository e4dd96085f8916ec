import tomllib

import pytest

import panebench
from panebench.commands import init
from panebench.commands.args import InitArgs
from panebench.errors import UsageError
from panebench.specs.suite import load_suite
from tests.project import CHECKOUT


def start(folder, *suites):
    return init.main(InitArgs("init", (str(folder),), suite=suites))


def test_it_copies_the_named_suites_whole_and_says_how_to_run_them(project):
    project.env["PANEBENCH_SUITE"] = "elsewhere"
    ran = project("init", "new", "--suite", "extended,conversation", program="panebench")
    assert "doit run --suite specs/extended,specs/conversation --model oracle" in ran.out
    specs = project.folder / "new/specs"
    assert sorted(path.name for path in specs.iterdir()) == ["conversation", "extended", "spec.schema.json"]
    for name in ("extended", "conversation"):
        assert load_suite([specs / name]).tasks == load_suite([CHECKOUT / "specs" / name]).tasks


def test_from_a_wheel_it_keeps_bytes_and_execute_bits_and_leaves_bytecode(tmp_path, monkeypatch):
    fixtures = tmp_path / "panebench/suites/extended/fixtures"
    (fixtures / "__pycache__").mkdir(parents=True)
    for name, mode in (("run", 0o555), ("data", 0o444), ("__pycache__/run.pyc", 0o644)):
        (fixtures / name).write_bytes(b"\xff\r\n")
        (fixtures / name).chmod(mode)
    monkeypatch.setattr(panebench, "__file__", str(tmp_path / "panebench/__init__.py"))
    start(tmp_path / "new", "extended")
    copies = (tmp_path / "new/specs/extended/fixtures").iterdir()
    assert {path.name: (path.read_bytes(), path.stat().st_mode & 0o700) for path in copies} == {
        "run": (b"\xff\r\n", 0o700),
        "data": (b"\xff\r\n", 0o600),
    }


def test_the_wheel_gets_every_suite():
    wheel = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]
    names = {path.name for path in (CHECKOUT / "specs").iterdir()} - {"spec.schema.json"}
    assert wheel["wheel"]["force-include"] == {f"specs/{name}": f"panebench/suites/{name}" for name in names}


@pytest.mark.parametrize(
    ("suite", "words"), [("extnded", 'Did you mean "extended"'), ("extended", "is a file")]
)
def test_an_unknown_suite_or_a_file_in_the_way_stops_it_before_it_writes(tmp_path, suite, words):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/extended").write_text("mine")
    with pytest.raises(UsageError, match=words):
        start(tmp_path, "core", suite)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["extended", "specs"]
