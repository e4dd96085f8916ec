# shellcheck shell=sh disable=SC2154  # tools.sh sets _path
# Fails unless the path leads to what is wanted. Then prints its text between marks, if that is asked for.
# Arguments: MARK PATH WANTED MOST_BYTES EXECUTABLE READS. The last two are True, False or None.
locate "$2"
[ "$(what_is_there)" = "$3" ] || found "$1" "$(what_is_there)"
[ -f "$_path" ] || exit 0
_size=$(stat -Lc %s "$_path")
[ "$_size" -le "$4" ] || found "$1" "$_size bytes, which is over the limit of $4"
# Root passes `test -x` with any of the three bits, and nobody does on a noexec mount.
case $5$(stat -Lc %A "$_path") in
    True???[!xs]*) found "$1" "a file that is not executable" ;;
    False*[xst]*) found "$1" "a file that is executable" ;;
esac
[ "$6" = True ] || exit 0
[ -r "$_path" ] || found "$1" "a file that cannot be read"
printf %s "$1"
head -c "$4" "$_path"
printf %s "$1"
