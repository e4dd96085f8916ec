"""A setting of ours that does nothing is named, and such a gate is refused. Others' are left in peace."""

import pytest

from panebench.commands.settings import find_unused_settings, find_unused_variables, warnings_for
from panebench.engine.config import doit_setting_names, find_settings
from panebench.errors import UsageError
from tests.project import task


@pytest.fixture
def listing(project):
    project.spec(task())

    def listing(program="doit", **additions):
        for name, text in additions.items():
            path = project.folder / {"cfg": "doit.cfg", "toml": "pyproject.toml", "dodo": "dodo.py"}[name]
            before = path.read_text() if path.exists() else ""
            path.write_text(text(before) if callable(text) else f"{before}{text}\n")
        ran = project("list", program=program)
        assert (ran.code, ran.out.split()[0]) == (0, "one")
        return [line.removeprefix("warning: ") for line in ran.err.splitlines()]

    return listing


def under_global(lines):
    return lambda text: text.replace("[GLOBAL]\n", f"[GLOBAL]\n{lines}\n")


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_a_misspelt_setting_is_named_with_its_place(project, listing, program):
    project.env["PANEBENCH_MINPASS"] = "1"
    told = listing(
        program,
        cfg=under_global("min_pas = 1\nMAX_DROP = 0\nmin_pass: 1\nprocess = 2\nmin_pass"),
        toml="[tool.doit]\nmodle = 'x'",
        dodo="DOIT_CONFIG = {'pass_min': 1}",
    )
    wrong = [
        ("doit.cfg, [GLOBAL]", "min_pas", "min_pass"),
        ("doit.cfg, [GLOBAL]", "MAX_DROP", "max_drop"),
        ("doit.cfg, [GLOBAL]", "min_pass: 1", "min_pass"),
        ("doit.cfg, [GLOBAL]", "process", "num_process"),
        ("pyproject.toml, [tool.doit]", "modle", "model"),
        ("DOIT_CONFIG", "pass_min", "min_pass"),
    ]
    assert set(told) == {
        *(
            f'{at}: unknown setting "{it}", which has no effect. Did you mean "{ours}"?'
            for at, it, ours in wrong
        ),
        'doit.cfg, [GLOBAL]: "min_pass" has no value. Write min_pass = VALUE.',
        "the variable PANEBENCH_MINPASS has no effect. Did you mean PANEBENCH_MIN_PASS?",
    }


def test_a_setting_in_a_wrong_section_is_named(listing):
    told = listing(
        cfg="min_pass = 1\n[list]\nmax_drop = 0\n[global]\nrepeats = 2\n[task:one]\nmin_pass = 1",
        toml="[tool.panebench]\nmodel = 'x'\n[tool.doit.run]\ntier = 'easy'\n[tool.ruff]\nmin_pass = 1",
        dodo="DOIT_CONFIG = {'run': {'min_pass': 1}}",
    )
    assert [line.partition(" has no effect there")[0] for line in told] == [
        'doit.cfg, [COMMAND]: "min_pass"',
        'doit.cfg, [list]: "max_drop"',
        'doit.cfg, [global]: "repeats"',
        'doit.cfg, [task:one]: "min_pass"',
        'pyproject.toml, [tool.panebench]: "model"',
        'pyproject.toml, [tool.doit.run]: "tier"',
        'pyproject.toml, [tool.ruff]: "min_pass"',
        'DOIT_CONFIG["run"]: "min_pass"',
    ]


def test_the_settings_of_doit_of_own_tasks_and_of_other_tools_are_not_named(listing):
    ours = "min-pass = 0.5\nnum_process = 2\nverbosity = 2\ndep_file = db\ntarget_dir = x"
    sections = "[run]\nrepeats = 2\n[compare]\nmax_drop = 0\n[deploy]\nurl = x\n[task:ship]\nmin_pas = 1\n"
    dodo = (
        "DOIT_CONFIG = {'default_tasks': ['one'], 'continue': True, 'zone': 1, 'models': 2, 'out': None}\n"
        "def task_ship(): return {'actions': None,\n"
        "    'params': [{'name': name, 'default': ''} for name in ('min_pas', 'models')]}"
    )
    toml = "[tool.coverage.run]\ntimeout = 1\n[tool.doit.commands.audit]\ntier = 'easy'"
    assert listing(cfg=lambda text: under_global(ours)(text) + sections, dodo=dodo, toml=toml) == []


@pytest.mark.parametrize(
    ("variable", "meant"),
    [
        ("PANEBENCH_MIN_PAS", "MIN_PASS"),
        ("panebench_min_pass", "MIN_PASS"),
        ("PANEBENCH_NUM_PROCESS", "PROCESS"),
        ("PANE_BENCH_MIN_PASS", "MIN_PASS"),
        ("PANEBNECH_DECIDE", "DECIDE"),
    ],
)
def test_a_misspelt_variable_is_named(variable, meant):
    (told,) = find_unused_variables({variable: "1"})
    assert told.message.endswith(f"Did you mean PANEBENCH_{meant}?")


def test_the_variables_that_work_and_those_that_a_run_sets_are_not_named():
    names = ("MIN_PASS", "PROCESS", "RUN", "SETUP", "TRIAL", "SNIPPET", "RELAY_PORT", "API_KEY")
    assert list(find_unused_variables({f"PANEBENCH_{name}": "1" for name in names})) == []


def warnings_of(folder, name, text, command="run"):
    if name != "dodo.py":
        (folder / name).write_text(text)
    settings = list(find_settings(folder, text if name == "dodo.py" else {}))
    return warnings_for(command, list(find_unused_settings(settings, doit_setting_names(), ())))


@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [
        *(
            ("doit.cfg", f"[GLOBAL]\n{line}\n", "min_pass")
            for line in (
                *("min_pas = 1", "minPass = 1", "--min-pass = 1", "min_pass: 1", "min pass = 1", "min_pass"),
                *("PANEBENCH_MIN_PASS = 1", "minimum_pass_rate = 1", "results = store\n  min_pass = 1"),
                *("min_rate = 0.9", "pass_rate = 0.9", "success-rate: 0.9", "fail_under = 90"),
            )
        ),
        ("doit.cfg", "[GLOBAL] min_pass=0.9", "min_pass"),
        ("doit.cfg", "[GLOBAL] # ours\n[run]decide = true", "decide"),
        ("doit.cfg", "[GLOBAL]\nbudget = 5", "max_cost"),
        ("doit.cfg", "[GLOBAL]\ndecied = true", "decide"),
        ("doit.cfg", "[GLOBAL]\nreplays = base.json", "replay"),
        ("doit.cfg", "[run]\nmax_cots = 5", "max_cost"),
        ("doit.cfg", "[compare]\nmaxdrop = 0", "max_drop"),
        ("doit.cfg", "[compare]\nmin_pass = 1", "min_pass"),
        ("doit.cfg", "[global]\nmin_pass = 1", "min_pass"),
        ("doit.cfg", "[ci]\nmin_pas = 1", "min_pass"),
        ("doit.cfg", "[ci]\ndecide = true", "decide"),
        ("doit.cfg", "[COMMAND]\ndecide = true", "decide"),
        ("pyproject.toml", "[tool.doit]\nmin_pas = 1", "min_pass"),
        ("pyproject.toml", "[tool.doit.run]\nmargin = 0.05", "margin"),
        ("pyproject.toml", "[tool.panebench]\ndecide = true", "decide"),
        ("pyproject.toml", "[tool.pane-bench]\nmin-pass = 1", "min_pass"),
        ("pyproject.toml", "[doit]\nmin_pass = 1", "min_pass"),
        ("pyproject.toml", "[GLOBAL]\nmin_pass = 1", "min_pass"),
        ("pyproject.toml", "min_pas = 1", "min_pass"),
        ("dodo.py", {"MIN_PASS": 1}, "min_pass"),
        ("dodo.py", {"run": {"min_pass": 1}}, "min_pass"),
    ],
)
def test_a_gate_that_has_no_effect_stops_the_commands_that_have_gates(tmp_path, name, text, meant):
    for command in ("run", "compare", "bisect"):
        with pytest.raises(UsageError, match=f'(mean "|Write ){meant}'):
            warnings_of(tmp_path, name, text, command)
    assert len(warnings_of(tmp_path, name, text, "list")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "[tool.doit]\nrepeat = 3",
        "[tool.trainer]\nmax_dropout = 0.5",
        "[tool.checker]\nmin_pass = 3",
        "[project.scripts]\nmax-drop = 'a:b'",
    ],
)
def test_another_setting_or_what_may_be_another_tools_gets_only_a_warning(tmp_path, text):
    assert len(warnings_of(tmp_path, "pyproject.toml", text)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "[project.optional-dependencies]\nreplay = ['vcrpy']",
        "[project.scripts]\ndecide = 'a.cli:decide'",
        "[dependency-groups]\nreplay = []",
        "[tool.agent]\nmax_tokens = 100",
        "[tool.hatch]\nmargin = 1",
        "[tool.paperbench]\nmax_cost = 1",
    ],
)
def test_the_names_in_the_tables_of_others_are_theirs(tmp_path, text):
    assert warnings_of(tmp_path, "pyproject.toml", text) == []


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_a_run_with_a_misspelt_gate_exits_3_and_runs_nothing(project, program):
    project.spec(task())
    project.env["PANEBENCH_MIN_PAS"] = "1"
    ran = project("run", "--model", "oracle", program=program)
    assert (ran.code, ran.out, "Did you mean PANEBENCH_MIN_PASS?" in ran.err) == (3, "", True)
    assert not (project.folder / "results").exists()
