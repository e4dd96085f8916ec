"""An agent that runs tests, in a replay and in shared replies."""

from tests.project import task
from tests.small_agent import BOTH, install

# It prints what unittest does, with another duration each time.
UNITTEST = r"printf '.\n%s\nRan 1 test in 0.%ss\n\n{}\n' {} $(date +%N | cut -c 4-6)"


def running_tests(project, verdict):
    project.spec(task(files={"t.sh": UNITTEST.format(verdict, "-" * 70)}, prompt="sh t.sh", verify="true"))


def test_its_replay_goes_as_recorded_until_a_result_differs(project, model):
    running_tests(project, "OK")
    project("run", *model.flags, "--out", "recorded.json")
    assert "Ran 1 test in" in model.requests[-1]["messages"][-1]["content"]
    same = project("run", "--replay", "recorded.json")
    assert (same.code, "1 of 1 trial went as recorded" in same.out) == (0, True)
    running_tests(project, "FAILED (failures=1)")
    other = project("run", "--replay", "recorded.json")
    assert (other.code, "request 2 differs" in other.rows[0]["reason"]) == (1, True)


def test_it_keeps_sharing_replies_after_the_test_run(project, model):
    install(project.folder)
    running_tests(project, "OK")
    ran = project("run", *BOTH, *model.flags, "--decide", "--max-trials", 2)
    (borrowed,) = [row["borrowed"] for row in ran.rows if row.get("borrowed")]
    assert (borrowed["calls"], len(model.requests)) == (2, 2)
