"""Writes a task's prompt, from the commit's message or with a model, and judges whether it is enough."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from panebench.errors import FatalRigError
from panebench.history.change import Change, has_phrase
from panebench.history.examples import make_examples
from panebench.history.messages import describe, says_something, without_fix
from panebench.host import stopping
from panebench.models import client
from panebench.models.endpoint import Endpoint
from panebench.text import one_line
from panebench.trials.junit_report import Case
from panebench.values import as_dict, objects, parse_json

_SMALL_FIX = 15  # added lines of code, whose behaviour a few examples can settle
_LARGE_FIX = 150  # beyond which no examples do
_ENOUGH_WORDS = 15  # for a small fix with no example
_MAX_NEEDED = 20  # names and texts
_MAX_DIFF = 12_000  # characters
_REPLY_SECONDS = 900
_RETRY_WAITS = (2, 10, 30)
_INSTRUCTIONS = (
    "Write the bug report or feature request that led to a change in a software project. A developer will "
    "get only your text and the project as it was before the change, and must make the tests below pass "
    "without seeing them. Say what happens now and what should happen, with examples. Cover every behavior "
    "that the new tests check, and give each new name, signature and message exactly. Do not say how to "
    "implement it. Do not mention the tests, commits or pull requests. Reply with the text alone."
)


@dataclass(frozen=True)
class Prompt:
    text: str
    thin_reason: str = ""  # why nobody could be expected to solve the task from it
    is_by_model: bool = False


@dataclass(frozen=True)
class Evidence:
    """All that is known of a commit that is to become a task."""

    messages: Sequence[str]  # its own, and then those of the commits that it merged
    change: Change
    failures: Mapping[str, Case]  # the tests that it mends, as they ended before it
    folder: str  # of the project, in the repository


def write_prompt(evidence: Evidence) -> Prompt:
    """Write a prompt from the commit's message, with the failing tests as examples."""
    change = evidence.change
    size = len(change.code.added_lines)
    description = describe(evidence.messages, change)
    # The behaviour of a larger fix cannot be guessed from a few cases, so its prompt shows whole tests.
    examples = make_examples(change, evidence.failures, few=size <= _SMALL_FIX)
    shown = examples.text and f"These checks fail today, and should pass:\n\n{examples.text}"
    reasons = {
        "its message does not say what is wanted": not says_something(description),
        "its message is short, and its tests give no example": (
            not examples.shows_behavior and len(description.split()) < _ENOUGH_WORDS
        ),
        "its fix has more behavior than a prompt's examples can show": (
            size > _LARGE_FIX
            or (size > _SMALL_FIX and not (examples.is_complete and examples.shows_behavior))
        ),
    }
    reason = next((reason for reason, applies in reasons.items() if applies), "")
    return _complete([description, shown], evidence, reason)


def _complete(
    parts: Sequence[str], evidence: Evidence, thin_reason: str, *, is_by_model: bool = False
) -> Prompt:
    """Put a first line before the parts, and after them whatever the hidden tests need and they lack."""
    # A text that starts with / or ! would be a command to many agents.
    where = f"the project in {one_line(evidence.folder)}/" if evidence.folder else "this project"
    text = "\n\n".join(filter(None, [f"Make this change to {where}:", *parts]))
    if needed := _list_needed(evidence.change, text):
        text += "\n\nUse exactly these names and texts:\n" + "\n".join(needed[:_MAX_NEEDED])
    if len(needed) > _MAX_NEEDED:
        thin_reason = "its tests need more new names and texts than a prompt can list"
    return Prompt(text, thin_reason, is_by_model)


def _list_needed(change: Change, given: str) -> list[str]:
    """Return a line for each new signature, and for each new name or text that `given` does not have."""
    lines = [f"- `{signature}`, in {path}" for signature, path in change.signatures.items()]
    given += "\n".join(lines)
    lines += [f"- the option `{name}`" for name in change.option_names if not has_phrase(given, name)]
    return lines + [f'- the text "{one_line(text)}"' for text in change.texts if not has_phrase(given, text)]


@dataclass(frozen=True)
class PromptModel:
    """A model that writes prompts. It is not shown the fix, so it cannot give that away in its own words."""

    name: str
    server: Endpoint

    def write_prompt(self, evidence: Evidence) -> Prompt:
        """Have the model write a prompt. If too little is left of that, write one without it."""
        plain = write_prompt(evidence)
        tests = evidence.change.tests
        diff = "\n".join(
            line
            for path, text in tests.after.items()
            for line in difflib.unified_diff(
                tests.before.get(path, "").split("\n"), text.split("\n"), path, path, n=8, lineterm=""
            )
        )
        notes = f"Notes on the change:\n\n{plain.text}\n\nHow the tests changed:\n\n{diff[:_MAX_DIFF]}"
        text = without_fix(self._ask(f"{_INSTRUCTIONS}\n\n{notes}"), evidence.change)
        if len(text.split()) < _ENOUGH_WORDS // 2:
            return plain
        saw_all = len(diff) <= _MAX_DIFF and len(evidence.change.code.added_lines) <= _LARGE_FIX
        return _complete([text], evidence, "" if saw_all else plain.thin_reason, is_by_model=True)

    def _ask(self, question: str) -> str:
        """Return the model's reply, without its thinking. A busy server is asked again."""
        payload = {"model": self.name, "messages": [{"role": "user", "content": question}]}
        for wait in (*_RETRY_WAITS, 0):
            status, body = stopping.call_interruptibly(
                lambda: client.request(self.server, "/v1/chat/completions", payload, _REPLY_SECONDS)
            )
            if status != 429 and status < 500:
                break
            stopping.sleep(wait)
        choices = objects(as_dict(parse_json(body)).get("choices"))
        if status != 200 or not choices:
            advice = self.server.key_advice if status in (401, 403) else "Mend that, or leave out --model."
            raise FatalRigError(f"{self.name} wrote no prompt: HTTP {status}, {one_line(body, 200)} {advice}")
        reply = as_dict(choices[0].get("message")).get("content")
        return re.sub(r"(?s)^.*</think>", "", reply).strip() if isinstance(reply, str) else ""
