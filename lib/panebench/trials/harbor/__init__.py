"""Sets up and tests Harbor tasks in containers."""
