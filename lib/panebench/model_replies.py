"""Reads what a model server sends back: the reasoning inside a reply, and the meaning of a refusal. Pure.

The built-in agent shares this with the gateway and the reports, so a change here reruns that agent's trials.
"""

import re

_TAG = re.compile(r"<(/?)(?:think|thinking|thought)>", re.IGNORECASE)
_CODE = re.compile(r"```[\w+-]*[ \t]*\n(?:(?!```).)*```(?!\w)|(?<!`)`</?\w+>`(?!`)", re.DOTALL)
_NO_TOOLS = re.compile(
    r"(?:not|n't) support\w* (?:tool|function)|tool\w*[^.]{0,40}(?:not supported|unsupported|requires --)"
    r"|unsupported param\w*: tools|no endpoints found that support tool",
    re.IGNORECASE,
)
_CONTEXT_LIMIT = re.compile(
    r"context[ _](?:length|size|window)|too many tokens|prompt is too long|maximum number of tokens",
    re.IGNORECASE,
)
# Groq has a code for it. Ollama and llama.cpp have only words, with a 500 or inside a stream.
_UNPARSED_CODE = re.compile(r'"code"\s*:\s*"(?:tool_use|output_parse)_failed"')
# What comes before the server's own words, which may go on to quote the model's.
ERROR_MESSAGE = r'"(?:error|message)"\s*:\s*"'
_UNPARSED = re.compile(
    r"XML syntax error|pars\w+\W+(?:\w+\W+){0,3}(?:tool|function)[ _-]?calls?"
    r"|(?:tool|function)[ _-]?call pars(?:e|ing) (?:fail|error)|token repeat limit"
    # llama.cpp
    r"|failed to parse input|model produced output that does not match the expected"
    # Ollama's parsers, of which each family of models has its own
    rf"|{ERROR_MESSAGE}(?:failed to parse (?:XML|JSON):|expected element type|empty function name"
    r"|mismatched arg_key|tool '[^']*' not found|(?:incomplete|empty) \w+ tool call"
    r"|(?:\w+ )?Glimmer (?:function|call|recipient)|llama-server returned invalid tool call)",
    re.IGNORECASE,
)
_NEEDS_RESPONSES = re.compile(r"v1/responses|responses (?:api|endpoint)", re.IGNORECASE)


def without_reasoning(text: str) -> str:
    """Return a model's text without what it wrote inside <think> tags.

    A reply that was cut off has no closing tag. One whose chat template opened the tag has only that.
    """
    code = [found.span() for found in _CODE.finditer(text)]
    answer, start, inside = "", 0, False
    for tag in _TAG.finditer(text):
        if _is_quoted(tag, code):
            continue
        if not inside:
            answer = "" if tag[1] else answer + text[start : tag.start()]
        start, inside = tag.end(), not tag[1]
    return answer if inside else answer + text[start:]


def _is_quoted(tag: re.Match[str], code: list[tuple[int, int]]) -> bool:
    """Return whether a tag is just part of some code, as in `grep '<think>' log`."""
    start, end = tag.span()
    # A tag at either end of a line is real, since the reasoning may have left a code fence open.
    within_line = "\n" not in tag.string[start - 1 : end + 1]
    return within_line and any(first < start < last for first, last in code)


def refuses_tools(body: str) -> bool:
    """Return whether an error says that the server or the model has no tool calling."""
    return bool(_NO_TOOLS.search(body) and not _NEEDS_RESPONSES.search(body))


def names_the_context(body: str) -> bool:
    """Return whether an error says that the request is too long for the model's context."""
    return bool(_CONTEXT_LIMIT.search(body))


def is_unparsed_call(status: int, body: str) -> bool:
    """Return whether an error says that the server could not parse the model's tool call."""
    # With a 400 the same words can be about a call in the request, so there only the code counts.
    return bool(_UNPARSED_CODE.search(body) or (status in (200, 500) and _UNPARSED.search(body)))


def is_own_mistake(status: int, body: str) -> bool:
    """Return whether a healthy server rejected the request itself. Some say so with a 500."""
    return (
        status in (400, 413, 422)
        or refuses_tools(body)
        or (status == 500 and names_the_context(body))
        or is_unparsed_call(status, body)
    )
