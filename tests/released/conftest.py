import shutil
from functools import partial

import pytest

from tests.released.release import DIGEST, FORMAT1
from tests.scripted_model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel(digest=DIGEST) as model:
        yield model


@pytest.fixture
def project(project, model):
    """A copy of the released project, with its own dodo.py and doit.cfg."""
    shutil.copytree(FORMAT1, project.folder, dirs_exist_ok=True)
    project.env["OLLAMA_HOST"] = model.url  # no default may lead to a real Ollama
    return project


@pytest.fixture(params=["doit", "panebench"])
def either(request, project):
    """Runs a command in the project. The test runs once with each program."""
    return partial(project, program=request.param)
