# shellcheck shell=sh
# Functions for move_aside.sh and note_leftovers.sh.

# Has a checksum for each path that a run left behind. A path that is not listed there is the user's.
_leftovers=/var/tmp/panebench-leftovers-$(id -u)

# locate WORKDIR PATH
# Sets _workdir and _path, with links resolved. Fails where `wipe` would remove nothing.
locate() {
    cd -P "$1" 2>/dev/null || return 1
    _workdir=${PWD%/} _path=${PWD%/} _rest=$2
    while [ "${_rest#*/}" != "$_rest" ]; do
        _path=$_path/${_rest%%/*} _rest=${_rest#*/}
        [ ! -L "$_path" ] || return 1
    done
    _path=$_path/$_rest
    [ -e "$_path" ] || [ -L "$_path" ]
}

# Prints a checksum that any edit, move or replacement under _path changes, since each sets a ctime.
checksum() {
    _listing=$(find "$_path" -exec stat -c '%i %s %z %n' {} + 2>/dev/null) || return 1
    printf '%s\n' "$_listing" | cksum
}
