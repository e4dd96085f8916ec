"""YAML files under the size limit that would take long to read."""

import gc
import signal
import threading

import pytest

from panebench.agents.agent import load_agent
from panebench.errors import UsageError
from panebench.specs import files, shell, sources, suite, yaml_document
from panebench.specs.suite import load_suite
from panebench.specs.yaml_document import read_document

TASK = "tasks:\n  - id: a\n    prompt: p\n    verify: 'true'\n"


def each(template, count):
    return "".join(template.replace("@", str(number)) for number in range(count))


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "s.yaml").write_text(text)
        return tmp_path / "s.yaml"

    return saved


@pytest.fixture
def little_time(saved, monkeypatch):
    """Leave 10 ms to read a file, once pydantic has built its validators, which takes longer."""
    load_suite([saved(TASK)])
    load_agent(str(saved("idle: x")))
    monkeypatch.setattr(yaml_document, "MAX_CPU_SECONDS", 0.01)
    gc.disable()  # a callback of the collector would swallow the limit's exception, until it is repeated
    yield
    gc.enable()


def test_a_spec_with_too_many_values_is_refused_by_name(saved, monkeypatch):
    assert suite.MAX_SPEC_VALUES == 500_000
    monkeypatch.setattr(suite, "MAX_SPEC_VALUES", 1000)
    with pytest.raises(UsageError, match=r"s\.yaml:5: .* 1,000 keys and values"):
        load_suite([saved(f"{TASK}    tags: [{'a,' * 1000}]")])


def test_a_spec_with_too_many_directives_is_refused(saved):
    with pytest.raises(UsageError, match="100 %TAG lines"):
        load_suite([saved(each("%TAG !a@! b\n", 101) + f"---\n{TASK}")])


def test_a_profile_has_a_lower_limit(saved):
    with pytest.raises(UsageError, match="10,000 keys and values"):
        load_agent(str(saved(f"idle: x\nharness: [{'a,' * 10_000}]")))


@pytest.mark.parametrize(
    "text",
    [
        lambda: (
            f"defaults: {{prompt: p, verify: x, tags: [{'a,' * 1000}]}}\ntasks:\n" + each("- id: a@\n", 1000)
        ),
        lambda: f"{TASK}    setup: cat <<E{';a' * 300_000}",
        lambda: TASK.replace("'true'", f"{{file: a, matches: '{'(a|b)' * 50_000}'}}"),
    ],
    ids=["defaults", "snippet", "pattern"],
)
def test_a_spec_that_takes_too_much_cpu_time_is_refused_and_the_next_is_read(
    saved, little_time, monkeypatch, text
):
    with pytest.raises(UsageError, match=r"s\.yaml:1: over the limit of 0\.01 s of CPU time"):
        load_suite([saved(text())])
    monkeypatch.setattr(yaml_document, "MAX_CPU_SECONDS", 8)
    assert len(load_suite([saved(TASK)]).tasks) == 1


@pytest.mark.parametrize(
    "text",
    [lambda: f"idle: {'(a|b)' * 50_000}", lambda: f"idle: x\ncommand: cat <<E{';a' * 300_000}"],
    ids=["pattern", "snippet"],
)
def test_a_profile_that_takes_too_much_cpu_time_is_refused(saved, little_time, text):
    with pytest.raises(UsageError, match="CPU time"):
        load_agent(str(saved(text())))


def test_the_time_to_hash_a_tasks_files_does_not_count(saved, monkeypatch, tmp_path):
    is_counted = {}

    def watch(module, name):
        function = getattr(module, name)

        def watched(*arguments):
            is_counted[name] = signal.getitimer(signal.ITIMER_VIRTUAL)[0] > 0
            return function(*arguments)

        monkeypatch.setattr(module, name, watched)

    watch(files, "locate")
    watch(sources, "_list_within_limits")
    watch(files, "find_clashes")
    (tmp_path / "data").write_text("x")
    assert load_suite([saved(TASK + "    files: {a: {from: data}}")]).tasks[0].files
    assert is_counted == {"locate": True, "_list_within_limits": False, "find_clashes": True}


def test_a_spec_can_be_read_on_any_thread(saved):
    suites = []
    thread = threading.Thread(target=lambda: suites.append(load_suite([saved(TASK)])))
    thread.start()
    thread.join()
    assert len(suites[0].tasks) == 1


@pytest.mark.parametrize("line", ["key@: 1\n", "    key@: 1\n", "    tier: easy\n", "  - @\n"])
def test_only_the_first_problems_are_looked_for(saved, line):
    with pytest.raises(UsageError) as caught:
        load_suite([saved(TASK + each(line, 1000))])
    *problems, last = str(caught.value).split("\n")
    assert (len(problems), last) == (200, "… and more.")


def test_only_the_first_syntax_errors_are_looked_for():
    snippets = [f"a{number} {')' * (number % 2)}" for number in range(1000)]
    assert list(shell.find_syntax_errors(snippets, most=3)) == ["a1 )", "a3 )", "a5 )"]


def test_a_shell_that_takes_too_long_to_parse_is_stopped(monkeypatch, tmp_path):
    # It gets the kernel's signal at once, if its CPU time is limited.
    parses = '[ "$(ulimit -t)" != 4 ] || kill -KILL $$'
    (tmp_path / "dash").write_text(f'#!/bin/sh\n[ "$1" = -n ] || exec /bin/sh "$@"\n{parses}\n')
    (tmp_path / "dash").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="over 4 s of CPU time"):
        shell.find_syntax_errors(["a", "b"])


def test_lines_are_counted_across_a_long_file(saved):
    read = read_document(saved("\n" * 4095 + each("k@: v\n", 2000)))
    assert [read.line(node.key_start) for node in read.root.value.values()] == list(range(4096, 6096))


def test_of_merged_mappings_the_first_wins_and_own_fields_win_over_all(saved):
    fields = read_document(saved("<<: [{a: 1, b: 1}, {a: 2, c: 2}]\nb: own")).root.value
    assert {name: node.value for name, node in fields.items()} == {"a": "1", "b": "own", "c": "2"}
