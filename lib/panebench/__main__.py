"""The `panebench` program."""

import sys

from panebench.commands.entry import as_panebench, exit_code_of


def main() -> None:
    sys.exit(exit_code_of(lambda: as_panebench(sys.argv[1:])))


if __name__ == "__main__":
    main()
