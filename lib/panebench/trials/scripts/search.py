"""Prints whether a text has a pattern. Both come on standard input, with the seconds of CPU allowed."""

import marshal
import re
import signal
import sys

pattern, text, seconds = marshal.load(sys.stdin.buffer)
signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
print("found" if re.search(pattern, text, re.MULTILINE) else "missing")
