import pytest
from pydantic import ValidationError

from panebench.specs.task import Task


def task(**fields):
    return Task(id="a", prompt="p", verify="test -f x", **fields)


def test_an_incidental_path_may_lie_outside_the_working_directory():
    assert task(incidental=["./log/", "//tmp//a/../server.log"]).incidental == ("log", "/tmp/server.log")


@pytest.mark.parametrize("path", ["/", "/tmp/..", "/tmp/*.log", "../x"])
def test_an_incidental_path_must_name_one_place(path):
    with pytest.raises(ValidationError, match="incidental"):
        task(incidental=path)
