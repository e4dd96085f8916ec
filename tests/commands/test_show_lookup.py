"""Which trial an `ID` means, in stores that are written by hand."""

from itertools import count

import pytest

from panebench.commands.parsing import parse
from panebench.commands.show import find_trial
from panebench.errors import UsageError
from panebench.results.files import write_record
from panebench.results.record import Record, Row
from panebench.results.store import Store
from panebench.values import digest
from tests.reports.stored import put


class Past:
    """Each trial and record is a minute later than the one before."""

    def __init__(self, root):
        self.store, self._minutes = Store(root), count()

    def _now(self):
        return f"2026-01-01T00:{next(self._minutes):02}:00+00:00"

    def trial(self, result, agent="mine", repeat=1, spec="a", **fields):
        parts = {"profile": agent, "repeat": str(repeat), "task": spec}
        fields |= {"agent": agent, "model": "m", "repeat": repeat, "parts": parts, "key": digest(parts)}
        return put(self.store, result=result, finished=self._now(), **fields)

    def record(self, *rows):
        record = Record(format=1, ts=self._now(), model="m", rows=rows)
        write_record(record, self.store.root / f"run-{record.ts}.json")

    def find(self, *words, config=None):
        return find_trial(parse("show", [*words, "--results", str(self.store.root)], config or {}))


@pytest.fixture
def past(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Past(tmp_path / "results")


def test_it_is_the_latest_that_did_not_pass_and_the_others_are_listed(past):
    rows = [past.trial(result, repeat=n) for n, result in enumerate(["FAIL", "TIMEOUT", "PASS"], 1)]
    found = past.find("one")
    assert (found.row, found.others) == (rows[1], (rows[2], rows[0]))
    assert past.find("one", "--repeat", "3").row == past.find("one:mine/3").row == rows[2]


def test_the_configuration_narrows_nothing(past):
    failed = past.trial("FAIL")
    assert past.find("one", config={"repeat": 2, "model": "other"}).row == failed


def test_a_failure_from_before_an_edit_is_only_listed(past):
    old, new = past.trial("FAIL", repeat=2), past.trial("PASS", spec="b")
    found = past.find("one")
    assert (found.row, found.others) == (new, (old,))
    assert past.find(old.trial).row == past.find("one", "--repeat", "2").row == old


def test_a_trial_that_a_later_run_reused_counts_as_of_that_run(past):
    old, _ = past.trial("FAIL"), past.trial("PASS", spec="b")
    past.record(old.model_copy(update={"side": "main", "labels": ("no_action",)}))
    assert (past.find("one").row.trial, past.find("one").row.labels) == (old.trial, ("no_action",))


def test_an_error_stands_until_its_trial_is_made_again(past):
    error = past.trial("ERROR")
    assert past.find("one").row == error
    assert past.trial("PASS") == past.find("one").row
    assert past.find(error.trial[:12]).row == error


def test_a_trial_that_was_set_aside_is_found_by_its_id(past):
    first, second = past.trial("FAIL"), past.trial("PASS", force=True)
    assert (past.find("one").row, past.find(first.trial).row) == (second, first)


def test_an_error_that_only_a_record_has_is_found(past):
    past.record(error := Row(id="one", result="ERROR", trial="ab" * 13, reason="no image"))
    assert past.find("one").row.reason == past.find(error.trial).row.reason == "no image"


def test_a_regraded_trial_has_its_latest_grade(past):
    first = past.trial("FAIL")
    second = past.trial("PASS", spec="b", trial=first.trial, regraded=True)
    assert past.find(first.trial).row == past.find("one").row == second
    assert past.find("one").others == ()


def test_the_partners_are_the_other_sides_of_that_repeat(past):
    rows = [past.trial("PASS", "main"), past.trial("PASS", "main", repeat=2), past.trial("FAIL", repeat=2)]
    assert past.find("one").partners == (rows[1],)
    past.record(*(row.model_copy(update={"side": row.agent}) for row in rows))
    assert [row.trial for row in past.find("one").partners] == [rows[1].trial]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["onne"], 'no task or trial "onne". Did you mean "one"?'),
        (["one", "--repeat", "7"], "for agent mine with model m, up to repeat 2"),
        (["abababab"], "2 trials' ids start with abababab"),
        (["0" * 26], "give --results"),
    ],
)
def test_what_is_not_found_is_explained(past, words, said):
    past.trial("FAIL", trial="ab" * 13)
    past.trial("FAIL", repeat=2, trial="ab" * 12 + "00")
    with pytest.raises(UsageError) as raised:
        past.find(*words)
    assert said in str(raised.value)
