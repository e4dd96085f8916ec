import pytest

from panebench.errors import RigError
from panebench.sandbox import cli


@pytest.mark.parametrize(
    ("script", "message"),
    [("exec sleep 60", "ps did not answer in 0.3 s"), ("kill -9 $$", "ps failed: exit -9")],
)
def test_a_call_that_hangs_or_is_killed_is_a_fault_that_says_which(monkeypatch, script, message):
    monkeypatch.setattr(cli, "command_line", lambda: ["sh", "-c", script])
    with pytest.raises(RigError, match=message):
        cli.call("ps", timeout=0.3 if "sleep" in script else 60)


def test_a_call_gives_its_output_or_its_status_and_does_not_ignore_a_hangup(monkeypatch):
    monkeypatch.setattr(cli, "command_line", lambda: ["sh", "-c"])
    assert cli.call("cat", _in="text") == "text"
    with pytest.raises(cli.CallFailed, match="no such thing"):
        cli.call("echo no such thing >&2; exit 3")
    with pytest.raises(RigError, match="exit -1"):
        cli.call("kill -HUP $$")
