"""The command line: its flags and their parsing, and the commands, whose modules are loaded when typed."""
