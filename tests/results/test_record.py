import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import panebench
from panebench.analysis.statistics import summarize
from panebench.errors import UsageError
from panebench.results.files import read_record, write_record
from panebench.results.record import FORMAT, Record, Row, Side
from panebench.results.store import Finished, Store

ROW = Row(id="one", result="PASS", agent="a", model="m", key="abc123", trial="t1", secs=2.0)
SUMMARY = summarize([ROW])
AS_JSON = SUMMARY.model_dump(mode="json")
READ_BOTH = """
from pathlib import Path
from panebench.results import files, store
print(len(files.read_record(Path("record.json")).rows), len(list(store.Store(Path("results")).rows())))
"""


def written(folder, **fields):
    side = Side(agent="a", model="m", **fields)
    write_record(
        Record(format=FORMAT, ts="now", model="m", sides=(side,), rows=(ROW,)), folder / "record.json"
    )
    return folder / "record.json"


def edited(folder, **fields):
    path = written(folder)
    sides = [{"agent": "a", "model": "m", **fields}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sides": sides}))
    return path


@pytest.mark.parametrize(("statistics", "expected"), [(SUMMARY, AS_JSON), (None, None)])
def test_statistics_are_written_and_read_back(tmp_path, statistics, expected):
    path = written(tmp_path, statistics=statistics)
    assert json.dumps(json.loads(path.read_text())["sides"][0]["statistics"]) == json.dumps(expected)
    assert read_record(path).sides[0].statistics == statistics


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"statistics": {}}, None),
        ({"statistics": {"rate": 1.0}}, None),
        ({"statistics": AS_JSON | {"rate": "high"}}, None),
        ({"statistics": AS_JSON | {"cost": 3}}, SUMMARY),
    ],
    ids=["missing", "empty", "partial", "mistyped", "larger"],
)
def test_a_record_opens_and_fits_the_schema_whatever_figures_it_has(tmp_path, fields, expected):
    path = edited(tmp_path, **fields)
    record = read_record(path)
    assert (record.sides[0].statistics, record.rows) == (expected, (ROW,))
    jsonschema.validate(json.loads(path.read_text()), Record.model_json_schema())


def test_statistics_that_are_no_object_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"sides\.0\.statistics"):
        read_record(edited(tmp_path, statistics=[1]))


@pytest.mark.slow
@pytest.mark.parametrize(("module", "records_and_trials"), [("record", "1 1"), ("store", "1 0")])
def test_raising_one_format_leaves_the_other_readable(tmp_path, module, records_and_trials):
    written(tmp_path)
    Store(tmp_path / "results").put(Finished(ROW))
    # In a copy of the source: a patched name would not reach a module that had imported it.
    copy = shutil.copytree(Path(panebench.__file__).parent, tmp_path / "lib/panebench")
    source = copy / f"results/{module}.py"
    text, count = re.subn(r"(?m)^FORMAT = ", "FORMAT = 1 + ", source.read_text())
    assert count == 1
    source.write_text(text)
    env = os.environ | {"PYTHONPATH": str(copy.parent)}
    read = subprocess.check_output([sys.executable, "-c", READ_BOTH], cwd=tmp_path, env=env, text=True)
    assert read.strip() == records_and_trials


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stream", "arrow"), [("/dev/stdout", ">>"), ("/dev/fd/1", ">"), ("/dev/stderr", ">")]
)
def test_a_stream_that_leads_to_a_file_keeps_what_was_written_before_and_after(tmp_path, stream, arrow):
    code = f"from panebench.results.files import *; print(2); replace_file(Path('{stream}'), '3 '); print(4)"
    script = f'{{ echo 1; "$0" -c "$1"; }} {arrow} log 2>&1'
    subprocess.run(["sh", "-c", script, sys.executable, code], cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text().split() == ["1", "2", "3", "4"]
