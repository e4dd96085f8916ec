# shellcheck shell=sh
# Writes a solution and the script that plays it into a new folder, for any user of the container.
# Arguments: FOLDER SCRIPT CODE
(umask 0 && mkdir "$1" && printf %s "$2" > "$1/solution.sh" && printf %s "$3" > "$1/code")
