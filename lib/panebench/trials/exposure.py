"""Finds which of a side's instruction files, skills and MCP servers reached the model in one trial. Pure.

The evidence is the trial's stored model calls. Agents reformat what they send, so texts are compared line by
line, and only by their letters and digits.
"""

import html
import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby

from panebench.agents.config import PROSE_SUFFIXES
from panebench.agents.inventory import SKILL_FILE, Placed
from panebench.gateway.apis import find_api
from panebench.gateway.apis.api import RequestSummary
from panebench.results.record import Exposure, Row
from panebench.results.transcript import Call, StoredCall, read_exchange
from panebench.text import FRONT_MATTER
from panebench.values import FileRole

_LONG_LINE = 24  # letters. A shorter line is evidence only beside its neighbour.
_ENOUGH = 400  # letters of a file's own text. Half of a shorter one is enough too.
_NOT_LETTERS = re.compile(r"[\W_]+")
_LINE_NUMBER = re.compile(r"^\s*L?\d+(?!\w)")
_JSON_ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4})')
_FILLED_IN = re.compile(r"\$[\w{][\w}\[\]]*|\{\{.*?\}\}|!`.*?`|(?<!\S)@\S+")  # arguments, output and imports
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_REJECTED = re.compile(
    r"unsupported call|no such tool|unknown tool|tool \S+ (?:not found|does not exist)", re.I
)
_RUNS = (  # what comes before a program that a tool call runs: the start of a command, or an interpreter
    r"""(?:(?:commands?|cmd)"?: ?\[?["'`]|[;&|] ?|\\n"""
    r"|\b(?:python[\d.]*|(?:ba|da|z)?sh|node|ruby|perl|run|tsx) (?:-\S+ )*)"
)


def with_exposure(row: Row, files: Sequence[Placed], exchange: bytes, prompts: Sequence[str]) -> Row:
    """Return the row with its `exposure` and `unsent_lines`, unless we could read none of its model calls."""
    exposure, unsent = find_exposure(files, exchange, prompts)
    return row.model_copy(update={"exposure": exposure, "unsent_lines": unsent}) if exposure else row


def find_exposure(
    files: Sequence[Placed], exchange: bytes, prompts: Sequence[str]
) -> tuple[dict[str, Exposure], dict[str, tuple[tuple[int, int], ...]]]:
    """Return a row's `exposure` and `unsent_lines`. Both are empty if we could read no model call."""
    files = [file for file in files if file.item and file.hash]
    calls = _read_calls(exchange) if files else []
    if not calls:
        return {}, {}
    traffic = _Traffic(calls, prompts)
    texts = [file for file in files if file.role is not FileRole.SERVER]
    lines = {file.path: [_letters(line) for line in file.text.split("\n")] for file in texts}
    owners = Counter(line for of_file in lines.values() for line in set(of_file))
    unsent = {}
    for file in texts:
        sent = _find_sent_lines(file, lines[file.path], traffic)
        if _is_delivered(file, lines[file.path], sent, owners, traffic):
            unsent[file.path] = _to_ranges(number for number, is_sent in enumerate(sent, 1) if not is_sent)
    unsent |= dict.fromkeys(_find_run_scripts(texts, unsent, traffic), ())
    exposure = _expose_servers([file for file in files if file.role is FileRole.SERVER], owners, traffic)
    for file in texts:
        if file.path in unsent:
            exposure[file.item] = "used"
        elif exposure.get(file.item, "unseen") == "unseen":
            exposure[file.item] = "offered" if _is_offered(file, owners, traffic) else "unseen"
    return dict(sorted(exposure.items())), unsent


def _read_calls(exchange: bytes) -> list[tuple[StoredCall, RequestSummary]]:
    """List the calls that the model got, each with its request. A damaged record has none."""
    with suppress(OSError, EOFError, ValueError, LookupError, zlib.error):
        calls = [(call, request) for call, request, _ in read_exchange(exchange) if call.reply]
        calls.sort(key=lambda pair: pair[0].number)
        return [
            (call, api.summarize(call.path, data)) for call, data in calls if (api := find_api(call.path))
        ]
    return []


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", html.unescape(text))


def _unescape(text: str) -> str:
    """Undo the escapes of a JSON string, in which a tool's output may be wrapped."""
    return _JSON_ESCAPE.sub(lambda match: match[0].encode().decode("unicode_escape"), text)


class _Traffic:
    """What the agent gave the model, without the task's prompts and the model's own words, and its calls."""

    def __init__(self, calls: Sequence[tuple[StoredCall, RequestSummary]], prompts: Sequence[str]) -> None:
        typed = [r"\s+".join(map(re.escape, prompt.split())) for prompt in prompts if prompt.strip()]
        any_prompt = "|".join(one if len(one) > _LONG_LINE else rf"^\W*{one}\W*$" for one in typed)
        self.given: dict[str, str] = {}  # the agent's own texts and its tools', each without the prompts
        self.tools = {name for _, request in calls for name in request.tools}
        self.lines: set[str] = set()
        self.calls: list[Call] = []
        results, said, rejected = [], set[str](), set[str]()
        for call, request in calls:
            fresh = [text for text in request.given if text not in self.given]
            self.given |= {text: re.sub(any_prompt, "", text, count=1, flags=re.M) for text in fresh}
            results += (outputs := [result.text for result in call.results])
            rejected |= {result.name for result in call.results if _REJECTED.search(result.text[:300])}
            self.lines |= _split_lines([*(self.given[text] for text in fresh), *outputs]) - said
            assert call.reply
            said |= _split_lines([call.reply.text, *(one.arguments for one in call.reply.calls)])
            self.calls += call.reply.calls
        self.calls = [call for call in self.calls if call.name not in rejected]
        self.arguments = "\n".join(call.arguments for call in self.calls)
        self.text = "\n".join([*self.given.values(), *results])
        self.letters = "\n".join(self.lines)


def _split_lines(texts: Iterable[str]) -> set[str]:
    """Return the letters of each line, as it stands and without what may be a line number or an escape."""
    lines = {line for text in texts for form in {text, _unescape(text)} for line in form.split("\n")}
    return {_letters(form) for line in lines for form in {line, _LINE_NUMBER.sub("", line)}}


def _find_sent_lines(file: Placed, lines: Sequence[str], traffic: _Traffic) -> list[bool]:
    """Say of each line whether it reached the model, if the file did. Front matter goes with the file."""
    head = _count_front_matter(file)
    written, counts = file.text.split("\n"), Counter(lines)
    bare = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), file.text).split("\n")
    body = [number for number in range(head, len(lines)) if lines[number]]
    stripped = {number for number in body if not bare[number].strip() and lines[number] not in traffic.lines}
    numbers = [
        number for number in body if number not in stripped
    ]  # so a line's neighbour is no such comment
    found = []
    for number in numbers:
        # The agent may put words of its own before the first line, after the last, and for a variable.
        pieces = _FILLED_IN.split(written[number])
        piece = max(map(_letters, pieces), key=len)
        may_be_inside = len(piece) >= _LONG_LINE / 2 and (
            len(pieces) > 1 or number in (numbers[0], numbers[-1])
        )
        found.append(lines[number] in traffic.lines or (may_be_inside and piece in traffic.letters))
    sent = [True] * len(lines)
    for at, number in enumerate(numbers):
        is_telling = len(numbers) == 1 or (len(lines[number]) >= _LONG_LINE and counts[lines[number]] == 1)
        end = numbers[at + 1] if at + 1 < len(numbers) else len(lines)  # blank lines go with the one before
        is_sent = found[at] and (is_telling or sum(found[max(at - 1, 0) : at + 2]) > 1)
        sent[number:end] = [is_sent] * (end - number)
    return [is_sent and number not in stripped for number, is_sent in enumerate(sent)]


def _count_front_matter(file: Placed) -> int:
    head = FRONT_MATTER.match(file.text)
    return head[0].count("\n") if head else 0


def _is_delivered(
    file: Placed, lines: Sequence[str], sent: Sequence[bool], owners: Counter[str], traffic: _Traffic
) -> bool:
    """Return whether much of the file's text was sent. Lines that another file has too say little."""
    optional = _letters(" ".join([file.front_matter.get("description", ""), *_COMMENT.findall(file.text)]))
    body = [n for n in range(_count_front_matter(file), len(lines)) if lines[n] and lines[n] not in optional]
    own = [number for number in body if owners[lines[number]] == 1]
    if not own and file.role is FileRole.SKILL and not _is_named(file, traffic.arguments):
        return False
    size = sum(len(lines[number]) for number in own or body)
    arrived = sum(len(lines[number]) for number in own or body if sent[number])
    return arrived > min(size / 2, _ENOUGH)


def _is_named(file: Placed, text: str) -> bool:
    """Return whether a text has the name of the file's skill or command, or that of its folder, as a word."""
    *_, folder, name = f"/{file.path}".split("/")
    names = (file.name, folder) if file.role is FileRole.SKILL else (name.partition(".")[0],)
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) for name in names)


def _is_offered(file: Placed, own_lines: Counter[str], traffic: _Traffic) -> bool:
    """Return whether the model got the file's path, or found it in a list of skills or commands."""
    is_skill = file.role is FileRole.SKILL
    if is_skill and posixpath.basename(file.path) != SKILL_FILE:
        return False
    path = "/".join(file.path.split("/")[-2:]) if is_skill else file.path.removeprefix("~/")
    if path in traffic.text and re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w/-])", traffic.text):
        return True
    if not (is_skill or file.front_matter):
        return False
    first_line = FRONT_MATTER.sub("", file.text).strip().partition("\n")[0]  # stands in for a description
    start = _letters(file.front_matter.get("description") or first_line)[:60]  # a list may cut it short
    for text in traffic.given.values():
        lines = text.split("\n") if _is_named(file, text) else []
        for at, line in enumerate(lines):
            if _is_named(file, line) and _letters(line) not in own_lines:
                is_bare = is_skill and line == f"- {file.name}" and "skill" in text  # in a list that is full
                if is_bare or (start and start in _letters("".join(lines[at : at + 5]))):
                    return True
    return False


def _find_run_scripts(files: Sequence[Placed], used: Iterable[str], traffic: _Traffic) -> list[str]:
    """List the scripts of skills that a tool call ran, and those of the same skill that they name."""
    skills = {file.item for file in files if file.path in used}
    scripts = [
        file for file in files if file.role is FileRole.SKILL and not file.path.endswith(PROSE_SUFFIXES)
    ]
    found = []
    for script in scripts if traffic.arguments else ():
        name = posixpath.basename(script.path)
        runs = rf"""{_RUNS}[\\"']*(?:[^\s"']*/)?{re.escape(name)}(?![\w.-])"""
        is_of_skill = script.item in skills or script.path in traffic.arguments
        if is_of_skill and name in traffic.arguments and re.search(runs, traffic.arguments):
            words = set(re.findall(r"[\w-]+", script.text)) | {name.partition(".")[0]}
            of_skill = (one.path for one in scripts if one.item == script.item)
            found += [path for path in of_skill if posixpath.basename(path).partition(".")[0] in words]
    return found


def _expose_servers(
    files: Sequence[Placed], own_lines: Counter[str], traffic: _Traffic
) -> dict[str, Exposure]:
    """Say of each MCP server whether the model was told of its tools, and whether it called one."""
    if not files:
        return {}
    # Agents replace the punctuation in a name. The longest comes first, as one may be the start of another.
    names = {re.sub(r"\W", "_", file.name): file.item for file in sorted(files, key=lambda f: -len(f.name))}
    any_name = "|".join(name.replace("_", "[-_.]") for name in names)
    prefixed = rf"(?<![\w-])mcp(?:__({any_name})(?:__|(?![\w-]))|_({any_name})(?:_|(?![\w-])))"
    lines = (line for text in traffic.given.values() for line in text.split("\n") if "mcp_" in line)
    told = "\n".join(line for line in lines if _letters(line) not in own_lines)
    scripted = re.findall(r"""\btools(?:\.|\[\\?["'])([\w-]+)""", traffic.arguments)  # in a model's program
    called = {call.name for call in traffic.calls}

    def find_servers(text: str, tools: Iterable[str]) -> set[str]:
        found = [one or other for one, other in re.findall(prefixed, "\n".join([text, *tools]))]
        if "mcp_" not in "".join([told, *traffic.tools]):  # this agent puts only the server's name first
            found += re.findall(rf"^({any_name})[-_.]\w", "\n".join(tools), re.MULTILINE)
        return {names[re.sub(r"\W", "_", name)] for name in found}

    offered, used = find_servers(told, traffic.tools), find_servers("\n".join(scripted), called)
    return {
        item: "unseen" if item not in offered else "used" if item in used else "offered"
        for item in names.values()
    }


def _to_ranges(numbers: Iterable[int]) -> tuple[tuple[int, int], ...]:
    """Return the first and the last of each run of consecutive numbers."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return tuple((run[0], run[-1]) for run in runs)
