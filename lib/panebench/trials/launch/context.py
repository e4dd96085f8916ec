"""What the launched trials of one run share."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from panebench.gateway.call_log import Meter, Unlimited
from panebench.gateway.proxy import Gateway
from panebench.models.endpoint import Endpoint
from panebench.plan.sides import Side
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents
from panebench.sandbox.container import Sandbox, SharedFolders
from panebench.trials.launch import starting


@dataclass(frozen=True)
class LaunchContext:
    folder: Path
    gateway: Gateway
    ollama: Endpoint | None  # the local one, if a model needs it
    private_paths: Sequence[Path]
    contents: Contents
    say: Callable[[str], None]
    meter_for: Callable[[Side], Meter] = lambda _: Unlimited()
    shared: SharedFolders = dataclasses.field(default_factory=SharedFolders)

    def server_of(self, trial: Trial) -> Endpoint | None:
        needs_none = trial.model.is_oracle or (trial.loan and trial.loan.is_replay)
        return None if needs_none else trial.model.endpoint or self.ollama

    def sandbox_for(self, trial: Trial, base: Sandbox, gateway_folder: Path) -> Sandbox:
        """Mount the agent's folders and the gateway's, with the suite and the store hidden in them."""
        agent, lender = trial.agent, trial.parts.agent_image
        mounts = [(str(source), target) for source, target in agent.mounts]
        if agent.profile.runs_in == "container":
            mounts.append((str(gateway_folder), starting.GATEWAY_FOLDER))
        masks = starting.masks(agent.mounts, self.private_paths) + agent.masks
        holder = self.shared.container_for(lender, agent.profile.portable) if lender else ""
        return dataclasses.replace(base, mounts=tuple(mounts), masks=masks, volumes_from=holder)
