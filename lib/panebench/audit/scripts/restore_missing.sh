# shellcheck shell=sh
# Puts back the files that a folder held before the solution and now lacks, but for those that are named.
# Exits with STATUS if there are none.
# Arguments: FOLDER COPY STATUS [/NAME]...
_folder=$1 _copy=$2 _status=$3
shift 3
for _name; do rm -f "$_copy$_name" 2>/dev/null || true; done # a folder stays, as it may be the image's
mkdir -p "$_folder"
_before=$(find "$_folder" ! -type d | wc -l)
cp -an "$_copy/." "$_folder" || true # some versions fail for each file that they leave alone
rm -rf "$_copy"
[ "$(find "$_folder" ! -type d | wc -l)" != "$_before" ] || exit "$_status"
