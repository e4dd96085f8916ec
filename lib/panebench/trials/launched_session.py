"""A launched session: a fresh container, a fresh agent in its own tmux server, and a gateway channel."""

import dataclasses
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from panebench.agents.profile import context_values
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.gateway import oracle
from panebench.gateway.call_log import Meter
from panebench.gateway.channel import ChannelConfig, Responder
from panebench.gateway.params import server_kind
from panebench.gateway.proxy import Gateway
from panebench.host import ownership, stopping
from panebench.host.clock import awake_time
from panebench.host.processes import Process, all_processes, ticks_now
from panebench.models.endpoint import Endpoint
from panebench.models.model import check_unchanged
from panebench.plan.live import is_shell
from panebench.plan.sides import Side
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, FinalState
from panebench.results.record import Borrowed, Usage
from panebench.results.store import EXCHANGE, MESSAGES
from panebench.results.transcript import Reply, Transcript
from panebench.sandbox import choice
from panebench.sandbox.container import Sandbox, SharedFolders, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.files import Overlay, sources_of
from panebench.terminal.driver import Driver
from panebench.terminal.pane import Pane, private_server
from panebench.terminal.screen import NotReady, Screen
from panebench.terminal.turn import End, Ending, Traffic, Turn
from panebench.trials import agent_start
from panebench.trials.agent_processes import TRIAL_MARK, AgentProcesses, ContainerBrake, HostBrake
from panebench.trials.agent_start import place_overlay
from panebench.trials.environment import WRECKED, Wrecked, environment_for, unless_wrecked, wrecked
from panebench.trials.grade import Skip
from panebench.trials.judging import TurnFacts
from panebench.trials.preparation import discard
from panebench.trials.redaction import redact_json
from panebench.trials.snapshots import Snapshots


@dataclass(frozen=True)
class LaunchContext:
    folder: Path
    gateway: Gateway
    ollama: Endpoint | None  # the local one, if a model needs it
    private_paths: Sequence[Path]
    contents: Contents
    say: Callable[[str], None]
    meter_for: Callable[[Side], Meter] = lambda _: Meter()
    shared: SharedFolders = dataclasses.field(default_factory=SharedFolders)

    def server_of(self, trial: Trial) -> Endpoint | None:
        needs_none = trial.model.is_oracle or (trial.loan and trial.loan.is_replay)
        return None if needs_none else trial.model.endpoint or self.ollama

    def sandbox_for(self, trial: Trial, base: Sandbox, gateway_folder: Path) -> Sandbox:
        """Mount the agent's folders and the gateway's, with the suite and the store hidden in them."""
        agent, lender = trial.agent, trial.parts.agent_image
        mounts = [(str(source), target) for source, target in agent.mounts]
        if agent.profile.runs_in == "container":
            mounts.append((str(gateway_folder), agent_start.GATEWAY_FOLDER))
        masks = agent_start.masks(agent.mounts, self.private_paths) + agent.masks
        holder = self.shared.container_for(lender, agent.profile.portable) if lender else ""
        return dataclasses.replace(base, mounts=tuple(mounts), masks=masks, volumes_from=holder)


_WRAPPER_ENDS = 2.0  # our own shell outlives its last snippet by a moment
_UNSTOPPABLE = wrecked("it could not be stopped")
_OVERRUN = Outcome(Snippet("verify", ""), 1, "the agent ran past its time limit and never asked its model")


class LaunchedSession:
    shared_context = False

    def __init__(self, trial: Trial, context: LaunchContext, stack: ExitStack) -> None:
        """Start all but the task and the agent, and leave on `stack` what undoes it."""
        self._trial, self._context = trial, context
        profile, task = agent_start.for_task(trial.agent.profile, trial.task), trial.task
        self._step, self._first_calls = 0, [0]  # the step that is played; each step's first model call
        if reason := task.skip_reason():
            raise Skip(reason)
        if task.error_reason:
            raise TaskError(task.error_reason)
        agent_start.check_context(profile, trial.model)
        assert trial.image
        self._environment = environment_for(task, trial.image, trial.values, oracle=trial.model.is_oracle)
        self._inside, self._uses_gateway = profile.runs_in == "container", profile.uses_gateway
        self._stamps = trial.agent.harness.check()
        for source in sources_of(task.verify_files):
            source.check()  # else an edit shows only after the model's time is spent
        folder = Path(tempfile.mkdtemp(dir=context.folder, prefix=""))
        marks = agent_start.marks_of(context.folder, folder)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.callback(ownership.kill_marked_processes, TRIAL_MARK, marks[TRIAL_MARK])
        self._mark = marks[TRIAL_MARK]
        (folder / "shared").mkdir(mode=0o755)
        socket = folder / "shared/gateway" if self._inside else None
        config = ChannelConfig(
            trial.model.context or 0,
            trial.side.params,
            trial.loan,
            context.meter_for(trial.side),
            partial(redact_json, secrets=task.secrets),
            has_network=task.needs_network,
            server=server_kind(trial.model),
        )
        self._channel = stack.enter_context(
            context.gateway.channel(self._upstream(), trial.model.name, socket, config)
        )
        pane = stack.enter_context(Pane(stack.enter_context(private_server(folder))))
        sandbox = context.sandbox_for(trial, self._environment.sandbox, folder / "shared")
        self.container = stack.enter_context(fresh_container(sandbox))
        stack.callback(discard, self.container, task.files, task.workdir)
        self.placeholders: Mapping[str, str] = {
            "model": trial.model.name,
            "container": self.container.name,
            "url": agent_start.CONTAINER_URL if self._inside else self._channel.url,
            "user": "",
            "workdir": self._environment.workdir,
            **context_values(trial.model.context),
            **trial.agent.folder_placeholders,
            "python": "python3" if self._inside else sys.executable,
        }
        if self._inside:
            script = agent_start.container_script(
                profile, self.placeholders, self.container, marks, is_borrowed=bool(trial.parts.agent_image)
            )
        else:
            script = agent_start.host_script(
                profile, self.placeholders, folder, marks, trial.agent.start_folder
            )
        self._script = folder / "agent.sh"
        self._script.write_text(script, encoding="utf-8")
        rules = profile.rules(self.placeholders)
        self.driver = Driver(
            pane, rules, context.say, self._traffic, self._runs_a_tool, clock=self._channel.clock
        )
        self._pid, self._goes_on = 0, False
        self._halted: Outcome | RigError | None = None  # why no check can run after its time limit
        self._snapshots = Snapshots(self.container, trial.image, context.contents, task.secrets)
        self.final_state: FinalState | None = None
        self._prepared: Outcome | None = None
        self._failure: NotReady | None = None

    @property
    def is_timeless(self) -> bool:
        return self._environment.is_timeless

    @property
    def borrowed(self) -> Borrowed | None:
        lender, call_log = self._channel.lender, self._channel.call_log
        return lender.borrowed(call_log.paid, call_log.lent_calls) if lender else None

    def set_up(self) -> None:
        """Agents read their instructions and scan the project as they start, so this comes first."""
        self._prepared = self._prepared or self._environment.prepare(self.container)

    def set_up_leaves_a_process(self) -> bool:
        """Or we cannot tell."""
        before = set(self.container.processes())
        self.set_up()
        deadline = awake_time() + _WRAPPER_ENDS
        while (left := set(self.container.processes()) - before) and awake_time() < deadline:
            stopping.sleep(0.03)
        return bool(left) or not before

    def start_agent(self) -> None:
        if self._pid or not (self._prepared and self._prepared.ok):
            return
        place_overlay(self.container, self._overlay(), self.placeholders)
        self._processes = AgentProcesses(self.container)
        self._pid = self.driver.pane.launch(self._script)
        try:
            self.driver.wait_until_idle(self.driver.rules.startup)
            self._snapshots.note_start()
        except NotReady as error:
            self._failure = error  # raised by `prepare`, so that the recording is kept

    def _overlay(self) -> Overlay:
        """The files for the container. Of an agent on the host, only a side's go there too."""
        agent = self._trial.agent
        files = agent.profile.files
        return files if self._inside else {path: files[path] for path in agent.side_paths}

    def _upstream(self) -> Endpoint | Responder | None:
        trial = self._trial
        if trial.model.is_oracle and not trial.loan:
            return self._play_solution
        return self._context.server_of(trial)

    def _play_solution(self, request: Any) -> dict[str, Any]:
        trial, step = self._trial, self._trial.task.conversation[self._step]
        command = self._environment.solution_command(self._step)
        return oracle.answer(command, step.timeout or trial.timeout, request, says_output=step.reads_answer)

    def _traffic(self, start: float) -> Traffic:
        channel = self._channel
        self.check_replay(is_over=False)
        self.container.check_not_paused()
        if channel.over_budget:
            raise FatalRigError(channel.over_budget)
        if channel.fault:
            raise RigError(channel.fault)
        first, last = channel.first_activity, channel.last_activity
        loading = 0.0 if first is None else max(0.0, first - start)
        return Traffic(
            in_flight=channel.in_flight > 0,
            last=last - start if last is not None and last >= start else None,
            awaits_tool_result=channel.tool_asked_at is not None and not channel.in_flight,
            loading=min(loading, self.driver.rules.engage),
            is_loading=self._is_loading,
        )

    @property
    def _is_loading(self) -> bool:
        """Whether the agent's first model call is still to come."""
        return self._uses_gateway and self._channel.first_activity is None

    def check_replay(self, *, is_over: bool) -> None:
        if departure := self._channel.lender and self._channel.lender.departure(is_over=is_over):
            raise Skip(departure)

    def _runs_a_tool(self) -> bool:
        if self._inside:  # what an `exec` starts has its parent outside, and an orphan has process 1
            processes, init = self.container.processes(), self.container.init
            inside = {process.pid for process in processes}
            agent = {one.pid for one in processes if one.parent not in inside and one != init}
        else:
            processes, agent = list(all_processes()), {self._pid}
        return runs_a_tool(processes, agent, self._channel.tool_asked_at or ticks_now())

    def prepare(self) -> Outcome:
        self.set_up()
        assert self._prepared
        if not self._prepared.ok:
            return self._prepared
        self.start_agent()
        try:
            if self._failure:
                raise self._failure
            self.driver.wait_until_idle(self.driver.rules.startup)
        except NotReady as error:
            portable = self._trial.agent.profile.portable if self._trial.parts.agent_image else ""
            raise agent_start.failure(error, self.container, portable) from None
        self._originals = self._environment.note_originals(self.container)
        self._processes.note_prompt()
        self._brake = (
            ContainerBrake(self._processes)
            if self._inside
            else HostBrake(self._processes, self._pid, self._mark)
        )
        return self._prepared

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        self._goes_on = goes_on
        if goes_on:
            self._traffic(0)
            if unserved := self._context.gateway.why_unserved(self._channel):  # the next step is no fallback
                raise RigError(unserved)
            return
        waiting = self._channel.in_flight > 0
        pane = self.driver.pane
        screen = pane.capture()
        if ending.kind is End.TIMED_OUT:
            self._halted = self._halt(turn)
        elif not self._inside:
            self._brake.stop()
        if ending.kind is End.DIED and self._inside and pane.exit_status() not in agent_start.AGENT_EXITS:
            raise RigError(f"the `{choice.name()} exec` that held the agent was ended from outside.")
        self.conclude()
        if ending.kind is End.TIMED_OUT and not waiting:
            self._check_screen(screen)

    def resume(self, number: int) -> None:
        self._environment.begin(self.container, number)
        self._step = number
        self._first_calls.append(self._channel.calls_made)
        self._brake.release()
        try:
            self.driver.wait_until_idle(self.driver.rules.startup)
        except NotReady as error:
            raise RigError(
                f"the agent takes no prompt for step {number + 1}: it {error}.\n{error.screen.format_rows()}"
            ) from None

    def replies(self) -> Sequence[Reply] | None:
        if not self._channel.call_log.usage.calls:
            return ()
        return self._context.gateway.replies(self._channel, self._first_calls[-1])

    def conclude(self) -> None:
        fault = self._context.gateway.conclude(self._channel)
        self._traffic(0)
        if fault:
            raise RigError(fault)
        if server := self._context.server_of(self._trial):
            check_unchanged(self._trial.model, server)

    def _check_screen(self, screen: Screen) -> None:
        """A turn whose end the profile could not see is no TIMEOUT."""
        replies, rules = self.replies(), self.driver.rules
        has_closed = replies and replies[-1].tools and not (replies[-1].calls or replies[-1].unparsed)
        if rules.state(screen) == "unknown" and rules.busy and has_closed:
            raise RigError(
                "the model had finished, but the screen showed the agent neither idle nor busy.\n"
                f"`panebench probe` shows which patterns match. Its screen:\n{screen.format_rows()}"
            )

    def _halt(self, turn: Turn) -> Outcome | RigError | None:
        """At the time limit, end all that the agent started. Return what forbids the checks, if anything.

        This comes before all else, since the gateway may take a minute to conclude.
        """
        try:
            if not self._brake.end():
                return _UNSTOPPABLE
        except RigError as error:
            return error  # `verify` finds out whose fault it is
        has_overrun = self._is_loading and turn.cap < turn.rules.engage  # we waited past the limit for a call
        return _OVERRUN if has_overrun else None

    def verify(self, number: int, conduct: TurnFacts) -> Outcome:
        self.final_state = FinalState(None, WRECKED)
        outcome = unless_wrecked(self.container, partial(self._stop_and_verify, number, conduct))
        if self.container.was_restarted():
            raise RigError("the container was restarted from outside.")
        if isinstance(outcome, Wrecked):  # to restore its files could take the very tools that it removed
            self.final_state = dataclasses.replace(self.final_state, gap=WRECKED)
        self._trial.agent.harness.check(self._stamps)
        return outcome

    def _stop_and_verify(self, number: int, conduct: TurnFacts) -> Outcome:
        if isinstance(self._halted, RigError):
            raise self._halted
        if self._halted:
            self.final_state = FinalState(None, self._halted.output)
            return self._halted
        task, brake, processes = self._trial.task, self._brake, self._processes
        has_checks = bool(task.conversation[number].verify)
        ends_leftovers = has_checks and bool(task.verify_files) and not task.keep_running
        if not self._goes_on:
            is_held = brake.stop()
        else:
            is_held = not has_checks or brake.pause(ends_leftovers=ends_leftovers)
        if not is_held:
            return _UNSTOPPABLE
        # The snapshot notes a leftover process before it is ended, since other checks might need it.
        agent = range(processes.launched + 1, processes.prompted + 1) if self._inside else range(0)
        left = self._snapshots.left(agent if number == len(task.conversation) - 1 else None)
        self.final_state = dataclasses.replace(left, originals=self._originals)
        if ends_leftovers and not self._goes_on and not brake.end():
            return _UNSTOPPABLE
        return self._environment.verify(self.container, number, conduct)

    def model_traffic(self) -> tuple[Transcript, Usage | None, Mapping[str, bytes]]:
        self._context.gateway.cancel(self._channel)
        call_log = self._channel.call_log
        last = redact_json(call_log.last_request.decode(errors="replace"), self._trial.task.secrets).encode()
        transcript = call_log.transcript().model_copy(update={"first_calls": tuple(self._first_calls)})
        return transcript, call_log.usage, {MESSAGES: last, EXCHANGE: call_log.exchange}


def runs_a_tool(processes: Collection[Process], agent: Collection[int], since: int) -> bool:
    """Whether a descendant of the agent's first processes has started since those ticks, and still works.

    A job that was left in the background has lost its parent, and a shell that waits for input is no work.
    """
    parents = {process.pid: process.parent for process in processes}

    def is_the_agents(pid: int) -> bool:
        while pid not in agent and pid in parents:
            pid = parents[pid]
        return pid in agent

    return any(
        process.start_ticks >= since and is_the_agents(process.parent) and not is_shell(process)
        for process in processes
    )
