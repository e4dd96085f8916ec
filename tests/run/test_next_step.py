"""The last line of a run names the command that fits its end, and that command works as printed."""

import json
import shlex

import pytest

from panebench.results.record import Usage
from tests.in_process import FAULT, STOP
from tests.project import task
from tests.repository import Repository
from tests.scripted_model import call, say
from tests.small_agent import BOTH, install

ORACLE = ("--model", "oracle")
REPORT, AUDIT = "write the report", "test that the checks also fail wrong solutions"


@pytest.fixture(autouse=True)
def small(project):
    install(project.folder)
    project.spec(task("a"), task("b"))


def next_step(ran):
    """Return the purpose and the command of the last line."""
    last = ran.out.splitlines()[-1]
    assert last.startswith("Next, "), ran.out + ran.err
    return tuple(last.removeprefix("Next, ").split(": ", 1))


def follow(project, ran, purpose):
    """Check the purpose of a run's next step, and run its command."""
    found, command = next_step(ran)
    assert found == purpose
    program, *words = shlex.split(command)
    followed = project(*words, program=program)
    assert followed.code != 3, followed.err
    return followed


def by_side(**results):
    return lambda trial: results[trial.side.name]


def test_an_interrupted_run_goes_on_and_then_leads_to_the_report(project, model):
    project.outcomes = {"a": "PASS", "b": STOP}
    cut = project("--results", "my store", *model.flags, "--out", "it's.json")
    project.outcomes = {"b": "PASS"}
    rest = follow(project, cut, "go on from here")
    assert (cut.code, rest.fresh) == (130, ["b"])
    assert follow(project, rest, REPORT).code == 0
    assert (project.folder / "my store/report.html").is_file()


def test_an_interrupted_run_with_always_does_not_claim_to_go_on(project):
    project.outcomes = {"a": STOP}
    assert next_step(project("run", "-a", *ORACLE)) == ("start again", "doit run -a --model oracle")


@pytest.mark.parametrize("flags", [(), (*BOTH, "--decide")])
def test_a_run_that_is_out_of_budget_goes_on(project, model, flags):
    project.keeps_order = True
    cut = project("run", *model.flags, *flags, "--max-tokens", 40)
    more = follow(project, cut, "go on, with that budget once more")
    passes = [sum(row["result"] == "PASS" for row in ran.rows) for ran in (cut, more)]
    assert passes[0] < passes[1]


@pytest.mark.parametrize("limit", [("--max-trials", 4), ("--max-trials=4",), ()])
def test_a_run_that_reached_its_limit_of_trials_goes_on_with_a_higher_one(project, model, limit):
    project.outcomes = by_side(mine="FAIL", rescuer="PASS")
    project.env["PANEBENCH_MAX_TRIALS"] = "4"
    cut = project("run", *BOTH, *model.flags, *limit, "--decide", "--no-share")
    assert next_step(cut)[1].count("--max-trials") == 1
    more = follow(project, cut, "go on towards a verdict")
    assert (more.record["decision"]["ending"], len(more.rows) - len(more.fresh)) == ("decided", 4)
    assert follow(project, more, REPORT).code == 0


@pytest.mark.parametrize(
    "flags",
    [
        ("--repeats", 2),
        ("--decide", "--max-trials", 4, "-a"),
        ("--decide", "--max-trials", 4, "--on", "time"),
    ],
)
def test_no_fresh_trials_are_suggested_for_a_verdict_that_was_missed(project, model, flags):
    project.outcomes = by_side(mine="FAIL", rescuer="PASS")
    ran = project("run", *BOTH, *model.flags, *flags)
    assert ("inconclusive" in ran.out, next_step(ran)[0]) == (True, REPORT)


def test_if_nothing_passed_a_failure_is_shown_and_the_limit_stays(project, model):
    project.outcomes = by_side(mine="FAIL", rescuer="FAIL")
    ran = project("run", "a", *BOTH, *model.flags, "--decide", "--no-share", "--max-trials", 4)
    assert follow(project, ran, "see why a failed").out.startswith("a  FAIL")


@pytest.mark.parametrize("flags", [("--repeats", 8), ("--decide", "--no-share")])
def test_a_loss_of_passes_leads_to_a_trial_that_only_the_baseline_passed(project, model, flags):
    project.outcomes = lambda trial: "PASS" if (trial.task.id, trial.side.name) == ("b", "mine") else "FAIL"
    ran = project("run", *BOTH, *model.flags, *flags)
    shown = follow(project, ran, "see why b failed with rescuer").out
    assert shown.startswith("b  FAIL") and "Beside mine" in shown


def test_a_higher_cost_leads_to_the_trial_that_cost_the_most_more(project, model):
    def outcome(trial):
        tokens = 10 if trial.side.name == "mine" else {"a": 100, "b": 200}[trial.task.id]
        return {"result": "PASS", "usage": Usage(calls=1, input_tokens=tokens, output_tokens=1)}

    project.outcomes = outcome
    ran = project("run", *BOTH, *model.flags, "--decide", "--no-share", "--on", "tokens")
    assert follow(project, ran, "see why b was worse on tokens with rescuer").out.startswith("b  PASS")


def test_an_error_comes_before_a_failure(project, model):
    project.outcomes = {"a": "FAIL", "b": FAULT}
    ran = project("run", *model.flags)
    project.outcomes = {"b": "PASS"}
    mended = follow(project, ran, "mend what the ERROR above names, and run again")
    assert (mended.fresh, next_step(mended)) == (["b"], ("see why a failed", "doit show a"))


def test_what_the_oracle_passes_is_audited_with_the_same_selection(project):
    project.write("other/x.yaml", json.dumps({"tasks": [task("x1"), task("x2", tier="hard"), task("y")]}))
    (project.folder / "dodo.py").rename(project.folder / "my tasks.py")
    flags = ("--suite", "other", "--tier", "hard", "--no-net", "--repeats", 2, *ORACLE)
    ran = project("run", "-f", "my tasks.py", "x*:2", *flags)
    assert next_step(ran)[1] == "doit audit '--file=my tasks.py' --suite other --tier hard --no-net 'x*'"
    audited = follow(project, ran, AUDIT).out
    assert "x2" in audited and "x1" not in audited


@pytest.mark.parametrize("flags", [ORACLE, ("--model=oracle",)])
def test_an_agent_that_passes_with_the_oracle_goes_on_to_a_real_model(project, flags):
    ran = project("run", "a", "--agent", "small/mine.yaml", *flags)
    command = "doit run --model MODEL --url URL --max-cost USD a --agent small/mine.yaml"
    assert next_step(ran) == ("run it with a real model", command)


def test_identical_sides_leave_nothing_to_do(project, model):
    project.write("sides.yaml", json.dumps({"sides": {"one": {}, "two": {}}}))
    ran = project("run", "--sides", "sides.yaml", *model.flags, "--decide")
    assert (ran.code, ran.rows) == (0, [])
    assert "is the same agent as A" in ran.out and "Next," not in ran.out


def test_a_replay_of_a_few_of_the_tasks_leads_to_a_replay_of_only_those(project, model):
    project.spec(*map(task, "abcde"))
    project("run", "a", "b", *model.flags, "--out", "first.json")
    for flags in (), ("--only", "*"):
        ran = project("run", "--replay", "first.json", *flags)
        assert (ran.code, next_step(ran)[1]) == (2, "doit run --only a,b --replay first.json")
    assert follow(project, ran, "replay only the recorded tasks").code == 0
    named = project("run", "a", "c", "d", "--replay", "first.json")
    assert next_step(named)[1] == "the same command, with --only a in place of the tasks that it names"


def test_a_replay_without_its_record_says_how_to_make_one(project):
    ran = project("run", "--replay", "first.json")
    assert ran.code == 3 and "first run with --out FILE" in ran.err


def test_settings_of_run_alone_are_spelt_out_and_a_task_of_ones_own_keeps_its_name(project, model):
    project.write("pyproject.toml", '[tool.doit.commands.run]\nresults = "mine"\n')
    with (project.folder / "dodo.py").open("a") as dodo:
        dodo.write("\ndef task_report():\n    return {'actions': ['false']}\n")
    ran = project("run", "a", *model.flags)
    assert next_step(ran)[1].startswith("panebench report --results mine mine/run-")
    assert follow(project, ran, REPORT).code == 0


def test_a_replay_leads_only_to_a_trial_that_differs(project, model):
    project.spec(task("a", verify="false"), task("b"))
    project("run", *model.flags, "--out", "first.json")
    assert next_step(project("run", "--replay", "first.json"))[0] == REPORT
    project.spec(task("a", verify="false"), task("b", verify="false"))
    ran = project("run", "--replay", "first.json")
    assert follow(project, ran, "see why b did not go as recorded").code == 0


def test_ablate_leads_from_a_dry_run_past_its_limit_to_the_report(project, model):
    rules = "## Testing\nAlways do just what the prompt tells you.\n\n## Style\nWrite short functions.\n"
    Repository(project.folder).write(
        {"AGENTS.md": rules, "mine.yaml": "extends: builtin\nreads: [AGENTS.md]\n"}
    )
    reads = call("run_shell", command="cat AGENTS.md; grep -q Always AGENTS.md && touch a.txt b.txt")
    model.script = lambda request: say("Done.") if request["messages"][-1]["role"] == "tool" else reads
    flags = ("--agent", "mine.yaml", "--margin", 0.7, "--max-trials", 6, *model.flags)
    cut = follow(project, project("ablate", "AGENTS.md", "--dry-run", *flags), "run it")
    more = follow(project, cut, "go on towards a verdict")
    assert more.record["ablation"]["max_trials"] >= 12 and len(more.rows) - len(more.fresh) == 6
    done = project("ablate", "AGENTS.md", *flags, "--max-trials", 200)
    assert follow(project, done, REPORT).code == 0


@pytest.mark.parametrize("flags", [(), (*BOTH, "--decide", "--max-trials", 2)])
def test_a_dry_run_leads_to_the_run(project, flags):
    assert follow(project, project("run", "--dry-run", "a", *ORACLE, *flags), "run it").results == {
        "a": "PASS"
    }


@pytest.mark.parametrize(
    "flags",
    [
        ("--url", "{url}/hunter2-token/v1"),
        ("--url", "http://:hunter2@{host}"),
        ("--url", "{url}", "--results", "sk-hunter2-0a1b2c3d"),
    ],
)
def test_a_command_line_that_may_hold_a_secret_is_not_repeated(project, model, flags):
    project.env["OPENAI_API_KEY"] = "sk-hunter2-0a1b2c3d"
    url = model.url.removesuffix("/v1")
    words = [word.format(url=url, host=url.partition("//")[2]) for word in flags]
    ran = project("run", "--dry-run", "--model", "m", *words)
    assert next_step(ran) == ("run it", "the same command, without --dry-run")


@pytest.mark.parametrize(("flags", "field"), [(("-r", "json"), "tasks"), (("--out", "/dev/stdout"), "rows")])
def test_json_on_standard_output_stays_whole(project, flags, field):
    project.outcomes = {"a": "FAIL"}
    ran = project("run", "a", *ORACLE, *flags)
    assert json.loads(ran.out)[field]
    assert ran.err.splitlines()[-1].startswith("Next, see why a failed: doit show ")


def test_a_record_that_went_to_a_stream_gives_no_report(project, model):
    ran = project("run", *model.flags, "--out", "/dev/stdout")
    assert (ran.code, "Next," in ran.out + ran.err) == (0, False)


def test_init_leads_to_a_run_in_its_folder(project):
    _, command = next_step(project("init", "my demo", program="panebench"))
    cd, folder, _, program, *words = shlex.split(command)
    project.folder /= folder
    project.outcomes = lambda trial: "PASS"
    assert (cd, len(project(*words, program=program).results)) == ("cd", 12)


def test_a_budget_and_a_store_from_variables_are_spelled_out(project, model):
    project.env |= {"PANEBENCH_MAX_TOKENS": "900", "PANEBENCH_RESULTS": "other"}
    command = next_step(project("run", *model.flags, "--dry-run"))[1]
    assert "--max-tokens 900" in command and "--results other" in command
    project.outcomes = {"a": "FAIL", "b": "PASS"}
    assert next_step(project("run", *model.flags))[1] == "doit show --results other a"


def test_an_address_with_no_scheme_is_not_repeated_if_its_path_may_be_a_secret(project):
    ran = project("run", "--model", "m", "--url", "127.0.0.1:1/tok3nabcdef/v1", "--dry-run")
    assert next_step(ran)[1] == "the same command, without --dry-run"


def test_a_change_that_never_reached_the_model_leads_to_a_trial_that_had_it(project, model):
    project.write("reader.yaml", "extends: small/mine.yaml\nreads: [AGENTS.md]")
    Repository(project.folder).commit({".gitignore": "__pycache__\n.doit.db*\nresults"})
    project.write("AGENTS.md", "The small agent never sends this sentence to its model.")
    flags = ("--agent", "reader.yaml", "--config", "HEAD,.", "--decide", "--max-trials", "4")
    ran = project("run", *flags, *model.flags)
    assert ran.code == 2
    assert "AGENTS.md" in follow(project, ran, "see what reached the model").out
