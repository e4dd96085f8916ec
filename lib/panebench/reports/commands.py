"""The bodies of `compare` and `report`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from panebench.analysis.comparison import compare_runs
from panebench.analysis.differences import Run, runs_of
from panebench.analysis.gate import gate
from panebench.errors import UsageError
from panebench.reports import wording
from panebench.reports.account import comparisons_in
from panebench.reports.lines import Lines
from panebench.reports.verdict import print_comparison
from panebench.results.files import read_record, replace_file
from panebench.results.record import Record, Row
from panebench.text import counted, printable


def compare(paths: Sequence[Path], *, as_json: bool, max_drop: float | None, console: Console) -> int:
    if max_drop is not None and not 0 <= max_drop <= 1:
        raise UsageError(f"--max-drop {max_drop:g}: give a rate from 0 to 1, such as 0.1 for 10 points.")
    a, b = _two_runs(paths)
    if max_drop is not None and a.foreign != b.foreign:
        raise UsageError(
            f"--max-drop: {paths[0 if a.foreign else 1]} is from hack-house's own runner, whose prompts and "
            "verifiers differ from ours. Gate against a record of the same runner."
        )
    comparison = compare_runs(a, b)
    gated = None if max_drop is None else gate(comparison, a, max_drop)
    if as_json:
        data = comparison.model_dump(mode="json") | {"gate": gated.model_dump(mode="json") if gated else None}
        print(json.dumps(data, indent=1), file=console.file)
    else:
        print_comparison(comparison, console, gated)
    if not comparison.tasks:
        return 2
    return 1 if comparison.verdict == "worse" or (gated and not gated.passed) else 0


def print_ab(record: Record, console: Console) -> None:
    """Each later side of the record against its first."""
    for comparison in comparisons_in([record]) if record.sides else ():
        console.line()
        print_comparison(comparison, console)


def report(
    paths: Sequence[Path],
    *,
    html: Path | None,
    markdown: Path | None,
    junit: Path | None,
    attached_replays: bool,
    recording: Callable[[Row], Path | None],
    console: Console,
) -> int:
    from panebench.reports.html import render_html
    from panebench.reports.junit import render_junit
    from panebench.reports.markdown import render_markdown
    from panebench.reports.replays import collect_replays, without_screens

    targets = {"--html": html, "--markdown": markdown, "--junit": junit}
    if not paths:
        raise UsageError("report needs a run record: report RECORD... --html FILE")
    _check_targets({flag: path for flag, path in targets.items() if path}, paths)
    records = [read_record(path) for path in dict.fromkeys(paths)]
    if not attached_replays:
        records = [without_screens(record) for record in records]
    lines = Lines(console)
    if html:
        replays = collect_replays(records, recording, attached=attached_replays)
        replace_file(html, render_html(records, replays))
        lines.add(
            "HTML: ", (printable(str(html)), "cyan"), f", with {counted(len(replays.packed), 'replay')}"
        )
        if replays.withheld:
            lines.paragraph("Attached replays can show other people's chat. --attached-replays puts them in.")
    for name, path, render in (("Markdown", markdown, render_markdown), ("JUnit", junit, render_junit)):
        if path:
            replace_file(path, render(records))
            lines.add(f"{name}: ", (printable(str(path)), "cyan"))
    # A report on standard output must not end in our own lines.
    if all(path.is_file() and not _is_output(path) for path in targets.values() if path):
        lines.print()
    return 0


def _is_output(path: Path) -> bool:
    return str(path) in ("/dev/stdout", "/dev/fd/1")


def _two_runs(paths: Sequence[Path]) -> tuple[Run, Run]:
    if len(paths) not in (1, 2):
        raise UsageError(f"compare takes two run records, the baseline first. It was given {len(paths)}.")
    found = []
    for path in paths:
        runs = runs_of(read_record(path))
        sides = wording.names([wording.side_name(run.side) for run in runs])
        if len(paths) == 2 and len(runs) > 1:
            raise UsageError(
                f"{path}: holds {len(runs)} sides ({sides}), so it cannot stand for one. "
                "Give it alone, or write a record of one side: run that agent and model again with --out."
            )
        if len(paths) == 1 and len(runs) != 2:
            raise UsageError(
                f"{path}: holds {counted(len(runs), 'side')} ({sides}). "
                "Give two records, the baseline first, or one record with two sides."
            )
        found += runs
    return found[0], found[1]


def _check_targets(targets: dict[str, Path], records: Sequence[Path]) -> None:
    if not targets:
        raise UsageError("report needs a format: give --html FILE, --markdown FILE or --junit FILE.")
    taken = {path.resolve(): "a run record" for path in records}
    for flag, path in targets.items():
        if path.is_dir():
            raise UsageError(f"{flag} {path}: that is a folder. Name a file.")
        if owner := taken.get(path.resolve()) or (_holds_record(path) and "a run record"):
            raise UsageError(f"{flag} {path}: that would overwrite {owner}. Name another file.")
        taken[path.resolve()] = f"the file of {flag}"


def _holds_record(path: Path) -> bool:
    """`report --html a.json b.json`, with the file name forgotten, must not cost the user a.json."""
    if not path.is_file() or _is_output(path):
        return False
    try:
        read_record(path)
    except UsageError:
        return False
    return True
