"""The interface between a trial and its agent. Launch mode and attach mode each implement it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from panebench.results.attempt import FinalState
from panebench.results.record import Borrowed, Usage
from panebench.results.transcript import Reply, Transcript
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome
from panebench.terminal.driver import Driver
from panebench.terminal.turn import Ending, Turn
from panebench.trials.judging import TurnFacts


class Session(Protocol):
    """An agent in a tmux pane, and the container that it works in."""

    driver: Driver
    container: Container
    placeholders: Mapping[str, str]  # the values of {{name}} in the agent's profile
    shared_context: bool  # whether the agent remembers earlier trials

    @property
    def borrowed(self) -> Borrowed | None:
        """The model replies that this trial took from another one, if any."""

    @property
    def final_state(self) -> FinalState | None:
        """A snapshot of the container from just before the latest checks. None if none is kept."""

    def prepare(self) -> None:
        """Set the task up, and wait until the agent is ready for the first prompt."""

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        """Wind up a turn, and raise if the rig failed during it. `goes_on` says if a step may follow."""

    def replies(self) -> Sequence[Reply] | None:
        """Return the model's replies in the latest turn, or None if we cannot read them."""

    def verify(self, number: int, facts: TurnFacts) -> Outcome:
        """Run that step's checks. Return the outcome of the first that failed, or else of the last."""

    def resume(self, number: int) -> None:
        """Get the agent ready for that step's prompt, after a turn that `goes_on`."""

    def conclude(self) -> None:
        """End the conversation after a turn that `goes_on`, and raise if the rig failed during it."""

    def model_traffic(self) -> tuple[Transcript, Usage | None, Mapping[str, bytes]]:
        """Return the transcript of the model calls, their usage, and the files to store of them, by name."""
