"""The agent of the stand-in, under the name that hack-house gives its own."""
