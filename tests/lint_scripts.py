"""Lints the HTML report's scripts with Biome, which it installs if that is missing.

Each module is linted alone, and then all as the page joins them. Only the second finds an export that
nothing uses, and a name that two modules define.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from panebench.reports.html import bundle_script
from tests import conda_forge

CHECKOUT = Path(__file__).parent.parent  # its biome.jsonc names the modules and the rules


def lint(folder, *options):
    command = [conda_forge.biome(), "lint", "--error-on-warnings", *options]
    return subprocess.run(command, cwd=folder).returncode


def lint_joined():
    with TemporaryDirectory() as folder:
        for entry in ("main.js", "theme.js"):
            # The export makes it a module. In a plain script, a name at the top level counts as used.
            Path(folder, f"joined-{entry}").write_text(f"{bundle_script(entry)}\nexport {{}};\n")
        return lint(folder, "--only=correctness/noUnusedVariables", "--only=suspicious/noRedeclare")


if __name__ == "__main__":
    sys.exit(lint(CHECKOUT) or lint_joined())
