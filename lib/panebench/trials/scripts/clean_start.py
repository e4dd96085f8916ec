"""The first code that a Python of a clean check runs. Any Python can parse it, from 2.7 on.

It is on PYTHONPATH under two names. As `encodings`, it is imported before `site` runs the .pth files of the
installed packages, and holds those back. As `sitecustomize`, it hands over to clean_python.py.
"""
# mypy: ignore-errors

import os
import sys

HERE = os.path.dirname(__file__)
IS_GUARDED = sys.version_info >= (3, 7)


def hold_back_pth_files():
    """Hide .pth files from `site`, and note their folders for clean_python.py, which undoes this."""
    listdir = os.listdir

    def without_pth_files(folder):
        without_pth_files.folders.append(folder)
        return [name for name in listdir(folder) if not name.endswith(".pth")]

    without_pth_files.folders, without_pth_files.listdir = [], listdir
    os.listdir = without_pth_files


def import_real(name):
    """Import the standard module whose name this file has taken."""
    path = sys.path[:]
    sys.path[:] = [folder for folder in path if folder != HERE]
    ours = sys.modules.pop(name)  # Python 2 clears the globals of a module that nothing holds
    try:
        __import__(name)
    finally:
        sys.modules.setdefault(name, ours)
        sys.path[:] = path


def start_unguarded():
    """Give a Python that is too old for clean_python.py the paths and settings that it would have had."""
    site = sys.modules["site"]
    if os.environ.get("PYTHONNOUSERSITE") == "panebench" and not hasattr(sys, "real_prefix"):
        sys.path.append(site.getusersitepackages())
    options = os.environ.get("PYTEST_ADDOPTS", "")
    os.environ["PYTEST_ADDOPTS"] = options.replace("--noconftest ", "").replace(
        "-c /dev/null --rootdir=. ", ""
    )
    later = os.environ.get("PANEBENCH_PYTHONPATH", "")
    sys.path[:0] = [os.path.abspath(path) for path in later.split(":") if path]


if __name__ == "encodings":
    import_real("encodings")
    if IS_GUARDED and not sys.flags.no_site:
        hold_back_pth_files()
elif IS_GUARDED:
    __import__("panebench_clean")
else:
    start_unguarded()
