"""Runs the terminal tests, launched trials and attached ones under conda-forge's builds of tmux.

Usage: `python -m benchmarks.acceptance.tmux_versions [VERSION…]`. The default is 3.2a
and the newest. It exits 1 if a test fails under any.
"""

import os
import subprocess
import sys

from tests import tmux_builds

TESTS = (
    "tests/terminal",
    "tests/trials/test_agent_start.py::test_an_agent_in_the_container_is_shut_in_watched_and_stopped_for_verify",
    "tests/trials/test_proxies.py::test_a_host_agent_keeps_the_proxy_for_all_but_the_gateway",
    "tests/trials/test_attached_session_builtin.py",
)


def passes_under(version):
    env = os.environ | {"PATH": f"{tmux_builds.provide(version)}:{os.environ['PATH']}"}
    name = subprocess.check_output(["tmux", "-V"], env=env, text=True).strip()
    passed = subprocess.run([sys.executable, "-m", "pytest", "-q", *TESTS], env=env).returncode == 0
    print(f"{name}: {'passed' if passed else 'FAILED'}", flush=True)
    return passed


if __name__ == "__main__":
    results = [passes_under(version) for version in sys.argv[1:] or (tmux_builds.OLDEST, tmux_builds.NEWEST)]
    sys.exit(0 if all(results) else 1)
