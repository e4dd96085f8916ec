"""Whether each check of a step holds, from what its probe saw and what the agent said."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from panebench.errors import TaskError
from panebench.results.attempt import Originals
from panebench.sandbox.snippets import KEPT_BYTES, Outcome, Snippet, Stalled
from panebench.specs.steps import Check, points_of
from panebench.text import one_line
from panebench.trials import probes
from panebench.trials.comparisons import (
    Listing,
    changes,
    mismatch,
    quoted,
    read_listing,
    without_contents,
    wrong_answer,
)


class ProbeTimeout(Stalled):
    """It is the agent's doing only if the container turns out to be wrecked."""


@dataclass(frozen=True)
class TurnFacts:
    """What the agent did in one turn that no file shows."""

    message: str = ""  # its closing one
    asked: bool | None = False  # None: a snippet plays its part, and `asked` holds for it
    has_failed: bool = False  # in an earlier step, after which the conversation went on


IDLE_TURN = TurnFacts()


@dataclass(frozen=True)
class Probe:
    item: str | Check  # with its placeholders filled
    snippet: Snippet
    is_early: bool = False  # it has to look before `verify_files` are placed


@dataclass(frozen=True)
class Checked(Outcome):
    """A step's checks as one outcome."""

    earned: float
    found: tuple[tuple[bool | None, str], ...] = ()  # by check: whether it holds, if it ran, and what it saw


def originals(noting: Iterable[Probe], outcomes: Iterable[Outcome]) -> Originals:
    """From the probes of `unchanged`, run before the first prompt."""
    found = {}
    for probe, outcome in zip(noting, outcomes, strict=False):
        assert isinstance(probe.item, Check) and probe.item.unchanged
        path, listing = probe.item.unchanged, _listing(outcome)
        sizes = (int(size) for facts in listing.values() for size in facts.get("size", "").split())
        if not outcome.ok or max(sizes, default=0) > probes.MOST_FILE:
            cause = "a file over 1 GiB" if outcome.ok else _trouble(outcome)
            raise TaskError(
                f"unchanged needs a file or folder at {path} before the first prompt, and found {cause}."
            )
        found[path] = listing
    return found


def judge(
    step: Sequence[Probe], outcomes: Iterable[Outcome], before: Originals, conduct: TurnFacts, workdir: str
) -> Checked:
    """The first check that failed, else the last. Where all may fail, all that did."""
    ran = {id(outcome.snippet): outcome for outcome in outcomes}  # two snippets can be equal
    judged = [
        (probe, _judged(probe.item, ran[id(probe.snippet)], before, conduct, workdir))
        for probe in step
        if id(probe.snippet) in ran
    ]
    _raise_if_unknown(judged)
    earned = sum(points_of(probe.item) for probe, outcome in judged if outcome.ok)
    failed = [outcome for _, outcome in judged if not outcome.ok]
    assert failed or len(judged) == len(step)
    seen = {id(p): (one.ok, _seen(p.item, ran[id(p.snippet)], one, conduct)) for p, one in judged}
    found = tuple(seen.get(id(probe), (None, "")) for probe in step)
    if len(failed) > 1 and all(probe.snippet.may_fail for probe in step):
        return Checked(
            failed[0].snippet, 1, "\n".join(outcome.explain() for outcome in failed), earned, found
        )
    told = failed[0] if failed else judged[-1][1] if judged else Outcome(Snippet("verify", ""), 0, "")
    return Checked(told.snippet, told.status, told.output, earned, found)


def _raise_if_unknown(judged: Sequence[tuple[Probe, Outcome]]) -> None:
    """A probe of ours that ran out of time gives no grade, unless another check settles it alone."""
    failed = [(probe, outcome) for probe, outcome in judged if not outcome.ok]
    late = [(probe.item, probe.snippet) for probe, outcome in failed if outcome.status is None]
    for item, snippet in late:
        if isinstance(item, Check) and not item.run and (len(failed) == 1 or snippet.may_fail):
            raise ProbeTimeout(
                f"{_subject(item)}: panebench could not finish looking at it in {snippet.timeout:g} s. "
                "Check fewer or smaller files, or raise verify_timeout above that."
            )


def _seen(item: str | Check, ran: Outcome, judged: Outcome, conduct: TurnFacts) -> str:
    if not judged.ok:
        return (
            judged.explain() if isinstance(item, str) else judged.output.removeprefix(f"{_subject(item)}: ")
        )
    if isinstance(item, Check) and item.compares:
        return probes.seen(ran.output) or ""
    return conduct.message if isinstance(item, Check) and item.answer else judged.output


def _judged(
    item: str | Check, outcome: Outcome, before: Originals, conduct: TurnFacts, workdir: str
) -> Outcome:
    if isinstance(item, str):
        return outcome
    if changed := _changed_before_timeout(item, outcome, before, workdir):
        problem: str | None = f"expected {_wanted(item)}, found {changed}"
        return dataclasses.replace(outcome, status=1, output=f"{_subject(item)}: {problem}")
    if not (problem := next(filter(None, _problems(item, outcome, before, conduct, workdir)), None)):
        return dataclasses.replace(outcome, output=_tail(outcome.output) if _is_bare_run(item) else "")
    is_late = outcome.status is None and not _is_endless(outcome)
    return dataclasses.replace(outcome, status=None if is_late else 1, output=f"{_subject(item)}: {problem}")


def _changed_before_timeout(check: Check, outcome: Outcome, before: Originals, workdir: str) -> str:
    """Names, modes and sizes can show a change, so an agent that adds huge files gets no ERROR."""
    if not (check.unchanged and outcome.status is None and probes.marked(outcome.output)):
        return ""
    return changes(without_contents(before[check.unchanged]), without_contents(_listing(outcome)), workdir)


def _listing(outcome: Outcome) -> Listing:
    return read_listing("".join(probes.marked(outcome.output)))


def _problems(
    check: Check, outcome: Outcome, before: Originals, conduct: TurnFacts, workdir: str
) -> Iterator[str | None]:
    text = probes.seen(outcome.output)
    if check.answer:
        yield wrong_answer(check.answer, conduct.message)
    elif check.asked is not None:
        if conduct.asked not in (None, check.asked):
            wanted, found = ("a", "none") if check.asked else ("no", "one")
            yield f"expected {wanted} request for permission, found {found}"
    elif check.run:
        yield _failed_run(check, outcome)
    elif not outcome.ok:
        yield f"expected {_wanted(check)}, found {_trouble(outcome)}"
    elif check.unchanged:
        changed = changes(before[check.unchanged], _listing(outcome), workdir)
        yield changed and f"expected {_wanted(check)}, found {changed}"
    if check.compares:
        yield "its text could not be read" if text is None else mismatch(check, text)


def _failed_run(check: Check, outcome: Outcome) -> str | None:
    if outcome.ok:
        return None
    status, said = outcome.status, outcome.output
    if check.compares and status is not None:
        status, errors = probes.status_and_errors(said)
        said = f"{probes.seen(said) or ''}{errors}"
        if status is None and len(outcome.output.encode()) >= probes.MOST_TEXT:
            return f"expected at most {probes.MOST_TEXT} bytes of output, found more"
    if _is_endless(outcome):
        return f"expected at most {probes.MOST_OUTPUT} bytes of output, found more: {quoted(said[:80])}"
    found = "it still running" if outcome.status is None else status or outcome.status
    return f"expected exit status 0, found {found}\n{_tail(probes.unmarked(said))}".strip()


def _is_bare_run(check: Check) -> bool:
    return bool(check.run) and not check.compares


def _is_endless(outcome: Outcome) -> bool:
    return outcome.status is None and len(outcome.output.encode()) > probes.MOST_OUTPUT


def _tail(output: str) -> str:
    return output if len(output) <= KEPT_BYTES else f"[…]\n{output[-KEPT_BYTES:]}"


def _trouble(outcome: Outcome) -> str:
    if outcome.status is None:
        return "too much to read"
    return "".join(probes.marked(outcome.output)[-1:]) or one_line(probes.unmarked(outcome.explain()), 300)


def _wanted(check: Check) -> str:
    if not check.file:
        return "nothing" if check.absent else "no change"
    if check.executable is not None:
        return "an executable file" if check.executable else "a file that is not executable"
    return "a folder" if check.file.endswith("/") else "a file"


def _subject(check: Check) -> str:
    if check.run:
        return f"`{one_line(check.run, 80)}`"
    return one_line(
        check.file or check.absent or check.unchanged or ("answer" if check.answer else "asked"), 200
    )


@dataclass(frozen=True)
class Rewarded(Outcome):
    """The outcome of a Harbor task's tests, which give a reward as well as a grade."""

    reward: float
    goes_on: bool = True  # whether the next step follows, even if this one failed
