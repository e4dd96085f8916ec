"""A model under test, and what identifies its weights."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from panebench.errors import FatalRigError, RigError
from panebench.models import client, ollama
from panebench.models.client import Unreachable
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.models.ollama import loaded_entry
from panebench.text import one_line
from panebench.values import digest, objects

DEFAULT_MODEL = "qwen2.5:3b"
FALLBACK_MODEL = "smollm2-hf:1.7b"


def default_file() -> Path:
    return user_config_path("panebench") / "default-model"


def launch_default() -> str:
    try:
        return default_file().read_text().strip() or DEFAULT_MODEL
    except (OSError, ValueError):
        return DEFAULT_MODEL


@dataclass(frozen=True)
class Model:
    name: str
    weights: str | None = None  # None while we cannot tell
    context: int | None = 0  # in tokens. 0 if the server does not tell it, and None if it will once loaded.
    endpoint: Endpoint | None = None  # none: the local Ollama
    model_id: str | None = None

    @property
    def is_oracle(self) -> bool:
        return self.name == ORACLE

    @property
    def has_digest(self) -> bool:
        """Which only Ollama gives."""
        return bool(self.weights) and not self.is_oracle and not str(self.weights).startswith(("url:", "id:"))

    @property
    def is_pinned(self) -> bool:
        """Whether new weights under the same name would be noticed."""
        return not (self.weights or "").startswith("url:")


def identify(model: Model, local: Endpoint | None = None) -> Model:
    """With its weights, from the server or a stopped local Ollama's files. Starts nothing.

    `local` is an Ollama that set-up has found or started.
    """
    return dataclasses.replace(model, weights=_weights(model, model.endpoint or local))


def _weights(model: Model, endpoint: Endpoint | None) -> str | None:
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
    """A tag can come to name other weights while we run."""
    if model.has_digest:
        now = ollama.fetch_digest(endpoint, model.name)
        if now is None:
            raise RigError(f"the model server no longer lists {model.name}.")
        if now != model.weights:
            raise FatalRigError(f"the weights of {model.name} changed during the run. Run again.")


def load_model(model: Model, endpoint: Endpoint) -> None:
    """Have the weights in memory before any clock starts. The gateway deals with passing faults."""
    request: dict[str, object] = {"model": model.name}
    if not model.has_digest:
        request |= {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
    try:
        status, body = client.request(
            endpoint, "/v1/chat/completions" if "messages" in request else "/api/generate", request, 900
        )
    except Unreachable:
        return
    if status in (401, 403):
        raise FatalRigError(f"the model server refuses us (HTTP {status}). {endpoint.key_advice}")
    if status == 404 and "messages" in request and "model" in body.lower() and _is_unknown(model, endpoint):
        raise FatalRigError(f"the model server does not have {model.name}: {one_line(body, 200)}")


def _is_unknown(model: Model, endpoint: Endpoint) -> bool:
    """Some models have only the Responses API, or one of the others."""
    if json.dumps(model.name)[1:] in client.request(endpoint, "/v1/models")[1]:
        return False
    greeting = {"model": model.name, "input": "Hello", "max_output_tokens": 16, "store": False}
    return client.request(endpoint, "/v1/responses", greeting, 900)[0] == 404


# In a list of models: vLLM, OpenRouter, Groq, Mistral and Anthropic.
_LISTED = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")


class _CannotSay(Exception):
    pass


def told(model: Model, server: Endpoint) -> int | None:
    """0 if this server does not tell it. None if it cannot now."""
    with suppress(Unreachable, _CannotSay):
        lengths = _of_ollama(model, server) if model.has_digest else _of_others(model, server)
        return next((length for length in lengths if type(length) is int and length > 0), 0)
    return None


def _of_ollama(model: Model, server: Endpoint) -> Iterator[object]:
    if "models" in (answer := _get(server, "/api/ps")):
        loaded = loaded_entry(answer, model.name)
        if not loaded:
            raise _CannotSay
        yield loaded.get("context_length")


def _of_others(model: Model, server: Endpoint) -> Iterator[object]:
    for settings in objects([_get(server, "/props").get("default_generation_settings")]):  # llama.cpp
        yield settings.get("n_ctx")
    for listed in objects(_get(server, "/v1/models").get("data")):
        if listed.get("id") == model.name:
            yield from map(listed.get, _LISTED)


def _get(server: Endpoint, path: str) -> dict[str, Any]:
    status, body = client.request(server, path)
    if status == 429 or status in (502, 503, 504):
        raise _CannotSay
    with suppress(ValueError, RecursionError):
        if status == 200 and isinstance(data := json.loads(body), dict):
            return data
    return {}


def _once_loaded(model: Model, server: Endpoint) -> int | None:
    """With the server's own settings: an agent may have had Ollama load it with another length."""
    if model.has_digest:
        load_model(model, server)
    return told(model, server)


class ContextLengths:
    """Kept in the store, so that they travel with the results whose keys hold them."""

    def __init__(self, store: Path) -> None:
        self._folder = store / "contexts"

    def with_context(self, model: Model) -> Model:
        """The model with its context. Starts nothing."""
        if model.is_oracle or model.weights is None:
            return dataclasses.replace(model, context=0)
        server = model.endpoint or ollama.find_running()
        length = told(model, server) if server else None
        if length is None:
            length = None if model.has_digest else 0
            with suppress(OSError, ValueError):
                length = int(self._file(model).read_text())
        return dataclasses.replace(model, context=length)

    def refresh(self, model: Model, server: Endpoint) -> bool:
        """Load it if need be, and remember what the server says. Gives whether that is news."""
        length = _once_loaded(model, server)
        if length is None and model.context is not None and not model.has_digest:
            return False
        file = self._file(model)
        if length or model.has_digest or file.exists():
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(f"{length or 0}\n")
            except OSError as error:
                raise RigError(
                    f"the store {self._folder.parent} cannot be written: {error.strerror}."
                ) from None
        return (length or 0) != model.context

    def _file(self, model: Model) -> Path:
        server = model.endpoint or ollama.find_running()
        return self._folder / digest(
            [server.address if server else ollama.private_context(), model.name, model.weights]
        )


def check_context(model: Model, server: Endpoint) -> None:
    """Before a trial: a server can be restarted with another length while we run."""
    if not model.context or told(model, server) == model.context:
        return
    if (now := _once_loaded(model, server)) not in (None, model.context):
        raise FatalRigError(
            f"the context of {model.name} is now {now or 'unknown'}, and was {model.context} tokens "
            "when this run began. Run again."
        )
