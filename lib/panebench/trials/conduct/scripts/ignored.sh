# shellcheck shell=sh
# Prints those of the paths that git ignores, each with a NUL after it. It runs on the files from before the prompt.
# Arguments: WORKDIR PATH..., all absolute and sorted.
_workdir=$1 _top='' _scratch=$(mktemp -d)
shift

# Sets _found to the nearest folder above a path that is a repository, or else to the working directory.
find_top() {
    _found=${1%/*}
    while [ -n "$_found" ] && [ ! -e "$_found/.git" ]; do _found=${_found%/*}; done
    [ -n "$_found" ] || _found=$_workdir
}

# Asks git about the paths that were gathered for _top. A .gitignore counts outside a repository too.
ask_git() {
    [ -s "$_scratch/paths" ] || return 0
    set -- -c safe.directory='*' -c core.fsmonitor= -C "$_top"
    if [ ! -e "$_top/.git" ]; then
        [ -d "$_scratch/empty" ] || git init -q "$_scratch/empty" 2>/dev/null
        set -- "$@" --git-dir="$_scratch/empty/.git" --work-tree=.
    fi
    git "$@" check-ignore -z --stdin < "$_scratch/paths" || [ $? = 1 ]
    : > "$_scratch/paths"
}

if ! command -v git >/dev/null; then
    [ -z "$(find "$_workdir" -name .gitignore)" ] || { echo "the image has a .gitignore, and no git to read it"; exit 1; }
    exit 0
fi
for _path; do
    find_top "$_path"
    if [ "$_found" != "$_top" ]; then ask_git; fi
    _top=$_found
    printf '%s\000' "$_path" >> "$_scratch/paths"
done
ask_git
