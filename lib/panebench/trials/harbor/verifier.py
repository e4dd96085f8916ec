"""Runs one step's test.sh, in the agent's container or in one of its own, and reads its reward and output."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from shlex import quote

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet, outlast_kill_zero
from panebench.script import Script
from panebench.specs.harbor.task import HarborStep
from panebench.text import one_line
from panebench.trials.harbor import containers
from panebench.trials.harbor.containers import ROOT, ArtifactError, Collected, ContainerSetup
from panebench.trials.judging import Rewarded
from panebench.trials.preparation import require_success
from panebench.trials.redaction import redact

_CLEAR = Script(__file__, "folders.sh", "clear_tests.sh")
_READ_REWARD = Snippet("reading the reward", Script(__file__, "reward.sh").text, 60)
_RETRY_PAUSE = 5.0  # before a test.sh whose download failed gets its second try


@dataclasses.dataclass(frozen=True)
class NoReward(Rewarded):
    """The outcome of tests that gave no reward. If the agent is to blame, it scores 0 and ends the steps."""


def _no_reward(cause: str, output: str = "") -> NoReward:
    text = f"{cause.rstrip('.')}.\n{output}".strip()
    return NoReward(Snippet("test.sh", ""), 1, text, 0.0, goes_on=False)


def run_tests(step: HarborStep, container: Container, setup: ContainerSetup) -> Rewarded:
    """Test the agent's container. What its work can cause is an outcome, and any other failure is raised."""
    verifier = step.verifier
    for hook in verifier.collect:  # as under Harbor, one that fails changes nothing
        command = outlast_kill_zero(f"bash -c {quote(hook.command)}")
        setup.run(container, hook.user, Snippet("collect", command, hook.timeout_sec, setup.workdir))
    if not verifier.separate:
        return _test_with_retry(step, container, setup)
    assert verifier.image_id
    try:
        with ExitStack() as stack:
            collected = containers.collect_artifacts(container, verifier.artifacts, setup.workdir, stack)
            return _test_separately(step, collected, ContainerSetup(verifier.separate, verifier.image_id))
    except ArtifactError as error:
        return _no_reward(str(error))


def _test_separately(step: HarborStep, collected: Collected, setup: ContainerSetup) -> Rewarded:
    """Run the tests in a fresh container that gets only the artifacts."""
    try:
        with fresh_container(setup.sandbox) as container:
            container.monitor.start()
            require_success(setup.prepare(container))
            try:
                for artifact, archive in collected:
                    containers.deliver_artifact(artifact, archive, container, setup.workdir)
                return _test_with_retry(step, container, setup)
            except RigError as error:
                return _no_reward_if_broken(container, error, "the verifier's container was wrecked")
    except ArtifactError:
        raise
    except RigError as error:  # as it is, it could be taken for the agent breaking its own container
        stopping.check()
        raise TaskError(f"in the verifier's container, {error}") from None


def clear_tests(step: HarborStep, container: Container, setup: ContainerSetup) -> Outcome:
    """Empty /logs/verifier, and /tests too unless the image provides it."""
    script = _CLEAR.given("copied" if step.verifier.tests else "")
    return _run_own_script(Snippet("preparing /tests and /logs/verifier", script), container, setup)


def place_tests(step: HarborStep, container: Container, setup: ContainerSetup) -> Outcome:
    """Remove what the agent may have planted, and copy the tests to /tests."""
    cleared = clear_tests(step, container, setup)
    if cleared.ok:
        containers.copy_in(step.verifier.tests, container, "/tests")
    return cleared


def _test_with_retry(step: HarborStep, container: Container, setup: ContainerSetup) -> Rewarded:
    """Run the tests, and once more if they could not download their runner and so judged nothing.

    The agent's code can print the same words. So only a test.sh that downloads is run again, and its
    second reward counts only if those words are gone. Otherwise flaky work would get two tries.
    """
    first = _test_once(step, container, setup)
    may_download = setup.sandbox.network and step.verifier.could_download
    if not (may_download and first.reward <= 0 and find_network_error(first.output)):
        return first
    stopping.sleep(_RETRY_PAUSE)
    second = _test_once(step, container, setup)
    return first if find_network_error(second.output) else second


def _test_once(step: HarborStep, container: Container, setup: ContainerSetup) -> Rewarded:
    """Place the tests, run test.sh, and return the reward that it wrote."""
    placed = place_tests(step, container, setup)
    if not placed.ok:
        return _no_reward(f"{placed.snippet.name} failed: {placed.explain()}")
    config = step.verifier
    # With -c, as Harbor does it: a #! line is followed, and a script without one is bash's.
    command = outlast_kill_zero("bash -c /tests/test.sh")
    script = Snippet("test.sh", command, config.timeout, setup.workdir, config.env.values)
    try:
        tested = setup.run(container, config.user, script)
        if tested.status is None:
            return _no_reward(f"test.sh did not finish in {script.timeout:g} s", tested.output)
        # An exec of its own, since what test.sh left running still writes to the last one's output.
        return _parse_outcome(step, tested, _run_own_script(_READ_REWARD, container, setup))
    except RigError as error:
        return _no_reward_if_broken(container, error, "the container was wrecked while test.sh ran")


def _parse_outcome(step: HarborStep, tested: Outcome, read: Outcome) -> Rewarded:
    """Combine the outcomes of test.sh and of reading its reward file into the step's outcome."""
    if not read.ok:
        return _no_reward(f"the reward cannot be read: {read.explain()}", tested.output)
    name, _, text = read.output.partition("\n")
    if not name:
        return _no_reward("test.sh left no reward.json or reward.txt in /logs/verifier", tested.output)
    try:
        rewards = parse_rewards(name, text)
        reward = main_reward(rewards)
    except ValueError as error:
        return _no_reward(f"/logs/verifier/{name} {error}", tested.output)
    output = f"reward {reward:.15g}\n{tested.output}".strip()
    goes_on = all(key in rewards and rewards[key] >= minimum for key, minimum in step.min_rewards.items())
    snippet = dataclasses.replace(tested.snippet, variables={})  # they may hold secrets
    return Rewarded(snippet, int(reward != 1), output, reward, goes_on)


def _no_reward_if_broken(container: Container, error: RigError, cause: str) -> NoReward:
    """Return no reward if what ran in the container left it unable to answer. Raise any other error again."""
    if isinstance(error, TaskError) or not container.is_broken_from_inside(error):
        raise error
    return _no_reward(f"{cause}: {error}")


def _run_own_script(script: Snippet, container: Container, setup: ContainerSetup) -> Outcome:
    """Run a script of ours as root. Raise if it times out, which is never the agent's failure."""
    outcome = setup.run(container, ROOT, script)
    if outcome.status is None:
        raise TaskError(outcome.explain())
    return outcome


# As curl, wget, git, apt, pip, uv and npm say it. No refusal on loopback: that may be the agent's own server.
_NETWORK_ERROR = re.compile(
    r"Could not resolve (?:host|proxy)|unable to resolve host address|Temporary failure (?:resolving|in name)"
    r"|Name or service not known|EAI_AGAIN|ENOTFOUND|dns error|Network is unreachable"
    r"|Failed to fetch:? `?https?://|Failed to connect to (?!localhost|127\.)|\(from versions: none\)"
)


def find_network_error(output: str) -> str:
    """Return the first line of the output that says that a host could not be reached, or nothing."""
    return next((one_line(line, 300) for line in output.splitlines() if _NETWORK_ERROR.search(line)), "")


def find_failed_download(tested: Rewarded, secrets: Sequence[str]) -> str:
    """Return the line that blames a download for a reward below 1, or nothing.

    A part of the reward counts too, since only some of the tests may download.
    """
    return find_network_error(redact(tested.output, secrets)) if tested.reward < 1 else ""


def parse_rewards(name: str, text: str) -> dict[str, float]:
    """Parse the text of reward.txt or reward.json. Raise ValueError with what is wrong with it."""
    if not text.strip():
        raise ValueError("is empty")
    is_text = name.endswith(".txt")
    not_finite = "does not hold a finite number" if is_text else "holds a value that is not a finite number"
    try:
        rewards = {"reward": float(text)} if is_text else json.loads(text, parse_int=float)
    except (ValueError, RecursionError):
        raise ValueError(not_finite if is_text else "is not JSON") from None
    if not isinstance(rewards, dict) or not rewards:
        raise ValueError('is not an object such as {"reward": 1}')
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in rewards.values()):
        raise ValueError(not_finite)
    return {key: float(value) for key, value in rewards.items()}


def main_reward(rewards: Mapping[str, float]) -> float:
    """Return the value named "reward", or else the mean of all. Raise ValueError if a mean makes no sense."""
    if "reward" in rewards:
        return rewards["reward"]
    # Counts or times could average to 1, and so pass.
    if len(rewards) > 1 and not all(0 <= value <= 1 for value in rewards.values()):
        raise ValueError('has several values, not all from 0 to 1, and none of them is named "reward"')
    return math.fsum(rewards.values()) / len(rewards)
