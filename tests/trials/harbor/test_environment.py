"""Tests that give no reward, and steps that cannot be set up: the agent's failure, or an ERROR?"""

from types import SimpleNamespace

import pytest

from panebench.errors import TaskError
from panebench.plan.images import context_tag
from panebench.sandbox import cli
from panebench.sandbox.container import fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE, image_id
from panebench.sandbox.snippets import Snippet
from panebench.setup.images import build_context
from panebench.specs.harbor.reader import read_task
from panebench.trials.environment import Controls
from panebench.trials.harbor.environment import HarborEnvironment
from panebench.trials.preparation import StepSetupError
from tests.harbor_folder import harbor_task, rewarding, stepped_task, with_top

pytestmark = pytest.mark.usefixtures("engine")

SLOW = pytest.mark.slow

RUNS_THE_WORK = "set -e; [ ! -f /tmp/work ] || . /tmp/work\n" + rewarding("[ -f /tmp/done ]")
NO_HOST = "echo 'curl: (6) Could not resolve host: example.invalid'"
PUBLIC = 'network_mode = "public"\n'


def read(folder):
    task = read_task(folder)
    image = image_id(DEFAULT_IMAGE)
    return task.with_verifier_image_ids([image] * len(task.verifier_images))


def verified(folder, *work):
    """The last step's outcome, after an agent has left these scripts for the tests to run, one a step."""
    environment = HarborEnvironment(read(folder), image_id(DEFAULT_IMAGE), oracle=False)
    with fresh_container(environment.sandbox) as container:
        assert environment.prepare(container).ok
        for number, script in enumerate(work):
            if number:
                environment.begin(container, number)
            container.run([Snippet("work", f"cat > /tmp/work <<'END'\n{script}\nEND")])
            outcome = environment.verify(container, number)
    return outcome


@pytest.mark.parametrize(
    ("config", "work", "cause"),
    [
        pytest.param(
            "[verifier]\ntimeout_sec = 2",
            "echo 1 > /logs/verifier/reward.txt; sleep 999",
            "test.sh did not finish in 2 s",
            marks=SLOW,
        ),
        ("", "exit 1", "test.sh left no reward"),
        pytest.param("", "kill -9 -1", "the container was wrecked while test.sh ran", marks=SLOW),
        ("", "yes | head -c 9000000 > /logs/verifier/reward.json", "/logs/verifier/reward.json is not JSON"),
    ],
)
def test_work_that_keeps_the_tests_from_a_reward_scores_0(tmp_path, config, work, cause):
    outcome = verified(harbor_task(tmp_path, config, {"tests/test.sh": RUNS_THE_WORK}), work)
    assert (outcome.ok, outcome.reward, outcome.goes_on) == (False, 0, False)
    assert outcome.output.startswith(cause)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        pytest.param({"tests/test.sh": "kill -9 -1"}, "wrecked(?s:.*)own solution does not pass", marks=SLOW),
        ({"tests/test.sh": RUNS_THE_WORK, "solution/solve.sh": "true"}, "own solution does not pass"),
        ({"tests/test.sh": "exit 1", "solution/solve.sh": None}, "no reward with no agent at work either"),
    ],
)
def test_no_reward_is_an_error_where_the_control_fares_no_better(tmp_path, files, why):
    with pytest.raises(TaskError, match=why):
        verified(harbor_task(tmp_path, files=files), "exit 1")


@pytest.mark.slow
def test_tests_that_never_finish_are_an_error(tmp_path):
    with pytest.raises(TaskError, match=r"did not finish in 0\.2 s(?s:.*)own solution does not pass"):
        verified(harbor_task(tmp_path, "[verifier]\ntimeout_sec = 0.2", {"tests/test.sh": "sleep 999"}), "")


def test_with_no_solution_an_untouched_container_shows_that_the_tests_work(tmp_path):
    folder = harbor_task(tmp_path, files={"tests/test.sh": RUNS_THE_WORK, "solution/solve.sh": None})
    assert verified(folder, "exit 1").reward == 0


@pytest.mark.parametrize("work", ["exit 1", pytest.param("kill -9 -1", marks=SLOW)])
def test_work_that_crashes_a_separate_verifier_scores_0(tmp_path, work):
    harbor_task(tmp_path, '[verifier]\nenvironment_mode = "separate"', {"tests/test.sh": RUNS_THE_WORK})
    outcome = verified(with_top(tmp_path, 'artifacts = ["/tmp/work", "/tmp/done"]'), work)
    assert (outcome.ok, outcome.reward) == (False, 0)


def test_a_step_is_judged_by_the_solution_up_to_that_step(tmp_path):
    steps = [("true", rewarding("true")), ("touch /tmp/done", RUNS_THE_WORK), ("true", "exit 1")]
    stepped_task(tmp_path, steps, files={"steps/s3/solution/solve.sh": None})
    assert verified(tmp_path, "", "exit 1").reward == 0


@pytest.mark.parametrize(("set_up", "kind"), [("[ ! -f /tmp/work ]", StepSetupError), ("exit 4", TaskError)])
def test_a_later_set_up_that_fails_is_the_agents_doing_if_it_works_after_the_solution(tmp_path, set_up, kind):
    stepped_task(tmp_path, [("true", rewarding("true"))] * 2, files={"steps/s2/workdir/setup.sh": set_up})
    with pytest.raises(TaskError, match=r"setup\.sh of step 2 failed") as caught:
        verified(tmp_path, "", "")
    assert caught.type is kind


@pytest.mark.parametrize(
    ("head", "work"),
    [
        ("", f"if [ -f /tmp/tried ]; then touch /tmp/done; else touch /tmp/tried; {NO_HOST}; fi"),
        (": uvx\n", f"{NO_HOST}; if [ -f /tmp/tried ]; then touch /tmp/done; fi; touch /tmp/tried"),
    ],
)
def test_work_that_prints_a_failed_download_earns_nothing_from_a_second_try(tmp_path, head, work):
    assert verified(harbor_task(tmp_path, PUBLIC, {"tests/test.sh": head + RUNS_THE_WORK}), work).reward == 0


def test_tests_that_die_of_a_failed_download_are_run_once_more(tmp_path):
    once = f": uvx; [ -f /tmp/tried ] || {{ touch /tmp/tried; {NO_HOST}; exit 6; }}\n"
    assert verified(
        harbor_task(tmp_path, PUBLIC, {"tests/test.sh": once + RUNS_THE_WORK}), "touch /tmp/done"
    ).ok


def test_with_no_network_a_failed_download_is_an_error_only_if_the_solution_meets_it_too(tmp_path):
    own = harbor_task(tmp_path / "own", files={"tests/test.sh": RUNS_THE_WORK})
    assert verified(own, NO_HOST).reward == 0
    files = {"tests/test.sh": ". /tests/fetch.sh\n" + rewarding("false"), "tests/fetch.sh": NO_HOST}
    with pytest.raises(TaskError, match=r"after the task's own solution, test\.sh cannot download"):
        verified(harbor_task(tmp_path / "tests", files=files), "")


@pytest.mark.slow
def test_tests_that_lie_in_an_image_get_a_control_before_a_model_is_asked(tmp_path):
    files = {
        "tests/Dockerfile": f"FROM {DEFAULT_IMAGE}\nCOPY test.sh /tests/ \n# {tmp_path}",
        "tests/test.sh": f"{NO_HOST}\n" + rewarding("false"),
    }
    task = read_task(harbor_task(tmp_path, '[verifier]\nenvironment_mode = "separate"', files))
    (verifier,) = task.verifiers
    build_context(verifier.separate.context)
    built = context_tag(verifier.separate.context, image_id)
    task = task.with_verifier_image_ids([image_id(built)])
    model = SimpleNamespace(is_oracle=False)
    try:
        with pytest.raises(TaskError, match=r"no model was asked.*cannot download"):
            Controls().before(
                SimpleNamespace(task=task, image=image_id(DEFAULT_IMAGE), timeout=60, model=model)
            )
    finally:
        cli.call("rmi", built)


def test_a_run_and_a_regrade_both_keep_such_a_trial_as_a_fail(project, model):
    files = {"instruction.md": "echo exit 1 > /tmp/work", "tests/test.sh": RUNS_THE_WORK}
    folder = harbor_task(project.folder / "specs/crash", files=files)
    for is_regraded in (False, True):
        (row,) = project("run", *model.flags).rows
        assert (row["result"], row["reward"], row["regraded"]) == ("FAIL", 0, is_regraded)
        (folder / "tests/test.sh").write_text(f"echo edited\n{RUNS_THE_WORK}")
