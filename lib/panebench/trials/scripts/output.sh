# shellcheck shell=sh disable=SC2154  # tools.sh sets _tools
# Runs a snippet as wrapper.sh would, and prints its standard output between marks, then its status.
# With too much output the second mark is missing.
# Arguments: MARK SNIPPET MOST_BYTES. Needs tools.sh.
trap '' TERM
_output=$(
    {
        trap : TERM
        _status=0
        printf %s "$2" | sh -ec '_text=$(cat); eval "unset _text; $_text"' sh || _status=$?
        printf %s "$1$_status"
    } | {
        # A shell would drop each NUL.
        PATH=$_tools head -c "$3" | PATH=$_tools LC_ALL=C tr '\000' '\001'
    }
)
printf %s "$1$_output;"
case $_output in *"$1"0) ;; *) exit 1 ;; esac
