"""Finds the settings and variables that look like ours and have no effect. Pure.

Most get a warning: the files are shared with doit and with the project's own tasks, so a name that is close
to one of ours may be theirs. A gate or a budget is refused, since a run without it would still exit 0.
"""

import dataclasses
import difflib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from panebench.commands.args import ModelArgs
from panebench.commands.registry import COMMANDS
from panebench.engine.config import Setting
from panebench.errors import UsageError
from panebench.host import keys
from panebench.models.endpoint import choose_key_env
from panebench.text import one_line

_PREFIX = "PANEBENCH_"
_FLAGS = {
    name: [flag for flag in command.own_flags if flag.is_configurable]
    for name, command in COMMANDS.items()
    if command.is_configurable
}
_BY_SECTION = {name: {flag.setting_name for flag in flags} for name, flags in _FLAGS.items()}
_OURS = frozenset(name for names in _BY_SECTION.values() for name in names)
_VARIABLES = {flag.setting_name: flag.variable_name for flags in _FLAGS.values() for flag in flags}
_THRESHOLDS = ("min_pass", "max_drop")  # sought even in the sections of others
_GATES = frozenset({*_THRESHOLDS, "decide", "margin", "replay", "max_cost", "max_tokens"})
# What people call a gate when they guess its name.
_SYNONYMS = {
    "min_pass": r"(min|minimum|required)_?(rate|score|success|accuracy)\w*|fail_?under"
    r"|\w*(pass|passing|success)_?(rate|ratio|threshold|percent|percentage|pct)",
    "max_drop": r"(max|maximum|allowed)_?(regression|drop)|(regression|drop)_?(limit|threshold)",
    "max_cost": r"budget|(max|maximum)_?(usd|dollars|spend|budget)|(cost|spend)_?(limit|budget)",
    "max_tokens": r"tokens?_?(limit|budget)",
}
_GATED_COMMANDS = ("run", "compare", "bisect")
_PLUGIN_SECTIONS = ("COMMAND", "LOADER", "BACKEND", "REPORTER")
_PLUGIN = re.compile(r"[\w.]+:[A-Za-z_][\w.]*")
_MEANT_FOR_US = ("global", "default", "defaults", "doit", "panebench", "trials", *COMMANDS)
_OUR_TABLES = ("doit", "pydoit", "panebench")  # in pyproject.toml, with or without "tool." before them
_ALIKE = 0.76  # min_pass_rate is like min_pass, and target_dir is not like target
_ALIKE_IN_PREFIX = 0.9  # PANE_BENCH_MODEL is like PANEBENCH_MODEL, and OTHERBENCH_MODEL is not


@dataclass(frozen=True)
class Idle:
    """A setting or variable that has no effect."""

    message: str
    is_gate: bool


def warnings_for(command: str, idle: Collection[Idle]) -> list[str]:
    """Return the messages to warn with. Raises UsageError if the command would go on without a gate."""
    if command in _GATED_COMMANDS and (gates := [one.message for one in idle if one.is_gate]):
        raise UsageError(
            "\n".join([*gates, "A gate or budget that has no effect is refused. Mend or remove it."])
        )
    return [one.message for one in idle]


def idle_settings(
    settings: Collection[Setting], doits: Collection[str], own: Collection[str]
) -> Iterator[Idle]:
    """`doits` are the names of doit's settings, and `own` those of the parameters of the project's tasks."""
    for setting in settings:
        name = _plain(setting.name)
        is_theirs = name not in _OURS if _is_read(setting.section) else True
        if (is_theirs and (name in doits or name in own)) or not (meant := _meant(setting)):
            continue
        if fault := _fault(setting, meant):
            # In another tool's table the name may be that tool's, which its user cannot change.
            is_gate = meant in _GATES and not _is_another_tools(setting)
            yield Idle(one_line(f"{setting.place}: {fault}"), is_gate)


def idle_variables(environment: Mapping[str, str]) -> Iterator[Idle]:
    for variable in sorted(environment.keys() - _VARIABLES.values()):
        if environment[variable] and (meant := _meant_by_variable(variable.upper())):
            message = f"the variable {variable} has no effect. Did you mean {_VARIABLES[meant]}?"
            yield Idle(one_line(message), meant in _GATES)


def _meant_by_variable(variable: str) -> str | None:
    if variable.startswith(_PREFIX):
        return _nearest_of_ours(variable)
    by_variable = {_VARIABLES[name]: name for name in _GATES}
    close = difflib.get_close_matches(variable, by_variable, 1, _ALIKE_IN_PREFIX)
    return by_variable[close[0]] if close else None


def _plain(name: str) -> str:
    return name.replace("-", "_")


def _is_read(section: str) -> bool:
    return section == "GLOBAL" or section in _BY_SECTION


def _is_in_place(name: str, section: str) -> bool:
    return section == "GLOBAL" or name in _BY_SECTION.get(section, ())


def _is_another_tools(setting: Setting) -> bool:
    """Whether it is in a table of pyproject.toml that is not ours, even allowing for a typing error."""
    if not (table := setting.place.partition("pyproject.toml, [")[2].removesuffix("]").lower()):
        return False
    owner = table.removeprefix("tool.").partition(".")[0]
    return table not in ("global", *_GATED_COMMANDS) and not _nearest(owner, _OUR_TABLES, _ALIKE_IN_PREFIX)


def _meant(setting: Setting) -> str | None:
    """Return the setting of ours that it is, or looks like."""
    section = setting.section
    if _is_another_tools(setting):
        return _nearest(setting.name, _THRESHOLDS)
    if section in _PLUGIN_SECTIONS and setting.name != "model" and _PLUGIN.fullmatch(str(setting.value)):
        return None
    if _may_be_for_us(section):
        return _nearest_of_ours(setting.name)
    if setting.name in ("decide", "replay"):
        return setting.name
    return _nearest(setting.name, _THRESHOLDS)


def _fault(setting: Setting, meant: str) -> str | None:
    is_in_place = _is_in_place(meant, setting.section)
    if _plain(setting.name) == meant and is_in_place:
        return f'"{setting.name}" has no value. Write {meant} = VALUE.' if setting.value is None else None
    if is_in_place:
        return f'unknown setting "{setting.name}", which has no effect. Did you mean "{meant}"?'
    home = {"doit.cfg": "under [GLOBAL]", "pyproject.toml": "under [tool.doit]"}.get(
        setting.place.partition(",")[0], "at the top of DOIT_CONFIG"
    )
    return f'"{setting.name}" has no effect there. Did you mean "{meant}" {home}?'


def _nearest_of_ours(name: str) -> str | None:
    """It also knows a flag's and a variable's spelling, and another name such as pass_rate."""
    word = _plain(name).upper().removeprefix(_PREFIX).lower().strip("_")
    longer = (gate for gate in _THRESHOLDS if all(part in word for part in gate.split("_")))
    synonyms = (gate for gate, names in _SYNONYMS.items() if re.match(rf"(?:{names})\b", word))
    return next(synonyms, None) or _nearest(word, _OURS) or next(longer, None)


def _may_be_for_us(section: str) -> bool:
    """[tool.doit.run] may be, and [deploy.run] is not."""
    *above, last = re.split("[.:]", section)
    is_ours_above = {*above} <= {"", "tool", "doit", "panebench", "commands", "tasks", "task"}
    return section in _PLUGIN_SECTIONS or (is_ours_above and _nearest(last, _MEANT_FOR_US) is not None)


def _nearest(word: str, names: Collection[str], alike: float = _ALIKE) -> str | None:
    """`min_pass: 1` is a name without a value in doit.cfg, so only the first word counts."""
    word = re.split(r"[\s:]", word.lower().replace("-", "_"))[0]
    shuffled = [name for name in sorted(names) if sorted(name) == sorted(word)]
    return next(iter(difflib.get_close_matches(word, names, 1, alike) or shuffled), None)


def with_own_key(args: ModelArgs, configured: Iterable[Mapping[str, object]]) -> ModelArgs:
    """Drop a key_env that was set for another server than the one that this command will ask."""
    if not (args.url and args.key_env) or "key_env" in args.typed:
        return args
    exported = {"url": os.environ.get("PANEBENCH_URL"), "key_env": os.environ.get("PANEBENCH_KEY_ENV")}
    typed = {"url": args.url if "url" in args.typed else None}
    layers: list[Mapping[str, object]] = [typed, exported, *configured]
    stated = [(_text_or_none(layer.get("url")), _text_or_none(layer.get("key_env"))) for layer in layers]
    if not any(key_env for _, key_env in stated):
        return args
    keys.hide_variable(args.key_env)  # it holds a key all the same
    return dataclasses.replace(args, key_env=choose_key_env(stated))


def _text_or_none(value: object) -> str | None:
    return value.strip() if isinstance(value, str) else None
