"""The labels against real trials of SmolLM2 1.7B and SmolLM3 3B. The expected labels are model-labelled.

Three patterns were mended after a first look at these same trials, so expect less on other models.
`malformed_call` occurs in none of them, and is tested only on written examples.
"""

import json
from pathlib import Path

from panebench.analysis.labels import find_labels
from panebench.results.transcript import Transcript
from tests.project import CHECKOUT

LABELS = ("false_claim", "no_action", "repeated_call", "tag_leak", "tool_call_as_text", "malformed_call")


def test_the_manual_gives_their_precision_and_recall():
    manual, cells = (CHECKOUT / "docs/figures.md").read_text(), dict.fromkeys(LABELS, "")
    for file in ("real_transcripts.jsonl", "real_transcripts_3b.jsonl"):
        trials = list(map(json.loads, Path(__file__).with_name(file).read_text().splitlines()))
        found = [
            find_labels(
                trial["result"], trial["prompt"], trial["summary"], Transcript(**trial["transcript"]), {}
            )
            for trial in trials
        ]
        for name in LABELS:
            given = {number for number, labels in enumerate(found) if name in labels}
            true = {number for number, trial in enumerate(trials) if name in trial["model_labelled"]}
            cells[name] += f" {len(given & true)} of {len(given)} | {len(given & true)} of {len(true)} |"
        assert f"{len(trials)} real trials" in manual
    table = "".join(f"| `{name}` |{row}\n" for name, row in cells.items())
    assert table in manual, table
