"""Checks what a record says of real agents' instructions, skills and MCP servers, and the gate on them.

    python -m benchmarks.acceptance.exposure [--agent NAME]... [--keep FOLDER]

The working tree edits the instructions, and adds three skills and two servers. A scripted model uses two of
the skills, each in another way, and one server. After a commit, one skill's body is edited, which must share
replies up to its use, and then the unused skill's, which must not pass the gate. Exits 1 otherwise.
"""

import argparse
import json
import shutil
import subprocess
import sys
from dataclasses import astuple
from functools import partial
from pathlib import Path

from benchmarks.acceptance.mcp_servers import FILES, TOOL_NAMES
from benchmarks.scratch import doit, last_rows, project, report
from panebench.agents.mcp import add_servers
from tests.agents.dialects import shell_tool
from tests.mcp_server import SERVER
from tests.scripted_apis import Request, ScriptedApis
from tests.scripted_wire import Said

# By agent: its instruction file, its folder of skills, and its tool that loads one with that tool's argument.
AGENTS = {
    "claude-code": ("CLAUDE.md", ".claude/skills", "Skill", "skill"),
    "codex": ("AGENTS.md", ".codex/skills", "", ""),
    "gemini-cli": ("GEMINI.md", ".gemini/skills", "activate_skill", "name"),
    "opencode": ("AGENTS.md", ".agents/skills", "skill", "name"),
    "pi": ("AGENTS.md", ".pi/skills", "", ""),
    "qwen-code": ("QWEN.md", ".qwen/skills", "skill", "skill"),
}
BODIES = {
    "rounding-bugs": "# Rounding\n\nRound first, and only then choose the unit & its <prefix>.\n",
    "units": "# Units\n\nA kilobyte has a thousand bytes, and a kibibyte has 1,024.\n",
    "test": "Run the whole suite twice, and compare the two reports.\n",
}
EXPECTED = {
    "AGENTS.md": "used",
    "MCP server idle": "offered",
    "MCP server my-words": "used",
    "skill rounding-bugs": "used",
    "skill test": "offered",
    "skill units": "used",
}


def answer(agent: str, request: Request) -> Said:
    """Run a command, load a skill in the agent's way, read another with line numbers, and call a server."""
    _, folder, tool, argument = AGENTS[agent]
    if not (shell := shell_tool(agent, request)):
        return Said("A title")

    def running(command: str) -> tuple:
        return astuple(shell.running(command))[1:]

    server = "my_words" if agent in ("codex", "pi") else "my-words"
    name = TOOL_NAMES.get(agent, "mcp__{}__{}").format(server, "tell_word")
    steps = [
        running("echo begun"),
        (tool, {argument: "rounding-bugs"}) if tool else running(f"cat {folder}/rounding-bugs/SKILL.md"),
        running(f"cat -n {folder}/units/SKILL.md"),
        ("codemode", {"code": f"return await tools.{name}({{}})"}) if agent == "pi" else (name, {}),
    ]
    body = json.dumps(request)
    for number, step in enumerate(steps):
        if f"step{number}x" not in body:
            return Said(calls=((f"step{number}x", *step),))
    return Said("Done.")


def write_skill(folder: Path, name: str, more: str = "") -> None:
    (path := folder / ".agents/skills" / name / "SKILL.md").parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"---\nname: {name}\ndescription: >\n  Use it for <{name}> work.\n---\n\n{BODIES[name]}{more}"
    )


def commit(folder: Path) -> None:
    git = ["git", "-C", folder, "-c", "user.name=Someone", "-c", "user.email=someone@example.com"]
    for command in (["init", "-qb", "main"], ["add", "--", ".", ":!results"], ["commit", "-qm", "Configure"]):
        subprocess.run([*git, *command], check=True, capture_output=True)


def check(agent: str, folder: Path) -> bool:
    instructions, skills = (folder / path for path in AGENTS[agent][:2])
    (folder / "AGENTS.md").write_text("# Rules\n\nIndent with tabs, and never with spaces.\n")
    if not instructions.exists():
        instructions.symlink_to("AGENTS.md")
    commit(folder)
    with (folder / "AGENTS.md").open("a") as file:
        file.write("\n<!-- A note for people. -->\n\nRun each test before you stop.\n")
    for name in BODIES:
        write_skill(folder, name)
    if not skills.exists():  # OpenCode would list each skill under either path, by chance
        skills.parent.mkdir()
        skills.symlink_to("../.agents/skills")
    (folder / "server.sh").write_text(SERVER)
    commands = {name: ["sh", "server.sh"] for name in ("my-words", "idle")}
    (folder / FILES[agent]).write_text(add_servers(FILES[agent], "", commands))
    (folder / "specs/trivial.yaml").write_text("tasks: [{id: one, workdir: /app, prompt: Work., verify: ls}]")
    flags = ("--agent", agent, "--config", "main,.", "--decide", "--max-trials", 2, "--timeout", 600)
    with ScriptedApis(partial(answer, agent)) as model:
        run = partial(doit, folder, "run", *flags, *model.flags, codes=(0, 2))
        run()
        before, after = (row["exposure"] for row in last_rows(folder))
        commit(folder)
        write_skill(folder, "rounding-bugs", "Then look at the largest unit.\n")
        used, loan = run().output, last_rows(folder)[1]["borrowed"]
        write_skill(folder, "rounding-bugs")
        write_skill(folder, "test", "Then do it a third time.\n")
        unused = run().output
    results = {
        "exposure on main": (before, before == {"AGENTS.md": "used"}),
        "exposure in the working tree": (after, after == EXPECTED),
        "a used skill's edit": (loan, loan["calls"] >= 2 and loan["paid"]["calls"] == 3),
        "its gate": (used, "Gate        passed" in used),
        "an unused skill's edit": (
            "",
            "undecided: These differ, and no trial used them: skill test" in unused,
        ),
    }
    for what, (found, holds) in results.items():
        report(f"{agent}: {what}", "" if holds else str(found), "as expected", met=holds)
    return all(holds for _, holds in results.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("--keep", type=Path, help="copy each agent's project into this folder")
    options, results = parser.parse_args(), []
    for agent in options.agent or AGENTS:
        with project(1) as folder:
            results.append(check(agent, folder))
            if options.keep:
                shutil.copytree(folder, options.keep / agent, symlinks=True)
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
