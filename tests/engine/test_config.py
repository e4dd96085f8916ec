import pytest

from panebench.engine.config import read_config
from panebench.errors import UsageError
from tests.project import task


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("store  # shared by 50% of us", "store"),
        ("store\t; shared", "store"),
        ("store#1;2", "store#1;2"),
        ('"my # store"  # "shared"', "my # store"),
        ("'store'", "store"),
        ('"a" or "b"', '"a" or "b"'),
        ("a,  # first\r\n  b  # second", "a, \nb"),
        ("100%% café", "100% café"),
        ("# to do", ""),
    ],
)
def test_a_value_in_doit_cfg_loses_its_comment_and_quotes(tmp_path, line, value):
    (tmp_path / "doit.cfg").write_bytes(f"\ufeff[GLOBAL]  # all\r\nresults = {line}\r\n".encode())
    assert read_config(tmp_path) == {"GLOBAL": {"results": value}}


def test_the_parameters_of_own_tasks_stay_as_doit_reads_them(tmp_path):
    (tmp_path / "doit.cfg").write_text("[task:paint]\ncolour = #fff\nsay = 'a'\n")
    assert read_config(tmp_path) == {"task:paint": {"colour": "#fff", "say": "'a'"}}


def test_doit_cfg_goes_over_a_pyproject_with_a_bom(tmp_path):
    (tmp_path / "pyproject.toml").write_text("\ufeff[tool.doit]\nrepeats = 2\ntier = 'easy'")
    (tmp_path / "doit.cfg").write_text("[GLOBAL]\nrepeats = 3")
    assert read_config(tmp_path) == {"GLOBAL": {"repeats": "3", "tier": "easy"}}


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("doit.cfg", "[GLOBAL]\n".encode("utf-16"), "not UTF-8"),
        ("doit.cfg", b"min_pass = 1", "no section headers"),
        ("doit.cfg", b"[GLOBAL]\nmin_pass = 1\nmin_pass = 0", "already exists"),
        ("doit.cfg", b"[GLOBAL]\nmin_pass = 90%", "'%' must be followed"),
        ("doit.cfg", b"[GLOBAL]\ndecide\n  min_pass = 1", "indented"),
        ("pyproject.toml", b"[tool.doit]\nmodel = x", "line 2"),
        ("pyproject.toml", b"[[tool.doit]]\nmodel = 'x'", "must be tables"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        read_config(tmp_path)


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_a_comment_after_a_value_is_no_part_of_it_under_either_program(project, program):
    project.spec(task())
    text = (project.folder / "doit.cfg").read_text()
    project.write("doit.cfg", text.replace("[GLOBAL]\n", "[GLOBAL]\nrepeats = 3  # for now\n"))
    assert "3 trials" in project("run", "--dry-run", "--model", "oracle", program=program).out
