"""Panes, typing, watching and recording. The only user of libtmux."""
