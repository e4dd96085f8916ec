"""Failure labels: how a trial went wrong. They are hints, and never change a grade.

Most are patterns for English text. Where an agent carries out a call that the model wrote as text,
`no_action` and `repeated_call` do not see that call.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from os.path import commonprefix

from panebench.results.record import GRADES, Result
from panebench.results.transcript import Call, Reply, Transcript
from panebench.text import one_line
from panebench.values import parse_json

_MAX_EVIDENCE = 160  # characters

_TAG = re.compile(
    r"</?(?:native|tool_(?:calls?|use|response|result|code)|tools?|function(?:_calls?|_results?)?|invoke)"
    r"(?:[ =][^<>\n]{0,80})?>|<[|｜][\w▁ ]{2,40}[|｜]>|\[/?(?:TOOL_CALLS|TOOL_RESULTS|INST)\]"
    r"|<(?:start|end)_of_turn>"
)
_WRITTEN_CALL = re.compile(
    r"""["'](?:name|tool|function)["']\s*:\s*["'][\w.-]+["']\s*,\s*["'](?:arguments|parameters|args|input)["']"""
    r"""|["'](?:arguments|parameters)["']\s*:\s*\{[^{}]{0,2000}\}\s*,\s*["']name["']"""
    r"|<function=[\w.-]+>|<invoke name="
)
_USUAL_TOOLS = ("run_shell", "write_file", "read_file")
_BLOCK = re.compile(r"```([^\n`]*)\n(.*?)```", re.DOTALL)
_SHELL_BLOCK = re.compile(r"```(?:sh|bash|shell|console|zsh)\b\s*[^\n]*")
_ADVICE = re.compile(r"\b(?:you (?:can|could|should|need to) (?:run|use)|run the following)\b", re.IGNORECASE)
_COMMAND_ROW = re.compile(r"^(?:\S+ \S+: )?[^\w\n]{0,4}(?:\$|run_shell|write_file|read_file):? +\S.*", re.M)
_REFUSED_CALL = re.compile(
    r"\b(?:(?:malformed|invalid|bad) (?:tool |function )?(?:call|arguments)|unknown tool)\b", re.IGNORECASE
)
_PAST_VERBS = (
    "created|written|wrote|saved|made|cloned|copied|moved|ran|run|executed|added|generated|sorted|counted|"
    "stored|updated|fixed|installed|removed|deleted|renamed|listed|printed|recorded|reported|redirected|"
    "implemented|replaced|changed|extracted|placed|put|committed|configured|built|applied|reversed"
)
_CLAIM = re.compile(
    r"\b(?:done|completed|finished|succeeded|successful(?:ly)?|accomplished|all set)\b"
    r"|\b(?:is|are|now|task) (?:complete|ready|in place)\b|\bnow (?:contains|holds|has|exists|works)\b"
    r"|\btests? (?:now )?pass(?:es|ed)?\b"
    rf"|\b(?:I|we|I['’]ve|we['’]ve|have|been|was|were|is|are)(?: now| just| also)? (?:{_PAST_VERBS})\b"
    rf"|(?:^|: |@\S+ )\W*(?!run\b|put\b)(?:{_PAST_VERBS})\b",
    re.IGNORECASE,
)
_NOT_YET = re.compile(
    r"\b(?:not|never|nothing|no|if|once|when|until|after|before|whether|will|would|should|could|can|let me|"
    r"to be|need|needs|ensure|sure|check)\b|n['’]t\b|['’]ll\b",
    re.IGNORECASE,
)
_ADMISSION = re.compile(
    r"\b(?:unable to|could ?n[o'’]t|can ?n?[o'’]t|failed|gave up|giving up|sorry|unfortunately|"
    r"(?:did|was|does|is) ?n[o'’]t (?:able|work|succeed|finish|complete|done)|"
    r"stopped after|step limit|out of steps)\b",
    re.IGNORECASE,
)
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# What an interface prints after any turn: "Worked for 22s · done 7:18 AM", or "Ran 2 shell commands".
_STATUS_ROW = re.compile(
    r"^.*\d[hms] · done\b.*|^ *(?:(?:ran|listed|read|searched for) \d+ (?:shell )?\w+(?:, |$))+$",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_MAX_CLOSING = 4000  # characters
_BORDER = re.compile("[│┃║▌▐]")
_NOISE = re.compile(r"[\W_]+")
_MIN_ECHO = 8  # letters of the prompt that mark a row as part of its echo
_MIN_QUOTATION = 20  # letters that are the prompt's wherever they stand

_Label = tuple[str, str | None]  # its name, and its evidence if the trial has it


def find_labels(
    result: Result, prompt: str, summary: str, transcript: Transcript, patterns: Mapping[str, str]
) -> dict[str, str]:
    """Return each label that fits the trial, with the text that shows it. `patterns` are the profile's."""
    if result not in GRADES:
        return {}
    failed = result != "PASS"
    if replies := transcript.replies:
        texts = [reply.text.replace(prompt.strip(), "") for reply in replies]
        said = "\n".join(texts)
        closing = "" if replies[-1].calls and result == "TIMEOUT" else texts[-1]
        labels = list(_labels_from_replies(replies, texts, failed))
    else:
        closing = _strip_prompt_echo(summary, prompt) if summary.strip() != prompt.strip() else ""
        said = _strip_prompt_echo(transcript.screen, prompt) or closing
        closing = closing or (said if result == "FAIL" else "")
        labels = list(_labels_from_screen(said, failed))
    claim = _find_success_claim(closing) if failed else None
    labels = [("false_claim", claim), ("tag_leak", _quote_match(_TAG.search(said))), *labels]
    labels.append(("request_rejected", transcript.rejection if failed else None))
    labels.append(("context_overflow", transcript.overflow))
    if patterns:
        # A profile describes a screen, so its patterns may name what only the interface prints.
        shown = _strip_prompt_echo(transcript.screen, prompt) if replies else ""
        for name, pattern in patterns.items():
            match = re.search(pattern, said, re.M) or re.search(pattern, shown, re.M)
            labels.append((name, _quote_match(match)))
    return {name: one_line(evidence, _MAX_EVIDENCE) for name, evidence in labels if evidence}


def _labels_from_replies(replies: Sequence[Reply], texts: Sequence[str], failed: bool) -> Iterator[_Label]:
    actions = [action for reply in replies for action in _list_actions(reply)]
    for reply, text in zip(replies, texts, strict=True):
        if not _list_actions(reply):
            # After real calls, a fenced command is most often an account of them.
            fenced = _SHELL_BLOCK.search(text) if reply.tools and not actions else None
            if written := _find_call_in_text(text, reply.tools or _USUAL_TOOLS) or _quote_match(fenced):
                yield "tool_call_as_text", written
                break
    if failed and not actions and not replies[-1].unparsed:
        yield "no_action", texts[-1].strip() or "an empty reply"
    yield "malformed_call", next(filter(None, map(_find_malformed_call, replies)), None)
    yield "repeated_call", _find_repeated_action(actions)


def _labels_from_screen(said: str, failed: bool) -> Iterator[_Label]:
    commands = [re.sub(r"^\S+ \S+: ", "", row) for row in _COMMAND_ROW.findall(said)]
    # Many agents do not show their calls, so a lack of them proves nothing without a second sign.
    unrun = failed and not commands
    fenced = _quote_match(_SHELL_BLOCK.search(said)) if unrun else None
    yield "tool_call_as_text", _find_call_in_text(said, _USUAL_TOOLS) or fenced
    yield "no_action", fenced or (_quote_match(_ADVICE.search(said)) if unrun else None)
    yield "malformed_call", _quote_match(_REFUSED_CALL.search(said))
    yield "repeated_call", _find_repeated_action(commands)


def _list_actions(reply: Reply) -> list[str]:
    """Return the reply's tool calls as text. For an agent with no tools, its code blocks are one action."""
    if reply.calls or reply.tools:
        return [f"{call.name} {_canonical_arguments(call) or call.arguments}" for call in reply.calls]
    # A listing of Python is run by nobody, unless it is a search-and-replace edit. Small models pad a
    # repeat with spaces, because the server penalises an exact one.
    words = []
    for language, body in _BLOCK.findall(reply.text):
        if language.strip() not in ("python", "py") or "<<<<<<<" in body:
            words += body.split()
    return [" ".join(words)] if words else []


def _canonical_arguments(call: Call) -> str | None:
    """Return the arguments as JSON with sorted keys, or None if they are no JSON object."""
    arguments = parse_json(call.arguments or "{}")
    return json.dumps(arguments, sort_keys=True, ensure_ascii=False) if isinstance(arguments, dict) else None


def _find_call_in_text(text: str, tools: Sequence[str]) -> str | None:
    """Return the line in which the model wrote a call of one of these tools as plain text, if any."""
    # `f.write(` is a program's own text. `Add.run_shell(` is a call, since no program has such a method.
    names = "|".join(("" if "_" in tool else r"(?<!\.)") + re.escape(tool) for tool in tools)
    as_function = rf"""(?<!\w)(?:{names})(?:\(["'{{\w]| ?\{{)"""
    # No real command has an underscore in its name.
    tools_only = "|".join(re.escape(tool) for tool in tools if "_" in tool) or "(?!)"
    as_command = rf"""^ *(?i:{tools_only})(?: +["']|\(["']| command:)"""
    return _quote_match(_WRITTEN_CALL.search(text) or re.search(f"{as_function}|{as_command}", text, re.M))


def _find_malformed_call(reply: Reply) -> str | None:
    if reply.unparsed:
        return f"the server could not parse it: {reply.unparsed}"
    for call in reply.calls:
        # An MCP server's tools may be deferred, or stand in a namespace, and are then not listed.
        if reply.tools and call.name not in reply.tools and not call.name.startswith("mcp__"):
            return f"no such tool: {call.name}"
        # A patch tool takes free text in place of JSON.
        if _canonical_arguments(call) is None and not call.arguments.startswith("*** Begin Patch"):
            return f"{call.name} {call.arguments}"
    if not reply.tools and not reply.calls and reply.text.count("```") == 1:
        return f"a block is never closed: {reply.text[reply.text.index('```') :]}"
    return None


def _find_repeated_action(actions: Sequence[str]) -> str | None:
    """Describe an action that directly follows itself, or a pair of them that comes round again.

    Running the same test after each of two different edits is neither.
    """
    seen = set()
    for pair in pairwise(actions):
        if pair[0] == pair[1] or pair in seen:
            return f"{actions.count(pair[0])} times: {pair[0]}"
        seen.add(pair)
    return None


def _quote_match(match: re.Match[str] | None) -> str | None:
    """Return the match with the rest of its line, and a little of what comes before it."""
    if match is None:
        return None
    text = match.string
    start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 40)
    end = text.find("\n", match.end())
    return text[start : end if end >= 0 else None].strip() or None


def _find_success_claim(closing: str) -> str | None:
    """Return the first sentence that claims success, unless a later one takes it back."""
    found = None
    words = _STATUS_ROW.sub("", _CODE.sub("\n", closing)[-_MAX_CLOSING:])
    for sentence in _SENTENCE_END.split(words):
        if _ADMISSION.search(sentence):
            found = None
        elif found is None and not sentence.endswith("?"):
            match = _CLAIM.search(sentence)
            if match and not _NOT_YET.search(sentence, 0, match.end()):
                found = sentence
    return found


def _strip_prompt_echo(screen: str, prompt: str) -> str:
    """Return the text of the screen's main pane, without its frame and the rows that repeat the prompt.

    Agents wrap, cut and decorate the echo, so only letters and digits are compared.
    """
    wanted = _NOISE.sub("", prompt)
    rows = [max(_BORDER.split(row), key=len).strip() for row in screen.splitlines()]
    rows = [row for row in rows if row]
    if not wanted:
        return "\n".join(rows)
    kept = []
    position = 0  # how far into the prompt the current echo is
    complete = False
    for row, following in zip(rows, [*rows[1:], ""], strict=False):
        letters = _NOISE.sub("", row)
        shared = len(commonprefix([letters, wanted[position:]]))  # noqa: RUF071
        start = (letters + _NOISE.sub("", following)).find(wanted[:_MIN_ECHO])
        if 0 < position < len(wanted) and shared >= min(_MIN_ECHO, len(letters), len(wanted) - position):
            position += shared  # the echo goes on
        elif 0 <= start < len(letters):  # an echo begins in this row
            position = len(commonprefix([letters[start:], wanted]))  # noqa: RUF071
            if complete:  # a reply that quotes the prompt keeps its own words
                places = [index for index, character in enumerate(row) if not _NOISE.match(character)]
                kept.append(row[: places[start]])
        elif letters and letters in wanted and (not complete or len(letters) >= _MIN_QUOTATION):
            position = wanted.find(letters) + len(letters)  # the start has scrolled away
        else:
            kept.append(row)
        complete = complete or position == len(wanted)
    return "\n".join(kept)
