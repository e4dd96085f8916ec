# shellcheck shell=sh
# Keeps git from showing the files of a profile as changes. It makes no commit, so the history stays the task's.
# Arguments: TOP NEW OLD. NEW has the paths that were added and OLD those that were there, one a line, from TOP.
_top=$1 _new=$2 _old=$3 _default_ignore=${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore
in_repository() {
    git -c safe.directory='*' -c core.fsmonitor= --literal-pathspecs -C "$_top" "$@"
}
as_patterns() { sed 's/[][\\*? ]/\\&/g; s|^|/|'; }
append() { mkdir -p "${1%/*}"; { echo; as_patterns; } >> "$1"; }

# Agents and ripgrep skip what info/exclude lists, and must not skip these files. Only git itself reads the file that a
# repository's core.excludesFile names. That takes the place of the user's own, so it starts as a copy of it.
exclude() {
    _ours=$_info/placed
    _before=$(in_repository config --path core.excludesFile) || _before=$_default_ignore
    if [ "$_before" != "$_ours" ]; then
        mkdir -p "$_info"
        (cd "$_top" && cat "$_before" 2>/dev/null) > "$_ours" || :
        in_repository config --local core.excludesFile "$_ours"
    fi
    append "$_ours"
}

# A line such as !*.md in a .gitignore outranks those. Only the .gitignore beside a file outranks that.
ignore_where_excludes_do_not_hold() {
    in_repository ls-files -zo --exclude-standard | tr '\0' '\n' | grep -Fxf "$1" | while IFS= read -r _path; do
        _ignore=${_path%"${_path##*/}"}.gitignore
        [ -e "$_top/$_ignore" ] || echo /.gitignore > "$_top/$_ignore"
        printf '%s\n' "${_path##*/}" | append "$_top/$_ignore"
        printf '%s\n' "$_ignore"
    done
}

# Prints the tracked files under these paths, each with a NUL, but for those that now lie behind a link.
list_reachable() {
    in_repository ls-files -z -- "$@" | tr '\0' '\n' | while IFS= read -r _path; do
        _above=$_path
        while [ "${_above%/*}" != "$_above" ]; do
            _above=${_above%/*}
            if [ -L "$_top/$_above" ]; then continue 2; fi
        done
        printf '%s\000' "$_path"
    done
}

# With skip-worktree alone, git would refuse to check out a commit that changes such a file. So the index also gets
# the new file's size and times, through a filter that gives the old content for the length of one command.
mark_as_unchanged() {
    # git reads a file again if it is from the second in which the index was written.
    _newest=$(list_reachable "$@" | (cd "$_top" && xargs -0 stat -c %Y -- 2>/dev/null) | sort -n | tail -n 1)
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        [ "$(date +%s)" -le "${_newest:-0}" ] || break
        sleep 0.1
    done
    in_repository ls-files -sz -- "$@" | in_repository update-index -z --index-info
    echo '* filter=placed' > "$_scratch"
    list_reachable "$@" | xargs -0 -r git -c safe.directory='*' -c core.attributesFile="$_scratch" \
        -c filter.placed.clean='git cat-file blob :0:%f' --literal-pathspecs -C "$_top" add --refresh --
    in_repository ls-files -z -- "$@" | in_repository update-index -z --skip-worktree --stdin
}

if ! command -v git >/dev/null; then
    :
elif _info=$(in_repository rev-parse --git-path info 2>/dev/null); then
    case $_info in /*) ;; *) _info=$_top/$_info ;; esac
    _scratch=$(mktemp)
    if [ -n "$_new" ]; then
        printf '%s\n' "$_new" > "$_scratch"
        exclude < "$_scratch"
        _old="$_old
$(ignore_where_excludes_do_not_hold "$_scratch")"
    fi
    set -f
    _separators=$IFS IFS='
'
    # shellcheck disable=SC2086  # one path a line
    set -- $_old
    IFS=$_separators
    set +f
    if [ "$#" -gt 0 ] && [ -n "$(in_repository ls-files -- "$@")" ]; then mark_as_unchanged "$@"; fi
    rm "$_scratch"
elif [ -n "$_new" ]; then  # for a repository that the agent makes there
    _global=$(git config --path core.excludesFile) || _global=$_default_ignore
    printf '%s\n' "$_new" | append "$_global"
fi
