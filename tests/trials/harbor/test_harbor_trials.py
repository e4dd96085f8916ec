import json
import secrets

import pytest

from panebench.errors import RigError
from panebench.plan.images import context_tag
from panebench.sandbox import cli
from panebench.sandbox.container import fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE, image_id, with_default_registry
from panebench.sandbox.snippets import Snippet
from panebench.setup.images import build_context
from panebench.specs.harbor.reader import read_task
from panebench.trials.environment import environment_for
from tests.harbor_folder import harbor_task, rewarding
from tests.scripted_model import obeys

ORACLE = ("run", "--model", "oracle")


def test_the_oracle_gets_each_outcome_and_only_grades_are_reused(project):
    specs = project.folder / "specs"
    files = {
        "environment/input": b"\0\xff",
        "solution/solve.sh": 'cp input "$TARGET"',
        "tests/expected/copy": b"\0\xff",
        "tests/test.sh": rewarding("cmp /tests/expected/copy /work/output") + "exit 3",
    }
    harbor_task(specs / "passing", 'workdir = "/work"\n[solution.env]\nTARGET = "output"', files)
    both = """cd /logs/verifier; echo 1 > reward.txt; echo '{"reward": 0.5}' > reward.json"""
    harbor_task(specs / "half", files={"tests/test.sh": both})
    forged = {"solution/solve.sh": "echo 1 > /logs/verifier/reward.txt", "tests/test.sh": "echo said this"}
    harbor_task(specs / "forged", files=forged)
    harbor_task(specs / "gpu", "gpus = 1", image="localhost/never-asked-for")
    harbor_task(specs / "unset", "env = {A = '${PANEBENCH_NOT_SET}'}")
    harbor_task(specs / "unsolved", files={"solution/solve.sh": None})
    harbor_task(specs / "torn", "= 1")
    ran = project(*ORACLE)
    rows = {row["id"]: row for row in ran.rows}
    assert {name: (row["result"], row["reward"]) for name, row in rows.items()} == {
        "passing": ("PASS", 1),
        "half": ("FAIL", 0.5),
        "forged": ("ERROR", None),
        "gpu": ("SKIP", None),
        "unset": ("ERROR", None),
        "unsolved": ("SKIP", None),
        "torn": ("ERROR", None),
    }
    assert "left no reward" in rows["forged"]["reason"]
    assert "said this" in rows["forged"]["reason"]
    assert "GPUs" in rows["gpu"]["reason"]
    assert "PANEBENCH_NOT_SET" in rows["unset"]["reason"]
    assert "torn/task.toml: this is not valid TOML" in rows["torn"]["reason"]
    assert ran.code == 2
    assert project(*ORACLE, "passing").code == 0

    specs.rename(project.folder / "moved")
    listed = project("list", "--status", "--model", "oracle", "--suite", "moved").out.splitlines()
    assert [line.split()[1] for line in listed if line.startswith("U")] == ["half", "passing"]


@pytest.mark.slow
def test_a_built_task_has_its_users_and_keeps_its_tests_and_secrets(project, model):
    dockerfile = f"""FROM {DEFAULT_IMAGE}
        RUN useradd -m worker && install -d -o worker /app # {secrets.token_hex(8)}
        WORKDIR /app
        ENTRYPOINT ["sh", "-c", "touch /tmp/started; exec \\"$@\\"", "sh"]
    """
    config = """env = {TOKEN = "${HOST_TOKEN}"}\nhealthcheck = {command = "test -f /tmp/started"}
        [agent]\nuser = "worker"\n[verifier.env]\nJUDGE = "${HOST_JUDGE}"
    """
    files = {
        "environment/Dockerfile": dockerfile,
        "instruction.md": 'echo "$TOKEN"; echo $(id -un) ~ "$JUDGE" $(ls -d /tests /solution) > seen',
        "tests/test.sh": 'echo "$TOKEN $JUDGE $(id -un)" ~ "$PWD"; cat seen\n' + rewarding("true"),
    }
    folder = harbor_task(project.folder / "specs/built", config, files, image=None)
    broken = {"environment/Dockerfile": f"FROM {DEFAULT_IMAGE}\nCOPY absent /"}
    harbor_task(project.folder / "specs/broken", files=broken, image=None)
    project.env |= {"HOST_TOKEN": "token-of-the-host", "HOST_JUDGE": "judge-of-the-host"}
    project.env["PANEBENCH_PASS_ENV"] = "HOST_TOKEN,HOST_JUDGE"

    def edits_the_tests_meanwhile(request):
        (folder / "tests/test.sh").write_text(rewarding("false"))
        return obeys(request)

    model.script = edits_the_tests_meanwhile
    try:
        ran = project("run", *model.flags)
        listed = project("list", "--status", *model.flags, "built").out
    finally:
        cli.call("rmi", "--ignore", context_tag(read_task(folder).container.context, image_id))
    assert ran.results == {"broken": "ERROR", "built": "PASS"}
    assert "could not be built" in ran.rows[0]["reason"]
    assert ran.rows[1]["verify_out"] == "reward 1\n[key] [key] root /root /app\nworker /home/worker"
    assert listed.startswith("R built")
    assert "token-of-the-host" in str(model.requests)
    stored = b"".join(path.read_bytes() for path in project.folder.glob("results/**/*") if path.is_file())
    assert b"of-the-host" not in stored + (ran.out + ran.err).encode()


def environment_of(folder, config="", files=None):
    return environment_for(
        read_task(harbor_task(folder, config, files)), image_id(DEFAULT_IMAGE), {}, oracle=False
    )


def test_what_the_agent_left_in_the_verifiers_folders_is_gone(tmp_path, engine):
    test = "echo $(ls -A /logs/verifier) $(ls -A /tests) $(ls /kept)\n" + rewarding("false")
    environment = environment_of(tmp_path, files={"tests/test.sh": test})
    planted = """mkdir /tests /kept; touch /tests/conftest.py /tests/.hidden
        echo '{"reward": 1}' > /kept/reward.json; rmdir /logs/verifier; ln -s /kept /logs/verifier"""
    with fresh_container(environment.sandbox) as container:
        assert environment.prepare(container).ok
        container.run([Snippet("planting", planted)])
        outcome = environment.verify(container)
    assert (outcome.ok, outcome.output) == (False, "reward 0\ntest.sh reward.json")


def test_a_failed_healthcheck_gives_no_grade(tmp_path, engine):
    config = "healthcheck = {command = 'echo down; false', retries = 2, interval_sec = 0}\n"
    environment = environment_of(tmp_path, config)
    with fresh_container(environment.sandbox) as container:
        assert environment.prepare(container).explain() == "down\ndown\nit did not succeed in 2 tries"


def test_an_environment_edited_after_it_was_read_is_not_built(tmp_path, engine):
    files = {"environment/Dockerfile": f"FROM {DEFAULT_IMAGE}\nCOPY data /", "environment/data": "old"}
    context = read_task(harbor_task(tmp_path, files=files, image=None)).container.context
    assert context.digest
    (tmp_path / "environment/data").write_text("new")
    with pytest.raises(RigError, match="edited during the run"):
        build_context(context)
    assert context_tag(read_task(tmp_path).container.context, image_id) != context_tag(context, image_id)
    assert context_tag(context, lambda base: "a newer base") != context_tag(context, image_id)


def test_only_a_short_image_name_gets_dockers_registry():
    for name in ("localhost/a:1", "registry.example/a", "host:5000/a"):
        assert with_default_registry(name) == name
    for name in ("ubuntu:24.04", "someone/task:1"):
        assert with_default_registry(name).endswith(f"/{name}")


@pytest.mark.slow
def test_an_agent_in_the_container_is_the_tasks_user_and_is_stopped_before_the_tests(project, model):
    loop = "echo $$ > /tmp/agent; "
    loop += 'while printf "ready> "; read -r line; do echo working; sleep 1; eval "$line"; done'
    profile = {
        "command": loop,
        "idle": {"match": "^ready>", "last": 1},
        "busy": {"match": "^working", "last": 1},
    }
    project.write("agent.yaml", json.dumps(profile))
    files = {
        "instruction.md": "id -un > /tmp/seen",
        "tests/test.sh": 'cat /tmp/seen; cut -d" " -f3 "/proc/$(cat /tmp/agent)/stat"\n' + rewarding("true"),
    }
    harbor_task(project.folder / "specs/inside", '[agent]\nuser = "nobody"', files)
    (row,) = project("run", "--agent", "agent.yaml", *model.flags).rows
    assert (row["result"], row["verify_out"]) == ("PASS", "reward 1\nnobody\nT")
