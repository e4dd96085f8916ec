import random
import subprocess

import pytest

from panebench.agents.profile import Profile
from panebench.reports.diffs import MAX_FILES, MAX_LINES, make_diffs
from panebench.results.attempt import MAX_ORIGINALS, Contents, Files
from panebench.sandbox.snapshot import GONE, Entry

FOLDER = Entry("folder", 0o755)


@pytest.fixture
def diffs(tmp_path):
    """Return a function that makes the diffs of two snapshots, in which a string stands for a plain file."""
    contents = Contents(tmp_path / "contents")

    def stored(entry):
        entry = file(entry) if isinstance(entry, str) else entry
        is_kept = entry.form == "file" and entry.size == len(entry.content)
        return entry._replace(content=contents.keep(entry.content.encode())) if is_kept else entry

    def make(*snapshots):
        return make_diffs(
            Files(*({path: stored(e) for path, e in one.items()} for one in snapshots)), contents
        )

    return make


def file(text, mode=0o644):
    return Entry("file", mode, size=len(text), content=text)


def test_git_applies_each_diff(tmp_path, diffs):
    chance, before, after = random.Random(1), {}, {}
    (work := tmp_path / "work").mkdir()
    for name in map(str, range(200)):
        old = [f"{chance.randrange(9)}\n" for _ in range(chance.randrange(40))]
        new = [line for was in old for line in chance.choices([[was], [], [was, "x\n"]], [20, 1, 1])[0]]
        before[name], after[name] = ("".join(lines) + chance.choice(["", "", "end"]) for lines in (old, new))
        (work / name).write_text(before[name])
    patch = ""
    for name in before:
        for found in diffs({name: before[name]}, {name: after[name]})[0]:
            lines = [line for hunk in found.hunks for line in (hunk.header, *map("".join, hunk.lines))]
            patch += "\n".join([f"--- a/{name}", f"+++ b/{name}", *lines, ""])
    subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=work, check=True)
    assert {path.name: path.read_text() for path in work.iterdir()} == after


@pytest.mark.parametrize(
    ("before", "after", "kind", "note"),
    [
        (GONE, file("x\n", 0o755), "added", "executable"),
        (GONE, file(""), "added", "empty"),
        (Entry("file", size=5), GONE, "deleted", "5 bytes, not shown"),
        (GONE, FOLDER, "added", "a folder"),
        (file("x"), file("x", 0o600), "changed", "mode 644 → 600"),
        (file("x"), Entry("link", 0o777, content="b\n"), "changed", "a text file → a link to b␊"),
    ],
)
def test_what_lines_cannot_say_is_in_a_note(diffs, before, after, kind, note):
    (found,), _ = diffs({"/a": before}, {"/a": after})
    assert (found.kind, found.note) == (kind, note)


def test_odd_names_and_lines_stay_text(diffs):
    (found,), _ = diffs({}, {"/a\nb\udcff\u202e\x1b": "\x1b[2J\r\n"})
    assert (found.path, found.hunks[0].lines) == ("/a␊b\\xff\\u202e␛", (("+", "␛[2J␍"),))


def test_one_change_in_a_huge_file_is_one_small_hunk(diffs):
    text = "".join(f"{number}\n" for number in range(100_000))
    (found,), _ = diffs({"/a": text}, {"/a": text.replace("\n500\n", "\nx\n")})
    (hunk,) = found.hunks
    assert (hunk.header, hunk.lines[3:5]) == ("@@ -498,7 +498,7 @@", (("-", "500"), ("+", "x")))


def test_tools_folders_come_last_and_a_crowded_one_gets_a_line(diffs):
    paths = [
        "/root/.cache/x",
        *(f"/root/.git/hooks/{number}" for number in range(12)),
        "/root/.profile",
        "/root/a/b",
    ]
    found, _ = diffs({}, {"/root/a": FOLDER} | dict.fromkeys(paths, "x"))
    assert [(one.path, one.note) for one in found] == [
        ("/root/.profile", ""),
        ("/root/a/b", ""),
        ("/root/.cache/x", ""),
        ("/root/.git", "a folder with 12 changes, not shown"),
    ]


def test_a_crowded_folder_is_added_or_deleted_only_if_the_folder_itself_is(diffs):
    git = {"/a/.git": FOLDER} | {f"/a/.git/{number}": "x" for number in range(12)}
    cases = {"added": ({}, git), "deleted": (git, {}), "changed": ({}, git, {"/a/.git": FOLDER})}
    for kind, snapshots in cases.items():
        found, _ = diffs(*snapshots)
        assert [(one.path, one.kind) for one in found] == [("/a/.git", kind)]


def test_diffs_are_bounded_and_say_what_is_cut(diffs):
    lost = Entry("file", size=1, content="f" * 64)
    found, note = diffs({}, {f"/{number}": "x\n" * 1000 for number in range(MAX_FILES + 4)} | {"/z": lost})
    shown = [sum(len(hunk.lines) for hunk in one.hunks) for one in found]
    assert sum(shown) == MAX_LINES
    assert {count + one.cut_lines for count, one in zip(shown, found, strict=True)} == {1000}
    assert note == "The store has lost the contents of some files. Not shown: 5 more changed files."


def test_with_very_many_new_paths_a_note_says_that_some_may_be_the_images(diffs):
    _, note = diffs({}, {f"/a/.git/{number}": FOLDER for number in range(MAX_ORIGINALS + 1)})
    assert note == "So many files changed that one of the image's may be shown as new."


def test_the_agents_own_state_is_no_change_of_its(tmp_path):
    fields = {"idle": "x", "env": {"LOGS": "/var/tmp/.mine/logs"}, "state": ["~/.cache/mine", ".mine*"]}
    own = ["/var/tmp/.mine/a", "/root/.cache/mine/a", "/home/me/.cache/mine", "/app/.mine.history"]
    work = ["/app/a", "/tmp/.other"]
    end = dict.fromkeys(["/root/.cache", "/root/.cache/mine"], Entry("folder"))
    end |= dict.fromkeys([*own, *work], Entry("file"))
    diffs, note = make_diffs(Files({}, end), Contents(tmp_path), Profile(**fields).state_patterns)
    assert ([diff.path for diff in diffs], note) == (work, "")
