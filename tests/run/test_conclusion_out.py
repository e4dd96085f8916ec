"""What a run's record may replace at --out."""

from pathlib import Path

import pytest

from panebench.errors import UsageError
from panebench.run.conclusion import check_out_path, why_not_overwrite
from tests.analysis.records import record_of, rows_of, saved


@pytest.mark.parametrize("data", [b"tasks: []\n", b"{}", b'{"rows": [1]}', b"\xff\x00", b'{"format": 1, "ts'])
def test_a_file_that_is_no_record_is_refused_also_through_a_link(tmp_path, data):
    (tmp_path / "mine").write_bytes(data)
    (tmp_path / "link").symlink_to("mine")
    for name in ("mine", "link"):
        with pytest.raises(UsageError, match=f"{name} is not a run record"):
            check_out_path(tmp_path / name)
        assert why_not_overwrite(tmp_path / name, record_of(rows_of("P")))  # if it came during the run


def test_a_new_file_an_empty_one_a_stream_and_a_record_are_taken(tmp_path):
    (tmp_path / "empty").touch()
    for out in (tmp_path / "new/run.json", tmp_path / "empty", Path("/dev/null"), saved(tmp_path / "a", [])):
        check_out_path(out)
        assert why_not_overwrite(out, record_of(rows_of("PE"))) is None


@pytest.mark.parametrize(
    ("earlier", "now", "is_spared"),
    [
        ("PPP", "PEE", True),
        (["PPP"], ["PPE"], True),
        ("PP", ["PPP", "EEE"], True),  # more grades in all, but a task is lost
        ("PE", "EP", True),
        ("PP", "SS", True),
        ("PEE", "PPE", False),
        ("PP", "PPE", False),
        ("PPP", "F", False),  # a smaller selection is the user's choice
    ],
)
def test_a_run_with_errors_never_replaces_a_fuller_record(tmp_path, earlier, now, is_spared):
    out = saved(tmp_path / "baseline.json", rows_of(earlier))
    assert bool(why_not_overwrite(out, record_of(rows_of(now)))) == is_spared


def test_a_replay_does_not_replace_the_record_that_it_played(tmp_path):
    out = saved(tmp_path / "baseline.json", rows_of("P"), ts="then")
    assert why_not_overwrite(out, record_of(rows_of("P"), replay_of="then"))
    assert why_not_overwrite(out, record_of(rows_of("P"), replay_of="another time")) is None
