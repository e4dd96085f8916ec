import os
import signal

import pytest

from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from tests.private_images import private_storage
from tests.project import Project
from tests.scripted_model import ScriptedModel

# Under nohup our runs would inherit an ignored SIGHUP, and rightly go on ignoring it.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# A test that hides podman would else turn to the machine's own Docker daemon.
os.environ["DOCKER_HOST"] = "unix:///nonexistent/panebench-tests.sock"
os.environ.pop("DOCKER_CONTEXT", None)
for size in ("COLUMNS", "LINES"):  # readline sets them for xdist's workers, and they would override a pane's
    os.environ.pop(size, None)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def container():
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        yield container


@pytest.fixture
def storage(project):
    """The project's commands get an engine with no image in it."""
    with private_storage() as storage:
        project.env |= storage.env
        yield storage
