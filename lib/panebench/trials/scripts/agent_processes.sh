# shellcheck shell=sh
# Pauses, continues or ends the processes that an agent started, and spares those of the task.
# Arguments: ACTION LAUNCHED PROMPTED MARK BATCH... The times of the agent's launch and first prompt are in clock
# ticks since boot. MARK is in the agent's environment, and a BATCH in that of each of the task's snippets.
#
#   pause          stops the agent itself: what it had started by the first prompt
#   end-leftovers  stops it and its direct children, such as its shell, and kills all else that it started
#   continue       undoes either
#   end            kills all that it started, and the agent too
#
# It never forks, because the process table may be full. It exits 3 if a process is another user's.
_action=$1 _launched=$2 _prompted=$3 _mark=$4
shift 4
_batches=$* _sessions=' ' _stopped=' ' _doomed='' _denied=''

# Sets _parent, _group, _session and _start. Fails if the process has gone.
describe() {
    _stat=''
    while read -r _line; do _stat=$_line; done < "/proc/$1/stat" || return  # a name may hold a line break
    # shellcheck disable=SC2086  # split into the fields after the name
    set -- ${_stat##*) }
    [ "$#" -ge 20 ] && _parent=$2 _group=$3 _session=$4 _start=${20}
} 2>/dev/null

precedes_agent() { [ "$_start" -le "$_launched" ]; }

# The agent's mark outweighs a batch, which its shell may have from a profile that set-up wrote with `env`.
comes_from_snippet() {
    _environment='' _line=''
    while read -r _line; do _environment=$_environment$_line; done < "/proc/$1/environ" || return
    _environment=$_environment$_line
    case $_environment in *"$_mark"*) return 1 ;; esac
    for _batch in $_batches; do
        case $_environment in *"PANEBENCH_SNIPPET=$_batch"*) has_environment "$1"; return ;; esac
    done
    return 1
} 2>/dev/null

# A process that ends while we read leaves us only the start of its environment, which may lack the mark.
has_environment() {
    _line=''
    read -r _line < "/proc/$1/environ" || [ -n "$_line" ]
}

# A process is the task's if it or an ancestor began before the agent, is in the session of one that did, or has
# the environment of one of the task's snippets. All else is the agent's, since it can clear its environment.
belongs_to_task() {
    while describe "$1"; do
        if precedes_agent || comes_from_snippet "$1"; then return 0; fi
        case $_sessions in *" $_session "*) return 0 ;; esac
        [ "$_parent" -gt 1 ] || return 1
        set -- "$_parent"
    done
    return 1
}

# The processes of this script's own `exec` share its group. But under crun, in an image with no `setsid`, every
# `exec` shows the group 0. Ours are then those with our first shell's output, and their descendants.
belongs_to_this_exec() {
    [ "$_group" = "$_own_group" ] || return 1
    [ "$_group" = 0 ] || return 0
    while describe "$1"; do
        # shellcheck disable=SC3013  # dash, bash and BusyBox have it
        if [ "/proc/$1/fd/1" -ef "/proc/$_first_shell/fd/1" ]; then return 0; fi
        [ "$_parent" -gt 1 ] || return 1
        set -- "$_parent"
    done
    return 1
}

is_agent_itself() { describe "$1" && [ "$_start" -le "$_prompted" ]; }

# What an agent on the host starts with an exec has its parent outside, and so the parent 0.
is_agent_or_child() {
    is_agent_itself "$1" || [ "$_parent" = 0 ] || { [ "$_parent" != 1 ] && is_agent_itself "$_parent"; }
}

signal() { kill "-$1" "$2" 2>/dev/null || [ ! -e "/proc/$2" ] || _denied=1; }

# Sets _again if a process may have forked since the list was read.
look_once() {
    _again=''
    for _process in /proc/[0-9]*; do
        _pid=${_process#/proc/}
        case $_stopped in *" $_pid "*) continue ;; esac
        describe "$_pid" || { _again=1; continue; }
        if belongs_to_this_exec "$_pid" || belongs_to_task "$_pid"; then continue; fi
        case $_action in
            pause) is_agent_itself "$_pid" || continue ;;
            continue) ! is_agent_or_child "$_pid" || signal CONT "$_pid"; continue ;;
            end-leftovers) is_agent_or_child "$_pid" || _doomed="$_doomed $_pid" ;;
            end) _doomed="$_doomed $_pid" ;;
        esac
        signal STOP "$_pid"
        _stopped="$_stopped$_pid " _again=1
    done
}

describe "$$"
_own_group=$_group _first_shell=$$
while [ "$_parent" -gt 1 ] && _first_shell=$_parent && describe "$_parent"; do :; done
for _process in /proc/[0-9]*; do
    if describe "${_process#/proc/}" && [ "$_session" != 0 ] && precedes_agent; then
        _sessions="$_sessions$_session "
    fi
done

# All are stopped before any is killed, so that none sees another end and acts on it.
_looks=0
look_once
while [ -n "$_again" ] && [ "$((_looks += 1))" -lt 10 ]; do look_once; done
# A process that forks and exits in a loop can outrun any number of looks, but not one signal to the whole container.
if [ -n "$_again" ] && { [ "$_action" = end ] || [ "$_action" = end-leftovers ]; }; then
    kill -STOP -1
    look_once
    for _process in /proc/[0-9]*; do
        case $_stopped in *" ${_process#/proc/} "*) ;; *) kill -CONT "${_process#/proc/}" 2>/dev/null || : ;; esac
    done
fi
for _pid in $_doomed; do signal KILL "$_pid"; done
[ -z "$_denied" ] || exit 3
