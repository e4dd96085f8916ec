# shellcheck shell=sh disable=SC2154  # tools.sh sets _path
# Prints lines of "FACT<tab>PATH" for a file or all of a folder. It opens only plain files.
# The contents come between a second pair of marks, so that the rest is known even if they take too long.
# Arguments: MARK PATH MOST_BYTES. Needs tools.sh.
locate "$2"
case $(what_is_there) in "a file" | "a folder") ;; *) found "$1" "$(what_is_there)" ;; esac
_tab=$(printf '\t')
_listing=$(
    if [ -L "$_path" ]; then printf 'link %s\t%s\n' "$(readlink "$_path")" "$_path"; fi
    # shellcheck disable=SC2016  # the inner shell expands them
    find -H "$_path" -type l -exec sh -c 'for l; do printf "link %s\t%s\n" "$(readlink "$l")" "$l"; done' sh {} + \
        -o -exec stat -Lc "mode %A %u:%g$_tab%n" {} + &&
        find -H "$_path" -type f -exec stat -Lc "size %s$_tab%n" {} +
) || found "$1" "something in it that cannot be read"
printf '%s%s\n%s' "$1" "$_listing" "$1"
_listing=$(find -H "$_path" -type f ! -size "+$3c" -exec sha256sum {} +) ||
    found "$1" "something in it that cannot be read"
printf '%s%s%s' "$1" "$_listing" "$1"
