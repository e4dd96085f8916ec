_panebench() {
    local offered
    offered=$(panebench --complete "${COMP_WORDS[@]:1:COMP_CWORD}")
    IFS=$'\n' read -r -d '' -a COMPREPLY <<< "$offered" || :  # the bash of macOS has no mapfile
}
complete -o default -F _panebench panebench
