"""Each command's arguments, as the fields of its class declare them."""

import pytest

from panebench.commands.parsing import make_parser, parse
from panebench.commands.registry import COMMANDS
from panebench.errors import UsageError


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_command_has_a_field_and_a_line_of_help_for_each_flag_and_for_no_other(command):
    args = command.args_class(command.name)
    text = make_parser(command).format_help()
    assert all(hasattr(args, flag.name) and flag.long in text for flag in command.own_flags)
    assert hasattr(args, "min_pass") == (command.name == "run")


def test_values_are_converted_and_only_those_on_the_command_line_count_as_typed(monkeypatch):
    monkeypatch.setenv("PANEBENCH_SEED", "0")
    args = parse("run", ["a", "-n", "0", "--price", "1,2", "--tag", "x,y", "-v2"], {"timeout": "2m"})
    assert (args.process, args.price, args.tag, args.seed, args.timeout) == (1, (1, 2), ("x", "y"), 0, 120)
    assert (args.operands, args.doit_flags) == (("a",), ("--verbosity=2",))
    assert args.typed == {"process", "price", "tag"}


@pytest.mark.parametrize(
    ("words", "takes"),
    [
        ("run --engine lxc", "podman or docker"),
        ("run -v 3", "0 or 1 or 2"),
        ("run --seed x", "a whole number, 0 or more"),
        ("run --max-tokens 0", "a whole number, 1 or more"),
        ("run --max-cost inf", "dollars"),
        ("run --margin 1", "a rate above 0 and below 1"),
        ("run --price 1", "dollars for a million tokens"),
        ("run --pass-env 1x", "the name of a variable"),
        ("prune --days nan", "a number of days"),
    ],
)
def test_a_bad_value_is_refused_with_what_the_flag_takes(words, takes):
    name, *flags = words.split()
    with pytest.raises(UsageError, match=f"it takes {takes}"):
        parse(name, flags, {})
