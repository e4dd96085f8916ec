# shellcheck shell=sh
# Fails unless something in the container listens on that TCP port within ten seconds.
# Arguments: PORT
_listener=":$(printf %04X "$1") 0*:0000 0A "
_waits=0
until grep -qs "$_listener" /proc/net/tcp /proc/net/tcp6; do
    [ "$((_waits += 1))" -le 100 ] || { echo "nothing in the container listens on port $1"; exit 1; }
    sleep 0.1
done
