from types import SimpleNamespace

import pytest

from panebench.trials.launched_session import LaunchedSession


@pytest.mark.parametrize(("before", "after", "leaves"), [([1], [1], False), ([], [], True), ([1], [], True)])
def test_a_set_up_counts_as_leaving_a_process_if_the_container_does_not_answer(before, after, leaves):
    processes = SimpleNamespace(list=iter([before, after]).__next__)
    session = SimpleNamespace(container=SimpleNamespace(processes=processes), set_up=lambda: None)
    assert LaunchedSession.set_up_leaves_a_process(session) is leaves
