"""A snippet may tidy up with `kill 0`, which sends SIGTERM to the shells that run it too."""

import pytest

from panebench.audit.attempts import Attempt
from panebench.audit.weaknesses import find_weak_interrupts, interrupt_attempts
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from tests.audit.attempts import attempt, run_all
from tests.harbor_folder import harbor_task, rewarding
from tests.trials.test_stand_in import made

pytestmark = pytest.mark.slow

KILL = "trap '' TERM; kill 0; sleep 1"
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


def test_a_solution_runs_to_its_end_and_spares_a_service_of_the_setup_in_the_audit():
    service = "sleep 600 & echo $! > service"
    checks = [KILL, "test -f one.txt", 'grep -q sleep "/proc/$(cat service)/cmdline"']
    task = made(setup=service, solution=f"{KILL}; touch one.txt", verify=checks)
    (result,) = run_all(task, [Attempt("the solution", task.solution, {})])
    assert (result.action.status, result.verified.status) == (0, 0)


def test_an_interrupt_spares_the_solution_in_the_audit():
    task = made(interrupt="trap '' TERM; kill 0; test -f one.txt", solution="sleep 1; touch one.txt")
    assert find_weak_interrupts(task, run_all(task, interrupt_attempts(task)))[0] == []


def test_a_harbor_tasks_solution_and_tests_run_to_their_end(project):
    scripts = {"solution/solve.sh": "touch /tmp/done", "tests/test.sh": rewarding("[[ -f /tmp/done ]]")}
    harbor_task(
        project.folder / "harbor/tidy", files={name: f"{KILL}; {rest}" for name, rest in scripts.items()}
    )
    ran = project("run", "--model", "oracle", "--suite", "harbor")
    assert list(ran.results.values()) == ["PASS"], ran.out
