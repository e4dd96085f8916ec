# shellcheck shell=sh disable=SC2154  # read_stat.sh sets _stat
# Prints each other process's stat and command line, with MARKER after both, and then the seconds since boot.
# Arguments: MARKER
for _process in /proc/[0-9]*; do
    if [ "$_process" != "/proc/$$" ] && read_stat "$_process"; then
        printf '%s%s' "$_stat" "$1"
        cat "$_process/cmdline" 2>/dev/null
        printf %s "$1"
    fi
done
command -v cat >/dev/null && read -r _uptime _ < /proc/uptime && echo "$_uptime"
