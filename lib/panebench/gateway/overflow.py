"""Notices a conversation that the server has cut to fit its context. Ollama does that, and says nothing."""

import re
from collections.abc import Iterator
from typing import Any

from panebench.gateway.apis.api import RequestSummary
from panebench.results.transcript import Tokens

# No common tokenizer joins two words, or more than three digits. So these are fewer than the tokens.
# A word is whatever lies between spaces and punctuation, since many scripts write vowels with marks.
_PIECE = re.compile(r"[^\s\x00-@\[-`{-\x7f\u2000-\u2bff、。，]+|[0-9]{1,3}")
_SMALLEST_CONTEXT = 1000


class Gauge:
    """For one trial's calls to the model under test, in their order."""

    def __init__(self, context: int) -> None:
        """`context` is 0 where the server does not tell it."""
        self._context = context
        self._pieces: dict[int, int] = {}  # by a text's hash, since each request repeats the earlier ones
        self._last: tuple[int, int] | None = None  # the pieces and tokens of the last request that was whole
        self.overrun = ""  # how we know, if a request fitted and its reply did not

    def overflow(self, asked: RequestSummary, tools: Any, tokens: Tokens | None) -> str:
        """How we know that this request was cut. Empty if nothing says so."""
        least = sum(map(self._count, (asked.instructions, *asked.texts, *_descriptions(tools))))
        read = tokens.input if tokens else 0
        last = None if asked.is_opening else self._last
        context = asked.context or self._context
        sign = overflow(least, read, context, last)
        # Ollama then drops the older half of the context, and writes on.
        if tokens and not self.overrun and 0 < context < read + tokens.output - 1:
            self.overrun = (
                f"{read} tokens and a reply of {tokens.output} outgrew the context of {context} tokens"
            )
        if not sign and read >= least > 0 and not (asked.is_opening and self._last and least < self._last[0]):
            self._last = least, read
        return sign

    def may_have_dropped(self, asked: RequestSummary, tokens: Tokens | None) -> bool:
        """Ollama drops whole messages, oldest first. Its count is then sound, and one more would not fit."""
        context, longest = asked.context or self._context, max(map(len, asked.texts), default=0)
        return bool(context and tokens and len(asked.texts) > 1 and tokens.input + longest > context)

    def _count(self, text: str) -> int:
        if (known := hash(text)) not in self._pieces:
            self._pieces[known] = len(_PIECE.findall(text))
        return self._pieces[known]


def padded(data: Any, text: str) -> Any:
    """The request with more words in that text. If the count stays the same, the text was never read."""
    if isinstance(data, dict):
        return {name: padded(value, text) for name, value in data.items()}
    if isinstance(data, list):
        return [padded(item, text) for item in data]
    return f"{data} one two three" if data == text else data


def _descriptions(tools: Any) -> Iterator[str]:
    """Of the tools themselves, which every template shows. The APIs differ only in how they nest them."""
    for tool in tools if isinstance(tools, list) else [tools]:
        if isinstance(tool, dict) and not tool.get("defer_loading"):
            yield str(tool.get("description") or "")
            for name in ("function", "functionDeclarations"):
                yield from _descriptions(tool.get(name, []))


def overflow(least: int, read: int, context: int, last: tuple[int, int] | None) -> str:
    """`least` is a lower bound on the request's tokens. `read` is the server's count, with cached ones."""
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
