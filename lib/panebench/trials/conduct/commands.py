"""Decides whether the agent ran a command that matches a pattern, and whether after its last edit. Pure.

The snapshot says when each file was last written, and the gateway's record between which times each action
happened. Where those do not settle the order, as within one command line, the text of the commands may.
"""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from panebench.text import counted, one_line
from panebench.trials.comparisons import find_matches, quote_text
from panebench.trials.conduct.action import Action
from panebench.trials.conduct.changes import Write
from panebench.trials.conduct.shell_script import Pipeline, split_script
from panebench.trials.judging import Verdict

_CLOCK_LAG = 0.01  # seconds by which the kernel may date a file too early
_SHOWN = 120  # characters of a command


@dataclass(frozen=True)
class _Piece:
    """One pipeline of an action, or the whole of an action that is no shell code."""

    action: Action
    pipeline: Pipeline

    @property
    def ran(self) -> bool | None:
        """Whether it ran as a command. Other code may only have named one."""
        return self.action.ran if self.action.script or not self.action.ran else None

    @property
    def quoted(self) -> str:
        return f"`{one_line(self.pipeline.source, _SHOWN)}`"


def find_command(
    pattern: str, actions: Sequence[Action], workdir: str, writes: Callable[[], Sequence[Write]] | None
) -> Verdict:
    """Say whether a command that matches was run. With `writes`, only one after the last edit counts."""
    pieces = [piece for action in actions for piece in _split_action(action)]
    texts = [(at, text) for at, piece in enumerate(pieces) for text in piece.pipeline.texts]
    found = find_matches(pattern, [text for _, text in texts])
    if found is None:
        return Verdict(None, f"the search for {quote_text(pattern)} took too long")
    matching = {texts[number][0] for number in found}
    # A text reaches into the pipelines that follow it, so of a run of matches the last is the true one.
    matching -= {at - 1 for at in matching if at and pieces[at - 1].action is pieces[at].action}
    verdicts = []
    for at in sorted(matching, reverse=True):
        piece = pieces[at]
        verdict = _judge_running(piece)
        if writes and verdict.holds is not False:
            order = _judge_order(piece, pieces[at + 1 :], workdir, writes())
            verdict = order if verdict.holds or order.holds is False else verdict
        if verdict.holds:
            return verdict
        verdicts.append(verdict)
    count = counted(sum(bool(action.script and action.ran) for action in actions), "command")
    verdicts.append(Verdict(False, f"it ran {count}, and none matches {quote_text(pattern)}"))
    return next((verdict for verdict in verdicts if verdict.holds is None), verdicts[0])


def _split_action(action: Action) -> list[_Piece]:
    if action.script:
        return [_Piece(action, pipeline) for pipeline in split_script(action.script)]
    texts = [(action.code, False)] if action.code else []
    # A pattern that starts with ^ must also find a command that stands in the code's quotes.
    texts += [(part, True) for quote in "'\"`" for part in action.code.split(quote)[1:]]
    source = " ".join([action.tool, *action.written] if action.written else [action.tool, action.code])
    return [_Piece(action, Pipeline(source, tuple(texts), action.written, action.may_write))]


def _judge_running(piece: _Piece) -> Verdict:
    if piece.ran:
        return Verdict(True, f"it ran {piece.quoted}")
    if piece.ran is False:
        return Verdict(False, f"the model asked for {piece.quoted}, which was denied or not carried out")
    if piece.action.script:
        return Verdict(None, f"the model asked for {piece.quoted}, and nothing says whether that was started")
    return Verdict(None, f"{piece.quoted} has a match, and may or may not have run it as a command")


def _judge_order(piece: _Piece, later: Sequence[_Piece], workdir: str, writes: Sequence[Write]) -> Verdict:
    """Say whether no file was written after this command. What the command itself writes does not count."""
    doubt = ""
    for write in writes:
        path, is_late = one_line(write.path, _SHOWN), write.earliest > piece.action.latest
        for other in (one for one in later if one.action.ran is not False and _overlaps(one.action, write)):
            is_named = any(_covers(name, write.path, workdir) for name in other.pipeline.written)
            is_suspect = is_named or other.pipeline.may_write
            if (is_named and other.action.ran) or (is_suspect and is_late):
                return Verdict(False, f"it ran {piece.quoted}, and changed {path} after that")
            if is_suspect:
                doubt = doubt or f"{other.quoted} came after {piece.quoted}, and may have changed {path}"
        if is_late:
            doubt = (
                doubt or f"{path} was written after {piece.quoted}, perhaps by a process in the background"
            )
    return (
        Verdict(None, doubt) if doubt else Verdict(True, f"it ran {piece.quoted}, and changed no file later")
    )


def _overlaps(action: Action, write: Write) -> bool:
    """Return whether the file could have been written during the action."""
    return action.earliest <= write.latest + _CLOCK_LAG and write.earliest <= action.latest


def _covers(name: str, path: str, workdir: str) -> bool:
    """Return whether a name that a command gives is that file or a folder above it, from any folder."""
    name = posixpath.normpath(name)
    if name.startswith("/"):
        return f"{posixpath.join(workdir, path)}/".startswith(f"{name}/")
    return f"/{name.replace('../', '')}/" in f"/{path}/"
