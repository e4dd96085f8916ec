"""Set-up, against a scripted Ollama."""

import os
import pty
import subprocess

import pytest

from panebench.models.model import FALLBACK_MODEL
from tests.project import BIN, task


@pytest.fixture
def local(project, model):
    """A running Ollama that has only the fallback model, and cannot pull."""
    model.digest, model.name = "d1", FALLBACK_MODEL
    answer = model.script
    model.script = lambda request: answer(request) if "messages" in request else (200, {"error": "no route"})
    project.env |= {"OLLAMA_HOST": model.url, "XDG_CONFIG_HOME": str(project.folder / "config")}
    project.spec(task())
    return project


def test_the_fallback_replaces_only_the_default_and_is_remembered(local):
    named = local("run", "--model", "qwen2.5:3b")
    assert (named.code, named.record, "could not be pulled: no route" in named.err) == (2, None, True)

    first = local("run")
    assert (first.record["model"], first.results) == (FALLBACK_MODEL, {"one": "PASS"})
    assert first.out.index("1.9 GB") < first.out.index(f"Using {FALLBACK_MODEL} in its place")
    second = local("run")
    assert (second.fresh, FALLBACK_MODEL in second.out.splitlines()[0]) == ([], True)


@pytest.mark.slow
def test_at_a_terminal_it_asks_first_and_takes_no_for_an_answer(local, model):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    ran = subprocess.run(
        [BIN / "doit"], cwd=local.folder, env=local.env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert (ran.returncode, shown.count("Go on?"), model.requests) == (2, 1, []), shown
