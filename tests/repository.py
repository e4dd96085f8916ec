"""A git repository for a test, and a snapshot by which to see that it was left alone."""

import os
import subprocess

IDENTITY = ("-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always")


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-qb", "main")

    def git(self, *arguments):
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        command = ["git", *IDENTITY, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True).strip()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def commit(self, files=None, subject="change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", subject, "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def commit_versions(self, path, count):
        """Commit so many versions of a file, tagged from v0 on, and return the commits' hashes."""
        hashes = []
        for version in range(count):
            hashes.append(self.commit({path: f"Version {version}."}))
            self.git("tag", f"v{version}")
        return hashes


def snapshot(folder):
    """Describe every file, with times, so that a lock file that came and went shows."""
    infos = {str(path.relative_to(folder)): path.lstat() for path in (folder, *folder.rglob("*"))}
    return {name: (info.st_mode, info.st_size, info.st_ino, info.st_ctime_ns) for name, info in infos.items()}
