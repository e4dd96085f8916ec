"""Each call of the scripted model is 10 tokens in and 5 out, and a task that it obeys takes two."""

import json

import pytest

from tests.cluster.dask_cluster import DaskCluster
from tests.project import task
from tests.run.test_served_models import assert_a_change_of_model_ends_the_run
from tests.scripted_model import ScriptedModel, call


def loops(request):
    return call("run_shell", command=f"echo {len(request['messages'])}")


def costs(ran):
    return [row["usage"]["cost"] for row in ran.rows]


def test_a_listed_price_is_stored_a_given_one_reprices_and_a_dry_run_estimates(project, model):
    project.spec(task("a"))
    project.env |= {"http_proxy": model.url}  # so the scripted server answers for a host that is not loopback
    flags = ("--model", "gpt-4o", "--url", "http://models.example")
    first = project("run", *flags)
    assert costs(first) == [0.00015]
    assert "Spent: 30 tokens, $0.00015" in first.out

    repriced = project("run", *flags, "--price", "1000,2000")
    assert (repriced.fresh, costs(repriced)) == ([], [0.04])
    assert "Spent" not in repriced.out

    project("run", *flags, "--max-cost", "1", "--out", "r.json")
    statistics = json.loads((project.folder / "r.json").read_text())["sides"][0]["statistics"]
    assert (statistics["used"]["cost"]["total"], statistics["spent"]) == (0.00015, None)

    project.spec(task("a"), task("b"))
    *_, guess, last, _ = project("run", *flags, "--repeats", "3", "--dry-run").out.splitlines()
    assert guess.startswith("Estimate for 2 trials, from 1 earlier trial: 60 tokens, $0.0003, ")
    assert guess.endswith("It leaves out 3 trials with no earlier one.")
    assert last == "5 of 6 trials would run."


@pytest.mark.slow
def test_a_run_with_nothing_to_do_does_not_load_the_price_list(project, model):
    project.spec(task())
    project.env |= {"http_proxy": model.url}
    flags = ("--model", "gpt-4o", "--url", "http://models.example")
    assert costs(project("run", *flags)) == [0.00015]
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    again = project.finish(project.start("run", *flags, "--max-cost", "1"))
    assert (again.fresh, "pydantic" in again.err, "genai_prices" in again.err) == ([], True, False)


def test_a_trial_whose_last_call_crosses_the_limit_is_graded_and_the_next_does_not_start(project, model):
    project.spec(task("a"), task("b"))
    ran = project("run", *model.flags, "--price", "1000,2000", "--max-cost", "0.03")
    assert (ran.code, ran.results, len(model.requests)) == (2, {"a": "PASS", "b": "ERROR"}, 2)
    assert ran.rows[1]["reason"].startswith("not run: the run reached --max-cost 0.03.")
    assert project("run", *model.flags, "--max-tokens", "40").fresh == ["b"]


def assert_stopped(ran, model):
    """150 tokens are ten calls, of which our check of the server may be one. Two trials run at once."""
    assert (ran.code, set(ran.results.values())) == (2, {"ERROR"}), ran.out + ran.err
    assert all("--max-tokens 150" in row["reason"] for row in ran.rows), ran.out
    assert 8 <= len(model.requests) <= 11
    assert f"Spent: {15 * len(model.requests)} tokens" in ran.out


def test_looping_agents_stop_within_one_call_each(project, model):
    project.spec(*map(task, "abcde"))
    model.script = loops
    assert_stopped(project("run", *model.flags, "--max-tokens", "150", "-n", "2", "--continue"), model)


@pytest.mark.slow
def test_a_cluster_notices_a_change_of_model_and_its_workers_share_one_budget(project, model, tmp_path):
    with DaskCluster(tmp_path / "dask", project.env) as cluster:
        cluster.worker()
        cluster.wait()
        assert_a_change_of_model_ends_the_run(project, model, "--cluster", cluster.address)
        cluster.worker()
        cluster.wait()
        project.spec(*map(task, "vwxyz"))
        model.script = loops
        model.requests.clear()
        ran = project("run", *model.flags, "--max-tokens", "150", "--cluster", cluster.address)
    assert_stopped(ran, model)
    assert "Refused" not in ran.out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--max-cost 1", "the price of scripted is unknown"),
        ("--max-cost 1 --dry-run", "the price of scripted is unknown"),
        ("--max-cost nan", "it takes dollars"),
        ("--max-tokens 0", "it takes a whole number"),
        ("--price 3", "in and out"),
        ("--price 1,-2", "in and out"),
        ("--max-tokens 5 --target nowhere:1", "Leave out --max-tokens"),
        ("--max-cost 5 --price 1,2 --target nowhere:1", "Leave out --max-cost"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(project, model, flags, words):
    project.spec(task())
    ran = project("run", *model.flags, *flags.split())
    assert (ran.code, model.requests) == (3, [])
    assert words in ran.err


def test_a_model_on_loopback_does_not_get_the_price_of_its_hosted_namesake(project, model):
    project.spec(task())
    ran = project("run", "--model", "gpt-4o", "--url", model.url, "--max-cost", "1")
    assert (ran.code, "the price of gpt-4o is unknown" in ran.err) == (3, True)


def test_ollamas_model_does_not_get_the_price_of_its_hosted_namesake(project):
    project.spec(task())
    with ScriptedModel(digest="5c" * 32) as ollama:
        ollama.name = "deepseek-r1:latest"
        ran = project("run", "--model", "deepseek-r1", "--url", ollama.url, "--max-cost", "1")
    assert ran.code == 3
    assert "the price of deepseek-r1 is unknown" in ran.err
