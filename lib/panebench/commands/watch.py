"""`watch`: a read-only view of the running trial, and then of the next."""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from rich.console import Console
from rich.live import Live

from panebench.agents.agent import load_agent
from panebench.commands.args import ProbeArgs, WatchArgs
from panebench.commands.options import attachment_of, warn
from panebench.errors import RigError, UsageError
from panebench.host import keys, ownership, stopping
from panebench.host.user_terminal import key_reader
from panebench.models.model import DEFAULT_MODEL
from panebench.plan.options import Attachment
from panebench.reports.console import Output
from panebench.reports.watching import render_frame, styled_rows
from panebench.terminal.addresses import Picture, RunningTrial, find_pane, list_runs, take_picture
from panebench.terminal.pane import Pane
from panebench.terminal.screen import Pattern, Screen, ScreenRules
from panebench.text import counted, one_line
from panebench.trials.redaction import redact, redacted_line

_BETWEEN_LOOKS = 0.1
_PATIENCE = 5.0  # seconds, for a run that was started at the same moment


def main(args: WatchArgs) -> int:
    if args.key_env:
        keys.hide_variable(args.key_env)
    keys.hide_dotenv_keys([Path.cwd()])
    follower, console = _Follower(args.results.resolve(), args.operands), Output()
    follower.await_run(args.results)
    if console.is_terminal and not console.is_dumb_terminal:
        _draw(follower, console)
    else:
        _log(follower)
    if not follower.is_live:
        of = f" of {', '.join(args.operands)}" * bool(args.operands)
        print(one_line(f"The run has ended. You saw {counted(len(follower.seen), 'trial')}{of}."))
    return 0


class _Follower:
    """Stays with one trial until it ends, and then takes the one that started last."""

    def __init__(self, store: Path, patterns: Sequence[str]) -> None:
        self._store, self._patterns = store, patterns or ("*",)
        self._owners: set[str] = set()
        self.running: list[RunningTrial] = []
        self.trial: RunningTrial | None = None  # it may have ended
        self.picture: Picture | None = None  # its latest
        self.seen: set[RunningTrial] = set()

    @property
    def is_live(self) -> bool:
        """By its process, since a run may have no board while it builds or does a task of the user's."""
        return any(map(ownership.is_alive, self._owners))

    def await_run(self, name: Path) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not (ours := [board for board in list_runs() if board.run.store == self._store]):
            if time.monotonic() > deadline:
                others = ", ".join(sorted({str(board.run.store) for board in list_runs()}))
                mend = f"For another's, give its --results: {others}" if others else "Start one first."
                raise RigError(one_line(f"no run has trials to make for the store {name}. {mend}"))
            stopping.sleep(_BETWEEN_LOOKS)
        if all(board.run.is_remote for board in ours):
            raise RigError(
                "this run's trials are on a cluster's workers. `show` gives each once it has ended."
            )
        self._owners = {board.owner for board in ours}

    def look(self, *, moves_on: bool = False) -> None:
        ours = [board for board in list_runs() if board.run.store == self._store]
        self._owners |= {board.owner for board in ours}
        trials = (trial for board in ours for trial in board.trials)
        wanted = (one for one in trials if any(fnmatchcase(one.task, pattern) for pattern in self._patterns))
        self.running = running = sorted(wanted, key=lambda one: one.since)
        if not running:
            return
        place = running.index(self.trial) + moves_on if self.trial in running else -1
        if (trial := running[place % len(running)]) != self.trial:
            self.trial, self.picture = trial, None
            self.seen.add(trial)
        if picture := take_picture(trial.address):  # masked as a whole, since a key may wrap
            self.picture = replace(picture, rows=tuple(redact("\n".join(picture.rows)).split("\n")))


def _name(trial: RunningTrial) -> str:
    return one_line(f"{trial.task}, {trial.description}")


def _heading(follower: _Follower) -> str:
    trial, running = follower.trial, follower.running
    if trial is None:
        return "waiting for a trial to start"
    if trial not in running:
        return f"ended · {_name(trial)}"
    minutes, seconds = divmod(max(0, int(time.time() - trial.since)), 60)
    place = f"{running.index(trial) + 1} of {len(running)} · " * (len(running) > 1)
    return f"{place}{minutes}:{seconds:02} · {_name(trial)}"


def _draw(follower: _Follower, console: Console) -> None:
    pressed = ""
    with key_reader() as typed, Live(console=console, screen=True, auto_refresh=False) as live:
        while follower.is_live and "q" not in pressed:
            follower.look(moves_on="n" in pressed)
            offered = "n next · " * (len(follower.running) > 1) + "q quit"
            frame = render_frame(_heading(follower), offered, follower.picture, *console.size)
            live.update(frame, refresh=True)
            pressed = typed(_BETWEEN_LOOKS)


def _log(follower: _Follower) -> None:
    """A pipe gets each trial's name as it is taken up, and the last that we saw of its screen."""
    while follower.is_live:
        trial, picture = follower.trial, follower.picture
        follower.look()
        if follower.trial and follower.trial != trial:
            _print(picture)
            print(_name(follower.trial))
        stopping.sleep(_BETWEEN_LOOKS)
    _print(follower.picture)


def _print(picture: Picture | None) -> None:
    for row in styled_rows(picture) if picture else ():
        print(f"  │ {row.plain}".rstrip())


_PROBE_INTERVAL = 0.02


def probe(args: ProbeArgs) -> int:
    where = attachment_of(args) or Attachment()
    agents, models = args.agent or ("hack-house",), args.model or (DEFAULT_MODEL,)
    if len(agents) > 1 or len(models) > 1:
        raise UsageError("probe looks at one pane. Give one --agent and one --model.")
    agent = load_agent(agents[0])
    warn(agent.warnings)
    rules = agent.profile.rules(
        {
            "model": models[0],
            "container": where.container,
            "user": where.user,
            "workdir": "/root",
            **agent.folder_placeholders,
        }
    )
    with Pane(find_pane(where.tmux_socket, where.target)) as pane:
        print(one_line(f"agent {agent.name} · model {models[0]} · pane {where.target}"))
        if args.once:
            print(_account(rules, pane.capture()))
            return 0
        if sys.stdout.isatty():
            print("Each change is printed. Ctrl-C ends.")
        _follow(pane, rules)
    return 0


def _follow(pane: Pane, rules: ScreenRules) -> None:
    """A log and not a redrawn page, so a state that lasted a moment can still be read."""
    start, shown = time.monotonic(), None
    while True:
        screen = pane.capture()
        if (gist := _gist(rules, screen)) != shown:
            print(f"\nat {time.monotonic() - start:.2f} s\n{_account(rules, screen)}")
            shown = gist
        if screen.dead:
            return
        if pane.wait(stopping.POLL):
            stopping.sleep(_PROBE_INTERVAL)


def _patterns(rules: ScreenRules) -> dict[str, Pattern]:
    names = ("idle", "busy", "input", "online", "done", "summary")
    patterns = {name: pattern for name in names if (pattern := getattr(rules, name))}
    patterns |= {"approval": rules.approval.pattern} if rules.approval else {}
    patterns |= {f"errors {n}": fault.pattern for n, fault in enumerate(rules.errors, 1)}
    return patterns | {f"dialogs {n}": dialog.pattern for n, dialog in enumerate(rules.dialogs, 1)}


def _gist(rules: ScreenRules, screen: Screen) -> object:
    """What counts as a change. A spinner's next frame does not."""
    counts = [len(pattern.hits(screen)) for pattern in _patterns(rules).values()]
    messages = [hit.text for hit in rules.done.hits(screen)] if rules.done else []
    return rules.state(screen), counts, messages, rules.input_text(screen)


def _account(rules: ScreenRules, screen: Screen) -> str:
    lines = [f"state: {rules.state(screen)}{'' if rules.is_online(screen) else ', model not online'}"]
    for name, pattern in _patterns(rules).items():
        if not (hits := pattern.hits(screen)):
            lines.append(f"  {name:<11}no")
            continue
        where = "the title" if pattern.in_title else f"row {hits[-1].row + 1}"
        where += f" (last of {len(hits)})" if len(hits) > 1 else ""
        text = hits[-1].group if name in ("input", "summary") else hits[-1].text
        lines.append(f'  {name:<11}yes  {where}: "{redacted_line(text, (), 70)}"')
    return "\n".join(lines)
