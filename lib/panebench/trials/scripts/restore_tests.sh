# shellcheck shell=sh
# Puts back the test files that the agent changed or removed, from the copy of keep_tests.sh.
# Prints the path of each file that is new since then. Needs list_project.sh.
# Arguments: FOLDER WORKDIR. Exits 3 if the working directory cannot be entered.
cd "$2" 2>/dev/null || exit 3
[ -f "$1/sums" ] || { echo "the copy of the commit's tests, $1, is gone"; exit 1; }
list_project | LC_ALL=C comm -13 "$1/all" - 2>/dev/null || :
[ -s "$1/sums" ] || exit 0
while IFS= read -r _path; do  # reading a pipe would hang, and tar cannot replace a folder
    [ -f "$_path" ] || rm -rf "$_path" 2>/dev/null || :
done < "$1/present"
LC_ALL=C sha256sum -c "$1/sums" 2>/dev/null | sed -n 's/: FAILED[a-z ]*$//p' > "$1/changed"
while IFS= read -r _path; do
    while _path=${_path%/*}; [ "$_path" != . ]; do
        [ -d "$_path" ] || rm -f "$_path" 2>/dev/null || :
    done
done < "$1/changed"
if [ -s "$1/changed" ]; then tar -xmf "$1/tests.tar" -T "$1/changed"; fi
