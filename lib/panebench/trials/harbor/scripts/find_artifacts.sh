# shellcheck shell=sh
# Prints the real path of each argument that is a file or a folder, else nothing, and a NUL after either.
for _path; do
    if [ -f "$_path" ] || [ -d "$_path" ]; then printf %s "$(readlink -f -- "$_path")"; fi
    printf '\0'
done 2>/dev/null
