"""The commands that look at a live pane, and never type into it.

`watch` shows the running trial, and then the next. `probe` shows what a profile's patterns find in a pane.
"""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from rich.ansi import AnsiDecoder
from rich.console import Console
from rich.live import Live
from rich.text import Span, Text

from panebench.agents.agent import load_agent
from panebench.commands.args import ProbeArgs, WatchArgs
from panebench.commands.options import attachment_of, warn
from panebench.errors import RigError, UsageError
from panebench.host import keys, ownership, stopping
from panebench.models.model import DEFAULT_MODEL
from panebench.plan.options import Attachment
from panebench.reports.console import Output
from panebench.terminal.addresses import Picture, RunningTrial, find_pane, list_runs, take_picture
from panebench.terminal.pane import Pane
from panebench.terminal.screen import Pattern, Screen, ScreenRules
from panebench.text import counted, one_line, printable
from panebench.trials.redaction import redact, redacted_line

_WATCH_INTERVAL = 0.1
_PROBE_INTERVAL = 0.02
_WAIT_FOR_RUN = 5.0  # seconds, for a run that was started at the same moment


def main(args: WatchArgs) -> int:
    if args.key_env:
        keys.hide_variable(args.key_env)
    keys.hide_dotenv_keys([Path.cwd()])
    follower = _Follower(args.results.resolve(), args.operands)
    console = Output()
    follower.wait_for_run(args.results)
    if console.is_terminal and not console.is_dumb_terminal:
        _watch_full_screen(follower, console)
    else:
        _watch_as_log(follower)
    if not follower.is_live:
        of = f" of {', '.join(args.operands)}" if args.operands else ""
        print(one_line(f"The run has ended. You saw {counted(len(follower.seen), 'trial')}{of}."))
    return 0


class _Follower:
    """Follows one trial of a store's runs until it ends, and then the one that started last."""

    def __init__(self, store: Path, patterns: Sequence[str]) -> None:
        self._store, self._patterns = store, patterns or ("*",)
        self._owners: set[str] = set()
        self.running: list[RunningTrial] = []
        self.trial: RunningTrial | None = None  # it may have ended
        self.picture: Picture | None = None  # its latest
        self.seen: set[RunningTrial] = set()

    @property
    def is_live(self) -> bool:
        """Return whether a run's process lives. A run is not registered while it builds, say."""
        return any(map(ownership.is_alive, self._owners))

    def wait_for_run(self, name: Path) -> None:
        """Wait briefly for a run on this store, whose path the user gave as `name`."""
        deadline = time.monotonic() + _WAIT_FOR_RUN
        while not (ours := [run for run in list_runs() if run.store == self._store]):
            if time.monotonic() > deadline:
                others = ", ".join(sorted({str(run.store) for run in list_runs()}))
                advice = f"For another's, give its --results: {others}" if others else "Start one first."
                raise RigError(one_line(f"no run has trials to make for the store {name}. {advice}"))
            stopping.sleep(_WATCH_INTERVAL)
        if all(run.is_remote for run in ours):
            raise RigError(
                "this run's trials are on a cluster's workers. `show` gives each once it has ended."
            )
        self._owners = {run.owner for run in ours}

    def refresh(self, *, to_next: bool = False) -> None:
        """Update the list of running trials, choose the one to show, and capture its screen."""
        ours = [run for run in list_runs() if run.store == self._store]
        self._owners |= {run.owner for run in ours}
        trials = (trial for run in ours for trial in run.list_trials())
        wanted = (one for one in trials if any(fnmatchcase(one.task, pattern) for pattern in self._patterns))
        self.running = running = sorted(wanted, key=lambda one: one.since)
        if not running:
            return
        place = running.index(self.trial) + to_next if self.trial in running else -1
        if (trial := running[place % len(running)]) != self.trial:
            self.trial, self.picture = trial, None
            self.seen.add(trial)
        if picture := take_picture(trial.address):  # masked as a whole, since a key may wrap
            self.picture = replace(picture, rows=tuple(redact("\n".join(picture.rows)).split("\n")))


def _format_heading(follower: _Follower) -> str:
    """Return the screen's top line: which trial is shown, and for how long it has run."""
    trial, running = follower.trial, follower.running
    if trial is None:
        return "waiting for a trial to start"
    title = one_line(f"{trial.task}, {trial.description}")
    if trial not in running:
        return f"ended · {title}"
    minutes, seconds = divmod(max(0, int(time.time() - trial.since)), 60)
    place = f"{running.index(trial) + 1} of {len(running)} · " if len(running) > 1 else ""
    return f"{place}{minutes}:{seconds:02} · {title}"


def _watch_full_screen(follower: _Follower, console: Console) -> None:
    """Redraw the trial's screen until the run ends or q is pressed. n goes to the next trial."""
    pressed = ""
    with _unbuffered_input(), Live(console=console, screen=True, auto_refresh=False) as live:
        while follower.is_live and "q" not in pressed:
            follower.refresh(to_next="n" in pressed)
            offered = "n next · q quit" if len(follower.running) > 1 else "q quit"
            frame = render_frame(_format_heading(follower), offered, follower.picture, *console.size)
            live.update(frame, refresh=True)
            pressed = _read_keys(_WATCH_INTERVAL)


@contextmanager
def _unbuffered_input() -> Iterator[None]:
    """Have the terminal, if there is one, pass on each key at once and echo none."""
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _read_keys(seconds: float) -> str:
    """Wait so many seconds, and return the keys that were pressed meanwhile."""
    stopping.sleep(seconds)
    if sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
        return os.read(sys.stdin.fileno(), 1024).decode(errors="replace")
    return ""


def _watch_as_log(follower: _Follower) -> None:
    """For output that is no terminal, print each trial's name and the last that we saw of its screen."""
    while follower.is_live:
        trial, picture = follower.trial, follower.picture
        follower.refresh()
        if follower.trial and follower.trial != trial:
            _print_picture(picture)
            print(one_line(f"{follower.trial.task}, {follower.trial.description}"))
        stopping.sleep(_WATCH_INTERVAL)
    _print_picture(follower.picture)


def _print_picture(picture: Picture | None) -> None:
    for row in _styled_rows(picture) if picture else ():
        print(f"  │ {row.plain}".rstrip())


def _styled_rows(picture: Picture) -> list[Text]:
    """Return the pane's rows with colours but no links, and without the empty ones at the end."""
    decoder = AnsiDecoder()  # one for all, since a colour lasts into the next row
    rows = []
    for row in map(decoder.decode_line, picture.rows):
        spans = [Span(a, b, st if isinstance(st, str) else st.update_link()) for a, b, st in row.spans]
        rows.append(Text(printable(row.plain), spans=spans))
    while rows and not rows[-1].plain.strip():
        rows.pop()
    return rows


def render_frame(heading: str, keys: str, picture: Picture | None, width: int, height: int) -> Text:
    """Return a line with the heading and the keys, and below it the pane's last rows that fit."""
    rows = _styled_rows(picture) if picture else []
    max_rows = max(height - 1, 1)
    if picture and (len(rows) > max_rows or any(row.cell_len > width for row in rows)):
        keys = f"cut from {picture.width}x{picture.height} · {keys}"
    top = Text(f" {heading}", "reverse")
    top.truncate(max(width - len(keys) - 3, width // 2), overflow="ellipsis", pad=True)
    top.append(f"  {keys} ")
    return Text("\n", no_wrap=True, overflow="crop").join([top, *rows[-max_rows:]])


def probe(args: ProbeArgs) -> int:
    """Print which of a profile's patterns match a pane, once or at each change."""
    where = attachment_of(args) or Attachment()
    agents, models = args.agent or ("hack-house",), args.model or (DEFAULT_MODEL,)
    if len(agents) > 1 or len(models) > 1:
        raise UsageError("probe looks at one pane. Give one --agent and one --model.")
    agent = load_agent(agents[0])
    warn(agent.warnings)
    values = {"model": models[0], "container": where.container, "user": where.user, "workdir": "/root"}
    rules = agent.profile.rules(values | agent.folder_placeholders)
    with Pane(find_pane(where.tmux_socket, where.target)) as pane:
        print(one_line(f"agent {agent.name} · model {models[0]} · pane {where.target}"))
        if args.once:
            print(_format_matches(rules, pane.capture()))
            return 0
        if sys.stdout.isatty():
            print("Each change is printed. Ctrl-C ends.")
        _print_changes(pane, rules)
    return 0


def _print_changes(pane: Pane, rules: ScreenRules) -> None:
    """Print the matches whenever they change, so that a state that lasted a moment can still be read."""
    start = time.monotonic()
    shown = None
    while True:
        screen = pane.capture()
        # A spinner's next frame changes the text of a match, but none of these.
        counts = [len(pattern.hits(screen)) for pattern in _named_patterns(rules).values()]
        messages = [hit.text for hit in rules.done.hits(screen)] if rules.done else []
        summary = (rules.state(screen), counts, messages, rules.input_text(screen))
        if summary != shown:
            print(f"\nat {time.monotonic() - start:.2f} s\n{_format_matches(rules, screen)}")
            shown = summary
        if screen.dead:
            return
        if pane.wait(stopping.POLL):
            stopping.sleep(_PROBE_INTERVAL)


def _named_patterns(rules: ScreenRules) -> dict[str, Pattern]:
    """Return all patterns of a profile, by the name of their field."""
    names = ("idle", "busy", "input", "online", "done", "summary")
    patterns = {name: pattern for name in names if (pattern := getattr(rules, name))}
    patterns |= {"approval": rules.approval.pattern} if rules.approval else {}
    patterns |= {f"errors {n}": fault.pattern for n, fault in enumerate(rules.errors, 1)}
    return patterns | {f"dialogs {n}": dialog.pattern for n, dialog in enumerate(rules.dialogs, 1)}


def _format_matches(rules: ScreenRules, screen: Screen) -> str:
    """Describe the pane's state, and for each pattern whether and where it matches."""
    lines = [f"state: {rules.state(screen)}{'' if rules.is_online(screen) else ', model not online'}"]
    for name, pattern in _named_patterns(rules).items():
        if not (hits := pattern.hits(screen)):
            lines.append(f"  {name:<11}no")
            continue
        where = "the title" if pattern.in_title else f"row {hits[-1].row + 1}"
        where += f" (last of {len(hits)})" if len(hits) > 1 else ""
        text = hits[-1].group if name in ("input", "summary") else hits[-1].text
        lines.append(f'  {name:<11}yes  {where}: "{redacted_line(text, (), 70)}"')
    return "\n".join(lines)
