"""A session: an agent that is ready for a prompt, with its container. Launch and attach differ only here."""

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
    driver: Driver
    container: Container
    placeholders: Mapping[str, str]
    shared_context: bool

    @property
    def borrowed(self) -> Borrowed | None: ...

    @property
    def final_state(self) -> FinalState | None:
        """The container as it was before the latest checks, where we keep that."""

    def prepare(self) -> Outcome:
        """Wait for idle, then run all that comes before the prompt. The last snippet's outcome."""

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        """Stop what may be stopped, for good unless it `goes_on`. Raises if the rig spoilt the turn."""

    def replies(self) -> Sequence[Reply] | None:
        """The model's, in the last turn. None if we cannot read them."""

    def verify(self, number: int, conduct: TurnFacts) -> Outcome:
        """That step's first check that failed, else its last."""

    def resume(self, number: int) -> None:
        """After a turn that `goes_on`: get the agent ready for that step's prompt."""

    def conclude(self) -> None:
        """After a turn that `goes_on`: end the conversation after all. Raises if the rig spoilt it."""

    def model_traffic(self) -> tuple[Transcript, Usage | None, Mapping[str, bytes]]:
        """What the server said, the usage, and the files to keep of it, as far as we saw them."""
