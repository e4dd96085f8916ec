"""The release's files, and ways to read output that leave room for additions."""

import base64
import gzip
import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.project import wait_for

FORMAT1 = Path(__file__).parent / "format1"
ATTEMPTS1 = Path(__file__).parent / "attempts1"
DIGEST = "5c" * 32
IMAGE = "localhost/panebench-sandbox:1"
TASKS = {"sum", "fetch", "slow", "unmet", "broken", "greet"}
MINE = ("--agent", "mine/mine.yaml")
BASELINE, LAZY, TWO_SIDES = "results/baseline-main.json", "results/lazy.json", "results/two-sides.json"
NAMED_WEIGHTS, UNGRADED = "results/named-weights.json", "results/run-20261226-051800-814-25206.json"
RECORDS = (BASELINE, LAZY, TWO_SIDES, NAMED_WEIGHTS, UNGRADED)


def released(name):
    return json.loads((FORMAT1 / name).read_text())


def without(data, *names):
    return {name: value for name, value in data.items() if name not in names}


def assert_holds(new, old, where="it"):
    """`new` has every value of `old`, and perhaps more fields."""
    if isinstance(old, dict):
        assert isinstance(new, dict) and new.keys() >= old.keys(), where
        for name, value in old.items():
            assert_holds(new[name], value, f"{where}.{name}")
    elif isinstance(old, list):
        assert isinstance(new, list) and len(new) == len(old), where
        for number, value in enumerate(old):
            assert_holds(new[number], value, f"{where}[{number}]")
    elif isinstance(old, float):
        assert new == pytest.approx(old, abs=1e-5), where
    else:
        assert (type(new), new) == (type(old), old), where


def succeeded(ran):
    assert ran.code == 0, ran.out + ran.err
    return ran


def listed(ran):
    """The fixture's tasks that begin a line, each with its mark: R, U or none."""
    lines = re.findall(r"^(?:([RU]) +)?(\S+)", succeeded(ran).out, re.MULTILINE)
    return {name: mark for mark, name in lines if name in TASKS}


def would_run(ran):
    """Of a dry run: how many trials would run, and how many are selected."""
    return tuple(map(int, re.findall(r"(\d+) of (\d+) trials?", succeeded(ran).out)[-1]))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def events(cast):
    return [json.loads(line) for line in cast.splitlines()[1:]]


def replays(page):
    """The events of each recording in an HTML report. They are gzipped, in base64."""
    packed = re.findall(r"(?<![\w+/])H4sI[\w+/]+=*", page)
    return [events(gzip.decompress(base64.b64decode(one)).decode()) for one in packed]


def output_of(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def image_id():
    """podman can fail to find an image while another test removes one, so ask until it answers."""
    command = ["podman", "image", "inspect", "--format={{.Id}}", IMAGE]
    return wait_for(lambda: subprocess.run(command, capture_output=True, text=True).stdout.strip(), 20)


def digest(data):
    """The release's formula for a key."""
    return hashlib.sha256(json.dumps(data, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def with_image(row, image):
    assert digest(row["parts"]) == row["key"]
    parts = row["parts"] | {"image": image}
    return row | {"parts": parts, "key": digest(parts)}


def move_to_image(project, image):
    """Make the project's trials what the release would have stored, had its image had this id."""
    for folder in project.stored():
        stored = json.loads((folder / "row.json").read_text())
        stored["row"] = with_image(stored["row"], image)
        (folder / "row.json").write_text(json.dumps(stored))
        folder.rename(folder.with_name(stored["row"]["key"]))
