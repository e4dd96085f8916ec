# shellcheck shell=sh
# Runs a snippet as a check is run, or else the best shell that the image has.
# Arguments: WORKDIR [SNIPPET]
cd "$1" || :
[ "$#" -lt 2 ] || exec sh -ec "$2"
if command -v bash >/dev/null; then exec bash; fi
exec sh
