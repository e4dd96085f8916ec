import os
import pickle
import re
import shutil

import pytest

from panebench.errors import TaskError, UsageError
from panebench.specs.harbor import config as harbor_config
from panebench.specs.harbor.files import BuildContext, MemoryBudget, bases_of
from panebench.specs.harbor.reader import read_task
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from tests.harbor_folder import harbor_task


def load(folder):
    (task,) = load_suite([folder]).tasks
    return task


def test_a_task_folder_its_config_and_a_folder_of_tasks_are_suites(tmp_path, monkeypatch):
    for name in ("b", "a", ".hidden"):
        harbor_task(tmp_path / name, files={"notes.yaml": "not: a spec"})
    (tmp_path / "own.yaml").write_text("tasks: [{id: c, prompt: p, verify: test -f x}]")
    assert [task.id for task in load_suite([tmp_path, tmp_path / "a"]).tasks] == ["c", "a", "b"]
    assert load(tmp_path / "a/task.toml").id == "a"
    monkeypatch.chdir(tmp_path / "b")
    assert load(type(tmp_path)(".")).id == "b"


def test_a_name_used_twice_is_refused(tmp_path):
    first, second = harbor_task(tmp_path / "x/same"), harbor_task(tmp_path / "y/same")
    (tmp_path / "own.yaml").write_text("tasks: [{id: same, prompt: p, verify: test -f x}]")
    for other in (second, tmp_path / "own.yaml"):
        with pytest.raises(UsageError, match="task same is also defined at"):
            load_suite([first, other])


def test_a_spec_cannot_use_the_fields_of_a_harbor_task(tmp_path):
    (tmp_path / "own.yaml").write_text("tasks: [{id: c, prompt: p, verify: test -f x, agent_user: me}]")
    with pytest.raises(UsageError, match='unknown field "agent_user"'):
        load(tmp_path)


def test_only_the_leading_canary_comments_leave_the_prompt(tmp_path):
    text = "<!-- harbor-canary GUID 1 -->\r\n # CANARY\r\n\r\n# Title\r\n{{x}}\r\n# canary\r\n"
    assert (
        load(harbor_task(tmp_path, files={"instruction.md": text})).prompt_for(1)
        == "# Title\n{{x}}\n# canary"
    )


def test_an_older_config_is_read(tmp_path):
    config = """memory = "1.5G"\nstorage = "10G"\ncpus = 2\nallow_internet = false\nworkdir = "/app/"
        [agent]\ntimeout_sec = 90\nuser = 1000\n[verifier]\ntimeout_sec = 45.0\nuser = "root"
        [metadata]\ndifficulty = "Hard"\ncategory = "a, b"\ntags = ["x", 3, ""]\nauthor_name = "n"
    """
    task = load(harbor_task(tmp_path, config))
    assert (task.container.memory_mb, task.container.cpus, task.net, task.workdir) == (1536, 2, False, "/app")
    assert (task.timeout, task.verify_timeout, task.agent_user, task.verifiers[0].user) == (
        90,
        45,
        "1000",
        "root",
    )
    assert (task.tier, task.category, task.tags) == ("hard", "a b", ("x",))


@pytest.mark.parametrize(
    ("config", "net"),
    [("# network_mode unset", True), ('allow_internet = false\nnetwork_mode = "public"', True), ("", False)],
)
def test_the_network_is_on_unless_the_config_says_otherwise(tmp_path, config, net):
    assert load(harbor_task(tmp_path, config)).net is net


@pytest.mark.parametrize(
    ("config", "files", "name"),
    [
        ("", {"environment/docker-compose.yaml": ""}, "a Compose file"),
        ('[[steps]]\nname = "a"\n[[steps]]\nname = "b"\nagent.user = "b"', {}, "changes between steps"),
        ("gpus = 1", {}, "GPUs"),
        ("os = 'Windows'\nworkdir = 'C:\\app'", {"tests/test.sh": None}, "Windows"),
        ('network_mode = "allowlist"', {}, "a network allow-list"),
        ('network_mode = "public"\n[agent]\nnetwork_mode = "allowlist"', {}, "a network allow-list"),
        ('network_mode = "public"\n[agent]\nnetwork_mode = "no-network"', {}, "changes between phases"),
        ("[verifier.environment]", {"tests/docker-compose.yaml": ""}, "a Compose file"),
        ("[verifier.environment]\ngpus = 1", {}, "GPUs"),
        ('[[environment.mcp_servers]]\nname = "m"', {}, "MCP servers other than stdio"),
        ("", {"tests/.harborignore": "x"}, ".harborignore"),
        ("", {"trajectory.json": "{}"}, "a trajectory.json"),
        ('[[steps]]\nname = "a"', {"steps/a/trajectory.json": "{}"}, "a trajectory.json"),
    ],
)
def test_an_unsupported_feature_is_named_in_both_modes(tmp_path, config, files, name):
    task = load(harbor_task(tmp_path, config, files))
    assert name in task.skip_reason()
    assert task.skip_reason(attached=True) == task.skip_reason()


def test_a_supported_task_is_skipped_in_attach_mode_alone(tmp_path):
    task = load(harbor_task(tmp_path, "gpus = 0\nmcp_servers = []", {"tests/trajectory.json": "{}"}))
    assert task.skip_reason() is None
    assert "cannot run in attach mode" in task.skip_reason(attached=True)


@pytest.mark.parametrize(
    ("config", "files", "complaint"),
    [
        ("= 1", {}, r"task.toml: this is not valid TOML: .*line 4"),
        ("[agent]\ntimeout_sec = -1", {}, r"task.toml: agent.timeout_sec: "),
        ('memory = "lots"', {}, "is not a size"),
        pytest.param(f'memory = "{"9" * 400}G"', {}, "is not a size", id="huge size"),
        pytest.param(f"cpus = {'9' * 5000}", {}, "not valid TOML", id="huge number"),
        ("healthcheck = {command = 'x', retries = 10_000_000_000}", {}, "healthcheck.retries: "),
        ('memory = "1G"\nmemory_mb = 5', {}, "memory and memory_mb disagree"),
        ('workdir = "app"', {}, "workdir: it must be an absolute path"),
        ('env = {"A;B" = "x"}', {}, "a variable's name"),
        ("", {"task.toml": ""}, "it has no image"),
        ("", {"instruction.md": None}, "instruction.md: no such file"),
        ("", {"instruction.md": "# canary\n\n"}, "instruction.md: it is empty"),
        ("", {"instruction.md": b"\xff"}, "not UTF-8"),
        pytest.param("#" * 2**20, {}, "task.toml: it is over the limit of 1 MiB", id="huge file"),
        ("", {"tests/test.sh": None}, "test.sh: no such file"),
        ('[[steps]]\nname = "../a"', {}, "one folder under steps/"),
        ('[[steps]]\nname = "a"', {}, "steps/a/instruction.md: no such file"),
        ('[[steps]]\nname = "a"\n[[steps]]\nname = "A"', {}, "the same name"),
        ('[verifier]\nenvironment_mode = "shared"\n[verifier.environment]', {}, "no environment of its own"),
        ("[verifier.environment]\nworkdir = 'app'", {}, "workdir: it must be an absolute path"),
    ],
)
def test_a_bad_folder_is_the_fault_of_its_task_with_place_and_cause(tmp_path, config, files, complaint):
    harbor_task(tmp_path / "bad", config, files)
    harbor_task(tmp_path / "good")
    bad, good = load_suite([tmp_path]).tasks
    assert re.search(complaint, bad.error_reason)
    assert bad.error_reason.startswith(str(tmp_path / "bad"))
    assert (bad.id, bad.skip_reason(), bad.missing_solution_reason, good.error_reason) == (
        "bad",
        None,
        None,
        "",
    )


def test_a_broken_task_keeps_the_labels_that_can_be_read_and_gets_a_name_that_can_be_typed(tmp_path):
    harbor_task(tmp_path / "my task", "[metadata]\ncategory = 'git'")
    harbor_task(tmp_path / "my_task")
    bad, _ = load_suite([tmp_path]).tasks
    assert (bad.id[:8], bad.category) == ("my_task-", "git")
    assert '"my task" is no name' in bad.error_reason


def test_links_are_followed_only_inside_the_task(tmp_path):
    folder = harbor_task(tmp_path / "task", files={"shared/data": "kept"})
    link = folder / "tests/link"
    link.symlink_to("../shared")
    assert load(folder).verifiers[0].tests.members["link/data"].read() == b"kept"
    for target, complaint in (
        ("../..", "leads out of"),
        (".", "folder that holds it"),
        ("gone", "cannot be read"),
    ):
        link.unlink()
        link.symlink_to(target)
        assert complaint in load(folder).error_reason
    link.unlink()
    os.mkfifo(link)
    assert "no file or folder" in load(folder).error_reason
    (folder / "tests").rename(tmp_path / "outside")
    (folder / "tests").symlink_to("../outside")
    assert "leads out of" in load(folder).error_reason


def test_a_build_folder_is_hashed_through_a_link_to_it_and_its_own_links_by_their_text(tmp_path):
    real = tmp_path / "real"
    (real / "data").mkdir(parents=True)
    (real / "Dockerfile").write_text("FROM x")
    (real / "link").symlink_to("data")
    (tmp_path / "environment").symlink_to("real")
    digests = [BuildContext(tmp_path / "environment").digest]
    assert digests == [BuildContext(real).digest]
    (real / "data/file").write_text("new")
    digests.append(BuildContext(tmp_path / "environment").digest)
    (real / "link").unlink()
    (real / "link").symlink_to("./data")
    assert len({*digests, BuildContext(tmp_path / "environment").digest}) == 3


def test_a_file_with_no_room_in_memory_is_checked_when_it_is_used(tmp_path):
    task = read_task(harbor_task(tmp_path, files={"tests/data": "first"}), MemoryBudget(0))
    member, sent = task.verifiers[0].tests.members["data"], pickle.dumps(task)
    assert (task.content_hash(), member.read()) == (load(tmp_path).content_hash(), b"first")
    (tmp_path / "tests/data").write_text("other")
    assert pickle.loads(sent).verifiers[0].tests.members["data"].read() == b"first"
    assert "edited during the run" in pickle.loads(pickle.dumps(task)).error_reason
    with pytest.raises(TaskError, match="edited during the run"):
        member.read()


def test_a_step_takes_what_it_does_not_set_from_the_task(tmp_path):
    config = """allow_internet = false
        [agent]\ntimeout_sec = 7\n[verifier]\nuser = "u"\nenv = {A = "1", B = "1"}
        [[steps]]\nname = "a"\nmin_reward = 0.5\n[[steps]]\nname = "b"\nagent.timeout_sec = 9
        verifier = {env = {B = "2"}, environment_mode = "separate", network_mode = "public"}"""
    files = {f"steps/{name}/instruction.md": name for name in "ab"}
    files |= {"tests/data": "shared", "steps/a/tests/test.sh": "own", "steps/b/tests/Dockerfile": "FROM x"}
    task = load(harbor_task(tmp_path, config, files))
    shared, separate = task.verifiers
    assert [(step.prompt, step.timeout) for step in task.steps] == [("a", 7), ("b", 9)]
    assert {name: one.read() for name, one in shared.tests.members.items()} == {
        "data": b"shared",
        "test.sh": b"own",
    }
    assert (separate.tests, separate.separate.context.bases) == (None, ("x",))
    assert (separate.user, separate.env.values) == ("u", {"A": "1", "B": "2"})
    assert (task.net, task.container.net, separate.separate.net) == (True, False, True)
    assert task.harbor_steps[0].min_rewards == {"reward": 0.5}


def hashes(folder):
    task = load(folder)
    return task.content_hash(), task.solution_hash()


@pytest.mark.parametrize(
    ("config", "files", "changed"),
    [
        ("# a comment\ngpus = 0\n[metadata]\ndifficulty = 'hard'", {"README.md": "x"}, (False, False)),
        ("", {"instruction.md": "# canary\ntouch /tmp/done"}, (False, False)),
        ("", {"instruction.md": "other"}, (True, False)),
        ("", {"tests/deep/data": "x"}, (True, False)),
        ("", {"environment/input": "x"}, (True, False)),
        ("", {"solution/more": "x"}, (False, True)),
        ("[solution.env]\nA = '1'", {}, (False, True)),
        *(
            (config, {}, (True, False))
            for config in (
                *(
                    "cpus = 1",
                    "memory_mb = 99",
                    "workdir = '/x'",
                    "env = {A = '1'}",
                    "network_mode = 'public'",
                ),
                *("[agent]\nuser = 'a'", "[verifier]\nuser = 'a'", "[verifier.env]\nA = '1'"),
                "healthcheck = {command = 'true'}",
                *("[verifier.environment]", "[[verifier.collect]]\ncommand = 'true'"),
            )
        ),
    ],
)
def test_the_hashes_follow_what_can_change_an_outcome(tmp_path, config, files, changed):
    before, after = (
        hashes(harbor_task(tmp_path / "a/t")),
        hashes(harbor_task(tmp_path / "b/t", config, files)),
    )
    assert tuple(old != new for old, new in zip(before, after, strict=True)) == changed


def test_the_hash_of_a_spec_task_is_as_it_was():
    task = Task(id="a", prompt="p", verify="test -f x", solution="touch x", wipe="x")
    assert (task.content_hash(), task.solution_hash()) == (
        "b96362407cdee33f9b41d88fbbdcc91a",
        "9c0e51a25ccc5ae864c3f48f36823907",
    )


def test_the_hashes_of_a_harbor_task_are_as_they_were(tmp_path):
    config = """cpus = 2\nmemory_mb = 99\nworkdir = "/app/"\nnetwork_mode = "public"\nenv = {A = "1"}
        healthcheck = {command = "true"}\n[agent]\nuser = "a"\n[verifier]\nuser = "b"\nenv = {B = "2"}"""
    files = {"environment/a/b": "1", "environment/a.b": "2", "tests/x/y": "3", "tests/x-y": ""}
    assert hashes(harbor_task(tmp_path / "full", config, files)) == (
        "e42075615f1926361b587004a3131fba",
        "41521eccc57b9f094d64e4aa3b6f4baf",
    )
    assert hashes(harbor_task(tmp_path / "plain")) == (
        "c38143591207c15ad904d5df055ac239",
        "41521eccc57b9f094d64e4aa3b6f4baf",
    )


def test_a_pickled_task_needs_no_folder(tmp_path):
    task = load(harbor_task(tmp_path / "t"))
    sent = pickle.dumps(task)
    shutil.rmtree(tmp_path / "t")
    assert pickle.loads(sent) == task
    assert b"/tmp/done" in pickle.loads(sent).verifiers[0].tests.members["test.sh"].read()


def test_values_from_the_host_are_announced_hashed_and_never_shown(tmp_path, monkeypatch):
    folder = harbor_task(tmp_path, "[verifier.env]\nA = '${JUDGE}'\nB = '${NOT_SET:-b}'\nC = 'x${JUDGE}'")
    monkeypatch.setattr(harbor_config, "_allowed", {"JUDGE", "NOT_SET"})
    monkeypatch.delenv("JUDGE", raising=False)
    assert "takes JUDGE from the host" in load(folder).error_reason
    monkeypatch.setenv("JUDGE", "first-secret")
    task = load(folder)
    assert task.verifiers[0].env.values == {"A": "first-secret", "B": "b", "C": "x${JUDGE}"}
    assert (task.error_reason, task.secrets) == ("", ("first-secret",))
    assert "first-secret" not in repr(task)
    assert "is given your JUDGE" in load_suite([folder]).warnings[0]
    monkeypatch.setenv("JUDGE", "second-secret")
    assert load(folder).content_hash() != task.content_hash()


@pytest.mark.parametrize("table", ["[environment.env]", "[verifier.env]", "[verifier.environment.env]"])
def test_a_variable_of_the_hosts_is_taken_only_if_pass_env_names_it(tmp_path, monkeypatch, table):
    monkeypatch.setenv("JUDGE", "first-secret")
    monkeypatch.setenv("OTHER", "second-secret")
    task = load(harbor_task(tmp_path, f"{table}\nA = '${{JUDGE}}'\nB = '${{OTHER:-b}}'"))
    assert "give --pass-env JUDGE." in task.error_reason
    assert (task.withheld_variables, b"-secret" in pickle.dumps(task)) == (["OTHER"], False)


def test_pass_env_is_a_flag_and_a_setting(project):
    harbor_task(project.folder / "specs/one", "env = {A = '${FIRST:-a}', B = '${SECOND:-b}'}")
    project.env |= {"FIRST": "first-secret", "SECOND": "second-secret"}
    dry_run = ("run", "--dry-run", "--model", "oracle")
    told = project(*dry_run, "--pass-env", "FIRST").err
    assert "is given your FIRST." in told and "give --pass-env SECOND." in told
    project.write("pyproject.toml", "[tool.doit]\npass_env = ['FIRST', 'SECOND']")
    told = project(*dry_run).err
    assert "is given your FIRST, SECOND." in told and "--pass-env" not in told
    assert project(*dry_run, "--pass-env", "FIRST=1").code == 3


def test_its_tests_run_on_all_that_the_agent_left(tmp_path):
    task = load(harbor_task(tmp_path))
    assert (task.keep_running, task.clean_checks) == (True, False)


def test_a_dockerfile_names_its_bases_but_not_its_stages():
    dockerfile = """ARG V=1\nfrom --platform=linux/amd64 a:1 AS Build\nFROM b:$V\nFROM scratch\nFROM build
        # FROM c:1\nCOPY --from=build /x /x\nCOPY --from=0 /x /x\nCOPY --from=d/e:2 /x /x
        RUN python3 -c "\\\n from os import path"\nRUN python3 <<END\nfrom sys import argv\nEND"""
    assert bases_of(dockerfile) == ("a:1", "d/e:2")
