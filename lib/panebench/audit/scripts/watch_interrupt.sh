# shellcheck shell=sh
# Tries a step's interrupt snippet as a trial does: beside some work, and 20 more times after it.
# Exits 0 if it ever succeeded, and else prints what it said last.
# Arguments: INTERRUPT WORK TENTHS, the last being how many tenths of a second to wait after the work.
# Each snippet gets its own process group, as in a trial, so that its `kill 0` does not reach the other.
_own_session=$(command -v setsid) || :
# shellcheck disable=SC2016  # the inner shell expands them
_try() { printf %s "$1" | $_own_session sh -ec '_text=$(cat); eval "unset _text; $_text"' sh; }
_at=/dev/shm/.panebench-interrupt
trap '' TERM  # as in wrapper.sh
(
    trap : TERM
    _tries=20
    until _try "$1" >"$_at.said" 2>&1; do
        _status=$?
        [ ! -e "$_at.over" ] || _tries=$((_tries - 1))
        [ "$_tries" -gt 0 ] || { echo "$_status" >"$_at.status"; exit; }
        sleep 0.1 || :
    done
    echo 0 >"$_at.status"
) >/dev/null 2>&1 &
trap : TERM
_try "$2" >/dev/null 2>&1 || :
: >"$_at.over"
_tenths=$3
until [ -s "$_at.status" ]; do
    [ "$_tenths" -gt 0 ] || { echo "it still ran after verify_timeout"; exit 1; }
    _tenths=$((_tenths - 1))
    sleep 0.1 || :
done
read -r _status <"$_at.status"
if [ -s "$_at.said" ]; then cat "$_at.said"; else echo "it exited with $_status"; fi
exit "$_status"
