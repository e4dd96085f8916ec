"""Makes tasks from the commits of a repository, for `from-git`."""
