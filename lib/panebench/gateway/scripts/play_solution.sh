# shellcheck shell=sh
# Starts a solution, waits for its end and shows what it printed. solution_run.py has the pipes' other ends.
# Arguments: FOLDER MARKER
[ -p "$1/output" ] || { echo "The solution has been started already."; exit; }
exec 3<"$1/result"
# Detached, it outlives the agent's time limit for a command. BusyBox's setsid cannot do that.
_detach='setsid -f'
$_detach true 2>/dev/null || _detach=''
# The first line break says that it has started. The trap is for a solution that tidies up with `kill 0`.
# shellcheck disable=SC2016  # for the inner shell
$_detach sh -c 'echo; trap : TERM; sh -e "$1/code"; echo "$2$?"' sh "$1" "$2" </dev/null >"$1/output" 2>&1 3<&-
cat <&3
