# shellcheck shell=sh
# Prints "waiting", "running" or "ended", and then the solution's output. It needs nothing but the shell.
# Arguments: FOLDER
_pid='' _stat='' _line=''
{
    read -r _pid < "$1/pid"
    read -r _stat < "/proc/${_pid:-self}/stat"
    if [ ! -e "$1/pid" ]; then
        echo waiting
    else
        case $_stat in '' | *") Z "*) echo ended ;; *) echo running ;; esac
    fi
    while IFS= read -r _line; do printf '%s\n' "$_line"; done < "$1/output"
    printf %s "$_line"
} 2>/dev/null
