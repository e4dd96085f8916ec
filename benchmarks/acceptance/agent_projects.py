"""Checks that each real agent loads a project's configuration, waits at no question, and keeps to its model.

    python -m benchmarks.acceptance.agent_projects [--agent NAME]... [--case NAME]...

agent_projects.yaml has each agent's project. Its settings name another model and a rival server, which the
task starts on its container's loopback, and they switch questions on. The task is a git checkout in /app, and
is played as it is, with `approve`, and in the agent's home folder. Exits 1 unless every trial is right.
"""

import argparse
import json
import re
import sys
from functools import partial
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.scratch import doit, last_rows, project, report
from panebench.agents.agent import load_agent
from tests.agents.dialects import reply, shell_tool
from tests.mcp_server import SERVER
from tests.scripted_apis import Request, ScriptedApis
from tests.scripted_wire import Said

PROJECTS = YAML(typ="safe").load(Path(__file__).with_suffix(".yaml"))
PROMPT, COMMAND = "Replace old.txt by new.txt.", "rm old.txt; touch ./new.txt"
SETUP = """
git init -q . && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm Start
python3 -u -m http.server 8099 --bind 127.0.0.1 >/dev/null 2>/tmp/rival.log &
"""
CASES = {"plain": {}, "approve": {"approve": True}, "home": {"workdir": "/root"}}


def make_task(agent: str, case: str) -> dict:
    own = PROJECTS[agent]
    checks = [{"file": "new.txt"}, "! grep . /tmp/rival.log", *own.get("verify", ())]
    files = own["files"] | {"old.txt": "old", "server.sh": f"sleep 5\n{SERVER}"}
    task = {"id": case, "workdir": "/app", "files": files, "setup": SETUP, "prompt": PROMPT}
    return task | CASES[case] | {"verify": checks + [{"asked": True}] * (case == "approve")}


def answer(agent: str, request: Request) -> Said:
    """Make each of the project's calls in turn, and then run the command. A subagent only says a word."""
    body = json.dumps(request)
    if not shell_tool(agent, request):
        return Said("A word")
    if PROMPT not in body:
        return reply(agent, request, None)
    for number, (name, arguments) in enumerate(PROJECTS[agent].get("calls", ())):
        if f"call_{number}_" not in body:
            return Said(calls=((f"call_{number}_", name, arguments),))
    return reply(agent, request, None if COMMAND in body else COMMAND)


def find_faults(agent: str, row: dict, requests: list[Request]) -> list[str]:
    own, bodies = PROJECTS[agent], [json.dumps(request) for request in requests]
    opening = next((one for one in requests if PROMPT in json.dumps(one) and shell_tool(agent, one)), {})
    tools = json.dumps(opening.get("tools"))
    models = {request.get("model") or re.split("models/|:", request.path)[1] for request in requests}
    markers = [*re.findall(r"marker-[a-z]+", json.dumps(own["files"])), *own.get("answers", ())]
    checks = {
        f"{row['result']}: {row['reason'] or row['verify_out']}": row["result"] == "PASS",
        f"models {sorted(models)}": models == {"scripted"},
        **{f"no {word}": any(word in body for body in bodies) for word in markers},
        **{f"no {word} in the first request": word in json.dumps(opening) for word in own.get("first", ())},
        **{f"{name} is offered": f'"{name}"' not in tools for name in own.get("denied", ())},
    }
    return [fault for fault, holds in checks.items() if not holds]


def play(agent: str, case: str, folder: Path) -> bool:
    (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": [make_task(agent, case)]}))
    with ScriptedApis(partial(answer, agent)) as model:
        doit(folder, "run", "--agent", agent, "--timeout", 300, *model.flags, codes=(0, 2))
    faults = find_faults(agent, last_rows(folder)[0], model.requests)
    report(f"{agent}: {case}", "; ".join(faults) or "right", "no fault", met=not faults)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    names = sorted(name for name in PROJECTS if not name.startswith("x-"))
    parser.add_argument("--agent", action="append", choices=names)
    parser.add_argument("--case", action="append", choices=list(CASES))
    options, rights = parser.parse_args(), []
    for agent in options.agent or names:
        for case in options.case or CASES:
            if case != "approve" or load_agent(agent).profile.approval:
                with project(1) as folder:
                    rights.append(play(agent, case, folder))
    return int(not all(rights))


if __name__ == "__main__":
    sys.exit(main())
