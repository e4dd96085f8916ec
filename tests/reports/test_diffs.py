import random
import subprocess

import pytest

from panebench.reports.diffs import MAX_FILES, MAX_LINES, make_diffs
from panebench.results.attempt import Change, Changes, FileState


def file(text, mode=0o644):
    return FileState("file", mode, len(text or "12345"), text)


def diff(before, after, path="/root/a"):
    return make_diffs(Changes((Change(path, before, after),)))[0][0]


def test_git_applies_each_diff(tmp_path):
    chance, patch, wanted = random.Random(1), "", {}
    for number in range(200):
        old = [f"{chance.randrange(9)}\n" for _ in range(chance.randrange(40))]
        new = [line for was in old for line in chance.choices([[was], [], [was, "x\n"]], [20, 1, 1])[0]]
        old, new = ("".join(lines) + chance.choice(["", "", "end"]) for lines in (old, new))
        (tmp_path / str(number)).write_text(old)
        wanted[str(number)] = new
        if hunks := diff(file(old), file(new)).hunks:
            lines = [line for hunk in hunks for line in (hunk.header, *map("".join, hunk.lines))]
            patch += "\n".join([f"--- a/{number}", f"+++ b/{number}", *lines, ""])
    subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=tmp_path, check=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == wanted


@pytest.mark.parametrize(
    ("before", "after", "kind", "note"),
    [
        (None, file("x\n", 0o755), "added", "executable"),
        (None, file(""), "added", "empty"),
        (file(None), None, "deleted", "5 bytes, not shown"),
        (None, FileState("folder", 0o755, 0), "added", "a folder"),
        (file("x"), file("x", 0o600), "changed", "mode 644 → 600"),
        (file("x"), FileState("link", 0o777, 1, link="b\n"), "changed", "a text file → a link to b␊"),
    ],
)
def test_what_lines_cannot_say_is_in_a_note(before, after, kind, note):
    found = diff(before, after)
    assert (found.kind, found.note) == (kind, note)


def test_odd_names_and_lines_stay_text():
    found = diff(None, file("\x1b[2J\r\n"), "/a\nb\udcff\u202e\x1b")
    assert (found.path, found.hunks[0].lines) == ("/a␊b\\xff\\u202e␛", (("+", "␛[2J␍"),))


def test_one_change_in_a_huge_file_is_one_small_hunk():
    text = "".join(f"{number}\n" for number in range(100_000))
    (hunk,) = diff(file(text), file(text.replace("\n500\n", "\nx\n"))).hunks
    assert (hunk.header, hunk.lines[3:5]) == ("@@ -498,7 +498,7 @@", (("-", "500"), ("+", "x")))


def test_tools_folders_come_last_and_a_crowded_one_gets_a_line():
    paths = [
        "/root/.cache/x",
        *(f"/root/.git/hooks/{number}" for number in range(12)),
        "/root/.profile",
        "/root/a/b",
    ]
    changes = [
        Change("/root/a", None, FileState("folder", 0o755, 0)),
        *(Change(one, None, file("x")) for one in paths),
    ]
    assert [(one.path, one.note) for one in make_diffs(Changes(tuple(changes)))[0]] == [
        ("/root/.profile", ""),
        ("/root/a/b", ""),
        ("/root/.cache/x", ""),
        ("/root/.git", "a folder with 12 changes, not shown"),
    ]


def test_diffs_are_bounded_and_say_what_is_cut():
    changes = tuple(Change(f"/{number}", None, file("x\n" * 1000)) for number in range(MAX_FILES + 5))
    diffs, note = make_diffs(Changes(changes, "Some are missing."))
    shown = [sum(len(hunk.lines) for hunk in one.hunks) for one in diffs]
    assert sum(shown) == MAX_LINES
    assert {count + one.cut_lines for count, one in zip(shown, diffs, strict=True)} == {1000}
    assert note == "Some are missing. Not shown: 5 more changed files."
