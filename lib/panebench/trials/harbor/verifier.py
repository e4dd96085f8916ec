"""Runs one step's test.sh, in the agent's container or in one of its own, and reads the reward."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from shlex import quote

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.harbor.task import HarborStep
from panebench.text import one_line
from panebench.trials.harbor import containers
from panebench.trials.harbor.containers import ROOT, Layout, copy_in, insist
from panebench.trials.judging import Rewarded
from panebench.trials.redaction import redact

_CLEAR = Script(__file__, "folders.sh", "clear_tests.sh")
_READ_REWARD = Snippet("reading the reward", Script(__file__, "reward.sh").text, 60)
_PAUSE = 5.0  # before a test.sh whose download failed gets its second try


@dataclasses.dataclass(frozen=True)
class Unrewarded(Rewarded):
    """Tests that gave no reward. That scores 0 and ends the steps, if the agent is to blame."""


def _unrewarded(cause: str, output: str = "") -> Unrewarded:
    said = f"{cause.rstrip('.')}.\n{output}".strip()
    return Unrewarded(Snippet("test.sh", ""), 1, said, 0.0, goes_on=False)


@dataclasses.dataclass(frozen=True)
class Testing:
    step: HarborStep
    agents: Layout  # of the agent's container

    def verify(self, container: Container) -> Rewarded:
        """Run the tests. What the agent's work can cause is an outcome, and any other failure is raised."""
        verifier = self.step.verifier
        for hook in verifier.collect:  # as under Harbor, one that fails changes nothing
            command = f"bash -c {quote(hook.command)}"
            self.agents.run(
                container, hook.user, Snippet("collect", command, hook.timeout_sec, self.agents.workdir)
            )
        if not verifier.separate:
            return self._test_with_retry(container, self.agents)
        assert verifier.image_id
        try:
            with ExitStack() as stack:
                collected = containers.collect(container, verifier.artifacts, self.agents.workdir, stack)
                return self._test_separately(collected, Layout(verifier.separate, verifier.image_id))
        except containers.Undeliverable as error:
            return _unrewarded(str(error))

    def _test_separately(self, collected: Sequence[containers.Collected], layout: Layout) -> Rewarded:
        try:
            with fresh_container(layout.sandbox) as container:
                insist(layout.prepare(container))

                def deliver_and_test() -> Rewarded:
                    for one in collected:
                        containers.deliver(one, container, layout.workdir)
                    return self._test_with_retry(container, layout)

                return _unless_wrecked(container, "the verifier's container was wrecked", deliver_and_test)
        except containers.Undeliverable:
            raise
        except RigError as error:  # as it is, it could be taken for a wreck of the agent's container
            stopping.check()
            raise TaskError(f"in the verifier's container, {error}") from None

    def clear(self, container: Container, layout: Layout) -> Outcome:
        script = _CLEAR.given("copied" if self.step.verifier.tests else "")
        return _in_time(layout.run(container, ROOT, Snippet("preparing /tests and /logs/verifier", script)))

    def place(self, container: Container, layout: Layout) -> Outcome:
        if (cleared := self.clear(container, layout)).ok:
            copy_in(self.step.verifier.tests, container, "/tests")
        return cleared

    def _test_with_retry(self, container: Container, layout: Layout) -> Rewarded:
        """Run the tests, and once more if they could not download their runner and so judged nothing.

        The agent's code can print the same words. So only a test.sh that downloads is run again, and its
        second reward counts only if those words are gone. Otherwise flaky work would get two tries.
        """
        first = self._test(container, layout)
        may_download = layout.sandbox.network and self.step.verifier.could_download
        if not (may_download and first.reward <= 0 and unreached(first.output)):
            return first
        stopping.sleep(_PAUSE)
        second = self._test(container, layout)
        return first if unreached(second.output) else second

    def _test(self, container: Container, layout: Layout) -> Rewarded:
        if not (placed := self.place(container, layout)).ok:
            return _unrewarded(f"{placed.snippet.name} failed: {placed.explain()}")
        return _unless_wrecked(
            container, "the container was wrecked while test.sh ran", partial(self._run, container, layout)
        )

    def _run(self, container: Container, layout: Layout) -> Rewarded:
        verifier = self.step.verifier
        # With -c, as Harbor does it: a #! line is followed, and a script without one is bash's.
        script = Snippet(
            "test.sh", "bash -c /tests/test.sh", verifier.timeout, layout.workdir, verifier.env.values
        )
        tested = layout.run(container, verifier.user, script)
        if tested.status is None:
            return _unrewarded(f"test.sh did not finish in {script.timeout:g} s", tested.output)
        # An exec of its own, since what test.sh left running still writes to the last one's output.
        return self._rewarded(tested, _in_time(layout.run(container, ROOT, _READ_REWARD)))

    def _rewarded(self, tested: Outcome, read: Outcome) -> Rewarded:
        if not read.ok:
            return _unrewarded(f"the reward cannot be read: {read.explain()}", tested.output)
        name, _, text = read.output.partition("\n")
        if not name:
            return _unrewarded("test.sh left no reward.json or reward.txt in /logs/verifier", tested.output)
        try:
            reward = reward_of(rewards := parse_rewards(name, text))
        except ValueError as error:
            return _unrewarded(f"/logs/verifier/{name} {error}", tested.output)
        output = f"reward {reward:.15g}\n{tested.output}".strip()
        goes_on = all(
            key in rewards and rewards[key] >= least for key, least in self.step.min_rewards.items()
        )
        return Rewarded(
            dataclasses.replace(tested.snippet, variables={}), int(reward != 1), output, reward, goes_on
        )


def _unless_wrecked(container: Container, cause: str, test: Callable[[], Rewarded]) -> Rewarded:
    """Return the result of `test`, or no reward if what ran in the container left it unable to answer."""
    try:
        return test()
    except RigError as error:
        if isinstance(error, TaskError) or not container.is_broken_from_inside(error):
            raise
        return _unrewarded(f"{cause}: {error}")


def _in_time(outcome: Outcome) -> Outcome:
    """Raise if a script of ours ran out of time, which is never the agent's failure."""
    if outcome.status is None:
        raise TaskError(outcome.explain())
    return outcome


# As curl, wget, git, apt, pip, uv and npm say it. No refusal on loopback: that may be the agent's own server.
_UNREACHED = re.compile(
    r"Could not resolve (?:host|proxy)|unable to resolve host address|Temporary failure (?:resolving|in name)"
    r"|Name or service not known|EAI_AGAIN|ENOTFOUND|dns error|Network is unreachable"
    r"|Failed to fetch:? `?https?://|Failed to connect to (?!localhost|127\.)|\(from versions: none\)"
)


def unreached(output: str) -> str:
    """The first line that says so, or nothing."""
    return next((one_line(line, 300) for line in output.splitlines() if _UNREACHED.search(line)), "")


def failed_download(tested: Rewarded, secrets: Sequence[str]) -> str:
    """Return the line that blames a download for a reward below 1, or nothing.

    A part of the reward counts too, since only some of the tests may download.
    """
    return unreached(redact(tested.output, secrets)) if tested.reward < 1 else ""


def parse_rewards(name: str, text: str) -> dict[str, float]:
    """Raises ValueError, with what is wrong with the file."""
    if not text.strip():
        raise ValueError("is empty")
    if name.endswith(".txt"):
        try:
            return {"reward": _finite(float(text))}
        except ValueError:
            raise ValueError("does not hold a finite number") from None
    try:
        rewards = json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError('is not an object such as {"reward": 1}')
    return {key: _finite(value) for key, value in rewards.items()}


def reward_of(rewards: Mapping[str, float]) -> float:
    """The one that counts. Raises as above."""
    if "reward" in rewards:
        return rewards["reward"]
    # Counts or times could average to 1, and so pass.
    if len(rewards) > 1 and not all(0 <= value <= 1 for value in rewards.values()):
        raise ValueError('has several values, not all from 0 to 1, and none of them is named "reward"')
    return math.fsum(rewards.values()) / len(rewards)


def _finite(value: object) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError("holds a value that is not a finite number")
    return float(value)
