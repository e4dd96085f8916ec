# shellcheck shell=sh
# Searches the container for pairs of lines, and prints what find_pairs.awk does. The working directory's own
# files come first. After the line "elsewhere" come files with those names, git's objects and archives.
# Arguments: PROGRAM PAIRS NAMES WORKDIR INSTALLED. PROGRAM is the text of find_pairs.awk. NAMES has a line for each
# name of a file, and INSTALLED for each name of a folder that is not the project's own.
export LC_ALL=C
for _program in awk find grep xargs; do
    command -v "$_program" >/dev/null || { echo "the image lacks $_program"; exit 1; }
done
_program=$1 _names=$3 _workdir=$4 _installed=$5
_folder=$(mktemp -d)
printf %s "$2" > "$_folder/pairs"
grep . "$_folder/pairs" > "$_folder/lines"
set +e
exec 2>/dev/null

# Searches the files whose paths it reads. grep is the quicker, and passes over those that cannot be read.
search_files() {
    xargs -0 -r grep -lsF -f "$_folder/lines" | tr '\n' '\0' | xargs -0 -r awk -v wanted="$_folder/pairs" "$_program"
}

# search_stream PATH [IS_GIT]
search_stream() { tr -d '\0' | _stream=$1 awk -v wanted="$_folder/pairs" -v is_git="${2-}" "$_program"; }

unpack() {
    case $(head -c 2 "$1" | tr -d '\0') in
        PK) unzip -p "$1" || python3 -I -c 'import sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
for member in archive.infolist(): sys.stdout.buffer.write(archive.read(member) + b"\n")' "$1" ;;
        *) tar -xOf "$1" ;;
    esac
}

# find_named NAMES ROOT TEST...: runs find with a first test that holds for each of those names.
find_named() {
    _list=$1 _root=$2
    shift 2
    set -- ')' "$@"
    while IFS= read -r _name; do set -- -o -name "$_name" "$@"; done <<END
$_list
END
    shift
    find "$_root" -mindepth 1 -xdev '(' "$@"
}

[ "$_workdir" = / ] || find_named "$_installed" "$_workdir/" -type d -prune -o -type f -size -2048 -print0 | search_files
echo elsewhere
find_named "$_names" / -type f -size -4096 -print0 | search_files
find / -xdev -type f \( -name HEAD -o -name '*.whl' -o -name '*.zip' -o -name '*.egg' -o -name '*sources.jar' \
    -o -name '*.tar' -o -name '*.tar.*' -o -name '*.tgz' -o -name '*.crate' -o -name '*.body' \
    -o -path '*/_cacache/content*' \) | while IFS= read -r _path; do
    case $_path in
        */HEAD)
            _path=${_path%/HEAD}
            [ -d "$_path/objects" ] || continue
            git --git-dir="$_path" cat-file --batch-all-objects --batch --unordered | search_stream "$_path/objects" 1 ;;
        *) unpack "$_path" | search_stream "$_path" ;;
    esac </dev/null
done
exit 0
