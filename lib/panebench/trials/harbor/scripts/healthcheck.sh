# shellcheck shell=sh
# Tries a command until it succeeds. Failures count only after the start period. Times are in seconds.
_command=$1 _retries=$2 _timeout=$3 _interval=$4 _start_period=$5 _start_interval=$6

_left=$_retries
_grace_ends=$(($(date +%s) + _start_period))
while _now=$(date +%s); do
    timeout "$_timeout" bash -c "$_command" && exit
    if [ "$_now" -lt "$_grace_ends" ]; then
        sleep "$_start_interval"
        continue
    fi
    _left=$((_left - 1))
    [ "$_left" -gt 0 ] || break
    sleep "$_interval"
done
echo "it did not succeed in $_retries tries"
exit 1
