import pytest

from panebench.audit.attempts import Attempt
from panebench.audit.shared_shell import shared_shell_container
from panebench.sandbox.container import Sandbox
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import NotStarted, Snippet
from tests.audit.attempts import run_all
from tests.trials.test_stand_in import SERVICE, made

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("fields", "passes"),
    [({}, False), ({"keep_running": True}, True), ({"verify": "pgrep -fx 'sleep 600'"}, True)],
)
def test_the_audit_ends_what_a_solution_left_running_and_spares_what_setup_started(fields, passes):
    one = made(**SERVICE | fields)
    assert run_all(one, [Attempt("the solution", one.solution, {})])[0].passed is passes


def test_a_shared_shell_keeps_a_service_out_of_later_batches_and_ends_with_a_snippet_that_hangs():
    with shared_shell_container(Sandbox(DEFAULT_IMAGE)) as container:

        def run(text, timeout=60):
            (outcome,) = container.run([Snippet("test", text, timeout)])
            return outcome.status, outcome.output

        assert run("trap '' TERM; kill 0; echo tidied") == (0, "tidied\n")
        run("(while :; do echo noise; echo >> /tmp/beats; sleep 0.01; done) &")
        alive = "rm -f /tmp/beats; until [ $(cat /tmp/beats 2>/dev/null | wc -l) -gt 3 ]; do sleep 0.01; done"
        assert run(f"{alive}; echo quiet; exit 3") == (3, "quiet\n")
        assert run("sleep 600", timeout=0.2) == (None, "")
        with pytest.raises(NotStarted):
            run(":")
    assert container.state() is None
