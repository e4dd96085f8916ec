# shellcheck shell=sh
# Prints the name of the reward's file, then its text. With no such file it prints nothing.
for _name in reward.json reward.txt; do
    if [ -f "/logs/verifier/$_name" ]; then
        echo "$_name"
        exec cat "/logs/verifier/$_name"
    fi
done
