"""Keeps a core busy until its parent, whose pid it is given, has gone. So a killed run leaves no load."""

import os
import sys

while os.getppid() == int(sys.argv[1]):
    sum(range(100_000))
