"""Seeded property tests of the reader, the keys and `wipe` paths."""

import io
import posixpath
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from panebench.errors import UsageError
from panebench.specs.fields import WORDS, draw, inner_path
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from panebench.trials import preparation

brief = settings(max_examples=50)
awkward = st.text(st.sampled_from(list("ab 01.:#-!&*[]{}|>'\"\\%@`,\n\té世😀")), min_size=1, max_size=30)


def load(data):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.yaml").write_bytes(data)
        return load_suite([Path(folder)])


@brief
@given(awkward.filter(str.strip), st.sampled_from([None, "'", '"', "|"]))
def test_a_prompt_comes_back_as_it_was_written(prompt, style):
    yaml, text = YAML(typ="safe", pure=True), io.BytesIO()
    yaml.default_style, yaml.default_flow_style, yaml.width = style, False, 1000
    yaml.dump({"tasks": [{"id": "a", "prompt": prompt, "verify": "test -f a"}]}, text)
    assert load(text.getvalue()).tasks[0].prompt == prompt.rstrip("\n")


@brief
@given(awkward.filter(lambda text: "\n" not in text))
def test_a_bare_snippet_is_refused_or_kept_whole(snippet):
    typed = f"test {snippet} x"
    try:
        (task,) = load(f"tasks:\n- id: a\n  prompt: p\n  verify: {typed}\n".encode()).tasks
    except UsageError:
        return
    assert typed.startswith(task.verify[0])
    assert typed.removeprefix(task.verify[0]).lstrip()[:1] in ("", "#")  # a comment to the shell too


@brief
@given(st.binary(max_size=60) | awkward.map(lambda text: f"tasks:\n  - id: a\n    {text}".encode()))
def test_any_file_is_read_or_refused_with_its_name(data):
    try:
        assert all(task.verify for task in load(data).tasks)
    except UsageError as error:
        assert "s.yaml:" in str(error)


BASE = {"id": "a", "prompt": "p", "verify": "v"}
word = st.text("abc", min_size=2, max_size=5)


@brief
@given(st.sampled_from(["id", "prompt", "verify", "setup", "requires", "wipe"]), word, word)
def test_each_field_that_bears_on_a_grade_is_in_the_hash(name, one, other):
    assert (Task(**BASE | {name: one}).content_hash() == Task(**BASE | {name: other}).content_hash()) == (
        one == other
    )


@brief
@given(
    st.dictionaries(
        st.sampled_from(["category", "tags", "cheats", "solution", "alternatives", "incidental"]), word
    )
)
def test_no_other_field_is(fields):
    assert Task(**BASE | fields).content_hash() == Task(**BASE).content_hash()


@pytest.mark.parametrize(
    ("fields", "released"),
    [
        ({}, "56bdbe31bf6f40a747d533df57d3d110"),
        ({"clean_checks": False}, "56bdbe31bf6f40a747d533df57d3d110"),
        ({"clean_checks": True}, "fa24dcfb6dc2d424847d00e80d41c9d1"),
        ({"keep_running": True}, "56bdbe31bf6f40a747d533df57d3d110"),
    ],
)
def test_a_task_has_the_hash_that_it_had_when_clean_checks_were_off_by_default(fields, released):
    assert Task(**BASE | fields).content_hash() == released


def test_hashes_and_draws_are_those_that_stores_already_hold():
    task = Task(**BASE, vary={"n": {"min": "1", "max": "1000"}, "w": "word", "u": ["kg", "km"]})
    assert (task.content_hash(), task.values(1)) == (
        "514fd753c421bc0f9dad60cb7c59e91f",
        {"n": "688", "u": "kg", "w": "winter"},
    )


@brief
@given(word, st.integers(1, 1000))
def test_draws_stay_in_range_and_repeat_no_word(task_id, repeat):
    values = draw({"n": range(5, 9), **dict.fromkeys("abcdefgh", WORDS)}, task_id, repeat)
    assert 5 <= int(values["n"]) <= 8
    assert len(set(values.values())) == 9


paths = st.lists(
    st.sampled_from(["a", "link", ".", "..", "", "~", "-r", "$HOME", "b c", "*", "keep"]),
    min_size=1,
    max_size=4,
)


@brief
@given(paths.map("/".join))
def test_wipe_removes_nothing_outside_the_working_directory(path):
    try:
        accepted = inner_path(path)
    except ValueError:
        return
    assert posixpath.normpath(f"/w/{accepted}").startswith("/w/")
    with tempfile.TemporaryDirectory() as folder:
        work, kept = Path(folder, "work"), Path(folder, "outside/keep")
        for made in (work / "a", kept):
            made.mkdir(parents=True)
        for link in (work / "link", work / "a/link"):
            link.symlink_to(kept.parent)
        script = preparation.wipe_snippet([Task(**BASE, wipe=[path], workdir=str(work))]).text
        subprocess.run(
            ["sh", "-ec", script], check=True, cwd=folder, env={"HOME": folder, "PATH": "/usr/bin:/bin"}
        )
        assert kept.is_dir()
        assert work.is_dir()
        assert "link" in accepted.split("/")[:-1] or not (work / accepted).exists()
