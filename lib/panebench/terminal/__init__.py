"""Drives an agent in a tmux pane: types into it, watches it and records it. The only user of libtmux."""
