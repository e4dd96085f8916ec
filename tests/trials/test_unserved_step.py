"""A request that the gateway refused is our fault, whatever happens in the next step."""

import pytest

from tests.small_agent import install

REFUSED = """
    if "refused" in messages[1]["content"]:
        with socket.socket(socket.AF_UNIX) as gateway:
            gateway.connect("/run/panebench/gateway")
            gateway.sendall(b"POST /v1/conversations HTTP/1.0\\r\\nContent-Length: 2\\r\\n\\r\\n{}")
            print(gateway.recv(12))
        continue
    while command"""


@pytest.mark.rig
def test_a_call_in_the_next_step_is_no_fallback(project, model):
    install(project.folder)
    agent = project.folder / "small/agent.py"
    agent.write_text(agent.read_text().replace("\n    while command", REFUSED))
    steps = [{"prompt": "touch refused"}, {"prompt": "true", "verify": "test -f refused"}]
    project.spec({"id": "steps", "steps": steps})
    (row,) = project("run", "--agent", "small/mine.yaml", *model.flags).rows
    assert row["result"] == "ERROR"
    assert "/conversations" in row["reason"]
