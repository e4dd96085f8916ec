# shellcheck shell=sh
# Empties the verifier's folders: before its tests, and before the agent's next step. Needs folders.sh.
# Arguments: "copied" if the tests are copied in, else they are the image's.
mend_logs
if [ "$1" = copied ]; then empty /tests 755; else chmod +x /tests/test.sh; fi
empty /logs/verifier 777
