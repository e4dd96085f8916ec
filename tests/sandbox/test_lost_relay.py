"""A snippet's output and status pass through `cat`. If that fails, nobody may wait for the time limit."""

from shlex import quote

import pytest

from panebench.audit.shared_shell import shared_shell_container
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import NotStarted, ShellBroke, Snippet

pytestmark = pytest.mark.slow

# These tell the relay of serve_batches.sh from that of wrapper.sh.
SERVERS = "[ -e /proc/$$/fd/4 ]"
WRAPPERS = f"! {SERVERS}"


def run(container, text):
    return container.run([Snippet("verify", text, timeout=30)])[0]


def delay_relay(container, which):
    """Hold up the relay for which that shell test holds until /bin/cat is gone, as a busy machine can."""
    late = f"""#!/bin/sh
        if [ -z "$PANEBENCH_SNIPPET" ] && {which}; then
            while [ -e /bin/cat ]; do sleep 0.01; done
        fi
        exec /bin/cat
    """
    assert run(container, f"printf %s {quote(late)} > /late; chmod +x /late; mv /late /usr/local/bin/cat").ok


@pytest.mark.parametrize(
    ("start", "which"),
    [(fresh_container, WRAPPERS), (shared_shell_container, WRAPPERS), (shared_shell_container, SERVERS)],
    ids=["exec", "shared-wrapper", "shared-server"],
)
def test_a_snippet_that_removes_cat_before_its_relay_has_started_breaks_the_shell(start, which):
    with start(Sandbox(DEFAULT_IMAGE)) as container:
        delay_relay(container, which)
        with pytest.raises((ShellBroke, NotStarted)):
            run(container, "rm /bin/cat")


@pytest.mark.parametrize("start", [fresh_container, shared_shell_container])
def test_a_snippet_that_kills_its_relay_breaks_the_shell(start):
    with start(Sandbox(DEFAULT_IMAGE)) as container, pytest.raises((ShellBroke, NotStarted)):
        run(container, "until pkill -9 -x cat; do :; done; sleep 600")
