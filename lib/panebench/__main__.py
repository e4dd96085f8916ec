"""The `panebench` command."""

import sys


def main() -> None:
    from panebench import __version__
    from panebench.dispatch import dispatch
    from panebench.flags import parse

    arguments = sys.argv[1:]
    if arguments == ["--version"]:
        print(f"panebench {__version__}")
        return
    if arguments[:1] == ["--complete"]:
        from panebench.completion import candidates

        sys.stdout.writelines(f"{word}\n" for word in candidates(arguments[1:]))
        return
    if arguments[:1] == ["agent"]:  # it starts for every trial, and needs nothing of doit
        sys.exit(dispatch(lambda: parse("agent", arguments[1:], {})))
    from panebench.engine.plugin import run_anywhere

    sys.exit(run_anywhere(arguments))


if __name__ == "__main__":
    main()
