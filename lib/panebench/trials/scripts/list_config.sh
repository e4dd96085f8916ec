# shellcheck shell=sh
# Lists the paths in the working directory that a configuration may have to replace.
# Arguments: the tests for `find` that choose them.
# Each path follows a letter and ends in a NUL: I for what git ignores, L for a link, and F for anything else.
printf '\000'
if command -v git >/dev/null; then
    git -c safe.directory='*' -c core.fsmonitor= ls-files -zoi --exclude-standard --directory 2>/dev/null |
        xargs -0 printf 'I%s\000'
fi
command -v find >/dev/null || { echo "the image has no find"; exit 1; }
# shellcheck disable=SC2016  # the inner shell expands it
_letter='printf "$0%s\000" "$@"'
# No name is empty, so each path goes on to the last test. What find cannot read, the agent cannot either.
find . -name .git -prune -o \( "$@" \) \
    \( -type l -exec sh -c "$_letter" L {} + -o -exec sh -c "$_letter" F {} + \) -name '' -o \
    \( -name node_modules -o -name site-packages \) -prune 2>/dev/null || :
