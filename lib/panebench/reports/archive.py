"""What a report reads from the stores, and what it must leave there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from panebench.reports.story import Story, story_of
from panebench.results.record import Record, Row
from panebench.results.store import Store

WITHHELD = (
    "An attached trial's story and replay can show other people's chat. --attached-replays puts them in."
)


@dataclass(frozen=True)
class Archive:
    stores: Sequence[Store]  # at least one
    withheld: frozenset[str]  # ids of trials

    def recording(self, row: Row) -> Path | None:
        return None if row.trial in self.withheld else self._store_of(row).recording(row)

    def story(self, row: Row) -> Story:
        if row.trial not in self.withheld:
            return story_of(row, self._store_of(row))
        # No store holds a trial with no name, so this is what the row itself tells.
        nameless = row.model_copy(update={"key": "", "trial": ""})
        return replace(story_of(nameless, self.stores[0]), gaps=(WITHHELD,))

    def _store_of(self, row: Row) -> Store:
        *earlier, last = self.stores
        return next((store for store in earlier if store.folder_of(row)), last)


def attached_trials(records: Sequence[Record]) -> frozenset[str]:
    return frozenset(
        row.trial for record in records if record.mode == "attach" for row in record.rows if row.trial
    )


def without_screens(record: Record) -> Record:
    """An attached ERROR's reason may quote the live pane below its first line."""
    if record.mode != "attach":
        return record
    rows = [
        row.model_copy(update={"reason": row.reason.strip().partition("\n")[0]})
        if row.result == "ERROR" and row.reason
        else row
        for row in record.rows
    ]
    return record.model_copy(update={"rows": tuple(rows)})
