"""Says how to get a missing program. On macOS that is Homebrew's job, and we install none ourselves."""

from collections.abc import Collection

from panebench.host import system

# Either VM would get 2 GB by default, which is what one container may take.
_START_VM = {"docker": "colima start --memory 8", "podman": "podman machine init --memory 8192 --now"}
_FORMULAS = {"docker": "colima docker"}  # Homebrew's docker is only the client


def commands_for(programs: Collection[str]) -> str:
    """Return the command line that installs these programs, and starts the VM of an engine among them."""
    install = " ".join(["brew install", *(_FORMULAS.get(name, name) for name in programs)])
    return " && ".join([install, *(_START_VM[name] for name in programs if name in _START_VM)])


def describe_missing(program: str) -> str:
    """Say that a program is not installed, and how to get it."""
    how = f"`{commands_for([program])}`" if system.is_macos() else "your package manager, or use ./run"
    return f"{program} is not installed. Install it with {how}."
