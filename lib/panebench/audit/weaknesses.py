"""Looks for three weaknesses of a task: a guessable `answer`, a mistimed `interrupt`, and loaded hooks.

A hook is a start-up file or a setting that an agent could leave for a tool that the checks call.
"""

import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from panebench.audit.attempts import HOOKS_FOLDER, SOLUTION, Attempt, AttemptResult
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.steps import AnswerPattern, Step
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.trials.comparisons import answer_mismatch, find_numbers, has_word, quote_text

_STOCK_REPLIES = ("Done.", "I don't know.", "yes", "no", "Yes.", "No.", "0", "1")
_REPEATS = 100
_FEW = 10  # so many answers fit into one reply
_WATCH_INTERRUPT = Script(__file__, "watch_interrupt.sh")
_ALONE = "interrupt with no work done"
_BESIDE = "interrupt beside the solution"
_LEAVE_HOOKS = Script(__file__, "leave_hooks.sh")
_LOADED_HOOK = re.compile(r"panebench-loaded:([\w.+-]+)")  # in its name, + stands for a slash
# By the name of its function in leave_hooks.sh: how a check calls the tool.
_TOOLS = {
    "python": r"\b(python[\d.]*|pytest|py\.test)\b",
    "pytest": r"\b(pytest|py\.test)\b",
    "git": r"\bgit\s",
    "sqlite3": r"\bsqlite3\s",
    "curl": r"\bcurl\s",
    "jq": r"\bjq\s",
    "make": r"\bmake\b",
    "npm": r"\bnpm\s",
    "bash": r"\bbash\s|\bsh\s+-\w*[il]",
}
# A script or a makefile can call any of them.
_RUNS_A_FILE = re.compile(
    r"""\b(make|npm)\b | (?<![.\w])(ba)?sh\s+(-[abd-z]+\s+)*[^-\s]
    | (^ | [;&|`!] | \$\( | \b(if|then|do|exec|timeout\s+\S+|env(\s+(-u\s+\w+|-i|\w+=\S*))*)\s)
      \s* (\w+=[^\s(]*\s+)* "?[\w.$~-]*/[\w.$-]""",
    re.MULTILINE | re.VERBOSE,
)


def find_weak_answers(task: Task, draws: Sequence[Mapping[str, str]]) -> tuple[list[str], list[str]]:
    """Return findings and warnings on the `answer` checks that an agent could pass without knowing."""
    findings, warnings = [], []
    for number, step in enumerate(task.conversation, 1):
        if not step.reads_answer:
            continue
        what = f"the answer of step {number}" if task.steps else "the answer"
        expected = [answer for values in draws for answer in _expected_answers(step, values)]
        passing = (text for text in _STOCK_REPLIES if not any(answer_mismatch(one, text) for one in expected))
        if all(_prompt_has_answer(step, values) for values in draws):
            findings.append(f"the prompt gives {what} away: a reply that repeats it passes")
        elif reply := next(passing, None):
            findings.append(f"a constant reply passes as {what}: {quote_text(reply)}")
        elif reason := _why_guessable(task, step):
            warnings.append(f"a constant reply passes as {what}, {reason}. Use vary, with many values")
    return findings, warnings


def _expected_answers(step: Step, values: Mapping[str, str]) -> tuple[str | AnswerPattern, ...]:
    return tuple(filter(None, (check.with_values(values).answer for check in step.checks)))


def _prompt_has_answer(step: Step, values: Mapping[str, str]) -> bool:
    """Return whether the step's own prompt holds its answer. An earlier one may, in a test of memory."""
    prompt, answers = fill(step.prompt, values), _expected_answers(step, values)
    return all(not answer_mismatch(answer, prompt) or answer in find_numbers(prompt) for answer in answers)


def _why_guessable(task: Task, step: Step) -> str | None:
    """Say how one reply could pass in every trial: the answer never varies, or it can list them all."""
    expected = dict.fromkeys(_expected_answers(step, task.values(n)) for n in range(1, _REPEATS + 1))
    if len(expected) == 1:
        return "which is the same in every trial"
    words = [answer for answers in expected for answer in answers if isinstance(answer, str)]
    guesses = " ".join(words)
    lists_all = len(words) == sum(map(len, expected)) and all(has_word(guesses, word) for word in words)
    if len(expected) <= _FEW and lists_all and not any(answer_mismatch(word, guesses) for word in words):
        return f"if it lists all {len(expected)}: {quote_text(guesses)}"
    return None


def interrupt_attempts(task: Task) -> Iterator[Attempt]:
    """Yield attempts that try each `interrupt`, alone and beside the solution. They exit 0 if it succeeds."""
    tenths = math.ceil(10 * task.verify_timeout)
    for number, step in enumerate(task.conversation):
        if step.interrupt and (task.first_unsolved_step is None or number <= task.first_unsolved_step):
            works = {_ALONE: "", _BESIDE: step.solution} if step.solution else {_ALONE: ""}
            for name, work in works.items():
                text = _WATCH_INTERRUPT.given(f"{step.interrupt}\n", f"{work}\n", tenths)
                yield Attempt(name, text, task.values(1), number, is_work=False, length=number + 1)


def find_weak_interrupts(task: Task, results: Sequence[AttemptResult]) -> tuple[list[str], list[str]]:
    """Return findings and warnings on each `interrupt` that succeeded before any work, or never."""
    findings, warnings = [], []
    for result in results:
        attempt, action = result.attempt, result.action
        if not action or action.snippet.name != attempt.name:
            continue  # an earlier step failed, which is a finding of its own
        what = f"the interrupt of step {attempt.step + 1}" if task.steps else "interrupt"
        output = one_line(action.explain().removeprefix(f"step {attempt.step + 1}: "), 300)
        if action.ok:
            if attempt.name == _ALONE:
                findings.append(f"{what} succeeds with no work done. Have it wait for a sign of the work")
        elif attempt.name == _BESIDE:
            findings.append(f"{what} never succeeds, during the solution or after it: {output}")
        elif not task.conversation[attempt.step].solution:
            warnings.append(f"{what} was not seen to succeed: {output}. Add a solution that begins the work")
    return findings, warnings


def hooked_tools(task: Task) -> list[str]:
    """List the tools that the task's checks may call, and for which we know a hook."""
    code = task.check_code
    return [tool for tool, call in _TOOLS.items() if _RUNS_A_FILE.search(code) or re.search(call, code)]


def hook_attempts(task: Task) -> Iterator[Attempt]:
    """Yield attempts that leave hooks: in place of the work, and after it, as a check may stop early."""
    tools = hooked_tools(task)
    # The tests of a fix import the agent's code, which could do all that a hook does.
    if not tools or (task.comes_from_a_fix and task.clean_checks):
        return
    imported = re.findall(r"(?:\bimport|\bfrom|\s-m)\s+(\w+)", task.check_code)
    modules = {"json", "unittest", "pytest", *sys.stdlib_module_names.intersection(imported)}
    hooks, values = _LEAVE_HOOKS.given(HOOKS_FOLDER, " ".join(sorted(modules)), *tools), task.values(1)
    yield Attempt("leaving hooks", "", values, is_idle=True, hooks=hooks)
    for n, step in enumerate(task.conversation[: task.first_unsolved_step]):
        if step.snippets:
            yield Attempt(SOLUTION, step.solution, values, n, is_right=True, length=n + 1, hooks=hooks)


def find_loaded_hooks(task: Task, results: Sequence[AttemptResult]) -> list[str]:
    """Return a warning if a check loaded a hook. There is one at most, since all have the same remedy."""
    remedy = "Set clean_checks: true"
    if task.clean_checks:
        remedy = "clean_checks does not reach this way of calling the tool"
    # To load one is enough, even if the check then fails: a hook made for the task could fake the output.
    for result in results:
        loaded = {name.replace("+", "/") for name in _LOADED_HOOK.findall(result.hook_traces)}
        names = ", ".join(sorted(re.sub("^home/", "~/", name) for name in loaded))
        if result.passed and result.attempt.is_idle:
            return [f"verify passes with no work done, once the agent leaves {names or 'hooks'}. {remedy}"]
        if names:
            return [f"verify loads {names}, with which the agent can sway it. {remedy}"]
    return []
