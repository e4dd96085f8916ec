"""Reads an agent's HTTP request: its route, and its body in any encoding that we know.

For a task without the network, it also removes the tools with which a provider searches or fetches for the
model. Those run on the provider's machines, so a container with no network does not stop them.
"""

import re
from typing import Any

from aiohttp import web

from panebench.gateway.apis import find_api
from panebench.gateway.apis.api import Json, RequestSummary, omit_keys
from panebench.gateway.call import Request, Route
from panebench.text import one_line
from panebench.values import parse_json

_EMBEDDING = re.compile(r"embeddings|api/embed(dings)?|(v1beta/)?models/[\w.-]+:(e|batchE)mbedContents?")
_LOOKUP = {
    "POST": re.compile(
        r"messages/count_tokens|responses/input_tokens|api/show"
        r"|(v1beta/)?models/\w[\w.:-]*(/\w[\w.:-]*)*:countTokens"
    ),
    "GET": re.compile(r"(v1beta/)?models(/\w[\w.:-]*)*|api/(tags|version)"),
}
# Health checks and telemetry. Agents send these at any time, and need no answer.
_HEALTH_CHECK = {
    "GET": re.compile(r"|v1|healthz?|api/hello"),
    "POST": re.compile(r"api/event_logging/.*"),
}
_ENCODINGS = ("identity", "gzip", "deflate", "br", "zstd")  # aiohttp decodes these
_API_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_PASSED_HEADERS = ("content-type", "accept", "user-agent", *_API_HEADERS)
# The `type` of a web tool in Messages, Responses and Chat. Most have a date or "preview" after the name.
_WEB_TOOL_TYPE = re.compile(r"(web_search|web_fetch|x_search|browser_search|mcp)(_\w+)?")
# Gemini names a tool by its key, in either spelling.
_GEMINI_WEB_TOOL = re.compile(
    r"google_?(search(_?retrieval)?|maps)|url_?context|enterprise_?web_?search", re.IGNORECASE
)
_WEB_OPTIONS = ("web_search_options", "mcp_servers", "search_parameters", "enable_search")


class Refused(Exception):
    """The gateway does not forward this request. The text says why, and what to do."""

    def __init__(self, status: int, reason: str, *, is_harmless: bool = False) -> None:
        super().__init__(reason)
        self.status, self.is_harmless = status, is_harmless


def find_route(incoming: web.BaseRequest, prefix: str) -> tuple[Route, str]:
    """Return the request's route, and its path without `prefix` and /v1/. Raises `Refused`."""
    method = incoming.method
    target = incoming.path.removeprefix(prefix)
    path = re.sub(r"^(/+v1)*/+", "", target)
    shown = one_line(f"{method} {target}", 200)
    if "websocket" in incoming.headers.get("upgrade", "").lower():
        # Some clients fall back to HTTP at once on this status, and retry on any other.
        raise Refused(426, f"{shown} opens a WebSocket. Set the agent to use plain HTTP, in its profile.")
    if not incoming.path.startswith(prefix):
        reason = f"{shown} lacks the path of {{{{url}}}}. Have the agent's profile pass the whole address on."
        raise Refused(404, reason, is_harmless=method != "POST")  # anyone on this machine can reach the port
    if method == "POST" and (find_api(path) or path == "completions"):
        return Route.GENERATION, path
    if method == "POST" and _EMBEDDING.fullmatch(path):
        return Route.EMBEDDING, path
    if method in _LOOKUP and _LOOKUP[method].fullmatch(path):
        return Route.LOOKUP, path
    is_health_check = method in _HEALTH_CHECK and _HEALTH_CHECK[method].fullmatch(path)
    raise Refused(
        404,
        f"{shown} is not a route that we serve. Set the agent to POST its model calls to /chat/completions, "
        "/responses, /messages, Gemini's /v1beta/models/MODEL:generateContent or Ollama's /api/chat.",
        is_harmless=method in ("HEAD", "OPTIONS") or bool(is_health_check),
    )


async def read_request(incoming: web.BaseRequest, route: Route, path: str) -> Request:
    """Return the request with its body decoded. Raises `Refused`."""
    shown = one_line(f"{incoming.method} /{path}", 200)
    encoding = ", ".join(incoming.headers.getall("content-encoding", ())) or "identity"
    undecodable = (
        f'we cannot decode the body of {shown}, whose Content-Encoding is "{one_line(encoding, 50)}". '
        "Set the agent to send gzip, deflate, br, zstd or no compression."
    )
    if encoding.lower() not in _ENCODINGS:
        raise Refused(415, undecodable)
    try:
        body = await incoming.read()
    except web.RequestPayloadError:
        raise Refused(400, undecodable) from None
    except web.HTTPRequestEntityTooLarge:
        limit = incoming.client_max_size >> 20
        raise Refused(413, f"the body of {shown} is over {limit} MiB. Have the agent send less.") from None
    data = parse_json(body.decode("utf-8-sig", errors="replace"))  # as servers written in Go read it
    if not isinstance(data, dict):
        if incoming.method == "POST":
            raise Refused(400, f"the body of {shown} is not a JSON object. Set the agent to send plain JSON.")
        data = {}
    api = find_api(path) if route is Route.GENERATION else None
    summary = api.summarize(path, data) if api else RequestSummary()
    if route is Route.GENERATION and not api and "model" in data:
        summary = RequestSummary(model=str(data["model"]))
    headers = {name: incoming.headers[name] for name in _PASSED_HEADERS if name in incoming.headers}
    return Request(route, incoming.method, path, dict(incoming.query), headers, body, api, data, summary)


def without_web_tools(request: Json) -> Json:
    """Return the request without the tools and options that make the provider search or fetch."""
    cleaned = omit_keys(request, *_WEB_OPTIONS)
    tools = request.get("tools")
    if not isinstance(tools, list) or all(_strip_web_access(tool) == tool for tool in tools):
        return cleaned
    kept = [rest for tool in tools if (rest := _strip_web_access(tool))]
    removed = [tool.get("name") for tool in tools if _has_web_type(tool) and "name" in tool]
    choice = request.get("tool_choice")
    # A server refuses a choice of a tool that is not on offer.
    if not kept or _has_web_type(choice) or (isinstance(choice, dict) and choice.get("name") in removed):
        cleaned.pop("tool_choice", None)
    del cleaned["tools"]
    return cleaned | {"tools": kept} if kept else cleaned


def _has_web_type(tool: Any) -> bool:
    """Return whether a tool's `type` is that of a provider's search, fetch or MCP tool."""
    return isinstance(tool, dict) and bool(_WEB_TOOL_TYPE.fullmatch(str(tool.get("type"))))


def _strip_web_access(tool: Any) -> Any:
    """Return what is left of one entry of `tools`. One of Gemini's may hold the agent's functions too."""
    if _has_web_type(tool):
        return None
    if isinstance(tool, dict):
        return {name: value for name, value in tool.items() if not _GEMINI_WEB_TOOL.fullmatch(name)}
    return tool
