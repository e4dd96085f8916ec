"""What the user asked for, once flags and configuration are read."""

from dataclasses import dataclass, field
from pathlib import Path

from panebench.decide.settings import DecideSettings
from panebench.models.endpoint import Endpoint
from panebench.specs.suite import Selection


@dataclass(frozen=True)
class Attachment:
    """Where a live agent is."""

    target: str = "hh-house:2"
    container: str = "hack-house"
    tmux_socket: str | None = None
    user: str = ""


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None  # for input read from the server's cache; none: the same as other input


@dataclass(frozen=True)
class Limits:
    """What a run may spend."""

    cost: float | None = None
    tokens: int | None = None

    @property
    def flags(self) -> list[str]:
        return [f"--max-{name}" for name, limit in vars(self).items() if limit is not None]


@dataclass(frozen=True)
class Options:
    suite: tuple[Path, ...] = (Path("specs"),)
    selection: Selection = field(default_factory=Selection)
    models: tuple[str, ...] = ()  # none: the default
    endpoint: Endpoint | None = None  # none: the local Ollama
    key_env: str | None = None
    needs_keys: bool = True  # this process may ask the servers
    model_id: str | None = None
    agents: tuple[str, ...] = ()
    sides: Path | None = None  # a file that names them; the fields above are then its defaults
    harness: tuple[str, ...] = ()
    attachment: Attachment | None = None
    repeats: int = 1
    timeout: float | None = None
    jobs: int | None = None  # none: one, or on a cluster as many as it has threads
    cluster: str | None = None  # a Dask scheduler's address
    image: str | None = None
    results: Path = Path("results")
    price: Price | None = None  # none: looked up
    limits: Limits = field(default_factory=Limits)
    deciding: DecideSettings | None = None
    replay: str | None = None  # RECORD or RECORD:SIDE
