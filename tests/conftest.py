import gc
import os
import signal
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from panebench.host import ownership
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from tests.fake_engine import FakeEngine
from tests.in_process import InProcessProject
from tests.private_images import private_storage
from tests.project import Project, scratch_folder
from tests.quick_guard import forbidding_slow_programs
from tests.scripted_model import ScriptedModel

# Under nohup our runs would inherit an ignored SIGHUP, and rightly go on ignoring it.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# A test that hides podman would else turn to the machine's own Docker daemon.
os.environ["DOCKER_HOST"] = "unix:///nonexistent/panebench-tests.sock"
os.environ.pop("DOCKER_CONTEXT", None)
for size in ("COLUMNS", "LINES"):  # readline sets them for xdist's workers, and they would override a pane's
    os.environ.pop(size, None)

# Every run of a property test tries the same examples, however busy the machine is.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def is_slow(test):
    return bool(test.get_closest_marker("slow"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Hold a quick test and its fixtures to the rule for quick tests."""
    with nullcontext() if is_slow(item) else forbidding_slow_programs():
        return (yield)


pytest_runtest_call = pytest_runtest_setup


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from what the tests import, or it takes a twentieth of their time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    """A quick test's folder is in memory, and goes when it ends.

    A checkout of a revision links to all that lies beside the folders above it, which in /tmp can be much.
    """
    if is_slow(request.node):
        yield tmp_path_factory.mktemp("slow")
        return
    folder = Path(tempfile.mkdtemp(prefix="panebench-test-", dir=scratch_folder()))
    (folder / "test").mkdir()
    yield folder / "test"
    ownership.remove_tree(folder)


@pytest.fixture
def project(request, tmp_path):
    """A project whose commands are new processes in a slow test, and run in this process in any other.

    A test that is slow only because it needs many containers, and no real one, is `slow(in_process=True)`.
    """
    slow = request.node.get_closest_marker("slow")
    kind = Project if slow and not slow.kwargs.get("in_process") else InProcessProject
    project = kind(tmp_path / "project")
    yield project
    project.close()


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def fake_engine():
    """Stands in for podman, for a quick test that calls the code under a command."""
    with closing(FakeEngine()) as engine, engine.in_place_of_podman():
        yield engine


@pytest.fixture
def container(request):
    """A real container in a slow test, and one of the fake engine in any other."""
    if not is_slow(request.node):
        request.getfixturevalue("fake_engine")
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        yield container


@pytest.fixture
def storage(project):
    """The project's commands get an engine with no image in it."""
    with private_storage() as storage:
        project.env |= storage.env
        yield storage
