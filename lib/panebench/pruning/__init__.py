"""Finds what `prune` and `clean` may remove from a store and from the machine, and removes it."""
