# shellcheck shell=sh
# Starts a solution, waits for its end and shows what it printed. solution_run.py reads the files that it writes.
# Arguments: FOLDER MARKER KEPT_BYTES SHOWN_BYTES
(set -C; : > "$1/pid") 2>/dev/null || {
    if [ -e "$1/pid" ]; then echo "The solution has been started already."; else echo "$1 is read-only."; fi
    exit
}
# Detached, it outlives the agent's time limit for a command. BusyBox's setsid cannot do that.
_detach='setsid -f'
$_detach true 2>/dev/null || _detach=''
# The traps are for a solution that tidies up with `kill 0`. The last cat drains what a service goes on to print,
# which would otherwise die of SIGPIPE. Reading the shell's own output, of which it has none, waits for its end.
# shellcheck disable=SC2016  # for the inner shell
_=$($_detach sh -c 'echo "$$" > "$1/pid"; trap "" TERM
    { trap : TERM; sh -e "$1/code"; echo "$2$?"; } 2>&1 | {
        sed "/$2[0-9]/q" | tail -c "$3" > "$1/output"
        exec 3<&0
        cat <&3 >/dev/null &
    }' sh "$@" </dev/null 2>/dev/null)
tail -c "$4" "$1/output" | sed -e "/^${2}0\$/d" -e "s/${2}0\$//" -e "s/$2\([0-9]*\)/[the solution's exit status is \1]/"
