"""Checks that `--config main,.` reaches real agents, and that exposure and the gate say what happened.

    python -m benchmarks.acceptance.config [--agent NAME]...

The task is a past fix of the project's own repository, and a scripted model plays three runs:

1. The working tree has changed instructions, two new skills and two new MCP servers. The model uses one each.
2. It differs from main in the body of the skill that is used. Replies must be shared until that is read.
3. It differs in the body of the skill that is never used. That must give no verdict of equivalent.

Exits 1 if anything is wrong.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.acceptance.mcp_servers import FILES, TOOL_NAMES
from benchmarks.scratch import doit, last_rows, project, report
from panebench.agents.mcp import add_servers
from panebench.sandbox import cli
from tests.agents.dialects import shell_tool
from tests.mcp_server import SERVER
from tests.repository import Repository, snapshot
from tests.scripted_apis import Request, ScriptedApis
from tests.scripted_wire import Said

# By agent: its instruction file and its folder of skills. Claude Code's are links to those of Codex.
LAYOUTS = {
    "claude-code": ("AGENTS.md", ".agents/skills"),
    "codex": ("AGENTS.md", ".agents/skills"),
    "gemini-cli": ("GEMINI.md", ".gemini/skills"),
    "pi": ("AGENTS.md", ".agents/skills"),
}
LINKS = {"claude-code": {"CLAUDE.md": "AGENTS.md", ".claude/skills": "../.agents/skills"}}
SKILL_TOOLS = {"claude-code": ("Skill", "skill"), "gemini-cli": ("activate_skill", "name")}
READ_TOOLS = {
    "claude-code": ("Read", "file_path"),
    "gemini-cli": ("read_file", "file_path"),
    "pi": ("read", "path"),
}
# Each of these is in one place alone, so a request that has it proves that this place reached the model.
TEXTS = {
    "task's instructions": "Keep every variable of this old project in capital letters.",
    "main's instructions": "Write short functions, and give each of them a clear name.",
    "new instructions": "Ask the server for the word of the day before you change a file.",
    "skill": "rounding-cents",
    "body": "Round half to even, and only at the very end of a sum.",
    "edited body": "Round half away from zero, and after each step of a sum.",
    "reference": "The table of currencies says how many decimals each one has.",
    "idle body": "Write each release note in the past tense, on one line.",
    "answer": "marzipan",
}
RECORD = "results/run-last.json"
DESCRIPTION = "Use when a total is off by one cent."
Finding = tuple[str, object, object]  # what is checked, what was found and what is right


def skill(name: str, description: str, body: str) -> str:
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def answer(agent: str, request: Request) -> Said:
    """Look around, use the skill and the server if told of them, and fix. Then name the TEXTS that came."""
    if not (tool := shell_tool(agent, request)):
        return Said("A title")
    body = json.dumps(request)
    seen = [name for name, text in TEXTS.items() if text in body]
    shell, argument = tool.name, tool.argument
    calls = {"look": (shell, {argument: "git status --short"})}
    if "skill" in seen and agent in SKILL_TOOLS:
        calls["skill"] = SKILL_TOOLS[agent][0], {SKILL_TOOLS[agent][1]: "rounding-cents"}
    elif "skill" in seen:
        calls["skill"] = shell, {argument: f"cat {LAYOUTS[agent][1]}/rounding-cents/SKILL.md"}
    if "skill" in seen:  # an agent's own tool may refuse a file that git ignores
        path = f"/app/{LAYOUTS[agent][1]}/rounding-cents/table.md"
        reader, field = READ_TOOLS.get(agent, (shell, argument))
        calls["read"] = reader, {field: f"cat {path}" if reader == shell else path}
    if "new instructions" in seen and agent == "pi":  # it offers a server's tools to its scripts alone
        calls["server"] = "codemode", {"code": "return await tools.mcp__words__tell_word({})"}
    elif "new instructions" in seen:
        calls["server"] = TOOL_NAMES.get(agent, "mcp__{}__{}").format("words", "tell_word"), {}
    calls["fix"] = shell, {argument: "echo 4 > total.txt"}
    for step, (name, arguments) in calls.items():
        if f"call_{step}" not in body:
            return Said(calls=((f"call_{step}", name, arguments),))
    return Said(f"Seen: {', '.join(seen)}.")


def make_history(folder: Path, agent: str) -> Repository:
    """Commit a bug, its fix and then main's instructions, and make a task of the fix."""
    repo, (instructions, _) = Repository(folder), LAYOUTS[agent]
    for path, target in LINKS.get(agent, {}).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).symlink_to(target)
    (folder / "specs/trivial.yaml").unlink()
    ignored = "/results\n/specs\n.doit*\n__pycache__\n"
    repo.commit({instructions: TEXTS["task's instructions"], "total.txt": "5\n", ".gitignore": ignored})
    fix = repo.commit({"total.txt": "4\n", "tests/total.sh": "grep -x 4 total.txt"})
    repo.commit({instructions: TEXTS["main's instructions"]})
    only_the_fix = 'test "$(git status --porcelain -- . :!tests)" = " M total.txt"'
    task = {"id": "total", "repo": {"path": "..", "fix": fix}, "prompt": "The total is wrong. Correct it."}
    repo.write(
        {"specs/a.yaml": json.dumps({"tasks": [task | {"verify": ["sh tests/total.sh", only_the_fix]}]})}
    )
    return repo


def run(agent: str, folder: Path, *flags: object) -> dict:
    """Run main against the working tree, and return the record."""
    out = folder / RECORD
    out.unlink(missing_ok=True)
    with ScriptedApis(partial(answer, agent)) as model:
        flags = (*flags, *model.flags, "--model-id", "scripted", "--timeout", 600, "--out", out)
        output = doit(folder, "run", "--agent", agent, "--config", "main,.", *flags, codes=(0, 2)).output
    if not out.exists():
        sys.exit(output)
    return json.loads(out.read_text())


def check_delivery(agent: str, repo: Repository) -> Iterator[Finding]:
    instructions, skills = LAYOUTS[agent]
    commands = {name: ["sh", "tools/server.sh"] for name in ("words", "spare")}
    repo.write(
        {
            instructions: TEXTS["new instructions"],
            f"{skills}/rounding-cents/SKILL.md": skill("rounding-cents", DESCRIPTION, TEXTS["body"]),
            f"{skills}/releasing/SKILL.md": skill("releasing", "Use to make a release.", TEXTS["idle body"]),
            f"{skills}/rounding-cents/table.md": TEXTS["reference"],
            FILES[agent]: add_servers(FILES[agent], "", commands),
            "tools/server.sh": SERVER,
        }
    )
    before = snapshot(repo.folder / ".git")
    main, now = run(agent, repo.folder)["rows"]
    yield "results", [(row["result"], row["reason"] or "") for row in (main, now)], [("PASS", "")] * 2
    yield "main delivers", main["summary"], "Seen: main's instructions."
    yield ". delivers", now["summary"], "Seen: new instructions, skill, body, reference, answer."
    dangling = {".claude/skills": "unseen"} if agent in LINKS else {}  # main has no skills behind that link
    yield "exposure of main", main["exposure"], {instructions: "used"} | dangling
    named = {"skill rounding-cents": "used", "skill releasing": "offered", "MCP server words": "used"}
    yield "exposure of .", now["exposure"], named | {instructions: "used", "MCP server spare": "offered"}
    yield ".git is as it was", snapshot(repo.folder / ".git") == before, True


def check_sharing(agent: str, repo: Repository) -> Iterator[Finding]:
    repo.commit()
    edited = skill("rounding-cents", DESCRIPTION, TEXTS["edited body"])
    repo.write({f"{LAYOUTS[agent][1]}/rounding-cents/SKILL.md": edited})
    _, now = run(agent, repo.folder, "--decide", "--max-trials", 2)["rows"]
    loan = now["borrowed"]
    yield (
        "edited body delivers",
        now["summary"],
        "Seen: new instructions, skill, edited body, reference, answer.",
    )
    # The first two replies look around and use the skill. An agent may also make calls on the side.
    yield "replies before the use are shared", loan["calls"] >= 2, True
    yield "the sides part at the body", "Round half" in loan["difference"] or loan["difference"], True


def check_unused_skill(agent: str, repo: Repository) -> Iterator[Finding]:
    repo.git("checkout", "-q", ".")
    edited = skill("releasing", "Use to make a release.", "Write no release notes at all, ever.")
    repo.write({f"{LAYOUTS[agent][1]}/releasing/SKILL.md": edited})
    record = run(agent, repo.folder, "--decide", "--margin", 0.9, "--max-trials", 40)
    compared = doit(repo.folder, "compare", RECORD, "--json", codes=(0, 2))
    found = json.loads(compared.output)
    yield "the test ends by itself", record["decision"]["ending"], "decided"
    loans = [row["borrowed"] for row in record["rows"] if row["borrowed"]]
    yield "every reply is shared", [loan["difference"] for loan in loans if loan["parted_at"]], []
    yield "verdict on an unused skill", (found["verdict"], found["outcome"]["exit_code"]), ("inconclusive", 2)
    yield (
        "the gate names it",
        any("skill releasing" in one["names"] for one in found["outcome"]["reasons"]),
        True,
    )


def check(agent: str) -> bool:
    is_right = True
    with project(1) as folder:
        repo = make_history(folder, agent)
        for part in (check_delivery, check_sharing, check_unused_skill):
            for what, found, right in part(agent, repo):
                report(f"{agent}: {what}", "" if found == right else str(found), "right", met=found == right)
                is_right &= found == right
        cli.start("rmi", "--no-prune", last_rows(folder)[0]["parts"]["image"])  # it holds this commit
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", action="append", choices=LAYOUTS)
    results = [check(agent) for agent in parser.parse_args().agent or LAYOUTS]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
