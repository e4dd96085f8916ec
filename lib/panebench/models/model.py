"""A model under test, and what identifies it: its weights and the length of its context.

Ollama reports that length only for a model that is loaded, and a run with nothing to do must load none.
So we remember it in the store, with the results whose keys hold it.
"""

import dataclasses
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from panebench.errors import FatalRigError, RigError
from panebench.host.user_folders import USER_FOLDERS
from panebench.models import client, ollama
from panebench.models.client import Unreachable
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.text import one_line
from panebench.values import as_dict, digest, objects, parse_json

DEFAULT_MODEL = "qwen2.5:3b"
FALLBACK_MODEL = "smollm2-hf:1.7b"
# The context's length in a list of models from vLLM, OpenRouter, Groq, Mistral and Anthropic.
_LENGTHS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_LOAD_TIMEOUT = 900


@dataclass(frozen=True)
class Model:
    name: str
    weights: str | None = None  # None while we cannot tell
    context: int | None = 0  # in tokens. 0 if the server does not tell it, and None if it will once loaded.
    endpoint: Endpoint | None = None  # None for the local Ollama
    model_id: str | None = None

    @property
    def is_oracle(self) -> bool:
        return self.name == ORACLE

    @property
    def has_digest(self) -> bool:
        """Whether `weights` is a digest of the model's files, which only Ollama gives."""
        return bool(self.weights) and not self.is_oracle and not str(self.weights).startswith(("url:", "id:"))

    @property
    def is_pinned(self) -> bool:
        """Whether new weights under the same name would be noticed."""
        return not (self.weights or "").startswith("url:")


def default_file() -> Path:
    """Return the file in which set-up remembers the default model, if it had to fall back on another."""
    return USER_FOLDERS.user_config_path / "default-model"


def launch_default() -> str:
    """Return the name of the model that a launched agent gets if the user names none."""
    try:
        return default_file().read_text().strip() or DEFAULT_MODEL
    except (OSError, ValueError):
        return DEFAULT_MODEL


def identify(model: Model, local: Endpoint | None = None) -> Model:
    """Return the model with its `weights`, from its server or a stopped Ollama's files. This starts nothing.

    `local` is an Ollama that set-up has found or started.
    """
    return dataclasses.replace(model, weights=_find_weights(model, model.endpoint or local))


def _find_weights(model: Model, endpoint: Endpoint | None) -> str | None:
    """Return the best identity that we have of a model: Ollama's digest, the user's id, or its address."""
    if model.is_oracle:
        return ORACLE
    named = f"id:{model.model_id}" if model.model_id else None
    server = endpoint or ollama.find_running()
    try:
        found = ollama.fetch_digest(server, model.name) if server else ollama.digest_on_disk(model.name)
    except Unreachable:
        return named
    if found or not endpoint:
        return found
    return named or f"url:{digest(endpoint.address)}"  # hashed: a baseline holds no host name


def check_unchanged(model: Model, endpoint: Endpoint) -> None:
    """Raise if the model's tag has come to name other weights since the run began."""
    if model.has_digest:
        now = ollama.fetch_digest(endpoint, model.name)
        if now is None:
            raise RigError(f"the model server no longer lists {model.name}.")
        if now != model.weights:
            raise FatalRigError(f"the weights of {model.name} changed during the run. Run again.")


def load_model(model: Model, endpoint: Endpoint) -> None:
    """Have the server load the weights before any clock starts. Transient errors are left to the gateway."""
    path = "/api/generate" if model.has_digest else "/v1/chat/completions"
    request: dict[str, object] = {"model": model.name}
    if not model.has_digest:
        request |= {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    try:
        status, body = client.request(endpoint, path, request, _LOAD_TIMEOUT)
    except Unreachable:
        return
    if status in (401, 403):
        raise FatalRigError(f"the model server refuses us (HTTP {status}). {endpoint.key_advice}")
    if status == 404 and not model.has_digest and "model" in body.lower() and _is_missing(model, endpoint):
        raise FatalRigError(f"the model server does not have {model.name}: {one_line(body, 200)}")


def _is_missing(model: Model, endpoint: Endpoint) -> bool:
    """Return whether the server neither lists the model nor serves it in the Responses API."""
    if json.dumps(model.name)[1:] in client.request(endpoint, "/v1/models")[1]:
        return False
    request = {"model": model.name, "input": "Hello", "max_output_tokens": 16, "store": False}
    return client.request(endpoint, "/v1/responses", request, _LOAD_TIMEOUT)[0] == 404


def with_context(model: Model, store: Path) -> Model:
    """Return the model with its context's length, as reported or else remembered. This starts nothing."""
    if model.is_oracle or model.weights is None:
        return dataclasses.replace(model, context=0)
    server = model.endpoint or ollama.find_running()
    length = _fetch_context(model, server) if server else None
    if length is None:
        length = None if model.has_digest else 0
        with suppress(OSError, ValueError):
            length = int(_context_file(model, store).read_text())
    return dataclasses.replace(model, context=length)


def refresh_context(model: Model, server: Endpoint, store: Path) -> bool:
    """Load the model if need be, and remember its context's length. Return whether that has changed."""
    length = _load_and_fetch_context(model, server)
    if length is None and model.context is not None and not model.has_digest:
        return False
    file = _context_file(model, store)
    if length or model.has_digest or file.exists():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{length or 0}\n")
        except OSError as error:
            raise RigError(f"the store {store} cannot be written: {error.strerror}.") from None
    return (length or 0) != model.context


def _context_file(model: Model, store: Path) -> Path:
    """Return the file that holds the context length of this model, with these weights, on its server."""
    server = model.endpoint or ollama.find_running()
    origin = server.address if server else ollama.private_context()
    return store / "contexts" / digest([origin, model.name, model.weights])


def check_context(model: Model, server: Endpoint) -> None:
    """Raise if the context's length has changed since the run began, as when the server was restarted."""
    if not model.context or _fetch_context(model, server) == model.context:
        return
    if (now := _load_and_fetch_context(model, server)) not in (None, model.context):
        raise FatalRigError(
            f"the context of {model.name} is now {now or 'unknown'}, and was {model.context} tokens "
            "when this run began. Run again."
        )


def _load_and_fetch_context(model: Model, server: Endpoint) -> int | None:
    """Fetch the length under the server's own settings: an agent may have had Ollama load it with another."""
    if model.has_digest:
        load_model(model, server)
    return _fetch_context(model, server)


def _fetch_context(model: Model, server: Endpoint) -> int | None:
    """Ask the server for the context's length. Return 0 if it does not tell, and None if it cannot now."""
    with suppress(Unreachable):
        if model.has_digest:
            listing = _get_json(server, "/api/ps")
            loaded = ollama.find_entry(listing, model.name)
            if "models" in listing and not loaded:
                return None
            return _first_length([loaded.get("context_length")])
        llama_cpp = as_dict(_get_json(server, "/props").get("default_generation_settings"))
        if length := _first_length([llama_cpp.get("n_ctx")]):
            return length
        models = objects(_get_json(server, "/v1/models").get("data"))
        listed = [one for one in models if one.get("id") == model.name]
        return _first_length([one.get(name) for one in listed for name in _LENGTHS])
    return None


def _first_length(values: list[object]) -> int:
    """Return the first value that is a positive integer, or 0."""
    return next((value for value in values if type(value) is int and value > 0), 0)


def _get_json(server: Endpoint, path: str) -> dict[str, Any]:
    """Return the JSON object at a path, or an empty one. A server that is too busy raises `Unreachable`."""
    status, body = client.request(server, path)
    if status in (429, 502, 503, 504):
        raise Unreachable(f"the model server at {server.base} answers HTTP {status}.")
    return as_dict(parse_json(body)) if status == 200 else {}
