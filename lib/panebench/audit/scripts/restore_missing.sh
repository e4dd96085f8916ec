# shellcheck shell=sh
# Puts back what a folder held before the solution and now lacks. Exits with STATUS if that is nothing.
# Arguments: FOLDER COPY STATUS
_before=$(find "$1" | wc -l)
cp -an "$2/." "$1" || true # some versions fail for each file that they leave alone
rm -rf "$2"
[ "$(find "$1" | wc -l)" != "$_before" ] || exit "$3"
