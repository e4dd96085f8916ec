import pytest

from panebench.cluster.bundle import check_no_key
from panebench.errors import UsageError
from panebench.host import keys, setup_log
from panebench.host.setup_log import run_logged
from panebench.trials.redaction import redact
from tests.cluster.dask_cluster import DaskCluster
from tests.project import task
from tests.scripted_model import obeys

KEY = "made/up-AAAABBBB"


def bearers(model):
    return {
        value for sent in model.headers for name, value in sent.items() if name.lower() == "authorization"
    }


def test_every_variable_that_was_read_is_hidden(monkeypatch):
    held = {"OPENAI_API_KEY": "the-usual-key", "FIRST_KEY": "the-first-key", "SECOND_KEY": "the-second-key"}
    for name, key in held.items():
        monkeypatch.setenv(name, key)
    assert (keys.read("FIRST_KEY"), keys.read("SECOND_KEY")) == ("the-first-key", "the-second-key")
    assert not keys.environment_without_keys().keys() & held.keys()
    assert redact(" ".join(held.values())) == "[key] [key] [key]"
    with pytest.raises(UsageError, match="holds your SECOND_KEY"):
        check_no_key(b"a the-second-key", "a file")


@pytest.mark.parametrize("command", ["run", "list -s", "info one", "forget", "doctor"])
def test_a_named_variable_must_be_set(project, model, command):
    project.spec(task())
    ran = project(*command.split(), *model.flags, "--key-env", "NO_SUCH_KEY")
    assert (ran.code, "NO_SUCH_KEY that --key-env names is not set" in ran.err) == (3, True)


@pytest.mark.parametrize("key", [KEY, "gsk_AAAABBBB"])
def test_a_key_given_in_place_of_its_name_is_not_shown(key):
    with pytest.raises(UsageError, match="--key-env") as refusal:
        keys.read(key)
    assert "AAAABBBB" not in str(refusal.value)


@pytest.mark.parametrize("gap", ["\n", "\r", "\x1b", "\u2028"])
def test_a_key_with_a_line_break_is_refused_unseen(monkeypatch, gap):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}{gap}user: me")
    with pytest.raises(UsageError, match="OPENAI_API_KEY holds a line break") as refusal:
        keys.read("OPENAI_API_KEY")
    assert "AAAABBBB" not in str(refusal.value)
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\r\n")
    assert keys.read("OPENAI_API_KEY") == KEY


def test_the_variables_of_known_providers_are_hidden_though_no_side_uses_them(monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", KEY)
    monkeypatch.setenv("GROQ_API_KEY", "not-needed")
    assert not keys.environment_without_keys().keys() & {"MISTRAL_API_KEY", "GROQ_API_KEY"}
    assert redact(f"{KEY} is not-needed") == "[key] is not-needed"


def test_the_keys_in_dotenv_files_are_hidden_though_they_are_not_exported(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "_in_files", {})
    (tmp_path / "app").mkdir()
    (tmp_path / ".env").write_text('\ufeffOPENAI_API_KEY=first-KEY # mine\r\nHOST="some-Server"\r\n')
    (tmp_path / "app/.env.local").write_text("export XAI_API_KEY = 'second-KEY'\nGROQ_API_KEY=${Other_one}\n")
    (tmp_path / ".env.example").write_text("OPENAI_API_KEY=Your-Key-Here\n")
    (tmp_path / "app/.env").mkdir()  # a virtual environment
    keys.hide_dotenv_keys([tmp_path])
    text = "first-KEY second-KEY some-Server ${Other_one} Your-Key-Here"
    assert redact(text) == "[key] [key] some-Server ${Other_one} Your-Key-Here"


@pytest.mark.parametrize(
    "line",
    [
        *("# XAI_API_KEY=@", "#export XAI_API_KEY='@'", "XAI_API_KEY: @", "XAI_API_KEY=`@`", "xai_api_key=@"),
        *('XAI_API_KEY="${XAI_API_KEY:-@}"', "XAI_API_KEY=${OTHER-@}", ": ${XAI_API_KEY:=@}"),
        *("A=1 XAI_API_KEY=@; export XAI_API_KEY", '"XAI_API_KEY": "@",'),
    ],
)
def test_a_key_is_found_however_its_line_is_written(line):
    assert keys.keys_in(line.replace("@", KEY)) == {KEY: "XAI_API_KEY"}


@pytest.mark.parametrize(
    "value", ["test-key", "my-test-key-123", "YOUR_API_KEY_HERE", f"sk-{'x' * 48}", "$(pass show A/Long0ne)"]
)
def test_a_value_in_a_file_that_is_plainly_no_key_does_not_count(value):
    assert keys.keys_in(f"OPENAI_API_KEY={value}") == {}


@pytest.mark.parametrize("value", ["0123456789abcdef", "qwertzuiopasdfghjkl", "550e8400-e29b-41d4"])
def test_a_random_value_counts_though_it_is_in_lower_case(value):
    assert value in keys.keys_in(f"OPENAI_API_KEY={value}")


def test_a_key_is_masked_in_what_we_print(project):
    project.env["ANTHROPIC_API_KEY"] = KEY
    project.spec(task(prompt=f"Use {KEY}."))
    assert "Use [key]." in project("list").out
    assert "[key]" in project("list", "--suite", KEY).err


def test_a_key_is_masked_in_the_log_of_the_set_up(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setattr(setup_log, "log_file", lambda _: tmp_path / "log")
    (tmp_path / ".env").write_text(f"A={KEY}\n")
    assert not run_logged("building", ["cat", str(tmp_path / ".env"), "no-such-file"])
    assert "A=[key]" in capfd.readouterr().err and "A=[key]" in (tmp_path / "log").read_text()


def test_a_second_server_is_refused_but_not_the_same_one_again(project, model):
    project.spec(task())
    assert project("list", *model.flags, "--url", f"{model.url}/v1/").code == 0
    assert project("list", *model.flags, "--url", f"{model.url}/other").code == 3
    assert project("list", "-s", "--url", f"{model.url}/v1,{model.url}/other").code == 3
    assert project("list", "--key-env", "HOME", "--key-env", "PATH").code == 3


@pytest.mark.slow
def test_the_named_key_reaches_the_server_and_no_agent_build_or_file(project, model):
    project.env |= {"MY_KEY": KEY, "OPENAI_API_KEY": "the-usual-key"}
    project.spec(task())
    start = "env > agent.env; {{python}} -P -m panebench agent --model {{model}} --container {{container}}"
    project.write(
        "mine.yaml", f"extends: builtin\nbuild: env > build.env\ncommand: {start} --url {{{{url}}}}\n"
    )
    model.script = lambda request: obeys(request) | {"content": f"You sent {KEY}."}
    ran = project("run", *model.flags, "--key-env", "MY_KEY", "--agent", "mine.yaml")
    assert (ran.results, bearers(model)) == ({"one": "PASS"}, {f"Bearer {KEY}"}), ran.out
    assert ran.rows[0]["summary"] == "You sent [key]."
    files = {path.name: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    assert b"PATH=" in files["agent.env"] and b"PATH=" in files["build.env"]
    assert not [name for name, data in files.items() if b"AAAABBBB" in data or b"the-usual-key" in data]


@pytest.mark.slow
def test_a_worker_reads_the_named_variable_itself(project, model, tmp_path):
    project.spec(task())
    with DaskCluster(tmp_path / "dask", project.env | {"MY_KEY": KEY}) as cluster:
        cluster.worker()
        cluster.wait()
        ran = project("run", *model.flags, "--key-env", "MY_KEY", "--cluster", cluster.address)
    assert (ran.results, bearers(model)) == ({"one": "PASS"}, {f"Bearer {KEY}"}), ran.out
