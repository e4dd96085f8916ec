"""The command line: its flags and their parsing, and the commands, whose modules are loaded when typed."""

import atexit
import gc

# Nearly all that a command makes at its start lives until its end. With Python's defaults, looking for
# garbage among that, at the start and again on exit, takes a fifth of a run with nothing to do.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
