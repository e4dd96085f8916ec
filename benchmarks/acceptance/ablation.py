"""Checks that `ablate AGENTS.md` names the one section that matters, with real pi in containers.

    python -m benchmarks.acceptance.ablation [--model NAME]

A scripted model does the task only if the section on testing reached it. Exits 1 if anything is wrong.
With a model of the local Ollama, it ablates the system prompt of `one_shot`, and only prints what comes out.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.scratch import doit, last_rows, project, report
from tests.agents.dialects import shell_tool
from tests.repository import Repository
from tests.scripted_apis import Request, ScriptedApis
from tests.scripted_wire import Said

AGENT = "pi"
HEAD = "# Working on this project\n\n"
KEY = "Always make the file that the task asks for before you stop."
SECTIONS = {
    "Style": "Write short functions, and give each of them a clear name.",
    "Testing": KEY,
    "Commits": "Give each commit a short subject, and say why in its body.",
    "Releases": "Write each release note in the past tense, on one line.",
}
SYSTEM_PROMPT = """You do tasks on a Linux machine.

## Format
Reply with one fenced sh block and nothing else, like this:
```sh
date > now.txt
```

## Tone
Be polite, and never use slang.

## Team
The team meets on Mondays, and releases on Fridays.
"""
PROFILE = """
command: python3 -IS /opt/agent/one_shot.py
mount: .:/opt/agent
harness: [one_shot.py, system.md]
env: {BASE_URL: "{{url}}", MODEL: "{{model}}"}
idle: {match: '^task>$', last: 1}
done: '^closing: '
"""
TASKS = {
    "folder": ("Make a folder called logs.", "test -d logs"),
    "word": ("Save the word hello to hi.txt.", "grep -qi hello hi.txt"),
    "user": ("Save the current user's name to me.txt.", "grep -q root me.txt"),
}
Finding = tuple[str, object, object]  # what is checked, what was found and what is right


def markdown(*titles: str) -> str:
    return HEAD + "".join(f"## {title}\n\n{SECTIONS[title]}\n\n" for title in titles)


def answer(calls: list[Request], request: Request) -> Said:
    calls.append(request)
    tool, body = shell_tool(AGENT, request), json.dumps(request)
    if not tool or KEY not in body or "call_touch" in body:
        return Said("Done.")
    return Said(calls=(("call_touch", tool.name, {tool.argument: "touch done-0"}),))


def check(folder: Path) -> Iterator[Finding]:
    Repository(folder).commit({"AGENTS.md": markdown(*SECTIONS), ".gitignore": "/results\n.doit*\n"})
    calls: list[Request] = []
    with ScriptedApis(partial(answer, calls)) as model:
        flags = ("--agent", AGENT, *model.flags, "--model-id", "scripted", "--margin", 0.5, "-n", 2)
        first = doit(folder, "ablate", "AGENTS.md", *flags)
        print(first.output[first.output.index("Ablation of") :])
        report("trials", f"{len(last_rows(folder))} in {first.secs:.0f} s")
        calls.clear()
        doit(folder, "ablate", "AGENTS.md", *flags, "--out", "results/again.json")
    found = json.loads(doit(folder, "compare", "results/again.json", "--json").output)
    verdicts = {section["title"]: section["verdict"] for section in found["sections"]}
    yield "verdicts", verdicts, dict.fromkeys(SECTIONS, "no effect") | {"Testing": "helps"}
    yield (
        "the shortened file",
        found["shortened"] and (folder / found["shortened"]).read_text(),
        markdown("Testing"),
    )
    yield "AGENTS.md is as it was", (folder / "AGENTS.md").read_text(), markdown(*SECTIONS)
    yield "model calls of a second run", len(calls), 0


def ablate_with_model(folder: Path, model: str) -> None:
    (folder / "agent").mkdir()
    shutil.copy(Path(__file__).with_name("one_shot.py"), folder / "agent")
    (folder / "agent/system.md").write_text(SYSTEM_PROMPT)
    (folder / "agent/one-shot.yaml").write_text(PROFILE)
    tasks = [{"id": name, "prompt": prompt, "verify": verify} for name, (prompt, verify) in TASKS.items()]
    (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": tasks}))
    flags = ("--agent", "agent/one-shot.yaml", "--model", model, "--margin", 0.3, "--max-trials", 160)
    ran = doit(folder, "ablate", "agent/system.md", *flags, codes=(0, 2))
    print(ran.output[ran.output.index("Ablation of") :])
    report("trials", f"{len(last_rows(folder))} in {ran.secs:.0f} s")


def main() -> int:
    if sys.argv[1:2] == ["--model"]:
        with project(1) as folder:
            ablate_with_model(folder, sys.argv[2])
        return 0
    is_right = True
    with project(1) as folder:
        for what, found, right in check(folder):
            report(what, "" if found == right else str(found), "right", met=found == right)
            is_right &= found == right
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main())
