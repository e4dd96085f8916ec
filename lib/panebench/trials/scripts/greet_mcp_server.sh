# shellcheck shell=sh
# Starts a stdio MCP server, and fails unless it answers a first request. Then it ends the server.
# Arguments: the server's program and its arguments.
command -v "$1" >/dev/null || { echo "the container has no $1"; exit 1; }
_pipes=$(mktemp -d)
mkfifo "$_pipes/in" "$_pipes/out"
# In a session of its own, the server can be ended together with its children.
_setsid=$(command -v setsid || :)
${_setsid:+"$_setsid"} "$@" <"$_pipes/in" >"$_pipes/out" &
_server=$!
exec 3>"$_pipes/in" 4<"$_pipes/out"
rm -r "$_pipes"

_client='"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"panebench","version":"1"}'
(echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":{$_client}}" >&3) 2>/dev/null || :
# An error is an answer too: a server of a later revision of the protocol has no `initialize`.
_answer=
while [ -z "$_answer" ] && read -r _line <&4; do
    case $_line in
        *'"jsonrpc"'*'"result"'* | *'"result"'*'"jsonrpc"'*) _answer=1 ;;
        *'"jsonrpc"'*'"error"'* | *'"error"'*'"jsonrpc"'*) _answer=1 ;;
        *) printf '%s\n' "$_line" ;;
    esac
done

# The end of its input tells a server to exit. It gets a second to remove its locks.
exec 3>&- 4<&-
(sleep 1; kill -9 "-$_server" || kill -9 "$_server") >/dev/null 2>&1 &
wait "$_server" 2>/dev/null || :
kill -9 "$!" "-$_server" 2>/dev/null || :
[ -n "$_answer" ] || { echo "it ended with no answer"; exit 1; }
