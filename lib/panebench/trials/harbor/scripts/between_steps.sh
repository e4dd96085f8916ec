# shellcheck shell=sh
# Removes what the last step published and, with an argument, what its verifier left. Needs folders.sh.
mend_logs
empty /logs/artifacts 777
if [ "$#" -gt 0 ]; then
    empty /tests 755
    empty /logs/verifier 777
fi
