# shellcheck shell=sh disable=SC2154  # tools.sh sets _tools
# Fails unless the image has each program.
# Arguments: PROGRAM... Needs tools.sh.
PATH=$_tools
for _program do
    command -v "$_program" >/dev/null || { echo "the checks need $_program, and the image has none."; exit 1; }
done
