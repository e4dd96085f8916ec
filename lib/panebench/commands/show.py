"""`show`: one stored trial, as a story or as a trajectory."""

import json

from panebench.commands.call import Call
from panebench.commands.finding import find
from panebench.commands.options import warn
from panebench.reports.atif import trajectory
from panebench.reports.console import Output
from panebench.reports.dialogue import dialogue_of
from panebench.reports.lines import Lines
from panebench.reports.story import story_of
from panebench.reports.telling import list_others, tell


def main(call: Call) -> int:
    found = find(call)
    row, store = found.row, found.store
    warn(filter(None, [found.note]))
    if call.atif:
        print(json.dumps(trajectory(row, dialogue_of(row, store.folder_of(row))), indent=1))
        return 0
    lines = Lines(Output())
    tell(lines, story_of(row, store), [story_of(partner, store) for partner in found.partners])
    if found.others:
        list_others(lines, found.others)
    lines.print()
    return 0
