"""Removes what dead runs left."""

from panebench.host import ownership
from panebench.results.store import Store
from panebench.sandbox import engine
from panebench.sandbox.engine import remove_abandoned


def sweep(store: Store) -> tuple[int, int, int]:
    """Gives the numbers of containers, of runs and of partial files."""
    folders = ownership.abandoned_folders()
    for folder in folders:
        ownership.kill_run_processes(folder)
    containers = remove_abandoned() if engine.is_installed() else 0
    for folder in folders:
        ownership.release(folder)
    return containers, len(folders), store.remove_partials()
