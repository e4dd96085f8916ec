import re
import signal

import pytest

from tests.private_tmux import PrivateTmux
from tests.project import wait_for


@pytest.mark.slow
def test_probe_shows_the_matches_and_follows_the_state_of_any_pane_without_typing(project):
    profile = project.write("mine.yaml", "idle: '^ready'\nbusy: '^working'\nerrors: ['^oops']\n")
    with PrivateTmux() as tmux:
        target = tmux.window("sh", "-c", "echo ready; cat")
        wait_for(lambda: "ready" in tmux.screen())
        flags = ("probe", "--agent", profile, "--tmux-socket", tmux.socket, "--target", target)
        once = project(*flags, "--once", program="panebench")
        assert once.code == 0
        assert re.search('state: idle\n +idle +yes +row 1: "ready"\n +busy +no\n +errors 1 +no', once.out)
        live = project.start(*flags, program="panebench")
        assert "state: idle\n" in iter(live.stdout.readline, "")
        assert tmux.screen().split() == ["ready"]
        tmux("send-keys", "-t", target, "working")
        assert "state: busy\n" in iter(live.stdout.readline, "")
        live.send_signal(signal.SIGINT)
        assert project.finish(live).code == 130
        missing = project(*flags, "--target", "hh-house:9", program="panebench")
        assert (missing.code, "no pane hh-house:9" in missing.err) == (2, True)
