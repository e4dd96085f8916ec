"""A stand-in for podman's command line, for commands that run in the test's process.

A "container" is a temporary folder in which the host's `sh` runs. `unshare` makes that folder its root, with
the host's /usr read-only, no network, and no process in sight but its own. So a snippet may use absolute
paths, HOME, `wipe` and `kill`, and cannot touch the host. Without those namespaces nothing is run.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unittest.mock import patch

from panebench.errors import RigError
from panebench.host import ownership
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.overlay import Overlay
from panebench.trials import agent_start
from tests.project import scratch_folder

_PATH = "/etc/stubs:/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives")
_SCRATCH = "/run/panebench"
_EPOCH = "1970-01-01T00:00:00Z"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom")
_NO_PYTHON = "#!/bin/sh\necho 'A quick test starts no Python. Mark it as slow.' >&2\nexit 127\n"
# Process 1 prints its pid on the host. It reaps orphans, and ends with the test's process at the latest.
_INIT = """read -r pid _ < /proc/self/stat
mount --all --no-mtab --fstab "$1/fstab" &&
exec chroot "$1/root" sh -c "echo $pid; exec env --ignore-signal=CHLD cat"
"""
_NAMESPACES = ("--user", "--mount", "--pid", "--net", "--ipc")


class FakeContainer:
    def __init__(self, parent, image, mounts, env, has_scratch):
        self.id, self.image, self.mounts = secrets.token_hex(32), image, mounts
        self.env = {"PATH": _PATH, "HOME": "/root", "LANG": "C.UTF-8"} | env
        self._folder = parent / self.id
        self.root = self._folder / "root"
        self._make_root(has_scratch)
        self._unshare = subprocess.Popen(
            ["unshare", *_NAMESPACES, "--map-root-user", "--fork", "sh", "-c", _INIT, "sh", self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PATH": _PATH},
            start_new_session=True,
        )
        said = self._unshare.stdout.readline().decode().strip()
        assert said.isdigit(), f"The quick tests need user namespaces: see CONTRIBUTING.md. {said}"
        self.pid = int(said)
        self._unshare.stdin.write(b"\n")  # once this comes back, process 1 has its final name
        self._unshare.stdin.flush()
        self._unshare.stdout.readline()

    def _make_root(self, has_scratch):
        for name in ("root", "tmp", "proc", "dev/shm", "etc/stubs"):
            (self.root / name).mkdir(parents=True)
        (self.root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (stubs := self._folder / "stubs").mkdir()
        (stubs / "python3").write_text(_NO_PYTHON)
        (stubs / "python3").chmod(0o755)
        mounts = [
            f"{stubs} {self.root}/etc/stubs none bind",
            f"proc {self.root}/proc proc ro,nosuid,nodev,noexec",
        ]
        for path in filter(os.path.isdir, _PROGRAM_FOLDERS):
            if os.path.islink(path):
                os.symlink(os.readlink(path), f"{self.root}{path}")
            else:
                os.mkdir(f"{self.root}{path}")
                mounts.append(f"{path} {self.root}{path} none bind,ro,nosuid,nodev")
        if has_scratch:
            os.makedirs(f"{self.root}{_SCRATCH}")
            mounts.append(f"tmpfs {self.root}{_SCRATCH} tmpfs mode=1777")
        for path in _DEVICES:
            Path(f"{self.root}{path}").touch()
            mounts.append(f"{path} {self.root}{path} none bind,ro,nosuid,noexec")
        (self._folder / "fstab").write_text("\n".join([*mounts, ""]))

    def start(self, *command, env=None, **streams):
        assert self._unshare.poll() is None, "its pid may be another process's by now"
        enter = ["nsenter", f"--target={self.pid}", *_NAMESPACES, "--root", "--wd", "--preserve-credentials"]
        env = self.env | (env or {})
        return subprocess.Popen([*enter, *command], env=env, start_new_session=True, **streams)

    def host_path(self, path):
        """Return where a mounted path is on the host. Nothing is really mounted."""
        target = max((target for target in self.mounts if path.startswith(f"{target}/")), key=len)
        return Path(self.mounts[target] + path.removeprefix(target))

    def remove(self):
        if self._unshare.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self._unshare.communicate()
        ownership.remove_tree(self._folder)


@dataclass
class _Answer:
    """What `sh` gives for a command that has ended."""

    stdout: bytes = b""
    exit_code: int = 0
    stderr: bytes = b""


class _Running:
    """What `sh` gives for a command in the background."""

    def __init__(self, process):
        self._process = process
        self.kill = self.kill_group = process.kill

    def on_end(self):
        pass

    def is_alive(self):
        if self._process.poll() is None:
            return True
        self.on_end()
        return False

    def wait(self, seconds):
        return _Answer(exit_code=self._process.wait(seconds))


class _Folder(Overlay):
    """Reads all files of a fake container as its changes, less those that every container starts with."""

    def changes(self, store, **options):
        entries, times = super().changes(store, **options)
        given = (*_PROGRAM_FOLDERS, "/etc/stubs", "/etc/passwd")
        return {path: entry for path, entry in entries.items() if path not in given}, times


class FakeEngine:
    """`images` maps the name of each image that exists to its id. `calls` lists what was asked."""

    def __init__(self):
        self.images = {DEFAULT_IMAGE: "5a" * 32}
        self.calls = []
        self.containers = {}
        self._background = []
        self._folder = Path(tempfile.mkdtemp(prefix="fake-engine-", dir=scratch_folder()))

    @contextmanager
    def in_place_of_podman(self):
        with (
            patch.object(cli, "start", self._start),
            patch.object(Overlay, "find", self._find_overlay),
            patch.object(agent_start, "open_tunnel", self._open_tunnel),
        ):
            yield

    @contextmanager
    def _open_tunnel(self, name, _python, _port, socket, _on_end):
        """The agent of `fake_terminal` runs on the host, and so needs only the socket's path."""
        if not (container := self.containers.get(name)):
            raise RigError("the relay could not be started: no such container")
        container.gateway = str(socket)
        yield

    def _start(self, *arguments, **options):
        self.calls.append(arguments)
        match arguments:
            case ["--version"]:
                return _Answer(b"podman version 4.3.1")
            case ["ps", *_]:
                return _Answer(b"[]")
            case ["images", *_]:
                return _Answer("\n".join(f"{id} {name}" for name, id in self.images.items()).encode())
            case ["image", "inspect" | "exists", *flags, name]:
                return self._inspect_image(name, id_only="--format={{.Id}}" in flags)
            case ["run", "-d", *words]:
                return self._run(words)
            case ["run", "--rm", "-i", *words]:
                return self._run_once(words, options)
            case ["rm", *words]:
                for name in self.containers.keys() & words:
                    self.containers.pop(name).remove()
                return _Answer()
            case ["container", "inspect", "--", name]:
                return self._inspect_container(name)
            case ["exec", *words]:
                name, *command = words[words.index("--") + 1 :]
                return self._exec(name, command, options)
            case ["cp", _, "-", target]:
                name, _, folder = target.partition(":")
                return self._exec(name, ["tar", "-xp", "--no-same-owner", "-C", folder], options)
            case ["cp", source, "-"]:
                name, _, path = source.partition(":")
                path = PurePosixPath(path)
                return self._exec(name, ["tar", "-c", "-C", path.parent, "--", path.name], options)
        raise AssertionError(f"The fake engine has no `{' '.join(arguments)}`. Mark the test as slow.")

    def _inspect_image(self, name, *, id_only):
        id = name if name in self.images.values() else self.images.get(name)
        if not id:
            return _Answer(exit_code=1, stderr=b"image not known")
        return _Answer(id.encode() if id_only else json.dumps([{"Id": id, "Config": {}}]).encode())

    def _run(self, words):
        count = next(number for number, word in enumerate(words) if not word.startswith("--"))

        def values(flag):
            return [word.removeprefix(flag) for word in words[:count] if word.startswith(flag)]

        volumes = [volume.split(":") for volume in values("--volume=") if ":" in volume]
        mounts = {target: source for source, target, *_ in volumes}
        env = dict(pair.split("=", 1) for pair in values("--env="))
        self.containers[values("--name=")[0]] = FakeContainer(
            self._folder, words[count], mounts, env, bool(values("--tmpfs="))
        )
        return _Answer()

    def _run_once(self, words, options):
        """Run a command in a new container, which is removed when the command is seen to have ended."""
        self._run(words)
        name = next(word.removeprefix("--name=") for word in words if word.startswith("--name="))
        running = self._exec(name, words[words.index("--entrypoint=") + 2 :], options)
        running.on_end = lambda: self._start("rm", name)
        return running

    def _inspect_container(self, name):
        if not (container := self.containers.get(name)):
            return _Answer(exit_code=125, stderr=b"no such container")
        state = {"Status": "running", "ExitCode": 0, "Pid": container.pid, "StartedAt": _EPOCH}
        found = {"Id": container.id, "Image": container.image, "State": state, "Created": _EPOCH}
        return _Answer(json.dumps([found]).encode())

    def _exec(self, name, command, options):
        container = self.containers.get(name)
        given, out = options.get("_in", ""), options.get("_out", subprocess.PIPE)
        if not container:
            if not options.get("_bg"):
                return _Answer(exit_code=125, stderr=b"no such container")
            failing = subprocess.Popen(["sh", "-c", "echo no such container; exit 125"], stdout=out)
            failing.wait()
            return _Running(failing)
        if options.get("_bg"):
            self._background.append(process := container.start(*command, stdin=given, stdout=out, stderr=out))
            return _Running(process)
        is_text = isinstance(given, str)
        stdin = subprocess.PIPE if is_text else given
        process = container.start(*command, stdin=stdin, stdout=out, stderr=subprocess.PIPE)
        stdout, stderr = process.communicate(given.encode() if is_text else None)
        return _Answer(stdout or b"", process.returncode, stderr)

    def _find_overlay(self, pid, _id):
        found = [one for one in list(self.containers.values()) if one.pid == pid]
        return _Folder(pid, str(found[0].root if found else self._folder / "gone"), [], "user.overlay.")

    def close(self):
        while self.containers:
            self.containers.popitem()[1].remove()
        for process in self._background:
            process.wait()
        shutil.rmtree(self._folder)
