import json

import pytest

from panebench.history.proposals import propose_for_node, propose_for_python


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": "[project]\noptional-dependencies = {dev = [], test = []}"},
            '-e ".[test]" pytest',
        ),
        (
            {"setup.cfg": "[metadata]\n[options.extras_require]\na =\n  b\ntests =\n  c"},
            '-e ".[tests]" pytest',
        ),
        ({"setup.py": "setup(extras_require={'testing': ['a']})"}, '-e ".[testing]" pytest'),
        ({"pyproject.toml": "[project]\n[dependency-groups]\ndev = []"}, "-e . --group dev pytest"),
        (
            {"pyproject.toml": "[build-system]\n[tool.poetry.dev-dependencies]\nmock = '*'"},
            "-e . mock pytest",
        ),
        (
            {"setup.py": "", "tox.ini": "[testenv]\ndeps =\n  mock>=2\n  py2: six\n  pytest\n"},
            "-e . mock pytest",
        ),
        ({"setup.py": "", "pytest.ini": "addopts =\n  -q\n  --cov=a"}, "-e . pytest pytest-cov"),
        (
            {"requirements.txt": "", "requirements-dev.txt": ""},
            "-r requirements.txt -r requirements-dev.txt pytest",
        ),
    ],
)
def test_a_python_project_is_installed_with_what_its_tests_need(files, expected):
    assert propose_for_python(files).install == f"pip install {expected}"


@pytest.mark.parametrize(
    ("package", "expected"),
    [
        (
            {"scripts": {"test": "lint && mocha --reporter spec --bail -r esm test/"}},
            "npx mocha -r esm test/ --rep",
        ),
        ({"devDependencies": {"mocha": "~1.21.4"}}, 'npx _mocha --reporter xunit > "$JUNIT"'),
        ({"scripts": {"test": "npm run unit", "unit": "TZ=UTC c8 jest"}}, "npx jest --ci"),
        ({"scripts": {"test": "TZ=UTC vitest run --coverage"}}, "TZ=UTC npx vitest run --reporter=junit"),
        ({"scripts": {"test": "node --test test/*.js"}}, '="$JUNIT" test/*.js'),
        ({"scripts": {"test": "ts-scripts test"}, "devDependencies": {"vitest": "1"}}, "npx vitest run"),
    ],
)
def test_a_node_project_runs_its_own_runner_with_its_own_arguments(package, expected):
    commands = propose_for_node({"package.json": json.dumps(package), "package-lock.json": ""})
    assert expected in commands.test and commands.install.startswith("npm ci")


def test_an_unknown_or_broken_project_gets_no_test_command():
    assert not propose_for_python({"package.json": "{}"}).test
    assert not propose_for_node({"package.json": "{"}).test
