"""Lets pip keep the wheels that it downloads from a mirror that says nothing of caching.

During a project's `install`, each Python loads this as `sitecustomize`. A wheel never changes under its name.
"""

import http.client
import importlib
import os
import sys
from contextlib import suppress
from email.utils import formatdate
from typing import Any

_putrequest, _getresponse = http.client.HTTPConnection.putrequest, http.client.HTTPConnection.getresponse


def putrequest(self: Any, method: str, url: str, *arguments: Any, **options: Any) -> None:
    """Start a request, and note whether it asks for a wheel."""
    self.asks_for_wheel = url.endswith((".whl", ".whl.metadata"))
    _putrequest(self, method, url, *arguments, **options)


def getresponse(self: Any) -> http.client.HTTPResponse:
    """Return the response. A wheel's may be kept for a year, unless the server says otherwise."""
    response = _getresponse(self)
    if getattr(self, "asks_for_wheel", False) and response.status == 200:
        for name, value in (("Cache-Control", "max-age=31536000"), ("Date", formatdate(usegmt=True))):
            if name not in response.headers:
                response.headers[name] = value
    return response


for _function in (putrequest, getresponse):
    setattr(http.client.HTTPConnection, _function.__name__, _function)

# Load the image's own module of this name too, if it has one.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_this = sys.modules.pop("sitecustomize")
with suppress(ImportError):
    importlib.import_module("sitecustomize")
sys.modules.setdefault("sitecustomize", _this)
