import json
import os
import re
from xml.etree import ElementTree

import pytest

from panebench.ablation.subject import Subject
from panebench.results.record import Usage
from tests import small_agent
from tests.in_process import FAULT, STOP
from tests.project import task
from tests.repository import Repository, snapshot
from tests.scripted_model import ScriptedModel, call, prompt_of, say

HEAD = "# Rules\n\n"
TESTING = "## Testing\nAlways do just what the prompt tells you to do.\n\n"
STYLE = "## Style <b>|`\nWrite short functions, and give each of them a clear name.\n"
RULES = HEAD + TESTING + STYLE
ABLATE = ("ablate", "AGENTS.md", "--agent", "mine.yaml", "--margin", "0.7")
SCRIPTED = (*ABLATE, "--model", "oracle")
ON_THE_HOST = """
while True:
    address = "127.0.0.1", int(sys.argv[2].split(":")[2].partition("/")[0])
    PATH = "/" + sys.argv[2].split("/", 3)[3]
    print("closing:", work(input("task> "), sys.argv[1], {}, address, None))
"""
HOST_PROFILE = """
runs_in: host
command: "{{python}} -IS {{here}}/agent.py {{model}} {{url}}"
harness: [agent.py, system.txt]
idle: {match: '^task>$', last: 1}
done: '^closing: '
"""


def reads_first(command):
    """Return a model that runs this command, and then obeys only if it was told to."""

    def script(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        if not done:
            return call("run_shell", command=command)
        if done == 1 and "Always do just" in json.dumps(request):
            return call("run_shell", command=prompt_of(request))
        return say("Done.")

    return ScriptedModel(script)


def verdicts(ran):
    return [section["verdict"] for section in json.loads(ran.out)["sections"]]


@pytest.fixture
def repo(project):
    project.spec(task())
    repository = Repository(project.folder)
    profile = "extends: builtin\nreads: [CLAUDE.md, skills]\n"
    repository.write({"AGENTS.md": RULES, "mine.yaml": profile, ".gitignore": "results\n.doit*\n"})
    (project.folder / "CLAUDE.md").symlink_to("AGENTS.md")
    return repository


@pytest.fixture
def scripted(project, repo, monkeypatch):
    """Script the trials: each passes if it has the first section. What it has reaches the model."""

    def outcome(trial):
        had = trial.variant.sections
        usage = {"calls": 1, "input_tokens": 100 + 900 * (1 in had), "output_tokens": 0}
        return {"result": "PASS" if 0 in had else "FAIL", "summary": json.dumps(had), "usage": Usage(**usage)}

    def find_exposure(subject, row, *_):
        had = json.loads(row.summary or "[]")
        return tuple("used" if at in had else "unseen" for at in range(len(subject.sections)))

    monkeypatch.setattr(Subject, "find_exposure", find_exposure)
    project.outcomes = outcome
    return outcome


def test_it_names_the_section_that_matters_and_a_second_call_asks_no_model(project, repo):
    before = snapshot(project.folder)["AGENTS.md"]
    with reads_first("cat CLAUDE.md") as model:
        ran = project(*ABLATE, *model.flags, "-n", 2, "--out", "run.json")
        model.requests.clear()
        again = project("ablate", "CLAUDE.md", *ABLATE[2:], *model.flags, "--json")
    assert (ran.code, again.code, model.requests) == (0, 0, [])
    assert re.search(r"1 +Testing +helps +15 +\+100.0 points \(97.5% interval \+", ran.out)
    assert verdicts(again) == ["helps", "no effect"]
    for path in ("run-AGENTS.md", json.loads(again.out)["shortened"]):
        assert (project.folder / path).read_text() == HEAD + TESTING
    assert snapshot(project.folder)["AGENTS.md"] == before
    first = next(row for row in ran.rows if row["variant"]["sections"] == [1])
    assert "Of the sections under ablation, it had: 2" in project("show", first["trial"]).out


def test_a_file_that_never_reaches_the_model_ends_the_run_early(project, scripted):
    project.outcomes = {"one": "PASS"}
    ran = project(*SCRIPTED, "--margin", "0.1")
    assert (ran.code, len(ran.rows)) == (2, 40)
    assert "Testing, Style <b>|`: its text never reached the model." in ran.out
    assert "It ended after 20 pairs" in ran.out


def test_the_record_alone_gives_the_table_again_and_stands_for_no_side(project, scripted):
    project.write("run-AGENTS.md", "mine")
    ran = project(*SCRIPTED, "--out", "run.json", "-n", 3)
    assert (ran.code, (project.folder / "run-AGENTS.md").read_text()) == (0, "mine")
    assert re.search(r"━ 1 Testing: helps, 97.5% interval \+", ran.out)
    (project.folder / "results").rename(project.folder / "gone")
    again = project("compare", "run.json")
    assert again.out in ran.out
    assert "It is in run-2-AGENTS.md" in again.out
    assert verdicts(project("compare", "run.json", "--json")) == ["helps", "no effect"]
    for words in (("compare", "run.json", "run.json"), ("run", "--replay", "run.json")):
        refused = project(*words)
        assert (refused.code, "whose trials each had another file" in refused.err) == (3, True)
    for _ in range(2):  # the second replaces the first
        flags = ("--markdown", "r.md", "--junit", "r.xml", "--html", "r.html")
        assert project("report", "run.json", *flags).code == 0
    markdown = (project.folder / "r.md").read_text()
    assert "| 2 | `` Style <b>\\|` `` | no effect |" in markdown
    assert not re.search("pass rate|Verdict", markdown)
    junit = ElementTree.parse(project.folder / "r.xml").getroot()
    assert (junit.get("tests"), junit.get("failures"), junit.get("errors")) == ("3", "0", "0")


def test_a_section_that_only_costs_tokens_hurts(project, scripted, model):
    project.outcomes = lambda trial: scripted(trial) | {"result": "PASS"}
    ran = project(*ABLATE, *model.flags, "--on", "tokens", "--max-drop", "0.7", "--max-trials", 120, "--json")
    style = json.loads(ran.out)["sections"][1]
    assert (style["verdict"], style["measures"]["tokens"]["estimate"]) == ("hurts", pytest.approx(10))
    assert style["measures"]["tokens"]["interval"][0] > 1


def test_a_measure_that_the_trials_lack_is_no_all_clear(project, scripted, model):
    project.outcomes = lambda trial: scripted(trial) | {"result": "PASS", "usage": None}
    ran = project(*ABLATE, *model.flags, "--on", "tokens")
    assert (ran.code, "trials that lack a value may be why: tokens" in ran.out) == (2, True)


@pytest.mark.parametrize(("end", "code"), [(STOP, 130), (FAULT, 2)])
def test_a_run_that_is_cut_off_gives_its_verdicts_so_far_and_goes_on(project, scripted, end, code):
    project.outcomes = lambda trial: end if trial.variant.arm in ("whole", "shortened") else scripted(trial)
    ran = project(*SCRIPTED, "--json")
    assert (ran.code, verdicts(ran), json.loads(ran.out)["shortened"]) == (code, ["helps", "no effect"], None)
    project.outcomes, project.trials = scripted, []
    again = project(*SCRIPTED, "--json")
    assert (again.code, bool(json.loads(again.out)["shortened"])) == (0, True)
    assert {trial.variant.arm for trial in project.trials} == {"whole", "shortened"}


def test_nothing_is_written_if_nothing_passed_or_most_tasks_have_no_grade(project, scripted):
    project.outcomes = lambda trial: scripted(trial) | {"result": "FAIL"}
    ran = project(*SCRIPTED, "--json")
    assert (ran.code, verdicts(ran)) == (2, ["unknown"] * 2)
    assert "Nothing passed" in ran.err
    project.outcomes = scripted
    project.spec(task("a"), task("b"), task("c"))
    project("ignore", "b", "c")
    ran = project(*SCRIPTED, "--json")
    assert (ran.code, json.loads(ran.out)["ungraded"]) == (2, ["b", "c"])
    assert not list(project.folder.glob("results/*.md"))


def test_a_budget_ends_it_and_a_changed_check_regrades_with_the_same_exposure(project, repo):
    project.env["PANEBENCH_OUT"] = "baseline.json"  # that is for `run`
    with reads_first("cat AGENTS.md") as model:
        ran = project(*ABLATE, *model.flags, "--max-tokens", 1)
        assert (ran.code, "It reached its budget." in ran.out) == (2, True)
        first = project(*ABLATE, *model.flags, "--max-trials", 2)
        project.spec(task(verify="test -e one.txt"))
        model.requests.clear()
        again = project(*ABLATE, *model.flags, "--max-trials", 2)
    assert (model.requests, [row["regraded"] for row in again.rows]) == ([], [True, True])
    assert [row["variant"] for row in again.rows] == [row["variant"] for row in first.rows]
    assert any("used" in row["variant"]["exposure"] for row in again.rows)
    assert not (project.folder / "baseline.json").exists()


def test_a_folder_is_shortened_by_its_entries(project, repo, scripted):
    repo.write({"skills/a/SKILL.md": "A", "skills/a/x/run.sh": "", "skills/b.md": "B", "skills/.keep": ""})
    (project.folder / "skills/a/x/run.sh").chmod(0o755)
    ran = project("ablate", "skills/", *SCRIPTED[2:], "--out", "out/run.json")
    folder = project.folder / "out/run-skills"
    assert ran.code == 0
    assert sorted(snapshot(folder)) == [".", ".keep", "a", "a/SKILL.md", "a/x", "a/x/run.sh"]
    assert os.access(folder / "a/x/run.sh", os.X_OK)


def test_a_dry_run_lists_the_sections_and_writes_nothing(project, repo):
    ran = project(*SCRIPTED, "--dry-run")
    assert re.search(r"1 +Testing +15\n2 +Style <b>\|` +19\n", ran.out)
    assert json.loads(project(*SCRIPTED, "--dry-run", "--json").out)["sections"][0]["tokens"] == 15
    assert (project.trials, (project.folder / "results").exists()) == ([], False)


def test_a_dry_run_estimates_the_rest_from_the_stored_trials(project, scripted):
    assert "first run --repeats 3" in project(*SCRIPTED, "--dry-run").out
    cut = project(*SCRIPTED, "--max-trials", 6)
    assert re.search(
        r"At this rate, about \d+ more trials would give the next verdict", " ".join(cut.out.split())
    )
    expected = json.loads(project(*SCRIPTED, "--dry-run", "--json").out)["forecast"]["trials"]
    assert 0.5 <= expected / len(project(*SCRIPTED).fresh) <= 2
    assert "none would run" in project(*SCRIPTED, "--dry-run").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("dodo.py",), 'mine does not read dodo.py.\n  "config" . has: AGENTS.md, CLAUDE.md'),
        (("AGENT.md",), "mine has no file AGENT.md."),
        (("AGENTS.md", "--config", "none,."), "ablate tests one side"),
        (("AGENTS.md", "--config", "none"), "in a project it reads: CLAUDE.md, skills"),
        (("AGENTS.md", "one:1"), "Name a task without a colon"),
        (("AGENTS.md", "--on", "tokens"), "the oracle spends no tokens"),
        (("skills/one.md",), "has 1 section, and ablate needs two"),
        (("skills/many.md",), "has 51 sections, and the limit is 50"),
        (("skills/run.sh",), "is a script or a settings file"),
        (("skills/wide.md",), "is not UTF-8 text"),
    ],
)
def test_what_cannot_be_ablated_is_refused(project, repo, words, message):
    repo.write({"skills/one.md": "# T\n## A\n", "skills/many.md": "# A\n" * 51, "skills/run.sh": RULES})
    (project.folder / "skills/wide.md").write_text(RULES, "utf-16")
    ran = project("ablate", *words, *SCRIPTED[2:])
    assert (ran.code, project.trials) == (3, [])
    assert message in ran.err


@pytest.mark.slow
@pytest.mark.parametrize("runs_in", ["container", "host"])
def test_a_real_agent_gets_only_some_sections_of_a_file_of_its_harness(project, runs_in):
    project.spec(task())
    small_agent.install(project.folder)
    project.write("small/system.txt", RULES)
    if runs_in == "host":
        source = (project.folder / "small/agent.py").read_text().partition("while __name__")[0]
        source = source.replace("(__file__)", "(__file__).resolve()")
        source = source.replace('b"POST /v1/', 'b"POST " + PATH.encode() + b"/')
        project.write("small/agent.py", source + ON_THE_HOST)
        project.write("small/mine.yaml", HOST_PROFILE)
    before = snapshot(project.folder / "small")
    with ScriptedModel(lambda _: say("Done.")) as model:
        flags = ("--agent", "small/mine.yaml", "--max-trials", 2, "--seed", 1, "-n", 2, *model.flags)
        ran = project("ablate", "small/system.txt", *flags)
    assert sorted(request["messages"][0]["content"] for request in model.requests) == [
        HEAD + STYLE,
        HEAD + TESTING,
    ]
    assert sorted(row["variant"]["exposure"].index("used") for row in ran.rows) == [0, 1]
    assert snapshot(project.folder / "small") == before
