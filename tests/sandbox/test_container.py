import pytest

from panebench.sandbox.container import remove
from panebench.sandbox.snippets import NotStarted


@pytest.mark.parametrize(("failures", "is_blamed"), [(1, False), (2, False), (3, True)])
def test_an_engine_that_fails_for_a_moment_is_not_taken_for_a_wrecked_container(
    container, monkeypatch, failures, is_blamed
):
    run, left = container.run, list(range(failures))

    def failing_run(snippets):
        if left:
            left.pop()
            raise NotStarted("the engine failed")
        return run(snippets)

    monkeypatch.setattr(container, "run", failing_run)
    assert container.is_broken_from_inside(NotStarted("the engine failed")) == is_blamed


def test_a_container_that_is_removed_while_we_test_it_is_not_blamed(container, monkeypatch):
    run = container.run
    monkeypatch.setattr(container, "run", lambda snippets: remove([container.name]) or run(snippets))
    assert not container.is_broken_from_inside(NotStarted("the engine failed"))
