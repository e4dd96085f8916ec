"""The command line, as far as it needs no container."""

import json
import subprocess

import jsonschema
import pytest
from ruamel.yaml import YAML

from panebench.agents.profile_files import SHIPPED
from panebench.commands.init import CONFIG, DODO
from tests.project import BIN, CHECKOUT, task


@pytest.fixture
def suite(project):
    project.spec(task("a", tier="easy", tags=["canary"]), task("b", net=True), name="first")
    project.spec(task("c", tier="hard", prompt="say \x1b[31m [bold]hi"), name="second")
    return project


def listed(ran):
    return [line.split()[0] for line in ran.out.splitlines()]


def test_list_needs_no_other_program_and_a_new_file_is_a_new_category(suite):
    suite.env["PATH"] = str(BIN)
    assert [line.split()[:4] for line in suite("list").out.splitlines()] == [
        ["a", "first", "easy", "-"],
        ["b", "first", "medium", "net"],
        ["c", "second", "hard", "-"],
    ]
    assert "say ␛[31m [bold]hi" in suite("list", program="panebench").out
    assert listed(suite("list", "--status", "--model", "oracle")) == ["R"] * 3


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        ("list --tier easy,HARD", "ac"),
        ("--tier easy --tier medium list --no-net", "a"),
        ("list a c --category second", "c"),
        ("list --tag=canary", "a"),
        ("list --only [ab]* --suite specs/first.yaml,specs", "ab"),
    ],
)
def test_filters_combine(suite, arguments, ids):
    assert listed(suite(*arguments.split())) == list(ids)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "model=x"], "--model VALUE"),
        (["run", "--modle", "x"], 'Did you mean "--model"?'),
        (["run", "z*"], 'unknown task "z*"'),
        (["audti"], 'Did you mean "audit"?'),
        (["run", "easy"], "Did you mean `--tier easy`?"),
        (["run", "specs"], "Did you mean `--suite specs`?"),
        (["--tier", "esy"], 'Did you mean "easy"?'),
        (["run", "--only", ""], "empty"),
        (["run", "b", "--no-net"], "no task is selected"),
        (["run", "--repeats", "0"], "1 or more"),
        (["run", "--seed", "1"], "--seed needs --decide"),
        (["run", "--decide", "--repeats", "2"], "Leave out --repeats"),
        (["run", "--decide", "--min-pass", "1"], "biases the pass rate"),
        (["run", "--decide", "--replay", "a.json"], "Leave out --decide"),
        (["run", "--min-pass", "80"], "0 to 1"),
        (["run", "--harness", "nothing/*.py"], "matches no file"),
        (["run", "--agent", "biltin"], 'Did you mean "builtin"?'),
        (["run", "--out", "specs"], "cannot be written"),
        (["run", "--url", "http://me:secret@localhost"], "OPENAI_API_KEY"),
        (["run", "--target", "t", "-n", "2"], "one task at a time"),
        (["info"], "usage: info ID"),
        (["compare", "dodo.py", "dodo.py"], "dodo.py: not a run record"),
    ],
)
def test_bad_usage_is_one_line_and_exit_3(suite, arguments, words):
    ran = suite(*arguments)
    assert (ran.code, len(ran.err.splitlines()), words in ran.err) == (3, 1, True), ran.err
    assert not (suite.folder / "results").exists()


def test_a_bad_spec_stops_the_run_with_its_place(suite):
    suite.write("specs/third.yaml", "tasks:\n  - id: d\n    prompt: p\n    verfy: x\n")
    ran = suite("run", "a", "--model", "oracle")
    assert (ran.code, ran.out) == (3, "")
    assert ran.err == 'error: specs/third.yaml:4: unknown field "verfy" in task d. Did you mean "verify"?\n'


def test_a_dry_run_writes_nothing(suite):
    before = set(suite.folder.iterdir())
    ran = suite("run", "--dry-run", "--model", "oracle", "--repeats", "2")
    assert (ran.code, ran.out.splitlines()[-2]) == (0, "6 of 6 trials would run.")
    assert {path.name for path in set(suite.folder.iterdir()) - before} <= {"__pycache__"}


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_a_flag_beats_the_environment_which_beats_the_configuration(suite, program):
    suite.write("pyproject.toml", '[tool.doit]\ntier = ["hard", "medium"]\nno-net = true\n')
    assert listed(suite("list", program=program)) == ["c"]
    suite.env["PANEBENCH_TIER"] = "easy"
    assert listed(suite("list", program=program)) == ["a"]
    assert listed(suite("list", "--tier", "hard", program=program)) == ["c"]


def test_init_starts_a_project_and_overwrites_nothing(project):
    mine = project.write("new/specs/git.yaml", json.dumps({"tasks": [task("mine")]}))
    assert project("init", "new", program="panebench").code == 0
    project.folder /= "new"
    assert len(listed(project("list"))) == 10
    assert "mine" in mine.read_text()


def test_the_checkout_is_a_project_as_init_would_make_it(project):
    assert ((CHECKOUT / "dodo.py").read_text(), (CHECKOUT / "doit.cfg").read_text()) == (DODO, CONFIG)
    assert (CHECKOUT / "specs/spec.schema.json").read_text() == project("schema", "spec").out


def test_the_schemas_accept_what_ships_and_reject_a_typo(project):
    schemas = json.loads(project("schema").out)
    files = {
        "spec": list((CHECKOUT / "specs").rglob("*.yaml")),
        "profile": list(SHIPPED.glob("*.yaml")),
        "record": list(CHECKOUT.glob("results/baseline-*.json")),
    }
    for kind, paths in files.items():
        validator = jsonschema.Draft202012Validator(schemas[kind])
        for path in paths:
            validator.validate(
                json.loads(path.read_text()) if kind == "record" else YAML(typ="safe", pure=True).load(path)
            )
    assert not jsonschema.Draft202012Validator(schemas["spec"]).is_valid({"tasks": [task(verfy="x")]})


def test_help_and_version(project):
    assert "--min-pass" in project("help", "run").out
    assert project("--version", program="panebench").out.startswith("panebench 0.")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("fo", "forget"),
        ("--ve", "--verbosity --version"),
        ("report --ht", "--html"),
        ("report ", ""),
        ("run --tier easy,h", "easy,hard"),
        ("--agent builtin-", "builtin-assisted"),
        ("schema ", "profile record sides spec"),
        ("audit -n 2 sh", "shout"),
        ("list --tag ", "loud"),
        ("run --suite nowhere sh", ""),
    ],
)
def test_a_word_is_completed(project, typed, offered):
    project.spec(task("shout", tags=["loud"]))
    assert project("--complete", *typed.split(" "), program="panebench").out.split() == offered.split()


@pytest.mark.slow
def test_bash_asks_for_the_completions(project):
    ask = 'enable -n mapfile; COMP_WORDS=(panebench "$@"); COMP_CWORD=$#; _panebench; echo "${COMPREPLY[@]}"'
    command = ["bash", "-c", project("completion", "bash").out + ask, "bash", "schema", ""]
    offered = subprocess.check_output(command, text=True, cwd=project.folder, env=project.env)
    assert offered.strip() == "profile record sides spec"


def test_doctor_says_how_to_mend_what_is_missing(suite):
    suite.env["PATH"] = str(BIN)
    ran = suite("doctor", "--model", "oracle")
    assert ran.code == 2
    assert "MEND  tmux     tmux is not installed. Install" in ran.out
    assert "ok    specs    3 tasks" in ran.out


def test_a_task_that_needs_a_prompt_is_left_out_unless_the_model_is_the_oracle(project, model):
    project.spec(task("a"), task("b", tags=["needs-prompt"]))
    project.outcomes = lambda trial: "PASS"
    ran = project("run", *model.flags)
    assert ran.results == {"a": "PASS"} and "left out 1 task tagged needs-prompt" in ran.err
    assert "of 1 trial would run" in project("run", "--dry-run", *model.flags).out
    assert "write its prompt and remove the tag" in project("run", "b", *model.flags).err
    assert project("run", "--model", "oracle").results == {"a": "PASS", "b": "PASS"}
    own = "def task_after():\n    return {'actions': [lambda: None], 'task_dep': ['trials']}\n"
    project.write("dodo.py", (project.folder / "dodo.py").read_text() + own)
    assert project("run", "after", *model.flags).code == 0
