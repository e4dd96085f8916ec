# shellcheck shell=sh disable=SC2154  # wipe_paths.sh sets the variable
# Records what a run leaves at the wipe paths, so that the next run may remove it. Needs wipe_paths.sh.
# Arguments: WORKDIR PATH for each path.
while [ "$#" -gt 0 ]; do
    if locate "$1" "$2"; then checksum >> "$_leftovers" || true; fi
    shift 2
done
