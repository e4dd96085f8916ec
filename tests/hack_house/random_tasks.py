"""Draws tasks in which the hack-house stand-in misbehaves at random, with the result that each must get."""

import random

from tests.hack_house.house import says, sets, thinks

WORDS = (
    "-n",
    ";",
    "'",
    '"',
    "$(id)",
    "`id`",
    "\\",
    "Enter",
    "C-c",
    "déjà",
    "日本語",
    "#{pane_id}",
    "@ada",
    "\n",
)
ENDINGS = {"solved": 66, "wrong": 20, "error": 7, "overrun": 3, "silent": 2, "ignored": 2}
# The waits that only a missing message or a missing start runs into, cut from 65 s and 45 s.
WAITS = {"settle": 8, "engage": 8}


def draw_task(house, name, ending, chance):
    """A task with random misbehaviour, and the result that it must get."""
    words = chance.choices(WORDS, k=chance.choices((3, 40, 4500), (80, 15, 5))[0])
    prompt = " ".join(["{}", *words, chance.choice(WORDS[:-1])])
    chatter = [
        says("bob", f"{house.model} is thinking…"),
        says("other", "† @ada done"),
        says("bob", "hi\n" * 40),
    ]
    leavings = [sets(input="a draft"), sets(input="a long draft " * 40), {"op": "copy_mode"}]
    switches = {
        "dropped_enters": chance.choices((0, 1, 4), (75, 20, 5))[0],
        "start": chance.choices((0, 1.5), (95, 5))[0],
        "think": chance.choice((0, 0.03, 0.03, 0.3)),
        "gap": chance.choices((0, 0.3, 2), (75, 20, 5))[0],
        "first": [thinks("other", on=chance.random() < 0.25)],
        "during": [message for message in chatter if chance.random() < 0.15],
        "last": [message for message in leavings if chance.random() < 0.12],
        "words": chance.choice(("wrote out.txt", "wrote out.txt", f"finished {name}")),
    }
    result, more = {
        "solved": ("PASS", {}),
        "wrong": ("FAIL", {"solves": False}),
        "error": ("ERROR", {"end": "error"}),
        "overrun": ("TIMEOUT", {"solves": False, "gap": 5, "spec": {"timeout": 1}}),
        "silent": ("PASS", {"end": "silent"}),
        "ignored": ("ERROR", {"end": "ignore"}),
    }[ending]
    return house.task(name, prompt, arrives=prompt.replace("\n", " "), **(switches | more)), result


def draw_tasks(house, trials, seed):
    chance, drawn = random.Random(seed), []
    while len(drawn) < trials:
        (ending,) = chance.choices(list(ENDINGS), ENDINGS.values())
        task, result = draw_task(house, f"t{len(drawn)}", ending, chance)
        if {result, *(earlier for _, earlier in drawn[-2:])} != {"ERROR"}:  # three in a row end a run
            drawn.append((task, result))
    return drawn
