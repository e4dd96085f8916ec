from collections import Counter
from dataclasses import replace

import pytest

from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.suite import load_suite
from panebench.trials import steps
from tests.project import CHECKOUT

FOLDER = CHECKOUT / "specs/extended"
TOPICS = ["archives", "bugs", "data", "history", "pipelines", "processes", "recovery", "restraint", "sqlite"]


@pytest.fixture(scope="module")
def suite():
    return load_suite([FOLDER])


@pytest.fixture(scope="module")
def shared_container():
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        yield container


def test_it_loads_without_warnings_and_has_sixteen_tasks_a_tier(suite):
    assert suite.warnings == ()
    assert Counter(task.tier for task in suite.tasks) == {"easy": 16, "medium": 16, "hard": 16}


def test_each_topic_has_a_file_that_points_to_the_schema_and_spans_the_tiers(suite):
    assert sorted(path.stem for path in FOLDER.glob("*.yaml")) == TOPICS
    for topic in TOPICS:
        text = (FOLDER / f"{topic}.yaml").read_text()
        assert text.startswith("# yaml-language-server: $schema=../spec.schema.json\n")
        assert {task.tier for task in suite.tasks if task.category == topic} == {"easy", "medium", "hard"}


def test_each_task_is_offline_varies_and_has_a_solution_and_cheats(suite):
    for task in suite.tasks:
        assert not task.net and not task.image, task.id
        assert task.values(1) != task.values(2), task.id
        assert "{{" not in task.prompt_for(1), task.id
        assert task.wipe and task.solution and len(task.cheats) >= 2, task.id


def test_no_task_shares_an_id_or_a_wiped_path_with_another_or_with_the_core_suite():
    tasks = load_suite([CHECKOUT / "specs", FOLDER]).tasks  # refuses an id that comes twice
    wiped = Counter(path for task in tasks for path in task.wipe)
    assert {wiped[path] for task in tasks if task.category in TOPICS for path in task.wipe} == {1}


@pytest.mark.rig
@pytest.mark.parametrize("topic", TOPICS)
def test_each_task_fails_untouched_passes_when_solved_and_leaves_nothing_after_wipe(
    suite, shared_container, topic
):
    for task in (task for task in suite.tasks if task.category == topic):
        values = task.values(1)
        (verify,) = steps.verification(task, values)
        snippets = [
            steps.snippet(task, "listing", "ls -A . /tmp", {}),
            *steps.preparation(task, values, [task], offline=True),
            replace(verify, name="untouched", may_fail=True),
            steps.snippet(task, "solution", task.solution, values),
            verify,
            steps.wipe([task]),
            steps.snippet(task, "listing", "ls -A . /tmp", {}),
        ]
        outcomes = shared_container.run(snippets)
        failed = [outcome for outcome in outcomes if not outcome.ok]
        assert [outcome.snippet.name for outcome in failed] == ["untouched"], (
            task.id,
            outcomes[-1].explain(),
        )
        assert failed[0].status == 1 and failed[0].output.strip(), task.id
        assert outcomes[-1].output == outcomes[0].output, task.id
