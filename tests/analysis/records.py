"""Run records made from a few letters: "PPF" is a task that passed twice and failed once."""

import itertools

from panebench.results.files import write_record
from panebench.results.record import Record, Row, Side

RESULTS = {"P": "PASS", "F": "FAIL", "T": "TIMEOUT", "E": "ERROR", "S": "SKIP"}
_trials = itertools.count()


def rows_of(tasks, **fields):
    """`tasks` maps ids to letters, or lists the letters of the tasks t0, t1 and so on."""
    named = tasks if isinstance(tasks, dict) else {f"t{index}": text for index, text in enumerate(tasks)}
    defaults = {"agent": "builtin", "model": "m", "category": "shell", "tier": "easy", "secs": 2.0}
    return [
        Row(
            **{"parts": {"task": name}, **defaults, **fields},
            id=name,
            result=RESULTS[letter],
            repeat=repeat,
            trial=f"trial{next(_trials)}",
        )
        for name, letters in named.items()
        for repeat, letter in enumerate(letters, 1)
    ]


def record_of(rows, **fields):
    names = dict.fromkeys((row.agent, row.model) for row in rows)
    sides = [Side(agent=agent, model=model) for agent, model in names]
    defaults = {
        "format": 1,
        "ts": "2026-12-25T10:00:00+00:00",
        "model": "m",
        "mode": "launch",
        "sides": sides,
    }
    return Record(**{**defaults, **fields}, rows=rows)


def saved(path, rows, **fields):
    write_record(record_of(rows, **fields), path)
    return path
