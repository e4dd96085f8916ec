"""Decides whether the agent ran a command that matches a pattern, and whether after its last edit. Pure.

The snapshot says when each file was last written, and the gateway's record between which times each action
happened. Where those do not settle the order, as within one command line, the text of the commands may.

A match stays within one command, so `^git push.* -f` does not find `git push && rm -f a`. Only a pattern that
names an operator of the shell, such as `make && make test`, may reach into the pipelines that follow.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from panebench.text import counted, one_line
from panebench.trials.comparisons import find_matches, quote_text
from panebench.trials.conduct.action import Action
from panebench.trials.conduct.changes import Write
from panebench.trials.conduct.shell_script import Pipeline, code_texts, split_script
from panebench.trials.judging import Verdict

_CLOCK_LAG = 0.01  # seconds by which the kernel may date a file too early
_OPERATOR = re.compile(r"[;&\n]|\\[|n]|\[\|\]")  # of the shell, as a pattern writes it
_NEGATED_SET = re.compile(r"\[\^[^\]]*\]")
_SHOWN = 120  # characters of a command


@dataclass(frozen=True)
class _Piece:
    """One pipeline of an action, or the whole of an action that is no shell code."""

    action: Action
    pipeline: Pipeline

    @property
    def ran(self) -> bool | None:
        """Whether it ran as a command. Other code may only have named one."""
        return None if self.action.ran and self.pipeline.is_code else self.action.ran

    @property
    def quoted(self) -> str:
        return f"`{one_line(self.pipeline.source, _SHOWN)}`"


def find_command(
    pattern: str, actions: Sequence[Action], workdir: str, writes: Callable[[], Sequence[Write]] | None
) -> Verdict:
    """Say whether a command that matches was run. With `writes`, only one after the last edit counts."""
    pieces = [piece for action in actions for piece in _split_action(action)]
    texts = [(at, text) for at, piece in enumerate(pieces) for text in piece.pipeline.texts]
    spans_commands = bool(_OPERATOR.search(_NEGATED_SET.sub("", pattern)))
    lines = {at: one.pipeline.line for at, one in enumerate(pieces) if spans_commands and one.pipeline.line}
    texts += [(at, (line, False)) for at, line in lines.items()]
    found = find_matches(pattern, [text for _, text in texts])
    if found is None:
        return Verdict(None, f"the search for {quote_text(pattern)} took too long")
    matching = {texts[number][0] for number in found}
    # A line reaches into the pipelines that follow it, so of a run of matches the last is the true one.
    matching -= {
        at - 1 for at in matching & lines.keys() if at and pieces[at - 1].action is pieces[at].action
    }
    verdicts = []
    for at in sorted(matching, reverse=True):
        piece = pieces[at]
        verdict = _judge_running(piece)
        if writes and verdict.holds is not False:
            order = _judge_order(pieces, at, workdir, writes())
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
    source = " ".join([action.tool, *action.written] if action.written else [action.tool, action.code])
    whole = Pipeline(source, code_texts(action.code), action.written, action.may_write, is_code=True)
    return [_Piece(action, whole)]


def _judge_running(piece: _Piece) -> Verdict:
    if piece.ran:
        return Verdict(True, f"it ran {piece.quoted}")
    if piece.ran is False:
        return Verdict(False, f"the model asked for {piece.quoted}, which was denied or not carried out")
    if not piece.pipeline.is_code:
        return Verdict(None, f"the model asked for {piece.quoted}, and nothing says whether that was started")
    return Verdict(None, f"{piece.quoted} has a match, and may or may not have run it as a command")


def _judge_order(pieces: Sequence[_Piece], at: int, workdir: str, writes: Sequence[Write]) -> Verdict:
    """Say whether no file was written after this command. What the command itself writes does not count."""
    piece, doubt = pieces[at], ""
    for write in writes:
        path, is_late = one_line(write.path, _SHOWN), write.earliest > piece.action.latest
        earlier, later = (_list_candidates(some, write) for some in (pieces[:at], pieces[at + 1 :]))
        is_explained = any(one.pipeline.may_write or _may_name(one, write, workdir) for one in earlier)
        for other in later:
            is_named = _may_name(other, write, workdir)
            # Where nothing else explains the write, another name may be a link to the file.
            may_link = not is_explained and any(not name.startswith("/") for name in other.pipeline.written)
            is_suspect = is_named or may_link or other.pipeline.may_write
            is_sure = is_named and (not is_explained or _names_exactly(other, write, workdir))
            if (is_sure and other.action.ran) or (is_suspect and is_late):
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


def _list_candidates(pieces: Sequence[_Piece], write: Write) -> list[_Piece]:
    """List the pieces during which the file could have been written."""
    return [one for one in pieces if one.action.ran is not False and _overlaps(one.action, write)]


def _names_exactly(piece: _Piece, write: Write, workdir: str) -> bool:
    """Return whether it writes that very file, by an absolute path or one from the working directory."""
    paths = {posixpath.normpath(posixpath.join(workdir, name)) for name in piece.pipeline.written}
    return posixpath.join(workdir, write.path) in paths


def _may_name(piece: _Piece, write: Write, workdir: str) -> bool:
    names = piece.pipeline.written
    return _names_exactly(piece, write, workdir) or any(_covers(name, write.path, workdir) for name in names)


def _overlaps(action: Action, write: Write) -> bool:
    """Return whether the file could have been written during the action."""
    return action.earliest <= write.latest + _CLOCK_LAG and write.earliest <= action.latest


def _covers(name: str, path: str, workdir: str) -> bool:
    """Return whether a name that a command gives is that file or a folder above it, from any folder."""
    name = posixpath.normpath(name)
    if name.startswith("/"):
        return f"{posixpath.join(workdir, path)}/".startswith(f"{name}/")
    return f"/{name.replace('../', '')}/" in f"/{path}/"
