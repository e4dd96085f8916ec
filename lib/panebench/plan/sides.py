"""A side is one thing under test: an agent, a model, its server and its settings.

Sides come from the flags, or from the file of --sides. There, a side's own fields win over the file's
defaults, and those over the flags.
"""

import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, Field, JsonValue

from panebench.agents.agent import Agent
from panebench.agents.config import Config
from panebench.agents.config_reader import ConfigReader
from panebench.agents.profile_files import ProfileFile, read_layer, shipped_names
from panebench.agents.releases import split_release
from panebench.errors import UsageError, did_you_mean
from panebench.models.endpoint import ORACLE, Endpoint, choose_key_env, split_address
from panebench.models.model import DEFAULT_MODEL, Model, launch_default
from panebench.plan.options import Options, Price, Prices
from panebench.specs.fields import Strict, Text, require
from panebench.specs.task import Task
from panebench.specs.yaml_document import Document, Node, read_document
from panebench.specs.yaml_validation import has_value, validate_fields
from panebench.text import one_line

LoadAgent = Callable[[str, Sequence[ProfileFile]], Agent]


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
    config: Config | None = None  # none: the agent finds what each task has

    def trial_name(self, repeat: int) -> str:
        """Return the name of the doit subtask that runs that repeat on this side."""
        return f"{self.prefix}{repeat}"

    @property
    def prices(self) -> Prices:
        """Its prices. A local model has no listed price, though hosts charge for models of the same name."""
        server = self.model.endpoint
        is_local = server is None or server.is_local or self.model.has_digest
        return Prices(server.base if server and not is_local else None, self.price)

    def config_for(self, task: Task) -> Config | None:
        """Return its configuration, less the files that would give the task's fix away."""
        return self.config.without(task.repo.changed_paths) if self.config and task.repo else self.config

    def with_model(self, model: Model) -> "Side":
        return replace(self, model=model)

    def can_borrow_from(self, lender: "Side") -> bool:
        """Return whether this side may take the lender's replies: each reply is as likely on both."""
        return self.model == lender.model and self.params == lender.params and not self.model.is_oracle


def as_task_name(text: str) -> str:
    """Escape text for the name of a doit task, which forbids = and has wildcards and separators."""
    return re.sub(r"[=*?\[\],%/\s]", lambda match: quote(match[0], safe=""), text)


def _name_prefix(name: str, among: int) -> str:
    """Return the start of a trial's name that names an agent, model or side, unless it is the only one."""
    return f"{as_task_name(name)}/" if among > 1 else ""


def _read_config(reader: ConfigReader, agent: Agent, label: str) -> Config:
    if not agent.profile.reads:
        raise UsageError(
            f'config "{label}" would change nothing for {agent.name}, whose profile has no "reads". '
            "Name another --agent, or list there what it reads in a project, as in reads: [AGENTS.md]."
        )
    return reader.read(label, agent.profile.reads)


def sides_from_flags(options: Options, load: LoadAgent, reader: ConfigReader) -> list[Side]:
    """Return a side for each --agent, --config and --model. Report the problems of all the agents at once."""
    problems, agents = [], []
    for reference in options.agents or ("hack-house" if options.attachment else "builtin",):
        try:
            agents.append(load(reference, ()))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    if options.model_id and len(set(options.models) - {ORACLE}) > 1:
        raise UsageError("--model-id names one model's weights. Run the models one at a time.")
    if len({agent.name for agent in agents}) < len(agents):
        advice = 'Give one another "name".'
        raise UsageError(f"two profiles have the same name, which is what their rows go by. {advice}")
    is_live = options.attachment or any(not agent.profile.command for agent in agents)
    models = options.models or (DEFAULT_MODEL if is_live else launch_default(),)
    configured: dict[str, tuple[Agent, Config | None]] = {
        f"{agent.name}+{label}": (agent, _read_config(reader, agent, label))
        for agent in agents
        for label in options.configs
    }
    configured = configured or {agent.name: (agent, None) for agent in agents}
    return [
        Side(
            f"{title}/{name}" if len(models) > 1 else title,
            agent,
            Model(name, endpoint=options.endpoint, model_id=options.model_id),
            _name_prefix(title, len(configured)) + _name_prefix(name, len(models)),
            price=options.price,
            has_default_model=not options.models,
            config=config,
        )
        for name in models
        for title, (agent, config) in configured.items()
    ]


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
            sides.append(replace(side, prefix=_name_prefix(name, len(layers))))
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
        config=_read_config(reader, agent, label) if label else None,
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
