"""Profiles that extend others."""

import pytest

from panebench.agents.agent import load_agent
from panebench.errors import UsageError
from panebench.specs.fields import fill

BASE = "idle: '^>'\ncommand: sh {{here}}/agent.sh\nharness: agent.sh\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    monkeypatch.chdir(tmp_path)
    write("base/agent.sh", "echo base")
    return write


def key(reference):
    agent = load_agent(reference)
    return agent.profile_hash, agent.files_hash


def test_fields_replace_and_env_and_files_merge_by_key(write):
    write("base/a.yaml", BASE + "env: {A: a, B: a}\nfiles: {x: a}\nbusy: {match: a, last: 1}\ndone: a\n")
    write("base/b.yaml", "extends: a.yaml\nenv: {B: b, C: b}\nbusy: b\nsettle: 9\n")
    profile = load_agent(write("c.yaml", "extends: base/b.yaml\nfiles: {y: c}\nsettle: 1.5\ndone:\n")).profile
    assert (profile.env, profile.files) == ({"A": "a", "B": "b", "C": "b"}, {"x": "a", "y": "c"})
    assert (profile.busy.match, profile.busy.last, profile.settle, profile.done) == ("b", None, 1.5, None)
    assert profile.idle.match == "^>"


def test_the_extended_file_need_not_be_whole(write):
    write("base/part.yaml", "install: 'true'\n")
    assert load_agent(write("mine.yaml", "extends: base/part.yaml\nidle: x\ncommand: x\n")).profile.install


def test_a_name_is_not_inherited_and_not_in_the_key(write):
    write("base/a.yaml", BASE + "name: first\n")
    write("b.yaml", "extends: base/a.yaml\n")
    write("c.yaml", "extends: b.yaml\nname: third\n")
    assert [load_agent(path).name for path in ("base/a.yaml", "b.yaml", "c.yaml")] == ["first", "b", "third"]
    assert key("base/a.yaml") == key("b.yaml") == key("c.yaml")


def test_an_edit_to_the_extended_file_changes_the_key(write):
    write("base/a.yaml", BASE)
    before = key(write("b.yaml", "extends: base/a.yaml\n"))
    write("base/a.yaml", BASE + "settle: 3\n")
    assert key("b.yaml") != before


def test_paths_and_here_belong_to_the_file_that_states_them(write, tmp_path):
    write("base/a.yaml", BASE + "mount: .\nbuild: make\nenv: {A: '{{ here }}'}\n")
    agent = load_agent(write("v/b.yaml", "extends: ../base/a.yaml\nenv: {B: '{{here}}'}\nbusy: '{{here}}'\n"))
    base, own = tmp_path / "base", tmp_path / "v"
    assert fill(agent.profile.command, agent.folder_placeholders) == f"sh {base}/agent.sh"
    assert [fill(agent.profile.env[name], agent.folder_placeholders) for name in "AB"] == [
        str(base),
        str(own),
    ]
    assert agent.profile.rules(agent.folder_placeholders).busy.regex.fullmatch(str(own))
    assert (agent.mounts, agent.build.folder) == (((base, str(base)),), base)
    assert agent.harness.files == [base / "agent.sh"]


def test_the_same_text_in_another_folder_is_another_key_until_all_of_it_moves(write, tmp_path):
    write("p/base/agent.sh", "")
    paths = [write("p/base/a.yaml", BASE)]
    paths += [
        write(f"p/{v}/b.yaml", "extends: ../base/a.yaml\ncommand: sh {{here}}/agent.sh\n") for v in "vw"
    ]
    hashes = [load_agent(path).profile_hash for path in paths]
    assert len(set(hashes)) == 3
    (tmp_path / "p").rename(tmp_path / "q")
    assert [load_agent(f"q{path[1:]}").profile_hash for path in paths] == hashes


def test_a_shipped_profile_is_extended_by_its_name(write):
    assert key(write("builtin.yaml", "extends: builtin\n")) == key("builtin")


def test_a_profile_keeps_the_hash_that_the_first_release_gave_it(write):
    text = """command: agent --model {{model}}
runs_in: host
send: '/ai !{{prompt}}'
multiline: true
input: {match: '^> (.*)$', last: 2}
idle: '^>'
errors: [{match: error}]
interrupt: C-c
"""
    assert load_agent(write("mine.yaml", text)).profile_hash == "92b3a6581db5227c2eb0cfe8359e0d05"


@pytest.mark.parametrize(
    ("base", "mine", "place", "words"),
    [
        (BASE + "bussy: x\n", "", "base/a.yaml:4", 'Did you mean "busy"'),
        (BASE + "busy: '('\n", "busy: x\n", "base/a.yaml:4", "not a regular expression"),
        (BASE, "\nsettle: soon\n", "mine.yaml:3", "not a time"),
        (BASE, "idle:\n", "mine.yaml:2", 'needs a value for "idle"'),
        ("command: x\n", "", "mine.yaml:1", 'needs a value for "idle"'),
        (BASE + "mount: gone\n", "", "base/a.yaml:4", "not a folder"),
        (BASE, "harness: agent.sh\n", "mine.yaml:2", "matches no file"),
        (BASE + "files: {/x: y}\n", "runs_in: host\nfiles: {a: b}\n", "base/a.yaml:4", "relative"),
        (BASE + "extends: biultin\n", "", "base/a.yaml:4", 'Did you mean "builtin"'),
        (BASE + "extends: ../mine\n", "", "base/a.yaml:4", 'Did you mean "../mine.yaml"'),
        (BASE + "extends: [a, b]\n", "", "base/a.yaml:4", "one name or file"),
        (BASE + "extends: a.yaml\n", "", "base/a.yaml:4", "circle: base/a.yaml extends base/a.yaml."),
        ("extends: ../mine.yaml\n", "", "base/a.yaml:1", "mine.yaml extends base/a.yaml extends mine.yaml."),
        (BASE, "name: a/b\n", "mine.yaml:2", "letters, digits"),
        (BASE, "build: make\nharness:\n", "mine.yaml:2", 'needs "harness"'),
        ("idle: x\nharness: agent.sh\n", "build: make\n", "mine.yaml:2", "never built"),
        (BASE, "build: make {{model}}\n", "mine.yaml:2", "no {{model}}"),
        (BASE, "build: echo 'a\n", "mine.yaml:2", "syntax error"),
        (BASE, "build: make\nharness: dist\n", "mine.yaml:3", "not its outputs"),
    ],
)
def test_a_mistake_is_refused_at_the_file_and_line_that_has_it(write, base, mine, place, words):
    write("base/a.yaml", base)
    with pytest.raises(UsageError) as refusal:
        load_agent(write("mine.yaml", f"extends: base/a.yaml\n{mine}"))
    assert str(refusal.value).startswith(f"{place}: ")
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("middle", "mine", "refused_at"),
    [
        ("", "version: 2", "mine.yaml:2"),
        ("version: 2", "settle: 3", "middle.yaml:2"),
        ("install: get 2", "version: 2", "mine.yaml:2"),
        ("version: 2\ninstall: get 2", "version: 1", "mine.yaml:2"),
        ("version: 2\ninstall: get 2", "version: 2", None),
        ("version: 2", "install: get 2", None),
        ("", "version: 1", None),
        ("", "version: 2\ninstall:", None),
    ],
)
def test_a_new_version_needs_an_install_of_its_own(write, middle, mine, refused_at):
    write("base.yaml", "idle: x\ncommand: x\nversion: 1\ninstall: get 1\n")
    write("middle.yaml", f"extends: base.yaml\n{middle}\n")
    write("mine.yaml", f"extends: middle.yaml\n{mine}\n")
    if refused_at:
        with pytest.raises(UsageError, match=f'^{refused_at}: "version" is only a label'):
            load_agent("mine.yaml")
    else:
        load_agent("mine.yaml")


def test_an_unquoted_null_takes_a_file_away_and_merges_like_any_entry(write):
    write("a.yaml", "idle: x\ncommand: x\nfiles: {a: text, b: ~, c: NULL}\n")
    write("b.yaml", "extends: a.yaml\nfiles:\n  a: null\n  b: back\n  d: 'null'\n  e:\n")
    assert load_agent("b.yaml").profile.files == {"a": None, "b": "back", "c": None, "d": "null", "e": ""}
