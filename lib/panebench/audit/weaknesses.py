"""Finds the `answer` checks that an agent could pass without knowing the answer. It needs no container."""

import math
from collections.abc import Iterator, Mapping, Sequence

from panebench.audit.attempt import Played
from panebench.audit.phases import Attempt
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.steps import AnswerPattern, Step
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.trials.comparisons import has_word, numbers_in, quoted, wrong_answer

_STOCK_REPLIES = ("Done.", "I don't know.", "yes", "no", "Yes.", "No.", "0", "1")
_REPEATS = 100
_FEW = 10  # so many answers fit into one reply

Answers = Sequence[str | AnswerPattern]  # what one step expects on one draw


def weak_answers(task: Task, draws: Sequence[Mapping[str, str]]) -> tuple[list[str], list[str]]:
    """Findings, and warnings."""
    findings, warnings = [], []
    for number, step in enumerate(task.conversation, 1):
        if not step.reads_answer:
            continue
        what = f"the answer of step {number}" if task.steps else "the answer"
        if all(_is_given_away(step, values) for values in draws):
            findings.append(f"the prompt gives {what} away: a reply that repeats it passes")
        elif stock := next((text for text in _STOCK_REPLIES if _always_passes(step, draws, text)), None):
            findings.append(f"a constant reply passes as {what}: {quoted(stock)}")
        elif reason := _guessable(task, step):
            warnings.append(f"a constant reply passes as {what}, {reason}. Draw it with vary, from many")
    return findings, warnings


def _expected(step: Step, values: Mapping[str, str]) -> Answers:
    return tuple(filter(None, (check.with_values(values).answer for check in step.checks)))


def _is_given_away(step: Step, values: Mapping[str, str]) -> bool:
    """By the step's own prompt. A fact from an earlier one is what a test of memory asks for."""
    prompt = fill(step.prompt, values)
    return all(
        not wrong_answer(answer, prompt) or answer in numbers_in(prompt) for answer in _expected(step, values)
    )


def _always_passes(step: Step, draws: Sequence[Mapping[str, str]], reply: str) -> bool:
    return not any(wrong_answer(answer, reply) for values in draws for answer in _expected(step, values))


def _guessable(task: Task, step: Step) -> str | None:
    expected = {_expected(step, task.values(repeat)): None for repeat in range(1, _REPEATS + 1)}
    if len(expected) == 1:
        return "which is the same in every trial"
    words = list(_words(list(expected)))
    guesses = " ".join(words)
    is_all = len(words) == sum(map(len, expected)) and all(has_word(guesses, word) for word in words)
    if len(expected) <= _FEW and is_all and not any(wrong_answer(word, guesses) for word in words):
        return f"if it lists all {len(expected)}: {quoted(guesses)}"
    return None


def _words(expected: Sequence[Answers]) -> Iterator[str]:
    return (answer for answers in expected for answer in answers if isinstance(answer, str))


_WATCH = Script(__file__, "watch_interrupt.sh")
_ALONE = "interrupt with no work done"
_BESIDE = "interrupt beside the solution"


def watching(task: Task) -> Iterator[Attempt]:
    """Each takes the place of its step's solution, and exits 0 if the snippet succeeded."""
    for number, step in enumerate(task.conversation):
        if step.interrupt and (task.first_unsolved_step is None or number <= task.first_unsolved_step):
            for name, work in ({_ALONE: ""} | ({_BESIDE: step.solution} if step.solution else {})).items():
                text = _WATCH.given(f"{step.interrupt}\n", f"{work}\n", math.ceil(10 * task.verify_timeout))
                yield Attempt(name, text, task.values(1), step=number, length=number + 1)


def weak_interrupts(task: Task, played: Sequence[Played]) -> tuple[list[str], list[str]]:
    """Findings, and warnings."""
    findings, warnings = [], []
    for one in played:
        if not one.action or one.action.snippet.name != one.attempt.name:
            continue  # an earlier step failed, which is a finding of its own
        number, is_alone = one.attempt.step, one.attempt.name == _ALONE
        what = f"the interrupt of step {number + 1}" if task.steps else "interrupt"
        said = one_line(one.action.explain().removeprefix(f"step {number + 1}: "), 300)
        if one.action.ok:
            if is_alone:
                findings.append(f"{what} succeeds with no work done. Have it wait for a sign of the work")
        elif not is_alone:
            findings.append(f"{what} never succeeds, during the solution or after it: {said}")
        elif not task.conversation[number].solution:
            warnings.append(f"{what} was not seen to succeed: {said}. Add a solution that begins the work")
    return findings, warnings
