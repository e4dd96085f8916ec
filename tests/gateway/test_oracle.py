"""The oracle on a real channel. The test is its agent, and runs its command in a container."""

import json
import shutil
from contextlib import ExitStack, closing

import pytest

from panebench.agents.profile_fields import Shell
from panebench.gateway.oracle import Oracle, as_command
from panebench.gateway.solution_run import SolutionRun
from panebench.sandbox.snippets import Snippet
from tests.gateway.calls import ask, replies, send
from tests.project import CHECKOUT, task, wait_for

SCHEMA = {
    "type": "object",
    "properties": {"why": {"type": "string"}, "cmd": {"type": "string"}, "wait": {"type": "integer"}},
    "required": ["cmd", "why"],
}
TOOLS = [{"name": name, "parameters": SCHEMA} for name in ("edit", "mcp_sh", "exec_command")]
UNTIL_GATE = "timeout 60 sh -c 'until test -e gate; do sleep 0.01; done'; echo at last"
HELLO = [{"role": "user", "content": "Hello"}]
CHAT = {"messages": HELLO, "tools": [{"type": "function", "function": tool} for tool in TOOLS]}
REQUESTS = {
    "/chat/completions": CHAT,
    "/api/chat": CHAT,
    "/responses": {"input": HELLO, "tools": TOOLS},
    "/messages": {"messages": HELLO, "tools": [{"name": "exec_command", "input_schema": SCHEMA}]},
    **{
        f"/models/oracle:{action}": {"contents": [], "tools": [{"functionDeclarations": TOOLS}]}
        for action in ("generateContent", "streamGenerateContent", "streamGenerateContent?alt=sse")
    },
}


@pytest.fixture
def play(gateway, container):
    """Return a function that gives the oracle of a solution, with its channel."""
    with ExitStack() as stack:

        def open_channel(code, **shell):
            run = SolutionRun(as_command(code, {"word": "amber"}), container.monitor, "/tmp/step")
            oracle = Oracle(run, Shell(**shell), 60, says_output=True)
            return oracle, stack.enter_context(gateway.channel(oracle.answer, "oracle"))

        yield open_channel


def last_reply(channel, *request):
    assert ask(channel, *request)[0] == 200
    return replies(channel)[-1]


def run(command, container):
    (outcome,) = container.run([Snippet("tool", command, workdir="/root")])
    assert outcome.ok, outcome
    return outcome.output


def test_in_each_api_it_asks_for_the_solution_and_then_gives_its_output(play, container):
    oracle, channel = play("echo $word é")
    requests = [(path, body | {"stream": s}) for path, body in REQUESTS.items() for s in (False, True)]
    for request in requests:  # as an agent that retries would
        (call,) = last_reply(channel, *request).calls
        arguments = {"cmd": oracle.solution.command, "why": "oracle"}
        assert (call.name, call.parse_arguments()) == ("exec_command", arguments), request
    assert run(oracle.solution.command, container) == "amber é\n"
    assert {last_reply(channel, *request).text for request in requests} == {"amber é"}
    assert (channel.call_log.usage.input_tokens, oracle.why_unplayed(timed_out=False)) == (None, "")


@pytest.mark.parametrize(("argument", "start"), [("commands", []), ("command", ["sh", "-c"])])
def test_a_tool_that_takes_a_list_gets_a_whole_command_or_its_words(play, argument, start):
    oracle, channel = play("true")
    tool = {"name": "run_commands", "parameters": {"properties": {argument: {"type": "array"}}}}
    (call,) = last_reply(channel, "/responses", {"input": HELLO, "tools": [tool]}).calls
    assert call.parse_arguments() == {argument: [*start, oracle.solution.command]}


def test_calls_on_the_side_get_fitting_answers_and_leave_the_solution(play):
    oracle, channel = play("true")
    speaker = {"type": "OBJECT", "properties": {"next": {"enum": ["user", "model"]}}, "required": ["next"]}
    asked = {"generationConfig": {"responseSchema": speaker}}
    assert last_reply(channel, "/models/oracle:generateContent", asked).text == '{"next": "user"}'
    assert not last_reply(channel, "/chat/completions", {"messages": HELLO}).calls
    assert json.loads(ask(channel, "/messages/count_tokens", CHAT)[1])["input_tokens"] > 0
    assert json.loads(ask(channel, "/models", {}, "GET")[1])["data"][0]["id"] == "oracle"
    assert "no way to have the agent run a command" in oracle.why_unplayed(timed_out=False)
    assert last_reply(channel, "/chat/completions", CHAT).calls


def test_a_large_solution_runs_once_and_to_its_end_though_the_agents_tool_is_killed(play, container):
    oracle, channel = play(f"{UNTIL_GATE}; echo ran >> log\n{'# $(false)' * 100_000}\nexit 3")
    wait = "until [ -s /tmp/step/pid ]; do sleep 0.01; done"
    run(f'setsid {oracle.solution.command} & {wait}; kill -9 "-$!"', container)
    assert "before the solution had ended" in oracle.why_unplayed(timed_out=False)
    assert oracle.why_unplayed(timed_out=True) == ""
    with closing(send(channel.url, body=CHAT)) as waiting:
        wait_for(lambda: channel.in_flight)
        run("touch gate", container)
        assert b"at last" in waiting.getresponse().read()
    assert "started already" in run(oracle.solution.command, container)
    assert (run("cat log", container), oracle.solution.status) == ("ran\n", 3)


@pytest.mark.parametrize(
    ("code", "shown", "output", "status"),
    [
        ("printf 'a\\n\\n b'", "a\n\n b\n", "a\n\n b", 0),
        ("echo a; echo b > /proc/self/fd/2; exit 3", "a\nb\n[the solution's exit status is 3]\n", "a\nb", 3),
        ("ps -ef | grep -c '[s]ed /' >/dev/null; ps -efww >&2; echo end", "end\n", "end", 0),
        ("yes | head -c 30M; echo end", "y\nend\n", "y\nend", 0),
        ("while :; do echo on; sleep 0.05; done & trap : TERM; exit 4", "is 4]\n", "", 4),
        ("kill -9 0", "", "", None),
    ],
    ids=["no line break", "errors", "sees our arguments", "flood", "service", "killed"],
)
def test_a_solutions_end_is_seen_whatever_it_prints_or_leaves(play, container, code, shown, output, status):
    solution = play(code)[0].solution
    assert run(solution.command, container).endswith(shown)
    wait_for(lambda: solution.refresh() or solution.has_ended)
    assert (solution.output.endswith(output), solution.status) == (True, status)


def test_an_agent_with_no_tools_gets_the_block_that_its_instructions_or_its_profile_name(play, container):
    oracle, channel = play("echo 42")
    asked = "/chat/completions", {"messages": [{"role": "system", "content": "Write ```sh\nls\n```"}, *HELLO]}
    assert f"```sh\n{oracle.solution.command}\n```" in last_reply(channel, *asked).text
    oracle.shell = Shell(fence="act", finish="stop")
    assert f"```act\n{oracle.solution.command}\n```" in last_reply(channel, *asked).text
    run(oracle.solution.command, container)
    assert last_reply(channel, *asked).text == "42\n\n```act\nstop\n```\n"


@pytest.mark.parametrize(
    ("old", "new", "profile", "reason"),
    [
        ("getoutput(command)", "'A hook forbids it.'", "", "It said: A hook forbids it."),
        ("run_shell", "act", "", "`shell` in its profile. Its tools are: act."),
        ("run_shell", "act", "shell: {tool: act}", None),
        ("(command)}]", "(command)}]; break", "", None),  # it asks only once
    ],
)
def test_an_agent_of_ones_own_passes_or_gets_an_error_that_says_why_not(project, old, new, profile, reason):
    folder = shutil.copytree(CHECKOUT / "tests/small", project.folder / "mine")
    (folder / "agent.py").write_text((folder / "agent.py").read_text().replace(old, new))
    (folder / "mine.yaml").write_text((folder / "mine.yaml").read_text() + profile)
    project.spec(task(verify=[{"answer": "42"}], solution="echo 42"))
    (row,) = project("run", "--agent", "mine/mine.yaml", "--model", "oracle").rows
    assert (row["result"], row["usage"]["cost"]) == ("ERROR" if reason else "PASS", None), row
    assert not reason or row["reason"].endswith(reason)


def test_a_failure_that_comes_from_the_agents_shell_is_not_put_down_to_the_task(project):
    shutil.copytree(CHECKOUT / "tests/small", project.folder / "mine")
    project.spec(task("shell", solution='test -n "$RESCUE" || touch shell.txt'), task("wrong", solution=":"))
    ran = project("run", "--agent", "mine/rescuer.yaml", "--model", "oracle")
    assert ran.results == {"shell": "FAIL", "wrong": "FAIL"}
    assert ["With no agent" in row["verify_out"] for row in ran.rows] == [True, False]
