"""A side is one thing under test: an agent, a model, its server and its settings."""

import dataclasses
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, JsonValue

from panebench.agents.agent import Agent
from panebench.agents.profile_files import ProfileFile, read_layer, shipped_names
from panebench.errors import UsageError, did_you_mean
from panebench.models.endpoint import ORACLE, Endpoint, choose_key_env, split_address
from panebench.models.model import Model
from panebench.plan.options import Options, Price
from panebench.specs.fields import Strict, Text
from panebench.specs.yaml_document import Document, Node, read_document
from panebench.specs.yaml_validation import has_value, validate_fields
from panebench.text import one_line


@dataclass(frozen=True)
class Side:
    name: str
    agent: Agent
    model: Model
    prefix: str = ""  # of its trials' names, which leave out what all sides have in common
    params: Mapping[str, JsonValue] = field(default_factory=dict)
    price: Price | None = None  # none: looked up
    has_default_model: bool = False  # so set-up may take another in its place
    edited: float = 0.0  # when the file that defines it last changed

    @property
    def last_edit(self) -> float:
        return max(self.edited, self.agent.last_edit)

    def with_agent(self, agent: Agent) -> "Side":
        return dataclasses.replace(self, agent=agent)

    def with_model(self, model: Model) -> "Side":
        return dataclasses.replace(self, model=model)

    def can_borrow_from(self, lender: "Side") -> bool:
        """Whether a request has the same chances of each reply on both."""
        return self.model == lender.model and self.params == lender.params and not self.model.is_oracle


def as_task_name(text: str) -> str:
    """doit forbids = in a name, and the others would be read as wildcards or as separators."""
    return re.sub(r"[=*?\[\],%/\s]", lambda match: quote(match[0], safe=""), text)


def prefix(name: str, among: int) -> str:
    return f"{as_task_name(name)}/" if among > 1 else ""


def crossed(agents: Sequence[Agent], default_model: str, options: Options) -> Iterator[Side]:
    """A side for each pair of --agent and --model."""
    if len({agent.name for agent in agents}) < len(agents):
        raise UsageError(
            'two profiles have the same name, which is what their rows go by. Give one another "name".'
        )
    models = options.models or (default_model,)
    for name in models:
        model = Model(name, endpoint=options.endpoint, model_id=options.model_id)
        for agent in agents:
            yield Side(
                f"{agent.name}/{name}" if len(models) > 1 else agent.name,
                agent,
                model,
                prefix(agent.name, len(agents)) + prefix(name, len(models)),
                price=options.price,
                has_default_model=not options.models,
            )


_TOP = ("defaults", "sides")
_MOST_SIDES = 500
_OF_THE_PROFILE = ("env", "files")
_THE_AGENTS_OWN = ("model", "stream", "messages", "input", "contents")
_WORDS: dict[str, JsonValue] = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")

Load = Callable[[str, Sequence[ProfileFile]], Agent]


def _given(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text.strip()


def _address(url: str) -> str:
    try:
        split_address(url)
    except UsageError:
        raise ValueError("it takes one address, such as http://localhost:8080, with no key in it") from None
    return url


def _price(price: tuple[float, ...]) -> tuple[float, ...]:
    if len(price) not in (2, 3) or not all(0 <= dollars < math.inf for dollars in price):
        raise ValueError(
            "it takes dollars for a million tokens in and out, such as [0.5, 2], "
            "and may add cached ones, as in [0.5, 2, 0.05]"
        )
    return price


def _params(params: dict[str, Any]) -> dict[str, Any]:
    for name in {path.partition(".")[0] for path in params}.intersection(_THE_AGENTS_OWN):
        raise ValueError(f'"{name}" cannot be set there' + ", but beside it" * (name == "model"))
    return params


Word = Annotated[Text, AfterValidator(_given)]


class SideFields(Strict):
    agent: Word | None = Field(None, description="A shipped profile's name, FILE or FILE@REV.")
    model: Word | None = None
    url: Annotated[Word, AfterValidator(_address)] | None = Field(None, description="The model's server.")
    key_env: Word | None = Field(None, description="The variable that holds this server's key.")
    model_id: Word | None = Field(None, description="Names the weights where the server gives no digest.")
    params: Annotated[dict[str, Any], AfterValidator(_params)] = Field(
        {}, description="Set in each model request. null removes one."
    )
    env: dict[str, Any] = Field({}, description="Merged over the profile's.")
    files: dict[str, Any] = Field({}, description="Merged over the profile's.")
    price: Annotated[tuple[float, ...], AfterValidator(_price)] | None = Field(
        None, description="Dollars for a million tokens in, out, and optionally cached."
    )


@dataclass(frozen=True)
class _Layer:
    fields: SideFields
    node: Node
    of_profile: ProfileFile | None


def read_sides(path: Path, default_model: str, options: Options, load: Load) -> list[Side]:
    document = read_document(path)
    top = _top(document)
    defaults = _layer(document, top.get("defaults", Node("", 0, 0)), "the defaults")
    layers = ((name, _layer(document, node, f"side {name}")) for name, node in _named(document, top))
    named = {name: layer for name, layer in layers if layer}
    sides = []
    for name, own in named.items() if defaults and not document.problems else ():
        assert defaults
        try:
            sides.append(_side(name, len(named), [own, defaults], path, default_model, options, load))
        except UsageError as error:
            document.add_problem(own.node.key_start or 0, f"side {name}: {error}")
    if document.problems:
        raise UsageError("\n".join(document.problems))
    return sides if _count_servers(sides) <= 1 else [_among_several_servers(side) for side in sides]


def _count_servers(sides: Sequence[Side]) -> int:
    """Count the hosts and ports that the sides ask. The local Ollama is one too."""
    endpoints = [side.model.endpoint for side in sides if not side.model.is_oracle]
    return len({endpoint and urlsplit(endpoint.base).netloc for endpoint in endpoints})


def _among_several_servers(side: Side) -> Side:
    """Choose its key again, since a server on loopback gets one by default only if it is the only server."""
    if not (server := side.model.endpoint):
        return side
    endpoint = Endpoint.at(server.address, server.key_env, is_only_server=False, needs_key=False)
    return side.with_model(replace(side.model, endpoint=endpoint))


def _top(document: Document) -> dict[str, Node]:
    if not isinstance(top := document.root.value, dict):
        raise document.fatal_error(document.root.start, 'a sides file needs "sides:", with a name for each.')
    for name, node in top.items():
        if name not in _TOP and not name.startswith("x-"):
            hint = did_you_mean(name, _TOP) or ' A sides file has "defaults" and "sides".'
            document.add_problem(node.key_start or 0, f'unknown field "{one_line(name, 60)}".{hint}')
    return top


def _named(document: Document, top: Mapping[str, Node]) -> Iterator[tuple[str, Node]]:
    sides = top.get("sides")
    if not (sides and sides.value and isinstance(sides.value, dict)):
        cause = '"sides" needs a name for each side, as in "now: {}". The first is the baseline.'
        raise document.fatal_error((sides.key_start or 0) if sides else 0, cause)
    if len(sides.value) > _MOST_SIDES:
        cause = f"there are {len(sides.value):,} sides, and the limit is {_MOST_SIDES}. Split the file."
        raise document.fatal_error(sides.key_start or 0, cause)
    for name, node in sides.value.items():
        if re.fullmatch(r"\w[\w.+@-]{0,63}", name):
            yield name, node
        else:
            cause = f'"{one_line(name, 60)}" is no name. Use up to 64 letters, digits and . _ + @ -'
            document.add_problem(node.key_start or 0, cause)


def _layer(document: Document, node: Node, what: str) -> _Layer | None:
    nodes = node.value if has_value(node) else {}
    if not isinstance(nodes, dict):
        document.add_problem(node.key_start or 0, f"{what} must hold fields, such as {{agent: mine.yaml}}.")
        return None
    own = {name: child for name, child in nodes.items() if name not in _OF_THE_PROFILE}
    fields = validate_fields(document, node, own, SideFields, {}, what)
    of_profile = read_layer(document, {name: nodes[name] for name in _OF_THE_PROFILE if name in nodes}, what)
    if fields and fields.params:
        fields = fields.model_copy(update={"params": _as_json(nodes["params"])})
    return _Layer(fields, node, of_profile) if fields else None


def _as_json(node: Node) -> JsonValue:
    """By YAML 1.2's rules, but for numbers that JSON would write otherwise, such as 010."""
    if isinstance(node.value, dict):
        return {name: _as_json(child) for name, child in node.value.items()}
    if isinstance(node.value, list):
        return [_as_json(child) for child in node.value]
    if node.style or not (node.value.lower() in _WORDS or _NUMBER.fullmatch(node.value)):
        return node.value
    if node.value.lower() in _WORDS:
        return _WORDS[node.value.lower()]
    return int(node.value) if node.value.lstrip("+-").isdecimal() else float(node.value)


def _side(
    name: str,
    among: int,
    layers: Sequence[_Layer],
    path: Path,
    default_model: str,
    options: Options,
    load: Load,
) -> Side:
    def stated(field: str) -> Any:
        return next(filter(None, (getattr(layer.fields, field) for layer in layers)), None)

    if reference := stated("agent"):
        reference = reference if reference in shipped_names() else _beside(path, reference)
    model = stated("model") or _one(options.models, "model")
    endpoint = _endpoint([layer.fields for layer in layers], options, is_oracle=model == ORACLE)
    params = {name: value for layer in reversed(layers) for name, value in layer.fields.params.items()}
    over = [layer.of_profile for layer in layers if layer.of_profile]
    return Side(
        name,
        load(reference or _one(options.agents, "agent") or "builtin", over),
        Model(model or default_model, endpoint=endpoint, model_id=stated("model_id") or options.model_id),
        prefix(name, among),
        json.loads(json.dumps(params, sort_keys=True)),
        Price(*price) if (price := stated("price")) else options.price,
        has_default_model=not model,
        edited=path.stat().st_mtime,
    )


def _beside(path: Path, reference: str) -> str:
    return os.path.join(os.path.dirname(path), os.path.expanduser(reference))


def _one(given: Sequence[str], field: str) -> str | None:
    if len(given) > 1:
        raise UsageError(f'it has no "{field}", and --{field} names several. Give it one.')
    return given[0] if given else None


def _endpoint(layers: Sequence[SideFields], options: Options, *, is_oracle: bool) -> Endpoint | None:
    """A variable that is named beside one server is that server's, and no other inherits it."""
    flags = (options.endpoint.address if options.endpoint else None, options.key_env)
    stated = [*((layer.url, layer.key_env) for layer in layers), flags]
    if not (url := next((url for url, _ in stated if url), None)):
        if layers[0].key_env:
            raise UsageError('"key_env" needs a "url": the local Ollama takes no key.')
        return None
    variable = choose_key_env(stated, layers[-1].url)  # --key-env with no --url is for the defaults' server
    try:
        return Endpoint.at(url, variable, needs_key=options.needs_keys and not is_oracle)
    except UsageError as error:
        raise UsageError(str(error).replace("--key-env", '"key_env"')) from None
