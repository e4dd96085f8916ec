# shellcheck shell=sh
# Prints each other process's stat. The last line has the number of their runnable threads, that of the
# machine's cores, and the mask of those that we may use. It never forks, since a check could notice a new process.

# Sets _stat to the stat file in that folder of /proc, as one line. Fails if the process has gone.
read_stat() {
    _stat=''
    while read -r _line; do _stat=$_stat$_line; done < "$1/stat" && [ -n "$_stat" ]
} 2>/dev/null

_runnable=0 _online=0
for _process in /proc/[0-9]*; do
    if [ "$_process" = "/proc/$$" ] || ! read_stat "$_process"; then continue; fi
    printf '%s\n' "$_stat"
    for _thread in "$_process"/task/*; do
        [ "${_thread##*/}" = "${_process#/proc/}" ] || read_stat "$_thread" || continue
        case $_stat in *") R "*) _runnable=$((_runnable + 1)) ;; esac
    done
done
while read -r _name _; do
    case $_name in cpu) ;; cpu*) _online=$((_online + 1)) ;; *) break ;; esac
done < /proc/stat
while read -r _name _mask; do
    [ "$_name" != Cpus_allowed: ] || echo "$_runnable $_online $_mask"
done < /proc/self/status
