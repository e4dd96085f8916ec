"""Agent profiles, and the built-in agent."""
