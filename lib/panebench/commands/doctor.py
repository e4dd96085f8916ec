"""`doctor`: checks each prerequisite, and says how to mend it."""

from panebench.commands.args import PlanArgs
from panebench.commands.options import options_of
from panebench.errors import PanebenchError
from panebench.setup.doctor import CHECKS
from panebench.text import printable


def main(args: PlanArgs) -> int:
    options = options_of(args)
    failed = False
    for name, check in CHECKS.items():
        try:
            print(f"ok    {name:<8} {printable(check(options))}")
        except (PanebenchError, OSError) as error:
            print(f"MEND  {name:<8} {printable(str(error))}")
            failed = True
    return 2 if failed else 0
