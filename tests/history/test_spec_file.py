import pytest

from panebench.errors import UsageError
from panebench.history.proposals import Commands
from panebench.history.spec_file import PATH, Entry, SpecFile
from tests.repository import Repository

COMMANDS = Commands("make # all: of it", 'cd a\n  run > "$JUNIT"')


@pytest.fixture
def add(tmp_path, monkeypatch):
    repository = Repository(tmp_path)
    commit = repository.commit({"a": ""})
    monkeypatch.chdir(tmp_path)
    spec = SpecFile(tmp_path)
    spec.set_defaults(COMMANDS, commit, 1800, 120)

    def add(name, commands=COMMANDS, **fields):
        spec.add(Entry(name, commit, commands, is_fix=False, must_pass=("a::b",), **fields))
        return {task.id: task for task in spec.read_tasks()}

    return add


def test_prompts_and_commands_stay_text(add):
    prompt = "- id: x\n\n  *a: &b # c\n---\n\tt {{d}} \x1b\u2028é"
    add("one", prompt=prompt)
    one, two = add("two", Commands("", "! true: 'a'")).values()
    assert one.prompt == prompt.replace("\x1b\u2028", "␛ ")
    assert (one.install, one.verify[0].tests) == (COMMANDS.install, COMMANDS.test)
    assert (two.install, two.verify[0].tests, two.verify[0].must_pass) == ("", "! true: 'a'", ("a::b",))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("\ufefftasks:\r\n- id: mine  # keep\r\n  prompt: |\r\n    a\r\n  verify: b\r\n# last\r\n", ""),
        ("tasks:\n    - {id: mine, prompt: a, verify: b}\n", "\n# slow here\ndefaults:\n  timeout: 5\n"),
        ("tasks: &all\n  # first\n  - {id: mine, prompt: a, verify: b}\n", ""),
        ("tasks:  # none\n", "category: mine\n"),
    ],
)
def test_a_task_is_inserted_into_an_edited_file_and_no_byte_is_lost(add, start, end):
    PATH.parent.mkdir()
    PATH.write_bytes((start + end).encode())
    assert list(add("new"))[-1] == "new"
    text = PATH.read_bytes().decode()
    assert text.startswith(start) and text.endswith(end) and text.count("\r") in (0, text.count("\n"))


def test_a_file_of_that_name_that_is_no_spec_is_left_alone(add):
    PATH.parent.mkdir()
    PATH.write_text("openapi: 3.1.0\n")
    with pytest.raises(UsageError, match="give it another name"):
        add("new")
    assert PATH.read_text() == "openapi: 3.1.0\n"
