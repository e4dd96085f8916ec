"""Statistics, comparison and failure labels: pure functions of rows."""
