"""The variables that send a program's calls through a proxy, and the hosts that bypass it."""

from collections.abc import Mapping

_SCHEMES = ("http", "https", "ftp", "all")
VARIABLES = tuple(name for each in _SCHEMES for name in (f"{each}_proxy", f"{each.upper()}_PROXY"))
EXCEPTIONS = ("no_proxy", "NO_PROXY")
SETTINGS = (*VARIABLES, *EXCEPTIONS)


def no_proxy_variables(host: str, *environments: Mapping[str, str]) -> dict[str, str]:
    """Return both spellings of no_proxy, holding `host` and every entry that the environments have.

    Clients differ in which spelling they prefer, so the two get the same list.
    """
    lists = [env.get(name, "").strip() for env in environments for name in EXCEPTIONS]
    entries = (entry.strip() for text in (host, *lists) for entry in text.split(","))
    # curl and urllib take a star for every host only if it stands alone.
    value = "*" if "*" in lists else ",".join(dict.fromkeys(filter(None, entries)))
    return dict.fromkeys(EXCEPTIONS, value)
