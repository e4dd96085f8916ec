"""Finds the `answer` checks that an agent could pass without knowing the answer. It needs no container."""

from collections.abc import Iterator, Mapping, Sequence

from panebench.specs.fields import fill
from panebench.specs.steps import AnswerPattern, Step
from panebench.specs.task import Task
from panebench.trials.checks.texts import has_word, numbers_in, quoted, wrong_answer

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
