"""What the model said in one trial: the short `Transcript`, and the whole exchange with the server.

The exchange is stored as gzipped JSON lines. Each request repeats the conversation so far, so it is cut into
pieces, which are its fields and the items of its lists. A line `{"piece": …}` gives a piece that is new, and
they are numbered from 0. A line `{"call": …}` gives a call, whose request names its pieces.
"""

import gzip
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import IO, Any

from pydantic import Field

from panebench.values import Value


class Call(Value):
    name: str
    arguments: str  # as the model wrote them, which may not be JSON
    id: str = ""

    def parse_arguments(self) -> dict[str, object]:
        """Return the arguments by name. What is no JSON object stands under "raw", and NaN stays text."""
        try:
            values = json.loads(self.arguments or "{}", parse_constant=str)
        except (ValueError, RecursionError):
            values = None
        return values if isinstance(values, dict) else {"raw": self.arguments}


class ToolResult(Value):
    id: str = ""  # of its call, where the API has one
    name: str = ""
    text: str = ""


class Tokens(Value):
    input: int = Field(0, description="Cached ones included.")
    output: int = Field(0, description="Reasoning included.")
    cached: int = Field(0, description="Of the input, those read from the server's cache.")
    cache_written: int = Field(0, description="Of the input, those written to it.")
    cache_written_1h: int = Field(0, description="Of those written, the costlier ones that last an hour.")


def count_inherited_tokens(calls: Iterable[tuple[str, Tokens]]) -> Iterator[int]:
    """Yield for each call of a trial, given with its model, the cached tokens that another trial left.

    A trial can itself have put no more into the cache than its longest earlier request to that model.
    """
    longest: dict[str, int] = {}
    for model, tokens in calls:
        yield max(min(tokens.cached, tokens.input) - longest.get(model, 0), 0)
        longest[model] = max(longest.get(model, 0), tokens.input)


class Reply(Value):
    text: str = ""
    calls: tuple[Call, ...] = ()
    tools: tuple[str, ...] = ()  # those on offer; none means that the agent reads actions from the text
    reasoning: str = ""
    unparsed: str = ""  # what the server said, if it could not parse the model's tool call


class Transcript(Value):
    replies: tuple[Reply, ...] | None = None  # None where we cannot read the model's traffic
    prompts: tuple[str, ...] = ()  # of the steps that were reached
    first_calls: tuple[int, ...] = ()  # the number of each step's first model call
    screen: str = ""  # the rows that appeared in this turn, which may include the prompt's echo
    rejection: str = ""  # what the server said, if it turned the agent's last call down
    overflow: str = ""  # how we know, if the conversation outgrew the context
    spent: tuple[tuple[str, Tokens], ...] = ()  # by call: its model, and the tokens that the server reported
    lent: tuple[tuple[str, Tokens], ...] = ()  # the same, for the calls that another trial paid for
    served: tuple[tuple[str, str], ...] = ()  # each API, with a model that its replies named; latest last
    ignored_param: str = ""  # why its side's params are refused, if its first request showed a reason


@dataclass(frozen=True)
class Loan:
    """The stored replies of one trial, for another to borrow or replay."""

    lender: str  # the trial's id
    exchange: bytes
    result: str = ""  # the lender's
    volatile: tuple[str, ...] = ()  # patterns for what may differ between equal requests
    is_replay: bool = False  # the replies come at once, and no server stands behind them
    is_older: bool = False  # than the borrower's files


class StoredCall(Value):
    """One model call. Its times are on the trial's clock, in seconds since its first call."""

    number: int = Field(description="In the order in which the calls were made.")
    method: str
    path: str
    api: str = Field("", description="Empty if we did not read it.")
    options: str = Field("", description="A hash of the query and headers that bear on a reply, if any.")
    start: float
    secs: float
    asked_at: float | None = Field(
        None, description="When it began, in seconds since 1970, as files are dated."
    )
    outcome: str
    status: int = 0
    content_type: str = ""
    said: str = Field("", description="The server's words, where something went wrong.")
    results: tuple[ToolResult, ...] = Field((), description="Of the tool calls that it reports on.")
    reply: Reply | None = None
    tokens: Tokens | None = None


Chunks = list[tuple[float, bytes]]  # a reply's bytes, each part with the seconds since its request


class ExchangeWriter:
    def __init__(self, file: IO[bytes], redact: Callable[[str], str]) -> None:
        """Write calls to `file`. `redact` takes secrets out of JSON text."""
        self._file, self._redact = file, redact
        self._numbers: dict[bytes, int] = {}

    def write(self, call: StoredCall, request: Mapping[str, Any], chunks: Chunks) -> None:
        lines: list[str] = []
        fields = {
            name: _to_ranges([self._number_piece(item, lines) for item in value])
            if isinstance(value, list)
            else self._number_piece(value, lines)
            for name, value in request.items()
        }
        facts = json.dumps(call.model_dump(mode="json", exclude_defaults=True))
        texts = [(round(secs, 3), data.decode(errors="surrogateescape")) for secs, data in chunks if data]
        # A stream can hold a secret in parts that no search finds, so then only the parsed reply is kept.
        whole = json.dumps([call.reply and call.reply.model_dump(mode="json"), "".join(t for _, t in texts)])
        kept = texts if self._redact(whole) == whole else None
        rest = f'"request": {json.dumps(fields)}, "chunks": {json.dumps(kept)}'
        lines.append(f'{{"call": {self._redact(facts)}, {rest}}}\n')
        self._file.write(gzip.compress("".join(lines).encode(), 3, mtime=0))

    def _number_piece(self, piece: Any, lines: list[str]) -> int:
        """Return the piece's number. If the piece is new, append its line to `lines`."""
        text = json.dumps(piece)
        known = hashlib.blake2b(text.encode(), digest_size=16).digest()
        if known not in self._numbers:
            self._numbers[known] = len(self._numbers)
            lines.append(f'{{"piece": {self._redact(text)}}}\n')
        return self._numbers[known]


def _to_ranges(numbers: list[int]) -> list[list[int]]:
    """Return [first, last + 1] for each run of consecutive numbers."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number:
            spans[-1][1] += 1
        else:
            spans.append([number, number + 1])
    return spans


def read_exchange(data: bytes) -> Iterator[tuple[StoredCall, dict[str, Any], Chunks | None]]:
    """Yield each call as it ended, with its request and, unless they held a secret, its reply's bytes."""
    pieces: list[Any] = []
    for line in map(json.loads, gzip.GzipFile(fileobj=BytesIO(data))):
        if "piece" in line:
            pieces.append(line["piece"])
            continue
        request = {
            name: pieces[at] if isinstance(at, int) else [item for a, b in at for item in pieces[a:b]]
            for name, at in line["request"].items()
        }
        chunks = line["chunks"] and [(t, text.encode(errors="surrogateescape")) for t, text in line["chunks"]]
        yield StoredCall.model_validate(line["call"]), request, chunks
