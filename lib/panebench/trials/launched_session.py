"""A session in launch mode: a fresh container, an agent in its own tmux server, and a gateway channel."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from panebench.agents.profile_fields import context_values
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.gateway.channel import Channel, ChannelConfig
from panebench.gateway.params import server_kind
from panebench.gateway.proxy import Gateway
from panebench.host import ownership, stopping
from panebench.host.clock import awake_time
from panebench.models.endpoint import Endpoint
from panebench.models.model import check_unchanged
from panebench.plan import mcp
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, FinalState, LastTurn
from panebench.results.record import Borrowed, Usage
from panebench.results.store import EXCHANGE, MESSAGES
from panebench.results.transcript import Reply, Transcript
from panebench.sandbox import choice
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.mounts import SharedFolders
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.files import sources_of
from panebench.terminal.driver import Driver
from panebench.terminal.pane import Pane, private_server
from panebench.terminal.screen import NotReady, Screen
from panebench.terminal.turn import End, Ending, Traffic, Turn
from panebench.trials import agent_start, agent_tools
from panebench.trials.activity import Activity
from panebench.trials.agent_stop import TRIAL_MARK, AgentProcesses, AgentStopper, HostAgentProcesses
from panebench.trials.budget import Budget
from panebench.trials.conduct.checks import Evidence
from panebench.trials.config_placing import place_config
from panebench.trials.environment import environment_for
from panebench.trials.grade import Skip
from panebench.trials.judging import WRECKED, TurnFacts, Wrecked, unless_wrecked
from panebench.trials.preparation import discard_large_files, require_prepared
from panebench.trials.redaction import redact_json
from panebench.trials.snapshots import Snapshots
from panebench.trials.trial_oracle import TrialOracle

_WRAPPER_LIFE = 2.0  # our own shell outlives its last snippet by a moment
_OVERRUN = Outcome(Snippet("verify", ""), 1, "the agent ran past its time limit and never asked its model")


@dataclass(frozen=True)
class LaunchContext:
    """What the launched trials of one run share."""

    folder: Path
    gateway: Gateway
    ollama: Endpoint | None  # the local one, if a model needs it
    private_paths: Sequence[Path]  # the suite and the store, which no agent may see
    contents: Contents
    say: Callable[[str], None]
    budget: Budget
    shared: SharedFolders

    def server_of(self, trial: Trial) -> Endpoint | None:
        """Return the model server that the trial asks. The oracle and a replay ask none."""
        needs_none = trial.model.is_oracle or (trial.loan and trial.loan.is_replay)
        return None if needs_none else trial.model.endpoint or self.ollama


class LaunchedSession:
    """The `Session` of one launched trial. `set_up` and `start_agent` may be called ahead of `prepare`."""

    shared_context = False

    def __init__(self, trial: Trial, context: LaunchContext, stack: ExitStack) -> None:
        """Start the gateway channel, tmux and the container, and leave on `stack` what removes them."""
        task = trial.task
        if task.error_reason:
            raise TaskError(task.error_reason)
        profile = agent_start.profile_for(trial)
        assert trial.image
        self._trial = trial
        self._context = context
        self.environment = environment_for(task, trial.image, trial.values, oracle=trial.model.is_oracle)
        self._is_inside = profile.runs_in == "container"
        self._harness_stamps = trial.agent.harness.check()
        for source in sources_of(task.verify_files):
            source.check()  # or an edit would show only after the model's time is spent
        folder = Path(tempfile.mkdtemp(dir=context.folder, prefix=""))
        self._mark = f"{context.folder.name}/{folder.name}"
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.enter_context(ownership.killing_marked_processes(TRIAL_MARK, self._mark))
        agent = trial.harness_edit.apply(trial.agent, folder / "agent") if trial.harness_edit else trial.agent
        self._oracle = TrialOracle(trial, self.environment)
        socket = folder / "gateway" if self._is_inside else None
        self._channel = channel = stack.enter_context(self._open_channel(socket))
        pane = stack.enter_context(Pane(stack.enter_context(private_server(folder))))
        self.container = stack.enter_context(fresh_container(self._make_sandbox(agent.mounts, stack)))
        self.container.monitor.start()
        stack.callback(discard_large_files, self.container, task)
        values = {
            "model": trial.model.name,
            "container": self.container.name,
            "url": agent_start.CONTAINER_URL if self._is_inside else self._channel.url,
            "user": "",
            "workdir": self.environment.workdir,
            **context_values(trial.model.context),
            **agent.folder_placeholders,
            "python": "python3" if self._is_inside else sys.executable,
        }
        self.placeholders: Mapping[str, str] = values
        marks = {ownership.MARK: context.folder.name, TRIAL_MARK: self._mark}
        if socket:
            stack.enter_context(
                agent_start.connect_to_gateway(trial, self.container, socket, channel.note_tunnel_end)
            )
            script = agent_start.container_script(trial, profile, values, self.container, marks)
        else:
            script = agent_start.host_script(profile, values, folder, marks, agent.start_folder)
        self._script = folder / "agent.sh"
        self._script.write_text(script, encoding="utf-8")
        rules = profile.rules(values)
        self._activity = Activity(channel, self.container, self._is_inside, profile.uses_gateway)
        self.driver = Driver(pane, rules, context.say, self._traffic, self._runs_a_tool, clock=channel.clock)
        self._snapshots = Snapshots(self.container, trial.image, context.contents, task.secrets)
        self._stopper: AgentStopper | None = None
        self._prepared: Outcome | None = None
        self._start_failure: NotReady | None = None
        self._pid = 0
        self._first_calls = [0]  # for each step so far, the number of its first model call
        self._goes_on = False
        self.on_model_done: Callable[[], None] = lambda: None  # called once no more calls can be made

    def before_first_unlent_call(self, take_slot: Callable[[], None]) -> None:
        """Have a borrower's calls wait for `take_slot`, once it has parted from its lender."""
        self._channel.slot_wait.take = take_slot

    def _open_channel(self, socket: Path | None) -> AbstractContextManager[Channel]:
        """Open the agent's way to its model. One in the container reaches it through `socket`."""
        trial, context = self._trial, self._context
        config = ChannelConfig(
            trial.model.context or 0,
            trial.side.params,
            trial.loan,
            context.budget.meter_for(trial.side),
            partial(redact_json, secrets=trial.secrets),
            has_network=trial.task.needs_network,
            server=server_kind(trial.model),
            may_call=trial.agent.profile.may_call,
        )
        upstream = self._oracle.answer if self._oracle.is_playing else context.server_of(trial)
        return context.gateway.channel(upstream, trial.model.name, socket, config)

    def _make_sandbox(self, of_agent: Sequence[tuple[Path, str]], stack: ExitStack) -> Sandbox:
        """Add the agent's mounts to the task's sandbox, with private paths hidden."""
        agent, parts, context = self._trial.agent, self._trial.parts, self._context
        provided = ((parts.agent_image, agent.profile.portable), (parts.mcp_image, mcp.FOLDER))
        sandbox = replace(
            self.environment.sandbox,
            mounts=tuple((str(source), target) for source, target in of_agent),
            masks=agent_start.paths_to_hide(agent.mounts, context.private_paths) + agent.masks,
            scratch=self._oracle.folder,
            volumes_from=tuple(
                context.shared.container_for(image, path) for image, path in provided if image
            ),
        )
        folders = stack.enter_context(SharedFolders()) if self._trial.harness_edit else context.shared
        check = partial(agent.harness.check, self._harness_stamps)
        return folders.provide(sandbox, (parts.profile, parts.harness), check)

    def set_up(self) -> Outcome:
        """Run the task's set-up, once. It precedes the agent, which reads the project as it starts."""
        self._prepared = self._prepared or self.environment.prepare(self.container)
        return self._prepared

    def set_up_leaves_a_process(self) -> bool:
        """Run the set-up, and return whether it left a process running. True also if we cannot tell."""
        before = set(self.container.processes.list())
        self.set_up()
        deadline = awake_time() + _WRAPPER_LIFE
        while (after := set(self.container.processes.list())) - before and awake_time() < deadline:
            stopping.sleep(0.03)
        return bool(after - before) or not (before and after)

    def start_agent(self) -> None:
        """Set the task up, place the agent's files and start it, once. `prepare` reports a failure."""
        if self._pid or not self.set_up().ok:
            return
        agent = self._trial.agent
        if self._trial.config:
            place_config(self.container, self._trial.config, self.environment.workdir)
        paths = agent.profile.files if self._is_inside else agent.side_paths  # the others are on the host
        agent_start.place_files(self.container, {p: agent.profile.files[p] for p in paths}, self.placeholders)
        if self._is_inside:
            agent_tools.give_tools(self.container, self._trial, self.placeholders)
        servers_take = agent_tools.check_servers(self.container, self._trial, self.placeholders)
        self._oracle.offer_solution(self.container, 0)
        self._processes = (
            AgentProcesses(self.container)
            if self._is_inside
            else HostAgentProcesses(self.container, self._mark)
        )
        self._pid = self.driver.pane.launch(self._script)
        self._processes.note_launch(self._pid)
        try:
            self.driver.wait_until_idle(self.driver.rules.startup)
            if servers_take and self._is_inside:
                agent_tools.await_servers(self.container, servers_take)
            self._snapshots.take_start()
            self.environment.note_baseline(self.container)
        except NotReady as error:
            self._start_failure = error  # raised later, so that the recording is kept

    def prepare(self) -> None:
        """Set the task up and start the agent, unless that was done ahead, and wait until it is idle."""
        require_prepared(self.set_up())
        self.start_agent()
        try:
            if self._start_failure:
                raise self._start_failure
            self.driver.wait_until_idle(self.driver.rules.startup)
        except NotReady as error:
            raise agent_start.explain_failed_start(
                self._trial, self.container, self.driver.rules, error
            ) from None
        originals = self.environment.note_unchanged(self.container)
        self._processes.note_prompt()
        self._stopper = AgentStopper(self._trial.task, self._processes, self._snapshots, originals)

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        """Raise if the rig failed during the turn. After the last one, stop the agent and the model calls."""
        assert self._stopper
        self._goes_on = goes_on
        if goes_on:
            # A later step cannot undo a request that was not served.
            self._raise_if_disturbed(self._context.gateway.why_unserved(self._channel))
            self._oracle.raise_if_unplayed(ending)
            return
        awaits_model = self._channel.in_flight > 0
        pane = self.driver.pane
        screen = pane.capture()
        if ending.kind is End.TIMED_OUT:
            self._channel.slot_wait.is_time_up = True
            self._stopper.kill_at_time_limit()  # first, since the gateway may take a minute to conclude
            if (
                self._activity.awaits_first_call and turn.cap < turn.rules.engage
            ):  # we waited past the limit for it
                self._stopper.failure = self._stopper.failure or _OVERRUN
        elif not self._is_inside:
            self._processes.stop()
        if ending.kind is End.DIED and self._is_inside and pane.exit_status() not in agent_start.AGENT_EXITS:
            raise RigError(f"the `{choice.name()} exec` that held the agent was ended from outside.")
        self.conclude()
        if ending.kind is End.TIMED_OUT and not awaits_model:
            self._raise_if_end_was_missed(screen)
        self._oracle.raise_if_unplayed(ending)

    def verify(self, number: int, facts: TurnFacts) -> Outcome:
        """Stop the agent, take a snapshot, and run that step's checks."""
        stopper = self._stopper
        assert stopper

        def stop_and_check() -> Outcome:
            failure = stopper.stop_for_checks(number, goes_on=self._goes_on)
            return failure or self.environment.verify(self.container, number, facts)

        outcome = unless_wrecked(self.container, stop_and_check)
        if self.container.was_restarted():
            raise RigError("the container was restarted from outside.")
        if isinstance(outcome, Wrecked) and stopper.final_state:
            # To restore its files could take the very tools that the agent removed.
            stopper.final_state = replace(stopper.final_state, gap=WRECKED)
        self._trial.agent.harness.check(self._harness_stamps)
        return outcome

    def resume(self, number: int) -> None:
        """Set that step up, and let the paused agent go on."""
        self.environment.begin(self.container, number)
        if self._trial.task.conversation[number - 1].snippets:
            self._snapshots.note_checks()
        self._oracle.offer_solution(self.container, number)
        self._first_calls.append(self._channel.calls_made)
        self._processes.resume()
        try:
            self.driver.wait_until_idle(self.driver.rules.startup)
        except NotReady as error:
            cause = f"it {error}.\n{error.screen.format_rows()}"
            raise RigError(f"the agent takes no prompt for step {number + 1}: {cause}") from None

    def conclude(self) -> None:
        """End the model calls, and raise if the server failed or its model has changed."""
        self._raise_if_disturbed(self._context.gateway.conclude(self._channel))
        if server := self._context.server_of(self._trial):
            check_unchanged(self._trial.model, server)
            self.on_model_done()

    def replies(self) -> Sequence[Reply] | None:
        if not self._channel.call_log.usage.calls:
            return ()
        replies = self._context.gateway.replies(self._channel, self._first_calls[-1])
        return self._oracle.with_closing_reply(replies)

    @property
    def final_state(self) -> FinalState | None:
        return self._stopper.final_state if self._stopper else None

    def evidence(self, turn: LastTurn) -> Evidence:
        transcript, exchange = self._context.gateway.recorded(self._channel)
        transcript = transcript.model_copy(update={"first_calls": tuple(self._first_calls)})
        state = self.final_state or FinalState(None, "no check has run")
        return Evidence(turn, state, self._context.contents, transcript, exchange)

    @property
    def borrowed(self) -> Borrowed | None:
        lender, call_log = self._channel.lender, self._channel.call_log
        return lender.borrowed(call_log.usage, call_log.paid) if lender else None

    def model_traffic(self) -> tuple[Transcript, Usage | None, Mapping[str, bytes]]:
        """Return the transcript of the model calls, their usage, and the files to store of them."""
        self._context.gateway.cancel(self._channel)
        call_log = self._channel.call_log
        last = redact_json(call_log.last_request.decode(errors="replace"), self._trial.secrets).encode()
        transcript = call_log.transcript().model_copy(update={"first_calls": tuple(self._first_calls)})
        return transcript, call_log.usage, {MESSAGES: last, EXCHANGE: call_log.exchange}

    def check_replay(self, *, is_over: bool) -> None:
        """Raise `Skip` if this trial is a replay, and its agent has not made the recorded requests."""
        if departure := self._channel.lender and self._channel.lender.departure(is_over=is_over):
            raise Skip(departure)

    def _raise_if_disturbed(self, fault: str | None = None) -> None:
        """Raise if the trial cannot go on because of its replay, its container, the budget or the server.

        `fault` is one that the caller has found. The gateway's thread notes a cause, such as a departure from
        the recording, before the fault that it leads to. So we read the fault first, and report it last.
        """
        fault = self._channel.fault or fault
        self.check_replay(is_over=False)
        self.container.check_not_paused()
        self._channel.check_slot_wait()
        if self._channel.over_budget:
            raise FatalRigError(self._channel.over_budget)
        if fault:
            raise RigError(fault)

    def _traffic(self, start: float) -> Traffic:
        """Tell the driver about the model calls of the turn that began at `start`."""
        self._raise_if_disturbed()
        return self._activity.traffic(start, self.driver.rules.engage)

    def _runs_a_tool(self) -> bool:
        return self._activity.runs_a_tool(self._pid)

    def _raise_if_end_was_missed(self, screen: Screen) -> None:
        """Raise if a turn timed out only because the profile's patterns did not see its end."""
        replies, rules = self.replies(), self.driver.rules
        has_finished = replies and replies[-1].tools and not (replies[-1].calls or replies[-1].unparsed)
        if rules.state(screen) == "unknown" and rules.busy and has_finished:
            raise RigError(
                "the model had finished, but the screen showed the agent neither idle nor busy.\n"
                f"`panebench probe` shows which patterns match. Its screen:\n{screen.format_rows()}"
            )
