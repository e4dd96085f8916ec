"""Checks the gateway against a real Ollama whose context holds 2,048 tokens.

In Chat, Messages and Ollama's own API, streamed and not, a first request that is too long must be an ERROR.
A growing conversation must be marked as cut at just the requests that do not fit, and one that nearly fills
the context must not be. A reply that outgrows the context must be marked, and be no ERROR.

Usage, once `./run` has installed Ollama: `python -m benchmarks.acceptance.ollama`.
It starts an Ollama of its own, and imports SmolLM2 135M (270 MB) into results/ollama-benchmark.
Exits 1 if any result is wrong.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import huggingface_hub

from benchmarks.acceptance import talker
from benchmarks.scratch import CHECKOUT, DOIT, last_rows, load, project, report
from panebench.gateway.channel import ChannelConfig
from panebench.gateway.proxy import Gateway
from panebench.models import client, ollama
from panebench.results.transcript import read_exchange
from tests.project import wait_for

CONTEXT = 2048
SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The stump is the model's first layer alone. It writes only blanks, and reads a long prompt far faster.
WHOLE, STUMP = "smollm2-hf:135m", "smollm2-stump:135m"
LAYERS = {WHOLE: 30, STUMP: 1}
FOLDER = CHECKOUT / "results/ollama-benchmark"
WAYS = list(product(talker.PATHS, talker.FORMS))
SHORT = {f"{api} {form} greets": ("PASS", False) for api, form in WAYS}
LONG = {"chat whole outgrows": ("PASS", True), "chat whole too-long": ("ERROR", False)}
PROFILE = {
    "command": "{{python}} /opt/talker/talker.py",
    "runs_in": "container",
    "env": {"BASE_URL": "{{url}}", "MODEL": "{{model}}"},
    "mount": ".:/opt/talker",
    "harness": "talker.py",
    "idle": {"match": "^task>", "last": 1},
    "busy": {"match": "^working$", "last": 1},
    "input": {"match": "^task> ?(.*)$", "last": 1},
    "settle": 0.5,
    "startup": 180,
}


def import_model(server, model, folder):
    wanted = ["*.json", "merges.txt", "model.safetensors"]
    snapshot = huggingface_hub.snapshot_download(SOURCE, allow_patterns=wanted, ignore_patterns=["*/*"])
    shutil.copytree(snapshot, folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": LAYERS[model]}))
    with (folder / "model.safetensors").open("r+b") as file:
        size = int.from_bytes(file.read(8), "little")
        kept = {
            name: tensor
            for name, tensor in json.loads(file.read(size)).items()
            if not name.startswith("model.layers.") or int(name.split(".")[2]) < LAYERS[model]
        }
        file.seek(8)
        file.write(json.dumps(kept, separators=(",", ":")).encode().ljust(size))
    # A second thread gains little on so small a model, and spins on a busy machine.
    (folder / "Modelfile").write_text("FROM .\nPARAMETER num_thread 1\n")
    env = os.environ | {"OLLAMA_HOST": server.root}
    subprocess.run([ollama.find_program(), "create", model], cwd=folder, env=env, check=True)


@contextmanager
def own_ollama():
    with socket.socket() as closed, tempfile.TemporaryDirectory(prefix="panebench-benchmark-") as folder:
        closed.bind(("127.0.0.1", 0))  # it never listens, so the user's Ollama is not found
        os.environ["OLLAMA_HOST"] = f"127.0.0.1:{closed.getsockname()[1]}"
        os.environ |= {"OLLAMA_MODELS": str(FOLDER), "OLLAMA_CONTEXT_LENGTH": str(CONTEXT)}
        with ollama.serve(Path(folder)) as server:
            for model in LAYERS:
                if not ollama.fetch_digest(server, model):
                    import_model(server, model, Path(folder, model))
            yield server


class Played(NamedTuple):
    error: str | None
    counts: list[int]  # each call's input tokens
    cuts: list[bool]  # whether each request was taken for cut
    overflow: str  # the evidence for the label


def play(server, requests, most=4):
    """What came of these requests, by way.

    The ways take turns, so all but the first meet a warm prompt cache.
    """
    with Gateway() as gateway, ExitStack() as stack:
        channels = {
            way: stack.enter_context(gateway.channel(server, STUMP, config=ChannelConfig(CONTEXT)))
            for way in WAYS
        }
        for messages, (way, channel) in product(requests, channels.items()):
            talker.ask(channel.url, STUMP, *way, messages, most)
            wait_for(lambda channel=channel: channel.in_flight == 0)
        return {
            way: Played(
                gateway.conclude(channel),
                [
                    call.tokens and call.tokens.input
                    for call, _, _ in read_exchange(channel.call_log.exchange)
                ],
                [bool(note.overflow) for note in channel.call_log.calls],
                channel.call_log.transcript().overflow,
            )
            for way, channel in channels.items()
        }


def check(what, figure, is_right):
    report(what, str(figure), "right", met=is_right)
    return is_right


def calls(server):
    for page in (talker.prose, talker.listing):
        for name, first in {"at once": talker.at_once(page, 6), "in parts": talker.grown(page, 6)}.items():
            for way, (reason, counts, _, _) in play(server, [first]).items():
                is_right = "OLLAMA_CONTEXT_LENGTH" in (reason or "")
                yield check(f"too long {name}, {page.__name__}, {' '.join(way)}", counts, is_right)
        steps = (1, 1, 2, 2, 3, 4, 5, 6)
        played = play(server, [talker.grown(page, step) for step in steps])
        cold = played[WAYS[0]].counts
        # Pages are of one size, so two counts give the true size of every request.
        too_long = [cold[0] + (step - 1) * (cold[2] - cold[0]) > CONTEXT for step in steps]
        for way, (reason, counts, cuts, _) in played.items():
            is_right = not reason and any(cuts) and cuts == too_long and counts == cold and cold[0] == cold[1]
            figure = " ".join(f"{count}{'!' * cut}" for count, cut in zip(counts, cuts, strict=True))
            yield check(f"growing (! is cut), {page.__name__}, {' '.join(way)}", figure, is_right)


def near_the_end(server):
    full = talker.grown(talker.prose, 5)
    full[-1]["content"] += "and on " * 8
    for way, (reason, counts, _, overflow) in play(server, [full, full]).items():
        yield check(f"nearly full, twice, {' '.join(way)}", counts, not reason and not overflow)
    # Ollama breaks a reply off once one token has come about 30 times in a row, so this one is shorter.
    for way, (reason, _, _, overflow) in play(server, [full], 20).items():
        yield check(f"the reply outgrows it, {' '.join(way)}", overflow, not reason and bool(overflow))


def trials(server, model, expected):
    """`expected` is by prompt: the result, and whether the trial is labelled context_overflow."""
    tasks = [{"id": prompt.replace(" ", "-"), "prompt": prompt, "verify": "true"} for prompt in expected]
    with project(1) as folder:
        (folder / "specs/trivial.yaml").write_text(json.dumps({"tasks": tasks}))
        (folder / "talker.yaml").write_text(json.dumps(PROFILE))
        shutil.copy(talker.__file__, folder)
        flags = ["--agent", "talker.yaml", "--model", model, "--url", server.base, "--timeout", "600"]
        ran = subprocess.run([DOIT, "run", *flags], cwd=folder, capture_output=True, text=True, check=False)
        if not any(folder.glob("results/run-*.json")):
            sys.exit(ran.stdout + ran.stderr)
        rows = {row["prompt"]: row for row in last_rows(folder)}
    for prompt, outcome in expected.items():
        row = rows[prompt]
        if row["result"] == "ERROR":
            figure, is_whole = row["reason"], "OLLAMA_CONTEXT_LENGTH" in row["reason"]
        else:
            tokens = row["usage"]["input_tokens"], row["usage"]["output_tokens"]
            figure = f"{tokens} {row['labels']} {row['summary']!r}"
            is_whole = all(tokens) and (model == STUMP or bool(row["summary"]))
        is_right = is_whole and (row["result"], "context_overflow" in row["labels"]) == outcome
        yield check(f"trial: {prompt}", f"{row['result']} {figure}", is_right)


def main():
    with own_ollama() as server:
        print(f"Ollama {json.loads(client.request(server, '/api/version')[1])['version']}; {load()}")
        results = [*calls(server), *near_the_end(server)]
        results += [*trials(server, STUMP, LONG), *trials(server, WHOLE, SHORT)]
    print(f"{sum(results)} of {len(results)} right")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
