"""This machine: its processes, locks, signals, clocks and logs, and the variables that hold keys."""
