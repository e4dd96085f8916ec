"""Starts a profile's command, on the host or in the container."""

import os
import posixpath
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from shlex import join, quote

from panebench.agents.git import REPOSITORY_VARIABLES
from panebench.agents.profile import Profile, fill_with_context
from panebench.errors import RigError, TaskError
from panebench.host import keys, ownership, proxies
from panebench.models.model import Model
from panebench.sandbox import choice
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet, format_exports
from panebench.script import Script
from panebench.specs.fields import PLACEHOLDER, fill
from panebench.specs.files import Overlay, copied_sources
from panebench.specs.sources import FileKind, Member
from panebench.specs.task import Task
from panebench.terminal.screen import NotReady
from panebench.text import one_line
from panebench.trials import preparation
from panebench.trials.agent_processes import TRIAL_MARK
from panebench.trials.preparation import members, write_archive, write_to_host

GATEWAY_FOLDER = "/run/panebench"
_RELAY_PORT = 18473
_GATEWAY_HOST = "127.0.0.1"
CONTAINER_URL = f"http://{_GATEWAY_HOST}:{_RELAY_PORT}/v1"
# The engine's own statuses cannot tell the agent's end from the client's, so the wrapper has one of its own.
_WRAPPER_STATUS = 97
AGENT_EXITS = (_WRAPPER_STATUS, 128 + signal.SIGKILL)
_RELAY = (Path(__file__).with_name("scripts") / "relay.py").read_text("utf-8")
_START_RELAY = Script(__file__, "start_relay.sh")
_RUN_AGENT = Script(__file__, "run_agent.sh")
_DESCRIBE_SYSTEM = Script(__file__, "describe_system.sh")
_SHOW_NO_PROXY = r"""printf '\037%s\037%s' "${no_proxy-}" "${NO_PROXY-}" """


def host_script(
    profile: Profile,
    values: Mapping[str, str],
    folder: Path,
    marks: Mapping[str, str],
    cwd: Path | None = None,
) -> str:
    """With `files`, the agent starts in a folder of the trial's own that holds them. Else in `cwd`."""
    start = folder / "files" if profile.files else cwd or Path.cwd()
    if profile.files:
        write_to_host(profile.files, values, start)
    search = (
        f"{os.environ.get('PATH', os.defpath)}:{Path(sys.executable).parent}"  # so `panebench agent` is found
    )
    env = {"PATH": search, choice.VARIABLE: choice.name(), **_env(profile, values, os.environ), **marks}
    unset = [*keys.variables(), *(REPOSITORY_VARIABLES if cwd else ())]
    head = f"unset {join(unset)} TMUX TMUX_PANE; cd {quote(str(start))}; {format_exports(env)}"
    return f"{head}\n{_command(profile, values)}\n"


def container_script(
    profile: Profile,
    values: Mapping[str, str],
    container: Container,
    marks: Mapping[str, str],
    *,
    is_borrowed: bool = False,
) -> str:
    """An agent that `is_borrowed` from another image brings a Python, which the relay then uses."""
    lines = [preparation.enter(values["workdir"]).text]
    if "url" in PLACEHOLDER.findall(profile.model_dump_json()):
        python = f"{profile.portable}/.portable/bin/python3" if is_borrowed else "python3"
        lines.append(_START_RELAY.given(_RELAY, _RELAY_PORT, f"{GATEWAY_FOLDER}/gateway", python))
    lines.append(_SHOW_NO_PROXY)  # it can come from the host, the image and the engine's settings
    (outcome,) = container.run([Snippet("preparing the agent", "\n".join(lines), 60)])
    if not outcome.ok:
        raise RigError(f"the agent could not be prepared: {outcome.explain()}")
    inherited = dict(zip(proxies.EXCEPTIONS, outcome.output.split("\x1f")[-2:], strict=False))
    arguments = [values["workdir"], _command(profile, values), str(_WRAPPER_STATUS)]
    env = {"TERM": "xterm-256color", **_env(profile, values, inherited), TRIAL_MARK: "agent"}
    command = container.terminal_command(["sh", "-c", _RUN_AGENT.text, "sh", *arguments], env, None)
    return f"unset {join(keys.variables())}; {format_exports(marks)}\nexec {join(command)}\n"


def check_context(profile: Profile, model: Model) -> None:
    """Refuse a context in which the agent would fail for lack of room, whatever the model can do."""
    if model.context and model.context < profile.min_context:
        raise RigError(
            f"the agent needs a context of {profile.min_context} tokens, "
            f"and {model.name} has {model.context}. "
            "Restart the server with a longer one: OLLAMA_CONTEXT_LENGTH for Ollama, or -c for llama.cpp."
        )


def failure(error: NotReady, container: Container, portable: str) -> RigError:
    """Explain why the agent did not come up. `portable` is its folder, if another image lent that."""
    if portable and error.screen.dead:  # the next task's image may suit it
        return TaskError(
            f"the portable agent cannot run in this task's image ({system_of(container)}): it {error}.\n"
            f'Put what it lacks in {portable}, or install it in each image with `portable: ""`. '
            f"Its screen:\n{error.screen.format_rows()}"
        )
    return RigError(
        f"the agent never came up: it {error}.\n"
        "Compare the profile's `idle` with its screen, or watch it with `panebench probe`:\n"
        f"{error.screen.format_rows()}"
    )


def system_of(container: Container) -> str:
    """In a few words, for whoever wonders why a program does not run there."""
    (outcome,) = container.run([Snippet("describing the system", _DESCRIBE_SYSTEM.text, 60)])
    return one_line(", ".join(outcome.output.splitlines()), 200) or "an unknown system"


def for_task(profile: Profile, task: Task) -> Profile:
    """In a conversation the agent gets a shell of its own, which we can pause and which outlives Ctrl-C."""
    profile = profile.for_task(approves=task.uses_approval)
    if not (task.steps or task.interrupt):
        return profile
    return profile.model_copy(update={"command": f"trap : INT\n(trap : INT\n{profile.command}\n)"})


def _command(profile: Profile, values: Mapping[str, str]) -> str:
    return fill(profile.command or "", values, quote)


def _env(profile: Profile, values: Mapping[str, str], inherited: Mapping[str, str]) -> dict[str, str]:
    """The profile's variables, and those that keep any proxy out of the way to the gateway."""
    own = {name: fill_with_context(value, values) for name, value in profile.env.items()}
    return own | proxies.no_proxy_variables(_GATEWAY_HOST, inherited, own)


def masks(mounts: Sequence[tuple[Path, str]], private: Sequence[Path]) -> tuple[str, ...]:
    """Where the suite and the store would show inside the mounts."""
    hidden = tuple(
        f"{target}/{path.resolve().relative_to(source.resolve())}"
        for source, target in mounts
        for path in private
        if path.resolve().is_relative_to(source.resolve())
    )
    for path in hidden:
        if ":" in path:
            raise RigError(f"{path} cannot be hidden from the agent, because of its colon. Rename it.")
    return hidden


def marks_of(run_folder: Path, trial_folder: Path) -> dict[str, str]:
    return {ownership.MARK: run_folder.name, TRIAL_MARK: f"{run_folder.name}/{trial_folder.name}"}


_LOCATE = Script(__file__, "locate.sh")
_HIDE_FROM_GIT = Script(__file__, "hide_from_git.sh")
_NAME = "placing the agent's files"

Content = str | Member | None  # text, a copy, or the removal of what is there


@dataclass(frozen=True)
class _File:
    content: Content
    path: str
    work_tree: str  # the top of the git work tree that holds it, or empty
    exists: bool

    def is_copy_of(self, form: FileKind) -> bool:
        return isinstance(self.content, Member) and self.content.kind is form


def place_overlay(container: Container, overlay: Overlay, values: Mapping[str, str]) -> None:
    if not (wanted := _contents(overlay, values)):
        return
    files = _locate(container, wanted)
    copied = [(file.path, file.content) for file in files if isinstance(file.content, Member)]
    texts = [_write(file.path, file.content) for file in files if isinstance(file.content, str)]
    placing = Snippet(_NAME, "\n".join(texts), upload=partial(write_archive, copied) if copied else None)
    hiding = Snippet(
        "hiding the agent's files from git", "\n".join(_hiding_from_git(files, values["workdir"]))
    )
    *_, last = container.run([placing, hiding] if hiding.text else [placing])
    if last.snippet is hiding and not last.ok:  # an image's `.git` is often root's
        (last,) = container.run([hiding], user="0")
    _output(last)


def _contents(files: Overlay, values: Mapping[str, str]) -> list[tuple[str, Content]]:
    """Each single path with its content. Removals come first, so that a folder can be emptied and filled."""
    named = {_anchored(fill(path, values), values["workdir"]): content for path, content in files.items()}
    removed = [path for path, content in named.items() if content is None]
    contents: dict[str, Content] = {}
    for top, source in copied_sources(named.items()):
        left_out = tuple(f"{path}/" for path in removed if path.startswith(f"{top}/"))
        contents |= {
            path: one for path, one in members([(top, source)]) if not f"{path}/".startswith(left_out)
        }
    contents |= {
        path: fill_with_context(text, values) for path, text in named.items() if isinstance(text, str)
    }
    return [*((path, None) for path in removed), *contents.items()]


def _anchored(path: str, workdir: str) -> str:
    """Make the path absolute, unless it is in the home folder, which only the container knows."""
    is_at_home = path == "~" or path.startswith("~/")
    return posixpath.normpath(path if is_at_home else posixpath.join(workdir, path))


def _locate(container: Container, wanted: Sequence[tuple[str, Content]]) -> list[_File]:
    """Do the removals, and find where each of the other files goes."""
    arguments = chain.from_iterable(("remove" if one is None else "find", path) for path, one in wanted)
    (located,) = container.run([Snippet(_NAME, _LOCATE.given(*arguments), max_bytes=2**26)])
    fields = iter(_output(located).split("\0")[1:])

    def read(content: Content) -> _File:
        return _File(content, next(fields), next(fields), bool(next(fields)))

    found = [(read(content), read(content)) for _, content in wanted]
    claims = Counter(target.path for _, target in found if target.content is not None)
    files = []
    for own, target in found:
        if own.is_copy_of(FileKind.FOLDER):
            files += [] if target.exists else [target]
        # Given both CLAUDE.md and the AGENTS.md that it links to, each must get its own text.
        elif own.content is None or own.is_copy_of(FileKind.LINK) or claims[target.path] > 1:
            files.append(own)
        else:
            files.append(target)
    return files


def _write(path: str, text: str) -> str:
    """A regular file that is there keeps its mode, unless that forbids writing."""
    file, folder = quote(path), quote(posixpath.dirname(path))
    clear = f"if [ -L {file} ] || [ ! -w {file} ]; then rm -f {file}; fi"
    return f"mkdir -p {folder}; {clear}; printf %s {quote(text)} > {file}"


def _hiding_from_git(files: Sequence[_File], workdir: str) -> Iterator[str]:
    """Give a command for each work tree, and for the working directory, where the agent may yet make one.

    A file that was there and untracked stays as git showed it.
    """
    trees: dict[str, list[_File]] = defaultdict(list)
    for file in files:
        if file.work_tree or file.path.startswith(f"{workdir}/"):
            trees[file.work_tree or workdir].append(file)
    for top, inside in trees.items():
        new, old = [], []
        for file in inside:
            if file.exists:
                old.append(posixpath.relpath(file.path, top))
            elif file.content is not None and not file.is_copy_of(FileKind.FOLDER):
                new.append(posixpath.relpath(file.path, top))
        yield _HIDE_FROM_GIT.given(top, "\n".join(new), "\n".join(old))


def _output(outcome: Outcome) -> str:
    if not outcome.ok:
        cause = outcome.explain().rpartition("\0")[2]
        raise TaskError(f"{outcome.snippet.name} failed: {cause}")
    return outcome.output
