"""The time from the first prompt to the first model call is the agent's start-up."""

import pytest

from tests.project import task
from tests.small_agent import install

pytestmark = pytest.mark.rig


@pytest.fixture
def run_with(project, model):
    """Runs the small agent, which does `first` once it has the prompt."""

    def run_with(first, fields=""):
        install(project.folder)
        agent, profile = project.folder / "small/agent.py", project.folder / "small/mine.yaml"
        agent.write_text(agent.read_text().replace("    while command", f"    {first}\n    while command"))
        profile.write_text(profile.read_text() + "env: {URL: '{{url}}'}\n" + fields)
        project.spec(task(timeout=6))
        return project("run", "--agent", profile, *model.flags).rows[0]

    return run_with


def test_an_agent_that_loads_for_longer_than_its_limit_still_gets_all_of_its_time(run_with):
    row = run_with("print('loading', flush=True); os.system('sleep 8')")
    assert row["result"] == "PASS"
    assert row["secs"] < 6


def test_late_work_with_no_model_call_earns_nothing(run_with):
    row = run_with("print('loading', flush=True); os.system('sleep 8; touch one.txt'); continue")
    assert (row["result"], row["secs"]) == ("TIMEOUT", 6)


def test_only_as_much_as_engage_counts_as_start_up(run_with):
    row = run_with("print('working', flush=True); os.system('sleep 5')", "engage: 2\n")
    assert row["secs"] >= 3
