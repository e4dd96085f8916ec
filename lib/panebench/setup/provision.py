"""Makes sure that a run can start: installs the programs, images and models that it lacks, or refuses it."""

import dataclasses
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import huggingface_hub  # it loads its parts when they are used

from panebench.errors import RigError, UsageError
from panebench.gateway.apis import APIS
from panebench.gateway.params import server_kind, why_always_ignored
from panebench.host import stopping, system
from panebench.host.locks import locked
from panebench.host.setup_log import run_logged
from panebench.models import client, ollama
from panebench.models.endpoint import Endpoint
from panebench.models.model import (
    DEFAULT_MODEL,
    FALLBACK_MODEL,
    Model,
    default_file,
    identify,
    refresh_context,
)
from panebench.plan.plan import Plan
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.setup.images import Say, provide_sandbox
from panebench.text import one_line
from panebench.trials.price_list import check_priced

_FALLBACK_SOURCE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def check_request(request: Request, trials: Sequence[Trial]) -> None:
    """Raise `UsageError` if a flag needs a price that these trials lack, or a server would ignore a param."""
    if request.recording:  # a replay asks no server
        return
    check_priced(request.options, trials)
    for side in request.sides:
        api = next((api for api in APIS if side.agent.profile.api == api.NAME), None)
        if reason := why_always_ignored(side.params, server_kind(side.model), api):
            raise UsageError(f"side {side.name}: {reason}")


def provide(
    plan: Plan, missing: Sequence[Trial], folder: Path, stack: ExitStack, say: Say
) -> tuple[Request, Endpoint | None, bool]:
    """Install what the `missing` trials need but their tasks' images. Start the local Ollama if one uses it.

    Return the request, which may now name the fallback model, that Ollama's address, and whether keys may
    have changed, so that the plan must be made again.
    """
    request = plan.request
    local = None
    unknown_keys = any(trial.key is None for trial in missing)
    needed = {side.name for side in request.sides} if unknown_keys else {t.side.name for t in missing}
    models = _real_models(request, needed)
    absent = [model.name for model in models if model.weights is None and not model.endpoint]
    needs_ollama = any(not model.endpoint for model in models)
    lacks_ollama = needs_ollama and not ollama.find_running() and not ollama.find_program()
    for model in models:
        if model.endpoint:
            client.request(model.endpoint, "/v1/models")  # raises if nobody answers
        if model.endpoint and model.weights is None:
            raise RigError(f"the model server at {model.endpoint.base} does not answer reliably. Run again.")
    more = ["Ollama, CPU build (100 MB)"] if lacks_ollama else []
    more += [_describe_download(name, request) for name in absent]
    has_network = any(trial.task.needs_network for trial in missing)
    programs = ("tmux", "ollama") if lacks_ollama and system.is_macos() else ("tmux",)  # ours has no GPU
    provide_sandbox(plan.missing_images, programs, say, more, has_network=has_network)
    if lacks_ollama:
        _install_ollama()
    if needs_ollama:
        local = stack.enter_context(ollama.serve(folder))
        for name in absent:
            request = _fetch_model(name, request, local, say)
    has_changed = _refresh_context_lengths(request, _real_models(request, needed), local)
    return request, local, unknown_keys or has_changed


def _real_models(request: Request, sides: Collection[str]) -> list[Model]:
    """List the models of these sides that a server must answer for. A replay and the oracle need none."""
    models = dict.fromkeys(side.model for side in request.sides if side.name in sides)
    return [] if request.options.replay else [model for model in models if not model.is_oracle]


def _refresh_context_lengths(request: Request, planned: Sequence[Model], local: Endpoint | None) -> bool:
    """Ask each model's server for its context length, and return whether one differs from the plan's."""
    store = request.options.results
    has_changed = False
    for model in reversed(planned):  # asking loads a model, and the first one runs first
        server = model.endpoint or local
        assert server
        known = model if model.weights else identify(model, local)  # it was just fetched
        has_changed |= stopping.call_interruptibly(partial(refresh_context, known, server, store))
    return has_changed


def _install_ollama() -> None:
    """Install conda-forge's CPU build of Ollama into a folder of ours, which needs no root."""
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


def _describe_download(model: str, request: Request) -> str:
    """Name a missing model with its size, for the list of what will be installed."""
    fallback = f"{FALLBACK_MODEL} (a 3.4 GB download, 1.1 GB once imported)"
    if model == DEFAULT_MODEL:
        alternative = f", or failing that {fallback}" if _may_fall_back(model, request) else ""
        return f"the model {model} (1.9 GB){alternative}"
    if model == FALLBACK_MODEL:
        return f"the model {fallback}"
    return f"the model {model} (of the size that Ollama lists for it)"


def _may_fall_back(model: str, request: Request) -> bool:
    """Return whether the fallback model may replace this one. It never replaces one that the user named."""
    sides = [side for side in request.sides if side.model.name == model and not side.model.endpoint]
    return model != FALLBACK_MODEL and all(side.has_default_model for side in sides)


def _fetch_model(name: str, request: Request, endpoint: Endpoint, say: Say) -> Request:
    """Get a model into Ollama. Return the request, with the fallback model if that had to replace it."""
    if ollama.fetch_digest(endpoint, name):
        return request
    try:
        if name == FALLBACK_MODEL:
            _import_fallback(endpoint, say)
        else:
            _pull(endpoint, name, say)
    except RigError as error:
        if not _may_fall_back(name, request):
            raise
        say(f"{str(error).rstrip('.')}. Using {FALLBACK_MODEL} in its place.")
        return _switch_to_fallback(request, endpoint, say)
    if not ollama.fetch_digest(endpoint, name):
        raise RigError(f"Ollama still does not list {name}. Check the name.")
    return request


def _switch_to_fallback(request: Request, endpoint: Endpoint, say: Say) -> Request:
    """Fetch the fallback model, and make it the default for this request and for later runs."""
    sides = (
        side.with_model(Model(FALLBACK_MODEL)) if side.has_default_model and not side.model.endpoint else side
        for side in request.sides
    )
    request = _fetch_model(FALLBACK_MODEL, dataclasses.replace(request, sides=tuple(sides)), endpoint, say)
    default_file().parent.mkdir(parents=True, exist_ok=True)
    default_file().write_text(FALLBACK_MODEL + "\n")
    say(f"It is now the default, except in attach mode. To undo that, delete {default_file()}.")
    return request


def _pull(endpoint: Endpoint, model: str, say: Say) -> None:
    """Have Ollama pull a model, and report each quarter of a large download."""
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
            shown = quarters
            say(f"  {25 * quarters}% of {total / 1e9:.1f} GB")

    try:
        if (status := client.request_lines(endpoint, "/api/pull", {"model": model}, 300, report)) != 200:
            raise RigError(f"HTTP {status}")
    except RigError as error:
        raise RigError(f"{model} could not be pulled: {error}") from None


def _import_fallback(endpoint: Endpoint, say: Say) -> None:
    """Download the fallback model from Hugging Face, and import it into Ollama, quantised."""
    program = ollama.find_program()
    if not program:
        raise RigError(f"importing {FALLBACK_MODEL} needs the ollama program. Put it on your PATH.")
    say(f"Downloading {_FALLBACK_SOURCE} from Hugging Face (3.4 GB).")
    if not sys.stderr.isatty():  # a bar would be drawn into a log, again and again
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    try:
        download = partial(huggingface_hub.snapshot_download, _FALLBACK_SOURCE, ignore_patterns=["*/*"])
        snapshot = download(allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    except Exception as error:
        raise RigError(f"{_FALLBACK_SOURCE} could not be downloaded: {one_line(str(error), 200)}") from None
    # Ollama refuses symbolic links that leave the folder, which is what a snapshot is made of.
    with tempfile.TemporaryDirectory(dir=Path(str(snapshot)).parent.parent, prefix="import-") as folder:
        for file in filter(Path.is_file, Path(str(snapshot)).iterdir()):
            try:
                os.link(file.resolve(), Path(folder, file.name))
            except OSError:
                shutil.copy(file, folder)
        Path(folder, "Modelfile").write_text("FROM .\n")
        create = [program, "create", FALLBACK_MODEL, "-q", "q4_K_M", "-f", f"{folder}/Modelfile"]
        step = f"Importing it as {FALLBACK_MODEL}, quantised to 1.1 GB. This takes a few minutes."
        if not run_logged(step, ["env", f"OLLAMA_HOST={endpoint.root}", *create]):
            raise RigError(f"Ollama could not import {FALLBACK_MODEL}. The cause is above.")
