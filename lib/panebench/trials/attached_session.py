"""Attach mode: trials against the user's live agent, which we leave as we found it."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from panebench.agents.harness import Stamps
from panebench.agents.profile import MODEL_CUT
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import ownership, stopping
from panebench.host.locks import locked
from panebench.plan.live import foreground_process, is_shell
from panebench.plan.plan import Plan
from panebench.plan.trial import Trial
from panebench.results.record import Usage
from panebench.results.store import Finished
from panebench.results.transcript import Reply, Transcript
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome
from panebench.specs.fields import fill
from panebench.terminal.addresses import PaneLost
from panebench.terminal.driver import Driver
from panebench.terminal.new_matches import find_echo_row
from panebench.terminal.pane import Pane
from panebench.terminal.screen import NotReady, Screen, ScreenRules, State
from panebench.terminal.turn import NO_TRAFFIC, End, Ending, Traffic, Turn
from panebench.trials import preparation
from panebench.trials.grade import Skip, skip_reason
from panebench.trials.judging import Checked, TurnFacts
from panebench.trials.session import Session
from panebench.trials.trial import run_trial
from panebench.trials.verifier import WITHHELD, Verifier
from panebench.values import digest

_REMEDIES = {
    "has exited": "Restart the agent there.",
    "shows a dialog": "Answer it, then run again.",
    "is still working": "Wait for it or stop it, then run again.",
    "does not show the model online": "Start the model's agent, or check --model.",
}
_OTHERWISE = "Bring the agent's input box back, or check --agent; `panebench probe` shows what matches."


class AttachedSession:
    """The one session of an attached run, which each trial takes in turn."""

    borrowed = final_state = None

    def __init__(
        self, plan: Plan, pane: Pane, open_turn: Path, say: Callable[[str], None], stack: ExitStack
    ) -> None:
        """`stack` is closed at the end of the run."""
        assert plan.live and plan.request.attachment
        self._plan, self._live, self._where = plan, plan.live, plan.request.attachment
        self._pane, self._say, self._stack = pane, say, stack
        self._may_wipe = False
        self._agent = plan.request.sides[0].agent
        self.container = Container(self._live.container)
        self._program = foreground_process(self._live.address)
        # It holds the prompt while its turn may still be going on, for later runs too.
        self._open_turn = open_turn
        self._unanswered = False  # a prompt that we gave up on may yet get its closing message
        self._overrun: tuple[Driver, Turn] | None = None
        self._stamps: Stamps = self._agent.harness.stamps
        self.shared_context = not self._agent.profile.reset
        self._take(plan.trials[0])

    def _take(self, trial: Trial) -> None:
        self._trial, self._verifier = trial, Verifier(trial.task, trial.values, is_lent=True)
        self.placeholders: Mapping[str, str] = {
            "model": trial.model.name,
            "container": self._where.container,
            "user": self._where.user,
            "workdir": trial.task.workdir,
            **self._agent.folder_placeholders,
        }
        rules = self._agent.profile.rules(self.placeholders)
        if self._unanswered:
            rules = replace(rules, done=None)
        self.driver = Driver(self._pane, rules, self._say, self._watch_over, before_keys=self._check_pane)

    def _watch_over(self, _start: float) -> Traffic:
        self._check_pane()
        self.container.check_not_paused()
        return NO_TRAFFIC

    def _check_pane(self) -> None:
        """A crashed program can leave its last frame standing above a shell that would run our prompt."""
        program, target = foreground_process(self._live.address), self._where.target
        if program is None:
            self._pane.capture()  # if the pane has gone, that is the cause to name
            raise FatalRigError(f"the program in pane {target} has exited. Restart the agent there.")
        if is_shell(program):
            raise FatalRigError(f"pane {target} shows a shell prompt, not the agent. Start the agent there.")
        if self._program is None or (program.pid, program.start_ticks) != (
            self._program.pid,
            self._program.start_ticks,
        ):
            raise FatalRigError(
                f"pane {target} now runs another program. Bring the agent back, then run again."
            )
        if not all(process.alive for process in self._live.processes):
            raise FatalRigError("the agent's process has ended. Restart the agent, then run again.")

    def _check_container(self) -> None:
        """A restart ends the run as a stop does, since the agent may have lost its shell there."""
        state, name = self.container.state(), self._where.container
        if not (state and state.running):
            raise FatalRigError(f"the container {name} has stopped or is paused. Start it, then run again.")
        if state.pid != self._live.container_pid:
            raise FatalRigError(
                f"the container {name} was restarted. Check that the agent still reaches it, then run again."
            )

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except NotReady as error:
            remedy = _REMEDIES.get(str(error), _OTHERWISE)
            raise FatalRigError(
                f"{self._agent.name} in pane {self._where.target} {error}. {remedy}"
            ) from None
        except PaneLost:
            raise FatalRigError(
                f"pane {self._where.target} has gone. Restart the agent, then run again."
            ) from None

    def check(self, lost_limit: float) -> None:
        self._check_pane()
        startup = self.driver.rules.startup
        self._check_name(
            self.driver.wait_until_idle(startup, lost_limit=min(lost_limit, startup), answer=False)
        )

    def _cut_names(self, screen: Screen) -> list[str]:
        """Those that the profile takes for the model's, though each could be another's."""
        online = self._agent.profile.online
        return (
            screen.find_truncations(self._trial.model.name)
            if online and MODEL_CUT in (online.match or "")
            else []
        )

    def _check_name(self, screen: Screen) -> None:
        """The agent's command line can tell the rest of a name that the screen cuts."""
        model, cuts = self._trial.model.name, tuple(self._cut_names(screen))
        words = [word for process in self._live.processes for word in re.split("[ =]", process.command)]
        if model not in words and (other := next((word for word in words if word.startswith(cuts)), None)):
            raise FatalRigError(
                f"pane {self._where.target} lists {cuts[0]}, but the agent's process runs {other}, "
                f"not {model}. Start the model's agent, or check --model."
            )

    def run(self, trial: Trial, on_submit: Callable[[], None]) -> Finished:
        return run_trial(trial, self._session(trial), 1, on_submit)

    def expect(self, trials: Sequence[Trial]) -> None:
        """A live agent starts nothing ahead."""

    def pass_over(self, trial: Trial) -> None:
        """Nothing is started ahead."""

    @contextmanager
    def _session(self, trial: Trial) -> Iterator[Session]:
        if reason := skip_reason(trial, attached=True):
            raise Skip(reason)
        with self.explained():
            self._outlast()
            self._take(trial)
            self._pane.start_recording()
            try:
                yield self
            except (RigError, Skip) as error:
                if not isinstance(error, FatalRigError | PaneLost):
                    self._check_container()
                raise
            else:
                self._check_container()
            finally:
                self._take_back_unsent()

    def _take_back_unsent(self) -> None:
        if self.driver.has_unsent_text and self.driver.rules.input:
            with suppress(RigError), stopping.postponed():
                self.driver.clear_box()

    def _outlast(self) -> None:
        """Never wipe under an agent that still works on the task before, whichever run sent it."""
        rules = self.driver.rules
        if self._overrun:
            driver, turn = self._overrun
        elif self._open_turn.exists() and not _has_closed(
            rules, self._pane, sent := self._open_turn.read_text()
        ):
            driver, turn = self.driver, Turn(rules, self._pane.capture(), sent, 0)
            turn.engaged = True
        else:
            return
        self._say("Waiting for the agent to end its turn on the task before.")
        if not driver.wait_for_end(turn, rules.startup + rules.settle):
            raise FatalRigError("the agent is still working on the task before. Stop it, then run again.")
        self._overrun = None
        self._open_turn.unlink(missing_ok=True)

    def prepare(self) -> Outcome:
        trial, driver = self._trial, self.driver
        self.check(lost_limit=10)
        self._stamps = self._agent.harness.check()
        if self._agent.profile.reset:
            driver.send(
                driver.make_typable(fill(self._agent.profile.reset, self.placeholders))[0], trial.timeout
            )
            self.check(lost_limit=10)
        if not self._may_wipe:
            self._stack.enter_context(
                preparation.cleared(self.container, self._plan.request.suite, self._say)
            )
            self._may_wipe = True
        before = preparation.preparation(trial.task, trial.values, self._plan.request.suite, offline=False)
        task, verifier, prepared = trial.task, self._verifier, Outcome(before[-1], 0, "")
        if task.clean_checks or preparation.noting(
            task, trial.values
        ):  # then checks cannot share setup's exec
            prepared, verifier.baseline = preparation.prepare(self.container, task, before)
            if not prepared.ok:
                return prepared
            verifier.note_originals(self.container)
            before = []
        for number in range(len(task.conversation)):
            checked = verifier.verify_idle(self.container, number, [] if number else before)
            if not isinstance(checked, Checked):
                return checked
            if not checked.ok:
                verifier.note_originals(self.container)  # those checks may have changed them
                driver.on_submit = self._open_turn.write_text
                return prepared
        raise TaskError("verify passes before the prompt is sent: something was left over. Add it to wipe.")

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        if ending.kind is End.DIED:
            raise FatalRigError(
                f"the program in pane {self._where.target} has exited. Restart the agent there."
            )
        self._check_pane()
        if ending.kind in (End.NEVER_ENGAGED, End.FINISHED):
            self._unanswered = ending.kind is End.NEVER_ENGAGED
        if ending.kind is End.TIMED_OUT:
            self.driver.interrupt()
        if ending.kind in (End.TIMED_OUT, End.OFFLINE, End.UNHEARD):
            self._overrun = (self.driver, turn)
        else:
            self._open_turn.unlink(missing_ok=True)
        alike = self._cut_names(turn.before)
        if len(alike) > 1 and len(self._cut_names(self._pane.capture())) < len(alike):
            raise RigError(
                f"one of those listed as {alike[0]} went offline during the turn, and it may have been "
                f"{self._trial.model.name}. Check that it is online, then run again."
            )

    def replies(self) -> Sequence[Reply] | None:
        return None

    def resume(self, number: int) -> None:
        self.check(lost_limit=10)

    def conclude(self) -> None:
        """The agent and its model are the user's."""

    def verify(self, number: int, conduct: TurnFacts) -> Outcome:
        task, values = self._trial.task, self._trial.values
        settling = self.driver.rules.settle + 1  # just enough to see that an interrupt has ended the turn
        if task.verify_files and self._overrun and not self.driver.wait_for_end(self._overrun[1], settling):
            return WITHHELD
        outcome = self._verifier.verify(self.container, number, conduct)
        if not outcome.ok and task.net and task.requires:
            (again,) = self.container.run([preparation.snippet(task, "requires", task.requires, values)])
            if not again.ok:
                raise TaskError(f"the remote went away during the trial: {again.explain()}")
        self._agent.harness.check(self._stamps)
        return outcome

    def model_traffic(self) -> tuple[Transcript, Usage | None, dict[str, bytes]]:
        return Transcript(), None, {}


def _has_closed(rules: ScreenRules, pane: Pane, sent: str) -> bool:
    """Whether a closing message stands below the echo of that prompt."""
    screen = pane.capture()
    echo = find_echo_row(screen, sent)
    patterns = filter(None, (rules.done, *(fault.pattern for fault in rules.errors)))
    closed = echo is not None and any(hit.row > echo for pattern in patterns for hit in pattern.hits(screen))
    return closed and rules.state(screen) is State.IDLE


@contextmanager
def attach_to_agent(plan: Plan, say: Callable[[str], None]) -> Iterator[AttachedSession]:
    """Lock the pane and check it."""
    assert plan.live and plan.request.attachment
    address = plan.live.address
    name = ownership.runtime_folder() / f"pane-{digest([os.path.realpath(address.socket), address.pane])}"
    open_turn = name.with_suffix(f".{address.pid}.turn")
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(name.with_suffix(".lock"), wait=False))
        except BlockingIOError:
            target = plan.request.attachment.target
            raise RigError(f"another run is using pane {target}. Wait for it to end.") from None
        pane = stack.enter_context(Pane(address))
        for note in open_turn.parent.glob("*.turn"):  # other panes' too, since those panes may have gone
            with suppress(OSError):
                if time.time() - note.stat().st_mtime > 3600:
                    note.unlink()
        attached = AttachedSession(plan, pane, open_turn, say, stack)
        with attached.explained():
            attached.check(lost_limit=2)
        yield attached
