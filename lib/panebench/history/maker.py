"""Makes one commit into a task: chooses its commands, validates it, and writes its prompt."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace

from panebench.errors import UsageError
from panebench.history.change import Change
from panebench.history.commits import Commit, History
from panebench.history.messages import title_of
from panebench.history.prompts import Evidence, Prompt
from panebench.history.proposals import Commands, propose
from panebench.history.spec_file import Entry, SpecFile
from panebench.history.validation import Dropped, validator_for
from panebench.specs.task import NEEDS_PROMPT
from panebench.values import digest

MODEL_WRITTEN = "model-written"  # the tag of a task whose prompt a model wrote
_ID_WIDTH = 32  # with the hash, an id then fits the column of a run's table
_MINOR_WORDS = re.compile(r"a|an|the|to|of|for|in|on|at|and|from|with|when|fix|feat|chore")
_SLOWDOWN = 10  # the tests may take so many times as long on a busy machine


def verify_timeout_for(seconds: float) -> int:
    """Return the time limit, in whole minutes and at least two, for tests that took so many seconds."""
    return 60 * max(2, math.ceil(_SLOWDOWN * seconds / 60))


def task_id(title: str, commit: str) -> str:
    """Return the first words of a title, with the start of the hash, which tells equal titles apart."""
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    words = [word for word in re.findall(r"[a-z0-9]\w*", plain) if not _MINOR_WORDS.fullmatch(word)]
    first, *_ = textwrap.wrap(" ".join(words), _ID_WIDTH) or ["commit"]
    return f"{first.strip().replace(' ', '-')}-{commit[:7]}"


@dataclass(frozen=True)
class Made:
    """A commit that has become a task."""

    entry: Entry
    image: str
    mended: int  # tests that fail before it
    thin_reason: str


@dataclass(frozen=True)
class TaskMaker:
    history: History
    spec: SpecFile
    chosen: Commands  # by the user. Each commit's own files propose the rest.
    newest: Commands  # those that work at the newest commit
    write_prompt: Callable[[Evidence], Prompt]

    def list_commands(self, commit: Commit) -> list[Commands]:
        """List the commands to try, in order. An old commit may have another extra or test runner."""
        own = propose(self.history, commit.hash).over(self.newest)
        return list(
            dict.fromkeys([self.chosen.over(own), replace(own, test=self.chosen.test or own.test), own])
        )

    def attempt_key(self, commit: Commit) -> str:
        """Hash all that decides whether a commit is dropped, besides the commit."""
        defaults = self.spec.read_other_defaults(with_limits=True)
        return digest([[vars(one) for one in self.list_commands(commit)], defaults])

    def make(self, commit: Commit) -> Made:
        """Return the commit as a task, with the first commands that work. Raise `Dropped` if none do."""
        failures = []
        for commands in self.list_commands(commit):
            try:
                return self._make_with(commit, commands)
            except Dropped as dropped:
                if not dropped.blames_commands:
                    raise
                failures.append(dropped)
        raise failures[0]

    def _make_with(self, commit: Commit, commands: Commands) -> Made:
        messages = self.history.read_messages(commit)
        entry = Entry(task_id(title_of(messages), commit.hash), commit.hash, commands)
        try:
            task = self.spec.load(entry)
        except UsageError as error:  # as when it moves a submodule
            raise Dropped("it cannot be the fix of a task", str(error).partition(": ")[2]) from None
        with validator_for(task) as validator:
            outcomes = validator.compare_sides()
        change = Change.of(self.history, commit)
        prompt = self.write_prompt(Evidence(messages, change, outcomes.mended, self.history.folder))
        tags = {NEEDS_PROMPT: bool(prompt.thin_reason), MODEL_WRITTEN: prompt.is_by_model}
        limit = verify_timeout_for(validator.seconds)
        entry = replace(
            entry,
            prompt=prompt.text,
            tags=tuple(tag for tag, applies in tags.items() if applies),
            verify_timeout=limit if limit > 2 * task.verify_timeout else 0,
            must_pass=outcomes.must_pass,
        )
        return Made(entry, validator.image, len(outcomes.mended), prompt.thin_reason)
