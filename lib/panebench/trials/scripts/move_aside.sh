# shellcheck shell=sh disable=SC2154  # wipe_paths.sh sets the variables
# Moves the user's files away from the wipe paths, and prints where each went. Needs wipe_paths.sh.
# Arguments: FOLDER_NAME, then WORKDIR PATH for each path.
_name=$1
shift
_mounts=$(while read -r _ _mount _; do printf '%b\n' "$_mount"; done < /proc/self/mounts)

# Prints the mount point that holds a path.
mount_of() {
    printf '%s\n' "$_mounts" | {
        _longest=/
        while IFS= read -r _mount; do
            case $1/ in "$_mount"/*) [ "${#_mount}" -le "${#_longest}" ] || _longest=$_mount ;; esac
        done
        printf %s "$_longest"
    }
}

refuse_mounts() {
    printf '%s\n' "$_mounts" | while IFS= read -r _mount; do
        case $_mount/ in "$_path"/*) printf '%s is a mount point.\n' "$_mount"; exit 1 ;; esac
    done
}

# Sets _folder. Files stay on their mount, since a volume outlives the container. /var/tmp comes first
# because the agent and the checks work in the other two.
make_folder() {
    _own=$(mount_of "$_path")
    _tmp=$(cd -P /var/tmp 2>/dev/null && pwd) || _tmp=/var/tmp
    for _folder in "$_tmp/$_name" "$_workdir/.$_name" "${_path%/*}/.$_name"; do
        [ "$(mount_of "$_folder")" = "$_own" ] || continue
        if [ -d "$_folder" ] || mkdir -m 700 "$_folder" 2>/dev/null; then return 0; fi
    done
    printf 'No folder can be made for %s.\n' "$_path"
    exit 1
}

# A rename would take a process's working directory along, and a service that an earlier run started ends
# only when its files are gone. So the files are linked into new folders where that is allowed.
move() {
    _target=$_folder$_path
    while [ -e "$_target" ]; do _target=$_target~; done # two working directories can be one, through a link
    mkdir -p "${_target%/*}"
    if ! cp -al "$_path" "$_target" 2>/dev/null; then
        rm -rf "$_target"
        mv "$_path" "$_target"
    fi
    printf '  %s is now %s\n' "$_path" "$_target"
    rm -rf "$_path"
}

while [ "$#" -gt 0 ]; do
    if locate "$1" "$2" && ! { _sum=$(checksum) && grep -qsxF "$_sum" "$_leftovers"; }; then
        refuse_mounts
        make_folder
        move
    fi
    shift 2
done
