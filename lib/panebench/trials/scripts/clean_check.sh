# shellcheck shell=sh disable=SC2154  # clean_folder.sh sets _folder
# Runs one check so that its tools get the settings from before the prompt. The home stays the agent's.
# Where the agent has changed some, variables lead the tools to copies.
# Where that is not enough, clean_tool.sh stands in front of the tool.
# Arguments: CHECK BASELINE HIDDEN ROOTS, and the texts of clean_tool.sh, clean_start.py and clean_python.py.
# BASELINE is what clean_baseline.sh printed.
# HIDDEN has a line for each path of verify_files. ROOTS is as for the baseline. Needs clean_folder.sh and clean_sums.sh.

unpack_baseline() {
    for _name in .gitconfig gitconfig .curlrc wgetrc bash_env .bashrc .bash_aliases; do true > "$_folder/home/$_name"; done
    true > "$_folder/programs"
    true > "$_folder/sums"
    umask 077  # some settings hold passwords
    while IFS= read -r _line && [ "$_line" != end ]; do
        case $_line in
            "line "*) _line=${_line#line }; printf '%s\n' "${_line#*:}" >> "$_folder/home/${_line%%:*}" ;;
            "sum "*) printf '%s\n' "$_line" >> "$_folder/sums" ;;
            "program "*) printf '%s\n' "${_line#program }" >> "$_folder/programs" ;;
        esac
    done
    umask 022
    set -- "$_folder"/home/repository-*.path "$_folder"/home/repository-*.sums
    [ ! -f "$1" ] || chmod -f a+r "$@" || :  # a check may call git as another user
    cat > "$_folder/baseline"
}

# Drops the sums of verify_files, which are the task's.
without_hidden() {
    while IFS= read -r _line; do
        while IFS= read -r _top; do
            case $_line in *" $_top" | *" $_top/"*) continue 2 ;; esac
        done < "$_folder/hidden"
        printf '%s\n' "$_line"
    done
}

find_pythons() {
    for _path in "$1"/python3.[0-9] "$1"/python3.[0-9][0-9]; do [ ! -x "$_path" ] || _tools="$_tools ${_path##*/}"; done
}

link_tools() {
    _tools='pytest pytest-3 py.test git make npm env'
    case $1 in
        *"(command -v python"* | *"(which python"*) ;;  # it asks where the real one is
        *) _tools="$_tools python python3"; for_each_entry find_pythons ;;
    esac
    for _name in sqlite3 curl jq; do ! has_changed "$_name" || _tools="$_tools $_name"; done
    if has_changed shell; then
        case $1 in *"sh -"*) _tools="$_tools bash sh" ;; *) _tools="$_tools bash" ;; esac
    fi
    for _name in $_tools; do
        if command -v "$_name" >/dev/null && [ ! -e "$_folder/bin/$_name" ]; then ln -s ../tool "$_folder/bin/$_name"; fi
    done
}

fill_folder() (
    umask 022
    mkdir "$_folder/home" "$_folder/home/git" "$_folder/bin" "$_folder/python"
    mkdir -m 1777 "$_folder/tmp"  # a check may call a tool as another user
    printf '#!/bin/sh\n_folder=%s\n%s\n' "$_folder" "$5" > "$_folder/tool"
    printf '%s\n' "$6" > "$_folder/python/encodings.py"
    printf '%s\n' "$6" > "$_folder/python/sitecustomize.py"
    printf '%s\n' "$7" > "$_folder/python/panebench_clean.py"
    printf %s "$3" > "$_folder/hidden"
    printf %s "$2" | unpack_baseline
    _changed=$(changed_groups "$(without_hidden < "$_folder/sums")" "$(sums "$4" | without_hidden)")
    case $2 in *"reused home"*) _changed="$_changed site " ;; esac
    printf '%s\n' "$_changed" "$HOME" "${GIT_CONFIG_GLOBAL-}" "${GIT_CONFIG_SYSTEM-}" > "$_folder/variables"
    link_tools "$1"
)

# Whether this drop-in folder has a new program that would take the place of one in _fixed.
replaces_a_tool() {
    _known=$_newline$(cat "$_folder/programs")$_newline
    for _path in "$1"/*; do
        case $_known in *"$_newline$_path$_newline"*) continue ;; esac
        if [ -f "$_path" ] && [ -x "$_path" ] && (PATH=$_fixed; command -v "${_path##*/}" >/dev/null); then return 0; fi
    done
    return 1
}

note_fixed() { is_drop_in "$1" || _fixed=$_fixed:$1; }
place_entry() { if is_drop_in "$1" && replaces_a_tool "$1"; then _last=$_last:$1; else _first=$_first:$1; fi; }

reorder_path() {
    _fixed=/dev/null _first=$_folder/bin _last='' _newline='
'
    for_each_entry note_fixed
    for_each_entry place_entry
    PATH=$_first$_last
}

clean_environment() {
    reorder_path
    unset MAKEFILES PYTHONSTARTUP
    _copies=$_folder/home
    export PATH GIT_NO_REPLACE_OBJECTS=1
    if has_changed shell; then unset ENV; export PANEBENCH_HOME="$_copies" BASH_ENV="$_copies/bash_env"; fi
    if has_changed git; then export GIT_CONFIG_GLOBAL="$_copies/.gitconfig" GIT_CONFIG_SYSTEM="$_copies/gitconfig"; fi
    if has_changed zsh; then export ZDOTDIR="$_copies"; fi
    if has_changed curl; then export CURL_HOME="$_copies"; fi
    if has_changed wget; then export WGETRC="$_copies/wgetrc"; fi
    if has_changed npm; then export NPM_CONFIG_USERCONFIG="$_copies/npmrc"; fi
    if has_changed psql; then export PSQLRC="$_copies/psqlrc"; fi
    if has_changed go; then export GOENV="$_copies/goenv"; fi
    export PANEBENCH_PYTHONPATH="${PYTHONPATH-}" PYTHONPATH="$_folder/python" PYTHONDONTWRITEBYTECODE=1
    export PYTEST_ADDOPTS="-o cache_dir=$_folder/tmp/pytest ${PYTEST_ADDOPTS-}"
    # For a Python that clean_python.py does not reach. Where it does, it takes these three back.
    if has_changed site; then export PYTHONNOUSERSITE="${PYTHONNOUSERSITE:-panebench}"; fi
    if has_changed ini; then PYTEST_ADDOPTS="-c /dev/null --rootdir=. $PYTEST_ADDOPTS"; fi
    if has_changed conftest; then PYTEST_ADDOPTS="--noconftest $PYTEST_ADDOPTS"; fi
}

# The check's text stays out of files, since what the agent left running could read it there.
note_settings() {
    case $1 in
        *conftest.py* | *pytest.ini* | *pytest.toml* | *pyproject.toml* | *tox.ini* | *setup.cfg*) ;;
        *) return 0 ;;
    esac
    for _python in python3 python; do
        if printf %s "$1" | "$_python" -I -S "$_folder/python/panebench_clean.py" 2>/dev/null; then break; fi
    done
}

# Reads the check's status, removes the folder that $0 names, and exits with that status.
# A service that the check has started still needs the folder. It holds our pipe open as its descriptor 9.
# shellcheck disable=SC2016  # the inner shell expands them
_remover='remove() { rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }; }
read -r _status
exec 3<&0
for _held in /proc/[0-9]*/fd/9; do
    if [ "$_held" -ef "/proc/$$/fd/3" ]; then
        { while read -r _; do :; done <&3; remove; } &
        exit "${_status:-1}"
    fi
done
remove
exit "${_status:-1}"'

make_folder "$1"
fill_folder "$@"
IFS= read -r _changed < "$_folder/variables"
_own_session=$(command -v setsid) || :
_shell=$(command -v sh)
trap '' TERM
exec 4>&1
# The check runs as wrapper.sh would run it. The remover has neither our process group nor our mark, so that it
# works even when the check is killed at its timeout.
# shellcheck disable=SC2016  # the inner shell expands them
{
    trap : TERM
    clean_environment
    note_settings "$1"
    _status=0
    printf %s "$1" | "$_shell" -ec '_text=$(cat); eval "unset _text; $_text"' sh 9>&1 >&4 4>&- || _status=$?
    echo "$_status"
} | PANEBENCH_SNIPPET='' $_own_session sh -c "$_remover" "$_folder" >/dev/null 2>&1 4>&-
