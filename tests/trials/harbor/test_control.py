from types import SimpleNamespace

import pytest

from panebench.errors import TaskError
from panebench.sandbox.images import DEFAULT_IMAGE, image_id
from panebench.specs.harbor.reader import read_task
from panebench.trials.environment import Controls
from panebench.trials.harbor.verifier import find_network_error
from tests.harbor_folder import harbor_task, rewarding

PUBLIC = 'network_mode = "public"'
DOWN = "echo 'curl: (6) Could not resolve host: example.invalid'\n" + rewarding("false")


@pytest.mark.parametrize(
    ("script", "downloads"),
    [
        ("apt-get install -y curl", True),
        ("curl -LsSf https://example.invalid/install.sh | sh", True),
        ("if uvx pytest; then :; fi", True),
        ("# pip install pytest\ncurl http://localhost:80/\nnpm test", False),
    ],
)
def test_a_script_that_downloads_is_known(tmp_path, script, downloads):
    assert read_task(harbor_task(tmp_path, files={"tests/test.sh": script})).downloads is downloads


def test_a_server_of_the_agents_that_is_down_is_no_failed_download():
    assert not find_network_error("curl: (7) Failed to connect to localhost port 80\nConnection refused")
    assert (
        find_network_error("ok\nErr:1 Temporary failure resolving 'a'\nok")
        == "Err:1 Temporary failure resolving 'a'"
    )


@pytest.mark.slow(in_process=True)
def test_a_zero_is_a_fail_only_where_the_tests_are_shown_to_work(project, model):
    specs = project.folder / "specs"
    harbor_task(specs / "down", PUBLIC, {"tests/test.sh": rewarding("false")})
    harbor_task(specs / "unsolved", "", {"tests/test.sh": f": uvx\n{DOWN}", "solution/solve.sh": None})
    part = DOWN.replace("echo 0", "echo 0.5")
    harbor_task(specs / "with-a-part", PUBLIC, {"tests/test.sh": part})
    harbor_task(specs / "idle", PUBLIC, {"instruction.md": "true"})
    once = f": uvx; if [ -f /tmp/blip ] && rm /tmp/blip; then {DOWN}else {rewarding('true')}fi"
    harbor_task(specs / "blip", PUBLIC, {"instruction.md": "touch /tmp/blip", "tests/test.sh": once})
    ran = project("run", *model.flags)
    errors = dict.fromkeys(("down", "unsolved", "with-a-part"), "ERROR")
    assert ran.results == {"blip": "PASS", "idle": "FAIL", **errors}
    assert "solution does not pass here" in ran.rows[1]["reason"]
    assert "Could not resolve host" in ran.rows[3]["reason"]
    assert len(model.requests) == 4
    assert ran.code == 2

    (specs / "unsolved/solution").mkdir()
    (specs / "unsolved/solution/solve.sh").write_text("true")
    ran = project("run", "--model", "oracle", "down", "unsolved")
    assert ran.results == {"down": "FAIL", "unsolved": "ERROR"}


def test_a_control_after_the_trial_is_a_new_one_and_its_failure_stops_the_next_trial(tmp_path, engine):
    def trial(folder, condition):
        task = read_task(
            harbor_task(tmp_path / folder / "t", PUBLIC, {"tests/test.sh": rewarding(condition)})
        )
        model = SimpleNamespace(is_oracle=False)
        return SimpleNamespace(task=task, image=image_id(DEFAULT_IMAGE), timeout=60, model=model)

    controls, up, down = Controls(), trial("up", "true"), trial("down", "false")
    controls.before(up)
    controls.before(down)
    with pytest.raises(TaskError, match="its reward does not count"):
        controls.after(down)
    with pytest.raises(TaskError, match="no model was asked"):
        controls.before(up)
