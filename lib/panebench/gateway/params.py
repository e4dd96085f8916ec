"""Sets a side's params in a request, in place of the agent's own values under any of their names. Pure.

It also finds a param that would have no effect, since sides that differ only in one would look equivalent.
"""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any
from urllib.parse import urlsplit

from panebench.gateway.apis import APIS, chat, compaction, gemini, messages, ollama, responses
from panebench.gateway.apis.api import Api, Json, omit_keys, pick_keys
from panebench.models.model import Model
from panebench.text import one_line
from panebench.values import as_dict

Path = tuple[str, ...]


def _normalize(name: str) -> str:
    """Return what `top_p`, `top-p` and `topP` have in common."""
    return re.sub("[-_]", "", name).lower()


# Each setting with each of its dotted paths, over all APIs.
_PATHS = [(setting, path) for api in APIS for setting, paths in api.PARAMS.items() for path in paths]
# By each normalized name that a param may have: a whole path, or its last step.
_SETTINGS = {_normalize(name): setting for setting, path in _PATHS for name in (path, path.split(".")[-1])}
# The normalized paths of the objects that hold settings, such as `reasoning`.
_OBJECTS = {_normalize(path).rsplit(".", up)[0] for _, path in _PATHS for up in range(1, path.count(".") + 1)}
# Their values mean nothing under the setting's other names.
_NOT_TRANSLATED = ("think", "thinkingbudget")
# Ollama's own API has fewer levels of effort. Its Chat API translates the others like this.
_AS_THINK = {"none": False, "minimal": "low", "xhigh": "max"}


class ServerKind(Enum):
    OLLAMA = "Ollama"
    ANTHROPIC = "Anthropic"
    DEEPSEEK = "DeepSeek"
    OTHER = "the server"


_HOSTS = {"api.anthropic.com": ServerKind.ANTHROPIC, "api.deepseek.com": ServerKind.DEEPSEEK}
_API_NAMES: dict[Api, str] = {
    chat: "Chat Completions",
    responses: "Responses",
    messages: "Messages",
    gemini: "generateContent",
    ollama: "its own API",
}
# From the request types in its source, as of 0.33. It drops every other field without a word.
_OLLAMA_READS: dict[Api, tuple[str, ...]] = {
    chat: (
        *("max_tokens", "temperature", "top_p", "seed", "stop", "frequency_penalty", "presence_penalty"),
        *("reasoning_effort", "reasoning.effort", "response_format", "tools", "logprobs", "top_logprobs"),
        "stream_options",
    ),
    responses: (
        *("max_output_tokens", "temperature", "top_p", "reasoning.effort", "text.format", "instructions"),
        *("tools", "truncation"),
    ),
    messages: (
        *("max_tokens", "temperature", "top_p", "top_k", "stop_sequences", "output_config.effort"),
        *("thinking", "system", "tools"),
    ),
    ollama: (
        *(path for paths in ollama.PARAMS.values() for path in paths),
        *("format", "keep_alive", "tools", "truncate", "shift", "logprobs", "top_logprobs"),
        *("system", "template", "raw", "suffix", "prompt", "images", "context"),
    ),
}
_OLLAMA_EFFORTS = ("low", "medium", "high", "xhigh", "max")  # in Messages
_IGNORED_IN_CHAT = {
    ServerKind.ANTHROPIC: ("seed", "presence_penalty", "frequency_penalty", "logit_bias", "reasoning_effort"),
    ServerKind.DEEPSEEK: ("max_completion_tokens",),
}
# Each step of a setting's path, by its normalized form. Chat's spelling wins.
_SPELLINGS = {
    _normalize(step): step
    for api in (*APIS, chat)
    for paths in api.PARAMS.values()
    for step in ".".join(paths).split(".")
}
_TYPO_SIMILARITY = 0.9  # a slip of one letter reaches it, and `min_tokens` beside `max_tokens` does not


@dataclass(frozen=True)
class Param:
    """One value of a side's params, and its place in the requests of one API."""

    written: str  # its dotted name in the sides file
    path: Path
    value: Any  # None removes the field
    setting: str = ""  # its name in Chat, if the API has such a setting

    def __str__(self) -> str:
        return f'the param "{one_line(self.written, 80)}"'


def with_params(request: Json, params: Mapping[str, Any], api: Api | None) -> Json:
    """Return the request with the params set. As in a JSON merge patch, objects merge and null removes."""
    changed = gemini.camel_cased(request) if api is gemini else request
    placed = _locate_params(params, api, request)
    # A server that gets a setting under two names may prefer the agent's, and two sides would then be one.
    settings = {param.setting for param in placed}
    for setting, path in _PATHS:
        if setting in settings:
            changed = _without_field(changed, tuple(path.split(".")))
    for param in sorted(placed, key=lambda param: param.value is not None):
        if param.value is None:
            changed = _without_field(changed, param.path)
        else:
            changed = _with_field(changed, param.path, param.value)
    return pick_keys(changed, *request) if api is compaction else changed  # that takes few of the settings


def _locate_params(params: Mapping[str, Any], api: Api | None, request: Json) -> list[Param]:
    """Find where each param goes. With no `api`, the route is `completions`, which has Chat's names."""
    fields = gemini.camel_cased(dict(params)) if api is gemini else params
    return [_locate_param(path, value, api or chat, request) for path, value in _flatten(fields, ())]


def _locate_param(path: Path, value: Any, api: Api, request: Json) -> Param:
    """Translate one param to this API's path and form of value, if it is a setting that the API has."""
    written = ".".join(path)
    name = _normalize(written)
    setting = _SETTINGS.get(name, "")
    places = api.PARAMS.get(setting, ())
    own = [place for place in places if _normalize(place) == name] or [
        place for place in places if _normalize(place.split(".")[-1]) == name
    ]
    if not own and (not places or name.split(".")[-1] in _NOT_TRANSLATED):
        return Param(written, path, value)
    target = (own or places)[0]
    if target == "max_tokens" and api is chat and chat.refuses_max_tokens(request):
        target = "max_completion_tokens"
    if setting == "stop" and isinstance(value, str) and api is not chat:
        value = [value]
    if target == "think" and isinstance(value, str):
        value = _AS_THINK.get(value, value)
    return Param(written, tuple(target.split(".")), value, setting)


def _flatten(fields: Mapping[str, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    """Yield each value with its path. Dots are steps only in objects of settings, not in a schema."""
    has_paths = not above or _normalize(".".join(above)) in _OBJECTS
    for name, value in fields.items():
        path = (*above, *name.split(".")) if has_paths else (*above, name)
        if isinstance(value, dict) and value:
            yield from _flatten(value, path)
        else:
            yield path, value


def _with_field(fields: Json, path: Path, value: Any) -> Json:
    """Return the fields with a value set at that path. An empty object merges into the old value."""
    name = path[0]
    old = as_dict(fields.get(name))
    if len(path) > 1:
        return fields | {name: _with_field(old, path[1:], value)}
    return fields | {name: old if value == {} else value}


def _without_field(fields: Json, path: Path) -> Json:
    """Return the fields without that one, and without any object that held nothing else."""
    name = path[0]
    if len(path) == 1:
        return omit_keys(fields, name)
    if not (inner := as_dict(fields.get(name))):
        return fields
    rest = _without_field(inner, path[1:])
    return fields | {name: rest} if rest else omit_keys(fields, name)


def server_kind(model: Model) -> ServerKind:
    """Tell which server has the model, among those of which we know that they ignore some params."""
    if model.is_oracle:
        return ServerKind.OTHER
    if model.has_digest or not model.endpoint:
        return ServerKind.OLLAMA
    return _HOSTS.get(urlsplit(model.endpoint.base).hostname or "", ServerKind.OTHER)


def why_ignored(params: Mapping[str, Any], server: ServerKind, api: Api | None, request: Json) -> str:
    """Say which param would have no effect on this request and what to do, or nothing if we know of none."""
    if api is None or api is compaction:
        return ""
    written = _locate_params(params, api, request)
    if reason := next(filter(None, map(_why_misspelt, written)), ""):
        return reason
    placed = [param for param in written if param.value is not None]
    for param in placed:
        same = [other for other in placed if (other.setting or other.path) == (param.setting or param.path)]
        if other := next((other for other in same if other.value != same[0].value), None):
            return f"{same[0]} and {other} give one setting two values. Keep one name."
        if reason := _why_unread(same, server, api):
            return reason
    if server is ServerKind.OLLAMA and api is messages:
        return _why_effort_unread(placed, with_params(request, params, api))
    return ""


def why_always_ignored(params: Mapping[str, Any], server: ServerKind, api: Api | None) -> str:
    """Say which param would have no effect on any request in `api`, or else in any API of the server's."""
    served = _OLLAMA_READS if server is ServerKind.OLLAMA else APIS
    reasons = [why_ignored(params, server, one, {}) for one in ([api] if api else served)]
    return reasons[0] if all(reasons) else ""


def _why_misspelt(param: Param) -> str:
    """Say so if the first step of its path that we do not know is nearly one that we do."""
    steps = param.written.split(".")
    places = [path.rpartition(".") for path in (*_SETTINGS, *_OBJECTS)]
    for at, step in enumerate(steps):
        known = [name for holder, _, name in places if holder == _normalize(".".join(steps[:at]))]
        if _normalize(step) in known:
            continue
        if not (near := difflib.get_close_matches(_normalize(step), known, n=1, cutoff=_TYPO_SIMILARITY)):
            break
        meant = ".".join((*steps[:at], _SPELLINGS[near[0]], *steps[at + 1 :]))
        return f'{param} is no setting. Did you mean "{one_line(meant, 80)}"?'
    return ""


def _why_unread(same: Sequence[Param], server: ServerKind, api: Api) -> str:
    """Say so if the server reads none of these params, which are names of one setting."""
    if any(_may_read(server, api, ".".join(param.path)) for param in same):
        return ""
    param = same[0]
    better = [path for path in api.PARAMS.get(param.setting, ()) if _may_read(server, api, path)]
    advice = "Remove it"
    if better:
        advice = f'Write "{better[0]}"'
    elif server is ServerKind.OLLAMA and _SETTINGS.get(_normalize(param.written)) in ollama.PARAMS:
        advice = "Set it with PARAMETER in a Modelfile, and give the side that model"
    return f"{server.value} ignores {param} in {_API_NAMES[api]}, so it would test nothing. {advice}."


def _may_read(server: ServerKind, api: Api, path: str) -> bool:
    """Return whether the server may read the field at this dotted path."""
    steps = path.split(".")
    holders = {".".join(steps[: at + 1]) for at in range(len(steps))}  # the field, and the objects around it
    if server is ServerKind.OLLAMA and api in _OLLAMA_READS:
        return not holders.isdisjoint(_OLLAMA_READS[api])
    return api is not chat or holders.isdisjoint(_IGNORED_IN_CHAT.get(server, ()))


def _why_effort_unread(placed: Sequence[Param], sent: Json) -> str:
    """Say so if Ollama would drop the effort in this request of the Messages API."""
    effort = next((param for param in placed if param.setting == "reasoning_effort"), None)
    if effort and str(effort.value).lower() not in _OLLAMA_EFFORTS:
        levels = ", ".join(_OLLAMA_EFFORTS)
        return f"Ollama ignores {effort} in Messages, unless it is one of {levels}."
    if effort and as_dict(sent.get("thinking")).get("type") in ("enabled", "disabled"):
        return (
            f'Ollama ignores {effort} in Messages where "thinking" is on or off. '
            'Add "thinking: null" to the params.'
        )
    return ""
