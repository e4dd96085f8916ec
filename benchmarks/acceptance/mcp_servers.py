"""Checks that real agents get real MCP servers in a container with no network, and a Harbor task's tools.

    python -m benchmarks.acceptance.mcp_servers [--agent NAME]...

A project declares one server that npx fetches and one that uvx fetches. A scripted model calls a tool of
each, on the sandbox image and on a task's own image with no Python. Then it calls the server of a Harbor
task, whose skill it must have been offered. Exits 1 unless each answer came back.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from benchmarks.scratch import doit, last_rows, project, report
from panebench.agents.mcp import add_servers
from tests.agents.dialects import shell_tool
from tests.harbor_folder import harbor_task, rewarding
from tests.mcp_server import SERVER
from tests.portable_agent import WITHOUT_PYTHON
from tests.scripted_apis import Request, ScriptedApis
from tests.scripted_wire import Said

FILES = {
    "claude-code": ".mcp.json",
    "codex": ".codex/config.toml",
    "copilot-cli": ".github/mcp.json",
    "gemini-cli": ".gemini/settings.json",
    "kimi-code": ".kimi-code/mcp.json",
    "mistral-vibe": ".vibe/config.toml",
    "opencode": "opencode.json",
    "pi": ".pi/mcp.json",
    "qwen-code": ".qwen/settings.json",
}
AGENTS = sorted([*FILES, "cline"])  # which reads no servers in a project
TOOL_NAMES = {
    "cline": "{}__{}",
    "codex": "mcp__{}/{}",
    "copilot-cli": "{}-{}",
    "gemini-cli": "mcp_{}_{}",
    "mistral-vibe": "mcp_{}.{}",
    "opencode": "{}_{}",
}
# These offer a server's tools to their scripts alone: the tool that runs one, and its code around a call.
SCRIPTS = {
    "mistral-vibe": ("run_typescript", "async function main() {{ return await tools.{}({}) }}"),
    "pi": ("codemode", "return await tools.{}({})"),
}
COMMANDS = {
    "memory": ["npx", "-y", "@modelcontextprotocol/server-memory@latest"],
    "time": ["uvx", "mcp-server-time", "--local-timezone=UTC"],
}
# By a tool's name: its server, its arguments, and words that only its answer has.
Calls = Mapping[str, tuple[str, dict, str]]
REAL_CALLS: Calls = {
    "read_graph": ("memory", {}, r'relations\\*": ?\[\]'),
    "get_current_time": ("time", {"timezone": "Asia/Tokyo"}, r"\+09:00"),
}
HARBOR_CALLS: Calls = {"tell_word": ("words", {}, "marzipan")}
SKILL = "---\nname: crane-folding\ndescription: How to fold a paper crane.\n---\nFold it twice.\n"


def answer(agent: str, calls: Calls, wanted: str, request: Request) -> Said:
    """Call each tool in turn. Then say which answers came, and whether the request has `wanted`."""
    body = json.dumps(request)
    if not shell_tool(agent, request):
        return Said("A title")
    for tool, (server, arguments, _) in calls.items():
        if f"call_{tool}" not in body:
            name = TOOL_NAMES.get(agent, "mcp__{}__{}").format(server, tool)
            if agent in SCRIPTS:
                runner, code = SCRIPTS[agent]
                name, arguments = runner, {"code": code.format(name, json.dumps(arguments))}
            return Said(calls=((f"call_{tool}", name, arguments),))
    missing = [words for words in (wanted, *(one[2] for one in calls.values())) if not re.search(words, body)]
    return Said(f"Missing: {missing}" if missing else "All answered.")


def run(agent: str, calls: Calls, wanted: str, folder: Path, *flags: str) -> bool:
    with ScriptedApis(partial(answer, agent, calls, wanted)) as model:
        doit(folder, "run", "--agent", agent, "--timeout", 600, *flags, *model.flags, codes=(0, 2))
    rights = []
    for row in last_rows(folder):
        unused = [f"{item} is {state}" for item, state in row["exposure"].items() if state != "used"]
        said = row["reason"] or "; ".join([row["summary"], *unused])
        rights.append(row["result"] == "PASS" and said == "All answered.")
        report(f"{agent}: {row['id']}", said, "all answered", met=rights[-1])
    return all(rights)


def check_project(agent: str) -> bool:
    with project(1) as folder:
        subprocess.run(["git", "init", "-q", folder], check=True)
        (file := folder / FILES[agent]).parent.mkdir(exist_ok=True)
        file.write_text(add_servers(FILES[agent], "", COMMANDS))
        task = {"prompt": "Use the servers.", "verify": "! command -v npx && ! command -v uvx"}
        tasks = [task | {"id": "sandbox"}, task | {"id": "own-image", "install": WITHOUT_PYTHON}]
        (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": tasks}))
        return run(agent, REAL_CALLS, "", folder, "--config", ".")


def check_harbor(agent: str) -> bool:
    with project(1) as folder:
        config = 'workdir = "/app"\nskills_dir = "/app/skills"\n[[environment.mcp_servers]]\nname = "words"\n'
        config += 'transport = "stdio"\ncommand = "sh"\nargs = ["/app/server.sh"]'
        files = {"environment/server.sh": SERVER, "environment/skills/crane-folding/SKILL.md": SKILL}
        harbor_task(folder / "set/harbor", config, files | {"tests/test.sh": rewarding("true")})
        return run(agent, HARBOR_CALLS, "crane-folding", folder, "--suite", "set")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    agents = parser.parse_args().agent or AGENTS
    results = [*(check_project(agent) for agent in agents if agent in FILES), *map(check_harbor, agents)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
