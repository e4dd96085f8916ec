"""Finding or starting a model server, and the gateway in front of it."""
