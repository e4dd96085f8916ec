# shellcheck shell=sh
# Prints each file's mode, size, inode, time of the last write and path, sorted.
# `stat -c`, since BusyBox lacks `find -printf`. A folder's times say nothing that its files do not.
list_files() {
    {
        find / -xdev \( -name __pycache__ -o -name .pytest_cache -o -name .mypy_cache -o -name .ruff_cache \
            -o -name .hypothesis \) -prune -o -type d -exec stat -c '%f 0 0 0 %n' {} + \
            -o -exec stat -c '%f %s %i %y %n' {} + 2>/dev/null || :
    } | sort
}
export LC_ALL=C
