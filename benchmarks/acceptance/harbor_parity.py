"""Runs the same Harbor tasks under Harbor and under panebench, and compares the outcomes.

    python -m benchmarks.acceptance.harbor_parity [FOLDER [TASK...]]

`harbor` and `podman-compose` must be on PATH, and the sandbox image must exist. The tasks are made with
`harbor task init`. FOLDER, which must be new, keeps them and both sides' logs. Exits 1 on a difference.

Each side's oracle plays each task, and both must give the same result and reward.
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.scratch import podman_settings
from panebench.plan.images import context_tag
from panebench.sandbox import cli, images
from panebench.specs.harbor.files import BuildContext

Verdict = tuple[str, float | None]


def rewarding(condition: str) -> str:
    return f"if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


@dataclass(frozen=True)
class Step:
    solve: str
    test: str
    line: str = ""  # for its table
    setup: str = ""


@dataclass(frozen=True)
class Case:
    solve: str
    test: str
    expected: Verdict
    dockerfile: str = ""
    tables: dict[str, str] = field(default_factory=dict)  # lines to add to task.toml
    top: str = ""  # its lines before any table
    mode: str = "shared"
    has_own_image: bool = True  # of a separate verifier
    steps: tuple[Step, ...] = ()  # in place of `solve` and `test`


RIGHT, WRONG = Step("true", rewarding("true")), Step("true", rewarding("false"))
HALF = "echo 0.5 > /logs/verifier/reward.txt"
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
    "steps": Case(
        "",
        "",
        ("PASS", 1),
        steps=(
            Step(
                "cp given one; touch /logs/artifacts/old", rewarding("grep -q a one"), setup="echo a > given"
            ),
            Step(
                "echo $(cat given) $(find /tests /logs/artifacts -type f) > two",
                rewarding('[ "$(cat two) $STEP" = "a b /logs/artifacts/old 2" ]'),
                'verifier.env.STEP = "2"',
                setup="echo b >> given",
            ),
        ),
    ),
    "steps-mean": Case("", "", ("FAIL", 0.5), steps=(WRONG, RIGHT)),
    "steps-final": Case(
        "", "", ("PASS", 1), top='multi_step_reward_strategy = "final"', steps=(WRONG, RIGHT)
    ),
    "steps-min-reward": Case(
        "", "", ("FAIL", 0.75), steps=(RIGHT, Step("true", HALF, "min_reward = 1"), RIGHT)
    ),
    "steps-failed-setup": Case(
        "", "", ("FAIL", 0.5), steps=(Step("true", HALF), Step("", "", setup="exit 1"))
    ),
    "separate": Case(
        "mkdir out; touch out/{a,b.log} alone unlisted /logs/artifacts/c; ln -s /tests/test.sh out/peek; "
        "ln -s a out/near",
        rewarding(
            '[ "$(echo $(find /app /logs/artifacts ! -type d | sort))" = '
            '"/app/alone /app/hooked /app/out/a /app/out/near /logs/artifacts/c" ] && [ ! -e /agents-image ]'
        ),
        ("PASS", 1),
        "RUN touch /agents-image",
        {"verifier": 'collect = [{command = "cp alone hooked"}]'},
        'artifacts = ["/app/alone", "/app/absent", "/app/hooked", '
        '{source = "/app/out", exclude = ["*.log"]}]',
        mode="separate",
    ),
    "separate-unlisted": Case("touch answer", rewarding("[ -f /app/answer ]"), ("FAIL", 0), mode="separate"),
    "separate-same-image": Case(
        "rm /agents-image; touch answer",
        rewarding("[ -f /agents-image ] && [ -f answer ]"),
        ("PASS", 1),
        "RUN touch /agents-image",
        top='artifacts = ["/app/answer"]',
        mode="separate",
        has_own_image=False,
    ),
    "separate-steps": Case(
        "",
        "",
        ("PASS", 1),
        mode="separate",
        steps=(
            Step("touch one", rewarding("[ -f one ]"), 'artifacts = ["/app/one"]'),
            Step("cp one two", rewarding("[ -f two ] && [ ! -f one ]"), 'artifacts = ["/app/two"]'),
        ),
    ),
}


def append(path: Path, text: str) -> None:
    path.write_text(f"{path.read_text()}\n{text}\n")


def scaffold(tasks: Path, name: str, case: Case, base: str) -> None:
    options = ["--verifier-mode", case.mode, "--no-pytest", "--include-canary-strings"]
    options += ["--steps", str(len(case.steps))] if case.steps else []
    command = ["harbor", "task", "init", f"parity/{name}", "-p", str(tasks), *options]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    folder, head = tasks / name, f"FROM {base}\nWORKDIR /app\nLABEL case={name}\n"
    (folder / "environment/Dockerfile").write_text(f"{head}{case.dockerfile}\n")
    for number, step in enumerate(case.steps or [Step(case.solve, case.test)], 1):
        own = folder / f"steps/step-{number}" if case.steps else folder
        append(own / "instruction.md", f"Solve part {number} of the task called {name}.")
        append(own / "solution/solve.sh", step.solve)
        append(own / "tests/test.sh", step.test)
        if step.setup:
            (own / "workdir").mkdir()
            (own / "workdir/setup.sh").write_text(step.setup)
        if case.mode == "separate":
            (own / "tests/Dockerfile").write_text(f"{head}COPY . /tests/\n")
        if not case.has_own_image:
            (own / "tests/Dockerfile").unlink()
    (folder / "task.toml").write_text(configured((folder / "task.toml").read_text(), case))


def configured(config: str, case: Case) -> str:
    config = re.sub(r"^(artifacts|collect) = \[\]\n", "", config, flags=re.MULTILINE)
    for table, line in case.tables.items():
        if f"[{table}]\n" not in config:
            sys.exit(f"Harbor's scaffold no longer has a [{table}] table.")
        config = config.replace(f"[{table}]\n", f"[{table}]\n{line}\n")
    config = re.sub(r"^\[+steps\b.*\n(?:(?!\[).*\n)*", "", config, flags=re.MULTILINE)
    steps = (f'[[steps]]\nname = "step-{n}"\n{step.line}\n' for n, step in enumerate(case.steps, 1))
    return "\n".join([case.top, config, *steps])


def under_harbor(folder: Path) -> dict[str, Verdict]:
    command = ["harbor", "run", "-p", "tasks", "-a", "oracle", "-e", "podman", "-o", "jobs", "-n", "2", "-y"]
    env = os.environ | podman_settings(folder)
    subprocess.run(command, cwd=folder, env=env, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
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


def compare(folder: Path, names: list[str]) -> int:
    cases = {name: CASES[name] for name in names or CASES}
    # Harbor removes images when it ends, so it gets a copy of ours.
    base = f"localhost/panebench-parity:{secrets.token_hex(4)}"
    (folder / "base").mkdir()
    (folder / "base/Dockerfile").write_text(f"FROM {images.DEFAULT_IMAGE}\nLABEL copy={base}\n")
    images.build(base, folder / "base")
    made = [base]
    try:
        for name, case in cases.items():
            scaffold(folder / "tasks", name, case, base)
        for dockerfile in folder.glob("tasks/**/Dockerfile"):
            made.insert(0, context_tag(BuildContext(dockerfile.parent), images.image_id))
        ours, theirs = under_panebench(folder), under_harbor(folder)
    finally:
        cli.start("rmi", "--ignore", *made)

    def shown(verdict: Verdict | None) -> str:
        result, reward = verdict or ("not run", None)
        return result if reward is None else f"{result}, {reward:g}"

    print("| Task | Harbor | panebench |\n|---|---|---|")
    for name in cases:
        print(f"| {name} | {shown(theirs.get(name))} | {shown(ours.get(name))} |")
    return int(any(not case.expected == ours.get(name) == theirs.get(name) for name, case in cases.items()))


def main() -> int:
    os.environ["HARBOR_TELEMETRY"] = "0"
    if len(sys.argv) > 1:
        Path(sys.argv[1]).mkdir(parents=True)
        return compare(Path(sys.argv[1]).absolute(), sys.argv[2:])
    with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
        return compare(Path(folder), [])


if __name__ == "__main__":
    sys.exit(main())
