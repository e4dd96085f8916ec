"""The built-in agent: a small full-screen tool-calling agent whose tools act in a container."""
