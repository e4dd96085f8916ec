import pytest

from tests.project import task
from tests.small_agent import install

pytestmark = pytest.mark.slow
# The agent runs what follows "first:" in its prompt before it asks its model. After "only:" it never asks.
BEFORE_THE_MODEL = """
    word, _, rest = task.partition(":")
    if word in ("first", "only"):
        print("loading", flush=True)
        os.system(rest)
        messages[1]["content"] = "touch one.txt"
    if word == "refused":
        with socket.socket() as gateway:
            gateway.connect(address)
            gateway.sendall(b"POST /v1/conversations HTTP/1.0\\r\\nContent-Length: 2\\r\\n\\r\\n{}")
            print(gateway.recv(12))
    if word in ("only", "refused"):
        return "no call was made"
    while command"""


@pytest.fixture
def run(project, model):
    def run(*tasks, fields=""):
        install(project.folder)
        agent, profile = project.folder / "small/agent.py", project.folder / "small/mine.yaml"
        agent.write_text(agent.read_text().replace("\n    while command", BEFORE_THE_MODEL))
        profile.write_text(profile.read_text() + "env: {URL: '{{url}}'}\n" + fields)
        project.spec(*tasks)
        return project("run", "--agent", profile, *model.flags, "-n", 3).rows

    return run


def test_the_time_before_the_first_model_call_is_start_up_and_work_in_it_earns_nothing(run):
    loads, late = run(
        task("loads", prompt="first: sleep 4", timeout=3, verify="test -f one.txt"),
        task("late", prompt="only: sleep 4; touch one.txt", timeout=3, verify="test -f one.txt"),
    )
    assert loads["result"] == "PASS"
    assert loads["secs"] < 3
    assert (late["result"], late["secs"]) == ("TIMEOUT", 3)


def test_only_as_much_as_engage_counts_as_start_up_and_a_refused_request_is_our_fault(run):
    steps = [{"prompt": "refused:"}, {"prompt": "touch one.txt", "verify": "test -f one.txt"}]
    slow, refused = run(
        task("slow", prompt="first: echo working; sleep 3"),
        {"id": "steps", "steps": steps},
        fields="engage: 2\n",
    )
    assert slow["secs"] >= 1
    assert refused["result"] == "ERROR"  # a call in the next step is no fallback
    assert "/conversations" in refused["reason"]
