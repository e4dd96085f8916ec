"""Lends a folder of one image to containers of any other, read-only.

A container of ours holds it as an anonymous volume, which the engine fills from the image. So nothing is
unpacked on the host, and the volume goes with the containers, also after a killed run.
"""

import threading
from contextlib import ExitStack

from panebench.sandbox.container import Sandbox, fresh_container


class SharedFolders(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._holders: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def holder(self, image: str, folder: str) -> str:
        """The container's name, for `Sandbox.borrows`."""
        with self._lock:
            if (image, folder) not in self._holders:
                container = self.enter_context(fresh_container(Sandbox(image, lends=folder)))
                self._holders[image, folder] = container.name
            return self._holders[image, folder]
