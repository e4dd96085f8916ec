"""A server that changes the model which its replies name, as a user meets it in a run."""

import pytest

from tests.project import task, wait_for
from tests.scripted_model import claims_success, obeys
from tests.small_agent import BOTH, install


def serving(name, script):
    return lambda request: (200, {"model": name, "choices": [{"message": script(request)}]})


def assert_a_change_of_model_ends_the_run(project, model, *flags):
    project.spec(*map(task, "abc"))
    big, tiny = serving("big.gguf", obeys), serving("tiny.gguf", claims_success)

    def script(request):
        if len(model.requests) <= 2:
            return big(request)
        wait_for(project.stored)
        return tiny(request)

    model.script = script
    cut = project("run", *model.flags, *flags)
    assert (cut.code, cut.results) == (2, {"a": "PASS", "b": "ERROR", "c": "ERROR"})
    assert 'now name "tiny.gguf", and earlier ones named "big.gguf". Run again' in cut.rows[1]["reason"]


def test_a_change_in_mid_run_ends_it_and_the_next_run_has_only_the_new_model(project, model):
    assert_a_change_of_model_ends_the_run(project, model)
    again = project("run", *model.flags)
    assert (again.code, again.results) == (0, dict.fromkeys("abc", "FAIL"))


@pytest.mark.parametrize("sharing", [(), ("--no-share",)])
def test_a_reused_baseline_is_never_set_against_another_model(project, model, sharing):
    install(project.folder)
    project.spec(task("a"))
    model.script = serving("big.gguf", obeys)
    flags = ("run", *BOTH, *model.flags, "--decide", *sharing)
    project(*flags, "--max-trials", 2)
    model.script = serving("tiny.gguf", claims_success)
    cut = project(*flags, "--max-trials", 4)
    assert (cut.code, "tiny.gguf" in cut.out) == (2, True)
    assert {row["result"] for row in cut.rows} == {"PASS", "ERROR"}
    again = project(*flags, "--max-trials", 2)
    assert [(row["result"], row["cached"]) for row in again.rows] == [("FAIL", False)] * 2


def test_an_attempt_of_the_earlier_model_is_not_regraded(project, model):
    project.spec(task("a"), task("b"))
    model.script = serving("big.gguf", obeys)
    project("run", "a", *model.flags)
    model.script = serving("tiny.gguf", claims_success)
    project("run", "b", *model.flags)
    project.spec(task("a", verify="test -e /root/a.txt && true"), task("b"))
    ran = project("run", *model.flags)
    assert (ran.results, ran.fresh) == ({"a": "FAIL", "b": "FAIL"}, ["a"])
