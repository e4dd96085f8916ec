"""Prints the numbers of the texts that have a pattern.

The pattern comes on standard input, with the texts and the seconds of CPU allowed. Each text comes with
whether a match must begin at its start.
"""

import marshal
import re
import signal
import sys

pattern, texts, seconds = marshal.load(sys.stdin.buffer)
signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
for number, (text, is_anchored) in enumerate(texts):
    if (re.match if is_anchored else re.search)(pattern, text, re.MULTILINE):
        print(number)
