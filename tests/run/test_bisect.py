import shlex
from types import SimpleNamespace

import pytest

from panebench.decide.settings import DecideSettings
from panebench.errors import RigError, UsageError
from panebench.host.git import Commit
from panebench.results.record import Row
from panebench.run.bisect import find_candidates
from panebench.run.search import Search
from tests.analysis.records import RESULTS
from tests.project import task
from tests.repository import Repository
from tests.run.simulation import bisect_once, finish_search
from tests.small_agent import install, writes_it_as_text

PROFILE = """
command: python3 -IS /opt/mine/agent.py {{model}} {{url}}
build: test ! -e src/broken && mkdir -p out && cp src/* out/
harness: src
mount: out:/opt/mine
env: {RESCUE: "1"}
idle: {match: '^task>$', last: 1}
done: '^closing: '
"""


@pytest.mark.slow(in_process=True)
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


def project_with_a_drop(project, before):
    """Commit eight versions of an agent, of which the last three fail. Return the first of those."""
    install(project.folder)
    project.spec(task())
    hashes = Repository(project.folder).commit_versions("small/system.txt", 8)
    project.outcomes = lambda trial: {
        "result": "FAIL" if any(one.startswith(trial.side.name) for one in hashes[5:]) else before
    }
    return hashes[5]


def test_at_its_limit_it_gives_the_command_that_leads_to_the_commit(project, model):
    culprit = project_with_a_drop(project, "PASS")
    ran = project("bisect", "v0..v7", "--agent", "small/mine.yaml", *model.flags, "--max-trials", 4)
    outputs = []
    while ran.code == 1 and len(outputs) < 6:
        outputs.append(ran.out)
        purpose, _, command = ran.out.splitlines()[-1].partition(": ")
        assert purpose == "Next, go on from here"
        ran = project(*shlex.split(command)[1:])
    assert "not proven worse" in outputs[0] and "The likeliest is" in outputs[-1]
    assert (ran.code, ran.out.splitlines()[-1]) == (0, culprit)


def test_it_suggests_no_more_trials_if_none_passes(project, model):
    project_with_a_drop(project, "FAIL")
    ran = project("bisect", "v0..v7", "--agent", "small/mine.yaml", *model.flags, "--max-trials", 4)
    assert (ran.code, "Next," in ran.out) == (1, False)


def search_of(letters, outage_from=10**6, **settings):
    """Search candidates that each always give the result of their letter. X does not build."""
    probes = []

    def row_for(probe):
        assert probe not in probes
        probes.append(probe)
        return Row(id="t", result=RESULTS["E" if len(probes) > outage_from else letters[probe.candidate]])

    state = Search([*map(str, range(len(letters)))], ["t"], DecideSettings(**settings))
    return state, lambda: finish_search(state, row_for, lambda at: letters[at] == "X")


@pytest.mark.parametrize(
    ("letters", "gap", "skips"),
    [("PF", (0, 1), []), ("PPPPPFFF", (4, 5), []), ("PPXXFF", (1, 4), [2, 3]), ("PPPEFFF", (2, 4), [3])],
)
def test_it_finds_the_drop_or_the_range_that_holds_it(letters, gap, skips):
    search, run = search_of(letters)
    assert (run()[:2], sorted(search.skipped)) == (gap, skips)


@pytest.mark.parametrize("letters", ["PFP", "FFP"])
def test_ends_of_which_the_bad_one_is_no_worse_blame_none(letters):
    assert search_of(letters)[1]() is None


@pytest.mark.parametrize("outage_from", [3, 15])
def test_an_outage_blames_and_skips_no_commit(outage_from):
    search, run = search_of("PPPPPPPPFFFFFFFF", outage_from)
    with pytest.raises(RigError, match="no commit is blamed"):
        run()
    assert search.skipped == {}


@pytest.mark.parametrize(
    ("tasks", "gap", "left_out"),
    [
        ({"t": "PPPPPPFF", "u": "SSSFFFFF", "v": "SSSFFFFF"}, (5, 6), {"u", "v"}),
        ({"t": "PPPPPSFF"}, (4, 6), set()),
    ],
)
def test_commits_are_weighed_on_the_same_tasks(tasks, gap, left_out):
    def row_for(probe):
        return Row(id=probe.task, result=RESULTS[tasks[probe.task][probe.candidate]])

    for seed in range(10):
        search = Search(list("01234567"), list(tasks), DecideSettings(seed=seed))
        assert (finish_search(search, row_for)[:2], search.left_out.keys()) == (gap, left_out)


def test_it_ends_at_once_when_no_task_is_left():
    with pytest.raises(RigError, match="every task is SKIP"):
        search_of("SPF")[1]()


def test_it_stops_at_max_trials():
    search, run = search_of("PPPPPPPPFFFFFFFF", max_trials=16)
    assert (run(), len(search.rows)) == (None, 16)


def test_it_is_right_despite_noise():
    assert sum(bisect_once(seed, 16, lambda _: False)[0] for seed in range(40)) >= 38


def test_equal_keys_are_one_candidate_and_what_was_undone_is_none():
    def load(commit):
        if commit.subject == "?":
            raise UsageError("no profile")
        hashes = {"profile_hash": "", "approval_hash": "", "files_hash": commit.subject}
        return SimpleNamespace(doubt="", profile=SimpleNamespace(portable=""), **hashes)

    found = find_candidates([Commit(str(at), files) for at, files in enumerate("aabcb?d")], load)
    assert [(one.first.hash, one.last.hash, one.load_error) for one in found] == [
        ("0", "1", ""),
        ("2", "4", ""),
        ("5", "5", "no profile"),
        ("6", "6", ""),
    ]
