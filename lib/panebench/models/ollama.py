"""The local Ollama: the user's if it runs, else a private one for the length of a run."""

import hashlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from panebench.errors import RigError
from panebench.host import ownership, stopping, system
from panebench.host.homebrew import commands_for
from panebench.host.user_folders import USER_FOLDERS
from panebench.models import client
from panebench.models.client import Unreachable
from panebench.models.endpoint import Endpoint
from panebench.text import one_line
from panebench.values import as_dict, objects, parse_json

# Ollama's own 4,096 cuts the first request of most agents. The largest of those that ship is half of this.
_PRIVATE_CONTEXT = 32768


def private_context() -> str:
    """Return the context length with which we start a private Ollama."""
    return os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip() or str(_PRIVATE_CONTEXT)


def private_prefix() -> Path:
    """Return the folder into which set-up installs Ollama, if the user has none."""
    return USER_FOLDERS.user_data_path / "ollama"


def find_program() -> str | None:
    return shutil.which("ollama") or shutil.which("ollama", path=private_prefix() / "bin")


def describe_missing_program() -> str:
    how = (
        f"Install it with `{commands_for(['ollama'])}`" if system.is_macos() else "The first run installs it"
    )
    return f"Ollama is not installed. {how}, or name a server with --url."


def find_running() -> Endpoint | None:
    """Return the user's Ollama, if it listens where OLLAMA_HOST says or at its usual port."""
    given = os.environ.get("OLLAMA_HOST", "").strip()
    try:
        parts = urlsplit(given if "://" in given else f"http://{given}")
        host = parts.hostname if parts.hostname not in (None, "0.0.0.0", "::") else "127.0.0.1"
        port = parts.port or (443 if parts.scheme == "https" else 11434)
        socket.create_connection((host, port), timeout=2).close()
    except (OSError, ValueError):
        return None
    return Endpoint(f"{parts.scheme}://{f'[{host}]' if ':' in str(host) else host}:{port}/v1")


def _with_tag(model: str) -> str:
    """Return a model's name with its tag, which is `latest` if it has none."""
    return model if ":" in model.rpartition("/")[2] else f"{model}:latest"


def fetch_digest(endpoint: Endpoint, model: str) -> str | None:
    """Return the digest of a model's weights, or None if the server lacks the model or is no Ollama."""
    status, body = client.request(endpoint, "/api/tags")
    if status >= 500 or status == 429:
        status, body = client.request(endpoint, "/api/tags")
    entry = find_entry(parse_json(body), model) if status == 200 else {}
    return str(entry.get("digest") or "") or None


def digest_on_disk(model: str) -> str | None:
    """Return the digest that a private Ollama would report, which is the hash of the model's manifest."""
    name, _, tag = _with_tag(model).rpartition(":")
    parts = name.split("/")
    parts = ["registry.ollama.ai", "library"][: max(0, 3 - len(parts))] + parts
    folder = Path(os.environ.get("OLLAMA_MODELS") or Path.home() / ".ollama/models")
    try:
        return hashlib.sha256(folder.joinpath("manifests", *parts, tag).read_bytes()).hexdigest()
    except (OSError, ValueError):
        return None


@contextmanager
def serve(run_folder: Path) -> Iterator[Endpoint]:
    """Yield the user's running Ollama, or else start a private one for the length of the block."""
    if endpoint := find_running():
        yield endpoint
        return
    if not (ollama := find_program()):
        raise RigError(describe_missing_program())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    # NOPRUNE: the models folder is the user's, and another Ollama may be downloading into it.
    settings = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_NOPRUNE": "1", "OLLAMA_KEEP_ALIVE": "1h"}
    settings["OLLAMA_CONTEXT_LENGTH"] = private_context()
    log = run_folder / "ollama.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [ollama, "serve"],
            env=os.environ | settings | {ownership.MARK: run_folder.name},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        endpoint = Endpoint(f"http://{host}/v1")
        deadline = time.monotonic() + 120
        while not _is_up(endpoint):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RigError(f"Ollama did not start: {one_line(log.read_text(errors='replace')[-300:])}")
            stopping.sleep(0.1)
        yield endpoint
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(5)
        server.kill()
        server.wait()


def _is_up(endpoint: Endpoint) -> bool:
    try:
        return client.request(endpoint, "/api/version")[0] == 200
    except Unreachable:
        return False


def find_entry(listing: Any, model: str) -> dict[str, Any]:
    """Return the model's entry in the JSON of Ollama's /api/tags or /api/ps, or else an empty one."""
    models = objects(as_dict(listing).get("models"))
    entries = {_with_tag(str(one.get("name"))).lower(): one for one in models}
    return entries.get(_with_tag(model).lower(), {})
