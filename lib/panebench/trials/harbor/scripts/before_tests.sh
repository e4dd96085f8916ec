# shellcheck shell=sh
# Removes what the agent left in the verifier's folders. Needs folders.sh.
# Arguments: "copied" if the tests are about to be copied in, else they are the image's.
mend_logs
if [ "$1" = copied ]; then empty /tests 755; else chmod +x /tests/test.sh; fi
empty /logs/verifier 777
