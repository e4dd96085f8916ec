# shellcheck shell=sh disable=SC2154  # tools.sh sets _tools, and clean_folder.sh sets _folder
# Runs a snippet as wrapper.sh would, with a path for its report in JUNIT. The path's folder is new, so nothing
# can be there already. Then prints the report between marks, and the snippet's status.
# The snippet may also make JUNIT a folder of reports.
# Arguments: MARK SNIPPET MOST_BYTES. Needs tools.sh and clean_folder.sh.
_path=$PATH PATH=$_tools
make_folder ''
chmod 1777 "$_folder"  # the snippet may run the tests as another user
trap : TERM
_status=0
# Unless it is told otherwise, jest-junit leaves out a test file that cannot be loaded.
printf %s "$2" | PATH=$_path JUNIT=$_folder/junit.xml JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true \
    sh -ec '_text=$(cat); eval "unset _text; $_text"' sh || _status=$?
_found=1
for _report in "$_folder/junit.xml" "$_folder"/junit.xml/*.xml; do [ ! -f "$_report" ] || _found=0; done
printf %s "$1"
for _report in "$_folder/junit.xml" "$_folder"/junit.xml/*.xml; do
    [ ! -f "$_report" ] || cat "$_report"
done 2>/dev/null | head -c "$3"
printf %s "$1$_status;"
rm -rf "$_folder" 2>/dev/null || :
exit "$_found"
