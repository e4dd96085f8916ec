"""Patches each Python that a clean check starts, so that it runs the agent's work but none of its hooks.

A hook is code that Python or pytest loads unasked: a .pth file, sitecustomize, conftest.py, pytest's settings
and plug-ins, a stale .pyc, or a module that shadows another. Those from before the prompt are still loaded.
"""

from __future__ import annotations

import binascii
import builtins
import marshal
import opcode
import os
import site
import sys
import time
import zlib
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader

TYPE_CHECKING = False  # every Python of a check loads this file, and typing is slow to import
if TYPE_CHECKING:
    from typing import Any

open = builtins.open  # which is swapped while pytest reads its settings
HERE = os.path.dirname(__file__)
FOLDER = os.path.dirname(HERE)
STANDARD = os.path.dirname(os.__file__)
IS_ISOLATED = sys.prefix != sys.base_prefix and sys.base_prefix not in site.PREFIXES  # a virtual environment
IS_HELD_BACK = os.environ.get("PYTHONNOUSERSITE") == "panebench" and not IS_ISOLATED
HAS_USER_SITE = IS_HELD_BACK or site.ENABLE_USER_SITE
USER_SITE = site.getusersitepackages() if HAS_USER_SITE else os.devnull
INSTALLED = [path for path in sys.path if f"{path}/".startswith(f"{STANDARD}/") or path.endswith("-packages")]
INSTALLED = [path for path in INSTALLED if path != USER_SITE]
RECORDED: dict[str, set[str]] = {}
RESERVED = {*getattr(sys, "stdlib_module_names", ()), "pytest", "_pytest", "pluggy"}
NO_CONFTEST, NO_INI = "--noconftest ", "-c /dev/null --rootdir=. "  # as clean_check.sh has them
SETTINGS = ("conftest.py", "pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
NOTED = f"{FOLDER}/noted"


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_baseline() -> tuple[float, list[str], dict[str, bytes]]:
    """Return the time of the prompt, the task's own shadowing modules, and its settings files by path."""
    if b"baseline" in LINES:
        return marshal.loads(zlib.decompress(binascii.a2b_base64(LINES[b"baseline"])))  # type: ignore[no-any-return]
    if b"uptime" not in LINES:
        return 0.0, [], {}
    elapsed = float(read("/proc/uptime").split()[0]) - float(LINES[b"uptime"])
    return time.time() - elapsed + 0.01, [], {}


LINES = dict(line.partition(b" ")[::2] for line in read(f"{FOLDER}/baseline").splitlines())
PROMPTED, OWN_SHADOWS, OWN_SETTINGS = read_baseline()
HIDDEN = [os.path.realpath(os.fsdecode(line)) for line in read(f"{FOLDER}/hidden").splitlines()]


def is_hidden(path: str) -> bool:
    """Return whether the path is among verify_files, which are the task's though newer than the prompt."""
    return any(f"{os.path.realpath(path)}/".startswith(f"{top}/") for top in HIDDEN)


def installed_names(folder: str) -> set[str]:
    """Return the names that an installer such as pip has put in a folder of packages."""
    if folder not in RECORDED:
        records = [f"{folder}/{name}/RECORD" for name in os.listdir(folder) if name.endswith(".dist-info")]
        lines = (line for path in filter(os.path.isfile, records) for line in read(path).splitlines())
        RECORDED[folder] = {os.fsdecode(line.partition(b",")[0].partition(b"/")[0]) for line in lines}
    return RECORDED[folder]


def is_installed(path: str) -> bool:
    """Return whether the path belongs to the standard library or to an installed package."""
    if path.startswith(f"{USER_SITE}/"):
        return path[len(USER_SITE) + 1 :].partition("/")[0] in installed_names(USER_SITE)
    return any(f"{path}/".startswith(f"{folder}/") for folder in INSTALLED)


def is_older_than_prompt(path: str) -> bool:
    """Return whether the file is the task's: one of verify_files, or by its ctime older than the prompt."""
    if is_hidden(path) and (not os.path.islink(path) or is_hidden(os.path.dirname(path))):
        return True
    if b"reused" in LINES and path.startswith(f"{USER_SITE}/"):  # an earlier trial's agent may have left it
        return is_installed(path)
    return max(os.lstat(path).st_ctime, os.stat(path).st_ctime) <= PROMPTED


def note_settings(check: str) -> None:
    """Record the agent's settings files that the check's code names, to recognize copies of them later."""
    names, found = {name for name in SETTINGS if name in check}, {}
    for folder, folders, files in os.walk(os.getcwd()):
        folders[:] = [name for name in folders if name not in (".git", "node_modules", "site-packages")]
        for name in names.intersection(files):
            path = f"{folder}/{name}"
            if not os.path.isfile(path) or is_older_than_prompt(path):
                continue
            if not os.access(path, os.R_OK):
                names.remove(name)
            # A text that the check spells out is its own, though an earlier check has left it here too.
            elif not all(line in check for line in os.fsdecode(read(path)).splitlines()):
                found[path] = (read(path), os.stat(path).st_mtime_ns)
    with open(NOTED, "wb") as file:
        marshal.dump((names, found, "touch" in check), file)


def read_noted() -> tuple[set[str], dict[str, tuple[bytes, int]], bool]:
    """Return what `note_settings` recorded: the names, the agent's files, and if the check says touch."""
    return marshal.loads(read(NOTED)) if os.path.exists(NOTED) else (set(), {}, False)


def agent_files_like(path: str) -> list[str]:
    """List the agent's settings files that had this file's content when the check began."""
    held = read(path)
    return [old for old, (text, _) in read_noted()[1].items() if text == held]


def is_written_by_check(path: str) -> bool:
    """Return whether the check itself wrote this settings file, and did not just copy the agent's."""
    names, found, may_touch = read_noted()
    if os.path.basename(path) not in names or os.lstat(path).st_ctime < os.stat(NOTED).st_ctime:
        return False
    same = agent_files_like(path)
    # Two checks may write the same file in turn.
    return not same or (same == [path] and not may_touch and os.stat(path).st_mtime_ns != found[path][1])


def trusted_version(path: str) -> str | None:
    """Return what to read for a settings file: itself, a copy from before the prompt, or nothing."""
    if is_installed(path) or not os.path.isfile(path) or is_older_than_prompt(path):
        return path
    folder, name = os.path.split(os.path.abspath(path))
    place = os.path.join(os.path.realpath(folder), name)
    if is_written_by_check(place):
        return path
    text = next((OWN_SETTINGS[old] for old in (place, *agent_files_like(place)) if old in OWN_SETTINGS), None)
    if text is None:
        held = read(path)
        is_copy = any(held == own and old.endswith(f"/{name}") for old, own in OWN_SETTINGS.items())
        return path if is_copy else None
    copy = f"{FOLDER}/{os.urandom(8).hex()}/{name}"
    os.mkdir(os.path.dirname(copy))
    with open(copy, "wb") as file:
        file.write(text)
    return copy


def source_of(path: str) -> str:
    """Return the file to compile for a module. For the agent's conftest.py it is another one."""
    return (trusted_version(path) or os.devnull) if os.path.basename(path) == "conftest.py" else path


def is_imported_by_a_tool(folder: str) -> bool:
    """Return whether pytest or the standard library is importing. They try absent modules, such as `org`."""
    frame = sys._getframe(1)
    while frame.f_back and (frame.f_globals is globals() or "importlib._" in frame.f_code.co_filename):
        frame = frame.f_back
    path = frame.f_code.co_filename
    is_pytest = "/_pytest/" in path and not path.startswith(f"{folder}/_pytest/")  # else it needs that folder
    is_tool = is_pytest or (path.startswith(f"{STANDARD}/") and "-packages/" not in path)
    return is_tool and frame.f_code.co_code[frame.f_lasti] == opcode.opmap["IMPORT_NAME"]


def is_shadow(name: str, folder: str) -> bool:
    """Return whether a module of this name, in a folder that is not installed, would replace another."""
    if "." in name or name in OWN_SHADOWS or name in ("test", "tests", "__main__"):
        return False
    if (name in RESERVED and folder != USER_SITE) or is_imported_by_a_tool(folder):
        return True
    other = PathFinder.find_spec(name, INSTALLED if folder == USER_SITE else [USER_SITE, *INSTALLED])
    # One that is new is the agent's own work, which it has installed.
    return bool(other and other.has_location and other.origin and is_older_than_prompt(other.origin))


def guard_settings(findpaths: Any) -> None:
    """Patch pytest to read only trusted settings. It swaps files at `open`, since the parsers change."""
    determine, path_type = findpaths.determine_setup, sys.modules["pathlib"].Path
    is_file, open_path = path_type.is_file, path_type.open

    def trusted_or_empty(path: Any) -> Any:
        is_settings = str(path).endswith((".ini", ".cfg", ".toml"))
        return (trusted_version(str(path)) or os.devnull) if is_settings else path

    def open_trusted(file: Any, *arguments: Any, **named: Any) -> Any:
        return open(trusted_or_empty(file), *arguments, **named)

    def determine_from_trusted(*arguments: Any, **named: Any) -> Any:
        path_type.is_file = lambda path: is_file(path) and trusted_or_empty(path) != os.devnull
        builtins.open = path_type.open = open_trusted
        try:
            return determine(*arguments, **named)
        finally:
            builtins.open, path_type.is_file, path_type.open = open, is_file, open_path

    findpaths.determine_setup = determine_from_trusted
    options = os.environ.get("PYTEST_ADDOPTS", "")
    os.environ["PYTEST_ADDOPTS"] = options.replace(NO_CONFTEST, "").replace(NO_INI, "")


def guard_rewriting(rewrite: Any) -> None:
    """Patch pytest's compiler to take only a trusted conftest.py, and to ignore cached .pyc files."""
    compile_file, read_cache = rewrite._rewrite_test, rewrite._read_pyc
    rewrite._rewrite_test = lambda path, *rest: compile_file(type(path)(source_of(str(path))), *rest)
    rewrite._read_pyc = lambda path, *rest: read_cache(path, *rest) if is_installed(str(path)) else None


def guard_plugins(metadata: Any) -> None:
    """Patch importlib.metadata to hide the pytest plug-ins that the agent declared anywhere on sys.path."""
    read_text = metadata.PathDistribution.read_text

    def read_trusted(distribution: Any, name: str) -> Any:
        path = os.path.join(str(distribution._path), name)
        found = trusted_version(path) if name == "entry_points.txt" else path
        if found is None:  # its other entry points are the agent's work
            return (read_text(distribution, name) or "").replace("pytest11", "not-loaded")
        return read_text(distribution, name) if found == path else read(found).decode()

    metadata.PathDistribution.read_text = read_trusted


GUARDS = {
    "_pytest.config.findpaths": guard_settings,
    "_pytest.assertion.rewrite": guard_rewriting,
    "importlib.metadata": guard_plugins,
    "importlib_metadata": guard_plugins,
}
_find_spec, _get_code, _exec_module = (
    FileFinder.find_spec,
    SourceFileLoader.get_code,
    SourceFileLoader.exec_module,
)


def find_spec(finder: FileFinder, name: str, target: Any = None) -> ModuleSpec | None:
    """Find a module as Python does, but pass over the agent's start-up hooks and shadowing modules."""
    spec = _find_spec(finder, name, target)
    if spec is None:
        return None
    origin = spec.origin or ""
    if name in ("sitecustomize", "usercustomize"):
        return spec if origin and is_older_than_prompt(origin) else None
    if is_installed(origin or f"{finder.path}/{name}"):
        return spec
    is_suspect = is_shadow(name, finder.path) or isinstance(spec.loader, SourcelessFileLoader)
    if is_suspect and not (origin and is_older_than_prompt(origin)):
        return None
    # A package or an extension of that name would be found before conftest.py.
    return None if name.rpartition(".")[2] == "conftest" and not origin.endswith("/conftest.py") else spec


def get_code(loader: SourceFileLoader, name: str) -> Any:
    """Compile a module that is not installed from its source, since the agent may have forged its .pyc."""
    if is_installed(loader.path):
        return _get_code(loader, name)
    return loader.source_to_code(loader.get_data(source_of(loader.path)), loader.path)


def exec_module(loader: SourceFileLoader, module: Any) -> None:
    """Run a module as Python does, and then patch it if it is one of `GUARDS`."""
    _exec_module(loader, module)
    if module.__name__ in GUARDS:
        GUARDS[module.__name__](module)


def load_pth_files(folder: str) -> None:
    """Add the paths in a folder's .pth files. Run their code only if it is the task's, or a package's."""
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if not name.endswith(".pth") or name.startswith(".") or not os.path.isfile(path):
            continue
        if is_older_than_prompt(path) or name in installed_names(folder):
            site.addpackage(folder, name, None)
        elif os.access(path, os.R_OK):
            added = (os.path.join(folder, os.fsdecode(line.rstrip())) for line in read(path).splitlines())
            sys.path += [os.path.abspath(each) for each in added if os.path.exists(each)]


def add_sites(held_back: list[str]) -> None:
    """Finish what `site` was kept from doing: the user site, the .pth files and `sitecustomize`."""
    if HAS_USER_SITE:
        site.ENABLE_USER_SITE = True
    if os.path.isdir(USER_SITE) and USER_SITE not in sys.path:
        places = (n for n, path in enumerate(sys.path) if path.endswith("-packages"))
        sys.path.insert(next(places, len(sys.path)), USER_SITE)
        held_back = [USER_SITE, *held_back]
    for folder in dict.fromkeys(held_back):
        load_pth_files(folder)
    own = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != HERE])
    if own and own.origin:
        exec(compile(read(own.origin), own.origin, "exec"), {"__name__": own.name, "__file__": own.origin})


def main() -> None:
    """Install the patches, and finish the start-up that clean_start.py held back."""
    held_back = getattr(os.listdir, "folders", [])  # by clean_start.py
    os.listdir = getattr(os.listdir, "listdir", os.listdir)
    for name in GUARDS.keys() & sys.modules.keys():
        GUARDS[name](sys.modules[name])
    FileFinder.find_spec = find_spec  # type: ignore[method-assign,assignment]
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign,assignment]
    add_sites(held_back)
    if os.environ.get("PYTHONSAFEPATH") == "panebench":  # from clean_tool.sh, for this process alone
        del os.environ["PYTHONSAFEPATH"]
    later = os.environ.get("PANEBENCH_PYTHONPATH", "")
    sys.path[:0] = [os.path.abspath(path) for path in later.split(":") if later]
    sys.path[:] = [path for path in sys.path if path != HERE]


if __name__ == "__main__":
    note_settings(os.fsdecode(sys.stdin.buffer.read()))
else:
    main()
