"""What counts of an agent's files, and what does not."""

import glob
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from panebench.agents.agent import load_agent
from panebench.agents.globs import IGNORED_NAMES, parse_globs
from panebench.agents.harness import Harness, RunFiles
from panebench.agents.implied_files import MOUNT_NON_CODE
from panebench.errors import FatalRigError, TaskError, UsageError
from panebench.results.files import write_record
from panebench.results.record import FORMAT, Record
from tests.project import CHECKOUT

pytestmark = pytest.mark.usefixtures("in_project")
ON_TREES = settings(max_examples=60, suppress_health_check=list(HealthCheck))


@pytest.fixture
def in_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def write(*names, text="x"):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def agent(harness=".", *more, at="mine.yaml", **fields):
    write(at, text=json.dumps({"idle": "x", "command": "x", "harness": harness} | fields))
    return load_agent(at, more, RunFiles((Path("specs").absolute(),), Path("results").absolute()))


def key(*harness, **fields):
    return agent(*harness, **fields).files_hash


def names(*harness, **fields):
    return set(agent(*harness, **fields).harness.hashes) - {"mine.yaml"}


NAMES = st.sampled_from(["a", "a'", "b.py", ".c", "\udcff", r"\xff"])
LEAVES = st.one_of(
    st.tuples(st.just("file"), st.sampled_from([b"", b"a", b"b"]), st.sampled_from([0o644, 0o755, 0o600])),
    st.tuples(st.just("link"), st.sampled_from(["a", "./a", "b.py", ".", "a/a", "gone"])),
    st.just(("fifo",)),
)
TREES = st.dictionaries(
    NAMES, st.recursive(LEAVES, lambda nodes: st.dictionaries(NAMES, nodes), max_leaves=5)
)


def plant(node, path):
    match node:
        case dict():
            path.mkdir()
            for name, below in node.items():
                plant(below, path / name)
        case ("file", data, mode):
            path.write_bytes(data)
            path.chmod(mode)
        case ("link", target):
            path.symlink_to(target)
        case _:
            os.mkfifo(path)


@st.composite
def near(draw, tree):
    """The tree with one entry somewhere set, removed or renamed."""
    name, other = draw(NAMES), dict(tree)
    if isinstance(tree.get(name), dict) and draw(st.booleans()):
        return other | {name: draw(near(tree[name]))}
    old = other.pop(name, {})
    return other | draw(
        st.one_of(st.just({}), st.builds(lambda n: {n: old}, NAMES), LEAVES.map(lambda leaf: {name: leaf}))
    )


@pytest.mark.parametrize("fields", [{"harness": "src"}, {"harness": "src/main", "mount": "src:/app"}])
@ON_TREES
@given(pair=TREES.flatmap(lambda tree: st.tuples(st.just(tree), near(tree))))
@example(pair=({"\udcff": {}}, {r"\xff": {}}))
def test_two_trees_have_one_key_only_if_they_are_equal(fields, pair):
    keys = []
    for tree in pair:
        with tempfile.TemporaryDirectory() as folder:
            plant(tree | {"main": ("file", b"", 0o644)}, Path(folder, "src"))
            found = agent(at=f"{folder}/mine.yaml", **fields)
            json.dumps(found.harness.hashes, ensure_ascii=False).encode()  # a record can hold the names
            keys.append(found.files_hash)
    assert (keys[0] == keys[1]) == (pair[0] == pair[1])


@ON_TREES
@given(st.lists(st.sampled_from(["*", "**", "*.py", "a", "[ab]*", "?", "b.py", "."]), min_size=1, max_size=4))
def test_a_glob_names_the_files_that_pythons_own_does(parts):
    write("b.py", "ab", "a/b.py", "a/a/b.py", "a/a/a", "b/c.py/d", "b/a")
    pattern = re.sub(r"(/\.)+$", "", "/".join(parts))
    whole = f"{pattern}/**" if os.path.isdir(pattern) else pattern
    expected = {os.path.abspath(path) for path in glob.glob(whole, recursive=True) if os.path.isfile(path)}
    assert set(Harness.scan(parse_globs([(Path.cwd(), pattern)])).contents) == expected


def test_namesakes_count_by_their_places_whatever_the_order_of_the_globs():
    write("a/x.py", "b/y.py", text="1")
    write("b/x.py", text="2")
    first = key(["a/*.py", "b/*.py"])
    assert key(["b/*.py", "a/*.py"]) == key(["b", "a"]) == first
    os.rename("b/y.py", "a/y.py")
    assert key(["a/*.py", "b/*.py"]) != first
    os.rename("a/y.py", "b/y.py")
    for move in (("a", "c"), ("b", "a"), ("c", "b")):
        os.rename(*move)
    assert key(["b/*.py", "a/*.py"]) != first


def test_times_the_umask_and_the_projects_place_do_not_count(tmp_path, monkeypatch):
    def key_here():
        return key(["src", "../shared"], f"{Path.cwd()}/extra", at="p/mine.yaml", runs_in="host")

    write("p/src/a", "shared/b", "extra/c")
    os.symlink(Path("p/src/a").absolute(), "p/src/link")
    first = key_here()
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "deeper/moved", symlinks=True))
    os.remove("p/src/link")
    os.symlink(Path("p/src/a").absolute(), "p/src/link")
    os.utime("p/src/a", (1, 1))
    os.chmod("shared/b", 0o664)
    assert key_here() == first


@pytest.mark.parametrize("target", ["../far", "../far/file"])
def test_what_a_link_leads_to_outside_counts(target):
    write("src/main", "far/file")
    os.symlink(target, "src/link")
    first = key("src")
    write("far/file", text="y")
    assert key("src") != first


def test_packages_that_all_link_to_each_other_are_each_walked_once():
    packages = [f"p{number}" for number in range(12)]
    for name in packages:
        write(f"src/{name}/index.js")
        for other in packages:
            os.symlink(f"../{other}", f"src/{name}/{other}")
    os.symlink("self", "src/self")
    found = agent("src")
    assert (len(found.harness.contents), len(found.harness.hashes), found.doubt) == (12, 12 + 144 + 1, "")


def test_a_link_up_is_followed_within_the_project_and_is_a_doubt_beyond_it():
    write("src/main", "other")
    os.symlink("..", "src/up")
    assert "up/other" in names("src")
    os.symlink("../..", "src/out")
    assert "src/out is a link to a folder above the project" in agent("src").doubt
    assert agent(["src", "!out"]).doubt == ""


@pytest.mark.parametrize(
    ("harness", "more", "expected"),
    [
        (["."], (), "a.py b.log docs/c.md src/.d src/docs/e.log"),
        ([".", "!*.log"], (), "a.py docs/c.md src/.d"),
        (["!*.log", "."], (), "a.py docs/c.md src/.d"),
        ([".", "!docs/"], (), "a.py b.log src/.d"),
        ([".", "!./docs", "!src/.d"], (), "a.py b.log src/docs/e.log"),
        ([".", "!docs", "docs/*.md"], ("!b.log",), "a.py c.md src/.d"),
        (["a.py", "b.log"], ("!b.log",), "a.py"),
        ([".git/HEAD", "**/__pycache__/*", "*~"], (), "HEAD a.py~ src/__pycache__/f.pyc"),
        (["*/../a.py"], (), "a.py"),
    ],
)
def test_patterns_and_defaults_leave_files_out(harness, more, expected):
    write("a.py", "b.log", "docs/c.md", "src/.d", "src/docs/e.log")
    write(".git/HEAD", "src/__pycache__/f.pyc", "a.py~", ".a.py.swp")
    assert {name for name in names(harness, *more) if not name.endswith("/")} == set(expected.split())


def test_an_empty_exclusion_is_refused_with_its_line():
    with pytest.raises(UsageError, match=r'mine\.yaml:1: the harness pattern "!" is not valid'):
        agent([".", "!"])


@pytest.mark.parametrize("fields", [{"runs_in": "host"}, {"mount": ".:/app"}])
def test_our_own_outputs_change_no_key(fields):
    first = key(**fields)
    write("results/trials/key/row.json", "results/contexts/x", ".doit.db.dat", "__pycache__/dodo.pyc")
    for path in ("results/run-1.json", "baseline", "records/a.json"):
        write_record(Record(format=FORMAT, ts="2026", model="m", rows=()), Path(path))
    assert key(**fields) == first
    assert names("baseline") == {"baseline"}


def test_the_users_file_in_the_store_counts_for_an_agent_that_can_read_it():
    write("results/prompt.md")
    assert (names(runs_in="host"), names()) == ({"results/prompt.md"}, set())


def test_all_that_is_mounted_counts_but_documents_profiles_the_suite_and_what_is_left_out():
    write("agent.py", "helper.py", "lib/README.md", "README.md", "specs/a.yaml", "data/big")
    write("settings.yaml", text="idle: 5\ncolour: red\n")
    write("other.yaml", text="extends: mine.yaml\n")
    expected = {"agent.py", "helper.py", "lib/README.md", "settings.yaml"}
    assert set(agent(["agent.py", "!data"], mount=".:/app").harness.hashes) == expected
    assert "README.md" in names(["agent.py", "README.md"], mount=".:/app")


def test_which_folder_is_mounted_where_counts():
    write("v1/a.py", "v2/a.py")
    os.symlink("v1", "current")
    mounts = (["v1:/a"], ["v2:/a"], ["v1:/a", "v2:/b"], ["v2:/a", "v1:/b"], ["current:/a"])
    assert len({key("**/*.py", mount=mount) for mount in mounts}) == len(mounts)


def test_a_readme_that_a_link_leads_to_counts():
    write("agent.py", "README.md")
    os.symlink("README.md", "AGENTS.md")
    before = key("agent.py", mount=[".:/a"])
    Path("README.md").write_text("Be brief.")
    assert key("agent.py", mount=[".:/a"]) != before


@pytest.mark.parametrize(
    ("fields", "is_doubted"),
    [
        ({"runs_in": "host", "command": "go --prompts {{here}}/prompts"}, True),
        ({"runs_in": "host", "command": "go '{{here}}/my prompt.md'"}, True),
        ({"build": "true", "mount": ["dist:/a"]}, False),
        ({"build": "true", "mount": ["dist:/a", "prompts:/b"]}, True),
        ({"build": "true", "mount": ["dist:/a", "prompts:/b"], "harness": ["prompts", "!dist"]}, False),
    ],
)
def test_a_folder_that_it_is_given_and_no_glob_names_is_a_doubt(fields, is_doubted):
    write("agent.py", "prompts/a.md", "my prompt.md")
    Path("mine.yaml").write_text(json.dumps({"idle": "x", "command": "go", "harness": "agent.py"} | fields))
    assert bool(load_agent("mine.yaml").doubt) == is_doubted


def test_a_host_agents_working_directory_counts(monkeypatch):
    write("v1/a.py", "v2/a.py")
    profile, keys = os.path.abspath("mine.yaml"), set()
    for folder in ("v1", "../v2"):
        monkeypatch.chdir(folder)
        keys.add(key("*/a.py", at=profile, runs_in="host", command="python3 a.py"))
    assert len(keys) == 2


@pytest.mark.parametrize(
    ("harness", "fields", "words"),
    [
        ([], {"command": "my-agent"}, "nothing names its files"),
        ([], {"command": "my-agent settings", "files": {"settings": "x"}}, "nothing names its files"),
        ([], {"command": "sh go.sh", "files": {"go.sh": "{{here}}/agent.py"}}, "nothing names its files"),
        ([], {"command": "{{python}} -B ./go.py {{model}}", "files": {"go.py": "pass"}}, ""),
        (["prompt.md"], {"command": "python3 {{ here }}/agent.py"}, "it is given agent.py"),
        (["prompt.md"], {"command": "python3 -m agent"}, "it is given agent.py"),
        (["agent.py"], {"command": "python3 agent.py", "env": {"P": "prompt.md"}}, "it is given prompt.md"),
        (["prompt.md"], {"command": "cd {{here}} && python3 agent.py", "files": {"a": ""}}, "given agent.py"),
        (["agent.py", "!prompt.md"], {"command": "/bin/sh agent.py --log=prompt.md"}, ""),
    ],
)
def test_a_host_agent_whose_files_are_not_named_is_in_doubt(harness, fields, words):
    write("agent.py", "prompt.md")
    doubt = agent(harness, runs_in="host", **fields).doubt
    assert (words in doubt, bool(doubt)) == (True, bool(words))


def test_the_check_passes_over_ignored_names_and_names_what_changed():
    write("src/a", "src/empty/.DS_Store")
    harness = agent("src").harness
    before = harness.check()
    write("src/__pycache__/a.pyc", "src/empty/a~")
    harness.check(before)
    os.utime("src/a", (1, 1))
    with pytest.raises(TaskError, match="src/a"):
        harness.check(before)
    os.chmod("src/a", 0o755)
    with pytest.raises(FatalRigError, match="changed during the run: src/a"):
        harness.check()


def test_the_manual_lists_each_default():
    page = (CHECKOUT / "docs/profiles.md").read_text()
    assert [name for name in (*IGNORED_NAMES, *MOUNT_NON_CODE) if f"`{name}`" not in page] == [
        ".*.[0-9]*.partial"
    ]
