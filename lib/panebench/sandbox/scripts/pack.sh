# shellcheck shell=sh
# Prints a tar file of the paths on standard input, each of which ends with a NUL. It needs GNU tar.
# Arguments: MOST_BYTES
tar --create --file=- --format=posix --xattrs --xattrs-include='*' --absolute-names --no-recursion \
    --null --files-from=- 2>/dev/null | head -c "$1"
