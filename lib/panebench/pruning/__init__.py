"""What `prune` may remove from a store and from the engine, and its removal."""
