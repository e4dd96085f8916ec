# shellcheck shell=sh
# Runs the agent's command in the container, and exits with STATUS however the agent ends.
# Arguments: WORKDIR COMMAND STATUS
cd "$1" || :
# An older Docker gives the terminal its size only after the start, and some agents ask just once.
_waits=0
while [ "$(stty size 2>/dev/null)" = "0 0" ] && [ "$((_waits += 1))" -le 100 ]; do
    sleep 0.05
done
# Ctrl-C is for the agent. A trap, unlike ignoring the signal, is not inherited.
trap : INT
sh -c "$2"
exit "$3"
