# shellcheck shell=sh
# Prints each other process's stat and command line, and then /proc/uptime. A line that is in none of them, the
# boot's id, comes before each. One cat reads all, since the shell would read a byte at a time.
_line=/proc/sys/kernel/random/boot_id _files=''
for _process in /proc/[0-9]*; do
    [ "$_process" = "/proc/$$" ] || _files="$_files $_line $_process/stat $_line $_process/cmdline"
done
# shellcheck disable=SC2086  # split into the files
cat $_files "$_line" /proc/uptime 2>/dev/null
