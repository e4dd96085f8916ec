from collections import Counter

import pytest

from panebench.audit.shared_shell import shared_shell_container
from panebench.sandbox.container import Sandbox
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.specs.suite import load_suite
from panebench.trials.preparation import wipe_snippet
from tests.audit.attempts import attempt
from tests.project import CHECKOUT

FOLDER = CHECKOUT / "specs/extended"
TOPICS = ["archives", "bugs", "data", "history", "pipelines", "processes", "recovery", "restraint", "sqlite"]


@pytest.fixture(scope="module")
def suite():
    return load_suite([FOLDER])


@pytest.fixture(scope="module")
def shared_container():
    with shared_shell_container(Sandbox(DEFAULT_IMAGE)) as container:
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


@pytest.mark.slow
@pytest.mark.parametrize("topic", TOPICS)
def test_each_task_fails_untouched_passes_when_solved_and_leaves_nothing_after_wipe(
    suite, shared_container, topic
):
    for task in (task for task in suite.tasks if task.category == topic):
        listing = Snippet("listing", "ls -A . /tmp", workdir=task.workdir)
        (before,) = shared_container.run([listing])
        _, untouched = attempt(shared_container, task, "")
        # diff exits 2 for a missing file.
        assert untouched.status in (1, 2) and untouched.output.strip(), task.id
        action, solved = attempt(shared_container, task, task.solution)
        assert action.ok and solved.ok, (task.id, action.explain(), solved.explain())
        _, after = shared_container.run([wipe_snippet([task]), listing])
        assert after.output == before.output, task.id
