"""Attach mode: runs trials on the user's live agent and container, and leaves both as it found them."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from panebench.agents.harness import Stamps
from panebench.agents.profile_fields import MODEL_CUT
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import ownership, stopping
from panebench.host.locks import locked
from panebench.plan.live import foreground_process, is_shell
from panebench.plan.plan import Plan
from panebench.plan.trial import Trial
from panebench.results.attempt import LastTurn
from panebench.results.record import Usage
from panebench.results.store import Finished
from panebench.results.transcript import Transcript
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.fields import fill
from panebench.terminal.addresses import PaneLost
from panebench.terminal.driver import Driver
from panebench.terminal.new_matches import find_echo_row
from panebench.terminal.pane import Pane
from panebench.terminal.screen import NotReady, Screen, ScreenRules, State
from panebench.terminal.turn import NO_TRAFFIC, End, Ending, Traffic, Turn
from panebench.trials.environment import SpecEnvironment
from panebench.trials.grade import Skip, skip_reason
from panebench.trials.judging import TurnFacts
from panebench.trials.preparation import protect_user_files, require_prepared, setup_snippets
from panebench.trials.slots import Slot
from panebench.trials.trial import Session, run_trial
from panebench.values import digest

_REMEDIES = {
    "has exited": "Restart the agent there.",
    "shows a dialog": "Answer it, then run again.",
    "is still working": "Wait for it or stop it, then run again.",
    "does not show the model online": "Start the model's agent, or check --model.",
}
_OTHER_REMEDY = "Bring the agent's input box back, or check --agent; `panebench probe` shows what matches."
_EXITED = "the program in pane {} has exited. Restart the agent there."
_STILL_WORKING = "no check ran: the agent still worked, and would see verify_files"


@contextmanager
def attach_to_agent(plan: Plan, say: Callable[[str], None]) -> Iterator["AttachedSession"]:
    """Lock the agent's pane against other runs, check that the agent is ready, and yield its session."""
    assert plan.live and plan.request.attachment
    address = plan.live.address
    name = ownership.runtime_folder() / f"pane-{digest([os.path.realpath(address.socket), address.pane])}"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(name.with_suffix(".lock"), wait=False))
        except BlockingIOError:
            target = plan.request.attachment.target
            raise RigError(f"another run is using pane {target}. Wait for it to end.") from None
        pane = stack.enter_context(Pane(address))
        for prompt_file in name.parent.glob("*.turn"):  # other panes' too, since those panes may have gone
            with suppress(OSError):
                if time.time() - prompt_file.stat().st_mtime > 3600:
                    prompt_file.unlink()
        session = AttachedSession(plan, pane, name.with_suffix(f".{address.pid}.turn"), say, stack)
        with session.explaining_pane_errors():
            session.wait_until_ready(lost_limit=2)
        yield session


class AttachedSession:
    """The one `Session` of an attached run, which each trial takes in turn. It is the run's executor too."""

    borrowed = final_state = None

    def __init__(
        self, plan: Plan, pane: Pane, prompt_file: Path, say: Callable[[str], None], stack: ExitStack
    ) -> None:
        """`prompt_file` holds an unfinished turn's prompt, for later runs too. `stack` ends with the run."""
        assert plan.live and plan.request.attachment
        self._suite = plan.request.suite
        self._live = plan.live
        self._attachment = plan.request.attachment
        self._agent = plan.request.sides[0].agent
        self._pane = pane
        self._prompt_file = prompt_file
        self._say = say
        self._stack = stack
        self._program = foreground_process(self._live.address)
        self._harness_stamps: Stamps = self._agent.harness.stamps
        self._may_wipe = False
        self._has_unanswered_prompt = False  # one that we gave up on may yet get its closing message
        self._unfinished: tuple[Driver, Turn] | None = None  # a turn that the agent may still be working on
        self.container = stack.enter_context(closing(Container(self._live.container)))
        self.shared_context = not self._agent.profile.reset
        self._switch_to(plan.trials[0])

    def run(self, trial: Trial, slot: Slot, on_submit: Callable[[], None]) -> Finished:
        """Run one trial on the live agent. `on_submit` is called at each prompt."""
        return run_trial(trial, self._open_for(trial), 1, on_submit)

    def expect(self, trials: Sequence[Trial]) -> None:
        """Do nothing, since no attached trial can start early."""

    def pass_over(self, trial: Trial) -> None:
        """Do nothing, since nothing was started for a trial that will not be run."""

    @contextmanager
    def _open_for(self, trial: Trial) -> Iterator[Session]:
        """Yield this session, set to the trial. Afterwards check the container, and remove unsent text."""
        if reason := skip_reason(trial, attached=True):
            raise Skip(reason)
        with self.explaining_pane_errors():
            self._wait_for_earlier_turn()
            self._switch_to(trial)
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
                if self.driver.has_unsent_text and self.driver.rules.input:
                    with suppress(RigError), stopping.postponed():
                        self.driver.clear_box()

    def _switch_to(self, trial: Trial) -> None:
        """Make the environment, the placeholders and the driver for a trial."""
        self._trial = trial
        self._environment = SpecEnvironment(trial.task, trial.image or "", trial.values, is_reused=True)
        self.placeholders: Mapping[str, str] = {
            "model": trial.model.name,
            "container": self._attachment.container,
            "user": self._attachment.user,
            "workdir": trial.task.workdir,
            **self._agent.folder_placeholders,
        }
        rules = self._agent.profile.rules(self.placeholders)
        if self._has_unanswered_prompt:
            rules = replace(rules, done=None)
        self.driver = Driver(self._pane, rules, self._say, self._traffic, before_keys=self._check_pane)

    def _wait_for_earlier_turn(self) -> None:
        """Wait while the agent works on an earlier task, of any run, so that we never wipe under it."""
        rules = self.driver.rules
        if self._unfinished:
            driver, turn = self._unfinished
        elif self._prompt_file.exists():
            prompt, screen = self._prompt_file.read_text(), self._pane.capture()
            if _shows_finished_turn(screen, rules, prompt):
                return
            driver, turn = self.driver, Turn(rules, screen, prompt, 0)
            turn.engaged = True
        else:
            return
        self._say("Waiting for the agent to end its turn on the task before.")
        if not driver.wait_for_end(turn, rules.startup + rules.settle):
            raise FatalRigError("the agent is still working on the task before. Stop it, then run again.")
        self._unfinished = None
        self._prompt_file.unlink(missing_ok=True)

    def prepare(self) -> None:
        """Reset the agent, wipe and set the task up, and make sure that it does not pass already."""
        trial, driver, environment = self._trial, self.driver, self._environment
        self.wait_until_ready()
        self._harness_stamps = self._agent.harness.check()
        if self._agent.profile.reset:
            text, _ = driver.make_typable(fill(self._agent.profile.reset, self.placeholders))
            driver.send(text, trial.timeout)
            self.wait_until_ready()
        if not self._may_wipe:
            self._stack.enter_context(protect_user_files(self.container, self._suite, self._say))
            self._may_wipe = True
        snippets = setup_snippets(trial.task, trial.values, self._suite, offline=False)
        require_prepared(self.container.run(snippets)[-1])
        environment.note_baseline(self.container, has_used_home=True)
        environment.note_unchanged(self.container)
        if environment.passes_with_no_work(self.container):
            raise TaskError(
                "verify passes before the prompt is sent: something was left over. Add it to wipe."
            )
        environment.note_unchanged(self.container)  # those checks may have changed them
        driver.on_submit = self._prompt_file.write_text

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        """Interrupt a turn that timed out, and raise if the agent or its model went away during it."""
        if ending.kind is End.DIED:
            raise FatalRigError(_EXITED.format(self._attachment.target))
        self._check_pane()
        if ending.kind in (End.NEVER_ENGAGED, End.FINISHED):
            self._has_unanswered_prompt = ending.kind is End.NEVER_ENGAGED
        if ending.kind is End.TIMED_OUT:
            self.driver.interrupt()
        if ending.kind in (End.TIMED_OUT, End.OFFLINE, End.UNHEARD):
            self._unfinished = (self.driver, turn)
        else:
            self._prompt_file.unlink(missing_ok=True)
        alike = self._truncated_names(turn.before)
        if len(alike) > 1 and len(self._truncated_names(self._pane.capture())) < len(alike):
            raise RigError(
                f"one of those listed as {alike[0]} went offline during the turn, and it may have been "
                f"{self._trial.model.name}. Check that it is online, then run again."
            )

    def verify(self, number: int, facts: TurnFacts) -> Outcome:
        """Run that step's checks, unless the agent still works and would see `verify_files`."""
        task, values = self._trial.task, self._trial.values
        settling = self.driver.rules.settle + 1  # just enough to see that an interrupt has ended the turn
        unfinished = self._unfinished if task.verify_files else None
        if unfinished and not self.driver.wait_for_end(unfinished[1], settling):
            return Outcome(Snippet("verify", ""), 1, _STILL_WORKING)
        outcome = self._environment.verify(self.container, number, facts)
        if not outcome.ok and task.net and task.requires:
            requires = Snippet("requires", task.requires, workdir=task.workdir, variables=values)
            (again,) = self.container.run([requires])
            if not again.ok:
                raise TaskError(f"the remote went away during the trial: {again.explain()}")
        self._agent.harness.check(self._harness_stamps)
        return outcome

    def resume(self, number: int) -> None:
        self.wait_until_ready()

    def conclude(self) -> None:
        """Do nothing, since the agent and its model are the user's."""

    def replies(self) -> None:
        """Return None, since a live agent's model calls do not pass through us."""

    def evidence(self, turn: LastTurn) -> None:
        """Return None, since we have neither a live agent's model calls nor a snapshot."""

    def model_traffic(self) -> tuple[Transcript, Usage | None, dict[str, bytes]]:
        return Transcript(), None, {}

    def wait_until_ready(self, lost_limit: float = 10) -> None:
        """Wait until the agent is idle, and check that it runs the trial's model.

        `lost_limit` is how many seconds a screen may match none of the profile's patterns.
        """
        self._check_pane()
        startup, model = self.driver.rules.startup, self._trial.model.name
        screen = self.driver.wait_until_idle(startup, lost_limit=min(lost_limit, startup), answer=False)
        # The agent's command line can tell the rest of a name that the screen cuts short.
        shown = tuple(self._truncated_names(screen))
        words = [word for process in self._live.processes for word in re.split("[ =]", process.command)]
        others = [word for word in words if word.startswith(shown)]
        if others and model not in words:
            raise FatalRigError(
                f"pane {self._attachment.target} lists {shown[0]}, but the agent's process runs {others[0]}, "
                f"not {model}. Start the model's agent, or check --model."
            )

    def _truncated_names(self, screen: Screen) -> list[str]:
        """List the cut-off names on the screen that the profile takes for the model's name."""
        online = self._agent.profile.online
        if online and MODEL_CUT in (online.match or ""):
            return screen.find_truncations(self._trial.model.name)
        return []

    @contextmanager
    def explaining_pane_errors(self) -> Iterator[None]:
        """Turn an agent that is not ready, or a pane that has gone, into a fatal error with a remedy."""
        target = self._attachment.target
        try:
            yield
        except NotReady as error:
            remedy = _REMEDIES.get(str(error), _OTHER_REMEDY)
            raise FatalRigError(f"{self._agent.name} in pane {target} {error}. {remedy}") from None
        except PaneLost:
            raise FatalRigError(f"pane {target} has gone. Restart the agent, then run again.") from None

    def _traffic(self, _start: float) -> Traffic:
        """Tell the driver that we see no model calls. It asks often, so check the pane and container here."""
        self._check_pane()
        self.container.check_not_paused()
        return NO_TRAFFIC

    def _check_pane(self) -> None:
        """Raise unless the pane still runs the agent. After a crash, a shell there would run our prompt."""
        program, target = foreground_process(self._live.address), self._attachment.target
        first = self._program
        if program is None:
            self._pane.capture()  # if the pane has gone, that is the cause to name
            raise FatalRigError(_EXITED.format(self._attachment.target))
        if is_shell(program.command):
            raise FatalRigError(f"pane {target} shows a shell prompt, not the agent. Start the agent there.")
        if first is None or (program.pid, program.start_ticks) != (first.pid, first.start_ticks):
            raise FatalRigError(
                f"pane {target} now runs another program. Bring the agent back, then run again."
            )
        if not all(process.alive for process in self._live.processes):
            raise FatalRigError("the agent's process has ended. Restart the agent, then run again.")

    def _check_container(self) -> None:
        """Raise if the container has stopped, or was restarted, which may cost the agent its shell."""
        state, name = self.container.state(), self._attachment.container
        if not (state and state.running):
            raise FatalRigError(f"the container {name} has stopped or is paused. Start it, then run again.")
        if state.pid != self._live.container_pid:
            raise FatalRigError(
                f"the container {name} was restarted. Check that the agent still reaches it, then run again."
            )


def _shows_finished_turn(screen: Screen, rules: ScreenRules, prompt: str) -> bool:
    """Return whether the agent is idle, with a closing message or an error below the echo of that prompt."""
    echo = find_echo_row(screen, prompt)
    patterns = filter(None, (rules.done, *(fault.pattern for fault in rules.errors)))
    closed = echo is not None and any(hit.row > echo for pattern in patterns for hit in pattern.hits(screen))
    return closed and rules.state(screen) is State.IDLE
