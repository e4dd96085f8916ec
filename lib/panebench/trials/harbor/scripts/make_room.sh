# shellcheck shell=sh
# Readies a separate verifier's container for one artifact. Needs folders.sh.
# Arguments: PATH KIND. KIND is folder or file. Prints "taken" if a file would replace a folder.
mkdir -p "${1%/*}/"
if [ "$2" = folder ]; then
    [ -d "$1" ] || empty "$1" 777
    empty "$1/" 777
elif [ -d "$1" ]; then
    echo taken
else
    rm -f "$1"
    chmod 777 "${1%/*}/"
fi
