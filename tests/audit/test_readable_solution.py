"""The audit's search for a solution that an agent could read."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from panebench.audit.readable_solution import Source, find_readable_solution, list_new_lines, match_sources
from panebench.plan.images import image_need
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE, ImageIndex
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from tests.project import task
from tests.repository import Repository

BUGGY = "def size(value):\n    unit = pick_unit(value)\n    return show(value, unit)\n"
FIXED = BUGGY.replace("    return", "    if rounds_up(value):\n        unit += 1\n    return")
RELEASED = f"import math\n{FIXED.replace('show(', 'format_size(')}def more(): pass\n"
OTHER = "def other(value):\n    if rounds_up(value):\n        return 1\n"


def source(text):
    return Source("somewhere", "", frozenset(pairwise(["", *text.splitlines()])))


@pytest.mark.parametrize(
    ("change", "own", "other", "prompt", "is_found"),
    [
        ({}, "", RELEASED, "", True),
        ({"/a/CHANGES.md": ("", "a\nb\nc\nd\ne\nf\n")}, "", RELEASED, "", True),
        ({"/a/size.py": (FIXED, BUGGY)}, "", BUGGY, "", True),  # a revert, which only removes lines
        ({}, "", BUGGY, "", False),
        ({}, "", OTHER, "", False),
        ({}, FIXED, RELEASED, "", False),
        ({}, "", RELEASED, f"Write this:\n{FIXED}", False),
        ({"/a/more.py": ("", "a\nb\nc\nd\n")}, "", RELEASED, "", False),
        ({"/a/size.py": ("", "hello\n")}, "", "hello\n", "", False),
    ],
)
def test_a_source_counts_if_it_has_most_of_what_is_new(change, own, other, prompt, is_found):
    new_lines = list_new_lines({"/a/size.py": (BUGGY, FIXED)} | change, prompt)
    assert bool(match_sources(new_lines, [source(own)], [source(other)])) == is_found


@pytest.mark.slow
def test_git_an_installed_copy_and_archives_are_searched_unless_the_task_is_to_fetch_from_there():
    in_git = "git init -q; git hash-object -w later > /tmp/id; git repack -q"
    packed = "mkdir -p /tmp/_cacache/content-v2; tar -czf /tmp/_cacache/content-v2/ab later"
    fetch = {"setup": in_git, "solution": 'git show "$(cat /tmp/id)" > size.py'}
    cases = [
        ({"setup": "mkdir -p .venv/site-packages; cp later .venv/site-packages/size.py"}, "/root/.venv/site"),
        (
            {"setup": "python3 -m zipfile -c /opt/a.whl later"},
            "/opt/a.whl has what it writes to /root/size.py",
        ),
        ({"setup": packed}, "/tmp/_cacache"),
        (fetch, "git's object"),
        (fetch | {"prompt": "Recover size.py."}, "None"),
    ]

    def search(fields):
        usual = {"files": {"size.py": BUGGY, "later": RELEASED}, "solution": f"printf '{FIXED}' > size.py"}
        one = Task(**task(**usual | fields | {"setup": f"{fields['setup']}; rm later"}))
        return str(find_readable_solution(one, DEFAULT_IMAGE))

    with ThreadPoolExecutor(len(cases)) as pool:
        found = list(pool.map(search, [fields for fields, _ in cases]))
    assert [text[: len(start)] for text, (_, start) in zip(found, cases, strict=True)] == [
        s for _, s in cases
    ]


@pytest.mark.slow
def test_a_fix_that_also_edits_docs_is_ok_and_a_revert_is_a_finding(project):
    repository = Repository(project.folder / "code")
    repository.commit({"size.py": BUGGY, "tests/expected": BUGGY})
    fix = repository.commit({"size.py": FIXED, "tests/expected": FIXED, "CHANGES.md": "Round up.\n"})
    revert = repository.commit({"size.py": BUGGY, "tests/expected": BUGGY})
    report = "<testcase name='a'>$(cmp -s size.py tests/expected || echo '<failure/>')</testcase>"
    check = {"tests": f'echo "{report}" > "$JUNIT"'}
    commits = {"fair": fix, "revert": revert}
    project.spec(
        *(
            task(id, repo={"path": "../code", "fix": fix}, verify=check, solution="")
            for id, fix in commits.items()
        )
    )
    ran = project("audit")
    for one in load_suite([project.folder / "specs"]).tasks:
        cli.start("rmi", "--no-prune", image_need(one, None).resolve(ImageIndex().image_id))
    assert "2 tasks, 0 reused: 1 finding, 0 warnings." in ran.out, ran.out + ran.err
    assert "finding: revert: the agent can read the solution: git's object" in ran.out
