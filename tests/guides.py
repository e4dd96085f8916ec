"""Follows each guide of the manual as it is written, with a scripted model, and checks where it leads."""

import json
import re
import subprocess
from contextlib import suppress

from panebench.sandbox import cli
from panebench.sandbox.container import new_name, remove
from tests import manual, small_agent
from tests.history_model import HistoryModel, mentions
from tests.project import user_environment
from tests.repository import Repository

_GIT_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "A"), ("EMAIL", "a@example.com"))
}


class Reader:
    """Types a guide in an empty folder, with the programs of `bin_folder`.

    Unless `is_thorough`, the small agent stands in for the public ones, and runs select one shipped task.
    """

    def __init__(self, folder, bin_folder, *, is_thorough=False):
        self.folder, self.is_thorough = folder / "work", is_thorough
        self.folder.mkdir(parents=True)
        env, left_out = user_environment(bin_folder), ("TMUX", "PYTHONPATH", "GIT_")
        self.env = {name: value for name, value in env.items() if not name.startswith(left_out)}
        self.env |= _GIT_IDENTITY
        self.replacements = {}
        if not is_thorough:
            small_agent.install(folder)
            agent = folder / "small/agent.py"
            reads = '"".join(path.read_text() for path in Path().glob("AGENTS.md")) + '
            agent.write_text(agent.read_text().replace("SYSTEM = ", f"SYSTEM = {reads}"))
            for number, name in enumerate(("claude-code", "pi")):
                profile = folder / f"agent{number}.yaml"
                profile.write_text(f"extends: small/mine.yaml\nreads: [AGENTS.md]\nenv: {{N: {number}}}")
                self.replacements[name] = str(profile)

    def use(self, model, *, max_trials, only=""):
        """Export what a guide's `console` block asks for, and keep its verdicts short."""
        self.env |= {"PANEBENCH_URL": model.url, "PANEBENCH_MODEL": "scripted", "PANEBENCH_PRICE": "3,15"}
        self.env["PANEBENCH_MAX_TRIALS"] = str(max_trials)
        if only and not self.is_thorough:
            self.env["PANEBENCH_ONLY"] = only

    def follow(self, guide):
        script = manual.script(guide)
        for word, replacement in self.replacements.items():
            script = re.sub(rf"(?<![\w-]){word}(?![\w-])", replacement, script)
        ran = subprocess.run(
            ["sh", "-exc", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert ran.returncode == 0, ran.stdout
        return ran.stdout


def verdicts(output):
    return re.findall(r"^Verdict +(\w+)", output, re.MULTILINE)


def instructions(reader):
    repo = Repository(reader.folder)
    project = '[project]\nname = "sizes"\nversion = "1"\n[tool.setuptools]\npy-modules = ["sizes"]\n'
    test = "from sizes import size\n\n\ndef test_bytes():\n    assert size(5) == '5 B'\n"
    code = "def size(count):\n{}    return f'{{count}} B'\n"
    repo.commit({"pyproject.toml": project, "sizes.py": code.format(""), "tests/test_sizes.py": test})
    test += "\n\ndef test_kilobytes():\n    assert size(2000) == '2 kB'\n"
    fix = code.format("    if count >= 1000:\n        return f'{count // 1000} kB'\n")
    repo.commit({"sizes.py": fix, "tests/test_sizes.py": test}, "Give large sizes in kilobytes")
    with HistoryModel(reader.folder, lambda request: mentions(request, "after your last edit")) as model:
        reader.use(model, max_trials=14)
        output = reader.follow("test-your-instructions")
    assert verdicts(output)[0] == "better", output
    assert "AGENTS.md: used in 7 of 7 trials" in output
    assert (reader.folder / "results/change.html").exists()
    assert not reader.is_thorough or "skill fix-bug: offered in 1 of 1" in output, output
    return output


def agent(reader):
    with HistoryModel(reader.folder, lambda request: mentions(request, "Check your work")) as model:
        reader.use(model, max_trials=100, only="shell-easy")
        output = reader.follow("test-your-agent")
    assert verdicts(output) == ["better"], output
    assert (reader.folder / "results/change.html").exists()
    assert re.search(r"Replay: (\d+) of \1 trials? went as recorded", output)
    return output + reader.follow("gate-pull-requests")


def choice(reader):
    with HistoryModel(reader.folder / "choice") as model:
        reader.use(model, max_trials=30 if reader.is_thorough else 4, only="shell-easy")
        reader.env |= {"CURRENT": "large", "CHEAPER": "small"}
        output = reader.follow("choose-a-model")
    assert verdicts(output) == ["inconclusive"] * 3, output
    assert {request["model"] for request in model.requests} == {"large", "small"}
    return output


def debugging(reader):
    output = reader.follow("debug-a-trial")
    assert 'expected "4", found "3"' in output
    last = json.loads(max(reader.folder.glob("debug/results/run-*.json")).read_text())["rows"]
    assert [(row["result"], row["regraded"]) for row in last] == [("PASS", True)]
    return output


def live_agent(reader):
    box = reader.replacements["box"] = new_name()
    if cli.needs_runc():  # as the guide says to
        reader.replacements["podman run"] = "podman run --runtime runc"
    try:
        with HistoryModel(reader.folder / "live") as model:
            reader.use(model, max_trials=1, only="shell-easy")
            output = reader.follow("measure-a-live-agent")
    finally:
        with suppress(FileNotFoundError):
            subprocess.run(["tmux", "-S", "live.sock", "kill-server"], cwd=reader.folder / "live")
        remove([box])
    record = json.loads((reader.folder / "live/results/baseline-live.json").read_text())
    assert record["mode"] == "attach"
    assert [row["result"] for row in record["rows"] if row["id"] == "shell-easy"] == ["PASS"] * 3
    return output


GUIDES = (instructions, agent, choice, debugging, live_agent)
