"""The stand-in's switches. A prompt that holds `case-NAME` gets those under NAME in FOLDER/cases.json."""

import json
import re
from typing import NamedTuple


class Case(NamedTuple):
    dropped_enters: int = 0
    start: float = 0  # seconds before the first sign of work
    think: float = 0.03
    gap: float = 0  # seconds that the tool takes, with the footer idle
    solves: bool = True  # else it writes the wrong text, and claims success all the same
    # close, silent (no closing message), error, ignore (never engages), hang, or die
    end: str = "close"
    words: str = "wrote out.txt"
    # Messages for the client: once the agent thinks, while its tool runs, and before it closes.
    first: tuple = ()
    during: tuple = ()
    last: tuple = ()


def case_of(folder, prompt):
    named = re.search(r"case-(\w+)", prompt)
    return Case(**json.loads((folder / "cases.json").read_text())[named[1]]) if named else Case()
