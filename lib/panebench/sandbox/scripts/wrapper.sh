# shellcheck shell=sh
# Runs a batch of snippets, and prints each one's status after a marker.
# Arguments: MARKER BATCH, then TEXT WORKDIR ON_FAILURE for each snippet. ON_FAILURE is stop or continue.
#
# It arrives on standard input. The braces make the shell read all of it before any of it runs.
{
    _marker=$1 _batch=$2
    shift 2

    report_break() { echo "${_marker}broke"; }

    # Without this, the host would wait out the time limit for a status that cannot arrive.
    report_lost_relay() {
        trap '' PIPE  # the host may have gone
        echo "cat, which relays their output, was killed or could not start."
        report_break
    }

    is_full() {
        # shellcheck disable=SC2046  # split into the total and the free blocks
        [ -w "$1" ] && set -- $(stat -fc "%b %a" "$1") && [ "$1" -gt 0 ] && [ "$2" -lt 16 ]
    } 2>/dev/null

    # A snippet may tidy up with `kill 0` before one of our forks has run a line, so each must be born ignoring it.
    trap '' TERM
    trap report_break EXIT
    echo "${_marker}start$$"
    command -v cat >/dev/null || exit

    # `read` holds the exec open until the host has all the output. It can also end a fork bomb that
    # leaves no room for another exec.
    exec 3<&0
    { read -r _order <&3; [ "$_order" != end ] || kill -9 0; } >/dev/null 2>&1 &
    exec 3<&-

    (
        trap : TERM  # a snippet would inherit an ignored signal, but not a trap
        trap report_break EXIT
        while [ "$#" -gt 0 ]; do
            # Each snippet reaches its own `sh -e` through a pipe, read to the end before it starts: it is
            # in no file and no process list, and finds its standard input empty. The assignment fails if
            # cat does, where `eval "$(cat)"` would run nothing and pass.
            printf %s "$1" | PANEBENCH_SNIPPET=$_batch sh -ec '_text=$(cat); eval "unset _text; $_text"' sh
            _status=$?
            [ "$_status" = 0 ] || ! is_full "$2" || _status=full
            echo "$_marker$_status"
            [ "$_status" = 0 ] || [ "$3" = continue ] || exit 0
            shift 3
        done
    ) 2>&1 </dev/null | {
        exec 3<&0
        {
            trap report_lost_relay EXIT  # a shell that cannot fork exits
            cat <&3 || report_lost_relay
            # This drains what a background service prints after we have gone, which would otherwise kill it
            # with SIGPIPE.
            exec cat <&3 >/dev/null
        } 2>/dev/null &
    } || exit

    wait
    trap - EXIT
    exit
}
