"""How an agent worked: the commands that it ran, the tools that it used and the files that it changed."""
