"""`show`: one stored trial, as a story or as a trajectory."""

import json

from panebench.commands.call import Call
from panebench.commands.finding import find
from panebench.commands.options import warn
from panebench.reports.console import Lines, Output
from panebench.reports.dialogue import load_dialogue, to_atif
from panebench.reports.story import load_story
from panebench.reports.trial_text import add_other_trials, add_story


def main(call: Call) -> int:
    found = find(call)
    row, store = found.row, found.store
    warn(filter(None, [found.note]))
    if call.atif:
        print(json.dumps(to_atif(row, load_dialogue(row, store.folder_of(row))), indent=1))
        return 0
    lines = Lines(Output())
    add_story(lines, load_story(row, store), [load_story(partner, store) for partner in found.partners])
    if found.others:
        add_other_trials(lines, found.others)
    lines.print()
    return 0
