"""Runs `--decide` and `bisect` end to end: real containers and a small agent, with a scripted model.

    python -m benchmarks.acceptance.verdicts calls    model calls with shared replies, on five seeds
    python -m benchmarks.acceptance.verdicts twins    an agent against its copy, on a bad server
    python -m benchmarks.acceptance.verdicts bisect   64 commits with a build, and a drop from 0.9 to 0.5

Exits 1 on a miss.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from collections import Counter

from benchmarks.scratch import DOIT, doit, last_rows, project
from tests.repository import Repository
from tests.run.simulation import FINE, MIXED, RESCUED
from tests.scripted_model import ScriptedModel, call, obeys, prompt_of, say
from tests.small_agent import BOTH, install, unruly

FIXED_DESIGN = 1200  # trials that find the rescue with 90% power, if the true rates are known
BUILT = """
build: mkdir -p out && cp src/system.txt out/ && python3 -m zipapp src -m agent:main -o out/agent.pyz
harness: [src/agent.py, src/system.txt]
mount: out:/opt/mine
command: python3 -IS /opt/mine/agent.pyz {{model}} {{url}}
idle: {match: '^task>$', last: 1}
done: '^closing: '
"""


def end_to_end(seed: int) -> tuple[str, int, int]:
    """The verdict, its trials and the model's calls. A trial takes two, or one if the model only talks."""
    chance = random.Random(seed)

    def answer(request):
        if request["messages"][-1]["role"] == "tool":
            return say("Done.")
        number, drawn = int(prompt_of(request).rpartition("-")[2]), chance.random()
        if MIXED[number] <= drawn < RESCUED[number]:
            return say(f"$ {prompt_of(request)}")
        return call("run_shell", command=prompt_of(request) if drawn < MIXED[number] else "true")

    with project(len(MIXED)) as folder, ScriptedModel(answer) as model:
        install(folder)
        flags = ("--margin", FINE.margin, "--max-trials", FINE.max_trials, "--seed", seed)
        doit(folder, "run", *BOTH, *model.flags, "--decide", *flags, "--out", "record.json")
        found = json.loads(doit(folder, "compare", "record.json", "--json").output)
        return found["verdict"], 2 * found["sequential"]["pairs"], len(model.requests)


def judge_end_to_end(seeds: int = 5) -> bool:
    outcomes = []
    for seed in range(seeds):
        outcomes.append(end_to_end(seed))
        print("seed {}: {}, {} trials, {} calls".format(seed, *outcomes[-1]), flush=True)
    fixed = FIXED_DESIGN * (2 - (statistics.fmean(RESCUED) - statistics.fmean(MIXED)) / 2)
    calls = statistics.fmean(calls for *_, calls in outcomes)
    print(f"{calls:.0f} calls against the fixed design's {fixed:.0f}: 1 in {fixed / calls:.1f}; target 8")
    return 8 * calls <= fixed and Counter(verdict for verdict, *_ in outcomes) == {"better": seeds}


def judge_twins(trials: int = 60) -> bool:
    """An agent against its copy, on a server that refuses, garbles and stalls at random."""
    with project(4) as folder, ScriptedModel(unruly(random.Random(0), lambda: time.sleep(60))) as model:
        install(folder)
        (folder / "small/copy.yaml").write_text("extends: mine.yaml\nenv: {UNUSED: x}\n")
        flags = (
            "--decide",
            "--margin",
            "0.01",
            "--max-trials",
            trials,
            "--timeout",
            8,
            "-n",
            2,
            "--continue",
        )
        command = [DOIT, "run", "--agent", "small/mine.yaml,small/copy.yaml", *model.flags, *map(str, flags)]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
        first, second = (
            {r["pair"]: r["result"] for r in last_rows(folder) if r["side"] == s} for s in ("mine", "copy")
        )
    pairs = Counter((first[pair], second[pair]) for pair in first)
    print(*(f"{count} pairs of {a} and {b}" for (a, b), count in pairs.most_common()), sep="\n")
    return all(a in (b, "ERROR") for a, b in pairs)


def judge_bisect(culprit: int = 41) -> bool:
    chance = random.Random(0)

    def answer(request):
        rate = 0.5 if "Guess." in request["messages"][0]["content"] else 0.9
        return obeys(request) if len(request["messages"]) > 2 or chance.random() < rate else say("No.")

    with project(4) as folder, ScriptedModel(answer) as model:
        install(folder)
        source = (folder / "small/agent.py").read_text().replace("Path(__file__)", "Path(__file__).parent")
        repo = Repository(folder)
        repo.commit({"mine.yaml": BUILT, "src/agent.py": source, "src/system.txt": "Rule 0."})
        repo.git("tag", "v1")
        for number in range(1, 65):
            repo.commit({"src/system.txt": f"Rule {number}." + " Guess." * (number >= culprit)})
            repo.git("tag", f"rule-{number}")
        ran = doit(folder, "bisect", "v1..main", "--agent", "mine.yaml", *model.flags)
        print(
            *ran.output.splitlines()[-5:],
            f"{ran.output.count('building')} builds, {ran.secs:.0f} s",
            sep="\n",
        )
        return ran.output.split()[-1] == (folder / f".git/refs/tags/rule-{culprit}").read_text().strip()


if __name__ == "__main__":
    parts = {"calls": judge_end_to_end, "twins": judge_twins, "bisect": judge_bisect}
    sys.exit(int(not parts[sys.argv[1]]()) if sys.argv[1:] and sys.argv[1] in parts else __doc__)
