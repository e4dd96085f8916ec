"""A run of an agent against its own earlier revision."""

import pytest

from tests.project import leftovers_of, task
from tests.repository import Repository, snapshot

pytestmark = pytest.mark.slow

SOURCE = """while printf 'ready> ' && read -r line; do
    clear; echo working; sleep 0.3; {}; clear
done
""".replace("clear", r"printf '\033[2J\033[H'")
# The suite is among its files, so only a mask can hide the revision's copy.
AGENT = """
build: mkdir -p out && cp src/agent.sh out/
harness: [src, specs]
mount: .
command: sh {{here}}/out/agent.sh
idle: '^ready>'
busy: '^working$'
"""
WRITTEN = (".", "out", "results", "__pycache__")  # by any run of the working tree's agent


def the_users(folder):
    return {
        name: stamp
        for name, stamp in snapshot(folder).items()
        if not (name.split("/")[0] in WRITTEN or name.startswith(".doit.db"))
    }


def test_a_revision_is_built_and_run_beside_the_working_tree_which_stays_as_it_is(project, model):
    repo = Repository(project.folder)
    project.spec(task(verify=f'test -f one.txt && test -z "$(ls {project.folder}/specs)"'))
    repo.commit({"mine.yaml": AGENT, "src/agent.sh": SOURCE.format('eval "$line"')})
    repo.write({"src/agent.sh": SOURCE.format("true")})
    before = the_users(project.folder)

    ran = project("run", "--agent", "mine.yaml@main,mine.yaml", *model.flags)
    assert {row["agent"]: row["result"] for row in ran.rows} == {"mine@main": "PASS", "mine": "FAIL"}
    assert the_users(project.folder) == before
    assert "eval" not in (project.folder / "out/agent.sh").read_text()
    assert leftovers_of(ran.pid) == []

    repo.git("checkout", "-q", "src")
    again = project("run", "--agent", "mine.yaml", *model.flags)
    assert (again.results, again.fresh) == ({"one": "PASS"}, [])
