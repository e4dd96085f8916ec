"""`-n` limits the trials that ask a model. Others play lent replies or are graded beside them."""

import threading
import time

import pytest

from panebench.gateway import slot_wait
from panebench.gateway.slot_wait import SlotWait
from panebench.run.progress import Progress
from panebench.trials.launched_session import LaunchedSession
from tests.project import task, wait_for
from tests.scripted_model import obeys, prompt_of, say
from tests.small_agent import BOTH, install, writes_it_as_text

TWO_PAIRS = (*BOTH, "--decide", "--max-trials", 4)
GIVES_UP_ON_REQUEST = """
        while not select.select([gateway], [], [], 0.01)[0]:
            if len(messages) > 2 and os.path.exists({path!r}):
                os.unlink({path!r})
                return {{"content": "I give up."}}
        answer = json.loads("""


@pytest.fixture(autouse=True)
def small(project):
    install(project.folder)
    project.spec(task("a"))


@pytest.fixture
def waiting(monkeypatch):
    """An event that is set once a borrower has parted, and waits for its slot."""
    event, wait = threading.Event(), SlotWait.wait

    async def noted_wait(self):
        event.set()
        return await wait(self)

    monkeypatch.setattr(SlotWait, "wait", noted_wait)
    return event


@pytest.fixture
def give_up(project):
    """A function that has the agent hang up on its call after a tool's result, and waits until it has."""
    agent, flag = project.folder / "small/agent.py", project.folder / "give-up"
    source = agent.read_text().replace("import socket", "import select\nimport socket")
    agent.write_text(
        source.replace("\n        answer = json.loads(", GIVES_UP_ON_REQUEST.format(path=str(flag)))
    )

    def give_up():
        flag.touch()
        wait_for(lambda: not flag.exists())

    return give_up


def second_lender_holds(model, meanwhile, script=writes_it_as_text):
    """Have the model's second call, which with two pairs is the second lender's, last for `meanwhile`.

    Return a list that gets the number of each call that came during another.
    """
    busy, at_once = threading.Lock(), []

    def answer(request):
        number = len(model.requests)
        if not busy.acquire(blocking=False):
            at_once.append(number)
            return script(request)
        try:
            if number == 2:
                meanwhile()
            return script(request)
        finally:
            busy.release()

    model.script = answer
    return at_once


def borrowers(ran):
    return [row for row in ran.rows if row["side"] == "rescuer"]


def starts_of_first_borrower(project):
    return sum((trial.side.name, trial.pair) == ("rescuer", 1) for trial in project.trials)


def test_the_next_trial_asks_while_one_is_graded_and_no_more_than_three_run(project, model, monkeypatch):
    verify, asked = LaunchedSession.verify, []

    def late_verify(session, *arguments):
        if not asked:
            wait_for(lambda: len(model.requests) >= 6)
            time.sleep(0.1)
            asked.append(len(model.requests))
        return verify(session, *arguments)

    monkeypatch.setattr(LaunchedSession, "verify", late_verify)
    ran = project("run", *model.flags, "--repeats", 4)
    assert asked[0] == 6
    assert [(row["result"], row["jobs"]) for row in ran.rows] == [("PASS", 1)] * 4
    assert [len(request["messages"]) for request in model.requests] == [2, 4] * 4


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"net": True}, ("--repeats", 2)),
        ({}, (*BOTH, "--decide", "--max-trials", 2, "--on", "time")),
        ({}, ("--repeats", 2, "--model", "oracle")),
    ],
    ids=["network", "timed", "oracle"],
)
def test_some_trials_keep_their_slot_until_they_are_graded(project, model, monkeypatch, fields, flags):
    verify, started = LaunchedSession.verify, []

    def late_verify(session, *arguments):
        time.sleep(0.1)
        started.append(len(project.trials))
        return verify(session, *arguments)

    monkeypatch.setattr(LaunchedSession, "verify", late_verify)
    project.spec(task("a", **fields))
    project("run", *(() if "oracle" in flags else model.flags), *flags)
    assert started == [1, 2]


def test_a_trial_keeps_its_slot_between_its_steps(project, model):
    steps = [{"prompt": "touch one", "verify": "sleep 0.1"}, {"prompt": "touch two", "verify": "test -f two"}]
    project.spec({"id": "a", "steps": steps})
    ran = project("run", *model.flags, "--repeats", 2)
    assert [row["result"] for row in ran.rows] == ["PASS"] * 2
    assert list(map(prompt_of, model.requests)) == (["touch one"] * 2 + ["touch two"] * 2) * 2


def test_a_borrower_that_never_parts_is_graded_while_the_next_lender_asks(project, model):
    def script(request):
        if len(model.requests) == 3:
            wait_for(lambda: len(project.stored()) == 2)
        return obeys(request)

    model.script = script
    ran = project("run", *model.flags, *TWO_PAIRS)
    assert ([row["result"] for row in ran.rows], len(model.requests)) == (["PASS"] * 4, 4)


def test_a_borrower_that_parts_waits_off_the_clock(project, model, waiting, monkeypatch):
    clocks, wait = [], SlotWait.wait
    monkeypatch.setattr(SlotWait, "wait", lambda self: clocks.append(self._clock) or wait(self))
    readings = []

    def meanwhile():
        wait_for(waiting.is_set)
        wait_for(lambda: clocks[0]() == clocks[0]())
        readings.append(clocks[0]())
        time.sleep(0.2)
        readings.append(clocks[0]())

    at_once = second_lender_holds(model, meanwhile)
    ran = project("run", *model.flags, *TWO_PAIRS)
    assert (at_once, readings[0], project.leftovers()) == ([], readings[1], [])
    assert [(row["result"], row["borrowed"]["parted_at"]) for row in borrowers(ran)] == [("PASS", 2)] * 2


def test_a_borrower_whose_agent_cannot_wait_starts_again_with_its_slot(project, model, waiting, give_up):
    def meanwhile():
        wait_for(waiting.is_set)
        give_up()
        wait_for(lambda: starts_of_first_borrower(project) == 2)

    at_once = second_lender_holds(model, meanwhile)
    ran = project("run", *model.flags, *TWO_PAIRS)
    assert (at_once, len(model.requests), project.leftovers()) == ([], 4, [])
    assert [(row["result"], row["summary"]) for row in borrowers(ran)] == [("PASS", "Done.")] * 2


def test_a_borrower_that_starts_again_gets_no_second_try(project, model, monkeypatch):
    """Its tool fails only at its first start, and a second one would follow the lender to a PASS."""
    monkeypatch.setattr(slot_wait, "LONGEST_WAIT", 0)
    agent, flag = project.folder / "small/agent.py", project.folder / "has-failed"
    flaky = f"if env.get('RESCUE') and not os.path.exists({str(flag)!r}): open({str(flag)!r}, 'w').close()"
    source = agent.read_text().replace(
        "        messages += ", f"        {flaky}; command = 'x'\n        messages += "
    )
    agent.write_text(source)

    def script(request):
        if len(model.requests) == 3:
            wait_for(lambda: starts_of_first_borrower(project) == 2)
        return obeys(request)

    model.script = script
    first, second = borrowers(project("run", *model.flags, *TWO_PAIRS))
    assert (first["result"], second["result"]) == ("ERROR", "PASS")
    assert "its shared replies did not end at the same call" in first["reason"]


def test_an_agent_that_gives_up_a_call_after_its_wait_gets_no_grade(project, model, give_up, monkeypatch):
    monkeypatch.setattr(slot_wait, "NOTABLE_WAIT", 0)
    second_lender_holds(model, give_up)  # with one pair, that call is the borrower's
    (borrower,) = borrowers(project("run", *model.flags, *BOTH, "--decide", "--max-trials", 2))
    assert borrower["result"] == "ERROR" and "gave up a call that had waited" in borrower["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "patience"), [(10, None), (200, 10)], ids=["our limit", "its own"])
def test_a_real_agent_passes_after_a_wait_that_is_longer_than_a_time_limit(project, model, limit, patience):
    def meanwhile():
        wait_for(project.stored)
        time.sleep(15)

    agent, connects = project.folder / "small/agent.py", "gateway.connect(address)"
    gives_up = f"{connects}; gateway.settimeout({patience} if len(messages) > 2 else None)"
    agent.write_text(agent.read_text().replace(connects, gives_up))
    project.spec(task("a", timeout=limit), task("b", timeout=200))  # they are drawn in this order
    at_once = second_lender_holds(model, meanwhile)
    ran = project("run", *model.flags, *TWO_PAIRS)
    assert ([row["result"] for row in borrowers(ran)], at_once) == (["PASS"] * 2, [])


@pytest.mark.slow(in_process=True)
def test_a_time_limit_holds_for_a_call_that_has_waited(project, model, monkeypatch):
    monkeypatch.setattr(slot_wait, "NOTABLE_WAIT", 0)
    over = threading.Event()

    def script(request):
        if request["messages"][-1]["role"] == "tool":
            over.wait()
        return say("$ true")

    model.script = script
    ran = project("run", *model.flags, *BOTH, "--decide", "--max-trials", 2, "--timeout", 8)
    over.set()
    assert borrowers(ran)[0]["result"] == "TIMEOUT"


def test_a_call_that_has_waited_is_not_made_once_the_budget_is_spent(project, model, waiting):
    second_lender_holds(model, lambda: wait_for(waiting.is_set))
    ran = project("run", *model.flags, *TWO_PAIRS, "--max-tokens", 30)  # 15 a call
    assert (ran.record["decision"]["ending"], len(model.requests)) == ("budget", 2)
    assert borrowers(ran)[0]["result"] == "ERROR"


def test_ctrl_c_ends_the_wait_for_a_slot(project, model, waiting):
    second_lender_holds(model, lambda: wait_for(waiting.is_set) and project.interrupt())
    ran = project("run", *model.flags, *TWO_PAIRS)
    assert (ran.code, len(model.requests), len(project.stored()), project.leftovers()) == (130, 2, 1, [])


def test_the_live_view_says_which_trial_waits(project, model, monkeypatch):
    project.env |= {"TTY_COMPATIBLE": "1", "TERM": "xterm", "NO_COLOR": "1"}
    render, views = Progress._render, []
    monkeypatch.setattr(Progress, "_render", lambda self: views.append(render(self)) or views[-1])
    second_lender_holds(model, lambda: wait_for(lambda: "waiting" in views[-1].plain))
    assert "a #1 rescuer  waiting for the model" in project("run", *model.flags, *TWO_PAIRS).out


def test_no_lender_runs_ahead_of_a_verdict_that_is_due(project, model):
    model.script = writes_it_as_text
    ran = project("run", *model.flags, *BOTH, "--decide")
    assert (ran.record["decision"]["pairs"], len(ran.rows), len(model.requests)) == (7, 14, 14)
