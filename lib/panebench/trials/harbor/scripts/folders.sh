# shellcheck shell=sh
# empty FOLDER MODE
# A link must not lead us elsewhere, and a volume can be emptied but not removed.
empty() {
    if [ -L "$1" ] || [ ! -d "$1" ]; then
        rm -f "$1"
        mkdir "$1"
    fi
    rm -rf "${1:?}"/* "$1"/.[!.]* "$1"/..?*
    chmod "$2" "$1"
}

mend_logs() {
    if [ -L /logs ] || [ ! -d /logs ]; then empty /logs 755; fi
}
