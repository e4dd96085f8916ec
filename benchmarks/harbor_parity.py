"""Runs the same Harbor tasks under Harbor and under panebench, and compares the outcomes.

    python benchmarks/harbor_parity.py [FOLDER]

`harbor` and `podman-compose` must be on PATH, and the sandbox image must exist. The tasks are made with
`harbor task init`. FOLDER, which must be new, keeps them and both sides' logs. Exits 1 on a difference.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from panebench.plan.images import context_tag
from panebench.sandbox import cli, images
from panebench.specs.harbor.files import read_context

Verdict = tuple[str, float | None]


def rewarding(condition: str) -> str:
    return f"if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


@dataclass(frozen=True)
class Case:
    solve: str
    test: str
    expected: Verdict
    dockerfile: str = ""
    tables: dict[str, str] = field(default_factory=dict)  # lines to add to task.toml


CASES = {
    "passing": Case(
        "sort -n numbers > sorted",
        rewarding('[ "$(xargs < /app/sorted)" = "1 2 3" ]') + "\nexit 7",
        ("PASS", 1),
        "RUN seq 3 -1 1 > numbers",
    ),
    "failing": Case("echo wrong > answer", rewarding("grep -qx right answer"), ("FAIL", 0)),
    "rewardless": Case("echo 1 > /logs/verifier/reward.txt", "echo no reward here", ("ERROR", None)),
    "fraction": Case(
        "true",
        """echo 1 > /logs/verifier/reward.txt; echo '{"reward": 0.5}' > /logs/verifier/reward.json""",
        ("FAIL", 0.5),
    ),
    "users-and-env": Case(
        'echo "$(id -un) $HOME $PWD $BOTH $SOLVING ${CHECKING-unset}" $(ls -d /tests 2>/dev/null) > seen',
        rewarding(
            '[ "$(cat seen)" = "worker /home/worker /srv a b unset" ] && '
            '[ "$(id -un) $PWD $BOTH ${SOLVING-unset} $CHECKING" = "root /srv a unset c" ]'
        ),
        ("PASS", 1),
        "RUN useradd -m worker && chown worker /srv",
        {
            "agent": 'user = "worker"',
            "environment": 'workdir = "/srv"',
            "environment.env": 'BOTH = "a"',
            "solution.env": 'SOLVING = "b"',
            "verifier.env": 'CHECKING = "${PARITY_UNSET:-c}"',
        },
    ),
    "entrypoint": Case(
        "true",
        rewarding("[ -f /tmp/started ]"),
        ("PASS", 1),
        r'ENTRYPOINT ["sh", "-c", "touch /tmp/started; exec \"$@\"", "sh"]',
        {"environment": 'healthcheck = { command = "test -f /tmp/started", interval_sec = 1 }'},
    ),
}


def append(path: Path, text: str) -> None:
    path.write_text(f"{path.read_text()}\n{text}\n")


def scaffold(tasks: Path, name: str, case: Case, base: str) -> None:
    options = ["--verifier-mode", "shared", "--no-pytest", "--include-canary-strings"]
    command = ["harbor", "task", "init", f"parity/{name}", "-p", str(tasks), *options]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    folder = tasks / name
    append(folder / "instruction.md", f"Solve the task called {name}.")
    append(folder / "solution/solve.sh", case.solve)
    append(folder / "tests/test.sh", case.test)
    dockerfile = f"FROM {base}\nWORKDIR /app\nLABEL case={name}\n{case.dockerfile}\n"
    (folder / "environment/Dockerfile").write_text(dockerfile)
    config = (folder / "task.toml").read_text()
    for table, line in case.tables.items():
        if f"[{table}]\n" not in config:
            sys.exit(f"Harbor's scaffold no longer has a [{table}] table.")
        config = config.replace(f"[{table}]\n", f"[{table}]\n{line}\n")
    (folder / "task.toml").write_text(config)


def under_harbor(folder: Path) -> dict[str, Verdict]:
    command = ["harbor", "run", "-p", "tasks", "-a", "oracle", "-e", "podman", "-o", "jobs", "-n", "2", "-y"]
    subprocess.run(command, cwd=folder, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    verdicts: dict[str, Verdict] = {}
    for path in folder.glob("jobs/*/*/result.json"):
        trial = json.loads(path.read_text())
        name = trial["task_name"].rpartition("/")[2]
        if not (error := trial["exception_info"]):
            reward = trial["verifier_result"]["rewards"]["reward"]
            verdicts[name] = ("PASS" if reward == 1 else "FAIL", reward)
        elif error["exception_type"] == "RewardFileNotFoundError":
            verdicts[name] = ("ERROR", None)
        else:  # Harbor's own failure must not pass for a missing reward
            verdicts[name] = (error["exception_type"], None)
    return verdicts


def under_panebench(folder: Path) -> dict[str, Verdict]:
    flags = ["--suite", "tasks", "--model", "oracle", "--out", "record.json"]
    subprocess.run(
        [sys.executable, "-m", "panebench", "run", *flags], cwd=folder, stdout=sys.stderr, check=False
    )
    verdicts: dict[str, Verdict] = {}
    for row in json.loads((folder / "record.json").read_text())["rows"]:
        is_other_error = row["result"] == "ERROR" and "left no reward" not in row["reason"]
        verdicts[row["id"]] = ("another ERROR" if is_other_error else row["result"], row["reward"])
    return verdicts


def compare(folder: Path) -> int:
    # Harbor removes images when it ends, so it gets a copy of ours.
    base = f"localhost/panebench-parity:{secrets.token_hex(4)}"
    (folder / "base").mkdir()
    (folder / "base/Dockerfile").write_text(f"FROM {images.DEFAULT_IMAGE}\nLABEL copy={base}\n")
    images.build(base, folder / "base")
    made = [base]
    try:
        for name, case in CASES.items():
            scaffold(folder / "tasks", name, case, base)
            made.insert(
                0, context_tag(read_context(folder / "tasks" / name / "environment"), images.image_id)
            )
        ours, theirs = under_panebench(folder), under_harbor(folder)
    finally:
        cli.start("rmi", "--ignore", *made)

    def shown(verdict: Verdict | None) -> str:
        result, reward = verdict or ("not run", None)
        return result if reward is None else f"{result}, {reward:g}"

    print("| Task | Harbor | panebench |\n|---|---|---|")
    for name in CASES:
        print(f"| {name} | {shown(theirs.get(name))} | {shown(ours.get(name))} |")
    return int(any(not case.expected == ours.get(name) == theirs.get(name) for name, case in CASES.items()))


def main() -> int:
    os.environ["HARBOR_TELEMETRY"] = "0"
    if len(sys.argv) > 1:
        Path(sys.argv[1]).mkdir(parents=True)
        return compare(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
        return compare(Path(folder))


if __name__ == "__main__":
    sys.exit(main())
