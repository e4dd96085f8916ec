"""Proposes the commands that install and test a Python or Node project, from its files at one commit."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from panebench.history.commits import History
from panebench.values import as_dict, parse_json

_TEST_GROUPS = ("tests", "test", "testing", "dev")
_PYTHON_PROJECTS = ("pyproject.toml", "setup.cfg", "setup.py")
_TEST_REQUIREMENTS = tuple(
    pattern.format(group)
    for group in _TEST_GROUPS
    for pattern in (
        "requirements-{}.txt",
        "requirements_{}.txt",
        "{}-requirements.txt",
        "requirements/{}.txt",
        "{}/requirements.txt",
    )
)
_NODE_INSTALLS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package.json": "npm install --no-package-lock",
}
_FILES = (
    *_PYTHON_PROJECTS,
    *_TEST_REQUIREMENTS,
    *_NODE_INSTALLS,
    "requirements.txt",
    "tox.ini",
    "pytest.ini",
)
_PYTEST = 'python3 -m pytest --continue-on-collection-errors --junitxml="$JUNIT"'
# Each runner's command, in which {} stands for the arguments that the project's own script gives it.
_NODE_RUNNERS = {
    "vitest": 'npx vitest run{} --reporter=junit --outputFile="$JUNIT"',
    "jest": 'JEST_JUNIT_OUTPUT_FILE="$JUNIT" npx jest{} --ci --reporters=default --reporters=jest-junit',
    "mocha": 'npx mocha{} --reporter xunit --reporter-options output="$JUNIT"',
    "node --test": 'node --test --test-reporter=junit --test-reporter-destination="$JUNIT"{}',
}
_UNWANTED_ARGUMENTS = re.compile(
    r" (?:(?:--(?:test-)?reporters?(?:-\w+)?|-R)[ =]\S+|--(?:bail|watch|coverage|run)\S*|-b|run|watch)(?!\S)"
)


@dataclass(frozen=True)
class Commands:
    """How a project is installed and tested. An empty field is not known."""

    install: str = ""
    test: str = ""
    image: str = ""

    def over(self, other: "Commands") -> "Commands":
        """Return these commands, with the other's where a field is empty."""
        return Commands(self.install or other.install, self.test or other.test, self.image or other.image)

    def without(self, other: "Commands") -> "Commands":
        """Return these commands, with a field empty where the other's is the same."""
        return Commands(*("" if own == vars(other)[name] else own for name, own in vars(self).items()))


def propose(history: History, commit: str) -> Commands:
    """Return the commands that the project's files at that commit suggest. They are empty if none do."""
    files = history.read_project_files(commit, _FILES)
    python, node = propose_for_python(files), propose_for_node(files)
    found = python if python.test and (files.keys() & _PYTHON_PROJECTS or not node.test) else node
    return Commands(history.in_folder(found.install), history.in_folder(found.test))


def propose_for_python(files: Mapping[str, str]) -> Commands:
    """Return commands that install the project with what its tests need, and run pytest."""
    try:
        pyproject = tomllib.loads(files.get("pyproject.toml", ""))
    except ValueError:
        pyproject = {}
    is_package = "setup.py" in files or "[metadata]" in files.get("setup.cfg", "")
    is_package |= bool(pyproject.keys() & {"project", "build-system"})
    if not is_package and not files.keys() & {
        *_PYTHON_PROJECTS,
        *_TEST_REQUIREMENTS,
        "requirements.txt",
        "pytest.ini",
    }:
        return Commands()
    extra = next((name for name in _TEST_GROUPS if _has_extra(name, pyproject, files)), None)
    if is_package:
        words = [f'-e ".[{extra}]"' if extra else "-e ."]
    else:
        words = ["-r requirements.txt"] if "requirements.txt" in files else []
    if not extra:
        words += _list_test_dependencies(pyproject, files)
    words += ["pytest", "pytest-cov"] if _asks_for_coverage(files) else ["pytest"]
    return Commands(f"pip install {' '.join(dict.fromkeys(words))}", _PYTEST)


def _has_extra(name: str, pyproject: dict[str, Any], files: Mapping[str, str]) -> bool:
    in_setup_cfg = rf"(?m)^\[options.extras_require\][^\n]*\n(?:(?!\[).*\n)*?{name} *="
    return bool(
        name in _table(pyproject, "project", "optional-dependencies")
        or re.search(in_setup_cfg, files.get("setup.cfg", ""))
        or re.search(rf"""(?s)extras_require\b.*["']{name}["'] *: *[\[(\w]""", files.get("setup.py", ""))
    )


def _list_test_dependencies(pyproject: dict[str, Any], files: Mapping[str, str]) -> list[str]:
    """Return pip's arguments for the tests' dependencies: a group, a file, or the names in Poetry or tox."""
    if group := next((name for name in _TEST_GROUPS if name in _table(pyproject, "dependency-groups")), None):
        return [f"--group {group}"]
    if listing := next((name for name in _TEST_REQUIREMENTS if name in files), None):
        return [f"-r {listing}"]
    poetry = _table(pyproject, "tool", "poetry")
    groups = [_table(poetry, "group", name, "dependencies") for name in _TEST_GROUPS]
    names = list(next(filter(None, groups), _table(poetry, "dev-dependencies")))
    if tox := re.search(
        r"(?m)^\[testenv\]\n(?:(?!\[).*\n)*?deps *=(.*(?:\n[ \t].*)*)", files.get("tox.ini", "")
    ):
        names += re.findall(r"(?m)^[ \t]*(\w[\w.-]*) *(?:[<>=~!].*)?$", tox[1])
    return [name for name in names if re.fullmatch(r"\w[\w.-]*", name)]


def _asks_for_coverage(files: Mapping[str, str]) -> bool:
    """Return whether pytest's settings have a flag that only pytest-cov knows."""
    return any(re.search(r"addopts *=(?:.*\n[ \t])*?.*--cov", text) for text in files.values())


def _table(data: dict[str, Any], *path: str) -> dict[str, Any]:
    """Return the table at that path of a TOML or JSON file, or an empty one."""
    for name in path:
        data = as_dict(data.get(name))
    return data


def propose_for_node(files: Mapping[str, str]) -> Commands:
    """Return commands that install from the lock file, and run the project's test runner for JUnit XML."""
    if "package.json" not in files:
        return Commands()
    package = as_dict(parse_json(files["package.json"]))
    install = next(command for name, command in _NODE_INSTALLS.items() if name in files)
    runner, variables, arguments = _find_runner(package)
    if not runner:
        return Commands(install)
    test = variables + _NODE_RUNNERS[runner].format(_UNWANTED_ARGUMENTS.sub("", arguments))
    if runner == "mocha" and re.match(r"[~^]?[01]\.", str(_table(package, "devDependencies").get("mocha"))):
        # Before 2.0 it can only print its report, and on today's Node its launcher drops all output.
        test = test.replace("npx mocha", "npx _mocha").replace("--reporter-options output=", "> ")
    if runner == "jest" and "jest-junit" not in _table(package, "devDependencies"):
        # Elsewhere, so that the project's node_modules stays as its lock file has it.
        install += " && npm install --prefix /opt/junit jest-junit"
        test = test.replace("=jest-junit", "=/opt/junit/node_modules/jest-junit")
    return Commands(install, test)


def _find_runner(package: dict[str, Any]) -> tuple[str, str, str]:
    """Return the test runner, with the variables and the arguments that a script gives it."""
    scripts = _table(package, "scripts")
    for name in sorted(
        (name for name in scripts if re.search("test|unit|spec", name)), key=lambda n: (n != "test", len(n))
    ):
        call = rf"((?:\w+=\S+ )*)(?<![\w@-])({'|'.join(_NODE_RUNNERS)})((?: [^ &|;]+)*)(?![\w-])"
        if found := re.search(call, str(scripts[name])):
            return found[2], found[1], found[3]
    return next((name for name in _NODE_RUNNERS if name in _table(package, "devDependencies")), ""), "", ""
