# shellcheck shell=sh
# Makes the folders that a Harbor task expects.
# Arguments: WORKDIR, and for the oracle FILE TEXT: the solution's variables. Needs folders.sh.
command -v bash >/dev/null || { echo "the image has no bash"; exit 1; }
mend_logs
empty /logs/verifier 777
mkdir -p /logs/agent /logs/artifacts "$1"
chmod 777 /logs/agent /logs/artifacts
if [ "$#" -gt 1 ]; then
    empty /solution 755
    printf %s "$3" > "$2"
    chmod 644 "$2"
fi
