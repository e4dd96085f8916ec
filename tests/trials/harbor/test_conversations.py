import pytest

from panebench.results.attempt import LastTurn
from panebench.sandbox.snippets import Snippet
from panebench.specs.harbor.reader import read_task
from panebench.trials.grade import grade_trial, list_findings
from panebench.trials.judging import Rewarded
from tests.harbor_folder import harbor_task, rewarding, stepped_task

FINAL = 'multi_step_reward_strategy = "final"'


@pytest.mark.parametrize(
    ("top", "rewards", "end", "expected"),
    [
        ("", [1, 1, 1], "", ("PASS", 1, None)),
        ("", [1, 0.5, 0], "", ("FAIL", 0.5, 2)),
        ("", [0, 2, 1], "", ("FAIL", 1, 1)),
        ("", [1, 0], "min_reward", ("FAIL", 0.5, 2)),
        ("", [1], "min_reward", ("FAIL", 1, 1)),
        ("", [1], "cap", ("TIMEOUT", 1 / 3, 1)),
        ("", [0, 1, 1], "cap", ("FAIL", 2 / 3, 1)),
        (FINAL, [0, 0, 1], "", ("PASS", 1, None)),
        (FINAL, [1, 1, 0], "", ("FAIL", 0, 3)),
        (FINAL, [1, 0.25], "min_reward", ("FAIL", 0.25, 2)),
        (FINAL, [1], "cap", ("TIMEOUT", 0, 1)),
    ],
)
def test_the_steps_rewards_make_the_grade(tmp_path, top, rewards, end, expected):
    task = read_task(stepped_task(tmp_path, [("true", "true")] * 3, top))
    checked = [Rewarded(Snippet("", ""), int(one != 1), "said", one, end != "min_reward") for one in rewards]
    findings = [found for n, one in enumerate(checked[:2]) for found in list_findings(task, {}, n, one)]
    turn = LastTurn(len(rewards) - 1, end == "cap", earned=sum(rewards[:2]), findings=tuple(findings))
    graded = grade_trial(task, {}, turn, checked[-1])
    assert (graded.result, graded.reward, graded.failed_step) == expected
    assert graded.score == graded.reward


@pytest.mark.slow(in_process=True)
def test_steps_are_one_conversation_and_changed_tests_regrade_it_as_a_live_run_grades_it(project, model):
    specs, failing = project.folder / "specs", ("true", rewarding("false"))
    looks = "echo $(find /tests /logs/verifier -type f) $(cat /set-up) > /seen"
    steps = [("touch /one", rewarding("[ -f /one ]")), (looks, rewarding("false"))]
    stepped_task(specs / "two", steps, files={"steps/s2/workdir/setup.sh": "ls /one > /set-up"})
    stepped_task(specs / "blocked", [failing, failing], files={"steps/s2/workdir/setup.sh": "exit 4"})
    stepped_task(specs / "rewardless", [failing, ("true", "exit 1")])
    harbor_task(specs / "single", files={"tests/test.sh": rewarding("false")})

    def graded(*flags):
        rows = project("run", *model.flags, *flags).rows
        fields = ("result", "reward", "failed_step", "verify_out")
        return {row["id"]: tuple(row[name] for name in fields) for row in rows}, [r["regraded"] for r in rows]

    assert graded()[0] == {
        "blocked": ("FAIL", 0, 1, "step 1 of 2: reward 0\nsetup.sh of step 2 failed: setup.sh exited with 4"),
        "rewardless": ("FAIL", 0, 1, "step 1 of 2: reward 0"),
        "single": ("FAIL", 0, None, "reward 0"),
        "two": ("FAIL", 0.5, 2, "step 2 of 2: reward 0"),
    }
    (specs / "two/steps/s2/tests/test.sh").write_text("cat /seen\n" + rewarding("[ -f /one ]"))
    (specs / "single/tests/test.sh").write_text(rewarding("[ -f /tmp/done ]"))
    asked, chosen = len(model.requests), ("single", "two")
    regraded, marks = graded(*chosen)
    assert (marks, len(model.requests)) == ([True, True], asked)
    assert regraded == {"single": ("PASS", 1, None, "reward 1"), "two": ("PASS", 1, None, "reward 1\n/one")}
    assert graded(*chosen, "-a") == (regraded, [False, False])

    (specs / "two/steps/s1/tests/test.sh").write_text(rewarding("true"))
    assert "1 of 1 trial would run." in project("run", *model.flags, "two", "--dry-run").out
