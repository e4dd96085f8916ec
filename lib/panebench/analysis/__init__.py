"""Statistics, comparisons, the gate and failure labels: all pure functions of rows."""
