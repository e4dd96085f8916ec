# shellcheck shell=sh
# A container's process 1. For each line on its standard input it starts a shell, which reads one batch from there.
# The loop is in a subshell, so that process 1 does nothing but wait, which reaps the orphans that it inherits.

# Copies its input to the host in the background, and prints the pid that does so. We end it with SIGALRM, which
# gives the status 142. Any other failure ends the container, since the host would wait for the batch.
start_relay() {
    exec 4<&0
    {
        cat <&4 >&3 &
        echo "$!"
        exec >/dev/null 4<&-
        wait "$!" || [ "$?" = 142 ] || kill -9 0
    } 2>/dev/null &
}

exec 3>&1
(
    while read -r _; do
        # A batch prints through a relay that is killed after it. So a service that it started goes on to print
        # into nothing, as after an exec, and not into the next batch.
        # It has its own process group, as an exec has, so its `kill 0` spares an earlier batch's service.
        # If the shell cannot run, the container ends, or the host would wait for it.
        _pid=$({ setsid sh 2>&1 3>&- || kill -9 0; } | start_relay)
        kill -s ALRM "$_pid" 2>/dev/null
    done
)
exit
