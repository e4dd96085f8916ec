"""How a call reaches a model server: its URL, the headers that carry the key, and our own small requests.

Our own requests use urllib, since aiohttp takes 0.2 s to load and a run with nothing to do makes some.
The gateway sends an agent's calls with aiohttp, to the same URLs and with the same headers.
A `path` has no leading / or /v1/, except for `request` and `request_lines`. Header names are in lower case.
"""

import http.client
import json
import netrc
import os
import re
import string
import time
import urllib.request
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.parse import quote, urlencode, urlsplit

from panebench import __version__
from panebench.errors import RigError
from panebench.models.endpoint import Endpoint
from panebench.values import as_dict

USER_AGENT = f"panebench/{__version__}"
_MAX_BYTES = 64 * 2**20
_ANTHROPIC_VERSION = "2023-06-01"
_ANTHROPIC_HOST = "api.anthropic.com"
_GOOGLE_HOST = "generativelanguage.googleapis.com"
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_OUTSIDE_V1 = re.compile(r"(api|v1beta|v1alpha)/.*|props")
_GEMINI_CALL = re.compile(
    r"models/.+:((streamG|g)enerateContent|countTokens|embedContent|batchEmbedContents)"
)
_DEPLOYMENT_PATHS = ("chat/completions", "completions", "embeddings")  # Azure has these for each deployment
_ENTRA_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]+")


class Unreachable(RigError):
    """The model server gave no answer."""


def request(server: Endpoint, path: str, payload: object = None, timeout: float = 10) -> tuple[int, str]:
    """Send a GET, or a POST if there is a payload. Return the status, and the body with keys masked."""
    with _open(server, path, payload, timeout) as response:
        # Connecting may have used up a whole timeout, on an IPv6 address that leads nowhere.
        deadline = time.monotonic() + timeout
        body = bytearray()
        while len(body) < _MAX_BYTES and (data := _read_more(response)):
            body += data
            if time.monotonic() > deadline:
                raise TimeoutError
        return response.status, server.redact(body.decode(errors="replace"))


def request_lines(
    server: Endpoint, path: str, payload: object, timeout: float, on_line: Callable[[str], None]
) -> int:
    """Pass each line of a long response to `on_line`, and return the status. `timeout` is for each read."""
    with _open(server, path, payload, timeout) as response:
        rest = b""
        while data := _read_more(response):
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                on_line(server.redact(line.decode(errors="replace")))
        if rest:
            on_line(server.redact(rest.decode(errors="replace")))
        return response.status


def _read_more(response: http.client.HTTPResponse) -> bytes:
    """Return the next bytes of a body, or none at its end. Unlike `readline`, raise if it is cut off."""
    data = response.read1(2**16)
    if not data and response.length:
        raise ConnectionError("its response was cut off")
    return data


@contextmanager
def _open(server: Endpoint, path: str, payload: object, timeout: float) -> Iterator[http.client.HTTPResponse]:
    """Send a request and yield its response, whatever the status. Any failure raises `Unreachable`."""
    path = path.removeprefix("/v1/").removeprefix("/")
    body = None if payload is None else json.dumps(payload).encode()
    url = quote(build_url(server, path, as_dict(payload).get("model")), safe=string.punctuation)
    if query := build_query(server, {}):
        url += f"?{urlencode(query)}"
    headers = build_headers(server, path, {"content-type": "application/json"})
    # This opener has no handler for redirects, which would carry the key to another host.
    opener = urllib.request.OpenerDirector()
    if not server.is_local:
        # Like aiohttp: ignore a proxy that takes only TLS, match no_proxy by the bare host, and read .netrc.
        proxy = urllib.request.getproxies().get(urlsplit(url).scheme, "")
        if proxy and not proxy.startswith("https:") and not urllib.request.proxy_bypass(_hostname(server)):
            opener.add_handler(urllib.request.ProxyHandler())
            if not urllib.request.proxy_bypass(urlsplit(url).netloc):  # urllib also heeds host:port
                headers |= _netrc_header("proxy-authorization", proxy)
        headers = _netrc_header("authorization", url) | headers
    for handler in (urllib.request.HTTPHandler, urllib.request.HTTPSHandler, urllib.request.UnknownHandler):
        opener.add_handler(handler())
    try:
        with opener.open(urllib.request.Request(url, body, headers), timeout=timeout) as response:
            yield response
    except (http.client.HTTPException, OSError, ValueError) as error:
        cause = server.redact(describe_failure(error.reason if isinstance(error, URLError) else error))
        raise Unreachable(f"the model server at {server.base} does not answer: {cause}") from None


def _netrc_header(name: str, url: str) -> dict[str, str]:
    """Return a header with the login that the user's .netrc has for the URL's host, if it has one."""
    with suppress(OSError, ValueError, RuntimeError, netrc.NetrcParseError):
        logins = netrc.netrc(os.environ.get("NETRC") or str(Path.home() / ".netrc"))
        if login := logins.authenticators(urlsplit(url).hostname or ""):
            user, account, password = login
            return {name: "Basic " + b64encode(f"{user or account}:{password}".encode("latin1")).decode()}
    return {}


def describe_failure(error: object) -> str:
    """Say in a few words why a connection failed."""
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    return "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__


def build_url(server: Endpoint, path: str, model: object = None) -> str:
    """Return the URL of a path on this server. On Azure it can depend on the model that the request names."""
    if _OUTSIDE_V1.fullmatch(path):
        return f"{server.root}/{path}"
    at_google = _hostname(server) == _GOOGLE_HOST
    if _GEMINI_CALL.fullmatch(path) and (at_google or server.base.endswith("/v1beta/openai")):
        return f"{server.root}/v1beta/{path}"
    if at_google:
        return f"{server.root}/v1beta/openai/{path}"
    if server.api_version and (azure := re.fullmatch(r"(.*/openai)(?:/deployments/([^/]+))?", server.base)):
        named = quote(model, safe="", errors="replace") if isinstance(model, str) else ""
        deployment = path in _DEPLOYMENT_PATHS and (azure[2] or named)
        return f"{azure[1]}/deployments/{deployment}/{path}" if deployment else f"{azure[1]}/{path}"
    return f"{server.base}/{path}"


def build_query(server: Endpoint, given: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the caller's query with Azure's api-version, and without the key that Gemini's clients add."""
    ours = {"api-version": server.api_version} if server.api_version else {}
    return [*((name, value) for name, value in given.items() if name not in ("key", *ours)), *ours.items()]


def build_headers(server: Endpoint, path: str, given: Mapping[str, str]) -> dict[str, str]:
    """Return the caller's headers with the server's key in place of the caller's."""
    sent = {name: value for name, value in given.items() if name not in _KEY_HEADERS}
    # Some providers' firewalls reject Python's default user agent.
    if not (agent := sent.get("user-agent")) or agent.lower().startswith("python-urllib"):
        sent["user-agent"] = USER_AGENT
    if path.startswith("messages") or _hostname(server) == _ANTHROPIC_HOST:
        sent.setdefault("anthropic-version", _ANTHROPIC_VERSION)
    for name in _key_header_names(server, path) if server.key else ():
        sent[name] = f"Bearer {server.key}" if name == "authorization" else server.key
    return sent


def _key_header_names(server: Endpoint, path: str) -> list[str]:
    """List the headers in which this server may expect its key on this path."""
    if _GEMINI_CALL.fullmatch(path) or re.search(r"/v1(beta|alpha)/models\b", build_url(server, path)):
        return ["x-goog-api-key"]  # Google would take a Bearer for an OAuth token, and refuse it
    is_anthropic_route = path.partition("/")[0] in ("messages", "models")
    if is_anthropic_route and _hostname(server) == _ANTHROPIC_HOST:
        return ["x-api-key"]
    # Of the other servers that speak Messages, some read one header and some the other.
    also = ["x-api-key"] if is_anthropic_route else []
    if _ENTRA_TOKEN.fullmatch(server.key):
        return ["authorization", *also]
    if server.api_version:
        return ["api-key", *also]
    if _hostname(server).endswith(_AZURE_HOSTS) or server.base.endswith("/openai/v1"):
        return ["authorization", "api-key", *also]
    return ["authorization", *also]


def _hostname(server: Endpoint) -> str:
    return urlsplit(server.base).hostname or ""
