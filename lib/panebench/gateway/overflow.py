"""Detects that a server has truncated a request to fit its context, as Ollama does without a word. Pure."""

import re
from collections.abc import Iterator
from typing import Any

from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Tokens

# No common tokenizer joins two words, or more than three digits. So these are fewer than the tokens.
# A word is whatever lies between spaces and punctuation, since many scripts write vowels with marks.
_PIECE = re.compile(r"[^\s\x00-@\[-`{-\x7f\u2000-\u2bff、。，]+|[0-9]{1,3}")
_SMALLEST_CONTEXT = 1000


class OverflowDetector:
    """Checks one trial's calls to the model under test, in their order."""

    def __init__(self, context: int) -> None:
        """`context` is 0 where the server does not tell it."""
        self._context = context
        self._pieces: dict[int, int] = {}  # by a text's hash, since each request repeats the earlier ones
        self._last: tuple[int, int] | None = None  # the pieces and tokens of the last request that was whole
        self.reply_overrun = ""  # how we know, if a request fitted and its reply did not

    def check(self, request: RequestSummary, tools: Any, tokens: Tokens | None) -> str:
        """Return the sign that the server truncated this request, or "" if there is none."""
        texts = (request.instructions, *request.texts, *_tool_descriptions(tools))
        least = sum(map(self._count_pieces, texts))
        read = tokens.input if tokens else 0
        last = None if request.is_opening else self._last
        context = request.context or self._context
        sign = explain_overflow(least, read, context, last)
        # Ollama then drops the older half of the context, and writes on.
        if tokens and not self.reply_overrun and 0 < context < read + tokens.output - 1:
            self.reply_overrun = (
                f"{read} tokens and a reply of {tokens.output} outgrew the context of {context} tokens"
            )
        is_small_side_call = request.is_opening and self._last and least < self._last[0]
        if not sign and read >= least > 0 and not is_small_side_call:
            self._last = least, read
        return sign

    def may_drop_message(self, request: RequestSummary, tokens: Tokens) -> bool:
        """Return whether one more message would not have fitted. Ollama silently drops whole ones."""
        context = request.context or self._context
        longest = max(map(len, request.texts), default=0)
        return bool(context and len(request.texts) > 1 and tokens.input + longest > context)

    def _count_pieces(self, text: str) -> int:
        """Return a lower bound on the number of tokens in a text."""
        if (known := hash(text)) not in self._pieces:
            self._pieces[known] = len(_PIECE.findall(text))
        return self._pieces[known]


def _tool_descriptions(tools: Any) -> Iterator[str]:
    """Yield the descriptions of a request's tools, which every chat template shows to the model."""
    for tool in tools if isinstance(tools, list) else [tools]:
        if isinstance(tool, dict) and not tool.get("defer_loading"):
            yield str(tool.get("description") or "")
            for name in ("function", "functionDeclarations"):
                yield from _tool_descriptions(tool.get(name, []))


def explain_overflow(least: int, read: int, context: int, last: tuple[int, int] | None) -> str:
    """Return the sign that a request was truncated, or "" if its counts give none.

    `least` is a lower bound on its tokens, and `read` is the server's count, with cached ones. `last` has
    those two numbers for the last request that was whole.
    """
    if context and least > context:
        return f"it has over {least} tokens, and the context holds {context}"
    if context and read >= context - 1:
        return f"it fills all {context} tokens of the context"
    # It grew, and the count did not. A template that drops old reasoning does that too, but at any size.
    has_stalled = last and least > last[0] and read < last[1] + (least - last[0]) / 2
    if context and last and has_stalled and last[1] * least / last[0] > 0.9 * context:
        return f"it outgrew the context of {context} tokens, and the server read only {read}"
    # A count that is too small to be a context's comes from a server that counts otherwise.
    if context:
        is_short = context / 8 <= read < 0.8 * least and least > context / 3
    else:
        is_short = _SMALLEST_CONTEXT <= read < 0.6 * least
    return f"it has over {least} tokens, and the server read only {read}" if is_short else ""
