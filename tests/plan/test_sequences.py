"""Short runs of benchmarks/stress/sequences.py."""

import re
import subprocess
import sys

import pytest

from tests.project import CHECKOUT


def sequences(*flags):
    """The exit code, and how many rows were reused and how many results were stale."""
    command = [sys.executable, "-m", "benchmarks.stress.sequences", *flags]
    ran = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    counts = re.search(r"(\d+) of \d+ rows reused: (\d+) stale", ran.stdout)
    assert counts, ran.stdout + ran.stderr
    return ran.returncode, *map(int, counts.groups())


@pytest.mark.rig
def test_after_any_act_a_run_shows_what_an_empty_store_gives():
    code, reused, stale = sequences("--count", "3")
    assert (code, reused > 0, stale) == (0, True, 0)


@pytest.mark.rig
def test_a_key_that_leaves_out_the_modes_is_caught():
    code, _, stale = sequences("--count", "1", "--fault", "modes")
    assert (code, stale > 0) == (1, True)


@pytest.mark.rig
def test_so_does_a_run_through_containers():
    code, reused, stale = sequences("--count", "1", "--acts", "2", "--seed", "52", "--real")
    assert (code, reused > 0, stale) == (0, True, 0)
