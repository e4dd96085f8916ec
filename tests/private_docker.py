"""A Docker daemon of the tests' own, on its own socket. It takes root, or sudo with no password.

Debian's packages are unpacked into the user's cache, and not installed. The daemon has a network namespace of
its own, since with --bridge=none it would remove the bridge of the machine's Docker. One that is `apart`
stands for a daemon in a VM: it also has its own processes, and sees none of the folders in which we work.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from panebench.host.locks import locked
from panebench.sandbox import backend, choice
from panebench.sandbox.images import DEFAULT_IMAGE
from tests.project import BIN, CHECKOUT, wait_for

_PACKAGES = ("docker.io", "containerd", "runc")
_SUDO = ["sudo", "--non-interactive"] if os.geteuid() else []

# Arguments: its folder, its cache, and the folders to hide. It ends with its input.
_APART = """folder=$1 cache=$2; shift 2; cd /; exec 3<"$folder" 4<"$cache"
for hidden; do mount -t tmpfs none "$hidden"; done
mkdir -p "$folder" "$cache"
mount --no-canonicalize --bind /proc/self/fd/3 "$folder"
mount --no-canonicalize --bind /proc/self/fd/4 "$cache"
containerd --config="$folder/containerd.toml" &
dockerd --config-file="$folder/daemon.json" &
read -r _ || kill "$!"; wait "$!"
"""


def _home():
    return user_cache_path("panebench-tests", ensure_exists=True) / "docker"


def _programs():
    """Return a PATH that has Docker's programs, and unpack them first if they are missing."""
    root = _home() / "programs"
    if not (shutil.which("dockerd") or root.exists()):
        with tempfile.TemporaryDirectory(dir=_home()) as folder:
            download = ["apt-get", "download", "-qq", *_PACKAGES]
            if subprocess.run(download, cwd=folder, capture_output=True).returncode:  # it has no lists yet
                subprocess.run([*_SUDO, "apt-get", "update", "-qq"])
                subprocess.run(download, cwd=folder, check=True)
            for package in list(Path(folder).glob("*.deb")):
                subprocess.run(["dpkg", "-x", package, f"{folder}/root"], check=True)
            Path(folder, "root").rename(root)
    return f"{os.environ['PATH']}:/usr/sbin:{root}/usr/bin:{root}/usr/sbin"


class Docker:
    def __init__(self, folder, programs):
        self.socket = folder / "docker.sock"
        self.config = folder / "client/config.json"
        (folder / "bin").mkdir()
        self.config.parent.mkdir()
        for program in (path for place in programs.split(":") for path in Path(place).glob("*")):
            if program.name != "podman" and not (link := folder / "bin" / program.name).is_symlink():
                link.symlink_to(program.absolute())
        # A machine with Docker and no podman.
        self.env = {
            "PATH": str(folder / "bin"),
            "DOCKER_HOST": f"unix://{self.socket}",
            "DOCKER_CONFIG": str(self.config.parent),
        }

    def serve(self, project, monkeypatch):
        """Have the project find this daemon by default, and choose it in this process."""
        monkeypatch.setitem(
            backend._BACKENDS, "docker", backend.Docker()
        )  # it remembers its daemon's answers
        project.env |= self.env | {"PATH": f"{BIN}:{self.env['PATH']}"}
        for name, value in (self.env | {choice.VARIABLE: "docker"}).items():
            monkeypatch.setenv(name, value)
        return self

    def run(self, *arguments, **options):
        return subprocess.run(["docker", *arguments], env=self.env, capture_output=True, text=True, **options)

    def __call__(self, *arguments, **options):
        ran = self.run(*arguments, **options)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()


@contextmanager
def _serving(folder, programs, *command):
    """Run a daemon, which ends with this process even if that is killed."""
    with (folder / "log").open("a") as log:
        tied = ["env", f"PATH={programs}", "setpriv", "--pdeathsig=TERM"]
        command = [*_SUDO, *tied, *map(str, command)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.stdin.close()
        process.terminate()
        process.wait(120)


def _write_settings(folder, data):
    containerd = f"""version = 2
root = "{data}/containerd"
state = "{folder}/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "{folder}/containerd.sock"
"""
    daemon = {
        "hosts": [f"unix://{folder}/docker.sock"],
        "group": str(os.getgid()),
        "containerd": f"{folder}/containerd.sock",
        "data-root": f"{data}/data",
        "exec-root": f"{folder}/exec",
        "pidfile": f"{folder}/pid",
        "deprecated-key-path": f"{folder}/key.json",  # else Docker 20 writes one in /etc
        "bridge": "none",
        **dict.fromkeys(("iptables", "ip-forward", "ip-masq"), False),
    }
    (folder / "containerd.toml").write_text(containerd)
    (folder / "daemon.json").write_text(json.dumps(daemon))


@contextmanager
def private_docker(*, apart=False):
    """Start the daemon with podman's sandbox image. It keeps its images, so one of a kind runs at a time."""
    data = _home() / "apart" if apart else _home()
    data.mkdir(parents=True, exist_ok=True)
    with locked(_home() / "programs.lock"):
        programs = _programs()
    with locked(data / "lock"), ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="docker-", dir="/tmp"))
        stack.callback(subprocess.run, [*_SUDO, "rm", "-rf", "--one-file-system", folder])
        kept = folder / "exec/netns/default"  # a mount that the daemon leaves
        stack.callback(subprocess.run, [*_SUDO, "umount", kept], capture_output=True)
        _write_settings(folder, data)
        docker = Docker(folder, programs)
        if apart:
            hidden = [CHECKOUT, "/dev/shm", "/tmp"]
            namespaces = ("--net", "--mount", "--pid", "--mount-proc", "--fork")
            command = ("unshare", *namespaces, "sh", "-ec", _APART, "sh", folder, _home(), *hidden)
        else:
            stack.enter_context(
                _serving(folder, programs, "containerd", f"--config={folder}/containerd.toml")
            )
            command = ("unshare", "--net", "dockerd", f"--config-file={folder}/daemon.json")
        daemon = stack.enter_context(_serving(folder, programs, *command))
        wait_for(lambda: daemon.poll() is not None or docker.run("version").returncode == 0)
        assert daemon.poll() is None, (folder / "log").read_text()[-2000:]
        _copy_sandbox_image(docker)
        yield docker


def _copy_sandbox_image(docker):
    inspect = ("image", "inspect", "--format={{.Id}}", DEFAULT_IMAGE)
    wanted = wait_for(lambda: subprocess.run(["podman", *inspect], capture_output=True, text=True).stdout)
    if wanted not in docker.run(*inspect).stdout:
        with subprocess.Popen(["podman", "save", "--quiet", DEFAULT_IMAGE], stdout=subprocess.PIPE) as saving:
            docker("load", stdin=saving.stdout)
