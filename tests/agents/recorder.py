"""`recorder.py FILE ARGUMENTS…` is `panebench ARGUMENTS…`, and keeps each screen of the turn in FILE."""

import json
import sys
from itertools import dropwhile
from pathlib import Path

from panebench.__main__ import main
from panebench.terminal.turn import NO_TRAFFIC, Turn

_PACE = 0.4  # seconds between the frames that are kept, while nothing that matters changes
_LAST_ROWS = {"claude-code": 5, "copilot-cli": 5}  # proprietary, so we keep only the input box and its hints


def record(path):
    rows, frames, head, seen = {}, [], {}, [None]
    see = Turn.observe

    def packed(screen):
        title, kept = screen.title, screen.rows
        if most := _LAST_ROWS.get(path.stem):
            last = screen.text.rstrip().split("\n")[-most:]
            title, kept = "", list(dropwhile(lambda row: not row.startswith("──"), last))
        return [title, screen.width, [rows.setdefault(row, len(rows)) for row in kept]]

    def seeing(turn, screen, now, traffic=NO_TRAFFIC):
        ending = see(turn, screen, now, traffic)
        head.setdefault("before", packed(turn.before))
        head["sent"] = turn.sent
        state = (turn.rules.state(screen), traffic)
        if ending or state != seen[0] or now - frames[-1][0] >= _PACE:
            frames.append([now, traffic.in_flight, traffic.last, packed(screen)])
        seen[0] = state
        return ending

    Turn.observe = seeing
    try:
        return main()
    finally:
        whole = json.dumps(head | {"rows": list(rows), "frames": frames}, ensure_ascii=False, separators=",:")
        path.write_text(whole + "\n", encoding="utf-8")


if __name__ == "__main__":
    sys.exit(record(Path(sys.argv.pop(1))))
