# shellcheck shell=sh
# Removes what a snapshot has deleted, and what unpacking it could not replace.
# Arguments: KIND PATH, for each path. KIND is gone, folder or other.
while [ "$#" -gt 0 ]; do
    if [ -d "$2" ] && [ ! -L "$2" ]; then _found=folder; else _found=other; fi
    if [ "$1" != "$_found" ] && { [ -e "$2" ] || [ -L "$2" ]; }; then rm -rf -- "$2"; fi
    shift 2
done
