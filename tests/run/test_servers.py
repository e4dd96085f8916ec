"""Whole trials on servers that throttle, hang, cut a context or cannot parse a call."""

import json
import threading

import pytest

from tests.project import task
from tests.scripted_model import call, obeys, say


def test_a_throttle_longer_than_the_cap_is_waited_out_and_named(project, model):
    busy = b"HTTP/1.0 429 Busy\r\nRetry-After: 2\r\n\r\n"
    model.script = lambda r: obeys(r) if model.requests[1:] else lambda handler: handler.wfile.write(busy)
    project.spec(task())
    ran = project("run", *model.flags, "--timeout", 1.5)
    assert (ran.results, ran.rows[0]["secs"] < 1.5, "throttling us" in ran.out) == (
        {"one": "PASS"},
        True,
        True,
    )
    assert (project.stored()[0] / "exchange.jsonl.gz").exists()


def test_a_slow_server_that_still_gives_a_token_is_a_timeout(project, model):
    release = threading.Event()
    model.script = lambda request: release.wait(200) and say("late")
    project.spec(task())
    assert project("run", *model.flags, "--timeout", 0.3).results == {"one": "TIMEOUT"}
    release.set()


def test_a_call_that_the_server_cannot_parse_is_a_labelled_fail(project, model):
    model.script = lambda request: (500, {"error": "XML syntax error on line 1"})
    project.spec(task())
    [row] = project("run", *model.flags).rows
    assert (row["result"], row["labels"], len(model.requests)) == ("FAIL", ["malformed_call"], 1)


@pytest.mark.slow
def test_a_relay_that_dies_is_an_error_and_pkill_python_spares_it(project, model):
    profile = {
        "command": "printf 'task> '; read -r line; echo working; eval \"$line\"; sleep 1; "
        "printf 'task> '; read -r _",
        "env": {"URL": "{{url}}"},
        "idle": {"match": "^task>$", "last": 1},
    }
    project.write("sh.yaml", json.dumps(profile))
    project.spec(task("a", prompt="pkill python; touch a.txt"), task("b", prompt="pkill panebench-relay"))
    ran = project("run", *model.flags, "--agent", "sh.yaml")
    assert ran.results == {"a": "PASS", "b": "ERROR"}
    assert "relay" in ran.rows[1]["reason"]


def test_the_context_is_in_the_key_is_remembered_and_is_checked_before_each_trial(project, model):
    def loaded(length):
        model.pages["/api/ps"] = {"models": [{"name": model.name, "context_length": length}] * bool(length)}

    def script(request):
        loaded(8192)
        return obeys(request)

    model.digest = "5c" * 32
    project.spec(task("a"), task("b"))
    loaded(4096)
    assert project("run", *model.flags, "a").rows[0]["parts"]["context"] == "4096"
    loaded(None)
    assert project("run", *model.flags, "a").fresh == []
    loaded(2048)
    assert "the context's length changed" in project("info", *model.flags, "a").out
    model.script = script
    ran = project("run", *model.flags)
    assert (ran.results, "is now 8192" in ran.rows[1]["reason"]) == ({"a": "PASS", "b": "ERROR"}, True)


def test_a_conversation_that_outgrows_the_context_is_graded_and_labelled(project, model):
    model.pages["/props"] = {"default_generation_settings": {"n_ctx": 512}}
    flood = call("run_shell", command="touch one.txt; yes a | head -900")
    model.script = lambda request: say("Done.") if model.requests[1:] else flood
    project.spec(task(), task("long", prompt="word " * 900))
    ran = project("run", *model.flags)
    assert (ran.results, ran.rows[0]["labels"]) == ({"one": "PASS", "long": "ERROR"}, ["context_overflow"])
    assert "does not fit the context" in ran.rows[1]["reason"]
