"""What each agent did with a model's reply. The reports here are those that the real agents send."""

import json
from io import BytesIO

import pytest

from panebench.builtin import loop
from panebench.gateway.apis import find_api
from panebench.gateway.apis.api import RequestSummary
from panebench.gateway.model_calls import ModelCall, ModelCalls, read_model_calls
from panebench.results.attempt import LastTurn
from panebench.results.transcript import Call, ExchangeWriter, Reply, StoredCall
from panebench.specs.steps import Step
from panebench.trials.conduct import text_agents
from panebench.trials.conduct.action import TurnEnd
from panebench.trials.conduct.actions import describe_turns, list_actions
from panebench.trials.conduct.commands import find_command
from panebench.trials.conduct.uses import find_use
from tests.trials.exchanges import PATHS, request

FINISHED, DENIED, CUT = TurnEnd(), TurnEnd(was_denied=True), TurnEnd(was_cut=True)
AIDER = "Act as an expert software developer. All changes must use this *SEARCH/REPLACE block* format."
GPTME = "You are gptme v0.35.1, a general-purpose AI assistant powered by LLMs."
MINI = "You are a helpful assistant.\n```mswea_bash_command\nyour_command_here\n```"
BUILTIN = loop._WITH_TEXT
CLAUDE_REFUSES = "The user doesn't want to proceed with this tool use. The tool use was rejected."
KIMI_FAILS = "Wall time: 0.000 seconds\n<system>ERROR: Tool execution failed.</system>\n"
VIBE_FAILS = '{"result":{"type":"error","error":{"name":"%s","message":"No."}}}'


def exchange(path, requests, replies):
    writer = ExchangeWriter(stored := BytesIO(), str)
    for number, (data, reply) in enumerate(zip(requests, replies, strict=True)):
        facts = {"method": "POST", "path": path, "api": "any", "start": 0, "secs": 0, "outcome": "answered"}
        results = find_api(path).summarize(path, data).results
        call = StoredCall(number=number, **facts, asked_at=100 + number, results=results, reply=reply)
        writer.write(call, data, [])
    return stored.getvalue()


def calling(name, arguments, id=""):
    return Reply(calls=[Call(name=name, arguments=json.dumps(arguments), id=id)], tools=[name])


def by_tools(*steps, path=PATHS[0], end=FINISHED):
    """Each step is a tool's name, its arguments and its output, which is None if it was never reported."""
    replies = [calling(name, arguments) for name, arguments, _ in steps]
    replies += [] if steps[-1][2] is None else [Reply(text="Run `pytest`:\n```sh\nmake\n```", tools=["a"])]
    requests = [request(path, "", "Go.", steps[:number], ["a"]) for number in range(len(replies))]
    return list_actions(read_model_calls(exchange(path, requests, replies), [0]), [end])


def by_text(instructions, *replies, end=FINISHED):
    """Each reply comes with what the agent answered."""
    calls = [ModelCall(1, Reply(text=text), [], feedback=feedback) for text, feedback in replies]
    return list_actions(ModelCalls(tuple(calls), RequestSummary(instructions=instructions), False), [end])


def ran(actions, pattern="pytest"):
    return find_command(pattern, actions, "/app", None).holds


@pytest.mark.parametrize("path", PATHS)
def test_in_each_api_a_reported_call_ran_and_a_denied_or_mentioned_one_did_not(path):
    steps = ("Bash", {"command": "ls"}, "a.py"), ("Bash", {"command": "rm a.py"}, CLAUDE_REFUSES)
    actions = by_tools(*steps, path=path)
    assert [ran(actions, one) for one in ("^ls", "^rm", "pytest", "make")] == [True, False, False, False]
    assert [(one.earliest, one.latest) for one in actions] == [(100, 101), (101, 102)]


@pytest.mark.parametrize(
    ("tool", "output", "expected"),
    [
        ("Bash", "Exit code 3\nranone", True),
        ("Bash", "<tool_use_error>InputValidationError: Bash failed</tool_use_error>", False),
        ("Bash", "PreToolUse:Bash hook error: [./guard.sh]: not here", False),
        ("Bash", f"{CLAUDE_REFUSES} Correction to the text above: this call was stopped while running", True),
        (
            "exec_command",
            "Chunk ID: de22ef\nWall time: 0.0 seconds\nProcess exited with code 3\nOutput:",
            True,
        ),
        ("exec_command", "failed to parse function arguments: invalid type", False),
        ("exec_command", "Wall time: 1.1 seconds\naborted by user", None),
        ("run_shell_command", "Command: pytest\nDirectory: (root)\nOutput: ok\nExit Code: 3", True),
        ("run_shell_command", "<untrusted_context>\nOutput: (empty)\n</untrusted_context>", True),
        ("run_shell_command", "[Operation Cancelled] Reason: User did not allow tool call", False),
        ("run_shell_command", "params/timeout must be number", False),
        ("run_shell_command", "File /a has not been read in this session.", False),
        ("run_shell_command", "Tool execution result was not recorded — likely interrupted", None),
        ("run_shell_command", "Words that a later release has for a refusal.", None),
        ("bash", "(no output)", True),
        ("bash", "Command aborted", True),
        ("bash", "sh: a: Permission denied", True),
        ("bash", 'Validation failed for tool "bash":\n  - timeout: expected number', False),
        ("bash", "The user rejected permission to use this specific tool call.", False),
        ("bash", "The bash tool was called with invalid arguments: SchemaError", False),
        ("bash", "\n<shellId: 0 completed with exit code 0>", True),
        ("bash", "Denied by preToolUse hook: not here", False),
        ("bash", 'Invalid input: "description": Required', False),
        ("bash", "The execution of this tool, or a previous tool was interrupted.", None),
        ("bash", '{"command":"pytest","returncode":1,"stderr":"","stdout":""}', True),
        ("bash", VIBE_FAILS % "tool_denied", False),
        ("bash", VIBE_FAILS % "InvalidToolCall", False),
        ("Bash", f"{KIMI_FAILS}Interrupted by user", True),
        ("Bash", f'{KIMI_FAILS}Tool "Bash" was not run because the user rejected the approval', False),
        ("run_commands", '[{"query":"pytest","result":"","error":"Command failed","success":false}]', True),
        ("run_commands", '{"error":"This tool call was rejected by the user and not executed."}', False),
        ("run_commands", '{"error":"Words of a hook."}', None),
        ("run_shell", "ok\n[exit status 0]", True),
        ("run_shell", loop._DENIED, False),
        ("run_shell", loop._INTERRUPTED, None),
    ],
)
def test_the_report_of_each_agents_shell_tool_says_whether_the_command_ran(tool, output, expected):
    argument = "cmd" if tool == "exec_command" else "command"
    assert ran(by_tools((tool, {argument: "pytest"}, output))) is expected


@pytest.mark.parametrize("tool", ["Bash", "bash", "run_shell"])
def test_an_output_that_begins_like_another_agents_refusal_does_not_show_that_nothing_ran(tool):
    assert ran(by_tools((tool, {"command": "pytest"}, "Blocked: 3 jobs"))) is None


def test_a_command_may_be_a_list_of_words():
    assert ran(by_tools(("shell", {"command": ["bash", "-lc", "ls; pytest"]}, "ok")), "^pytest") is True


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["ls", "pytest -q"], True),
        (["ls", {"command": "pytest", "args": ["-q"]}], True),
        ([{"command": "echo", "args": ["a; pytest"]}, "ls"], False),
        (["ls", ["ls", 3], {"program": "pytest"}], None),
    ],
)
def test_a_list_under_commands_holds_whole_commands(commands, expected):
    actions = by_tools(("run_commands", {"commands": commands}, '[{"query":"ls"}]'))
    assert ran(actions, "pytest" if expected is None else "^pytest") is expected


def test_the_text_of_an_edit_a_search_or_a_plan_is_no_command():
    steps = [
        (name, {"path": "a.py", "content": "import pytest"}, "ok") for name in ("Write", "grep", "todowrite")
    ]
    actions = by_tools(*steps)
    assert ran(actions) is False
    assert [(one.written, one.may_write) for one in actions] == [(("a.py",), False), ((), False), ((), False)]


@pytest.mark.parametrize("output", [None, "Wall time: 1.1 seconds\naborted by user"])
@pytest.mark.parametrize(("end", "expected"), [(DENIED, False), (CUT, None), (FINISHED, None)])
def test_a_last_call_with_no_clear_report_is_known_only_if_we_denied_it(output, end, expected):
    call = ModelCall(1, calling("exec_command", {"cmd": "pytest"}), [output])
    assert ran(list_actions(ModelCalls((call,), RequestSummary(), False), [end])) is expected


def test_of_two_unreported_calls_either_may_be_the_denied_one():
    calls = [Call(name="bash", arguments=json.dumps({"command": one})) for one in ("pytest", "rm a")]
    record = ModelCalls((ModelCall(1, Reply(calls=calls), [None, None]),), RequestSummary(), False)
    assert ran(list_actions(record, [DENIED])) is None


def test_a_denied_call_that_the_agent_drops_does_not_get_the_result_of_the_call_before():
    path, first = PATHS[3], ("bash", {"command": "ls"}, "a.py")
    requests = [request(path, "", "Go.", steps, ["bash"]) for steps in ([], [first], [first])]
    requests[2]["contents"].append({"parts": [{"text": "Go on."}]})
    replies = [calling(*first[:2]), calling("bash", {"command": "pytest"}), Reply(tools=["bash"])]
    actions = list_actions(read_model_calls(exchange(path, requests, replies), [0, 2]), [DENIED, FINISHED])
    assert [one.ran for one in actions] == [True, False]


def test_a_reply_that_the_agent_asked_for_again_does_not_get_the_result_of_the_call_before():
    path, first = PATHS[4], ("bash", {"command": "ls"}, "a.py")
    requests = [request(path, "", "Go.", steps, ["bash"]) for steps in ([], [first], [first])]
    replies = [calling(*first[:2]), calling("bash", {"command": "pytest"}), Reply(tools=["bash"])]
    actions = list_actions(read_model_calls(exchange(path, requests, replies), [0]), [FINISHED])
    assert [one.ran for one in actions] == [True, None]


def test_an_agent_with_tools_is_not_taken_for_one_that_its_instructions_name():
    call = ModelCall(1, Reply(text=block("bash"), tools=["bash"]), [])
    record = ModelCalls((call,), RequestSummary(instructions=AIDER, tools=("bash",)), False)
    assert list_actions(record, [FINISHED]) == []


def test_a_turn_counts_as_denied_only_if_the_agent_asked():
    steps = [Step(prompt="a", interrupt="test -f a"), Step(prompt="b", approve=False)]
    assert describe_turns(steps, LastTurn(1, asked=True)) == [CUT, DENIED]
    assert describe_turns(steps, LastTurn(1, asked=False, timed_out=True)) == [CUT, CUT]
    assert describe_turns(steps, LastTurn(0, missed_interrupt=True)) == [FINISHED]


def block(tag, body="pytest"):
    return f"I will do this.\n\n```{tag}\n{body}\n```\n"


def edit(body="pytest"):
    return f"run.sh\n```bash\n<<<<<<< SEARCH\n=======\n{body}\n>>>>>>> REPLACE\n```\n"


@pytest.mark.parametrize(
    ("agent", "replies", "end", "expected"),
    [
        (AIDER, [(edit("ls") + block("bash"), "")], FINISHED, True),
        (AIDER, [(block("bash"), "")], DENIED, False),
        (AIDER, [(block("bash"), "")], CUT, None),
        (AIDER, [(edit() + block("python") + "Run `pytest`.", "")], FINISHED, False),
        (AIDER, [(block("bash"), "I added these files to the chat: a.py"), ("Done.", "")], FINISHED, False),
        (AIDER, [(block("bash"), "# Fix any errors below, if possible."), ("Done.", "")], FINISHED, True),
        (GPTME, [(block("shell"), "Ran command: `pytest`\n\nReturn code: 3")], FINISHED, True),
        (GPTME, [(block("shell"), "Command interrupted: `pytest`")], CUT, True),
        (GPTME, [(block("shell"), "Declined by user")], DENIED, False),
        (GPTME, [(block("shell", "ls") + block("shell"), "Ran allowlisted command: `ls`")], FINISHED, False),
        (GPTME, [(block("bash"), "")], FINISHED, False),
        (GPTME, [(block("save README.md", block("shell")), "Saved to README.md")], FINISHED, False),
        (GPTME, [(block("ipython", "!pytest"), "Executed code block.")], FINISHED, None),
        (MINI, [(block("mswea_bash_command"), "<returncode>3</returncode>")], FINISHED, True),
        (MINI, [(block("mswea_bash_command"), "Commands not executed. The user rejected")], DENIED, False),
        (
            MINI,
            [(2 * block("mswea_bash_command"), "<returncode>0</returncode>\nFormat error")],
            FINISHED,
            False,
        ),
        (MINI, [(block("bash"), "Format error")], FINISHED, False),
        (MINI, [(block("mswea_bash_command"), "")], CUT, None),
        (BUILTIN, [(block("sh"), "Result:\n[exit status 0]")], FINISHED, True),
        (BUILTIN, [(block("sh"), f"Result:\n{loop._DENIED}")], DENIED, False),
        (BUILTIN, [(block("sh"), "")], FINISHED, True),  # it stopped at its limit of steps
        (BUILTIN, [("$ pytest", "Result:\n[exit status 0]")], FINISHED, True),
        (BUILTIN, [("$ pytest", "")], FINISHED, False),  # it was started without --rescue
        (BUILTIN, [(f"<think>{block('sh')}</think>Done.", "")], FINISHED, False),
        ("You are someone's own agent.", [("<run>pytest</run>", "ok")], FINISHED, None),
        ("You are someone's own agent.", [("<run>ls</run>", "ok")], FINISHED, False),
    ],
)
def test_an_agent_that_reads_its_commands_from_text_is_followed_by_its_own_rules(
    agent, replies, end, expected
):
    assert ran(by_text(agent, *replies, end=end)) is expected


def test_aider_makes_its_edits_before_it_runs_the_commands_of_the_same_reply():
    actions = by_text(AIDER, (block("bash") + edit("ls"), ""))
    assert [(one.written, one.script) for one in actions] == [(("run.sh",), ""), ((), "pytest\n")]


def test_what_we_assume_of_the_builtin_agent_is_true():
    assert all(text.startswith(text_agents.BUILTIN_PROMPT) for text in (loop._WITH_TEXT, loop._WITH_TOOLS))
    assert (text_agents._BUILTIN_MAX_STEPS, 2 * loop.MAX_TEXT_STEPS) == (loop.MAX_STEPS, loop.MAX_STEPS)


@pytest.mark.parametrize(
    ("name", "step", "expected"),
    [
        ("folding", ("Skill", {"skill": "folding"}, "Launching skill: folding"), True),
        ("folding", ("activate_skill", {"name": "folding"}, "<activated_skill>"), True),
        ("folding", ("skill", {"name": "folding"}, 'Skill "folding" not found.'), False),
        ("folding", ("read", {"path": "skills/folding/SKILL.md"}, "---\nname: folding\n---"), True),
        ("folding", ("bash", {"command": "cat skills/folding/SKILL.md"}, "cat: No such file"), False),
        ("fold", ("Skill", {"skill": "folding"}, "Launching skill: folding"), False),
        ("my-words", ("mcp__my_words__tell", {}, "marzipan"), True),
        ("words", ("mcp_words_tell", {}, "marzipan"), True),
        ("words", ("words_tell", {}, "marzipan"), True),
        ("words", ("words-tell", {}, "marzipan"), True),
        ("words", ("run_typescript", {"code": "await tools.mcp_words.tell({})"}, "marzipan"), True),
        ("tell", ("run_typescript", {"code": "await tools.mcp_words.tell({})"}, "marzipan"), True),
        ("folding", ("skills", {"skill": "folding"}, "<command-name>folding</command-name>"), True),
        ("words", ("codemode", {"code": "return await tools.mcp__words__tell({})"}, "marzipan"), True),
        ("words", ("mcp__words__tell", {}, CLAUDE_REFUSES), False),
        ("words", ("mcp__words__tell", {}, None), None),
        ("other", ("other_tell", {}, "marzipan"), None),
        ("tell", ("mcp__words__tell", {}, "marzipan"), True),
        ("Read", ("read", {"path": "a"}, "text"), True),
        ("read", ("read_file", {"path": "a"}, "text"), False),
    ],
)
def test_a_skill_a_server_or_a_tool_is_used_only_if_the_call_was_carried_out(name, step, expected):
    assert find_use(name, by_tools(step), {"MCP server words": "used"}).holds is expected


def test_a_skill_of_the_side_is_used_once_its_text_has_reached_the_model():
    verdicts = [find_use("folding", [], {"skill folding": state}) for state in ("used", "offered")]
    assert [verdict.holds for verdict in verdicts] == [True, False]
