"""Reads NAME==VERSION, which is a shipped profile with another release of its agent."""

import re
from dataclasses import replace

from panebench.agents.profile_files import MergedProfile, shipped_names
from panebench.errors import UsageError
from panebench.text import one_line

# One release, in npm's or PyPI's spelling. npm takes `1.2` or `latest` for whatever is newest at the time.
_RELEASE = re.compile(r"\d{1,9}\.\d{1,9}\.\d{1,12}([.-]?[a-z][a-z0-9.-]*|-\d[a-z0-9.-]*)?", re.ASCII)
_MAX_LENGTH = 48  # with the agent's name, it must fit a profile's name


def split_release(reference: str) -> tuple[str, str | None]:
    """Split NAME==VERSION into a shipped profile's name and the version. Anything else has no version."""
    name, sign, version = (part.strip() for part in reference.partition("=="))
    return (name, version) if sign and name in shipped_names() else (reference, None)


def with_release(merged: MergedProfile, name: str, version: str) -> MergedProfile:
    """Return the shipped profile with an `install` of that release, under the name NAME-VERSION."""
    profile, asked = merged.profile, f'"{name}=={one_line(version, 60)}"'
    pin = re.compile(rf"(==|@){re.escape(profile.version)}$", re.MULTILINE)
    if not pin.search(profile.install):
        raise UsageError(f"{asked}: {name} comes from no package, so it has no releases. Write {name} alone.")
    if len(version) > _MAX_LENGTH or not _RELEASE.fullmatch(version):
        raise UsageError(
            f"{asked} names no single release. Write one in full, as in {name}=={profile.version}"
        )
    install = pin.sub(rf"\g<1>{version}", profile.install)
    changes = {"name": f"{name}-{version}", "version": version, "install": install}
    return replace(merged, profile=profile.model_copy(update=changes))
