"""Reads a project's configuration from doit.cfg, pyproject.toml and DOIT_CONFIG.

The files are read as doit reads them, but may also have a BOM, quotes, or a comment after a value.
`find_settings` also lists those settings that stand where nothing reads them, so that we can warn of them.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from configparser import BasicInterpolation, ConfigParser
from configparser import Error as IniError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from doit.cmd_base import DodoTaskLoader, DoitCmdBase
from doit.doit_cmd import DoitConfig, DoitMain

from panebench.errors import UsageError
from panebench.text import one_line

Config = Mapping[str, Mapping[str, Any]]  # by section

_QUOTED = re.compile(r"""(["'])((?:(?!\1).)*)\1(?:\s*[#;].*)?""")
_COMMENT = re.compile(r"(?:^|[ \t])[#;].*", re.MULTILINE)
_AFTER_HEADER = re.compile(r"^[ \t]*\[([^]\n]+)\][ \t]*([\w-]+)(.*)", re.MULTILINE)
_INDENTED = re.compile(r"\n([\w-]+) *=(.*)")
_WITHOUT_A_FLAG = ("default_tasks", "minversion", "loader", "action_string_formatting")


def read_config(folder: Path) -> Config:
    """Return the settings of the folder's pyproject.toml and doit.cfg."""
    path = folder / "pyproject.toml"
    with _explain_read_errors(path):
        return with_doit_cfg(_TomlReader().load_config_toml(path, "tool.doit"), folder)


def with_doit_cfg(config: Config, folder: Path) -> Config:
    """Return the configuration with the settings of the folder's doit.cfg laid over it."""
    ini = _parse_doit_cfg(folder)
    with _explain_read_errors(folder / "doit.cfg"):
        return {**config, **{name: {**config.get(name, {}), **ini[name]} for name in ini.sections()}}


def command_settings(config: Config, doit_config: Mapping[str, Any], command: str) -> dict[str, Any]:
    """Return the settings that apply to a command. As in doit, DOIT_CONFIG overrides the files."""
    layers = (config.get("GLOBAL", {}), config.get(command, {}), doit_config)
    return {name.replace("-", "_"): value for layer in layers for name, value in layer.items()}


class _TomlReader(DoitConfig):  # type: ignore[misc]
    toml = SimpleNamespace(loads=lambda text: tomllib.loads(text.removeprefix("\ufeff")))


class _PlainValues(BasicInterpolation):
    def before_read(self, parser: object, section: str, option: str, value: str) -> str:
        """Strip a value's quotes and trailing comment, before a % in that comment is interpolated."""
        if not value or section.startswith("task:"):  # a task of the user's gets what doit would give it
            return value
        quoted = _QUOTED.fullmatch(value)
        return quoted[2] if quoted else _COMMENT.sub("", value).strip()


def _parse_doit_cfg(folder: Path, default_section: str = "DEFAULT") -> ConfigParser:
    """Parse the folder's doit.cfg. With an empty `default_section`, [DEFAULT] is an ordinary section."""
    ini = ConfigParser(
        allow_no_value=True,
        delimiters=("=",),
        default_section=default_section,
        strict=bool(default_section),  # [DEFAULT] may come twice
        interpolation=_PlainValues(),
    )
    ini.optionxform = str  # type: ignore[assignment, method-assign]
    with _explain_read_errors(folder / "doit.cfg"):
        ini.read_string(_read_text(folder / "doit.cfg"), str(folder / "doit.cfg"))
    return ini


def _read_text(path: Path) -> str:
    """Return the text of a configuration file without its BOM, or nothing if there is no such file."""
    return path.read_text(encoding="utf-8-sig") if path.is_file() else ""


@contextmanager
def _explain_read_errors(path: Path) -> Iterator[None]:
    """Turn a parser's exception into a `UsageError` that names the file."""
    try:
        yield
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text. Save it as that.") from None
    except (ValueError, IniError) as error:
        raise UsageError(f"{path} cannot be read: {one_line(str(error), 300)}") from None
    except (AttributeError, TypeError, AssertionError):  # how the two parsers fail on these mistakes
        cause = "a line is indented under a name with no value"
        if path.suffix == ".toml":
            cause = "[tool.doit] and its sections must be tables that doit knows"
        raise UsageError(f"{path} cannot be read: {cause}.") from None


@dataclass(frozen=True)
class Setting:
    place: str  # as the user would look for it
    section: str  # as doit.cfg would have it. A table that doit does not read keeps its dotted name.
    name: str
    value: object


def find_settings(folder: Path, doit_config: Mapping[str, Any]) -> Iterator[Setting]:
    """Yield every setting in the folder's two files and in DOIT_CONFIG, whether or not it has an effect."""
    yield from _find_in_doit_cfg(folder)
    with _explain_read_errors(folder / "pyproject.toml"):
        pyproject = tomllib.loads(_read_text(folder / "pyproject.toml"))
    for path, name, value in _flatten(pyproject):
        place = f"pyproject.toml, [{'.'.join(path)}]" if path else "pyproject.toml"
        yield Setting(place, _section_of_table(path), name, value)
    for path, name, value in _flatten(doit_config):
        place = "DOIT_CONFIG" + "".join(f'["{part}"]' for part in path)
        yield Setting(place, ".".join(("tool.doit", *path)) if path else "GLOBAL", name, value)


def _find_in_doit_cfg(folder: Path) -> Iterator[Setting]:
    """Yield the settings of doit.cfg, and those that it loses to an indent or to a section's header line."""
    ini = _parse_doit_cfg(folder, default_section="")
    for section in ini.sections():
        place = f"doit.cfg, [{section}]"
        read_as = "GLOBAL" if section == "DEFAULT" and "GLOBAL" in ini else section
        for name, value in ini.items(section, raw=True):
            yield Setting(place, read_as, name, value)
            if value and not section.startswith("task:"):
                for inner, text in _INDENTED.findall(value):
                    yield Setting(f'{place}, indented under "{name}"', "tool.doit.GLOBAL", inner, text)
    for section, name, text in _AFTER_HEADER.findall(_read_text(folder / "doit.cfg")):
        yield Setting(f"doit.cfg, on the same line as [{section}]", "tool.doit.GLOBAL", name, text)


def _flatten(
    table: Mapping[Any, Any], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], str, object]]:
    """Yield each value in nested tables, after the path of its table and its name."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, (*path, str(name)))
        elif value is not None:  # dodo.py's way to leave a setting out
            yield path, str(name), value


def _section_of_table(path: tuple[str, ...]) -> str:
    """Return the section of doit.cfg that corresponds to this table of pyproject.toml."""
    match path:
        case ("tool", "doit"):
            return "GLOBAL"
        case ("tool", "doit", "commands", command):
            return command
        case ("tool", "doit", "plugins", kind):
            return kind.upper()
    return ".".join(path if len(path) > 1 else ("", *path))


def setting_layers(settings: Iterable[Setting], command: str) -> list[dict[str, object]]:
    """Group a command's settings by the place that states them. Each layer overrides the next."""
    layers: dict[tuple[bool, ...], dict[str, object]] = {}
    for one in settings:
        if one.section in ("GLOBAL", command):
            rank = (one.place == "DOIT_CONFIG", one.section == command, one.place.startswith("doit.cfg"))
            layers.setdefault(rank, {})[one.name.replace("-", "_")] = one.value
    return [layers[rank] for rank in sorted(layers, reverse=True)]


def doit_setting_names() -> frozenset[str]:
    """Return the names of the settings that doit itself reads."""
    options = [*DoitCmdBase.base_options, *DodoTaskLoader.cmd_options]
    options += [option for command in DoitMain.DOIT_CMDS for option in command.cmd_options]
    return frozenset({*(option["name"] for option in options), *_WITHOUT_A_FLAG})
