"""Installs Ollama, and gets models into it."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
from huggingface_hub.utils.tqdm import disable_progress_bars

from panebench.errors import RigError
from panebench.host.locks import locked
from panebench.host.setup_log import run_logged
from panebench.models import client, ollama
from panebench.models.endpoint import Endpoint
from panebench.models.model import FALLBACK_MODEL
from panebench.text import one_line

_FALLBACK_SOURCE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def install_ollama() -> None:
    """conda-forge's CPU build, into a folder of ours. It needs no root."""
    prefix = ollama.private_prefix()
    with locked(prefix.with_suffix(".lock")):
        if ollama.find_program():
            return
        partial = prefix.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        # In a process of its own, since rattler's threads do not stop for Ctrl-C.
        command = [sys.executable, "-P", "-m", "panebench.setup.ollama_installer", str(partial)]
        if not run_logged("Installing Ollama.", command):
            raise RigError("Ollama could not be installed. Install it yourself, or name a server with --url.")
        shutil.rmtree(prefix, ignore_errors=True)
        partial.rename(prefix)


def fetch(endpoint: Endpoint, model: str, say: Callable[[str], None]) -> None:
    if model == FALLBACK_MODEL:
        _import_fallback(endpoint, say)
    else:
        _pull(endpoint, model, say)


def _pull(endpoint: Endpoint, model: str, say: Callable[[str], None]) -> None:
    say(f"Pulling {model}.")
    shown = 0

    def report(line: str) -> None:
        nonlocal shown
        try:
            event = json.loads(line)
        except ValueError:
            event = {"error": line}
        if "error" in event:
            raise RigError(one_line(str(event["error"]), 200))
        total = event.get("total", 0)
        if total > 10**8 and (quarters := 4 * event.get("completed", 0) // total) != shown:
            say(f"  {25 * (shown := quarters)}% of {total / 1e9:.1f} GB")

    try:
        if (status := client.request_lines(endpoint, "/api/pull", {"model": model}, 300, report)) != 200:
            raise RigError(f"HTTP {status}")
    except RigError as error:
        raise RigError(f"{model} could not be pulled: {error}") from None


def _import_fallback(endpoint: Endpoint, say: Callable[[str], None]) -> None:
    program = ollama.find_program()
    if not program:
        raise RigError(f"importing {FALLBACK_MODEL} needs the ollama program. Put it on your PATH.")
    say(f"Downloading {_FALLBACK_SOURCE} from Hugging Face (3.4 GB).")
    if not sys.stderr.isatty():  # a bar would be drawn into a log, again and again
        disable_progress_bars()
    try:
        wanted = ["*.json", "merges.txt", "model.safetensors"]
        snapshot = huggingface_hub.snapshot_download(
            _FALLBACK_SOURCE, allow_patterns=wanted, ignore_patterns=["*/*"]
        )
    except Exception as error:
        raise RigError(f"{_FALLBACK_SOURCE} could not be downloaded: {one_line(str(error), 200)}") from None
    # Ollama refuses symbolic links that leave the folder, which is what a snapshot is made of.
    with tempfile.TemporaryDirectory(dir=Path(str(snapshot)).parent.parent, prefix="import-") as folder:
        for file in Path(str(snapshot)).iterdir():
            if file.is_file():
                try:
                    os.link(file.resolve(), Path(folder, file.name))
                except OSError:
                    shutil.copy(file, folder)
        Path(folder, "Modelfile").write_text("FROM .\n")
        create = [program, "create", FALLBACK_MODEL, "-q", "q4_K_M", "-f", f"{folder}/Modelfile"]
        step = f"Importing it as {FALLBACK_MODEL}, quantised to 1.1 GB. This takes a few minutes."
        if not run_logged(step, ["env", f"OLLAMA_HOST={endpoint.root}", *create]):
            raise RigError(f"Ollama could not import {FALLBACK_MODEL}. The cause is above.")
