"""Slow libraries, and the modules of other commands, stay out of the paths where start-up time counts."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("builtin.__main__", "pydantic aiohttp libtmux rich doit"),
        ("__main__ commands.help", "aiohttp libtmux rich panebench.commands.run panebench.commands.report"),
        ("__main__ commands.run", "aiohttp libtmux pyte jinja2 dask huggingface_hub rattler genai_prices"),
        ("commands.run", "panebench.trials.conduct panebench.trials.environment"),
        ("commands.dry_run", "aiohttp libtmux"),
        ("run.executors", "jinja2 dask huggingface_hub.hf_api rattler"),
    ],
    ids=[
        "the built-in agent",
        "help and completion",
        "a run with nothing to do",
        "a run with nothing to regrade",
        "a dry run",
        "a run with trials",
    ],
)
def test_a_quick_path_loads_no_slow_library(modules, unwanted):
    imports = ", ".join(f"panebench.{name}" for name in modules.split())
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"], text=True
    )
    assert not set(loaded.split()) & set(unwanted.split())
