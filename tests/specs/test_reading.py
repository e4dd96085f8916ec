"""Specs as people and their editors write them."""

import codecs
import re
import resource
import subprocess

import pytest

from panebench.errors import UsageError
from panebench.specs.suite import load_suite
from tests.project import BIN

CLEAN = """\
tasks:
  - id: one
    tier: easy
    timeout: 120
    wipe: [a.txt]
    prompt: écris «ok» dans a.txt
    verify: |
      test -f a.txt
      grep -q ok a.txt
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_suite([tmp_path])

    return read


def spec(**fields):
    fields = {"id": "one", "prompt": "make a.txt", "verify": "test -f a.txt"} | fields
    return (
        "tasks:\n  - "
        + "\n    ".join(f"{name}: {text}" for name, text in fields.items() if text is not None)
        + "\n"
    )


def block(text, style="|"):
    return style + "".join(f"\n      {line}" for line in text.split("\n"))


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip("\n"),
        CLEAN + "\n\n\x1a",
        f"%YAML 1.2\n---\n{CLEAN}...\n",
        f"# a comment\n---\n{CLEAN}---\n",
        CLEAN.replace("easy", "Easy  # a comment").replace("120", "2m").replace("[a.txt]", "./a.txt"),
        CLEAN.replace("120", "120.0 s").replace("verify: |", "tags:\n    verify: |-"),
        CLEAN.replace("\n  ", "\n"),
        "defaults:\n  timeout: 120\n" + CLEAN.replace("    timeout: 120\n", ""),
    ],
)
def test_a_spec_is_the_same_however_it_was_saved(read, saved):
    (clean,), (task,) = read(CLEAN).tasks, read(saved).tasks
    assert (task.content_hash(), task.tier, task.timeout, task.wipe) == (
        clean.content_hash(),
        "easy",
        120,
        ("a.txt",),
    )


def test_nothing_is_retyped(read):
    (task,) = read(spec(id="010", prompt="1.10", wipe="[2026-01-05, no, null]", verify="true")).tasks
    assert (task.id, task.prompt, task.wipe, task.verify) == (
        "010",
        "1.10",
        ("2026-01-05", "no", "null"),
        ("true",),
    )


def test_anchors_and_merges_make_more_tasks(read):
    text = "x-check: &check test -f a\ntasks:\n  - &base {id: one, prompt: p, verify: *check}\n"
    text += "  - {<<: *base, id: two}\n"
    assert [(task.id, task.verify) for task in read(text).tasks] == [
        ("one", ("test -f a",)),
        ("two", ("test -f a",)),
    ]


@pytest.mark.parametrize(
    ("fields", "name", "value"),
    [
        ({"prompt": block("make\na.txt", ">")}, "prompt", "make a.txt"),
        ({"prompt": "'ticket #42' # a comment"}, "prompt", "ticket #42"),
        ({"prompt": "print {{x}} and {y}"}, "prompt", "print {{x}} and {y}"),
        ({"verify": "'! test -e a'"}, "verify", ("! test -e a",)),
        ({"verify": "[test -f a, test -f b]"}, "verify", ("test -f a", "test -f b")),
        ({"verify": "test -f a  # as the shell would read it"}, "verify", ("test -f a",)),
        ({"verify": block("test -f a", ">")}, "verify", ("test -f a\n",)),
        ({"tags": "[qwen2.5:3b]"}, "tags", ("qwen2.5:3b",)),
        ({"net": "Yes"}, "net", True),
    ],
)
def test_what_yaml_leaves_whole_is_taken(read, fields, name, value):
    assert getattr(read(spec(**fields)).tasks[0], name) == value


@pytest.mark.parametrize(
    "verify",
    [
        "test -f a && test -s a",
        "test -f a && test -s a || exit 1\necho ok",
        "test -f a &&\n  test -s a",
        "grep -q bad a && exit 1\necho ok",
        "if test -f a && test -s a; then echo ok; else exit 1; fi\necho ok",
        "if ! test -f a\nthen exit 1\nfi\necho ok",
        "both() { test -f a && test -s a; }\nboth\necho ok",
        "python3 - <<'EOF'\n! a && test b\nEOF\necho ok",
        'echo "a && test b\n! c"\ntest "$(true && test -f a)" = ""\necho ok',
        "test ! -e a\necho ok",
    ],
)
def test_a_check_that_counts_is_not_refused(read, verify):
    assert read(spec(verify=block(verify))).tasks[0].verify == (verify + "\n",)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (spec(verify="! test -e a.txt"), 4, 'leading "!"'),
        (spec(verify="[ -f a.txt ]"), 4, "as a list"),
        (spec(verify="[ a = b ]"), 4, "as a list"),
        (spec(verify="[[ -f a.txt ]]"), 4, "as a list"),
        (spec(verify='[ "$a" = b ]'), 4, "single quotes"),
        (spec(verify="[ -f a ] && [ -f b ]"), 4, "single quotes"),
        (spec(verify="[grep -q a,b f]"), 4, "at its comma"),
        (spec(verify="\n      - grep -q a: b f"), 5, "must be text"),
        (spec(verify="grep -q 'a #1' f"), 4, "cuts this text"),
        (spec(prompt="write ticket #42 to a.txt"), 3, "cuts this text"),
        (spec(wipe="notes #1.txt"), 5, "cuts this text"),
        (spec(prompt="do this: make a.txt"), 3, "single quotes, or on lines of its own after |"),
        (spec(prompt="{{n}} lines"), 3, "single quotes"),
        (spec(prompt="*.txt must go"), 3, "single quotes"),
        (spec(verify=block("echo checking\ntest -f a.txt", ">")), 4, "joins these lines"),
        (spec(verify="echo checking\n      test -f a.txt"), 4, "joins these lines"),
        (spec(verify="'echo checking\n      test -f a.txt'"), 4, "joins these lines"),
        (spec(verify='"echo checking\n      test -f a.txt"'), 4, "joins these lines"),
        (spec(verify=r'''"grep -q '\bok\b' a.txt"'''), 4, "backspace"),
        (spec(verify=r'''"grep -q '\d' a.txt"'''), 4, "backslash"),
        (spec() + "    verify: test -s a.txt\n", 5, "on line 4"),
        (spec(verify=None, verfy="true"), 4, 'Did you mean "verify"?'),
        (spec(verify=block("# to do")), 4, "checks nothing"),
        (spec(verify="[]"), 2, "checks nothing"),
        (spec(verify=""), 4, 'needs a value for "verify"'),
        (spec(verify=block("test -f a && test -s a\necho ok")), 4, "Make verify a list"),
        (spec(verify=block("! test -e b\necho ok")), 4, "Make verify a list"),
        (spec(verify=block("for f in a b; do test -f $f && test -s $f; done")), 4, "Make verify a list"),
        (spec(verify="'[[ -f a ]]'"), 4, "POSIX sh"),
        (spec(setup="if true; then echo"), 5, "shell syntax error"),
        (spec(setup="echo 'a", solution="echo b'"), 5, "shell syntax error"),
        (spec(setup=block("cat <<EOF\n  a\n  EOF")), 5, "never ends"),
        (spec(wipe="[a.txt, sub/../..]"), 5, "not inside the working directory"),
        *((spec(wipe=path), 5, '"wipe"') for path in ("/etc", "~", ".", "..", "''", "'*.txt'", "a//b", "./")),
        (spec(tier="trivial"), 5, "'easy', 'medium' or 'hard'"),
        (spec(timeout="soon"), 5, "90s or 5m"),
        (spec(timeout="0"), 5, "more than 0"),
        (spec(id="a=b"), 2, "is no name"),
        (spec(vary="{n: {min: 9, max: 1}}"), 5, "min is above max"),
        (spec(vary="{PATH: word}"), 5, "shell variable"),
        (spec(prompt="x" * (256 * 1024 + 1)), 3, "256 KiB"),
        (spec().replace("    prompt", "\tprompt"), 3, "tab"),
        (spec().replace("    prompt", "\xa0\xa0\xa0\xa0prompt"), 3, "no-break space"),
        ("category:\xa0a\n" + spec(), 1, "no-break space"),
        (spec(verify="test\xa0-f a.txt"), 4, "no-break space"),
        (f"```yaml\n{spec()}```\n", 1, "code fence"),
        (spec(prompt="café").encode("cp1252"), 3, "UTF-8"),
        (spec() + "---\n" + spec(id="two"), 6, "second YAML document"),
        ("- id: one\n", 1, 'needs "tasks:"'),
        ("", 1, 'needs "tasks:"'),
        ("tasks:\n  - id: one\n    prompt: p\n  verify: v\n", 4, "indented wrongly"),
        ("tasks:\n  - id: one\n    prompt: p\n    verify: v\nsolution: s\n", 5, "indent it to line up"),
        ("task:\n  - id: one\n", 1, 'Did you mean "tasks"?'),
    ],
    ids=lambda value: repr(value)[-50:],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, words):
    with pytest.raises(UsageError) as refusal:
        read(text)
    assert any(
        f"s.yaml:{line}: " in problem and words in problem for problem in str(refusal.value).split("\n")
    )


def test_a_prompt_that_may_have_been_cut_earns_a_warning(read):
    assert "cuts this text" in read(spec(prompt="make a.txt  # easy one")).warnings[0]


def test_a_near_miss_of_a_vary_name_earns_a_warning(read):
    assert "write {{name}}" in read(spec(prompt="say $name", vary="{name: word}")).warnings[0]
    assert 'Did you mean "name"?' in read(spec(prompt="say {{nmae}}", vary="{name: word}")).warnings[0]


def test_all_problems_of_all_files_come_at_once(read, tmp_path):
    (tmp_path / "a.yml").write_text(spec(tier="x", setup="fi"))
    (tmp_path / "b.yaml").write_text("\ttasks:")
    (tmp_path / "._s.yaml").write_bytes(b"\0\5\26\7")
    with pytest.raises(UsageError) as refusal:
        read(spec())
    problems = str(refusal.value).replace(f"{tmp_path}/", "").split("\n")
    assert sorted(problem.split(" ")[0] for problem in problems) == [
        "a.yml:5:",
        "a.yml:6:",
        "b.yaml:1:",
        "s.yaml:2:",
    ]
    assert "also defined at a.yml:2" in problems[-1]


BOMB = "x-0: &a0 [x, x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.slow
def test_input_past_a_limit_is_refused_by_name_in_little_memory(project):
    limits = {
        "aliases": (BOMB, "16 MiB"),
        "size": ("#" * (17 * 2**20), "16 MiB"),
        "inline": ("[" * 100_000, "50 levels"),
        "block": ("- " * 100_000, "50 levels"),
    }
    for name, (text, _) in limits.items():
        project.write(f"specs/{name}.yaml", text)
    ran = subprocess.run(
        [BIN / "doit", "list"],
        cwd=project.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (512 * 2**20,) * 2),
    )
    assert ran.returncode == 3
    for name, (_, limit) in limits.items():
        assert re.search(rf"{name}\.yaml:\d+: .*{limit}", ran.stderr)
