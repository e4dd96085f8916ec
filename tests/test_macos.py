"""What differs on macOS, with stand-ins for the system. None of this has run on a Mac.

The calls that only macOS has, in host/system.py, follow the sources of its kernel and of psutil. One known
difference has no test: its terminal takes 1,024 bytes a line, where Linux takes 4,096. That limits the prompt
of a host agent that reads plain lines.
"""

import ast
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

import panebench
from panebench.host import ownership, system
from panebench.models import ollama
from panebench.sandbox import choice, cli
from tests.project import CHECKOUT, task

PACKAGE = Path(panebench.__file__).parent
MACH_O, ELF = b"\xcf\xfa\xed\xfe\x0c\0\0\x01", b"\x7fELF\x02\x01\x01\0"
BREW = "  brew install {}colima docker tmux{} && colima start --memory 8\n"
# These name a container's paths, or compare a path that the user gave.
MAY_NAME_PROC = {
    "builtin/tools.py",
    "sandbox/relay.py",
    "sandbox/snapshot.py",
    "commands/report.py",
    "results/files.py",
}


@pytest.fixture
def mac(project, monkeypatch):
    monkeypatch.setattr(system, "is_macos", lambda: True)
    monkeypatch.setattr(ollama, "find_running", lambda: None)
    project.spec(task())
    choice._first_installed.cache_clear()
    yield project
    choice._first_installed.cache_clear()


def test_only_one_module_reads_what_only_linux_has():
    def names_proc(path):
        nodes = ast.walk(ast.parse(path.read_text()))
        texts = [
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        return any(text.startswith(("/proc", "/sys")) for text in texts)

    on_host = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "scripts"]
    found = {str(path.relative_to(PACKAGE)) for path in on_host if names_proc(path)}
    local_engine = {"sandbox/backend.py", "sandbox/cli.py", "sandbox/overlay.py"}
    assert found - MAY_NAME_PROC - local_engine == {"host/system.py"}


def run_script(folder, *arguments):
    """Run a copy of ./run on a Mac that has only the system's programs, with its old Python."""
    for name in ("run", "pyproject.toml", "requirements.lock", "lib/panebench/__init__.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    programs = folder / "bin"
    programs.mkdir()
    for name in ("dirname", "cat", "cksum", "date"):
        (programs / name).symlink_to(shutil.which(name))
    for name, text in {"uname": "echo Darwin", "python3": "exit 1"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    env = {"PATH": str(programs), "HOME": str(folder)}
    ran = subprocess.run([folder / "run", *arguments], env=env, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, (folder / ".venv").exists()) == (2, "", False)
    return ran.stderr


@pytest.mark.parametrize(("flags", "server"), [((), " ollama"), (("--model", "oracle"), "")])
def test_one_message_names_all_that_homebrew_must_install_with_or_without_python(
    mac, tmp_path, flags, server
):
    mac.env |= {"PATH": "", "PANEBENCH_SETUP": "agreed"}
    ran = mac("run", *flags)
    assert (ran.code, ran.err.endswith(BREW.format("", server))) == (2, True), ran.err
    assert run_script(tmp_path / "checkout", *flags) == ran.err.replace("install ", "install python@3.14 ")


def test_doctor_names_the_same_commands(mac, monkeypatch):
    monkeypatch.setattr(cli, "call", lambda *_, **__: cli.command_line())  # the fake engine is always there
    mac.env |= {"PATH": ""}
    shown = mac("doctor").out
    wanted = ("brew install tmux", "brew install colima docker && colima start", "brew install ollama")
    assert [command for command in wanted if command not in shown] == []


def test_the_tests_say_that_they_need_linux(tmp_path):
    assert "the tests need Linux" in run_script(tmp_path, "test", "--quick")


@pytest.mark.parametrize(
    ("files", "fields", "refused"),
    [
        ({"lib/fast.so": MACH_O}, "", "lib/fast.so"),
        ({"lib/fast.so": MACH_O}, ", '!lib'", None),
        ({"darwin/pty.node": MACH_O, "linux/pty.node": ELF, "fsevents.node": MACH_O}, "", None),
        ({"tool": b"\xca\xfe\xba\xbe\0\0\0\x02"}, "", "tool"),
        ({"Main.class": b"\xca\xfe\xba\xbe\0\0\0\x41"}, "", None),
        ({"../brew/python3": MACH_O, ".venv/bin/python": "../../../brew/python3"}, "", ".venv/bin/python"),
    ],
)
def test_code_for_macos_is_not_mounted_into_a_container(mac, files, fields, refused):
    mac.write("agent/main.py", "")
    mac.write("agent/a.yaml", f"{{command: go, idle: '>', mount: [.], harness: [main.py{fields}]}}")
    for name, content in files.items():
        path = mac.folder / "agent" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(content) if isinstance(content, str) else path.write_bytes(content)
        path.chmod(0o755)
    ran = mac("run", "--dry-run", "--model", "oracle", "--agent", "agent/a.yaml")
    assert (ran.code, f"agent/{refused} is for macOS" in ran.err) == ((3, True) if refused else (0, False))


def test_a_build_that_compiles_for_macos_runs_no_trial(mac, model):
    mac.write("agent/main.c", "")
    build = r"mkdir -p out; printf '\317\372\355\376' > out/agent; chmod +x out/agent"
    mac.write("agent/a.yaml", f"command: go\nidle: '>'\nmount: [out]\nharness: [main.c]\nbuild: {build}")
    ran = mac("run", *model.flags, "--agent", "agent/a.yaml")
    assert ("agent/out/agent is for macOS" in ran.err, mac.trials) == (True, [])


def test_the_longest_socket_path_fits_into_104_bytes():
    owner = f"{'b' * 8}-99999-{'1' * 12}"  # a start time counts from 1970 there
    with ownership.run_folder() as folder:
        own = folder.name.removeprefix(ownership.current_owner())
    assert len(f"/private/tmp/panebench-{2**32}/{owner}{own}/{'x' * 8}/shared/gateway") < 104


def test_a_command_may_open_more_files_than_macos_starts_with(project):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(256, len(os.listdir("/dev/fd")) + 50), before[1]))
    try:
        project("--version", program="panebench")
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == min(10240, before[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
