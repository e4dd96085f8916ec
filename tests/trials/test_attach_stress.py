import pytest

from tests.hack_house.house import House, hurried
from tests.hack_house.random_tasks import WAITS, draw_tasks


@pytest.mark.rig
def test_with_random_misbehaviour_each_prompt_arrives_once_and_gets_the_right_grade(project, container):
    with House(container.name) as house:
        drawn = draw_tasks(house, 12, seed=3)
        project.spec(*(task for task, _ in drawn))
        ran = project("run", *house.flags, *hurried(project, **WAITS))
        assert ran.results == {task["id"]: result for task, result in drawn}
        assert house.received == [task["prompt"].replace("\n", " ") for task, _ in drawn]
