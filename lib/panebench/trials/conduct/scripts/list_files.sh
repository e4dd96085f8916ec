# shellcheck shell=sh
# Prints what is no folder at or below each of the paths, each with a NUL after it.
for _path; do
    if [ -e "$_path" ] || [ -L "$_path" ]; then find "$_path" ! -type d -print0; fi
done
