"""Runs one step's test.sh, in the agent's container or in one of its own, and reads the reward."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack
from shlex import quote

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.harbor.task import HarborStep
from panebench.trials.harbor import artifacts
from panebench.trials.harbor.containers import ROOT, Layout, copy_in, insist
from panebench.trials.harbor.network import unreached
from panebench.trials.harbor.reward import parse_rewards, reward_of
from panebench.trials.redaction import redact
from panebench.trials.session import Rewarded

_CLEAR = Script(__file__, "folders.sh", "clear_tests.sh")
_READ_REWARD = Snippet("reading the reward", Script(__file__, "reward.sh").text, 60)
_PAUSE = 5.0  # before a test.sh whose download failed gets its second try


class NoReward(TaskError):
    """test.sh ran, and gave none."""


@dataclasses.dataclass(frozen=True)
class Testing:
    step: HarborStep
    agents: Layout  # of the agent's container
    secrets: Sequence[str]
    is_solved: bool  # by the task's own solution, so no agent can have cut the network off

    def verify(self, container: Container) -> Rewarded:
        verifier = self.step.verifier
        for hook in verifier.collect:  # as under Harbor, one that fails changes nothing
            command = f"bash -c {quote(hook.command)}"
            self.agents.run(
                container, hook.user, Snippet("collect", command, hook.timeout_sec, self.agents.workdir)
            )
        if not verifier.separate:
            return self._patiently(container, self.agents)
        assert verifier.image_id
        layout = Layout(verifier.separate, verifier.image_id)
        with ExitStack() as stack:
            collected = artifacts.collect(container, verifier.artifacts, self.agents.workdir, stack)
            try:
                own = stack.enter_context(fresh_container(layout.sandbox))
                insist(layout.prepare(own))
                for one in collected:
                    artifacts.deliver(one, own, layout.workdir)
                return self._patiently(own, layout)
            except RigError as error:  # or it could be taken for a wreck of the agent's container
                stopping.check()
                kind = NoReward if isinstance(error, NoReward) else TaskError
                raise kind(f"in the verifier's container, {error}") from None

    def clear(self, container: Container, layout: Layout) -> None:
        script = _CLEAR.given("copied" if self.step.verifier.tests else "")
        insist(layout.run(container, ROOT, Snippet("preparing /tests and /logs/verifier", script)))

    def place(self, container: Container, layout: Layout) -> None:
        self.clear(container, layout)
        copy_in(self.step.verifier.tests, container, "/tests")

    def _patiently(self, container: Container, layout: Layout) -> Rewarded:
        """Tests that never got their runner have not judged the work. The agent does not act again."""
        tested, has_network = self._test(container, layout), layout.sandbox.network
        if has_network and _is_cut_off(tested):
            stopping.sleep(_PAUSE)
            tested = self._test(container, layout)
        may_download = has_network or self.step.verifier.downloads
        # A part of the reward too: the tests that download may be only some of them.
        is_short = self.is_solved and may_download and tested.reward < 1
        if is_short and (line := unreached(redact(tested.output, self.secrets))):
            raise TaskError(
                f"test.sh gave reward {tested.reward:g}, and could not download what it needs: {line}"
            )
        return tested

    def _test(self, container: Container, layout: Layout) -> Rewarded:
        verifier = self.step.verifier
        self.place(container, layout)
        # With -c, as Harbor does it: a #! line is followed, and a script without one is bash's.
        script = Snippet(
            "test.sh", "bash -c /tests/test.sh", verifier.timeout, layout.workdir, verifier.env.values
        )
        tested = layout.run(container, verifier.user, script)
        if tested.status is None:
            raise self._no_reward(f"test.sh did not finish in {script.timeout:g} s", tested)
        # An exec of its own, since what test.sh left running still writes to the last one's output.
        return self._rewarded(tested, layout.run(container, ROOT, _READ_REWARD))

    def _rewarded(self, tested: Outcome, read: Outcome) -> Rewarded:
        if not read.ok:
            raise self._no_reward(f"the reward cannot be read: {read.explain()}", tested)
        name, _, text = read.output.partition("\n")
        if not name:
            raise self._no_reward("test.sh left no reward.json or reward.txt in /logs/verifier", tested)
        try:
            reward = reward_of(rewards := parse_rewards(name, text))
        except ValueError as error:
            raise self._no_reward(f"/logs/verifier/{name} {error}", tested) from None
        output = f"reward {reward:.15g}\n{tested.output}".strip()
        goes_on = all(
            key in rewards and rewards[key] >= least for key, least in self.step.min_rewards.items()
        )
        return Rewarded(
            dataclasses.replace(tested.snippet, variables={}), int(reward != 1), output, reward, goes_on
        )

    def _no_reward(self, cause: str, tested: Outcome) -> NoReward:
        output = redact(tested.output, self.secrets).strip()[-2000:]  # a cut could halve a secret
        return NoReward(f"{cause}." + (f" The end of its output:\n{output}" if output else ""))


def _is_cut_off(tested: Rewarded) -> bool:
    return tested.reward <= 0 and bool(unreached(tested.output))
