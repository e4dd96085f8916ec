"""The runner, which takes a request through its plan, set-up and trials to its record."""
