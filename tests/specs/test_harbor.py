import os
import pickle
import shutil

import pytest

from panebench.errors import UsageError
from panebench.plan.trial import solution_hash, task_hash
from panebench.specs.harbor.files import bases_of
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
    assert (task.memory_mb, task.cpus, task.net, task.workdir) == (1536, 2, False, "/app")
    assert (task.timeout, task.verify_timeout, task.agent_user, task.verifier_user) == (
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
        ('[[steps]]\nname = "a"', {"instruction.md": None, "tests/test.sh": None}, "[[steps]]"),
        ("gpus = 1", {}, "GPUs"),
        ("os = 'Windows'\nworkdir = 'C:\\app'", {"tests/test.sh": None}, "Windows"),
        ('network_mode = "allowlist"', {}, "a network allow-list"),
        ('network_mode = "public"\n[agent]\nnetwork_mode = "allowlist"', {}, "a network allow-list"),
        ('network_mode = "public"\n[agent]\nnetwork_mode = "no-network"', {}, "changes between phases"),
        ('[verifier]\nenvironment_mode = "separate"', {}, "a separate verifier environment"),
        ("[verifier.environment]", {}, "a separate verifier environment"),
        ('[[environment.mcp_servers]]\nname = "m"', {}, "MCP servers"),
        ("", {"tests/.harborignore": "x"}, ".harborignore"),
    ],
)
def test_an_unsupported_feature_is_named_in_both_modes(tmp_path, config, files, name):
    task = load(harbor_task(tmp_path, config, files))
    assert name in task.obstacle()
    assert task.obstacle(attached=True) == task.obstacle()


def test_a_supported_task_is_skipped_in_attach_mode_alone(tmp_path):
    task = load(harbor_task(tmp_path, "gpus = 0\nmcp_servers = []"))
    assert task.obstacle() is None
    assert "launch mode only" in task.obstacle(attached=True)


@pytest.mark.parametrize(
    ("config", "files", "complaint"),
    [
        ("= 1", {}, r"task.toml: this is not valid TOML: .*line 4"),
        ("[agent]\ntimeout_sec = -1", {}, r"task.toml: agent.timeout_sec: "),
        ('memory = "lots"', {}, "is not a size"),
        ('memory = "1G"\nmemory_mb = 5', {}, "memory and memory_mb disagree"),
        ('workdir = "app"', {}, "workdir: it must be an absolute path"),
        ('env = {"A;B" = "x"}', {}, "a variable's name"),
        ("", {"task.toml": ""}, "it has no image"),
        ("", {"instruction.md": None}, "instruction.md: no such file"),
        ("", {"instruction.md": "# canary\n\n"}, "instruction.md: it is empty"),
        ("", {"instruction.md": b"\xff"}, "not UTF-8"),
        ("", {"tests/test.sh": None}, "test.sh: no such file"),
    ],
)
def test_a_bad_folder_is_refused_with_its_place_and_cause(tmp_path, config, files, complaint):
    with pytest.raises(UsageError, match=complaint) as refusal:
        load(harbor_task(tmp_path, config, files))
    assert str(refusal.value).startswith(str(tmp_path))


def test_links_are_followed_only_inside_the_task(tmp_path):
    folder = harbor_task(tmp_path / "task", files={"shared/data": "kept"})
    link = folder / "tests/link"
    link.symlink_to("../shared")
    assert ("link/data", 0o644, b"kept") in load(folder).tests.entries
    for target, complaint in (
        ("../..", "leads out of"),
        (".", "folder that holds it"),
        ("gone", "cannot be read"),
    ):
        link.unlink()
        link.symlink_to(target)
        with pytest.raises(UsageError, match=complaint):
            load(folder)
    link.unlink()
    os.mkfifo(link)
    with pytest.raises(UsageError, match="no file or folder"):
        load(folder)


def hashes(folder):
    task = load(folder)
    return task_hash(task), solution_hash(task)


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
    assert (task_hash(task), solution_hash(task)) == (
        "b96362407cdee33f9b41d88fbbdcc91a",
        "9c0e51a25ccc5ae864c3f48f36823907",
    )


def test_a_pickled_task_needs_no_folder(tmp_path):
    task = load(harbor_task(tmp_path / "t"))
    sent = pickle.dumps(task)
    shutil.rmtree(tmp_path / "t")
    assert pickle.loads(sent) == task
    assert any(b"/tmp/done" in content for _, _, content in pickle.loads(sent).tests.entries)


def test_values_from_the_host_are_announced_hashed_and_never_shown(tmp_path, monkeypatch):
    folder = harbor_task(tmp_path, "[verifier.env]\nA = '${JUDGE}'\nB = '${NOT_SET:-b}'\nC = 'x${JUDGE}'")
    monkeypatch.delenv("JUDGE", raising=False)
    assert "takes JUDGE from the host" in load(folder).fault
    monkeypatch.setenv("JUDGE", "first-secret")
    task = load(folder)
    assert task.verifier_env.values == {"A": "first-secret", "B": "b", "C": "x${JUDGE}"}
    assert (task.fault, task.secrets) == ("", ("first-secret",))
    assert "first-secret" not in repr(task)
    assert "is given your JUDGE" in load_suite([folder]).warnings[0]
    monkeypatch.setenv("JUDGE", "second-secret")
    assert task_hash(load(folder)) != task_hash(task)


def test_a_dockerfile_names_its_bases_but_not_its_stages():
    dockerfile = """ARG V=1\nfrom --platform=linux/amd64 a:1 AS Build\nFROM b:$V\nFROM scratch\nFROM build
        # FROM c:1\nCOPY --from=build /x /x\nCOPY --from=0 /x /x\nCOPY --from=d/e:2 /x /x
        RUN python3 -c "\\\n from os import path"\nRUN python3 <<END\nfrom sys import argv\nEND"""
    assert bases_of(dockerfile) == ("a:1", "d/e:2")
