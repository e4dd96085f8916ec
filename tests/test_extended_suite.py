from collections import Counter
from itertools import chain

import pytest

from panebench.audit.phases import Attempt, Conversation
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.suite import load_suite
from panebench.trials import preparation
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
        assert not task.net and not task.skip_reason(attached=True), task.id
        assert task.values(1) != task.values(2), task.id
        assert "{{" not in task.prompt_for(1), task.id
        assert task.wipe and task.solution and len(task.cheats) >= 2, task.id


def test_no_task_shares_an_id_or_a_wiped_path_with_another_of_any_suite():
    folders = [CHECKOUT / "specs", FOLDER, CHECKOUT / "specs/conversation"]
    tasks = load_suite(folders).tasks  # refuses an id that comes twice
    wiped = Counter(path for task in tasks for path in task.wipe)
    assert {wiped[path] for task in tasks if task.category in TOPICS for path in task.wipe} == {1}


@pytest.mark.rig
@pytest.mark.parametrize("topic", TOPICS)
def test_each_task_fails_untouched_passes_when_solved_and_leaves_nothing_after_wipe(
    suite, shared_container, topic
):
    for task in (task for task in suite.tasks if task.category == topic):
        idle, solved = (
            Conversation(task, Attempt("action", text, task.values(1))) for text in ("", task.solution)
        )
        before, after = (preparation.snippet(task, "listing", "ls -A . /tmp", {}) for _ in range(2))
        outcomes = shared_container.run([before, *chain(*idle.phases)])
        (untouched,) = idle.read(outcomes)["verify"]
        # diff exits 2 for a missing file.
        assert untouched.status in (1, 2) and untouched.output.strip(), task.id
        outcomes += shared_container.run([*chain(*solved.phases), preparation.wipe([task]), after])
        grades = solved.read(outcomes)
        assert grades["act"][-1].ok and grades["verify"][-1].ok, (task.id, outcomes[-1].explain())
        assert outcomes[-1].output == outcomes[0].output, task.id
