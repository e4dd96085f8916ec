"""Puts the files of each side into a run's record, with their texts for the diffs, less any secret."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from panebench.agents.inventory import Placed
from panebench.errors import TaskError
from panebench.plan.plan import Plan
from panebench.results.record import SideFile
from panebench.trials.redaction import redact
from panebench.values import FileRole

_MAX_FILE, _MAX_ALL = 2**18, 2**20  # characters of text
Inventories = Mapping[str, Sequence[Placed]]  # by side


def take_inventories(plan: Plan) -> Inventories:
    """List the files of each side that has a trial. No task's fix is taken into account."""
    found = {}
    sides = {side.name: side for side in plan.request.sides}  # a trial of `ablate` lacks some of its side's
    for name, trial in {trial.side.name: trial for trial in plan.trials}.items():
        try:
            found[name] = replace(trial, side=sides[name], config=sides[name].config).inventory()
        except TaskError:  # so that no gate takes the side to be tried
            lost = f"the files of {name}, which changed during the run"
            found[name] = [Placed(lost, trial.agent.profile_hash, role=FileRole.INSTRUCTIONS)]
    return found


def describe_files(files: Sequence[Placed]) -> dict[str, SideFile]:
    return {redact(file.path): SideFile(hash=file.hash, role=file.role, item=file.item) for file in files}


def collect_texts(inventories: Inventories) -> dict[str, str]:
    """Return the masked texts by hash. If not all fit, those that differ between the sides come first."""
    files = [file for of_side in inventories.values() for file in of_side]
    sides = Counter(file.hash for file in files)
    files.sort(key=lambda one: (sides[one.hash], one.role is not FileRole.INSTRUCTIONS, len(one.text)))
    texts, room = {}, _MAX_ALL
    for file in files:
        fits = file.hash not in texts and len(file.text) <= min(room, _MAX_FILE)
        if fits and (text := file.masked_text()) is not None and len(text) <= _MAX_FILE:
            texts[file.hash] = text
            room -= len(text)
    return texts
