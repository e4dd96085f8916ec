"""A podman storage of a test's own, so that what it removes is nobody else's."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from panebench.sandbox import cli


@cache
def _driver():
    return cli.call("info", "--format={{.Store.GraphDriverName}}")


class Storage:
    def __init__(self, folder):
        self.folder = folder
        settings = {
            "graphroot": folder / "graph",
            "runroot": folder / "run",
            "rootless_storage_path": folder / "graph",
        }
        lines = [f"{name} = {json.dumps(str(path))}" for name, path in settings.items()]
        (folder / "storage.conf").write_text("\n".join(["[storage]", f'driver = "{_driver()}"', *lines, ""]))
        self.env = {
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def __call__(self, *arguments, **options):
        command = ["env", *(f"{name}={value}" for name, value in self.env.items()), *cli.command_line()]
        ran = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **options)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def images(self):
        """Map each image's tag to its id."""
        lines = self("images", "--no-trunc", "--format={{.Repository}}:{{.Tag}} {{.ID}}").splitlines()
        return dict(line.replace("sha256:", "").split() for line in lines)


@contextmanager
def private_storage():
    # Not under tmp_path: podman refuses a runroot of more than 50 characters.
    with tempfile.TemporaryDirectory(prefix="images-", dir="/tmp") as folder:
        storage = Storage(Path(folder))
        assert storage.images() == {} and (storage.folder / "graph").is_dir()
        try:
            yield storage
        finally:
            storage("rm", "--all", "--force", "--time=0")
            storage("rmi", "--all", "--force")
