"""The store and the run record."""
