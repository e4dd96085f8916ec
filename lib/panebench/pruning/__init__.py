"""Finds what `prune` may remove from a store and from the container engine, and removes it."""
