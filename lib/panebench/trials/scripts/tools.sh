# shellcheck shell=sh
# The system's tools come first, since the agent may have left namesakes in a folder of its own.
_tools=/usr/bin:/bin:/usr/sbin:/sbin:$PATH

# Sets _path. Under ~/ lies the agent's home.
locate() {
    case $1 in \~ | \~/*) _path=$HOME${1#?} ;; *) _path=$1 ;; esac
    export PATH="$_tools" LC_ALL=C
}

what_is_there() {
    if [ -f "$_path" ]; then echo "a file"
    elif [ -d "$_path" ]; then echo "a folder"
    elif [ -p "$_path" ]; then echo "a pipe"
    elif [ -S "$_path" ]; then echo "a socket"
    elif [ -e "$_path" ]; then echo "a device"
    elif [ -L "$_path" ]; then echo "a link that leads nowhere"
    else echo nothing
    fi
}

# found MARK WHAT: ends the probe as a failure. A mark sets our words apart from what a service prints.
found() {
    printf '%s%s%s' "$1" "$2" "$1"
    exit 1
}
