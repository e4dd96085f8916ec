"""The data that the HTML page's scripts read: each trial in short, and its story and replay, compressed."""

import base64
import gzip
import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from panebench.analysis.causes import FailureGroup
from panebench.analysis.statistics import total_spending
from panebench.reports import amounts, wording
from panebench.reports.exposure_text import describe_row
from panebench.reports.page_model import Column, Task, Trial, label_meaning, term_meaning
from panebench.reports.story import Story, find_divergence, load_story
from panebench.reports.wording import excerpt
from panebench.results.record import Record, Row
from panebench.results.store import Store
from panebench.text import one_line
from panebench.values import parse_json

WITHHELD = (
    "An attached trial's story and recording can show other people's chat. --attached-replays puts them in."
)
_MAX_RECORDING_BYTES = 8 << 20  # bytes of one recording; a flood of output must not sink the page
_MAX_CELLS = 1000  # columns or rows
_NOT_IN_THE_PAGE = ("row", "reply_hash", "outputs_hash", "step")  # fields of a story and its parts


@dataclass(frozen=True)
class Archive:
    """The stores that a report reads, and the trials whose stories and replays must stay out of it."""

    stores: Sequence[Store]  # at least one
    withheld: frozenset[str]  # ids of trials

    def story(self, row: Row) -> Story:
        if row.trial not in self.withheld:
            return load_story(row, self.store_of(row))
        # No store holds a trial with no name, so this is what the row alone gives.
        nameless = row.model_copy(update={"key": "", "trial": ""})
        return replace(load_story(nameless, self.stores[0]), gaps=(WITHHELD,))

    def store_of(self, row: Row) -> Store:
        """Return the first store that holds the trial, or else the last."""
        *earlier, last = self.stores
        return next((store for store in earlier if store.folder_of(row)), last)


def without_screens(record: Record) -> Record:
    """Cut each attached ERROR's reason to its first line, since the rest may quote the live pane."""
    if record.mode != "attach":
        return record
    rows = list(record.rows)
    for at, row in enumerate(rows):
        if row.result == "ERROR" and row.reason:
            rows[at] = row.model_copy(update={"reason": row.reason.strip().partition("\n")[0]})
    return record.model_copy(update={"rows": tuple(rows)})


@dataclass(frozen=True)
class Replay:
    number: int  # its place in the page
    packed: str  # asciicast v2, gzipped, in base64
    is_cut: bool


def collect_replays(records: Sequence[Record], archive: Archive) -> dict[str, Replay]:
    """Return each trial's compressed recording by its id, which a reused or regraded row shares."""
    replays: dict[str, Replay] = {}
    for row in (row for record in records for row in record.rows):
        if row.trial in replays or row.trial in archive.withheld:
            continue
        if not (path := archive.store_of(row).recording(row)):
            continue
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_RECORDING_BYTES + 1)
        except OSError:
            continue
        if cast := _clean_recording(data):
            packed = base64.b64encode(gzip.compress(cast, 6, mtime=0)).decode()
            replays[row.trial] = Replay(len(replays), packed, is_cut=len(data) > _MAX_RECORDING_BYTES)
    return replays


def _clean_recording(data: bytes) -> bytes | None:
    """Keep only an asciicast's size and intact events. Its header may name a command or an environment."""
    first, *lines = data.decode(errors="replace").split("\n")
    header = parse_json(first)
    if not isinstance(header, dict) or header.get("version") != 2:
        return None
    size = {name: header.get(name) for name in ("width", "height")}
    if not all(isinstance(cells, int) and 0 < cells <= _MAX_CELLS for cells in size.values()):
        return None
    events = [line for line in lines if _is_playable_event(parse_json(line))]
    return "\n".join([json.dumps({"version": 2, **size}), *events, ""]).encode() if events else None


def _is_playable_event(event: object) -> bool:
    match event:
        case [float() | int() as time, "o" | "r" | "m", str()]:
            return 0 <= time < math.inf
    return False


def make_overview(
    columns: Sequence[Column],
    tasks: Iterable[Task],
    causes: Mapping[str, FailureGroup],
    archive: Archive,
    replays: Mapping[str, Replay],
) -> dict[str, object]:
    """Return the sides, and each trial in short, in the order of the page's matrix."""
    cause_of = {id(row): name for name, group in causes.items() for row in group.rows}
    trials = []
    for number, task in enumerate(tasks):
        evidence = [task.key_trial(column) for column, cell in task.cells.items() if cell]
        for trial in task.trials:
            changes = list(task.changes.values()) if trial.column is columns[0] else [trial.change]
            found = {"stories": number, "changes": changes, "isEvidence": trial in evidence}
            found["cause"] = cause_of.get(id(trial.row), "")
            trials.append(_summarize_trial(trial) | _replay_data(trial.row, archive, replays) | found)
    sides = {}
    for column in columns:
        names = {"name": column.title, "description": f"{column.description}, {column.time}"}
        sides[column.letter] = {"letter": column.letter, "colour": column.colour, **names}
    return {"sides": sides, "trials": trials}


def _summarize_trial(trial: Trial) -> dict[str, object]:
    row = trial.row
    labels = [(name, excerpt(row.evidence.get(name, ""))) for name in row.labels]
    flags = {
        "not judged": not row.judged,
        "reused": row.cached,
        "regraded": row.regraded,
        "forced to rerun": row.forced,
        "shared context": row.shared_context,
    }
    return {
        "task": one_line(row.id),
        "name": trial.name,
        "id": one_line(row.trial),
        "side": trial.column.letter,
        "category": one_line(row.category),
        "tier": one_line(row.tier),
        "result": row.result,
        "meaning": term_meaning(row.result),
        "graded": row.graded,
        "interest": trial.interest,
        "facts": list(_list_facts(row)),
        "flags": [{"name": name, "meaning": term_meaning(name)} for name, holds in flags.items() if holds],
        "claim": excerpt(row.summary),
        "reason": excerpt(row.verify_out if row.result == "PASS" else wording.failure_reason(row)),
        "labels": [
            {"name": one_line(name), "meaning": label_meaning(name), "evidence": text}
            for name, text in labels
        ],
    }


def _list_facts(row: Row) -> Iterator[str]:
    """Yield the short facts under a trial's heading: its repeat, time, cost, score and exposure."""
    yield f"pair {row.pair}" if row.pair else f"repeat {row.repeat}"
    if row.graded:
        yield wording.format_seconds(row.secs)
    if used := total_spending([row]):
        yield from amounts.format_tokens_and_cost(used.tokens, used.cost)
    if row.reward is not None:
        yield f"reward {row.reward:g}"
    elif row.score is not None:
        yield f"score {row.score:.3g}"
    yield from describe_row(row)


def _replay_data(row: Row, archive: Archive, replays: Mapping[str, Replay]) -> dict[str, object]:
    """Return the number of the trial's replay in the page, and a note if it is cut or missing."""
    if replay := replays.get(row.trial):
        cut = "The recording was too long, and this is its start."
        return {"replay": replay.number, "replayNote": cut if replay.is_cut else ""}
    missing = "The store has no recording of this trial."
    return {"replay": None, "replayNote": WITHHELD if row.trial in archive.withheld else missing}


def pack_stories(task: Task, archive: Archive) -> str:
    """Return the stories of a task's trials as deflated JSON in base64. Being alike, they compress well."""
    stories = {trial: archive.story(trial.row) for trial in task.trials}
    by_name = {}
    for trial, story in stories.items():
        beside = []
        for other in task.counterparts(trial):
            a, b = (trial, other) if trial.column.letter == "A" else (other, trial)
            beside.append({"trial": other.name, "divergence": find_divergence(stories[a], stories[b])})
        by_name[trial.name] = _story_fields(story) | {"beside": beside}
    return base64.b64encode(zlib.compress(json.dumps(by_name, default=_story_fields).encode())).decode()


def _story_fields(part: object) -> dict[str, object]:
    """Turn a story or a part of one into JSON, without its row, which is unsafe to show."""
    return {name: value for name, value in vars(part).items() if name not in _NOT_IN_THE_PAGE}
