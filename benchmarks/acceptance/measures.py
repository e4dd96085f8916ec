"""Runs `--decide --on` end to end, in real containers and with a scripted model.

    python -m benchmarks.acceptance.measures dearer   real pi, with an AGENTS.md that makes it 40% dearer
    python -m benchmarks.acceptance.measures cache    two equally dear agents, on a server with a prompt cache

Exits 1 on a miss.
"""

import json
import random
import sys
import threading
import time
from pathlib import Path

from benchmarks.scratch import doit, last_rows, project, report
from tests.repository import Repository
from tests.scripted_model import ScriptedModel, obeys
from tests.small_agent import install

DEAR_RULE = "Think each step over three times."
SECONDS_A_TOKEN = 1e-4  # for one that is not cached


def run_until_decided(folder: Path, *flags: object) -> tuple[int, dict]:
    """Return the exit code of the run's gate, and what `compare --json` says of its record."""
    ran = doit(folder, "run", "--decide", *flags, codes=(0, 1))
    print(*ran.output.rpartition("Highest")[2].splitlines()[2:], f"{ran.secs:.0f} s", sep="\n")
    record = max(folder.glob("results/run-*.json"))
    return ran.code, json.loads(doit(folder, "compare", record, "--json", codes=(0, 1)).output)


def judge_dearer() -> bool:
    chance = random.Random(0)

    def answer(request):
        prompt = next(m["content"] for m in reversed(request["messages"]) if m["role"] == "user")
        message = {"role": "assistant", "content": "Done."}
        if request["messages"][-1]["role"] != "tool":
            function = {"name": "bash", "arguments": json.dumps({"command": prompt[0]["text"]})}
            message = {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
        tokens = 10_000 * chance.lognormvariate(0, 0.35) * (1.4 if DEAR_RULE in json.dumps(request) else 1)
        choice = {
            "index": 0,
            "delta": message,
            "finish_reason": "stop" if "content" in message else "tool_calls",
        }
        chunk = {"choices": [choice], "usage": {"prompt_tokens": round(tokens), "completion_tokens": 0}}
        stream = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return lambda connection: connection.reply(200, stream, "text/event-stream")

    with project(4) as folder, ScriptedModel(answer) as model:
        repo = Repository(folder)
        repo.commit(
            {"AGENTS.md": "Write short functions.\n", ".gitignore": "/results\n.doit*\n__pycache__\n"}
        )
        repo.write({"AGENTS.md": f"Write short functions.\n\n{DEAR_RULE}\n"})
        flags = ("--agent", "pi", "--config", "main,.", "--on", "pass,cost", "--price", "3,15", "-n", 2)
        code, found = run_until_decided(folder, *flags, *model.flags)
        passes = [row["result"] == "PASS" for row in last_rows(folder)]
    is_met = code == 1 and found["measures"]["cost"]["verdict"] == "worse" and all(passes)
    report("pi, 40% dearer", f"exit {code}, {len(passes)} trials", "exit 1", met=is_met)
    return is_met


class CachingServer:
    """Has a token for each character. What a request shares with the last few is cheap and quick."""

    def __init__(self) -> None:
        self._recent, self._lock = [""], threading.Lock()

    def __call__(self, request):
        text = json.dumps(request["messages"]).removesuffix("]")
        with self._lock:
            cached = max(_shared_length(text, one) for one in self._recent)
            self._recent = [*self._recent[-1:], text]
        time.sleep((len(text) - cached) * SECONDS_A_TOKEN)
        usage = {"prompt_tokens": len(text), "completion_tokens": 9}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        command = {"role": "user", "content": request["messages"][1]["content"].partition(" #")[0]}
        message = obeys({"messages": [command, *request["messages"][2:]]})
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}


def _shared_length(one: str, other: str) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def judge_cache(*flags: str, mark: str) -> bool:
    """A task's long prompt is most of the bill. The first side's tool prints A, and the other's `mark`."""
    with project(1) as folder, ScriptedModel(CachingServer()) as model:
        install(folder)
        (folder / "small/system.txt").write_text("Do as asked.")
        (folder / "small/a.yaml").write_text("extends: mine.yaml\nenv: {MARK: A}\n")
        (folder / "small/b.yaml").write_text(f"extends: mine.yaml\nenv: {{MARK: {mark}, UNUSED: x}}\n")
        tasks = [
            {"id": f"t{n}", "prompt": f"touch {n}; echo $MARK # {'word ' * 400}", "verify": f"test -f {n}"}
            for n in range(12)
        ]
        (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": tasks}))
        sides = ("--agent", "small/a.yaml,small/b.yaml", "--price", "10,10,1", "--max-trials", 200)
        code, found = run_until_decided(folder, *sides, "--on", "cost,time", *flags, *model.flags)
        rows = last_rows(folder)
    bills = [sum(row["usage"]["cost"] for row in rows if row["side"] == side) for side in "ab"]
    warm = sum(row["usage"]["inherited_tokens"] > 1000 for row in rows)
    print(f"{warm} of {len(rows)} trials found the cache warm. Bills: ${bills[0]:.2f} and ${bills[1]:.2f}.")
    met = []
    for name, result in found["measures"].items():
        met.append(code == 0 and warm > 0 and result["proven"] in (None, "equivalent"))
        what = f"{name}, {' '.join(flags) or 'parting at call 2'}"
        report(what, f"{result['estimate']:.3f} times, {result['verdict']}", "no difference", met=met[-1])
    return all(met)


if __name__ == "__main__":
    if sys.argv[1:] == ["dearer"]:
        sys.exit(not judge_dearer())
    if sys.argv[1:] == ["cache"]:
        sys.exit(not all([judge_cache("--no-share", mark="A"), judge_cache(mark="B")]))
    sys.exit(__doc__)
