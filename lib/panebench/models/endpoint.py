"""A model server's address and key."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from panebench.errors import UsageError
from panebench.host import keys
from panebench.models import key_masking

ORACLE = "oracle"
_LOOPBACK_VARIABLE = "OPENAI_API_KEY"


@dataclass(frozen=True)
class Endpoint:
    base: str  # of the OpenAI API: ends in /v1 or its like
    key: str = field(default="", repr=False)
    api_version: str = ""  # Azure's
    key_env: str | None = None  # the variable that the user named
    is_only_server: bool = field(default=True, compare=False)  # of its run
    key_variable: str | None = field(default=None, compare=False)  # where `key` is from; none: it gets no key

    @staticmethod
    def at(
        url: str, key_env: str | None = None, is_only_server: bool = True, *, needs_key: bool = True
    ) -> "Endpoint":
        """Make the endpoint of a server that the user named. With `needs_key`, `key_env` must be set."""
        base, api_version = split_address(url)
        server = Endpoint(base, "", api_version, key_env, is_only_server)
        if not (variable := key_env or server._default_key_variable()):
            return server
        key = keys.read(variable, required=needs_key and bool(key_env))
        return replace(server, key=key, key_variable=variable)

    def _default_key_variable(self) -> str | None:
        """Return the variable whose key this server gets if the user names none."""
        if usual := keys.provider_variables(self.host):
            return next((name for name in usual if os.environ.get(name, "").strip()), usual[0])
        return _LOOPBACK_VARIABLE if self.is_local and self.is_only_server else None

    def __reduce__(self) -> tuple[object, tuple[str, str | None, bool]]:
        """Pickle the endpoint without its key. A worker that unpickles it reads its own."""
        return Endpoint.at, (self.address, self.key_env, self.is_only_server)

    @property
    def address(self) -> str:
        """The URL that identifies the server, in the form that `at` takes."""
        return f"{self.base}?api-version={self.api_version}" if self.api_version else self.base

    @property
    def host(self) -> str:
        return (urlsplit(self.base).hostname or "").removesuffix(".")

    @property
    def key_advice(self) -> str:
        """The advice for a user whose server answers 401 or 403."""
        naming = 'name the variable that holds its key: --url URL --key-env NAME, or "key_env" in a side.'
        if not (variable := self.key_variable):
            return f"We sent it no key. To send one, {naming}"
        if not self.key:
            return f"We sent it no key, since {variable} is not set. Type export {variable}=KEY, or {naming}"
        return f"We sent it the key in {variable}. Check that key, or {naming}"

    @property
    def secrets(self) -> list[str]:
        """The keys to mask in what the server says: all that we know, with its own."""
        known = list(keys.secrets())
        return known if self.key in known or not keys.is_secret(self.key) else [*known, self.key]

    @property
    def root(self) -> str:
        """The base URL without /v1, under which the server has its other APIs."""
        return re.sub(r"(?<!/)/(v1|v1beta(/openai)?)$", "", self.base)

    @property
    def is_local(self) -> bool:
        """Whether the address means the caller's own machine, so that a proxy would reach another."""
        return is_own_machine(self.host)

    def redact(self, text: str) -> str:
        return key_masking.mask(text, self.secrets)


def is_own_machine(host: str) -> bool:
    """Return whether a host's name or address means the machine of whoever connects to it."""
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def choose_key_env(layers: Sequence[tuple[str | None, str | None]], server: str | None = None) -> str | None:
    """Choose the key's variable for the first url in layers of (url, key_env), each overriding the next.

    A variable is for the url of its own layer, or else of the nearest below, or else for `server`.
    No other server inherits it. With none of those, it is for any.
    """
    url = next((url for url, _ in layers if url), "")
    variable = None
    for own_url, key_env in reversed(layers):
        server = own_url or server
        if key_env and (not server or _is_same_server(server, url)):
            variable = key_env
    return variable


def _is_same_server(one: str, other: str) -> bool:
    try:
        return one == other or split_address(one) == split_address(other)
    except UsageError:  # an address that is overridden need not be valid
        return False


def split_address(url: str) -> tuple[str, str]:
    """Split an address, with or without /v1, into its base URL and api-version. Raises `UsageError`."""
    if re.search(r",https?://", url):
        raise UsageError("--url takes one address. For several servers, name them in a file for --sides.")
    if "://" not in url:  # a provider's key must not go out in the clear
        is_provider = keys.provider_variables(re.split(r"\.?(?:[:/?]|$)", url.lower())[0])
        url = f"https://{url}" if is_provider else f"http://{url}"
    try:
        parts = urlsplit(url)
        query = re.fullmatch(r"(?:api-version=([\w.-]+))?", parts.query)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid, query = False, None
    if not valid or not query or parts.username or re.search(r"\s", url):
        raise UsageError(
            "--url takes an address such as http://localhost:8080, with no query but ?api-version=. "
            f"A key goes in a variable, such as {_LOOPBACK_VARIABLE}, which --key-env can name."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    if query[1]:
        path = path.removesuffix("/responses") or "/openai"
    elif not re.search(r"/v\d", path):
        path += "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}", query[1] or ""
