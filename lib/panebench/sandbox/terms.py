"""The values that pass between an engine's module and the rest of `sandbox`."""

from collections.abc import Sequence
from dataclasses import dataclass

HOSTNAME = "sandbox"  # else it is the container's id, and equal trials send other requests

Mounts = Sequence[tuple[str, str]]  # host path, container path; always read-only


@dataclass(frozen=True)
class Caps:
    """Which of a container's caps the engine can enforce here."""

    memory: bool = True
    processes: bool = True
    cpu: bool = True
    most_cpus: int | None = None  # it refuses a higher cap
    cause: str = ""  # of those that it cannot

    @property
    def lacking(self) -> list[str]:
        holds = {"memory": self.memory, "processes": self.processes, "CPU": self.cpu}
        return [name for name in holds if not holds[name]]


@dataclass(frozen=True)
class Labelled:
    id: str
    name: str
    value: str  # the label's
    state: str  # such as created, running or exited
    created: float
