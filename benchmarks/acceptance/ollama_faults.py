"""Checks that the gateway tells a real Ollama's crashes from a model's bad tool calls, in each API.

Each API is tried streamed and not. A trial whose runner is killed must be an ERROR, one with a bad tool call
must be graded and labelled malformed_call, and one in which nothing goes wrong must pass.

Usage, once `./run` has installed Ollama: `python -m benchmarks.acceptance.ollama_faults`.
It starts an Ollama of its own, as `benchmarks.acceptance.ollama` does, and kills only that one's runner.
Exits 1 if any result is wrong.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import psutil

from benchmarks.acceptance import tool_caller
from benchmarks.acceptance.ollama import PROFILE, WHOLE, check, own_ollama
from benchmarks.scratch import DOIT, last_rows, load, project
from panebench.models import client, ollama

MODEL = "smollm2-parsed:135m"
# The model only continues the prompt, and Ollama looks for Qwen's XML tool calls in what it writes.
MODELFILE = f"""FROM {WHOLE}
TEMPLATE {{{{ .Prompt }}}}
PARSER qwen3-coder
PARAMETER temperature 0
PARAMETER repeat_penalty 1
"""
# By text: what happens, the task's check, and the result and labels that are right.
CASES = {
    "stops": ("nothing goes wrong", "true", ("PASS", False)),
    "counts": ("runner killed", "true", ("ERROR", False)),
    "garbles": ("bad tool call", "false", ("FAIL", True)),
}


def create_model(server):
    with tempfile.TemporaryDirectory(prefix="panebench-benchmark-") as folder:
        Path(folder, "Modelfile").write_text(MODELFILE)
        env = os.environ | {"OLLAMA_HOST": server.root}
        subprocess.run(
            [ollama.find_program(), "create", MODEL], cwd=folder, env=env, check=True, capture_output=True
        )


def kill_runner():
    """Kill the child of our own Ollama, once it has worked a little more."""
    [server] = [child for child in psutil.Process().children() if child.cmdline()[1:] == ["serve"]]
    [runner] = server.children()
    start = runner.cpu_times().user
    while runner.cpu_times().user < start + 0.5:
        time.sleep(0.02)
    runner.kill()


def run_trial(server, prompt, verify):
    """Return the trial's row. Each has a run of its own, since three ERRORs in a row would end one."""
    with project(1) as folder, tempfile.TemporaryFile("w+") as output:
        under_way = folder / "under-way"
        profile = {name: value for name, value in PROFILE.items() if name != "mount"} | {
            "command": f"{{{{python}}}} {folder}/tool_caller.py",
            "runs_in": "host",
            "harness": "tool_caller.py",
            "env": PROFILE["env"] | {"UNDER_WAY": str(under_way)},
        }
        task = {"id": "call", "prompt": prompt, "verify": verify}
        (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": [task]}))
        (folder / "caller.yaml").write_text(json.dumps(profile))
        shutil.copy(tool_caller.__file__, folder)
        flags = ["--agent", "caller.yaml", "--model", MODEL, "--url", server.base, "--timeout", "600"]
        with subprocess.Popen([DOIT, "run", *flags], cwd=folder, stdout=output, stderr=output) as run:
            while run.poll() is None:
                if under_way.exists():
                    under_way.unlink()
                    kill_runner()
                time.sleep(0.02)
        if not any(folder.glob("results/run-*.json")):
            output.seek(0)
            sys.exit(output.read())
        return last_rows(folder)[0]


def main():
    results = []
    with own_ollama() as server:
        print(f"Ollama {json.loads(client.request(server, '/api/version')[1])['version']}; {load()}")
        create_model(server)
        for api, form, name in product(sys.argv[1:] or tool_caller.PATHS, tool_caller.FORMS, CASES):
            what, verify, expected = CASES[name]
            row = run_trial(server, f"{api} {form} {name}", verify)
            is_right = (row["result"], "malformed_call" in row["labels"]) == expected
            detail = row["reason"] if row["result"] == "ERROR" else " ".join(row["labels"])
            results.append(check(f"{api} {form}: {what}", f"{row['result']} {detail}", is_right))
    print(f"{sum(results)} of {len(results)} right")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
