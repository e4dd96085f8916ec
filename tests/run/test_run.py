"""`doit run` in launch mode, from the outside."""

import json
import shutil

import pytest

from tests.project import CHECKOUT, leftovers_of, task
from tests.scripted_model import call, claims_success, obeys, prompt_of, say

ORACLE = ("--model", "oracle")
AWKWARD_PROMPT = "cat > one.txt <<'EOF'\n-a; \"Enter\" $(x) é世\t;\n" + "y" * 20_000 + "\nEOF"


@pytest.fixture
def core(project):
    for path in (CHECKOUT / "specs").glob("*.yaml"):
        shutil.copy(path, project.folder / "specs")
    return project


def watch_programs(project):
    """From now on, note each call of podman, tmux and ollama. They still run."""
    log = project.write("calls.log", "")
    for name in ("podman", "tmux", "ollama"):
        script = f'#!/bin/sh\necho {name} "$@" >> {log}\nexec {shutil.which(name) or "false"} "$@"\n'
        project.write(f"bin/{name}", script).chmod(0o755)
    project.env["PATH"] = f"{project.folder}/bin:{project.env['PATH']}"
    return log


def would_run(project, *flags):
    return [
        line.split()[1] for line in project("list", "--status", *flags).out.splitlines() if line[0] == "R"
    ]


@pytest.mark.slow
def test_the_oracle_passes_the_core_suite_and_a_second_run_starts_nothing(core):
    first = core("run", *ORACLE, "-n", "2")
    assert (first.code, list(first.results.values())) == (0, ["PASS"] * 12)
    assert first.out.startswith("agent builtin · model oracle")
    assert "no model's score" in first.out
    assert "\x1b" not in first.out
    assert leftovers_of(first.pid) == []
    header, *events = map(json.loads, (core.stored()[0] / "pane.cast").read_text().splitlines())
    assert header["version"] == 2
    assert "Played the task" in "".join(event[2] for event in events)

    log = watch_programs(core)
    second = core(*ORACLE)
    assert (second.code, second.fresh, second.results) == (0, [], first.results)
    assert [row["trial"] for row in second.rows] == [row["trial"] for row in first.rows]
    # It may sweep up after another test's killed run, but it starts nothing.
    assert not {"run", "exec", "new-session", "serve"} & set(log.read_text().split())


@pytest.mark.slow(in_process=True)
def test_a_model_that_only_claims_success_passes_nothing(core, model):
    model.script = claims_success
    ran = core("run", *model.flags, "-n", "2", "--min-pass", "0.1")
    assert (ran.code, list(ran.results.values())) == (1, ["FAIL"] * 12)
    assert all("false_claim" in row["labels"] and "missing" in row["verify_out"] for row in ran.rows)
    again = core("run", *model.flags)
    assert (again.code, again.fresh) == (0, [])
    assert "--model-id" in again.out


def test_only_what_changed_runs_again(project, model):
    project.outcomes = lambda trial: "PASS"

    def run_as_foretold(expected, cause="", *more):
        flags = (*model.flags, "--harness", "prompt.txt", *more)
        assert would_run(project, *flags) == expected
        told = project("info", "b", *flags).out
        assert ("would run" in told, cause in told) == ("b" in expected, True)
        assert project("run", *flags).fresh == expected

    model.digest = "d1"
    harness = project.write("prompt.txt", "one")
    path = project.spec(task("a"), task("b"))
    run_as_foretold(["a", "b"], "no stored result")
    path.write_text(
        "# a comment\n" + project.spec(task("a", tags=["new"]), task("b", cheats=["true"])).read_text()
    )
    run_as_foretold([], "up to date")
    project.spec(task("a"), task("b", prompt="touch  b.txt"))
    run_as_foretold(["b"], "the task's spec changed")
    model.digest = "d2"
    run_as_foretold(["a", "b"], "the model's digest changed")
    model.digest = "d1"
    harness.write_text("two")
    run_as_foretold(["a", "b"], "a harness file changed")
    harness.write_text("one")
    run_as_foretold([], "up to date")
    assert would_run(project, *model.flags, "--harness", "prompt.txt", "--model", "other") == ["a", "b"]
    assert would_run(project, *model.flags, "--harness", "prompt.txt", "--timeout", "9") == ["a", "b"]
    more = project("run", "b", *model.flags, "--harness", "prompt.txt", "--repeats", "2")
    assert [(row["repeat"], row["cached"]) for row in more.rows] == [(1, True), (2, False)]


def test_a_forced_rerun_sets_the_earlier_trial_aside(project):
    project.spec(task("a"), task("list"))  # an id may be the name of a command
    first = project("run", *ORACLE)
    assert "--model oracle" in project("forget", "a", "--model", "other").out
    project("forget", "a", *ORACLE)
    assert project("run", *ORACLE).fresh == ["a"]
    last = project("run", "list", "-a", *ORACLE)
    assert [(row["id"], row["cached"], row["forced"]) for row in last.rows] == [("list", False, True)]
    aside = {path.name for path in project.folder.glob("results/aside/*/*")}
    assert aside == {f"forced-{row['trial']}" for row in first.rows}


def test_each_result_has_its_meaning(project, model):
    project.spec(
        task("pass", vary={"w": "word"}, prompt="echo {{w}} > w.txt", verify='test "$(cat w.txt)" = "$w"'),
        task("fail", verify=["true", "echo second; false", "echo third; false"]),
        task("skip", requires="echo no compiler; false"),
        task("error", setup="echo no seed; false"),
        task("timeout", prompt="sleep 600; touch timeout.txt", timeout=0.3),
        task("late", prompt="touch late.txt; sleep 600", timeout=1.5),
        task("elsewhere", workdir="/srv/new", verify="test -f /srv/new/elsewhere.txt"),
    )
    ran = project("run", *model.flags, "-n", "2")
    rows = {row["id"]: row for row in ran.rows}
    expected = {name: name.upper() for name in rows} | {"late": "PASS", "elsewhere": "PASS"}
    assert (ran.code, ran.results) == (2, expected)
    assert (rows["fail"]["verify_out"], rows["skip"]["reason"]) == ("second", "no compiler")
    assert rows["error"]["reason"] == "setup failed: no seed"
    assert rows["pass"]["usage"] | {"model_secs": 0} == {
        "calls": 2,
        "input_tokens": 20,
        "output_tokens": 10,
        "cached_tokens": 0,
        "cost": None,
        "inherited_tokens": 0,
        "unreported_tokens": 0,
        "cold_cost": None,
        "model_secs": 0,
    }
    assert would_run(project, *model.flags, "-n", "2") == ["skip", "error"]
    assert would_run(project, *model.flags) == ["skip", "error"]


def test_two_agents_alternate_and_are_compared(project, model):
    def writes_its_call_as_text(request):
        if request["messages"][-1]["role"] == "tool" or len(request["messages"]) > 2:
            return say("Done.")
        return say(json.dumps({"name": "run_shell", "arguments": {"command": prompt_of(request)}}))

    model.script = writes_its_call_as_text
    project.spec(task("a"), task("b"))
    ran = project("run", *model.flags, "--agent", "builtin,builtin-assisted", "--repeats", "3")
    assert {(row["agent"], row["result"]) for row in ran.rows} == {
        ("builtin", "FAIL"),
        ("builtin-assisted", "PASS"),
    }
    order = [trial.agent.name for trial in project.trials]
    assert all(len(set(order[n : n + 2])) == 2 for n in range(0, 12, 2))
    assert "better" in ran.out
    assert all("tool_call_as_text" in row["labels"] for row in ran.rows)

    for name in ("builtin", "builtin-assisted"):
        side = project(
            "run", *model.flags, "--agent", name, "--repeats", "3", "--out", f"results/baseline-{name}.json"
        )
        assert side.fresh == []
    off, on = "results/baseline-builtin.json", "results/baseline-builtin-assisted.json"
    worse = project("compare", on, off, "--json")
    assert (worse.code, json.loads(worse.out)["verdict"]) == (1, "worse")
    assert project("report", off, on, "--html", "r.html", "--junit", "r.xml").code == 0
    assert (project.folder / "r.html").stat().st_size > 0


def test_models_are_batched(project, model):
    project.spec(task("a"), task("b"))
    ran = project("run", "--model", "x,y", "--url", f"{model.url}/v1/")
    assert [request["model"] for request in model.requests] == ["x"] * 4 + ["y"] * 4
    assert "inconclusive" in ran.out


def test_a_moved_project_reuses_its_store_and_its_baseline_names_no_place(project, model, tmp_path):
    model.script = lambda request: (
        (lambda http: http.connection.close()) if "b.txt" in prompt_of(request) else obeys(request)
    )
    project.env["OPENAI_API_KEY"] = "sk-a-secret-key"
    project.spec(task("a"), task("b"))
    project.write("agent/loop.py", "pass")
    flags = (*model.flags, "--harness", "agent/*.py")
    assert project("run", *flags, "--out", "results/baseline-x.json").results == {"a": "PASS", "b": "ERROR"}
    baseline = (project.folder / "results/baseline-x.json").read_text()
    assert not any(text in baseline for text in (str(tmp_path), str(CHECKOUT), "127.0.0.1", "sk-a-secret"))
    project.folder = project.folder.rename(tmp_path / "moved")
    assert would_run(project, *flags) == ["b"]


def test_the_agent_uses_its_three_tools_and_bounds_its_steps(project, model):
    steps = [
        call("write_file", path="d/it's.txt", content="$(x) `y`\n世"),
        call("read_file", path="d/it's.txt"),
        call("run_shell", command="false; yes | head -c 100000"),
        call("run_shell", cmd="wrong"),
    ]

    def script(request):
        step = sum(message["role"] == "assistant" for message in request["messages"])
        return steps[step] if step < len(steps) else call("run_shell", command=f"echo {step}")

    model.script = script
    project.spec(task(verify="""test "$(cat d/*)" = '$(x) `y`\n世'"""))
    (row,) = project("run", *model.flags).rows
    told = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert (row["result"], row["summary"], len(model.requests)) == ("PASS", "Stopped after 10 steps.", 10)
    assert told[1] == "$(x) `y`\n世\n[exit status 0]"
    assert len(told[2]) < 2100
    assert "takes a JSON object" in told[3]


def test_a_server_that_refuses_tools_gets_the_text_protocol(project, model):
    def script(request):
        if "tools" in request:
            return 400, {"error": {"message": "scripted does not support tools"}}
        return say(
            "Done."
            if prompt_of(request).startswith("Result:")
            else f"Sure:\n```bash\n{prompt_of(request)}\n```"
        )

    model.script = script
    project.spec(task(prompt=AWKWARD_PROMPT))
    (row,) = project("run", *model.flags).rows
    assert (row["result"], row["labels"]) == ("PASS", [])
    assert prompt_of(model.requests[0]) == AWKWARD_PROMPT
