"""Measures how many of a real agent's calls are lent by its twin, and replays them with no server.

    python -m benchmarks.acceptance.agent_replies [--agent NAME]... [--max-trials N] [-n N] [--folder DIR]

Each agent meets a copy that has one more, unused, variable, under --decide and a scripted model. Then the
server is stopped, and the copy replays the first side's trials in a time zone where it is another day.
Exits 1 unless every call was lent and every trial went as recorded.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.acceptance.agents import CAP
from benchmarks.scratch import CHECKOUT
from panebench.agents.agent import load_agent
from tests.agents.dialects import AGENTS, Reciter

ZONES = Path("/usr/share/zoneinfo")
# Some agents name the zone, and only our change of day alters it.
ZONE = r"(?:\S+ \()?UTC[+-]\d\d:00\)?|Etc/(?:UTC|GMT[+-]\d+)"
PARTS = {
    "Put the word hello in greeting.txt.": ["echo hello > greeting.txt", "It is there."],
    "Put a copy of word.txt in copy.txt.": ["cat word.txt", "cp word.txt copy.txt", "It is copied."],
}
GREET, COPY = PARTS
TASKS = [
    {"id": "greet", "prompt": GREET, "verify": [{"file": "greeting.txt", "equals": "hello"}]},
    {
        "id": "copy",
        "files": {"word.txt": "amber"},
        "prompt": COPY,
        "verify": [{"file": "copy.txt", "equals": "amber"}],
    },
]


def run(folder: Path, name: str, sides: dict, *flags: str) -> list[dict]:
    """The rows of one run, which leaves its sides, its output and its record under `name`."""
    file, log, out = (folder / f"{name}.{kind}" for kind in ("yaml", "log", "json"))
    file.write_text(json.dumps({"sides": sides}))
    flags = ("--sides", file.name, "--out", out.name, "--timeout", str(CAP), *flags)
    with log.open("w") as output:
        command = [sys.executable, "-P", "-m", "panebench", "run", *flags]
        subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False
        )
    if not out.exists():
        sys.exit(f"It could not be run:\n{log.read_text()}")
    return json.loads(out.read_text())["rows"]


def measure(agent: str, options: argparse.Namespace) -> tuple[str, bool]:
    """The agent's row of the table, and whether all is well."""
    folder, jobs = options.folder.resolve() / agent, ("-n", str(options.n))
    shutil.rmtree(folder / "results", ignore_errors=True)
    for name in ("decide.json", "replay.json"):
        (folder / name).unlink(missing_ok=True)
    (folder / "specs").mkdir(parents=True, exist_ok=True)
    (folder / "specs/files.yaml").write_text(json.dumps({"tasks": TASKS}))
    sides = {"first": {"agent": agent}, "copy": {"agent": agent, "env": {"UNUSED": "1"}}}
    with Reciter(agent, PARTS) as model:
        flags = ("--decide", "--max-trials", str(options.max_trials), *jobs, *model.flags)
        rows = run(folder, "decide", sides, *flags)
    zone = "Etc/GMT-14" if datetime.now(UTC).hour >= 11 else "Etc/GMT+12"
    shutil.copy(ZONES / zone, folder / "zone")  # the image has none, so most agents would stay in UTC
    elsewhere = {
        "extends": agent,
        "env": {"TZ": zone},
        "files": {str(ZONES / zone): {"from": "zone"}},
        "volatile": [*load_agent(agent).profile.volatile, ZONE],
    }
    (folder / "elsewhere.yaml").write_text(json.dumps(elsewhere))
    drawn = ",".join({row["id"] for row in rows})
    flags = ("--replay", "decide.json:first", "--only", drawn, *jobs)
    replayed = run(folder, "replay", {"first": {"agent": "elsewhere.yaml"}}, *flags)
    loans = [row["borrowed"] for row in rows if row.get("borrowed")]
    lent = sum(loan["calls"] for loan in loans)
    calls = lent + sum(loan["paid"]["calls"] for loan in loans)
    faults = [f"call {loan['parted_at']}: {loan['difference']}" for loan in loans if loan["parted_at"]]
    faults += [f"{row['result']}: {row['reason']}" for row in rows + replayed if row["result"] != "PASS"]
    for fault in faults:
        print(f"{agent}: {fault}", flush=True)
    kept = sum(row["result"] == "PASS" for row in replayed)
    cells = (agent, len(loans), f"{lent}/{calls}", f"{kept}/{len(replayed)}", f"{os.getloadavg()[0]:.0f}")
    return f"| {' | '.join(map(str, cells))} |", bool(loans and replayed and not faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("--max-trials", type=int, default=6)
    parser.add_argument("-n", type=int, default=1, help="trials at once")
    parser.add_argument("--folder", type=Path, default=CHECKOUT / "results/agent-replies")
    options = parser.parse_args()
    results = [measure(agent, options) for agent in options.agent or AGENTS]
    print("\n| agent | pairs | calls lent | trials replayed | load |\n" + "|---" * 5 + "|")
    print("\n".join(row for row, _ in results))
    return int(not all(is_well for _, is_well in results))


if __name__ == "__main__":
    sys.exit(main())
