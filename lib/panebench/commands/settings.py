"""Finds the settings and variables that look like ours and have no effect, and drops a misplaced key_env.

Most get a warning: the files are shared with doit and with the project's own tasks, so a name that is close
to one of ours may be theirs. A gate or a budget is refused, since a run without it would still exit 0.
"""

import dataclasses
import difflib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from panebench.commands.args import Args, FromGitArgs, ModelArgs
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
_OUR_SETTINGS = frozenset(name for names in _BY_SECTION.values() for name in names)
_VARIABLES = {flag.setting_name: flag.variable_name for flags in _FLAGS.values() for flag in flags}
_THRESHOLDS = ("min_pass", "max_drop")  # we look for these even in other tools' sections
_GATES = frozenset({*_THRESHOLDS, "decide", "on", "margin", "replay", "max_cost", "max_tokens"})
# What people call a gate when they guess its name.
_SYNONYMS = {
    "min_pass": r"(min|minimum|required)_?(rate|score|success|accuracy)\w*|fail_?under"
    r"|\w*(pass|passing|success)_?(rate|ratio|threshold|percent|percentage|pct)",
    "max_drop": r"(max|maximum|allowed)_?(regression|drop)|(regression|drop)_?(limit|threshold)",
    "max_cost": r"budget|(max|maximum)_?(usd|dollars|spend|budget)|(cost|spend)_?(limit|budget)",
    "max_tokens": r"tokens?_?(limit|budget)",
}
_GATED_COMMANDS = ("run", "compare", "bisect", "ablate")
_PLUGIN_SECTIONS = ("COMMAND", "LOADER", "BACKEND", "REPORTER")
_PLUGIN = re.compile(r"[\w.]+:[A-Za-z_][\w.]*")
_OUR_SECTIONS = ("global", "default", "defaults", "doit", "panebench", "trials", *COMMANDS)
_OUR_TABLES = ("doit", "pydoit", "panebench")  # in pyproject.toml, with or without "tool." before them
_SIMILARITY = 0.76  # min_pass_rate is like min_pass, and target_dir is not like target
_CLOSE_SIMILARITY = 0.9  # PANE_BENCH_MODEL is like PANEBENCH_MODEL, and OTHERBENCH_MODEL is not


@dataclass(frozen=True)
class UnusedSetting:
    """A setting or variable that has no effect."""

    message: str
    is_gate: bool


def warnings_for(command: str, unused: Collection[UnusedSetting]) -> list[str]:
    """Return the messages to warn with. Raises UsageError if the command would go on without a gate."""
    if command in _GATED_COMMANDS and (gates := [one.message for one in unused if one.is_gate]):
        advice = "A gate or budget that has no effect is refused. Mend or remove it."
        raise UsageError("\n".join([*gates, advice]))
    return [one.message for one in unused]


def find_unused_settings(
    settings: Collection[Setting], doit_names: Collection[str], task_parameters: Collection[str]
) -> Iterator[UnusedSetting]:
    """Yield the settings that look like ours but have no effect, unless doit or a task takes that name."""
    for setting in settings:
        name = setting.name.replace("-", "_")
        is_ours = name in _OUR_SETTINGS and (setting.section == "GLOBAL" or setting.section in _BY_SECTION)
        if not is_ours and (name in doit_names or name in task_parameters):
            continue
        meant = _guess_setting(setting)
        if meant and (mistake := _describe_mistake(setting, meant)):
            # In another tool's table the name may be that tool's, which its user cannot change.
            is_gate = meant in _GATES and not _is_in_other_tools_table(setting)
            yield UnusedSetting(one_line(f"{setting.place}: {mistake}"), is_gate)


def find_unused_variables(environment: Mapping[str, str]) -> Iterator[UnusedSetting]:
    """Yield the variables that look like misspellings of ours. Without our prefix, only a gate counts."""
    gates = {_VARIABLES[name]: name for name in _GATES}
    for variable in sorted(environment.keys() - _VARIABLES.values()):
        if variable.upper().startswith(_PREFIX):
            meant = _closest_setting(variable.upper())
        else:
            close = difflib.get_close_matches(variable.upper(), gates, 1, _CLOSE_SIMILARITY)
            meant = gates[close[0]] if close else None
        if meant and environment[variable]:
            message = f"the variable {variable} has no effect. Did you mean {_VARIABLES[meant]}?"
            yield UnusedSetting(one_line(message), meant in _GATES)


def _is_in_other_tools_table(setting: Setting) -> bool:
    """Return whether a setting is in a table of pyproject.toml that is not ours, even if misspelt."""
    table = setting.place.partition("pyproject.toml, [")[2].removesuffix("]").lower()
    if not table:
        return False
    owner = table.removeprefix("tool.").partition(".")[0]
    return table not in ("global", *_GATED_COMMANDS) and not _closest(owner, _OUR_TABLES, _CLOSE_SIMILARITY)


def _guess_setting(setting: Setting) -> str | None:
    """Return the name of our setting that this one is or looks like, if any."""
    section = setting.section
    if _is_in_other_tools_table(setting):
        return _closest(setting.name, _THRESHOLDS)
    if section in _PLUGIN_SECTIONS and setting.name != "model" and _PLUGIN.fullmatch(str(setting.value)):
        return None
    if _looks_like_our_section(section):
        return _closest_setting(setting.name)
    if setting.name in ("decide", "replay"):
        return setting.name
    return _closest(setting.name, _THRESHOLDS)


def _describe_mistake(setting: Setting, meant: str) -> str | None:
    """Say why a setting does not work as the one that was `meant`. Return None if it does work."""
    is_in_place = setting.section == "GLOBAL" or meant in _BY_SECTION.get(setting.section, ())
    if setting.name.replace("-", "_") == meant and is_in_place:
        return f'"{setting.name}" has no value. Write {meant} = VALUE.' if setting.value is None else None
    if is_in_place:
        return f'unknown setting "{setting.name}", which has no effect. Did you mean "{meant}"?'
    homes = {"doit.cfg": "under [GLOBAL]", "pyproject.toml": "under [tool.doit]"}
    home = homes.get(setting.place.partition(",")[0], "at the top of DOIT_CONFIG")
    return f'"{setting.name}" has no effect there. Did you mean "{meant}" {home}?'


def _closest_setting(name: str) -> str | None:
    """Return our setting that a name resembles, be it spelt as a flag, a variable or a synonym."""
    word = name.replace("-", "_").upper().removeprefix(_PREFIX).lower().strip("_")
    longer = (gate for gate in _THRESHOLDS if all(part in word for part in gate.split("_")))
    synonyms = (gate for gate, names in _SYNONYMS.items() if re.match(rf"(?:{names})\b", word))
    return next(synonyms, None) or _closest(word, _OUR_SETTINGS) or next(longer, None)


def _looks_like_our_section(section: str) -> bool:
    """Return whether a section may be meant for us, as [tool.doit.run] is and [deploy.run] is not."""
    *above, last = re.split("[.:]", section)
    is_ours_above = {*above} <= {"", "tool", "doit", "panebench", "commands", "tasks", "task"}
    return section in _PLUGIN_SECTIONS or (is_ours_above and _closest(last, _OUR_SECTIONS) is not None)


def _closest(word: str, names: Collection[str], similarity: float = _SIMILARITY) -> str | None:
    """Return the name that is most similar to a word, or one with the same letters in another order."""
    # In doit.cfg, `min_pass: 1` is a name without a value, so only its first word counts.
    word = re.split(r"[\s:]", word.lower().replace("-", "_"))[0]
    shuffled = [name for name in sorted(names) if sorted(name) == sorted(word)]
    return next(iter(difflib.get_close_matches(word, names, 1, similarity) or shuffled), None)


def drop_foreign_key_env(args: ModelArgs | FromGitArgs, configured: Iterable[Mapping[str, object]]) -> Args:
    """Drop a key_env that was set for another server than the one that this command will ask."""
    if not (args.url and args.key_env) or "key_env" in args.typed:
        return args
    exported = {"url": os.environ.get("PANEBENCH_URL"), "key_env": os.environ.get("PANEBENCH_KEY_ENV")}
    typed = {"url": args.url if "url" in args.typed else None}
    layers: list[Mapping[str, object]] = [typed, exported, *configured]
    stripped = [{k: v.strip() for k, v in layer.items() if isinstance(v, str)} for layer in layers]
    stated = [(texts.get("url"), texts.get("key_env")) for texts in stripped]
    if not any(key_env for _, key_env in stated):
        return args
    keys.hide_variable(args.key_env)  # it holds a key all the same
    return dataclasses.replace(args, key_env=choose_key_env(stated))
