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
    assert ran.out.endswith(
        ": cd new && panebench run --suite specs/extended,specs/conversation --model oracle\n"
    )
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


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (
            b"\xef\xbb\xbf*.log\r\n.doit.db*",
            b"\r\n# panebench\r\n/results/*\r\n!/results/baseline-*.json\r\n__pycache__/\r\n",
        ),
        (b"results/*\n!results/mine\n__pycache__/\n", b"# panebench\n.doit.db*\n"),
    ],
)
def test_with_no_suite_it_appends_what_an_existing_gitignore_lacks_once(tmp_path, before, added):
    (tmp_path / ".gitignore").write_bytes(before)
    for _ in range(2):
        start(tmp_path, "none")
        assert (tmp_path / ".gitignore").read_bytes() == before + added


def test_a_results_folder_of_the_project_is_not_ignored_whole(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/table.csv").touch()
    start(tmp_path, "none")
    lines = (tmp_path / ".gitignore").read_text().splitlines()
    assert "/results/trials" in lines and "/results/*" not in lines


def test_while_there_is_no_task_the_commands_point_to_from_git(project):
    last = project("init", "--suite", "none", program="panebench").out.splitlines()[-1]
    assert last == "Next, make tasks from the repository's commits: panebench from-git"
    assert [path.name for path in (project.folder / "specs").iterdir()] == ["spec.schema.json"]
    for command in ("run", "list", "audit"):
        assert "panebench from-git" in project(command).err


def test_the_store_is_kept_out_of_git_also_with_a_suite(project, tmp_path):
    (tmp_path / ".gitignore").write_text("mine\n")
    project("init", tmp_path, program="panebench")
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n# panebench\n/results/*\n")
