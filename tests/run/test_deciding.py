"""`run --decide` and `--replay`, as a user types them."""

import json
import re
import time
from xml.etree import ElementTree

import pytest

from panebench.gateway.lending import Lender
from tests.project import task
from tests.repository import Repository
from tests.scripted_model import call, obeys, prompt_of, say
from tests.small_agent import BOTH, install, writes_it_as_text


@pytest.fixture(autouse=True)
def small(project):
    install(project.folder)
    project.spec(task("a"), task("b"), task("never", requires="false"))


def words(ran):
    return " ".join(ran.out.split())


def test_it_runs_until_decided_goes_on_after_a_budget_and_then_asks_nothing(project, model):
    model.script = writes_it_as_text
    flags = ("run", *BOTH, *model.flags, "--decide", "--price", "1,1")
    project.keeps_order = True
    cut = project(*flags, "--max-tokens", 70)  # 15 a call
    project.keeps_order = False
    assert (cut.code, len(model.requests), cut.record["decision"]["ending"]) == (2, 5, "budget")
    assert "Verdict inconclusive" in words(cut) and "in 2 pairs" in words(cut)

    ran = project(*flags, "-n", 2, "--out", "decided.json")
    assert (ran.code, project.leftovers()) == (0, [])
    assert "Verdict better" in words(ran) and "SKIP on mine never" in words(ran)
    assert "Shared replies answered 7 of B's 14 model calls (50%), saving 105 tokens, $0.000105." in words(
        ran
    )
    assert "requests differed in 7 of 7 pairs, most often starting at call 2" in words(ran)
    borrowers = [row for row in ran.rows if row["borrowed"]]
    lenders = {row["pair"]: row["trial"] for row in ran.rows if row["side"] == "mine"}
    assert all(row["parts"]["lender"] == lenders[row["pair"]] for row in borrowers)
    assert {(row["usage"]["calls"], row["borrowed"]["paid"]["calls"]) for row in borrowers} == {(2, 1)}

    asked, model.scripts_all = len(model.requests), True  # so that even a greeting would count
    again = project(*flags)
    assert "Verdict better" in words(again) and len(model.requests) == asked
    assert all(row["cached"] for row in again.rows)
    model.scripts_all = False

    compared = json.loads(project("compare", "decided.json", "--json").out)
    assert (compared["verdict"], compared["sequential"]["pairs"], compared["p"]) == ("better", 7, None)
    assert project("compare", "decided.json:mine", "decided.json:rescuer").code == 0
    backwards = project("compare", "decided.json:rescuer", "decided.json:mine")
    assert backwards.code == 2 and "no verdict" in backwards.out
    project("report", "decided.json", "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml")
    for name in ("r.html", "r.md", "r.xml"):
        text = re.sub("</?span[^>]*>", "", (project.folder / name).read_text())
        assert all(part in text for part in ("better", "+100.0 points", "in 7 pairs", "Shared replies"))
    verdicts = ElementTree.parse(project.folder / "r.xml").find("testsuite[@name='verdicts']")
    assert [case.get("name") for case in verdicts] == ["rescuer against mine"]

    plain = project("run", "a", *BOTH, *model.flags)
    assert {row["side"]: row["cached"] for row in plain.rows} == {"mine": True, "rescuer": False}


def test_ctrl_c_gives_the_verdict_so_far(project, model):
    def script(request):
        if len(model.requests) == 3:
            project.interrupt()
        return writes_it_as_text(request)

    model.script, project.keeps_order = script, True
    ran = project("run", "a", *BOTH, *model.flags, "--decide")
    assert (ran.code, ran.record["decision"]["pairs"], project.leftovers()) == (130, 1, [])
    assert "Verdict inconclusive" in words(ran) and "It was interrupted. Run again to go on" in words(ran)


def test_sides_with_equal_keys_are_equivalent_with_no_trial(project, model):
    project.write("small/copy.yaml", "extends: mine.yaml")
    ran = project("run", "--agent", "small/mine.yaml,small/copy.yaml", *model.flags, "--decide")
    assert (ran.code, ran.rows, model.requests) == (0, [], [])
    assert "Verdict equivalent" in words(ran) and "nothing to compare" in words(ran)


def test_equal_keys_list_the_changed_files_that_are_no_part_of_the_agent(project, model):
    repository = Repository(project.folder)
    repository.commit()
    project.write("README.md", "new")
    sides = ("--agent", "small/mine.yaml@main,small/mine.yaml")
    ran = project("run", *sides, *model.flags, "--decide", "--out", "results/same.json")
    assert (ran.code, ran.rows) == (0, [])
    assert "no part of the agent: README.md" in words(ran)
    assert json.loads(project("compare", "results/same.json", "--json").out)["other_changes"] == ["README.md"]


def test_no_gate_passes_when_most_tasks_are_ignored(project, model):
    model.script = writes_it_as_text
    assert project("run", "--agent", "small/mine.yaml", *model.flags, "--out", "base.json").code == 0
    project("ignore", "b")
    decide = ("run", *BOTH, *model.flags, "--decide", "--max-trials", 4)
    replay = ("run", "--agent", "small/mine.yaml", "--replay", "base.json")
    for command in (decide, replay):
        ran = project(*command)
        assert (ran.code, "have no grade: never, b" in words(ran)) == (2, True)
        assert project(*command, "b").code == 2


def test_a_replay_asks_no_server_and_names_what_left_the_recording(project, model):
    def quotes_its_id(request):
        if request["messages"][-1]["role"] == "tool":
            return say("Done.")
        own = re.search(r"\w{16}", request["messages"][0]["content"])[0]
        return call("run_shell", command=f"{prompt_of(request)}; echo {own}")

    model.script = quotes_its_id
    assert project("run", "--agent", "small/mine.yaml", *model.flags, "--out", "base.json").code == 0
    model.stop()
    agent = project.folder / "small/agent.py"
    replay = ("run", "--agent", "small/mine.yaml", "--replay", "base.json", "--key-env", "UNSET_KEY")

    agent.write_text(source := agent.read_text().replace("command_in", "asked_for"))
    same = project(*replay)
    assert (same.code, same.results) == (0, {"a": "PASS", "b": "PASS", "never": "SKIP"})
    assert "Replay: 2 of 2 trials went as recorded." in same.out and "Spent" not in same.out
    onto_itself = project(*replay, "--out", "base.json")
    assert (onto_itself.code, "base.json is left as it was" in onto_itself.out) == (0, True)

    agent.write_text(source.replace("getoutput(command)", "getoutput(command) + '!'"))
    left = project(*replay, "a")
    assert (left.code, left.results) == (1, {"a": "SKIP"})
    assert "request 2 differs from the recording: messages[3].content" in left.rows[0]["reason"]

    agent.write_text(source.replace("while command :=", "if command :="))
    short = project(*replay, "a")
    assert (short.code, short.rows[0]["reason"]) == (1, "it ended after 1 of 2 recorded requests")


def test_a_request_that_leaves_the_recording_is_no_fault_of_the_server_whenever_it_comes(
    project, model, monkeypatch
):
    assert project("run", "a", "--agent", "small/mine.yaml", *model.flags, "--out", "base.json").code == 0
    agent = project.folder / "small/agent.py"
    agent.write_text(
        agent.read_text().replace("getoutput(command)", "getoutput(command + '; sleep 0.1') + '!'")
    )
    departure = Lender.departure

    def outdated_departure(lender, *, is_over):
        """Give the answer of a moment ago, so that the request comes between this look and the next one."""
        answer = departure(lender, is_over=is_over)
        time.sleep(0.3)
        return answer

    monkeypatch.setattr(Lender, "departure", outdated_departure)
    left = project("run", "a", "--agent", "small/mine.yaml", "--replay", "base.json")
    assert (left.code, left.results) == (1, {"a": "SKIP"})


def test_each_side_has_its_own_server_key_params_and_files(project, model):
    project.env |= {"OPENAI_API_KEY": "the-first-key", "OTHER_KEY": "the-second-key"}
    project.spec(task(verify='test "$(cat notes.md)" = brief && test -f one.txt'))
    project.write("variants/brief.md", "brief")
    with type(model)(obeys, digest="a" * 64) as other:
        model.digest = other.digest
        sides = {
            "plain": {},
            "far": {"url": other.url, "key_env": "OTHER_KEY", "price": [1, 2]},
            "cold": {"params": {"temperature": 0}, "files": {"notes.md": {"from": "brief.md"}}},
        }
        project.write(
            "variants/s.yaml", json.dumps({"defaults": {"agent": "../small/mine.yaml"}, "sides": sides})
        )
        ran = project("run", "--sides", "variants/s.yaml", *model.flags)
    assert {row["side"]: row["result"] for row in ran.rows} == {
        "plain": "FAIL",
        "far": "FAIL",
        "cold": "PASS",
    }
    assert {headers.get("authorization") for headers in model.headers} == {None}  # it is one of two servers
    assert [headers["authorization"] for headers in other.headers] == ["Bearer the-second-key"] * 2
    assert sorted(repr(request.get("temperature")) for request in model.requests) == [
        "0",
        "0",
        "None",
        "None",
    ]
    assert [row["usage"]["cost"] for row in ran.rows] == [None, 0.00004, None]
