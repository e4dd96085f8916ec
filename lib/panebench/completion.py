"""Shell completion for `panebench`, made from the table of commands and flags."""

from shlex import quote

from panebench.errors import UsageError
from panebench.flags import COMMANDS, Call

# Flags are completed after a dash, and commands in first place. Elsewhere the shell completes file names.
_BASH = """_panebench() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} choices
    if [[ $word == -* ]]; then
        case ${{COMP_WORDS[1]}} in
{cases}
        esac
    elif (( COMP_CWORD == 1 )); then
        choices="{commands}"
    elif [[ ${{COMP_WORDS[COMP_CWORD-1]}} == --tier ]]; then
        choices="easy medium hard"
    fi
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
}}
complete -o default -F _panebench panebench
"""


def completion(call: Call) -> int:
    shell = call.operands[0]
    if shell not in ("bash", "zsh", "fish"):
        raise UsageError(f'there is no completion for "{shell}". Use bash, zsh or fish.')
    if shell == "fish":
        for name, command in COMMANDS.items():
            print(f"complete -c panebench -n __fish_use_subcommand -f -a {name} -d {quote(command.purpose)}")
            for flag in command.flags:
                when = f"-n '__fish_seen_subcommand_from {name}'"
                print(f"complete -c panebench {when} -l {flag.long[2:]}{' -r' * bool(flag.metavar)}")
        return 0
    flags = {name: " ".join(flag.long for flag in command.flags) for name, command in COMMANDS.items()}
    cases = "\n".join(
        f'            {name}) choices="{words}" ;;' for name, words in (flags | {"*": flags["run"]}).items()
    )
    if shell == "zsh":
        print("autoload -U bashcompinit && bashcompinit")
    print(_BASH.format(cases=cases, commands=" ".join(COMMANDS)), end="")
    return 0
