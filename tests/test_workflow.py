"""The manual's GitHub Actions workflow."""

import subprocess

from tests import conda_forge
from tests.project import BIN, CHECKOUT
from tests.test_manual import blocks


def test_actionlint_accepts_it_and_would_see_a_mistake():
    def lint(text):
        command = [conda_forge.actionlint(), f"-shellcheck={BIN / 'shellcheck'}", "-"]
        ran = subprocess.run(command, input=text, capture_output=True, text=True)
        return ran.returncode, ran.stdout + ran.stderr

    (workflow,) = blocks(CHECKOUT / "docs/ci.md", "yaml")
    assert lint(workflow) == (0, "")
    assert "SC2086" in lint(workflow.replace('"$SIDES"', "$SIDES $1"))[1]
