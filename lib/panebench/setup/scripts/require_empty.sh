# shellcheck shell=sh
# Makes the folder of a checkout. What the image has there could be the project at another commit.
# Arguments: WORKDIR
mkdir -p "$1"
if [ -n "$(ls -A "$1")" ]; then
    echo "the image has files in $1, and a checkout needs an empty folder. Give the task another workdir."
    exit 1
fi
for _program in sha256sum tar; do
    command -v "$_program" >/dev/null || { echo "the image lacks $_program. Install it under toolchain."; exit 1; }
done
