"""Runs commands in the process while the model server and the engine fail at random, and checks the results.

The seed fixes the commands and the stream of faults. Which call gets which fault also depends on the threads.
"""

import json
import random
import threading
from collections import Counter

from panebench.results.store import Store
from tests.project import task
from tests.scripted_model import call, prompt_of, say
from tests.small_agent import BOTH, install

_KINDS = ("solved", "undone", "wrong", "text")


def right_result(row):
    """Only the rescuer runs a command that the model wrote as text."""
    kind = row["id"].partition("-")[0]
    return "PASS" if kind == "solved" or (kind == "text" and row["side"] == "rescuer") else "FAIL"


def answer(request):
    """Answer as the prompt's kind of task says."""
    prompt = prompt_of(request)
    if request["messages"][-1]["role"] == "tool" or "undone" in prompt:
        return say("Done.")
    if "text" in prompt:
        return say(f"$ {prompt}")
    return call("run_shell", command="touch other" if "wrong" in prompt else prompt)


def _cut_short(handler):
    handler.wfile.write(
        b'HTTP/1.0 200 OK\r\nContent-Length: 900\r\n\r\n{"choices": [{"message": {"content": "'
    )


_SERVER_FAULTS = {
    "500": (500, "oops"),
    "503": (503, {"error": {"message": "overloaded"}}),
    "429": (429, "slow down"),
    "402": (402, {"error": {"message": "no credit"}}),
    "400": (400, {"error": {"message": "this request is not allowed"}}),
    "garbage": (200, "<html>Welcome"),
    "error in a reply": (200, {"error": {"message": "the runner has stopped"}}),
    "hang-up": lambda handler: handler.connection.close(),
    "cut short": _cut_short,
}


class Faults:
    """Stands between the product and both the scripted model and the fake engine. `rate` 0 is no fault."""

    def __init__(self, engine, chance, tally):
        self.rate = 0.0
        self._engine, self._start, self._chance, self._tally = engine, engine._start, chance, tally
        self._outage = []  # the faults that the next model calls get
        self._has_refused = False
        self._lock = threading.Lock()

    def begin(self, rate):
        self.rate, self._outage, self._has_refused = rate, [], False

    def model_script(self, request):
        with self._lock:
            if not self._outage and self._chance.random() < self.rate:
                name = self._chance.choice(list(_SERVER_FAULTS))
                # What a server refuses twice is the agent's fault, so one run has one refusal at most.
                if name != "400":
                    self._outage = [name] * self._chance.choice((1, 1, 2, 5))
                elif not self._has_refused:
                    self._outage, self._has_refused = [name], True
            if not self._outage:
                return answer(request)
            self._tally["faults of the server"] += 1
            return _SERVER_FAULTS[self._outage.pop()]

    def engine_call(self, *arguments, **options):
        """Make a call about a container, and perhaps have it fail in one of four ways."""
        with self._lock:
            is_hit = (
                arguments[0] in ("run", "exec", "cp", "container") and self._chance.random() < self.rate / 3
            )
            way = self._chance.randrange(4) if is_hit else None
            self._tally["faults of the engine"] += is_hit
        # The engine fails before it does anything. It is asked for `diff` only once the container has gone.
        if way == 0 or arguments[0] == "diff":
            return self._start("exec", "--", "no-such-container", **options)
        if way == 1:  # the container has gone
            self._start("rm", *arguments)
        started = self._start(*arguments, **options)
        if way == 2:  # the container goes during the call, or just after it
            self._start("rm", *arguments, *(word.removeprefix("--name=") for word in arguments))
        if way == 3 and hasattr(started, "kill"):  # the engine's client is killed
            started.kill()
        elif way == 3:  # the call is carried out, but reported as failed
            started.exit_code = 125
        return started


def run_round(project, model, seed, size, rates):
    """Run a command at each rate of faults and then with none. Return a tally, or raise what is amiss.

    An even seed is a fixed run of about `size` trials, and an odd one a `--decide` of at most so many.
    """
    chance, tally = random.Random(seed), Counter()
    faults = Faults(project.engine, random.Random(f"faults {seed}"), tally)
    project.engine._start, model.script = faults.engine_call, faults.model_script
    install(project.folder)
    project.spec(*(task(f"{kind}-1") for kind in _KINDS), task("solved-2", setup="touch ready"))
    if seed % 2:
        flags = (*BOTH, "--decide", "--seed", seed, "--max-trials", size)
    else:
        flags = ("--agent", "builtin,small/rescuer.yaml", "--repeats", max(1, size // 10))
    graded = {}
    for rate in (*rates, 0):
        faults.begin(rate)
        continues = ("--continue",) if chance.random() < 0.7 else ()
        ran = project("run", *flags, *model.flags, "-n", chance.choice((1, 1, 2, 3)), *continues)
        _check_run(project, ran, graded)
        tally.update(row["result"] for row in ran.rows if not (row["cached"] or _was_not_run(row)))
    assert ran.code == 0, ran.out + ran.err
    if not seed % 2:
        assert len(graded) == len(ran.rows) == 10 * max(1, size // 10), ran.out
    return tally


def _was_not_run(row):
    return (row["reason"] or "").startswith("not run")


def _check_run(project, ran, graded):
    """Check a run's grades, its store and what it left. `graded` has the trial of each key so far."""
    assert ran.code in (0, 2), ran.out + ran.err
    for row in ran.rows:
        assert row["result"] in (right_result(row), "ERROR"), f"a wrong grade: {json.dumps(row)}"
        if row["key"] in graded:
            assert (row["trial"], row["cached"]) == (graded[row["key"]], True), f"run again: {row['id']}"
        elif row["result"] != "ERROR":
            graded[row["key"]] = row["trial"]
    store = Store(project.folder / "results")
    stored = {folder.name: store.reusable(folder.name) for folder in project.stored()}
    assert {key: row and row.trial for key, row in stored.items()} == graded, "a trial was lost"
    if decision := ran.record["decision"]:
        found = {(row["pair"], row["side"]) for row in ran.rows}
        drawn = {(pair + 1, side) for pair in range(decision["pairs"]) for side in decision["sides"]}
        assert drawn <= found, f"pairs lack trials: {drawn - found}"
    left = [*project.leftovers(), *project.folder.glob("results/partial/*")]
    assert not left, f"left behind: {left}"
