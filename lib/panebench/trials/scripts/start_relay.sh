# shellcheck shell=sh
# Starts relay.py, and leaves it in no file.
# Arguments: SOURCE PORT SOCKET PYTHON
command -v "$4" >/dev/null || { echo "the image needs python3 to reach the model"; exit 1; }
# As variables, since a task's `pgrep -f` could match an argument.
printf %s "$1" | PANEBENCH_RELAY_PORT=$2 PANEBENCH_RELAY_SOCKET=$3 "$4" -I - >/dev/null
