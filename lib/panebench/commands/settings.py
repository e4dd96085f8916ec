"""Names the settings that look like ours and have no effect. Pure.

These are warnings, never refusals: the files are shared with doit and with the project's own tasks, so a name
that is close to one of ours may be theirs.
"""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from panebench.commands.parsing import setting_of, variable_of
from panebench.commands.table import COMMANDS
from panebench.engine.settings import Setting
from panebench.text import one_line

_PREFIX = "PANEBENCH_"
_FLAGS = {
    name: [flag for flag in command.flags if not (flag.is_doits or flag.is_typed_only)]
    for name, command in COMMANDS.items()
    if command.configured
}
_BY_SECTION = {name: {setting_of(flag) for flag in flags} for name, flags in _FLAGS.items()}
_OURS = frozenset(name for names in _BY_SECTION.values() for name in names)
_VARIABLES = {setting_of(flag): variable_of(flag) for flags in _FLAGS.values() for flag in flags}
_GATES = ("min_pass", "max_drop")  # sought even in the sections of others
_PLUGIN_SECTIONS = ("COMMAND", "LOADER", "BACKEND", "REPORTER")
_PLUGIN = re.compile(r"[\w.]+:[A-Za-z_][\w.]*")
_MEANT_FOR_US = ("global", "default", "defaults", "doit", "panebench", "trials", *COMMANDS)
_ALIKE = 0.76  # min_pass_rate is like min_pass, and target_dir is not like target


def idle_settings(settings: Iterable[Setting], doits: Collection[str], own: Collection[str]) -> Iterator[str]:
    """`doits` are the names of doit's settings, and `own` those of the parameters of the project's tasks."""
    for setting in settings:
        name = setting.name.replace("-", "_")
        is_theirs = name not in _OURS if _is_read(setting.section) else True
        if not (is_theirs and (name in doits or name in own)) and (fault := _fault(setting, name)):
            yield one_line(f"{setting.place}: {fault}")


def idle_variables(environment: Mapping[str, str]) -> Iterator[str]:
    for variable in sorted(environment.keys() - _VARIABLES.values()):
        is_like_ours = variable.upper().startswith(_PREFIX) and environment[variable]
        if is_like_ours and (meant := _nearest(variable[len(_PREFIX) :], _OURS)):
            yield one_line(f"the variable {variable} has no effect. Did you mean {_VARIABLES[meant]}?")


def _is_read(section: str) -> bool:
    return section == "GLOBAL" or section in _BY_SECTION


def _fault(setting: Setting, name: str) -> str | None:
    section = setting.section
    if section in _PLUGIN_SECTIONS and name != "model" and _PLUGIN.fullmatch(str(setting.value)):
        return None
    if not (meant := _nearest(name, _OURS if _may_be_for_us(section) else _GATES)):
        return None
    is_in_place = section == "GLOBAL" or meant in _BY_SECTION.get(section, ())
    if name == meant and is_in_place:
        return f'"{setting.name}" has no value. Write {meant} = VALUE.' if setting.value is None else None
    if is_in_place:
        return f'unknown setting "{setting.name}", which has no effect. Did you mean "{meant}"?'
    home = {"doit.cfg": "under [GLOBAL]", "pyproject.toml": "under [tool.doit]"}.get(
        setting.place.partition(",")[0], "at the top of DOIT_CONFIG"
    )
    return f'"{setting.name}" has no effect there. Did you mean "{meant}" {home}?'


def _may_be_for_us(section: str) -> bool:
    """[tool.doit.run] may be, and [tool.coverage.run] is not."""
    *above, last = re.split("[.:]", section)
    is_ours_above = {*above} <= {"", "tool", "doit", "panebench", "commands", "tasks", "task"}
    return section in _PLUGIN_SECTIONS or (is_ours_above and _nearest(last, _MEANT_FOR_US) is not None)


def _nearest(word: str, names: Collection[str]) -> str | None:
    """`min_pass: 1` is a name without a value in doit.cfg, so only the first word counts."""
    word = re.split(r"[\s:]", word.lower().replace("-", "_"))[0]
    shuffled = [name for name in sorted(names) if sorted(name) == sorted(word)]
    return next(iter(difflib.get_close_matches(word, names, 1, _ALIKE) or shuffled), None)
