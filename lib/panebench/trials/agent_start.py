"""Gets a launched agent ready: the script that starts it, its `files`, and the paths hidden from it."""

import os
import posixpath
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path
from shlex import join, quote

from panebench.agents.profile import Profile
from panebench.agents.profile_fields import fill_with_context
from panebench.errors import RigError, TaskError
from panebench.host import keys, proxies, stopping
from panebench.host.file_names import check_distinct
from panebench.host.git import REPOSITORY_VARIABLES
from panebench.plan.mcp import SEARCH_PATH
from panebench.plan.trial import Trial
from panebench.sandbox import choice
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet, format_exports
from panebench.sandbox.tunnel import open_tunnel
from panebench.script import Script
from panebench.specs.fields import PLACEHOLDER, fill
from panebench.specs.files import Overlay, copied_sources
from panebench.specs.sources import FileKind, Member
from panebench.terminal.screen import NotReady, Screen, ScreenRules, State
from panebench.text import one_line, printable
from panebench.trials.agent_stop import TRIAL_MARK
from panebench.trials.preparation import enter_workdir, list_members, require_success, write_archive

_RELAY_PORT = 18473
_GATEWAY_HOST = "127.0.0.1"
CONTAINER_URL = f"http://{_GATEWAY_HOST}:{_RELAY_PORT}/v1"
# The engine's own statuses cannot tell the agent's end from the client's, so the wrapper has one of its own.
_WRAPPER_STATUS = 97
AGENT_EXITS = (_WRAPPER_STATUS, 128 + signal.SIGKILL)
_RUN_AGENT = Script(__file__, "run_agent.sh")
_DESCRIBE_SYSTEM = Script(__file__, "describe_system.sh")
_LOCATE = Script(__file__, "locate.sh")
_HIDE_FROM_GIT = Script(__file__, "hide_from_git.sh")
_SHOW_NO_PROXY = r"""printf '\037%s\037%s' "${no_proxy-}" "${NO_PROXY-}" """
_PLACING = "placing the agent's files"

Variables = Mapping[str, str]
Content = str | Member | None  # of a file: text, a copy, or the removal of what is there


def profile_for(trial: Trial) -> Profile:
    """Return the agent's profile as the task needs it. Raise if the model's context is too small for it."""
    task, model = trial.task, trial.model
    profile = trial.agent.profile.for_task(approves=task.uses_approval)
    if model.context and model.context < profile.min_context:
        raise RigError(
            f"the agent needs a context of {profile.min_context} tokens, "
            f"and {model.name} has {model.context}. "
            "Restart the server with a longer one: OLLAMA_CONTEXT_LENGTH for Ollama, or -c for llama.cpp."
        )
    if task.steps or task.interrupt:  # give it a shell of its own, which we can pause and Ctrl-C cannot end
        return profile.model_copy(update={"command": f"trap : INT\n(trap : INT\n{profile.command}\n)"})
    return profile


def host_script(profile: Profile, values: Variables, folder: Path, marks: Variables, cwd: Path | None) -> str:
    """Return the script that starts an agent on the host: among its `files` if it has any, else in `cwd`."""
    start = folder / "files" if profile.files else cwd or Path.cwd()
    if profile.files:
        write_host_files(profile.files, values, start)
    path = f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"  # to find `panebench agent`
    env = {"PATH": path, choice.VARIABLE: choice.name(), **_agent_env(profile, values, os.environ), **marks}
    unset = [*keys.variables(), *(REPOSITORY_VARIABLES if cwd else ())]
    head = f"unset {join(unset)} TMUX TMUX_PANE; cd {quote(str(start))}; {format_exports(env)}"
    return f"{head}\n{fill(profile.command or '', values, quote)}\n"


def connect_to_gateway(
    trial: Trial, container: Container, socket: Path, on_end: Callable[[], None]
) -> AbstractContextManager[None]:
    """Let an agent in the container reach the gateway's `socket` at `CONTAINER_URL`, if its profile asks."""
    profile = trial.agent.profile
    if "url" not in PLACEHOLDER.findall(profile.model_dump_json()):
        return nullcontext()
    python = f"{profile.portable}/.portable/bin/python3" if trial.parts.agent_image else "python3"
    found = container.monitor.ask(f"command -v {quote(python)}")
    if found and found.status:
        raise RigError("the agent could not be prepared: the image needs python3 to reach the model")
    return open_tunnel(container.name, python, _RELAY_PORT, socket, on_end)


def container_script(
    trial: Trial, profile: Profile, values: Variables, container: Container, marks: Variables
) -> str:
    """Make the working directory, and return the shell script that starts an agent in the container."""
    # The exceptions to a proxy can come from the host, the image and the engine's settings.
    text = enter_workdir(values["workdir"]).text + _SHOW_NO_PROXY
    outcome = container.run_own(Snippet("preparing the agent", text, 60))
    if not outcome.ok:
        raise RigError(f"the agent could not be prepared: {outcome.explain()}")
    inherited = dict(zip(proxies.EXCEPTIONS, outcome.output.split("\x1f")[-2:], strict=False))
    start = fill(profile.command or "", values, quote)
    start = f"{SEARCH_PATH}\n{start}" if trial.parts.mcp_image else start
    arguments = [values["workdir"], start, str(_WRAPPER_STATUS)]
    env = {"TERM": "xterm-256color", **_agent_env(profile, values, inherited), TRIAL_MARK: "agent"}
    command = container.terminal_command(["sh", "-c", _RUN_AGENT.text, "sh", *arguments], env, None)
    return f"unset {join(keys.variables())}; {format_exports(marks)}\nexec {join(command)}\n"


def _agent_env(profile: Profile, values: Variables, inherited: Variables) -> dict[str, str]:
    """Return the profile's variables, and those that keep calls to the gateway away from any proxy.

    An agent that ignores no_proxy needs a `command` that unsets the proxy's variables.
    """
    own = {name: fill_with_context(value, values) for name, value in profile.env.items()}
    return own | proxies.no_proxy_variables(_GATEWAY_HOST, inherited, own)


def explain_failed_start(trial: Trial, container: Container, rules: ScreenRules, error: NotReady) -> RigError:
    """Return the error for an agent that never became ready for a prompt."""
    screen, portable = error.screen.format_rows(), trial.agent.profile.portable
    if trial.parts.agent_image and portable and error.screen.dead:  # the next task's image may suit it
        (outcome,) = container.run([Snippet("describing the system", _DESCRIBE_SYSTEM.text, 60)])
        system = one_line(", ".join(outcome.output.splitlines()), 200) or "an unknown system"
        return TaskError(
            f"the portable agent cannot run in this task's image ({system}): it {error}.\n"
            f'Put what it lacks in {portable}, or install it in each image with `portable: ""`. '
            f"Its screen:\n{screen}"
        )
    return RigError(
        f"the agent never came up: it {error}.\n"
        f"{_describe_unmatched_idle(rules, error.screen)}"
        f"Compare the profile's `idle` with its screen, or watch it with `panebench probe`:\n{screen}"
    )


def _describe_unmatched_idle(rules: ScreenRules, screen: Screen) -> str:
    """Return a line that shows the `idle` pattern, or "" if the agent is not ready for another reason."""
    if rules.state(screen) is not State.UNKNOWN:
        return ""
    pattern = rules.idle.regex.pattern
    line = f"The `idle` pattern '{printable(pattern)}' did not match."
    if pattern.endswith((" ", " $")) and not rules.idle.in_title:
        line += " It ends in a space, but the screen's rows have no trailing spaces."
    return f"{line}\n"


def paths_to_hide(mounts: Sequence[tuple[Path, str]], private: Sequence[Path]) -> tuple[str, ...]:
    """Return where the host's `private` paths would show in the container, through these mounts."""
    hidden = []
    for (source, target), path in product(mounts, private):
        if path.resolve().is_relative_to(source.resolve()):
            seen = f"{target}/{path.resolve().relative_to(source.resolve())}"
            if ":" in seen:
                raise RigError(f"{seen} cannot be hidden from the agent, because of its colon. Rename it.")
            hidden.append(seen)
    return tuple(hidden)


def write_host_files(files: Overlay, values: Variables, folder: Path) -> None:
    """Write the `files` of an agent that runs on the host into a new folder."""
    folder.mkdir()
    named = [(fill(template, values).lstrip("/"), content) for template, content in files.items()]
    contents: list[tuple[str, str | Member]] = [*list_members(copied_sources(named))]
    contents += [(name, text) for name, text in named if isinstance(text, str)]
    check_distinct((name for name, _ in contents), folder, RigError)
    for name, content in contents:
        stopping.check()
        path = folder / name
        # A placeholder can bring a path under a link, which could not be seen when the profile was read.
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            raise RigError(f'"{name}" in files leads out of the agent\'s folder. Give it another path.')
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(fill_with_context(content, values), encoding="utf-8")
        elif content.kind is FileKind.FOLDER:
            path.mkdir(exist_ok=True)
        elif content.kind is FileKind.LINK:
            path.symlink_to(content.content)
        else:
            path.write_bytes(content.read())
            path.chmod(content.mode)


@dataclass(frozen=True)
class _Destination:
    """Where one of the agent's files goes in the container."""

    content: Content
    path: str
    work_tree: str  # the top of the git work tree that holds it, or empty
    exists: bool

    def is_copy_of(self, kind: FileKind) -> bool:
        return isinstance(self.content, Member) and self.content.kind is kind


def place_files(container: Container, overlay: Overlay, values: Variables) -> None:
    """Place the `files` of a profile or a side over the task's, in the container.

    They follow the task's links, as a person's edits would, and git does not show them as changes.
    """
    place_contents(container, _expand_files(overlay, values), values["workdir"])


def place_contents(
    container: Container, wanted: Sequence[tuple[str, Content]], workdir: str, age: int = 0
) -> None:
    """Write or remove each path in order, and hide that from git. Copies are dated `age` seconds back."""
    if not wanted:
        return
    files = _find_destinations(container, wanted)
    copied = [(file.path, file.content) for file in files if isinstance(file.content, Member)]
    texts = [_write_command(file.path, file.content) for file in files if isinstance(file.content, str)]
    placing = Snippet(
        _PLACING, "\n".join(texts), upload=partial(write_archive, copied, age=age) if copied else None
    )
    hiding = Snippet("hiding the agent's files from git", _hide_from_git_script(files, workdir))
    *_, last = container.run([placing, hiding] if hiding.text else [placing])
    if last.snippet is hiding and not last.ok:  # an image's `.git` is often root's
        (last,) = container.run([hiding], user="0")
    require_success(last)


def _expand_files(files: Overlay, values: Variables) -> list[tuple[str, Content]]:
    """List each single path with its content. Removals come first, so a folder can be emptied and filled."""
    named = {}
    for template, content in files.items():
        path = fill(template, values)
        is_in_home = path == "~" or path.startswith("~/")  # which only the container can resolve
        named[posixpath.normpath(path if is_in_home else posixpath.join(values["workdir"], path))] = content
    removed = [path for path, content in named.items() if content is None]
    contents: dict[str, Content] = {}
    for top, source in copied_sources(named.items()):
        left_out = tuple(f"{path}/" for path in removed if path.startswith(f"{top}/"))
        contents |= {p: one for p, one in list_members([(top, source)]) if not f"{p}/".startswith(left_out)}
    contents |= {p: fill_with_context(text, values) for p, text in named.items() if isinstance(text, str)}
    return [*((path, None) for path in removed), *contents.items()]


def _find_destinations(container: Container, wanted: Sequence[tuple[str, Content]]) -> list[_Destination]:
    """Do the removals, and find where each of the other files goes once links are followed."""
    arguments = chain.from_iterable(("remove" if one is None else "find", path) for path, one in wanted)
    (located,) = container.run([Snippet(_PLACING, _LOCATE.given(*arguments), max_bytes=2**26)])
    if not located.ok:
        raise TaskError(f"{_PLACING} failed: " + located.explain().rpartition("\0")[2])
    fields = iter(located.output.split("\0")[1:])

    def read_destination(content: Content) -> _Destination:
        return _Destination(content, next(fields), next(fields), bool(next(fields)))

    found = [(read_destination(content), read_destination(content)) for _, content in wanted]
    claims = Counter(target.path for _, target in found if target.content is not None)
    files = []
    for own, target in found:  # the path itself, and what it links to
        if own.is_copy_of(FileKind.FOLDER):
            files += [] if target.exists else [target]
        # Given both CLAUDE.md and the AGENTS.md that it links to, each must get its own text.
        elif own.content is None or own.is_copy_of(FileKind.LINK) or claims[target.path] > 1:
            files.append(own)
        else:
            files.append(target)
    return files


def _write_command(path: str, text: str) -> str:
    """Return the shell command that writes a file. An existing one keeps its mode, unless it is read-only."""
    file, folder = quote(path), quote(posixpath.dirname(path))
    clear = f"if [ -L {file} ] || [ ! -w {file} ]; then rm -f {file}; fi"
    return f"mkdir -p {folder}; {clear}; printf %s {quote(text)} > {file}"


def _hide_from_git_script(files: Sequence[_Destination], workdir: str) -> str:
    """Return the shell code that keeps git from showing the files as changes.

    It covers each work tree, and the working directory, where the agent may yet make one.
    """
    trees: dict[str, list[_Destination]] = defaultdict(list)
    for file in files:
        if file.work_tree or file.path.startswith(f"{workdir}/"):
            trees[file.work_tree or workdir].append(file)
    scripts = []
    for top, inside in trees.items():
        new, old = [], []
        for file in inside:
            if file.exists:
                old.append(posixpath.relpath(file.path, top))
            elif file.content is not None and not file.is_copy_of(FileKind.FOLDER):
                new.append(posixpath.relpath(file.path, top))
        scripts.append(_HIDE_FROM_GIT.given(top, "\n".join(new), "\n".join(old)))
    return "\n".join(scripts)
