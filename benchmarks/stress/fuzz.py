"""Feeds mutated specs, profiles and terminal output to the code that reads them.

    python -m benchmarks.stress.fuzz [--minutes 10] [--seed 1]

A file must be read or refused with a UsageError. A screen must never raise. Exits 1 on any other outcome.
"""

import argparse
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from panebench.agents.profile_fields import PLACEHOLDERS
from panebench.agents.profile_files import SHIPPED, load_profile
from panebench.analysis.labels import find_labels
from panebench.errors import UsageError
from panebench.results.transcript import Transcript
from panebench.specs.suite import load_suite
from panebench.terminal.recording import Recording, Replay
from panebench.terminal.screen import Screen
from panebench.terminal.turn import Turn

YAML_BITS = (
    *"!&*[]{}|>'\"\\%@`,:#-?\t\n\r\0 ",
    *(
        "<<: ",
        "&a ",
        "*a",
        "!!binary ",
        "---\n",
        "...\n",
        "{{",
        "}}",
        "\\U",
        "\\ud800",
        "$(",
        "<<EOF",
        "&&",
        "\xa0",
    ),
    *(
        "\u2028",
        "\ufeff",
        "1e999",
        "-1",
        "9" * 30,
        "%YAML 1.3\n",
        "? ",
        "|+9",
        "(?",
        "vary: {n: ",
        "\n    verify: ",
    ),
)
SCREEN_BITS = (
    *(
        "\r\n",
        "\x1b[",
        "\x1b[2J",
        "\x1b[H",
        "\x1b[5;1H",
        "\x1b[?1049h",
        "\x1b]2;",
        "\x07",
        "\x08",
        "\x1b[999999999;0r",
    ),
    *(
        "┌ message",
        "┌ ⠋ m is thinking…",
        "│> ",
        "│",
        "││ ◆ m │",
        "│10:02 m: @u done",
        "[ai error: x]",
        "世",
        "\u0301",
    ),
    *(
        "    done #1 │ ok",
        "<tool_call>",
        "```sh",
        " ",
        "m",
        "\x1b[38;5m",
        "\x1b[1;2;3;4K",
        "\x1b(",
        "\x1b[?6h",
        "\x9b",
    ),
)


def mutated(rng, seeds):
    data = bytearray(rng.choice(seeds))
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(len(data) + 1)
        other = rng.choice(seeds)
        insert = rng.choice(
            (rng.choice(YAML_BITS).encode(),) * 4
            + (b"", rng.randbytes(1), other[rng.randrange(len(other)) :][:40])
        )
        data[at : at + rng.choice((0, 0, 1, 8))] = insert
    return bytes(data)


def read_spec(path):
    for task in load_suite([path]).tasks:
        task.content_hash()
        task.prompt_for(1).encode()


def watch(rng, rules):
    screen = Screen(("",) * rng.randint(1, 12), width=rng.randint(2, 60))
    recording = Recording(screen.width, len(screen.rows))
    replay, turn = Replay(recording, screen), Turn(rules, screen, rng.choice(SCREEN_BITS), 5)
    for _ in range(rng.randint(1, 40)):
        recording.add(rng.choice(SCREEN_BITS).encode() if rng.random() < 0.9 else rng.randbytes(4))
    for number, frame in enumerate(replay.frames()):
        turn.observe(frame, number * 0.3)
        rules.input_text(frame)
    find_labels("FAIL", "prompt", turn.summary, Transcript(screen=turn.new_text), {})
    recording.asciicast().encode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    specs = [path.read_bytes()[:1500] for path in sorted(Path(__file__).parents[2].glob("specs/**/*.yaml"))]
    specs = [text[: text.rindex(b"\n") + 1] for text in specs]
    paths = sorted(SHIPPED.glob("*.yaml"))
    profiles = [path.read_bytes() for path in paths]
    values = dict.fromkeys(PLACEHOLDERS, "m") | {"user": ""}
    all_rules = [load_profile(path).profile.rules(values) for path in paths]
    counts, crashes = Counter(), set()
    deadline = time.monotonic() + 60 * options.minutes
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.yaml")
        while time.monotonic() < deadline:
            kind = rng.choice(("spec", "profile", "screen"))
            counts[kind] += 1
            try:
                if kind == "screen":
                    watch(rng, rng.choice(all_rules))
                else:
                    path.write_bytes(mutated(rng, specs if kind == "spec" else profiles))
                    read_spec(path) if kind == "spec" else load_profile(path).profile.rules(values)
            except UsageError:
                counts["refused"] += 1
            except Exception as error:
                if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in crashes:
                    crashes.add(place)
                    print(
                        kind,
                        "" if kind == "screen" else path.read_bytes(),
                        traceback.format_exc(),
                        flush=True,
                    )
    print(f"{dict(counts)}; {len(crashes)} crashes; {time.process_time():.0f} s of CPU")
    return bool(crashes)


if __name__ == "__main__":
    sys.exit(main())
