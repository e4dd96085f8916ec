"""The two sides of a comparison: their trials matched by task, and the settings in which they differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from panebench.analysis.exact import Stratum
from panebench.analysis.statistics import group_by_task
from panebench.results.record import Record, Row, Side
from panebench.sandbox import choice
from panebench.text import counted

MatchedTasks = Mapping[str, tuple[Sequence[Row], Sequence[Row]]]  # by task, the trials of A and of B
A, B = 0, 1  # a side's index in such a tuple
SIDE_NAMES = "AB"
# The parts of a key that are no setting of a side, or that are reported from the record's own fields.
_UNLISTED_PARTS = ("task", "repeat", "seed", "lender", "replay", "model", "weights", "mode")
_IMAGES = ("image", "agent image")


@dataclass(frozen=True)
class SideRun:
    """One side of one record."""

    record: Record
    side: Side
    rows: tuple[Row, ...]

    @property
    def is_from_hack_house(self) -> bool:
        return self.record.format is None


def split_by_side(record: Record) -> list[SideRun]:
    return [SideRun(record, side, tuple(record.rows_of(side))) for side in record.sides]


def match_tasks(rows_a: Sequence[Row], rows_b: Sequence[Row]) -> tuple[MatchedTasks, dict[str, str]]:
    """Return the tasks that both sides ran from the same spec, and why any task cannot be compared."""
    a, b = group_by_task(rows_a), group_by_task(rows_b)
    matched, left_out = {}, {}
    for task in a | b:
        if task not in a or task not in b:
            left_out[task] = "only in A" if task in a else "only in B"
        elif len({row.parts["task"] for row in (*a[task], *b[task]) if "task" in row.parts}) > 1:
            left_out[task] = "spec differs"
        else:
            matched[task] = (a[task], b[task])
            if ungraded := [SIDE_NAMES[s] for s in (A, B) if not any(row.graded for row in matched[task][s])]:
                left_out[task] = f"not graded in {' or '.join(ungraded)}"
    return matched, left_out


def rows_of_side(side: int, tasks: MatchedTasks) -> list[Row]:
    return [row for both in tasks.values() for row in both[side]]


def without_shared_trials(tasks: MatchedTasks) -> MatchedTasks:
    """Drop the trials that are on both sides, as when one record reuses those of the other."""
    own = {}
    for task, (a, b) in tasks.items():
        shared = ({row.trial for row in a} & {row.trial for row in b}) - {""}
        own[task] = ([r for r in a if r.trial not in shared], [r for r in b if r.trial not in shared])
    return own


def count_strata(tasks: MatchedTasks, *, errors_fail: bool = False) -> list[Stratum]:
    """Count each task's passes and graded trials on both sides. A task that one side lacks is dropped."""

    def count(rows: Sequence[Row]) -> tuple[int, int]:
        trials = sum(row.graded or (errors_fail and row.result == "ERROR") for row in rows)
        return sum(row.result == "PASS" for row in rows), trials

    strata = (Stratum(*count(a), *count(b)) for a, b in tasks.values())
    return [stratum for stratum in strata if stratum.trials_a and stratum.trials_b]


def find_differences(a: SideRun, b: SideRun) -> dict[str, str]:
    """Return each setting that differs between the sides, with its change in words."""
    found = {}
    if a.is_from_hack_house != b.is_from_hack_house:
        found["runner"] = "hack-house → panebench" if a.is_from_hack_house else "panebench → hack-house"
    for what, before, after in (("agent", a.side.agent, b.side.agent), ("model", a.side.model, b.side.model)):
        if before != after:
            found[what] = f"{before} → {after}"
    if a.is_from_hack_house or b.is_from_hack_house:
        return found
    if a.record.mode != b.record.mode:
        found["mode"] = f"{a.record.mode} → {b.record.mode}"
    if "model" not in found and a.side.weights != b.side.weights:
        found["weights"] = _format_change(a.side.weights, b.side.weights)
    versions = [run.side.version or run.record.versions.get(run.side.agent, "") for run in (a, b)]
    if all(versions) and versions[0] != versions[1]:
        found["version"] = " → ".join(versions)
    if a.side.config != b.side.config:
        found["config"] = " → ".join(run.side.config or "the tasks' own" for run in (a, b))
    # No hash is shown where the versions or the files say all that there is to say.
    has_files = None not in (a.side.files, b.side.files) and a.side.files != b.side.files
    is_explained = a.side.settings == b.side.settings != "" and (has_files or "version" in found)
    explained = ["profile", *(_IMAGES if "version" in found else ())] if is_explained else []
    explained += ["config", "mcp image"] if has_files else []
    if a.side.profile != b.side.profile and not is_explained:
        found["profile"] = _format_change(a.side.profile, b.side.profile)
    if files := ", ".join(_changed_harness_files(a.side.harness, b.side.harness)):
        found["harness"] = files
    for part, change in _changed_key_parts(a, b):
        # A record that lists no harness files still has their hash in its rows.
        if part not in explained and (part not in ("profile", "harness", "config") or part not in found):
            found[part] = change
    jobs_a, jobs_b = (max((row.jobs for row in run.rows), default=1) for run in (a, b))
    if jobs_a != jobs_b:
        found["trials at once"] = f"{jobs_a} → {jobs_b}"
    return found


def _changed_harness_files(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for name in sorted(before | after):
        if before.get(name) != after.get(name):
            if name in before and name in after:
                yield f"{name} (changed)"
            else:  # the file may be on both sides, and count as the agent's on only one
                yield f"{name} ({'newly' if name in after else 'no longer'} included)"


def _changed_key_parts(a: SideRun, b: SideRun) -> Iterator[tuple[str, str]]:
    """Yield each part of the trials' keys that differs on the common tasks, with its change in words."""
    parts_a, parts_b = ({row.id: row.parts for row in run.rows if row.parts} for run in (a, b))
    common = [task for task in parts_a if task in parts_b]
    changes: dict[str, list[tuple[str, str]]] = {}
    for task in common:
        for part in (parts_a[task].keys() & parts_b[task].keys()) | {"params", "server", "engine"}:
            absent = choice.DEFAULT if part == "engine" else "none"
            before, after = (parts[task].get(part, absent) for parts in (parts_a, parts_b))
            if before != after:
                changes.setdefault(part, []).append((before, after))
    if "task" in changes:
        yield "specs", counted(len(changes["task"]), "task")
    for part, values in sorted(changes.items()):
        if part not in _UNLISTED_PARTS:
            how = _format_change(*values[0]) if len(set(values)) == 1 else "changed"
            yield part, how if len(values) == len(common) else f"{how} in {counted(len(values), 'task')}"


def _format_change(before: str, after: str) -> str:
    return f"{_shorten_hash(before)} → {_shorten_hash(after)}"


def _shorten_hash(value: str) -> str:
    digits = value.removeprefix("sha256:")
    is_hash = len(digits) >= 32 and not digits.strip("0123456789abcdef")
    return digits[:12] if is_hash else value or "unknown"


def find_warnings(a: SideRun, b: SideRun, rows_a: Sequence[Row], rows_b: Sequence[Row]) -> Iterator[str]:
    """Yield a sentence for each way in which the making of these rows weakens a verdict on them."""
    for name, run, rows in (("A", a, rows_a), ("B", b, rows_b)):
        graded = [row for row in rows if row.graded]
        if n := sum(row.forced for row in graded):
            yield f"{name} has {counted(n, 'trial')} forced to rerun. Rerunning bad results biases a rate."
        # hack-house's own runner never clears its agent's context.
        if n := sum(row.shared_context or run.is_from_hack_house for row in graded):
            yield f"{name} has {counted(n, 'attached trial')} that shared one context: p may be too low."
        if run.record.interrupted and not run.record.decision:  # whose verdict holds wherever it stops
            yield f"{name} is from a run that was interrupted."
    before, after = ({r.parts["grading"] for r in rows if "grading" in r.parts} for rows in (rows_a, rows_b))
    if before and after and before != after:
        yield (
            "The sides were graded by different versions of panebench, which can change a grade or a hash "
            "by itself. Make the older record again."
        )
