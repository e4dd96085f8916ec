"""A scripted model that solves a project's tasks: it has the agent apply the real fix, or run the solution.

    python -m tests.history_model PROJECT_FOLDER [--port N] [--needs TEXT]

That prints its URL, and serves the model "scripted" until it is ended. It knows a task by its prompt, so
not one whose prompt varies. It reports a token for each 4 bytes of a request or a reply.
"""

import argparse
import json
import re
import subprocess
import threading
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

from panebench.agents.profile_fields import Shell
from panebench.gateway.apis import APIS
from panebench.gateway.shell_tool import find_shell_tool
from panebench.specs.repo import is_test_file
from panebench.specs.suite import load_suite
from tests.scripted_apis import ScriptedApis
from tests.scripted_wire import Said

CLAIM = "Done. I made the change."
END = "END_OF_THE_FIX"  # it ends the command, so a request that has it has had the fix


class HistoryModel(ScriptedApis):
    """If `works(request)` is false, it only claims success. The specs are read when a request needs them."""

    def __init__(self, folder, works=lambda request: True, port=0):
        super().__init__(self._answer, port=port)
        self._specs, self._works = Path(folder).resolve() / "specs", works
        self._lock, self._texts, self._tasks = threading.Lock(), [], ()

    def _answer(self, request):
        said = self._reply(request)
        return replace(said, input=_tokens(request), output=_tokens([said.text, said.calls]))

    def _reply(self, request):
        api = next(api for api in APIS if request.api == api.NAME)
        tool = find_shell_tool(request, api.summarize(request.path, request), Shell())
        if not (tool and (task := self._find_task(request))):
            return Said("I know no such task.")
        if mentions(request, END) or not self._works(request):
            return Said(CLAIM)
        said = tool.running(_fix_command(task.repo) if task.comes_from_a_fix else f"{task.solution}\n# {END}")
        return Said(said) if isinstance(said, str) else Said(calls=(astuple(said),))

    def _find_task(self, request):
        with self._lock:
            texts = [path.read_bytes() for path in sorted(self._specs.glob("*.y*ml"))]
            if texts != self._texts:
                self._tasks, self._texts = load_suite([self._specs]).tasks, texts
        body = _without_spaces(request)
        asked = [one for one in self._tasks if one.prompt and _without_spaces(one.prompt) in body]
        return max(asked, key=lambda task: len(task.prompt), default=None)  # one prompt may hold another


def mentions(request, text):
    """Return whether the request has that text, however the agent has wrapped or indented it."""
    return _without_spaces(text) in _without_spaces(request)


def _without_spaces(value):
    return re.sub(r"\\[nrt]| ", "", json.dumps(value)[1:-1])


def _tokens(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()) // 4


def _fix_command(repo):
    """Return a command that applies the fix less its tests, as a patch: that is the size of a real edit."""
    paths = [path for path in repo.changed_paths if not is_test_file(path, repo.test_files)]
    diff = ["git", "--literal-pathspecs", "diff-tree", "--patch", "--binary", repo.at, repo.fix, "--", *paths]
    return f"git apply <<'{END}'\n{subprocess.check_output(diff, cwd=repo.path).decode()}{END}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", metavar="PROJECT_FOLDER")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="Default: a free one.")
    parser.add_argument("--needs", default="", metavar="TEXT", help="Work only if the request has this text.")
    args = parser.parse_args()
    model = HistoryModel(args.folder, lambda request: mentions(request, args.needs), args.port)
    with model, suppress(KeyboardInterrupt):
        print(model.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
