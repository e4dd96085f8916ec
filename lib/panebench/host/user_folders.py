"""The user's folders for our logs, settings and installs. They are those of XDG on macOS too."""

from platformdirs.unix import Unix

USER_FOLDERS = Unix("panebench")
