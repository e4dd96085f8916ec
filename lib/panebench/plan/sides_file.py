"""Reads the file of --sides. A side's own fields win over the file's defaults, and those over the flags."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue

from panebench.agents.config_reader import ConfigReader
from panebench.agents.profile_files import ProfileFile, read_layer, shipped_names
from panebench.agents.releases import split_release
from panebench.errors import UsageError, did_you_mean
from panebench.models.endpoint import ORACLE, Endpoint, choose_key_env, split_address
from panebench.models.model import Model, launch_default
from panebench.plan.options import Options, Price
from panebench.plan.sides import LoadAgent, Side, name_prefix, read_config
from panebench.specs.fields import Strict, Text, require
from panebench.specs.yaml_document import Document, Node, read_document
from panebench.specs.yaml_validation import has_value, validate_fields
from panebench.text import one_line

_TOP_FIELDS = ("defaults", "sides")
_MAX_SIDES = 500
_PROFILE_FIELDS = ("env", "files")
_RESERVED_PARAMS = ("model", "stream", "messages", "input", "contents")
_JSON_CONSTANTS: dict[str, JsonValue] = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


def _check_address(url: str) -> str:
    try:
        split_address(url)
    except UsageError:
        raise ValueError("it takes one address, such as http://localhost:8080, with no key in it") from None
    return url


def _check_params(params: dict[str, Any]) -> dict[str, Any]:
    for name in {path.partition(".")[0] for path in params}.intersection(_RESERVED_PARAMS):
        hint = ", but beside it" if name == "model" else ""
        raise ValueError(f'"{name}" cannot be set there{hint}')
    return params


_is_price = require(
    lambda price: len(price) in (2, 3) and all(0 <= dollars < math.inf for dollars in price),
    "it takes dollars for a million tokens in and out, such as [0.5, 2], "
    "and may add cached ones, as in [0.5, 2, 0.05]",
)
Word = Annotated[Text, AfterValidator(lambda text: text.strip()), require(len, "it is empty")]
_Address = Annotated[Word, AfterValidator(_check_address)]


class SideFields(Strict):
    agent: Word | None = Field(None, description="A shipped profile's name, NAME==VERSION, FILE or FILE@REV.")
    config: Word | None = Field(None, description="The project's files that it reads: a revision, . or none.")
    model: Word | None = None
    url: _Address | None = Field(None, description="The model's server.")
    key_env: Word | None = Field(None, description="The variable that holds this server's key.")
    model_id: Word | None = Field(None, description="Names the weights where the server gives no digest.")
    params: Annotated[dict[str, Any], AfterValidator(_check_params)] = Field(
        {}, description="Set in each model request. null removes one."
    )
    env: dict[str, Any] = Field({}, description="Merged over the profile's.")
    files: dict[str, Any] = Field({}, description="Merged over the profile's.")
    price: Annotated[tuple[float, ...], _is_price] | None = Field(
        None, description="Dollars for a million tokens in, out, and optionally cached."
    )


_Layer = tuple[SideFields, ProfileFile | None]  # a side or the defaults, with `env` and `files` apart


def read_sides(path: Path, options: Options, load: LoadAgent, reader: ConfigReader) -> list[Side]:
    """Read the file of --sides. Raise with all its problems at once."""
    document = read_document(path)
    top = document.root.value
    if not isinstance(top, dict):
        raise document.fatal_error(document.root.start, 'a sides file needs "sides:", with a name for each.')
    for name, node in top.items():
        if name not in _TOP_FIELDS and not name.startswith("x-"):
            hint = did_you_mean(name, _TOP_FIELDS) or ' A sides file has "defaults" and "sides".'
            document.add_problem(node.field_start, f'unknown field "{one_line(name, 60)}".{hint}')
    defaults = _read_layer(document, top.get("defaults", Node("", 0, 0)), "the defaults")
    nodes = _side_nodes(document, top.get("sides"))
    layers = {}
    for name, node in nodes.items():
        if re.fullmatch(r"\w[\w.+@-]{0,63}", name):
            layers[name] = _read_layer(document, node, f"side {name}")
        else:
            cause = f'"{one_line(name, 60)}" is no name. Use up to 64 letters, digits and . _ + @ -'
            document.add_problem(node.field_start, cause)
    document.raise_problems()
    sides = []
    for name, own in layers.items():
        assert own and defaults
        try:
            side = _make_side(name, [own, defaults], path, options, load, reader)
            sides.append(replace(side, prefix=name_prefix(name, len(layers))))
        except UsageError as error:
            document.add_problem(nodes[name].field_start, f"side {name}: {error}")
    document.raise_problems()
    endpoints = [side.model.endpoint for side in sides if not side.model.is_oracle]
    servers = {endpoint and urlsplit(endpoint.base).netloc for endpoint in endpoints}  # None: Ollama
    return sides if len(servers) <= 1 else [_without_default_key(side) for side in sides]


def _without_default_key(side: Side) -> Side:
    """Choose the side's API key again: a server on loopback gets the default one only if it is alone."""
    if not (server := side.model.endpoint):
        return side
    endpoint = Endpoint.at(server.address, server.key_env, is_only_server=False, needs_key=False)
    return side.with_model(replace(side.model, endpoint=endpoint))


def _side_nodes(document: Document, sides: Node | None) -> dict[str, Node]:
    """Return each side's node by its name. Raise if there are none, or too many."""
    if not (sides and sides.fields):
        cause = '"sides" needs a name for each side, as in "now: {}". The first is the baseline.'
        raise document.fatal_error(sides.field_start if sides else 0, cause)
    if len(sides.value) > _MAX_SIDES:
        cause = f"there are {len(sides.value):,} sides, and the limit is {_MAX_SIDES}. Split the file."
        raise document.fatal_error(sides.field_start, cause)
    return sides.fields


def _read_layer(document: Document, node: Node, what: str) -> _Layer | None:
    """Validate the fields of a side or of the defaults. Return None if they have problems."""
    nodes = node.fields
    if has_value(node) and not isinstance(node.value, dict):
        document.add_problem(node.field_start, f"{what} must hold fields, such as {{agent: mine.yaml}}.")
        return None
    own = {name: child for name, child in nodes.items() if name not in _PROFILE_FIELDS}
    fields = validate_fields(document, node, own, SideFields, {}, what)
    of_profile = read_layer(document, {name: nodes[name] for name in _PROFILE_FIELDS if name in nodes}, what)
    if fields and fields.params:
        fields = fields.model_copy(update={"params": _as_json(nodes["params"])})
    return (fields, of_profile) if fields else None


def _as_json(node: Node) -> JsonValue:
    """Convert a node by YAML 1.2's rules. A number that JSON would write otherwise, such as 010, is text."""
    if isinstance(node.value, dict):
        return {name: _as_json(child) for name, child in node.value.items()}
    if isinstance(node.value, list):
        return [_as_json(child) for child in node.value]
    if not node.style and _NUMBER.fullmatch(node.value):
        return int(node.value) if node.value.lstrip("+-").isdecimal() else float(node.value)
    return node.value if node.style else _JSON_CONSTANTS.get(node.value.lower(), node.value)


def _make_side(
    name: str, layers: Sequence[_Layer], path: Path, options: Options, load: LoadAgent, reader: ConfigReader
) -> Side:
    """Make a side of the file at `path` from its own fields, then the defaults, then the flags."""
    (own, _), (defaults, _) = layers
    reference = own.agent or defaults.agent
    if reference and split_release(reference)[0] not in shipped_names():
        reference = os.path.join(os.path.dirname(path), os.path.expanduser(reference))
    price = own.price or defaults.price
    model = own.model or defaults.model or _only_flag_value(options.models, "model")
    model_id = own.model_id or defaults.model_id or options.model_id
    endpoint = _find_server(own, defaults, options, model or "")
    over = [profile for _, profile in layers if profile]
    agent = load(reference or _only_flag_value(options.agents, "agent") or "builtin", over)
    label = own.config or defaults.config or _only_flag_value(options.configs, "config")
    return Side(
        name,
        agent,
        Model(model or launch_default(), endpoint=endpoint, model_id=model_id),
        params=json.loads(json.dumps(defaults.params | own.params, sort_keys=True)),
        price=Price(*price) if price else options.price,
        has_default_model=not model,
        edited=path.stat().st_mtime,
        config=read_config(reader, agent, label) if label else None,
    )


def _only_flag_value(given: Sequence[str], field: str) -> str | None:
    """Return the value of a flag that stands in for a side's field. Raise if the flag has several."""
    if len(given) > 1:
        raise UsageError(f'it has no "{field}", and --{field} names several. Give it one.')
    return given[0] if given else None


def _find_server(own: SideFields, defaults: SideFields, options: Options, model: str) -> Endpoint | None:
    """Return a side's server with its API key. A key that is named beside one server goes to no other."""
    flag_url = options.endpoint.address if options.endpoint else None
    if not (url := own.url or defaults.url or flag_url):
        if own.key_env:
            raise UsageError('"key_env" needs a "url": the local Ollama takes no key.')
        return None
    stated = [(own.url, own.key_env), (defaults.url, defaults.key_env), (flag_url, options.key_env)]
    variable = choose_key_env(stated, defaults.url)  # --key-env with no --url is for the defaults' server
    try:
        return Endpoint.at(url, variable, needs_key=options.needs_keys and model != ORACLE)
    except UsageError as error:
        raise UsageError(str(error).replace("--key-env", '"key_env"')) from None
