"""`--on`, as a user types it: verdicts on cost, tokens, time, score and rules."""

import json
import re

import pytest

from panebench.results.record import Usage
from tests.project import task
from tests.repository import Repository
from tests.scripted_model import obeys
from tests.small_agent import BOTH, install, writes_it_as_text


@pytest.fixture(autouse=True)
def small(project):
    install(project.folder)
    project.spec(task("a"), task("b"))


def words(ran):
    return " ".join(ran.out.split())


def spend(project, first, second):
    """Script each side's trials as a result, or as a result with its tokens."""

    def outcome(trial):
        result, tokens = first if trial.side.name == "mine" else second
        usage = Usage(calls=1, input_tokens=tokens, output_tokens=0, cached_tokens=0, inherited_tokens=0)
        return {"result": result, "usage": usage, "secs": (tokens or 0) / 100}

    project.outcomes = outcome


def decide(project, model, on, *more):
    return project("run", *BOTH, *model.flags, "--decide", "--on", on, "--out", "r.json", *more)


def compared(project, *arguments):
    ran = project("compare", *(arguments or ["r.json"]), "--json")
    return ran.code, json.loads(ran.out)


def test_a_dearer_change_fails_the_gate_and_a_second_call_runs_nothing(project, model):
    spend(project, ("PASS", 1000), ("PASS", 3000))
    ran = decide(project, model, "pass,cost", "--price", "10,10")
    assert ran.code == 1 and "Gate failed: The verdict is worse on: cost" in words(ran)
    assert re.search(r"B's cost is 200% higher \(between \d+% and \d+%\)\.", words(ran))
    assert "Highest cost: $0.03 (B: " in words(ran)
    code, found = compared(project)
    assert (code, found["verdict"], list(found["measures"])) == (1, "worse", ["pass", "cost"])
    cost = found["measures"]["cost"]
    assert cost["verdict"] == "worse" and 1 < cost["interval"][0] < cost["estimate"] == pytest.approx(3)
    assert not any(row["borrowed"] for row in ran.rows)
    assert decide(project, model, "pass,cost", "--price", "10,10").fresh == []
    project("report", "r.json", "--markdown", "r.md", "--junit", "r.xml")
    assert all("B's cost is 200% higher" in (project.folder / name).read_text() for name in ("r.md", "r.xml"))


def test_cheaper_is_better_only_once_a_loss_of_passes_is_ruled_out(project, model):
    spend(project, ("PASS", 3000), ("PASS", 1000))
    early = decide(project, model, "tokens", "--max-trials", 40)
    assert early.code == 0 and "Verdict inconclusive" in words(early)
    assert "B is proven cheaper in tokens, but the pass rate is not settled" in words(early)
    assert re.search(r"At this rate, about 4\d more trials would settle it \(8\d,000 tokens", words(early))
    ran = decide(project, model, "tokens")
    assert (ran.code, len(ran.rows), compared(project)[1]["verdict"]) == (0, 80, "better")
    assert re.search(
        r"B's token use is 67% lower \(.*\), and its pass rate has not fallen by more than 10 points\.",
        words(ran),
    )
    assert list(compared(project)[1]["measures"]) == ["tokens"]


def test_giving_up_fails_the_gate_whatever_is_judged_and_at_the_same_pair(project, model):
    spend(project, ("PASS", 1000), ("FAIL", 0))
    ran = decide(project, model, "tokens,time")
    assert (ran.code, len(ran.rows)) == (1, 14) and "B's pass rate is 100 points lower" in words(ran)
    assert {name: one["verdict"] for name, one in compared(project)[1]["measures"].items()} == {
        "tokens": "inconclusive",
        "time": "inconclusive",
        "pass": "worse",
    }


def test_cheaper_on_tasks_that_nothing_passes_is_no_all_clear_and_dearer_still_fails(project, model):
    spend(project, ("FAIL", 3000), ("FAIL", 1000))
    assert decide(project, model, "tokens", "--max-drop", 0.5).code == 2
    assert compared(project)[1]["measures"]["tokens"]["verdict"] == "inconclusive"
    spend(project, ("FAIL", 1000), ("FAIL", 3000))
    assert decide(project, model, "tokens", "--seed", 1).code == 1


def test_time_reuses_and_lends_nothing(project, model):
    spend(project, ("PASS", 100), ("PASS", 900))
    for _ in range(2):
        ran = decide(project, model, "time")
        assert (
            ran.code == 1
            and len(ran.fresh) == len(ran.rows)
            and "B's time per trial is 800% higher" in words(ran)
        )
        assert not any(row["parts"].get("lender") for row in ran.rows)


@pytest.mark.parametrize(
    ("on", "cause"),
    [("cost", "price of scripted is unknown"), ("score", '"points"'), ("tokns", 'Did you mean "tokens"?')],
)
def test_a_measure_that_the_trials_would_lack_is_refused_before_any(project, model, on, cause):
    ran = decide(project, model, on)
    assert (ran.code, project.trials) == (3, []) and cause in ran.err


def test_on_needs_decide(project, model):
    assert "--on needs --decide" in project("run", *BOTH, *model.flags, "--on", "tokens").err


def test_a_server_that_reports_no_tokens_ends_the_run_early_and_passes_no_gate(project, model):
    spend(project, ("PASS", None), ("PASS", None))
    ran = decide(project, model, "tokens")
    assert (ran.code, len(ran.rows)) == (2, 16) and "cannot tell the tokens of 16 trials" in words(ran)


def test_compare_judges_a_fixed_run_and_a_decided_one_on_other_measures(project, model):
    spend(project, ("PASS", 1000), ("PASS", 4000))
    project("run", *BOTH, *model.flags, "--repeats", 6, "--out", "r.json")
    assert compared(project)[0] == 0 and list(compared(project)[1]["measures"]) == ["pass"]
    code, found = compared(project, "r.json", "--on", "tokens")
    assert (code, found["measures"]["tokens"]["estimate"]) == (1, 4)
    code, found = compared(project, "r.json:rescuer", "r.json:mine", "--on", "tokens")
    assert (code, found["verdict"], found["measures"]["tokens"]["proven"]) == (0, "inconclusive", "better")
    assert (
        compared(project, "r.json:rescuer", "r.json:mine", "--on", "tokens", "--max-drop", 0.5)[1]["verdict"]
        == "better"
    )
    refused = project("compare", "r.json", "--on", "cost")
    assert refused.code == 3 and "--price" in refused.err
    assert decide(project, model, "pass", "--no-share", "--max-trials", 24).code == 0
    assert compared(project, "r.json", "--on", "tokens")[0] == 1


def test_a_dry_run_estimates_the_verdict_from_stored_trials(project, model):
    flags = ("run", *BOTH, *model.flags, "--price", "10,10")
    dry = (*flags, "--decide", "--on", "cost", "--dry-run")
    assert "first run --repeats 3" in project(*dry).out
    spend(project, ("PASS", 1000), ("PASS", 2000))
    project(*flags, "--repeats", 3)
    trials = int(
        re.search(r"from 12 stored trials: a verdict will take about (\d+) more", words(project(*dry)))[1]
    )
    assert f"({trials * 1500:,} tokens, ${trials * 0.015:.2f}, " in words(project(*dry))
    assert abs(len(project(*dry[:-1]).fresh) - trials) <= 2
    assert "--max-trials will likely come before" in project(*dry, "--seed", 1, "--max-trials", 10).out
    project.write("small/system.txt", "Another prompt.")
    assert "The store has no trial of mine, rescuer" in project(*dry).out


def with_prompt_cache(script):
    """Report a token for each character, and as cached the longest start that an earlier request shared."""
    seen = [""]

    def reply(request):
        text = json.dumps(request["messages"][1:]).removesuffix("]")
        cached = max(
            size for size in range(len(text) + 1) if any(one.startswith(text[:size]) for one in seen)
        )
        seen.append(text)
        details = {"prompt_tokens_details": {"cached_tokens": cached}}
        usage = {"prompt_tokens": len(text), "completion_tokens": 1, **details}
        choice = {"index": 0, "message": script(request), "finish_reason": "stop"}
        return 200, {"choices": [choice], "usage": usage}

    return reply


def test_no_side_gains_from_the_prompt_cache_that_another_has_filled(project, model):
    project.spec(task("a"))
    model.script = with_prompt_cache(obeys)
    ran = project("run", *BOTH, *model.flags, "--price", "10,10,1", "--out", "r.json")
    first, second = sorted((row["usage"] for row in ran.rows), key=lambda usage: usage["inherited_tokens"])
    assert first["cold_cost"] == first["cost"] == second["cold_cost"] > 3 * second["cost"]
    assert compared(project, "r.json", "--on", "cost")[1]["measures"]["cost"]["estimate"] == 1


def test_a_new_rule_gets_its_verdict_from_the_stored_attempts(project, model):
    model.script = writes_it_as_text
    assert decide(project, model, "pass", "--no-share").code == 0
    asked = len(model.requests)
    project.spec(*(task(name, rules={"idle": f"test ! -e {name}.txt"}) for name in "ab"))
    ran = decide(project, model, "idle", "--no-share", "--max-trials", 14)
    assert len(model.requests) == asked and all(row["regraded"] for row in ran.rows)
    assert compared(project)[1]["measures"]["idle"]["estimate"] == -1
    ran = decide(project, model, "idle", "--no-share")
    assert ran.code == 1 and "B's compliance with the rule idle is 100 points lower" in words(ran)


def run_alone(project, model, out, *more, agent="small/mine.yaml"):
    return project("run", "--agent", agent, *model.flags, "--out", out, *more)


def test_trials_that_two_records_share_are_no_evidence_on_any_measure(project, model):
    spend(project, ("PASS", 1000), ("PASS", 1000))
    run_alone(project, model, "r.json", "--repeats", 12)
    both = ("r.json", "r.json", "--on", "tokens", "--margin", 0.9, "--max-drop", 0.5)
    code, found = compared(project, *both)
    assert (code, found["verdict"], found["is_pass_rate_safe"]) == (0, "inconclusive", False)
    assert "These records share their trials" in words(project("compare", *both))


def test_the_lead_says_so_if_most_tasks_have_no_grade(project, model):
    project.spec(*map(task, "abc"))
    project.outcomes = {"a": "PASS", "b": "SKIP", "c": "SKIP"}
    ran = decide(project, model, "pass", "--margin", 0.5)
    assert (
        ran.code == 2
        and "Most tasks have no grade. On the others, B's pass rate is about the same" in words(ran)
    )


def test_a_rule_that_changed_between_two_records_is_refused_until_the_older_is_regraded(project, model):
    model.script = obeys
    for check, out in (("true", "old.json"), ("false", "new.json")):
        project.spec(task("a", rules={"tidy": check}))
        run_alone(project, model, out)
    ran = project("compare", "old.json", "new.json", "--on", "tidy")
    assert ran.code == 3 and "the rules of a differ between the records" in ran.err
    assert project("compare", "old.json", "new.json").code == 0
    run_alone(project, model, "old.json")
    assert project("compare", "old.json", "new.json", "--on", "tidy").code == 0


def test_another_price_for_the_same_model_gives_no_verdict_on_cost(project, model):
    spend(project, ("PASS", 1000), ("PASS", 1000))
    run_alone(project, model, "old.json", "--price", "10,10")
    run_alone(project, model, "new.json", "--price", "2,2", agent="small/rescuer.yaml")
    ran = project("compare", "old.json", "new.json", "--on", "cost")
    assert ran.code == 3 and "different prices for scripted" in ran.err
    run_alone(project, model, "old.json", "--price", "2,2,2")
    assert project("compare", "old.json", "new.json", "--on", "cost").code == 0


def test_sides_that_differ_only_in_price_are_not_equivalent_on_cost(project, model):
    project.write("sides.yaml", "sides: {low: {price: [1, 1]}, high: {price: [9, 9]}}")
    flags = ("--sides", "sides.yaml", "--agent", "small/mine.yaml", *model.flags)
    ran = project("run", *flags, "--decide", "--on", "cost")
    assert (ran.code, project.trials) == (3, []) and "differ only in their price" in ran.err


@pytest.mark.parametrize("tokens", [0, 10**200], ids=["zero", "absurd"])
def test_a_count_of_tokens_that_cannot_be_true_is_unknown(project, model, tokens):
    spend(project, ("PASS", 1000), ("PASS", tokens))
    ran = decide(project, model, "cost,tokens", "--price", "1,1")
    assert ran.code == 2 and "cannot tell the tokens of 16 trials" in words(ran)


def test_an_agent_that_bypasses_the_gateway_is_not_cheaper(project, model):
    seen = Usage(calls=1, input_tokens=9, output_tokens=9)
    project.outcomes = lambda one: {"result": "PASS", "usage": seen if one.side.name == "mine" else Usage()}
    assert decide(project, model, "tokens", "--max-drop", 0.5).code == 2
    project("run", *BOTH, *model.flags, "--out", "r.json")
    ran = project("compare", "r.json", "--on", "tokens")
    assert ran.code == 3 and "did not use the gateway" in ran.err


def test_compare_repeats_a_verdict_under_the_settings_that_the_run_had(project, model):
    spend(project, ("PASS", 1000), ("PASS", 3000))
    project.env |= {"PANEBENCH_ON": "tokens", "PANEBENCH_MAX_DROP": "0.2"}
    assert project("run", *BOTH, *model.flags, "--decide", "--out", "r.json").code == 1
    assert project("compare", "r.json").code == 1
    assert project("compare", "r.json", "--max-drop", 0.2).code == 3


def test_a_run_ends_early_if_each_task_with_the_rule_is_skipped(project, model):
    project.spec(task("a"), task("b", rules={"tidy": "true"}))
    project.outcomes = {"a": "PASS", "b": "SKIP"}
    ran = decide(project, model, "tidy", "--max-trials", 60)
    assert ran.code == 2 and len(ran.rows) < 20 and "No task with the rule tidy was compared" in words(ran)


def test_a_dry_run_names_a_measure_that_its_estimate_leaves_out(project, model):
    spend(project, ("PASS", 1000), ("PASS", 1000))
    project("run", *BOTH, *model.flags, "--repeats", 2)
    project.spec(*(task(name, rules={"tidy": "true"}) for name in "ab"))
    assert "No stored trial has a value of tidy, so" in decide(project, model, "tokens,tidy", "--dry-run").out


def test_bisect_finds_the_commit_that_made_it_dearer_and_says_that_times_start_afresh(project, model):
    hashes = Repository(project.folder).commit_versions("small/system.txt", 5)

    def outcome(trial):
        tokens = 9000 if any(one.startswith(trial.side.name) for one in hashes[3:]) else 1000
        usage = Usage(calls=1, input_tokens=tokens + trial.repeat, output_tokens=0)
        return {"result": "PASS", "usage": usage, "secs": tokens / 100}

    project.outcomes = outcome
    flags = ("bisect", "v0..v4", "--agent", "small/mine.yaml", *model.flags)
    ran = project(*flags, "--on", "cost", "--price", "1,1")
    assert (ran.code, ran.out.splitlines()[-1]) == (0, hashes[3])
    ran = project(*flags, "--on", "time", "--max-trials", 22)
    assert ran.code == 1 and ran.out.splitlines()[-1].startswith("Next, start afresh")


def test_what_was_not_asked_for_is_shown_as_plain_figures(project, model):
    def outcome(trial):
        is_first = trial.side.name == "mine"
        return {"result": "FAIL", "score": 0.5 if is_first else 0.25, "rules": {"tidy": is_first}}

    project.outcomes = outcome
    project.spec(*(task(name, rules={"tidy": "true"}) for name in "ab"))
    ran = project("run", *BOTH, *model.flags, "--out", "r.json")
    assert "passed 0/2 0/2 mean score 50% 25% kept tidy 2/2 0/2" in words(ran)
    project("report", "r.json", "--markdown", "r.md")
    assert "| rules | tidy kept in 2 of 2 |" in (project.folder / "r.md").read_text()
    assert list(compared(project)[1]["measures"]) == ["pass"]
