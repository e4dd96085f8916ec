# shellcheck shell=sh
# Keeps a copy of the checkout's test files as they are, for restore_tests.sh. It runs in the working directory.
# Arguments: FOLDER, whose file `list` names them. Needs list_project.sh.
list_project > "$1/all"
while IFS= read -r _path; do
    if [ -f "$_path" ] && [ ! -L "$_path" ]; then printf '%s\n' "$_path"; fi
done < "$1/list" > "$1/present"
true > "$1/sums"
if [ -s "$1/present" ]; then
    tr '\n' '\0' < "$1/present" | xargs -0 sha256sum > "$1/sums"
    tar -cf "$1/tests.tar" -T "$1/present"
fi
