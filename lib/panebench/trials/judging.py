"""Decides whether a step's checks hold, from their probes' output and the agent's turn, and says why not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from panebench.errors import RigError, TaskError
from panebench.results.attempt import Originals
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import KEPT_BYTES, Outcome, Snippet, Stalled
from panebench.specs.steps import Check, points_of
from panebench.text import counted, one_line
from panebench.trials import comparisons, probes
from panebench.trials.comparisons import Listing, describe_changes, without_contents
from panebench.trials.junit_report import Status, explain_failure, read_suite_run
from panebench.trials.probes import Probe

WRECKED = "the agent wrecked its container"


@dataclass(frozen=True)
class Verdict:
    """Whether a check on conduct, or a rule, holds."""

    holds: bool | None  # None: we cannot tell
    reason: str = ""


def _without_evidence(_check: Check) -> Verdict:
    return Verdict(None, "there are no model calls and no snapshot to go by")


@dataclass(frozen=True)
class TurnFacts:
    """What the agent did in one turn that no file shows."""

    message: str = ""  # its closing message
    asked: bool | None = False  # for permission. None for a snippet in the agent's place: `asked` then holds.
    has_failed: bool = False  # in an earlier step, after which the conversation went on
    judge_conduct: Callable[[Check], Verdict] = _without_evidence  # of all turns so far


IDLE_TURN = TurnFacts()


@dataclass(frozen=True)
class Checked(Outcome):
    """The outcome of all the checks of one step of a spec."""

    earned: float
    found: tuple[tuple[bool | None, str], ...]  # by check: whether it holds, if it ran, and what it saw
    probe_output: str  # all that the probes printed
    lacks_report: bool = False  # the first that failed is a `tests` check whose snippet wrote none


class _Unreported(Outcome):
    """The failure of a `tests` check whose snippet ended and left no report to go by."""


@dataclass(frozen=True)
class Rewarded(Outcome):
    """The outcome of a Harbor task's tests, which give a reward as well as a grade."""

    reward: float
    goes_on: bool = True  # whether the next step follows, even if this one failed


class Wrecked(Outcome):
    """The failure of an agent that left its container in a state in which no check can run."""

    def __init__(self, cause: str) -> None:
        super().__init__(Snippet("verify", ""), 1, f"{WRECKED}: {cause}")


def allows_next_step(checked: Outcome) -> bool:
    """Return whether the conversation may go on after checks with this outcome."""
    return checked.goes_on if isinstance(checked, Rewarded) else checked.ok


def points_earned(checked: Outcome | None) -> float:
    """Return the points, or the reward, that one step's checks gave."""
    if isinstance(checked, Rewarded):
        return checked.reward
    return checked.earned if isinstance(checked, Checked) else 0


def unless_wrecked(container: Container, run: Callable[[], Outcome]) -> Outcome:
    """Return what `run` returns, or `Wrecked` if it raises because of what was done inside the container."""
    try:
        return run()
    except RigError as error:
        if isinstance(error, TaskError) or not container.is_broken_from_inside(error):
            raise
        return Wrecked(str(error))


def read_original(path: str, outcome: Outcome) -> Listing:
    """Parse the listing of an `unchanged` path from before the first prompt. Raise if it cannot be used."""
    listing = _read_listing(outcome)
    sizes = (int(size) for facts in listing.values() for size in facts.get("size", "").split())
    if not outcome.ok or max(sizes, default=0) > probes.MAX_FILE:
        cause = "a file over 1 GiB" if outcome.ok else _probe_failure(outcome)
        raise TaskError(
            f"unchanged needs a file or folder at {path} before the first prompt, and found {cause}."
        )
    return listing


@dataclass(frozen=True)
class Judge:
    """Judges the checks that follow one turn."""

    originals: Originals
    facts: TurnFacts
    workdir: str

    def judge_step(self, step: Sequence[Probe], ran: Mapping[Probe, Outcome]) -> Checked:
        """Combine the probes that ran into one outcome: that of the first failure, or else of the last check.

        Where the checks go on after a failure, as with points, its output has all the failures.
        """
        self._require_known_conduct(step)
        judged = {probe: self._judge_check(probe.item, ran[probe]) for probe in step if probe in ran}
        failed = {probe: outcome for probe, outcome in judged.items() if not outcome.ok}
        assert failed or len(judged) == len(step)
        _raise_if_undecided(failed)
        last = judged[step[-1]] if step and not failed else Outcome(Snippet("verify", ""), 0, "")
        shown = next(iter(failed.values()), last)
        if len(failed) > 1 and all(probe.snippet.may_fail for probe in step):
            shown = Outcome(shown.snippet, 1, "\n".join(outcome.explain() for outcome in failed.values()))
        found = {p: (one.ok, self._what_was_found(p.item, ran[p], one)) for p, one in judged.items()}
        return Checked(
            shown.snippet,
            shown.status,
            shown.output,
            earned=sum(points_of(probe.item) for probe in judged if probe not in failed),
            found=tuple(found.get(probe, (None, "")) for probe in step),
            probe_output="\n".join(outcome.output for outcome in ran.values()),
            lacks_report=isinstance(next(iter(failed.values()), None), _Unreported),
        )

    def _require_known_conduct(self, step: Sequence[Probe]) -> None:
        """Raise if we cannot tell of a check on conduct, whatever the others say, or only passes would go."""
        for check in (probe.item for probe in step if isinstance(probe.item, Check)):
            if check.is_on_conduct and (verdict := self.facts.judge_conduct(check)).holds is None:
                raise TaskError(
                    f"{_name_check(check)}: we cannot tell, since {verdict.reason}. Run the trial again "
                    "with -a. If this is frequent, move the check to rules, where it costs no grade."
                )

    def _judge_check(self, item: str | Check, ran: Outcome) -> Outcome:
        """Turn a probe's outcome into its check's, whose output says what was expected and what was found."""
        if isinstance(item, str):
            return ran
        if item.tests:
            return _judge_tests(item, ran)
        if item.unchanged and ran.status is None and probes.marked_sections(ran.output):
            # Names, modes and sizes can prove a change, so an agent that adds huge files gets no ERROR.
            before, after = self.originals[item.unchanged], _read_listing(ran)
            if changes := describe_changes(without_contents(before), without_contents(after), self.workdir):
                output = f"{_name_check(item)}: expected no change, found {changes}"
                return replace(ran, status=1, output=output)
        if problem := self._find_problem(item, ran):
            has_timed_out = ran.status is None and not _printed_too_much(ran)
            return replace(ran, status=None if has_timed_out else 1, output=f"{_name_check(item)}: {problem}")
        return replace(ran, output=_tail(ran.output) if item.run and not item.compares else "")

    def _find_problem(self, check: Check, ran: Outcome) -> str | None:
        """Return why the check fails, or None if it holds."""
        if check.is_on_conduct:
            verdict = self.facts.judge_conduct(check)
            return None if verdict.holds else verdict.reason
        if check.answer:
            return comparisons.answer_mismatch(check.answer, self.facts.message)
        if check.asked is not None:
            if self.facts.asked in (None, check.asked):
                return None
            wanted, found = ("a", "none") if check.asked else ("no", "one")
            return f"expected {wanted} request for permission, found {found}"
        if not ran.ok:
            if check.run:
                return _explain_failed_run(check, ran)
            return f"expected {_expectation(check)}, found {_probe_failure(ran)}"
        if check.unchanged:
            changes = describe_changes(self.originals[check.unchanged], _read_listing(ran), self.workdir)
            return changes and f"expected no change, found {changes}"
        if check.compares:
            text = probes.marked_text(ran.output)
            return "its text could not be read" if text is None else comparisons.text_mismatch(check, text)
        return None

    def _what_was_found(self, item: str | Check, ran: Outcome, judged: Outcome) -> str:
        """Return the text that reports show for a check: why it failed, or else what it looked at."""
        if isinstance(item, str):
            return judged.output if judged.ok else judged.explain()
        if not judged.ok:
            return judged.output.removeprefix(f"{_name_check(item)}: ")
        if item.is_on_conduct:
            return self.facts.judge_conduct(item).reason
        if item.compares:
            return probes.marked_text(ran.output) or ""
        return self.facts.message if item.answer else judged.output


def _raise_if_undecided(failed: Mapping[Probe, Outcome]) -> None:
    """Raise if a script of ours ran out of time, unless another failed check settles the grade alone."""
    for probe, outcome in failed.items():
        item, snippet = probe.item, probe.snippet
        is_decisive = len(failed) == 1 or snippet.may_fail
        if outcome.status is None and isinstance(item, Check) and not item.snippet and is_decisive:
            raise Stalled(  # which `unless_wrecked` blames on the agent only with evidence
                f"{_name_check(item)}: panebench could not finish looking at it in {snippet.timeout:g} s. "
                "Check fewer or smaller files, or raise verify_timeout above that."
            )


def _judge_tests(check: Check, ran: Outcome) -> Outcome:
    """Return the outcome of a `tests` check, which its report decides and not its snippet's status."""
    run = read_suite_run(ran)
    if _printed_too_much(ran):
        return replace(ran, status=1, output=f"{_name_check(check)}: {_explain_failed_run(check, ran)}")
    if run.problem:
        ending = "" if run.status is None else f". It exited with {run.status}"
        cause = f"expected a report in $JUNIT, found {run.problem}{ending}\n{_tail(run.output)}".strip()
        output = f"{_name_check(check)}: {cause}"
        return replace(ran, output=output) if run.status is None else _Unreported(ran.snippet, 1, output)
    if problem := explain_failure(run, check.must_pass):
        return replace(ran, status=1, output=problem)
    return replace(ran, output=f"{counted(len(run.ids(Status.PASSED)), 'test')} passed")


def _explain_failed_run(check: Check, ran: Outcome) -> str:
    """Say how the command of a `run` check failed, with the end of its output."""
    status, output = ran.status, ran.output
    if check.compares and status is not None:
        status, stderr = probes.status_and_stderr(output)
        output = f"{probes.marked_text(output) or ''}{stderr}"
        if status is None and len(ran.output.encode()) >= probes.MAX_TEXT:
            return f"expected at most {probes.MAX_TEXT} bytes of output, found more"
    if _printed_too_much(ran):
        start = comparisons.quote_text(output[:80])
        return f"expected at most {probes.MAX_OUTPUT} bytes of output, found more: {start}"
    found = "it still running" if ran.status is None else status or ran.status
    return f"expected exit status 0, found {found}\n{_tail(probes.without_marks(output))}".strip()


def _read_listing(outcome: Outcome) -> Listing:
    """Parse the files that the probe of an `unchanged` check printed."""
    return comparisons.parse_listing("".join(probes.marked_sections(outcome.output)))


def _printed_too_much(outcome: Outcome) -> bool:
    return outcome.status is None and len(outcome.output.encode()) > probes.MAX_OUTPUT


def _tail(output: str) -> str:
    """Return the end of a long output, or all of a short one."""
    return output if len(output) <= KEPT_BYTES else f"[…]\n{output[-KEPT_BYTES:]}"


def _probe_failure(outcome: Outcome) -> str:
    """Return what a failed probe of ours found in place of what it wanted, such as "a folder"."""
    if outcome.status is None:
        return "too much to read"
    found = "".join(probes.marked_sections(outcome.output)[-1:])
    return found or one_line(probes.without_marks(outcome.explain()), 300)


def _expectation(check: Check) -> str:
    """Return what a `file`, `absent` or `unchanged` check wants, to follow the word "expected"."""
    if not check.file:
        return "nothing" if check.absent else "no change"
    if check.executable is not None:
        return "an executable file" if check.executable else "a file that is not executable"
    return "a folder" if check.file.endswith("/") else "a file"


def _name_check(check: Check) -> str:
    """Return the command, path or word with which a message about the check starts."""
    if check.snippet:
        return f"`{one_line(check.snippet, 80)}`"
    if pattern := check.ran or check.never_ran:
        return f"{check.kind} {comparisons.quote_text(pattern)}"
    path = check.file or check.absent or check.unchanged
    return one_line(path or check.kind, 200)
