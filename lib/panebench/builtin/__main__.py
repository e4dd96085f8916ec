"""Starts the built-in agent. Its profiles run this module for each trial."""

import argparse
import sys

from panebench.builtin.chat import Chat
from panebench.builtin.interface import Interface
from panebench.builtin.loop import Loop
from panebench.errors import PanebenchError
from panebench.host import stopping
from panebench.sandbox.container import Container
from panebench.text import printable


def run_agent(
    model: str, container: str, url: str, workdir: str, *, nudge: bool, rescue: bool, ask: bool
) -> None:
    """Show the agent's screen until the user quits. `url` is that of a gateway on loopback."""
    chat, sandbox = Chat(url, model), Container(container)

    def make_loop(screen: Interface) -> Loop:
        return Loop(chat, sandbox, workdir, screen.show, nudge, rescue, screen.confirm if ask else None)

    sandbox.prestart_shell()
    try:
        Interface(model, container, make_loop).run()
    finally:
        sandbox.close()


def main() -> int:
    """Run the agent for a trial. `panebench agent` has the same flags, with help and defaults."""
    parser = argparse.ArgumentParser("python -m panebench.builtin", allow_abbrev=False)
    for flag in ("--model", "--container", "--url", "--workdir"):
        parser.add_argument(flag, required=True)
    for switch in ("--nudge", "--rescue", "--ask"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    if not args.url.startswith("http://127.0.0.1:"):
        parser.error("--url must be the trial's gateway, {{url}}. For another server, use `panebench agent`.")
    try:
        with stopping.on_signals(at_once=True):
            run_agent(**vars(args))
    except KeyboardInterrupt:
        return stopping.exit_code()
    except (PanebenchError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
