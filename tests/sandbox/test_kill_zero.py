"""A snippet may tidy up with `kill 0`, which sends SIGTERM to the shells that run it too."""

import pytest

from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from tests.audit.attempts import attempt
from tests.trials.test_stand_in import made

pytestmark = pytest.mark.slow

# A fork that runs beside the snippet may not have run its first line yet. So its parent must ignore the
# signal, which is the bit 0x4000, and not only trap it.
TIDYING = """
ignores() { [ "$((0x$(ps -o ignored= -p "$1" | tr -d ' ') & 0x4000))" != 0 ]; }
if ignores $$; then echo "the snippet ignores SIGTERM"; exit 1; fi
pid=$$
while pid=$(($(ps -o ppid= -p "$pid"))); [ "$pid" != 0 ]; do
    forks=$(ps -o vsz= --ppid "$pid" | grep -cv ' 0$')
    [ "$forks" = 1 ] || ignores "$pid" || { ps -eHo pid,ignored,comm; echo "$pid does not"; exit 1; }
done
trap '' TERM; kill 0; echo tidied
"""


@pytest.mark.parametrize(
    "fields",
    [
        {"verify": TIDYING, "clean_checks": False},
        {"verify": {"run": TIDYING, "equals": "tidied"}, "clean_checks": False},
        {"verify": TIDYING, "clean_checks": True},
    ],
    ids=["plain", "compared", "clean"],
)
def test_each_fork_beside_a_check_ignores_sigterm_from_birth_and_the_check_does_not(fields):
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        _, checked = attempt(container, made(**fields), "")
    assert checked.ok, checked.explain()
