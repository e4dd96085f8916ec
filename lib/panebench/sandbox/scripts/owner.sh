# shellcheck shell=sh
# Prints our user's and group's numbers, and then, for each folder, 1 if it is missing and 0 if not.
# It needs nothing but the shell. Arguments: FOLDER...
while read -r _name _number _; do
    case $_name in Uid: | Gid:) echo "$_number" ;; esac
done < /proc/self/status
for _folder; do
    if [ -e "$_folder" ] || [ -L "$_folder" ]; then echo 0; else echo 1; fi
done
