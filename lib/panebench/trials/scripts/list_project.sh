# shellcheck shell=sh
# What keep_tests.sh and restore_tests.sh share.

# Prints the working directory's files in order, but none that git, an installer or a build keeps track of.
list_project() {
    find . -type d \( -name '.?*' -o -name node_modules -o -name '*-packages' -o -name build -o -name target \) \
        -prune -o ! -type d -print 2>/dev/null | LC_ALL=C sort
}
