"""Removes the containers, processes and files that killed runs have left behind."""

from panebench.host import ownership
from panebench.results.store import Store
from panebench.sandbox import engine


def remove_dead_runs(store: Store) -> tuple[int, int, int]:
    """Remove what dead runs left, and return the numbers of containers, of runs and of partial results."""
    folders = ownership.abandoned_folders()
    for folder in folders:
        ownership.kill_run_processes(folder)
    containers = engine.remove_abandoned() if engine.is_installed() else 0
    for folder in folders:
        ownership.release(folder)
    return containers, len(folders), store.remove_partials()
