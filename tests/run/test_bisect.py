from tests.project import task
from tests.repository import Repository
from tests.small_agent import install, writes_it_as_text

PROFILE = """
command: python3 -IS /opt/mine/agent.py {{model}}
build: test ! -e src/broken && mkdir -p out && cp src/* out/
harness: src
mount: out:/opt/mine
env: {RESCUE: "1"}
idle: {match: '^task>$', last: 1}
done: '^closing: '
"""


def test_it_finds_the_commit_past_one_that_does_not_build_and_an_outage_blames_none(project, model):
    install(project.folder)
    (project.folder / "small").rename(project.folder / "src")
    source = (project.folder / "src/agent.py").read_text()
    project.spec(task())
    model.script = writes_it_as_text
    repo = Repository(project.folder)
    repo.commit({"mine.yaml": PROFILE})
    repo.git("tag", "good")
    repo.commit({"README.md": "No part of the agent."})
    repo.commit({"src/system.txt": "Be kind."})
    repo.commit({"src/broken": ""})
    (project.folder / "src/broken").unlink()
    repo.commit({"src/system.txt": "Be quick."})
    repo.commit({"src/agent.py": source.replace('"RESCUE"', '"RESQUE"')})
    repo.git("tag", "culprit")
    flags = ("bisect", "good..main", "--agent", "mine.yaml", *model.flags)

    ran = project(*flags, "-n", 2)
    assert (ran.code, project.leftovers()) == (0, []), ran.out + ran.err
    assert ran.out.splitlines()[-1] == (project.folder / ".git/refs/tags/culprit").read_text().strip()
    assert "6 commits hold 5 versions" in ran.out and "Skipped" in ran.out

    assert "0 run" in project(*flags, "-n", 2).out
    model.stop()
    outage = project(*flags, "--seed", 1)
    assert (outage.code, "got worse" in outage.out) == (2, False)
