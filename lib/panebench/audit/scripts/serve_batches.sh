# shellcheck shell=sh
# A container's process 1. For each line on its standard input it starts a shell, which reads one batch from there.
# The loop is in a subshell, so that process 1 does nothing but wait, which reaps the orphans that it inherits.
exec 3>&1
(
    trap : TERM
    while read -r _; do
        # A batch prints through a relay that is killed after it. So a service that it started goes on to print
        # into nothing, as after an exec, and not into the next batch.
        # If the shell cannot run, the container ends, or the host would wait for it.
        _pid=$(
            trap : TERM
            { trap : TERM; sh 2>&1 3>&- || kill -9 0; } | { trap '' TERM; exec 4<&0; cat <&4 >&3 & echo $!; }
        )
        kill -9 "$_pid" 2>/dev/null
    done
)
exit
