"""Steps, answers, permission and interrupts, through whole runs."""

import json
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from panebench.agents.agent import load_agent
from panebench.specs.task import Task
from panebench.trials.grade import skip_reason
from tests.private_tmux import PrivateTmux
from tests.project import BIN, wait_for
from tests.scripted_model import call, prompt_of, say


def step(prompt, *verify, **fields):
    return {"prompt": prompt, "verify": list(verify)} | fields


def talk(id, *steps, **fields):
    return {"id": id, "steps": list(steps)} | fields


def script(request):
    """Runs the prompt and says what it printed, unless its first word asks for something else."""
    last, (word, _, rest) = request["messages"][-1], prompt_of(request).partition(" ")
    if word == "say":
        return say(rest)
    if word == "break":
        return 401, {"error": "no"}
    if word == "ponder":
        threading.Event().wait(30)
    if word == "recall":
        return say(request["messages"][1]["content"])
    if last["role"] == "tool":
        return say(last["content"].rpartition("\n")[0] or "Done.")
    return call("run_shell", command=prompt_of(request))


PORT = {
    "vary": {"port": {"min": 2000, "max": 9000}},
    "setup": 'echo "$port" > port.txt',
    "wipe": ["port.txt", "a"],
}
WHOLE = talk(
    "whole",
    step("cat port.txt", {"answer": "{{port}}"}, {"asked": True}, solution="cat port.txt"),
    step("rm port.txt", {"asked": True}, {"unchanged": "port.txt"}, approve=False),
    step(
        "echo 1 > a; sleep 60; echo 2 > a",
        {"file": "a", "equals": "1"},
        interrupt="test -s a",
        solution="echo 1 >a",
    ),
    step("recall", {"answer": "port.txt"}, {"asked": False}, solution="echo port.txt"),
    **PORT,
)
STALE = talk(
    "stale", step("say 42", {"answer": "42"}), step("say <think>42</think>no idea", {"answer": "42"})
)


def rows_of(ran):
    return {row["id"]: (row["result"], row["failed_step"], row["score"]) for row in ran.rows}


def test_a_conversation_goes_on_until_a_step_fails(project, model):
    model.script = script
    hidden = talk(
        "hidden",
        step("mkdir t; echo mine > t/x", {"run": "grep secret t/x"}),
        step("cat t/x; rm -r t", {"answer": "mine"}, {"unchanged": "."}, {"file": "t/x", "equals": "secret"}),
        verify_files={"t/x": "secret"},
        workdir="/work",
    )
    late = talk("late", step("sleep 60", timeout=0.3), step("touch never", {"file": "never"}))
    broken = talk("broken", step("say hello"), step("break", {"absent": "a"}))
    project.spec(STALE, hidden, late, broken)
    ran = project("run", *model.flags, "-n", 4)
    assert rows_of(ran) == {
        "stale": ("FAIL", 2, None),
        "hidden": ("PASS", None, None),
        "late": ("TIMEOUT", 1, None),
        "broken": ("ERROR", None, None),
    }, ran.out
    assert ran.rows[0]["verify_out"] == 'step 2 of 2: answer: expected 42 as the last number, found "no idea"'
    assert "touch never" not in map(prompt_of, model.requests)


@pytest.mark.slow
def test_a_launched_agent_is_asked_denied_and_interrupted(project, model):
    model.script = script
    scored = talk(
        "scored",
        step("touch a", {"file": "a", "points": 3}),
        step("touch b", {"file": "c"}, "test -f b", interrupt="test -f typo"),
        step("touch never", {"file": "never", "points": 3}),
    )
    pondering = talk("pondering", step("ponder", interrupt="sleep 1"), step("say fine", {"answer": "fine"}))
    project.spec(WHOLE, scored, pondering)
    ran = project("run", *model.flags, "-n", 2)
    assert list(rows_of(ran).values()) == [("PASS", None, None), ("FAIL", 2, 0.5), ("PASS", None, None)], (
        ran.out
    )
    assert ["approval" in row["parts"] for row in ran.rows[:2]] == [True, False]
    assert "score 0.5: step 2 of 3: c: expected a file" in ran.out
    assert "never interrupted" in ran.rows[1]["verify_out"]
    assert "touch never" not in map(prompt_of, model.requests)
    cast = (project.folder / "results/trials" / ran.rows[0]["key"] / "pane.cast").read_text()
    assert cast.index("rm port.txt") < cast.index("recall")


def test_the_oracle_plays_each_steps_solution(project):
    project.spec(WHOLE, STALE)
    ran = project("run", "--model", "oracle")
    assert ran.results == {"whole": "PASS", "stale": "SKIP"}, ran.out
    assert ran.rows[1]["reason"] == "its step 1 has no solution for the oracle to play"


@pytest.mark.slow
def test_an_attached_agent_holds_a_conversation(project, model, container):
    model.script = script
    long = "say 7 " + "x" * 200 + " and so on" * 600 + " 8"
    project.spec(WHOLE, STALE, *(talk(f"long-{n}", step(long, {"answer": n})) for n in "78"))
    with PrivateTmux() as tmux:
        target = tmux.window(BIN / "panebench", "agent", *model.flags, "--container", container.name, "--ask")
        wait_for(lambda: "┌ message" in tmux.screen())
        where = ("--target", target, "--tmux-socket", tmux.socket, "--container", container.name)
        ran = project("run", "--agent", "builtin", "--model", "scripted", *where)
    assert ran.results == {"whole": "PASS", "stale": "FAIL", "long-7": "FAIL", "long-8": "PASS"}, ran.out


@pytest.mark.slow
def test_an_agent_in_the_container_rests_during_checks_and_outlives_an_interrupt(project, model):
    profile = {
        "mount": ".:/opt/mine",
        "harness": "*.py",
        "command": "cd .; python3 /opt/mine/line_agent.py; exit",
        "idle": {"match": "^task>$", "last": 1},
        "summary": "^said: (.*)$",
        "interrupt": "C-c",
        "settle": 0.3,
        "approval": {
            "match": r"^Allow\?",
            "allow": "y Enter",
            "deny": "n Enter",
            "command": "python3 /opt/mine/line_agent.py --ask",
        },
    }
    path = project.write("mine/mine.yaml", json.dumps(profile))
    shutil.copy(Path(__file__).with_name("line_agent.py"), path.parent)
    rests = 'before=$(wc -c < /tmp/ticks); sleep 0.2; test "$before" = "$(wc -c < /tmp/ticks)"'
    asking = talk(
        "asking",
        step(
            "echo a >> n AND echo a >> n AND echo 5", rests, {"file": "n", "equals": "a\na"}, {"answer": "5"}
        ),
        step("rm n AND rm n", {"file": "n"}, {"asked": True}, approve=False),
        step("echo 5", {"answer": "5"}),
    )
    stopping = talk(
        "stopping",
        step("touch a; sleep 60", {"answer": "stopped"}, interrupt="test -f a"),
        step("echo Allow?; sleep 0.5; echo 6 > b", {"file": "b"}, interrupt="false"),
    )
    project.spec(asking, stopping)
    ran = project("run", "--agent", path, *model.flags)
    assert ran.results == {"asking": "PASS", "stopping": "PASS"}, ran.out


@pytest.mark.parametrize(
    ("fields", "agent", "attached", "words"),
    [
        ({"approve": True}, "hack-house", True, "no approval"),
        ({"interrupt": "true"}, "hack-house", True, "no interrupt keys"),
        ({"verify": {"answer": "a"}}, "claude-code", True, "the agent's answer"),
        ({"verify": {"answer": "a"}, "approve": False, "interrupt": "true"}, "claude-code", False, None),
    ],
)
def test_what_a_profile_lacks_is_a_skip(fields, agent, attached, words):
    task = Task.model_validate(talk("t", {"prompt": "p", "verify": "true"} | fields))
    model = SimpleNamespace(is_oracle=False)
    trial = SimpleNamespace(task=task, agent=load_agent(agent), model=model, skip_reason="")
    reason = skip_reason(trial, attached=attached)
    assert words in reason if words else reason is None


def test_a_variant_is_never_started_by_the_command_of_what_it_extends(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("extends: claude-code\ncommand: mine")
    assert load_agent(str(path)).profile.approval is None
    path.write_text("extends: claude-code\nsettle: 3")
    profile = load_agent(str(path)).profile
    assert "--permission-mode" in profile.for_task(approves=True).command
    assert "--permission-mode" not in profile.for_task(approves=False).command
