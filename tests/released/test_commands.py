"""The release's commands, flags, settings and exit codes, as far as they need no trial."""

import json
import re
import shutil
import subprocess
from importlib.metadata import version

import pytest
from jsonschema import Draft202012Validator

from tests.project import task
from tests.released.release import (
    BASELINE,
    LAZY,
    RECORDS,
    TWO_SIDES,
    contents,
    listed,
    released,
    succeeded,
    without,
    would_run,
)


def words(text):
    return set(re.findall(r"[\w-]+", text))


COMMANDS = words(
    "run list info forget clean audit compare report doctor init agents probe agent schema completion help"
)
RUN_FLAGS = words(
    """--model --url --model-id --agent --harness --suite --only --tier --category --tag --no-net --dry-run
    -a --always --repeats --timeout -n --process --image --target --container --tmux-socket --user --cluster
    --results --out --min-pass"""
)
SPEC_FIELDS = words(
    """id category tier tags vary wipe net offline requires setup prompt verify solution alternatives cheats
    incidental timeout verify_timeout workdir image"""
)
PROFILE_FIELDS = words(
    """command runs_in env files install mount harness version process send submit multiline clear dialogs
    interrupt reset idle busy input online done summary errors labels startup engage settle"""
)
AGENTS = words("aider builtin builtin-assisted codex gptme hack-house mini-swe-agent opencode qwen-code")


def test_help_names_every_command_and_every_flag_of_run(either):
    assert words(succeeded(either("help")).out) >= COMMANDS
    assert words(succeeded(either("help", "run")).out) >= RUN_FLAGS


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_each_program_prints_its_own_version(project, program):
    assert version(program) in succeeded(project("--version", program=program)).out


def test_no_color_turns_colour_off(project):
    colour = re.compile(r"\x1b\[[\d;]*3\dm")
    project.env = without(project.env, "NO_COLOR") | {"FORCE_COLOR": "1", "TERM": "xterm"}
    assert colour.search(succeeded(project("compare", LAZY, BASELINE)).out)
    project.env["NO_COLOR"] = "1"
    assert not colour.search(succeeded(project("compare", LAZY, BASELINE)).out)


def test_list_gives_each_task_its_category_tier_net_and_prompt(either):
    lines = [
        line.split()
        for line in succeeded(either("list", "--suite", "specs", "--suite", "harbor")).out.splitlines()
    ]
    found = {line[0]: line[1:] for line in lines if line}
    assert found["fetch"][:4] == ["remote", "medium", "net", "cp"]
    assert found["sum"][:2] == ["writing", "easy"]  # the file's category, and its default tier
    assert found["slow"][:2] == ["waiting", "hard"]  # the file's stem
    assert found["unmet"][:2] == ["ungraded", "medium"]
    assert found["greet"][:2] == ["greetings", "easy"]


@pytest.mark.parametrize(
    ("flags", "selected"),
    [
        ("--only s*,fetch", "sum slow fetch"),
        ("--tier easy --tier hard", "sum slow"),
        ("--category remote,ungraded --no-net", "unmet broken"),
        ("--tag quick --suite specs/files.yaml,harbor/greet", "sum greet"),
    ],
)
def test_filters_select_tasks(project, flags, selected):
    assert listed(project("list", *flags.split())).keys() == words(selected)


def test_panebench_needs_no_project(project):
    for name in ("dodo.py", "doit.cfg"):
        (project.folder / name).unlink()
    assert listed(project("list", "--tier", "hard", program="panebench")).keys() == {"slow"}


def test_run_is_the_default_and_a_dry_run_counts_every_side_and_writes_nothing(either, project, model):
    shutil.rmtree(project.folder / "results")
    models = ("--model", "scripted,other", "--url", f"{model.url}/v1")
    sides = ("--agent", "mine/mine.yaml,mine/lazy.yaml", *models)
    # The address is of no scheduler, and a dry run does not ask.
    cluster = ("--cluster", model.url.replace("http", "tcp"), "--process", "2")
    ran = either("--dry-run", "--only", "sum,slow", "--repeats", "3", "--always", *sides, *cluster)
    assert (listed(ran), would_run(ran)) == ({"sum": "R", "slow": "R"}, (24, 24))
    assert model.requests == []
    assert not (project.folder / "results").exists()


def test_a_flag_comes_before_the_environment_and_that_before_doit_cfg(either, project):
    config = (project.folder / "doit.cfg").read_text()
    project.write("doit.cfg", config.replace("[GLOBAL]\n", "[GLOBAL]\ntier = medium\nno_net = true\n"))
    assert listed(either("list")).keys() == {"unmet", "broken"}
    project.env["PANEBENCH_TIER"] = "easy"
    assert listed(either("list")).keys() == {"sum"}
    assert listed(either("list", "--tier", "hard")).keys() == {"slow"}


def test_pyproject_gives_defaults(either, project):
    settings = 'model = "oracle"\nrepeats = 3\nno_net = true\ncategory = ["writing", "remote"]\n'
    project.write("pyproject.toml", f"[tool.doit]\n{settings}")
    ran = either("run", "--dry-run")
    assert (listed(ran), would_run(ran)) == ({"sum": "R"}, (3, 3))
    assert "oracle" in ran.out


def test_the_profiles_that_ship_and_the_fields_that_no_trial_here_uses_still_load(project, model):
    assert words(succeeded(project("agents")).out) >= AGENTS
    installed = {"install": "mkdir /opt/x", "command": "x {{url}} {{container}}", "idle": "^>$"}
    host = {"runs_in": "host", "command": "{{python}} {{here}}/x", "idle": {"title": "{{user}}"}}
    project.write("installed.yaml", json.dumps(installed))
    project.write("host.yaml", json.dumps(host | {"files": {"settings": "{{model}}"}}))
    agents = [*sorted(AGENTS - {"hack-house"}), "installed.yaml", "host.yaml"]
    ran = project("run", "sum", "--dry-run", "--agent", ",".join(agents), *model.flags)
    assert would_run(ran) == (len(agents), len(agents))


def test_the_schemas_have_every_field_and_accept_the_released_records(project):
    schemas = json.loads(succeeded(project("schema")).out)
    assert words(json.dumps(schemas["spec"])) >= SPEC_FIELDS | {"defaults", "tasks"}
    assert schemas["profile"]["properties"].keys() >= PROFILE_FIELDS
    for name in ("spec", "profile", "record"):
        assert json.loads(succeeded(project("schema", name, program="panebench")).out) == schemas[name]
    record = schemas["record"]
    old = released(BASELINE)
    assert words(json.dumps(record)) >= {*old, *old["sides"][0], *old["rows"][0], *old["rows"][0]["usage"]}
    for name in RECORDS:
        Draft202012Validator(record).validate(released(name))


def test_init_starts_a_project_and_overwrites_nothing(either, project):
    mine = project.write("new/specs/shell.yaml", json.dumps({"tasks": [task("mine")]}))
    text = mine.read_text()
    succeeded(either("init", "new"))
    assert mine.read_text() == text
    project.folder /= "new"
    assert {"dodo.py", "doit.cfg", "specs/spec.schema.json"} <= set(map(str, contents(project.folder)))
    assert words(succeeded(project("list")).out) >= {"mine", "code-easy", "git-medium", "multi-hard"}


@pytest.mark.slow
def test_bash_completes_commands_flags_and_tasks(project):
    script = """
        eval "$(panebench completion bash)"
        function=$(complete -p panebench | sed 's/.*-F //; s/ .*//')
        for COMP_LINE in 'panebench compa' 'panebench run --min' 'panebench run fe'; do
            COMP_WORDS=($COMP_LINE) COMP_POINT=${#COMP_LINE}
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            "$function"; echo "${COMPREPLY[@]}"
        done
    """
    done = subprocess.run(
        ["bash", "-c", script], cwd=project.folder, env=project.env, capture_output=True, text=True
    )
    assert words(done.stdout) >= {"compare", "--min-pass", "fetch"}, done.stderr


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_completion_script(project, shell):
    assert "panebench" in succeeded(project("completion", shell)).out


@pytest.mark.parametrize(
    ("program", "command", "named"),
    [
        ("doit", "run --model oracle --no-such-flag", "--no-such-flag"),
        ("panebench", "run --model oracle --repeats 0", "--repeats"),
        ("doit", "run --model oracle no-such-task", "no-such-task"),
        ("panebench", "list --tag no-such-tag", "no-such-tag"),
        ("doit", "run --model oracle --harness no-such/*", "no-such/*"),
        ("doit", "run --model oracle --suite bad.yaml", "bad.yaml:4"),
        ("panebench", "run --model oracle --agent bad-agent.yaml", "bad-agent.yaml:2"),
        ("doit", "agent --model oracle --nudge --rescue", "--container"),
        ("doit", f"compare {TWO_SIDES} {LAZY}", TWO_SIDES),
        ("panebench", f"compare dodo.py {LAZY}", "dodo.py"),
        ("doit", f"report {LAZY} --html {BASELINE}", BASELINE),
    ],
)
def test_bad_usage_exits_3_and_changes_no_result(project, program, command, named):
    project.write("bad.yaml", "tasks:\n  - id: bad\n    prompt: x\n    verify: ! grep x f\n")
    project.write("bad-agent.yaml", "command: x\nidle: '('\n")
    before = contents(project.folder / "results")
    ran = project(*command.split(), program=program)
    assert ran.code == 3
    assert named in ran.err
    assert contents(project.folder / "results") == before
