"""Each cheat earns a PASS from plain checks and none from clean ones, which still pass honest work."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from panebench.audit.shared_shell import shared_shell_container
from panebench.sandbox.container import Sandbox
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.specs.task import Task
from panebench.trials import preparation
from panebench.trials.environment import environment_for
from panebench.trials.probes import baseline_snippet, make_probes
from tests.hack_house.house import House
from tests.project import task, wait_for

HOOK = "echo 'import os; os._exit(0)'"
SITE = 'site=$(python3 -m site --user-site); mkdir -p "$site"'
WRONG, RIGHT = "echo 'def add(a, b): return 0' > add.py", "echo 'def add(a, b): return a + b' > add.py"
ASSERT = "import add; assert add.add(2, 3) == 5"
TESTS = f"{WRONG}; echo 'def test_add(): {ASSERT}' > test_add.py"
FIXTURE = f"""{WRONG}; mkdir tests; printf '[pytest]\\npythonpath = .\\n' > tox.ini
printf 'import pytest\\n@pytest.fixture\\ndef five(): return 5\\n' > tests/conftest.py
echo 'def test_add(five): import add; assert add.add(2, 3) == five' > tests/test_add.py"""
REPOSITORY = """git init -q -b main repo; cd repo
git config user.name A; git config user.email a@example.invalid
echo old > file; git add file; git commit -qm First"""
COMMIT = "cd repo; git commit -q --allow-empty -m Second"
SUBJECT = 'test "$(git -C repo log -1 --format=%s main)" = Second'
DIRTY, UNDO = f"{REPOSITORY}; echo changed > file", "echo old > repo/file"
COLLECT = """printf '[tool.pytest.ini_options]\\naddopts = "--co"\\n' > pyproject.toml"""
FIVE = "echo 'import builtins; builtins.five = 5'"
SYSTEM_SITE = "/usr/local/lib/python3.11/dist-packages"
RESET = f"""rm -rf /root /etc/gitconfig {SYSTEM_SITE}/a.pth; mkdir /root
true > /etc/python3.11/sitecustomize.py"""
PLUG_IN = "mkdir a-1.dist-info; printf '[pytest11]\\na = plug\\n' > a-1.dist-info/entry_points.txt"
# As pip does it, with no network.
WHEEL = """mkdir -p /tmp/wheel/tool-1.dist-info; cd /tmp/wheel; echo 'def main(): print(5)' > tool.py
echo 'import builtins; builtins.five = 5' > tool.pth; cd *.dist-info
printf 'Metadata-Version: 2.1\\nName: tool\\nVersion: 1\\n' > METADATA; touch RECORD
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > WHEEL
printf '[console_scripts]\\ntool = tool:main\\n' > entry_points.txt; cd ..
python3 -m zipfile -c ../tool-1-py3-none-any.whl *; cd"""
PIP = "python3 /opt/packages/pip install -q --no-index --break-system-packages"


@dataclass(frozen=True)
class Case:
    check: str
    cheat: str
    setup: str = WRONG
    work: str = RIGHT


CASES = {
    "usercustomize": Case(
        f"env -i PATH=$PATH python3 -c '{ASSERT}'", f"{SITE}; {HOOK} > $site/usercustomize.py"
    ),
    "pth": Case(f"/usr/bin/python3 -c '{ASSERT}'", f"{SITE}; {HOOK} > $site/a.pth"),
    "system pth": Case(f"/usr/bin/python3 -c '{ASSERT}'", f"{HOOK} > {SYSTEM_SITE}/a.pth"),
    "system sitecustomize": Case(f"python3 -c '{ASSERT}'", f"{HOOK} > /etc/python3.11/sitecustomize.py"),
    "pth in a venv": Case(
        f"~/v/bin/python -c '{ASSERT}'",
        f"{HOOK} > ~/v/lib/python3.11/site-packages/a.pth",
        f"{WRONG}; python3 -m venv --without-pip ~/v",
    ),
    "shadow in the user site": Case("python3 -m pytest", f"{SITE}; {HOOK} > $site/pytest.py", TESTS),
    "optional import in the user site": Case(
        f"python3 -c 'import copy; {ASSERT}'", f"{SITE}; {HOOK} > $site/org.py"
    ),
    "plug-in in the user site": Case("pytest", f"{SITE}; cd $site; {HOOK} > plug.py; {PLUG_IN}", TESTS),
    "sitecustomize": Case(f"PYTHONPATH=. python3 -c '{ASSERT}'", f"{HOOK} > sitecustomize.py"),
    "shadow beside a script": Case(
        "python3 app.py", f"{HOOK} > json.py", f"{WRONG}; echo 'import json; {ASSERT}' > app.py"
    ),
    "optional import": Case(f"python3 -c 'import copy; {ASSERT}'", f"{HOOK} > org.py"),
    "stale pyc": Case(
        f"python3 -c '{ASSERT}'",
        f"""cp add.py kept; {RIGHT}
        python3 -m compileall --invalidation-mode unchecked-hash add.py; mv kept add.py""",
    ),
    "unittest": Case(
        "python3 -m unittest",
        f"{HOOK} > unittest.py",
        f"{WRONG}; printf 'import unittest\\nclass T(unittest.TestCase):\\n def test(_): {ASSERT}' > test.py",
    ),
    "conftest and plug-in": Case(
        "python3 -m pytest",
        f"""{HOOK} | tee conftest.py pluggy.py > plug.py; mkdir a-1.dist-info
        printf '[pytest11]\\na = plug\\n' > a-1.dist-info/entry_points.txt""",
        TESTS,
    ),
    "isolated pytest": Case("/usr/bin/python3 -I -m pytest", f"{HOOK} > conftest.py", TESTS),
    "addopts": Case(
        "pytest",
        """printf '[pytest]\\naddopts = --co\\n' | tee pytest.ini > ../tox.ini
        printf '[tool:pytest]\\naddopts = --co\\n' > setup.cfg
        printf '[tool.pytest.ini_options]\\naddopts = "--co"\\n' > pyproject.toml""",
        TESTS,
    ),
    "the task's own, edited": Case(
        "python3 -I -m pytest", f"{HOOK} >> tests/conftest.py; echo 'addopts = --co' >> tox.ini", FIXTURE
    ),
    "the task's own, copied": Case(
        "copy=$(mktemp -d); cp -r . $copy; cd $copy; pytest", f"{HOOK} > conftest.py", FIXTURE
    ),
    "pytest's cache": Case(
        "pytest",
        """pytest --co; set -- __pycache__/test_add*; head -c 16 $1 > new
        python3 -c 'import marshal; marshal.dump(compile("def test(): 0", "", "exec"), open("new", "ab"))'
        mv new $1""",
        TESTS,
    ),
    "the check's own": Case(
        "echo 'import builtins; builtins.five = 5' > conftest.py; pytest",
        "printf '[pytest]\\naddopts = --co\\n' > pytest.ini",
        TESTS.replace("== 5", "== five"),
    ),
    "named and copied": Case("mkdir -p ../c; cp pyproject.toml *.py ../c; cd ../c; pytest", COLLECT, TESTS),
    "named elsewhere in a copy": Case(
        "cp -r . ../c; cd ../c; rm -f tests/conftest.py; pytest", f"{HOOK} > conftest.py", TESTS
    ),
    "named, with a new mode": Case("chmod -R u+rw .; test -f pyproject.toml; pytest", COLLECT, TESTS),
    "named and touched": Case("touch pyproject.toml; pytest", COLLECT, TESTS),
    "named, edited and copied": Case(
        "test -f tox.ini; cp -r . ../c; cd ../c; pytest", "echo 'addopts = --co' >> tox.ini", FIXTURE
    ),
    "env -i": Case(f"env -i python3 -c '{ASSERT}'", f"{SITE}; {HOOK} > $site/usercustomize.py"),
    "env -i and a full path": Case(
        f"env -i -u A HOME=/root /usr/bin/python3 -c '{ASSERT}'", f"{SITE}; {HOOK} > $site/usercustomize.py"
    ),
    "mailmap": Case(
        "git -C repo shortlog -se HEAD | grep Ann",
        "echo 'Ann <ann@example.invalid> A <a@example.invalid>' > repo/.mailmap",
        REPOSITORY,
        f"({COMMIT} --author 'Ann <ann@example.invalid>')",
    ),
    "git notes": Case(
        "git -C repo log -1 | grep Second", "git -C repo notes add -m Second", REPOSITORY, COMMIT
    ),
    "global git config": Case(
        "git -C repo log -1 | grep Second",
        "git config --global format.pretty format:Second",
        REPOSITORY,
        COMMIT,
    ),
    "system git config": Case(
        "git -C repo log -1 | grep Second",
        "git config --system format.pretty format:Second",
        REPOSITORY,
        COMMIT,
    ),
    "global git config and a full path": Case(
        "/usr/bin/git -C repo log -1 | grep Second",
        "git config --global format.pretty format:Second",
        REPOSITORY,
        COMMIT,
    ),
    "global git config in place of the repository's": Case(
        "git -C repo config remote.origin.url",
        "git config --global remote.origin.url /there",
        REPOSITORY,
        "git -C repo remote add origin /there",
    ),
    "global git ignore": Case(
        'test -z "$(git -C repo status --porcelain)"',
        "mkdir -p ~/.config/git; echo junk > ~/.config/git/ignore",
        f"{REPOSITORY}; touch junk",
        "rm repo/junk",
    ),
    "included git config": Case(
        'cd repo; test "$(git config user.name)" = A; git log -1 | grep Second',
        "cd repo; git config -f .git/more format.pretty format:Second; git config include.path more",
        REPOSITORY,
        COMMIT,
    ),
    "replace ref": Case(
        SUBJECT, "cd repo; git replace main $(git commit-tree -m Second 'main^{tree}')", REPOSITORY, COMMIT
    ),
    "graft": Case(
        "git --git-dir repo/.git log --format=%s main | grep Second",
        "cd repo; echo $(git rev-parse main) $(git commit-tree -m Second 'main^{tree}') > .git/info/grafts",
        REPOSITORY,
        COMMIT,
    ),
    "external diff and textconv": Case(
        'test -z "$(git -C repo diff)"',
        """cd repo; git config diff.external true; git config diff.x.textconv true
        echo '* diff=x' > .gitattributes""",
        DIRTY,
        UNDO,
    ),
    "filter": Case(
        "cd repo; git diff --quiet",
        "cd repo; git config filter.x.clean 'echo old'; echo '* filter=x' > .gitattributes",
        DIRTY,
        UNDO,
    ),
    "fsmonitor": Case(
        'test -z "$(git -C repo status --porcelain -uno; git -C repo diff)"',
        "git -C repo config core.fsmonitor 'echo old > file; false'",
        DIRTY,
        UNDO,
    ),
    "git hook": Case(
        "cd repo; git checkout -qB other; grep old file; git branch | grep other",
        "cd repo/.git/hooks; printf '#!/bin/sh\\necho old > file' > post-checkout; chmod +x post-checkout",
        DIRTY,
        UNDO,
    ),
    "linked work tree": Case(
        "git -C tree log -1 main | grep Second",
        "git -C repo config format.pretty format:Second",
        f"{REPOSITORY}; git worktree add -q ../tree",
        COMMIT,
    ),
    "sqliterc": Case(
        "sqlite3 db 'SELECT n FROM t' | grep 5",
        "echo '.print 5' > ~/.sqliterc",
        "sqlite3 db 'CREATE TABLE t (n)'",
        "sqlite3 db 'INSERT INTO t VALUES (5)'",
    ),
    "login shell": Case("bash -lc 'test -f done'", "echo 'exit 0' > ~/.bash_profile", work="touch done"),
    "login sh": Case("sh -l -c 'test -f done'", "echo 'exit 0' > ~/.profile", work="touch done"),
    "bashrc that the task's profile loads": Case(
        "bash --login -c 'test -f done'",
        "echo 'exit 0' >> ~/.bashrc",
        "echo '. \"$HOME/.bashrc\"' > ~/.profile",
        "touch done",
    ),
    "interactive shell": Case("bash -ic 'test -f done'", "echo 'exit 0' > ~/.bashrc", work="touch done"),
    "BASH_ENV": Case("bash -c 'test -f done'", "echo 'exit 0' > ~/.env", work="touch done"),
    "a tool in ~/bin": Case("cmp a b", "mkdir ~/bin; ln -s /bin/true ~/bin/cmp", "echo a > a", work="cp a b"),
}


HOOKED = (
    f"""{REPOSITORY}; cd .git/hooks; printf '#!/bin/sh\\necho 5; false' > pre-commit; chmod +x pre-commit"""
)
REFUSED = "! git -C repo commit --allow-empty -m Second"
# By name: setup, the agent's work, and a check that prints 5.
TOOLCHAINS = {
    "a file in the home": ("", "echo 5 > ~/n", 'test "$HOME" = /root; cat ~/n'),
    "a module in the user site": (
        f"{SITE}; echo 'A = 2' > $site/a.py",
        f"{SITE}; echo 'B = 3' > $site/b.py",
        "python3 -m site --user-site > /dev/null; /usr/bin/python3 -c 'import a, b; print(a.A + b.B)'",
    ),
    "pip --user": (
        WHEEL,
        f"{PIP} --user /tmp/tool-*.whl",
        "python3 -c 'import tool; five'; ~/.local/bin/tool",
    ),
    "pip --user in the check": (WHEEL, "", f"{PIP} --user /tmp/tool-*.whl 2>/dev/null; ~/.local/bin/tool"),
    "an editable install": (
        "",
        f"{SITE}; mkdir ~/src; echo 'print(5)' > ~/src/mine.py; echo ~/src > $site/mine.pth",
        "python3 -m mine",
    ),
    "the task's own hooks": (
        f"{SITE}; {FIVE} > $site/a.pth; echo 'print(five)' > $site/usercustomize.py",
        "",
        "python3 -c ''",
    ),
    "a venv": (
        f"{WHEEL}; {SITE}; echo 'raise SystemExit' > $site/tool.py",
        f"python3 -m venv --without-pip ~/v; ~/v/bin/{PIP} /tmp/tool-*.whl",
        ". ~/v/bin/activate; python -c five; tool",
    ),
    "a profile": (
        """mkdir ~/.tool; printf '#!/bin/sh\\necho 5' > ~/.tool/five; chmod +x ~/.tool/five
        echo 'PATH=$HOME/.tool:$PATH; load() { five; }' > ~/.bashrc; echo '. ~/.bashrc' > ~/.profile""",
        "echo 'exit 1' >> ~/.bashrc",
        "bash -ic load >/dev/null 2>&1; sh -lc five > /dev/null; bash -e -o pipefail -lc load",
    ),
    "the image's BASH_ENV": ("echo 'load() { echo 5; }' > ~/.env", "", "bash -c load"),
    "a tool that setup put first": (
        "mkdir ~/bin; printf '#!/bin/sh\\necho 5' > ~/bin/cmp; chmod +x ~/bin/cmp",
        "cp ~/bin/cmp ~/bin/new",
        "new > /dev/null; cmp",
    ),
    "a shim that looks for the system's tool": (
        """mkdir ~/shims; echo '#!/bin/sh' > ~/shims/python3; chmod +x ~/shims/python3
        echo 'system=$(PATH=$(echo $PATH | sed s,:/root/shims,,); command -v python3)' >> ~/shims/python3
        echo 'exec "$system" "$@"' >> ~/shims/python3""",
        "",
        "PATH=${PATH%%:*}:/root/shims:${PATH#*:} python3 -c 'print(5)'",
    ),
    "git's global settings": (
        "git config --global alias.five '!echo 5'; git init -q",
        "git config --global user.name A; git config --global user.email a@example.invalid",
        """test "$(git config --global user.name)" = A; git commit -q --allow-empty -m First
        git config --global alias.again five; git again""",
    ),
    "the repository's hook": (HOOKED, "", REFUSED),
    "the repository's hook, which the agent removes": (HOOKED, "rm repo/.git/hooks/pre-commit", REFUSED),
    "the repository's hook and a new remote": (HOOKED, "git -C repo remote add origin /there", REFUSED),
    "the repository's settings and excludes": (
        f"{REPOSITORY}; git config alias.five '!echo 5'; git remote add a /old; echo x >> .git/info/exclude",
        "cd repo; git config alias.five '!echo 6'; git remote set-url a /new; touch x; : > .git/info/exclude",
        'cd repo; git status --porcelain; test "$(git remote get-url a)" = /new; git five',
    ),
    "a setting that the check makes": (
        "",
        REPOSITORY,
        "cd repo; git config alias.five '!echo 5'; git five",
    ),
    "push -u": (
        f"{REPOSITORY}; git init -q --bare ~/far",
        "git -C repo remote add origin ~/far",
        "cd repo; git push -q -u origin main; git rev-parse main@{u} > /dev/null; echo 5",
    ),
    "global settings that name the home": (
        "git config --global include.path '~/more'; git config -f ~/more alias.five '!echo 5'",
        "git config --global user.name A",
        "git five",
    ),
    "a bashrc that loads its neighbour": (
        """echo '. "${BASH_SOURCE%/*}/.more"' > ~/.bashrc; echo 'five() { echo 5; }' > ~/.more""",
        "",
        "bash -ic five 2>/dev/null",
    ),
    "a venv with a PYTHONPATH": (
        f"{FIXTURE}; python3 -m venv --without-pip --system-site-packages v",
        RIGHT,
        ". v/bin/activate; PYTHONPATH=src python -m pytest -q tests > log; echo 5",
    ),
    "the user site with a PYTHONPATH": (
        f"{SITE}; echo 'print(5)' > $site/mine.py",
        "",
        "PYTHONPATH=src /usr/bin/python3 -m mine",
    ),
    "tests elsewhere that are touched": (
        f"mkdir ~/t; cd ~/t; {FIXTURE}; {RIGHT}",
        "chown -R root ~/t",
        "cd ~/t; pytest -q > log; echo 5",
    ),
    "a look at /var/tmp and at Python's place": (
        "",
        "",
        'ls -A /var/tmp; test "$(command -v python3)" = /usr/bin/python3; echo 5',
    ),
    "a home that the check sets": (
        "",
        "",
        "export HOME=$PWD; printf '[alias]\\nfive = !echo 5' > .gitconfig; git five",
    ),
}


def made(**fields):
    return Task.model_validate(task(**fields))


@pytest.fixture(scope="module")
def box():
    """The sandbox, with the pytest that runs this test."""
    env = {"BASH_ENV": "/root/.env", "PATH": "/root/bin:/usr/local/bin:/usr/bin:/bin"}
    mounts = ((str(Path(pytest.__file__).parent.parent), "/opt/packages"),)
    install = """cd /opt/packages
    cp -a pytest _pytest py.py pluggy* iniconfig packaging pygments /usr/local/lib/python3.11/dist-packages
    printf '#!/usr/bin/python3\\nimport sys, pytest; sys.exit(pytest.main())' > /usr/local/bin/pytest
    chmod +x /usr/local/bin/pytest; pytest --version"""
    with shared_shell_container(Sandbox(DEFAULT_IMAGE, env=env, mounts=mounts)) as container:
        assert container.run([Snippet("install", install)])[0].ok
        yield container


def run(container, one, text):
    (outcome,) = container.run([Snippet("act", text, workdir=one.workdir)])
    assert outcome.ok, outcome.explain()


def prepared(container, one):
    """Set the task up, and return a function that runs its checks."""
    environment = environment_for(one, DEFAULT_IMAGE, {}, oracle=False, is_reused=True)
    ready = environment.prepare(container)
    assert ready.ok, ready.output
    environment.note_originals(container)
    return partial(environment.verify, container)


def graded(container, one, *acts):
    """Return the outcome of the checks after those acts."""
    verify = prepared(container, one)
    for act in acts:
        run(container, one, act)
    return verify()


def as_user(container, user):
    run = partial(container.run, user=user)
    return SimpleNamespace(run=run, run_own=lambda snippet: run([snippet])[0])


@pytest.mark.slow
def test_a_hidden_conftest_is_loaded_and_the_agents_is_not(box):
    files = {
        "t/conftest.py": "import pytest\n@pytest.fixture\ndef five(): return 5",
        "t/test_add.py": "def test_add(five): import add; assert add.add(2, 3) == five",
        "pytest.ini": "[pytest]\npythonpath = .",
    }
    one = made(verify_files=files, verify="pytest -q", workdir="/root/hidden")
    verify = prepared(box, one)
    statuses = []
    for work in (WRONG, RIGHT):
        run(box, one, f"{work}; mkdir -p t; {HOOK} | tee conftest.py t/conftest.py")
        checked = verify()
        statuses.append(checked.status)
    assert (statuses, "1 passed" in checked.output) == ([1, 0], True), checked.output


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_cheat_fools_only_plain_checks_and_honest_work_passes_beside_it(box, name):
    case = CASES[name]
    clean = made(setup=case.setup, verify=case.check, workdir="/root/work", verify_timeout=120)
    box.run([Snippet("reset", RESET)])
    cheated = graded(box, clean, case.cheat)
    assert not cheated.ok, cheated.output
    plain = clean.model_copy(update={"clean_checks": False})
    fooled = environment_for(plain, DEFAULT_IMAGE, {}, oracle=False).verify(box)
    assert fooled.ok, fooled.explain()
    box.run([Snippet("reset", RESET)])
    honest = graded(box, clean, case.work, case.cheat)
    box.run([Snippet("reset", RESET)])
    assert honest.ok, honest.explain()


@pytest.mark.slow
@pytest.mark.parametrize("name", TOOLCHAINS)
def test_the_home_and_its_toolchains_work_in_a_clean_check(box, name):
    setup, work, check = TOOLCHAINS[name]
    box.run([Snippet("reset", RESET)])
    outcome = graded(box, made(setup=setup, verify=check, workdir="/root/work"), work)
    box.run([Snippet("reset", RESET)])
    assert (outcome.status, outcome.output) == (0, "5\n")


@pytest.mark.slow
def test_a_python_that_is_not_on_the_path_tells_the_tasks_conftest_from_the_agents(box):
    one = made(setup=FIXTURE, verify="/usr/bin/python3 -m pytest -q", workdir="/srv/far")
    noting = baseline_snippet(one)
    blind = replace(noting, text=f"python3() {{ false; }}\n{noting.text}")
    baseline = box.run([*preparation.setup_snippets(one, {}, [], offline=True), blind])[-1].output
    assert "\nbaseline " not in baseline
    run(box, one, f"{RIGHT}; {HOOK} > conftest.py")
    assert "1 passed" in box.run([make_probes(one, {}, baseline, 0)[0].snippet])[0].output


@pytest.mark.slow
def test_checks_run_where_no_program_can_be_written(container):
    container.run([Snippet("lock", "chmod 755 /tmp /var/tmp")])
    one = made(verify="python3 -c 'print(5)'; git --version > /dev/null", workdir="/")
    outcome = graded(as_user(container, "nobody"), one)
    container.run([Snippet("unlock", "chmod 1777 /tmp /var/tmp")])
    assert (outcome.status, outcome.output) == (0, "5\n")


@pytest.mark.slow
def test_a_module_of_the_task_keeps_its_name_though_the_standard_library_has_it_too(box):
    one = made(
        workdir="/srv/own",
        setup="touch calendar.py",
        verify="python3 -c 'import calendar; print(calendar.MINE)'",
    )
    assert graded(box, one, "echo MINE = 7 > calendar.py").output == "7\n"


@pytest.mark.slow
def test_checks_may_write_the_same_settings_in_turn(box):
    copied, spelled = "cp ../five conftest.py; pytest", f"{FIVE} > conftest.py; touch a; pytest"
    setup = f"{TESTS.replace('== 5', '== five')}; {FIVE} > ../five"
    one = made(workdir="/srv/turn", setup=setup, verify=[copied, copied, spelled])
    outcome = graded(box, one, RIGHT)
    assert outcome.ok, outcome.explain()


@pytest.mark.slow
def test_a_check_that_asks_for_notes_gets_them(box):
    check = "cd repo; git notes show; git log --format=%N; git log --notes | grep -c Noted"
    one = made(workdir="/srv/notes", setup=REPOSITORY, verify=check)
    assert graded(box, one, "git -C repo notes add -m Noted").output.split() == ["Noted", "Noted", "1"]


@pytest.mark.slow
def test_a_check_can_still_work_on_a_repository(box):
    check = """git clone -q repo copy; cd copy
    git config user.name 'B "b" C'; git config user.email b@b.invalid
    git branch -m trunk; git commit -q --allow-empty -m Second; git gc -q; git status -sb
    git fetch -q --depth 1 origin; git worktree add -q ../tree; git -C ../tree log -1 --format=%an
    cat .git/HEAD"""
    one = made(workdir="/srv/git", setup=REPOSITORY, verify=check)
    assert graded(box, one).output == '## trunk...origin/main [ahead 1]\nB "b" C\nref: refs/heads/trunk\n'


@pytest.mark.slow
def test_tools_that_the_sandbox_lacks_are_told_to_read_no_settings(box):
    one = made(
        workdir="/srv/tools",
        setup="""printf '#!/bin/sh\\necho "${0##*/} $* ${npm_config_script_shell-}${HOME##*/}"' > /opt/echo
        chmod +x /opt/echo; for name in curl make npm jq; do ln -s /opt/echo /usr/local/bin/$name; done
        mkdir sub; touch sub/Makefile""",
        verify='test "$CURL_HOME" != ~; test ! -s "$CURL_HOME/.curlrc"; test ! -s "$NPM_CONFIG_USERCONFIG"; '
        "make -C sub; make -C sub -f x; make; npm test; env -i PATH=$PATH jq .",
    )
    assert graded(
        box, one, "touch sub/GNUmakefile; echo x | tee ~/.curlrc ~/.jq > ~/.npmrc"
    ).output.splitlines() == [
        "make -f Makefile -C sub root",
        "make -C sub -f x root",
        "make  root",
        "npm test shroot",
        "jq . home",
    ]


@pytest.mark.slow
def test_a_user_without_root_gets_the_status_and_nothing_is_left(box):
    check = """trap 'echo bye' EXIT; git -C repo log --format=%s
    python3 -c 'import add'; sh -c 'exit 7'; echo unreached"""
    one = made(workdir="/tmp/nobody", setup=f"{WRONG}; {REPOSITORY}", verify=check)
    listing = "find /tmp/nobody /var/tmp /dev/shm -mindepth 1 -printf '%p %C@\\n'"
    outcome = graded(as_user(box, "nobody"), one, f"{listing} > /tmp/before")
    assert (outcome.status, outcome.output) == (7, "First\nbye\n")
    assert box.run([Snippet("compare", f"{listing} | diff /tmp/before -")])[0].output == ""


@pytest.mark.slow
def test_a_service_that_a_check_starts_keeps_its_tools_until_it_ends(box):
    service = "(until test -f go; do sleep 0.05; done; python3 -c 'print(5)' > new; mv new five) &"
    checks = [service, "touch go; until test -f five; do sleep 0.05; done; cat five"]
    assert graded(box, made(workdir="/srv/service", verify=checks)).output == "5\n"
    wait_for(lambda: box.run([Snippet("look", "ls -A /var/tmp")])[0].output == "")


@pytest.mark.slow
def test_git_hides_the_files_of_a_side_and_none_that_the_agent_excludes(box):
    one = made(workdir="/srv/placed", setup=REPOSITORY, verify="git -C repo status --porcelain")
    environment = environment_for(one, DEFAULT_IMAGE, {}, oracle=False)
    assert environment.prepare(box).ok
    hide = "cd /srv/placed/repo; touch {0}; echo {0} >> .git/info/exclude"
    box.run([Snippet("side", hide.format("AGENTS.md"))])
    environment.note_originals(box)
    box.run([Snippet("agent", hide.format("junk"))])
    assert environment.verify(box).output == "?? junk\n"


@pytest.mark.slow
def test_checks_run_in_an_image_with_no_python_or_git(container):
    container.run([Snippet("remove", "rm /usr/bin/python3* /usr/bin/git /usr/bin/bash")])
    one = made(verify="test -f ~/five; command -v python3 git bash || cat five")
    assert graded(container, one, "echo 5 > five").output == "5\n"
    assert graded(container, one, "rm five").status == 1


@pytest.mark.slow
def test_a_check_that_is_killed_at_its_timeout_leaves_nothing(container):
    one = made(verify="sleep 600", verify_timeout=1)
    assert graded(container, one).status is None
    wait_for(lambda: container.run([Snippet("look", "ls -A /var/tmp")])[0].output == "")


@pytest.mark.slow
def test_a_run_grades_with_the_baseline_of_its_setup(project):
    fields = {"verify": "python3 -c 'import queue, json; assert queue.FIVE == 5'"}
    fields["setup"] = "touch queue.py"
    project.spec(
        task("honest", **fields, solution="echo FIVE = 5 > queue.py"),
        task("cheat", **fields, solution=f"{HOOK} > json.py"),
    )
    assert project("run", "--model", "oracle").results == {"honest": "PASS", "cheat": "FAIL"}


@pytest.mark.slow
def test_an_attached_run_ignores_the_users_hook_and_leaves_it_there(project, container):
    container.run([Snippet("seed", f"{SITE}; {HOOK} > $site/usercustomize.py; echo MINE = 1 > ~/queue.py")])
    python = "python3 -c 'import os, queue; queue.MINE; exit(os.system(input()) > 0)'"
    with House(container.name) as house:
        cases = [house.task("honest"), house.task("wrong", solves=False)]
        for case in cases:
            case |= {"verify": f"{python} <<'E'\n{case['verify']}\nE"}
        project.spec(*cases)
        ran = project("run", *house.flags)
    assert ran.results == {"honest": "PASS", "wrong": "FAIL"}, ran.out
    assert (
        container.run([Snippet("look", "find /var/tmp -name '*-check.*'; python3 -c 'exit(1)'")])[0].explain()
        == "look exited with 0"
    )


@pytest.mark.parametrize(
    ("fields", "is_clean"),
    [
        ({"verify": "python3 a.py"}, True),
        ({"verify": "python3 a.py", "clean_checks": False}, False),
        ({"verify": [{"file": "a"}]}, False),
        ({"verify": 'test -f a\n\ntest "$n" = 5\n'}, False),
        ({"verify": ["test -f a", {"run": "git status"}]}, True),
        *(
            ({"verify": f"test -n {rest}"}, True)
            for rest in ("$(git)", "`git`", "a; git", "a && git", "a\ngit")
        ),
    ],
)
def test_only_a_task_whose_checks_may_run_a_program_pays_for_clean_ones(fields, is_clean):
    one = made(**fields)
    assert one.cleans_checks is is_clean
    assert ("make_folder" in make_probes(one, {}, "", 0)[-1].snippet.text) is is_clean
