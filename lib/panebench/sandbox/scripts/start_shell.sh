# shellcheck shell=sh
# Becomes a shell that reads its standard input, in a session and a process group of its own.
# runc gives an `exec` those, but crun leaves it in a group outside the container, which shows there as 0.
read -r _ _ _ _ _group _ < "/proc/$$/stat"
if [ "$_group" = 0 ] && command -v setsid >/dev/null; then exec setsid sh; fi
exec sh
