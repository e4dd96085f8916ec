# shellcheck shell=sh
# Sets _stat to the stat file in that folder of /proc, as one line. Fails if the process has gone.
read_stat() {
    _stat=''
    while read -r _line; do _stat=$_stat$_line; done < "$1/stat" && [ -n "$_stat" ]
} 2>/dev/null
