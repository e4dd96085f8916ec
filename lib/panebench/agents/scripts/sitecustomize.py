"""Makes a Python import a git revision's modules where an editable install leads to the working tree's.

A revision's agent has this file's folder on PYTHONPATH, so each Python that it starts runs this first. It
must suit Python 3.7. The file "paths" beside it holds, with NULs between them: the working tree's top, the
checkout's root, and the paths of the working tree's own modules and of their folders.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import List  # noqa: UP035

_HERE = os.path.dirname(__file__)
with open(os.path.join(_HERE, "paths"), "rb") as _file:
    _TOP, _ROOT, *_OWN = os.fsdecode(_file.read()).split("\0")


def _path_in_revision(path: str) -> str | None:
    """Return the checkout's path for one of the working tree's. A library in its .venv has none."""
    end = os.path.realpath(path)
    if not f"{end}/".startswith(f"{_TOP}/") or end.startswith(f"{_ROOT}/"):
        return None
    return _ROOT + end if os.path.exists(_ROOT + end) or end in _OWN else None


class _NamespacePath(List[str]):  # noqa: UP006
    """The folders of a package with no __init__.py. importlib.resources looks for this name in its repr."""

    def __repr__(self) -> str:
        return f"_NamespacePath({list(self)!r})"


class _Redirect:
    """An import finder that swaps each module of the working tree for the revision's."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        finders = [each for each in sys.meta_path if each is not cls and hasattr(each, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if not spec:
            return None
        mirror = _path_in_revision(spec.origin) if spec.has_location and spec.origin else None
        if mirror and os.path.exists(mirror):
            return spec_from_file_location(name, mirror)
        folders = list(spec.submodule_search_locations or ())
        if mirror or (not spec.has_location and any(map(_path_in_revision, folders))):
            return _package_spec(name, folders)
        return spec


def _package_spec(name: str, folders: list[str]) -> ModuleSpec | None:
    """Return the revision's package for these folders. Either tree may lack its __init__.py."""
    kept = _NamespacePath()
    for folder in folders:
        mirror = _path_in_revision(folder)
        if mirror and os.path.exists(f"{mirror}/__init__.py"):
            return spec_from_file_location(name, f"{mirror}/__init__.py")
        if (not mirror or os.path.isdir(mirror)) and (mirror or folder) not in kept:
            kept.append(mirror or folder)
    if not any(map(os.path.isdir, kept)):
        raise ModuleNotFoundError(f"No module named {name!r} at this git revision", name=name)
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = kept
    return spec


def _run_shadowed_sitecustomize() -> None:
    """Run the sitecustomize module that Python would have found without this one."""
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != _HERE])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


# The working tree's folder stays behind its mirror, since it may hold the package's metadata.
sys.path[:] = [each for entry in sys.path for each in (_path_in_revision(entry), entry) if each]
_run_shadowed_sitecustomize()
sys.meta_path.insert(0, _Redirect)
