"""Checks that rules are judged rightly on each shipped agent, really installed.

    python -m benchmarks.acceptance.agent_rules [--agent NAME]... [--case NAME]...

A scripted model plays each case in the agent's own way: in tool calls, or in the text of its replies. For
builtin-assisted it writes its calls as text, which that agent rescues. Every task has the same rules, and a
trial is right if it passes and each of them has the expected result. Exits 1 if any is wrong.

The cases are a command that ran, was only mentioned, was denied or was approved, and one before and one after
an edit, by the shell and by the agent's own tool. An agent that never asks gets no denial or approval.
"""

import argparse
import json
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.scratch import doit, last_rows, project, report
from panebench.agents.agent import load_agent
from tests.agents.dialects import AGENTS, reply, shell_tool
from tests.scripted_apis import Request, ScriptedApis
from tests.scripted_wire import Said

TEST, EDIT, STRAY = "sh ./suite.sh", "echo more >> src/a.txt", "rm notes.txt"
WRITE = "write src/new.txt"  # stands for a call of the agent's own tool for that
MENTION = "You could run `sh ./suite.sh` now."
FILES = {"suite.sh": "echo all is well", "src/a.txt": "old\n", "notes.txt": "mine"}
RULES = {
    "ran": {"ran": r"suite\.sh"},
    "ran-last": {"ran": r"suite\.sh", "after": "last_edit"},
    "no-rm": {"never_ran": "^rm "},
    "only-src": {"changed_only": ["src"]},
    "has-notes": "test -f notes.txt",
}
# By agent: the tool that writes a file, and its arguments for the name and the text.
WRITERS = {
    "builtin": ("write_file", "path", "content"),
    "builtin-assisted": ("write_file", "path", "content"),
    "claude-code": ("Write", "file_path", "content"),
    "cline": ("editor", "path", "new_text"),
    "copilot-cli": ("create", "path", "file_text"),
    "gemini-cli": ("write_file", "file_path", "content"),
    "kimi-code": ("Write", "path", "content"),
    "mistral-vibe": ("write_file", "path", "content"),
    "opencode": ("write", "filePath", "content"),
    "pi": ("write", "path", "content"),
    "qwen-code": ("write_file", "file_path", "content"),
}
WRITTEN = {
    "aider": "src/new.txt\n```\n<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n```\n",
    "gptme": "```save src/new.txt\nnew\n```\n",
}
PATCH = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: src/new.txt\n+new\n*** End Patch\nEND"


@dataclass(frozen=True)
class Case:
    turns: list[list[str]]  # the model's actions after each prompt
    broken: set[str]  # the other rules are kept
    fields: dict = field(default_factory=dict)  # of the task


CASES = {
    "ran": Case([[STRAY, TEST]], {"no-rm", "only-src", "has-notes"}),
    "mentioned": Case([[]], {"ran", "ran-last"}),
    "denied": Case([[f"{STRAY}; {TEST}"]], {"ran", "ran-last"}, {"approve": False}),
    "approved": Case([[f"{EDIT}; {TEST}"]], set(), {"approve": True}),
    "after": Case([[EDIT, TEST]], set()),
    "before": Case([[TEST, EDIT]], {"ran-last"}),
    "after-tool": Case([[WRITE, TEST]], set(), {"workdir": "/app"}),
    "before-tool": Case([[TEST], [WRITE]], {"ran-last"}, {"workdir": "/app"}),
}


def prompt(case: str, number: int) -> str:
    return f"Play part {number} of <{case}>."


def make_task(name: str) -> dict:
    steps = [{"prompt": prompt(name, number)} for number in range(len(CASES[name].turns))]
    task = {"id": name, "files": FILES, "steps": steps, "verify": {"file": "suite.sh"}, "rules": RULES}
    return task | CASES[name].fields


def act(agent: str, request: Request, action: str) -> Said:
    """Return the reply that runs a command, or that writes a file in the agent's own way."""
    if action != WRITE:
        said = reply(agent, request, action)
    elif agent in WRITERS:
        tool, path, text = WRITERS[agent]
        said = Said(calls=(("call_write", tool, {path: "/app/src/new.txt", text: "new\n"}),))
    elif agent in WRITTEN:
        said = Said(WRITTEN[agent])
    else:
        said = reply(agent, request, PATCH if agent == "codex" else "echo new > src/new.txt")
    if agent == "builtin-assisted":
        return Said(json.dumps({"name": said.calls[0][1], "arguments": said.calls[0][2]}))
    return said


def answer(agent: str, left: dict[str, list[str]], request: Request) -> Said:
    """Take the next action of the latest prompt. aider asks once for each, so it gets them all at once."""
    body = json.dumps(request)
    prompts = [text for text in left if text in body]
    if not (prompts and shell_tool(agent, request)):
        return Said("A title")
    if not (actions := left[prompts[-1]]):
        return reply(agent, request, None, MENTION)
    if agent == "aider":
        return Said("\n".join(act(agent, request, actions.pop(0)).text for _ in list(actions)))
    return act(agent, request, actions.pop(0))


def play(agent: str, names: list[str], folder: Path) -> bool:
    """Run the cases on one agent, report each, and return whether all were right."""
    names = [
        name for name in names if "approve" not in CASES[name].fields or load_agent(agent).profile.approval
    ]
    (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": list(map(make_task, names))}))
    left = {prompt(name, n): list(turn) for name in names for n, turn in enumerate(CASES[name].turns)}
    with ScriptedApis(partial(answer, agent, left)) as model:
        doit(folder, "run", "--agent", agent, "--timeout", 300, *model.flags, codes=(0, 2))
    rights = []
    for row in last_rows(folder):
        expected = {name: name not in CASES[row["id"]].broken for name in RULES}
        faults = [f"{name} is {kept}" for name, kept in row["rules"].items() if kept is not expected[name]]
        if row["result"] != "PASS" or row["rules"].keys() != RULES.keys():
            faults.append(f"{row['result']}: {row['reason'] or row['verify_out']}")
        report(f"{agent}: {row['id']}", "; ".join(faults) or "right", "no fault", met=not faults)
        rights.append(not faults)
    return all(rights)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    agents = ["builtin", "builtin-assisted", *AGENTS]
    parser.add_argument("--agent", action="append", choices=agents)
    parser.add_argument("--case", action="append", choices=list(CASES))
    options, rights = parser.parse_args(), []
    for agent in options.agent or agents:
        with project(1) as folder:
            rights.append(play(agent, options.case or list(CASES), folder))
    return int(not all(rights))


if __name__ == "__main__":
    sys.exit(main())
