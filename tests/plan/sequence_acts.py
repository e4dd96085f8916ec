"""A project, and the ordinary things that its owner does between two runs."""

import json
import os
import random
import shutil
from pathlib import Path

AGENT = Path(__file__).with_name("sequence_agent.py")
NAMES = ("a.py", "b.py", ".prompt", "lib/a.py", ".config/system.md", "lib/deep/tool", "caf\udce9")
TARGETS = ("a.py", "b.py", "lib", ".", "gone", "lib/a.py")
HARNESSES = (["."], ["**/*.py"], ["v1", "v2"], ["v1/*.py", "v2/*.py", "!*.log"])
FLAGS = {"--timeout": (40, 80, 160), "--repeats": (1, 2), "--harness": ("mine/v1/agent.py", "mine/*.yaml")}
PROFILE = {
    "command": "python3 -B /opt/mine/agent.py",
    "idle": {"match": "^task>$", "last": 1},
    "busy": {"match": "^working$", "last": 1},
    "settle": 0.2,
}


class Owner:
    """Few names and texts, all of one length, so that states recur and sizes tell nothing."""

    def __init__(self, folder: Path, chance: random.Random, tasks: int) -> None:
        self.folder, self._chance = folder, chance
        self._mine, self._mounted, self._harness = folder / "mine", "v1", chance.choice(HARNESSES)
        self._flags: dict[str, object] = {}
        self._saved: list[Path] = []
        verify = "cat seen; grep -q '^[0-7]' seen"
        specs = [{"id": f"t{number}", "prompt": "Go.", "verify": verify} for number in range(tasks)]
        (folder / "specs/suite.yaml").write_text(json.dumps({"tasks": specs}))
        for version in ("v1", "v2"):
            for name in NAMES[:5]:
                self._write(self._mine / version / name)
            shutil.copy(AGENT, self._mine / version / "agent.py")
            (self._mine / version / "link").symlink_to("a.py")
        self._write_profile()
        self._save()

    @property
    def arguments(self) -> list[str]:
        return ["--agent", "mine/mine.yaml", *(str(word) for pair in self._flags.items() for word in pair)]

    def act(self, name: str) -> None:
        getattr(self, name)()
        self._save()

    def edit(self) -> None:
        """Half the time the file keeps its old mtime, as after `cp -p`."""
        before = (path := self._file()).stat()
        path.write_text(self._chance.choice([text for text in "123" if text != path.read_text()]))
        if self._chance.random() < 0.5:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def rename(self) -> None:
        source, target = self._file(), self._place()
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)

    def chmod(self) -> None:
        (path := self._file()).chmod(path.stat().st_mode ^ 0o111)

    def relink(self) -> None:
        (link := self._mine / self._mounted / "link").unlink()
        link.symlink_to(self._chance.choice(TARGETS))

    def add(self) -> None:
        self._write(self._place())

    def remove(self) -> None:
        self._file().unlink()

    def touch(self) -> None:
        self._file().touch()

    def remount(self) -> None:
        self._mounted = "v2" if self._mounted == "v1" else "v1"
        self._write_profile()

    def revert(self) -> None:
        shutil.rmtree(self._mine)
        shutil.copytree(self._chance.choice(self._saved), self._mine, symlinks=True)
        self._write_profile()

    def jobs(self) -> None:
        self._flags["-n"] = self._chance.choice((1, 2, 3))

    def flag(self) -> None:
        name = self._chance.choice(list(FLAGS))
        self._flags[name] = self._chance.choice(FLAGS[name])

    def _file(self) -> Path:
        present = [path for name in NAMES if (path := self._mine / self._mounted / name).exists()]
        return self._chance.choice(present) if present else self._write(self._place())

    def _place(self) -> Path:
        return self._mine / self._mounted / self._chance.choice(NAMES)

    def _write(self, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self._chance.choice("123"))
        return path

    def _write_profile(self) -> None:
        fields = PROFILE | {"mount": f"{self._mounted}:/opt/mine", "harness": self._harness}
        (self._mine / "mine.yaml").write_text(json.dumps(fields))

    def _save(self) -> None:
        self._saved.append(self.folder / f"saved/{len(self._saved)}")
        shutil.copytree(self._mine, self._saved[-1], symlinks=True)
