"""An agent under test: a profile, read from its file, with its harness."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from panebench.agents.harness import Harness
from panebench.agents.profile import KINDS, Profile, fill
from panebench.errors import UsageError, did_you_mean
from panebench.specs.document import read_document
from panebench.specs.shell import flaw, syntax_errors
from panebench.specs.typed import validate
from panebench.values import digest

SHIPPED = Path(__file__).parent / "profiles"


@dataclass(frozen=True)
class Agent:
    name: str
    folder: Path
    profile: Profile
    harness: Harness
    warnings: tuple[str, ...] = ()

    @cached_property
    def profile_hash(self) -> str:
        """Of all that bears on an outcome. Where files lie does not, nor do labels and hints."""
        left_out: dict[str, object] = dict.fromkeys(("harness", "labels", "version", "mount"), True)
        left_out["errors"] = {"__all__": {"hint"}}
        data = self.profile.model_dump(mode="json", exclude=left_out, exclude_defaults=True)  # type: ignore[arg-type]
        return digest([data, [entry.partition(":")[2] for entry in self.profile.mount]])

    @property
    def mounts(self) -> list[tuple[Path, str]]:
        """Each host folder with its place in the container, which by default is the same path."""
        mounts = []
        for entry in self.profile.mount:
            source, _, target = fill(entry, {"here": str(self.folder)}).partition(":")
            path = Path(os.path.abspath(self.folder / os.path.expanduser(source)))
            mounts.append((path, target or str(path)))
        return mounts


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_agent(reference: str, globs: Sequence[str] = (), skipped: Sequence[Path] = ()) -> Agent:
    """A shipped profile by its name, or any by its path. `globs` are more harness files."""
    path = SHIPPED / f"{reference}.yaml" if reference in shipped_names() else Path(reference).expanduser()
    if not path.is_file():
        names = shipped_names()
        hint = did_you_mean(reference, names) or f" These ship: {', '.join(names)}."
        raise UsageError(f'the agent "{reference}" is neither a profile that ships nor a file.{hint}')
    profile, warnings = read_profile(path)
    folder = Path(os.path.abspath(path.parent))
    all_globs = [(folder, pattern) for pattern in profile.harness] + [
        (Path.cwd(), pattern) for pattern in globs
    ]
    agent = Agent(path.stem, folder, profile, Harness.of(all_globs, skipped), warnings)
    for source, target in agent.mounts:
        if not source.is_dir() or not target.startswith("/") or {":", ","} & set(f"{source}{target}"):
            raise UsageError(
                f"{path}: mount takes FOLDER or FOLDER:/TARGET, and {source}:{target} is not that."
            )
        if not any(file.is_relative_to(source) for file in agent.harness.files.values()):
            raise UsageError(
                f"{path}: no harness file is under the mount {source}, so edits would go unseen."
            )
    return agent


def read_profile(path: Path) -> tuple[Profile, tuple[str, ...]]:
    document = read_document(path)
    fields = document.root.value
    if not isinstance(fields, dict):
        raise document.failure(document.root.start, 'a profile needs fields, "idle:" at least.')
    fields = {name: node for name, node in fields.items() if not name.startswith("x-")}
    profile = validate(document, document.root, fields, Profile, KINDS, "this profile")
    for name in ("install", "command"):
        if name in fields and isinstance(text := fields[name].value, str) and profile:
            if problem := flaw(text, is_check=False):
                document.refuse(fields[name].start, f'"{name}": {problem}')
            elif path.parent != SHIPPED and (complaint := syntax_errors([text]).get(text)):
                document.refuse(fields[name].start, f'"{name}" has a shell syntax error, on {complaint}.')
    if document.problems or profile is None:
        raise UsageError("\n".join(document.problems))
    return profile, tuple(document.warnings)
