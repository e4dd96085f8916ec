# shellcheck shell=sh
# Says where the files of a profile will really go, and removes those that are null.
# Arguments: ACTION PATH, for each file. ACTION is remove or find. A path is absolute, or starts with ~/.
# Prints two places for each: with the links above it followed, and with its own link followed too.
# A place is three fields that each end in a NUL: its path, the top of its git work tree, and 1 if it exists.

# Sets _place. Unlike `readlink -f`, it follows links whose targets do not exist yet.
resolve() {
    _place='' _rest=$1/ _links=0
    while [ -n "$_rest" ]; do
        _name=${_rest%%/*} _rest=${_rest#*/}
        case $_name in
            '' | .) ;;
            ..) _place=${_place%/*} ;;
            *)
                if [ -L "$_place/$_name" ]; then
                    [ "$((_links += 1))" -le 40 ] || { echo "the links on the way to $1 go in a circle"; exit 1; }
                    _target=$(readlink "$_place/$_name")
                    _rest=$_target/$_rest
                    case $_target in /*) _place='' ;; esac
                else
                    _place=$_place/$_name
                fi
                ;;
        esac
    done
}

report() {
    _top=$1 _exists=''
    while [ -n "$_top" ]; do
        _top=${_top%/*}
        if [ -e "$_top/.git" ]; then _top=${_top:-/}; break; fi
    done
    if [ -e "$1" ] || [ -L "$1" ]; then _exists=1; fi
    printf '%s\000%s\000%s\000' "$1" "$_top" "$_exists"
}

printf '\000'
while [ "$#" -gt 0 ]; do
    case $2 in /*) _path=$2 ;; *) _path=$HOME${2#?} ;; esac
    resolve "${_path%/*}"
    _own=$_place/${_path##*/}
    report "$_own"
    if [ "$1" = remove ] && [ -n "$_exists" ]; then rm -rf -- "$_own"; fi
    if [ -L "$_own" ]; then resolve "$_own"; else _place=$_own; fi
    report "$_place"
    shift 2
done
