"""Puts the small agent of tests/small into a project, and scripts a model for it."""

import json
import shutil
from pathlib import Path

from tests.scripted_model import obeys, prompt_of, say

BOTH = ("--agent", "small/mine.yaml,small/rescuer.yaml")


def install(folder):
    shutil.copytree(Path(__file__).with_name("small"), folder / "small", ignore=shutil.ignore_patterns("__*"))


def writes_it_as_text(request):
    """Write the command as text and not as a tool call, so that only the rescuer passes."""
    return say("Done." if request["messages"][-1]["role"] == "tool" else f"$ {prompt_of(request)}")


def unruly(chance, stall):
    """A script that does all that a bad server may. What it has refused once it refuses again."""
    refused = set()

    def script(request):
        text, drawn = json.dumps(request), chance.random()
        if text in refused or (drawn < 0.15 and len(request["messages"]) > 2):
            refused.add(text)
            return 400, {"error": {"message": "this message is not allowed"}}
        if 0.15 <= drawn < 0.25:
            return 500, {"error": {"message": "error parsing tool call: raw='{'"}}
        if 0.25 <= drawn < 0.35:
            return 200, "<html>garbage"
        if 0.35 <= drawn < 0.45:
            stall()
        return say("I will not.") if drawn > 0.8 else obeys(request)

    return script
