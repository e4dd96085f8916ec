"""`report`: writes HTML, Markdown or JUnit from run records, and overwrites nothing but earlier reports."""

import re
from collections.abc import Sequence
from pathlib import Path

from panebench.commands.args import ReportArgs
from panebench.decide.verdict import mark_judged_rows
from panebench.errors import UsageError
from panebench.reports.console import Lines, Output
from panebench.reports.html import render_html
from panebench.reports.junit import render_junit
from panebench.reports.markdown import FOOTER, render_markdown
from panebench.reports.page_data import WITHHELD, Archive, collect_replays, without_screens
from panebench.results.files import (
    holds_data,
    is_standard_output,
    read_record,
    replace_file,
    split_reference,
    try_read_record,
)
from panebench.results.store import Store
from panebench.text import counted, printable

# How a report of ours begins and ends, in each format.
_OUTLINES = (
    (r"<!doctype html>(?s:(?!<title>).)*<title>[^<]* · panebench</title>", "</html>"),
    (r'<\?xml [^>]*>\s*<testsuites [^>]*name="panebench"', "</testsuites>"),
    (r"## Verdict: [a-z ]+\n|\*\*Gate [a-z]+:\*\* |### .*: \d+/\d+ passed", FOOTER),
)


def main(args: ReportArgs) -> int:
    paths = [split_reference(operand)[0] for operand in args.operands]
    formats = {"--html": args.html, "--markdown": args.markdown, "--junit": args.junit}
    targets = {flag: path for flag, path in formats.items() if path}
    _check_targets(targets, paths)
    records = [mark_judged_rows(read_record(operand)) for operand in dict.fromkeys(args.operands)]
    if not args.attached_replays:
        records = [without_screens(record) for record in records]
    lines = Lines(Output())
    if args.html:
        # A record most often lies in its own store.
        stores = [Store(root) for root in dict.fromkeys([args.results, *(path.parent for path in paths)])]
        attached = {row.trial for one in records if one.mode == "attach" for row in one.rows if row.trial}
        archive = Archive(stores, withheld=frozenset(() if args.attached_replays else attached))
        replays = collect_replays(records, archive)
        replace_file(args.html, render_html(records, archive, replays))
        lines.add(
            "HTML: ",
            (printable(str(args.html)), "cyan"),
            f", with {counted(len(replays), 'terminal recording')}",
        )
        if archive.withheld:
            lines.paragraph(WITHHELD)
    for name, render in (("Markdown", render_markdown), ("JUnit", render_junit)):
        if path := targets.get(f"--{name.lower()}"):
            replace_file(path, render(records))
            lines.add(f"{name}: ", (printable(str(path)), "cyan"))
    # A report on standard output must not end in our own lines.
    if all(path.is_file() and not is_standard_output(path) for path in targets.values()):
        lines.print()
    return 0


def _check_targets(targets: dict[str, Path], records: Sequence[Path]) -> None:
    """Refuse to write a report over a folder, a record, another format's file or a file of the user's."""
    if not targets:
        raise UsageError("report needs a format: give --html FILE, --markdown FILE or --junit FILE.")
    taken = {path.resolve(): "a run record" for path in records}
    for flag, path in targets.items():
        if path.is_dir():
            raise UsageError(f"{flag} {path}: that is a folder. Name a file.")
        if owner := taken.get(path.resolve()) or _what_would_be_lost(path):
            raise UsageError(f"{flag} {path}: that would overwrite {owner}. Name another file.")
        taken[path.resolve()] = f"the file of {flag}"


def _what_would_be_lost(path: Path) -> str | None:
    """Describe what writing to a path would destroy. Return None for nothing, or an earlier report."""
    if not holds_data(path):
        return None
    try:
        text = path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return "a file that cannot be read"
    for opening, ending in _OUTLINES:
        _, found, rest = text.partition(f"\n{ending}")
        if re.match(opening, text) and found and not rest.strip():  # nothing was added around it
            return None
    return "a run record" if try_read_record(path) else "a file that is not a report of panebench's"
