# Prints a line for each source that has some of the wanted pairs of lines: "pairs", their numbers, its git
# object if it is one, and its path, with tabs between. Blank lines and white space at a line's end do not count.
# Variables: wanted, a file with the two lines of each pair, and is_git. _stream names the standard input.
function report() {
    if (found != "") print "pairs\t" found "\t" object "\t" source
    found = previous = ""
    split("", seen)
}
BEGIN {
    while ((getline first < wanted) > 0 && (getline second < wanted) > 0) numbers[first "\n" second] = count++
}
FNR == 1 { report(); source = ENVIRON["_stream"] != "" ? ENVIRON["_stream"] : FILENAME }
is_git && /^[0-9a-f]+ (blob|tree|commit|tag) [0-9]+$/ { report(); object = $1; next }
{ sub(/[ \t\r]+$/, "") }
$0 != "" {
    pair = previous "\n" $0
    if (pair in numbers && !(pair in seen)) { seen[pair]; found = found " " numbers[pair] }
    previous = $0
}
END { report() }
