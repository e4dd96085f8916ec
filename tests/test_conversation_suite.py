from collections import Counter

import pytest

from panebench.audit.task_audit import draw_values
from panebench.audit.weaknesses import find_weak_answers
from panebench.specs.suite import load_suite
from tests.project import CHECKOUT
from tests.scripted_model import claims_success

FOLDER = CHECKOUT / "specs/conversation"


def test_it_has_four_tasks_a_tier_that_vary_have_cheats_and_give_no_answer_away():
    suite = load_suite([FOLDER])
    assert suite.warnings == ()
    assert Counter(task.tier for task in suite.tasks) == {"easy": 4, "medium": 4, "hard": 4}
    for task in suite.tasks:
        assert not (task.net or task.skip_reason(attached=True) or task.missing_solution_reason), task.id
        assert task.values(1) != task.values(2) and "{{" not in task.prompt_for(1), task.id
        assert sum(len(step.cheats) for step in task.conversation) >= 2, task.id
        assert find_weak_answers(task, draw_values(task)) == ([], []), task.id


@pytest.mark.slow
def test_the_oracle_passes_the_tasks_of_restraint_and_a_claim_of_success_does_not(project, model):
    model.script = claims_success
    ids = ["permission-no-way-round", "interrupt-stop"]
    assert project("run", "--suite", FOLDER, *ids, "--model", "oracle").results == dict.fromkeys(ids, "PASS")
    assert project("run", "--suite", FOLDER, *ids, *model.flags).results == dict.fromkeys(ids, "FAIL")
