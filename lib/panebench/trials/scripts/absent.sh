# shellcheck shell=sh
# Fails unless nothing is at the path.
# Arguments: MARK PATH. Needs tools.sh.
locate "$2"
[ "$(what_is_there)" = nothing ] || found "$1" "$(what_is_there)"
while [ -n "$_path" ] && [ ! -e "$_path" ]; do _path=${_path%/*}; done
[ ! -d "$_path" ] || [ -x "$_path" ] || found "$1" "a folder above it that cannot be entered"
